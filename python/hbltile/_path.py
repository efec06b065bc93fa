"""The order of a contraction: what the caller asks for, and the steps and slices that the library makes of it."""

import operator
from collections.abc import Sequence
from ctypes import c_int
from dataclasses import dataclass
from typing import Any, NamedTuple

from . import _library, _threads
from ._errors import BadPath, BadType, Error
from ._program import Options, Settings
from ._subscripts import Subscripts, ask_about

Places = tuple[int, ...]  # in the list of operands, from which each step removes its own and to which it adds one
MIN_ELEMENTS = 1 << 16  # a lower limit in `optimize` would only make many slices
ALIVE_AT_ONCE = 3  # intermediates, typically: a product and its factors
MAX_BRIEF_OPERANDS = 12  # the search for these takes milliseconds
LARGEST_PLACE = 2**31 - 1


class Ordering(NamedTuple):
    """What `optimize` and `memory` ask for."""

    asked: bool = False
    path: tuple[Places, ...] | None = None
    memory: int | str | None = None  # of the intermediates together
    largest: int | None = None  # NumPy's limit on the elements of each


NOT_ASKED, ASKED = Ordering(), Ordering(True)


def ordering_of(optimize: Any, memory: int | str | None) -> Ordering:
    """Takes NumPy's forms of `optimize`, and opt_einsum's list of steps."""
    if not isinstance(optimize, list | tuple):
        if memory is None:
            return ASKED if optimize else NOT_ASKED
        return Ordering(bool(optimize), memory=memory)

    try:
        named = bool(optimize) and isinstance(optimize[0], str)
        if named and optimize[0] != "einsum_path":
            _, largest = optimize
            return Ordering(True, memory=memory, largest=int(largest))
        return Ordering(True, tuple(tuple(map(operator.index, step)) for step in optimize[named:]), memory)
    except (TypeError, ValueError, OverflowError):
        raise BadType(
            f"optimize is a name, a name and a size, or a path such as [(1, 2), (0, 1)]; not {optimize!r:.200}"
        ) from None


@dataclass(frozen=True)
class Step:
    places: Places
    kept: list[str]  # the indices of its result, in no particular order


@dataclass(frozen=True)
class Path:
    steps: list[Step]
    slices: dict[str, int]  # the length of the ranges, for each index that is sliced
    flops: float
    temporary_bytes: float
    memory_bytes: float


def _listed(path: Sequence[Places]) -> Any:
    for number, places in enumerate(path):
        if not places or any(abs(place) > LARGEST_PLACE for place in places):
            raise BadPath(f"step {number} of the path is {places}, and not the places of some operands")
    numbers = [number for places in path for number in (len(places), *places)]
    return (c_int * (len(numbers) + 1))(*numbers)


def memory_options(memory: int | str | None) -> Options:
    """Refuses what is not a size."""
    return Options(Settings(options={"memory": memory}), takes_sizes=False)


def find_path(s: Subscripts, shapes: Sequence[Sequence[int]], itemsize: int, ordering: Ordering) -> Path:
    memory = ordering.memory
    if memory is None and ordering.largest is not None and ordering.largest >= 0:
        memory = min(ALIVE_AT_ONCE * max(ordering.largest, MIN_ELEMENTS) * itemsize, 2**50)
    options = memory_options(memory)
    given = None if ordering.path is None else _listed(ordering.path)

    def ask() -> Any:
        with _threads.no_fork():
            return ask_about(_library.einsum_path, s.text(), shapes, itemsize, given, options.handle)

    try:
        answer = ask() if given or len(shapes) <= MAX_BRIEF_OPERANDS else _threads.call_aside(ask)
    except Error as error:
        raise (BadPath(*error.args) if given and type(error) is Error else error) from None

    index_of = {letter: index for index, letter in s.letters().items()}
    steps = [Step(tuple(step["operands"]), [index_of[x] for x in step["result"]]) for step in answer["steps"]]
    slices = {index_of[letter]: length for letter, length in answer["slices"].items()}
    return Path(steps, slices, answer["flops"], answer["temporary_bytes"], answer["memory_bytes"])
