"""NumPy's einsum notation, which ONNX shares."""

import operator
import re
import string
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from ._errors import BadType, Error

LETTERS = string.ascii_uppercase + string.ascii_lowercase  # as NumPy numbers them in sublists
TERM = re.compile(r"([A-Za-z]*)(\.\.\.)?([A-Za-z]*)")


@dataclass(frozen=True)
class Subscripts:
    """An index for each axis. Those of an ellipsis are e0, e1 and so on. An operand's axis of extent 1 broadcasts."""

    inputs: list[list[str]]
    output: list[str]
    extents: dict[str, int]


def _sublist_text(sublist: Iterable[Any]) -> str:
    try:
        numbers: list[Any] = [item if item is Ellipsis else operator.index(item) for item in sublist]
    except TypeError:
        raise BadType("each operand must be followed by a list of whole numbers and Ellipsis") from None
    if any(number is not Ellipsis and not 0 <= number < len(LETTERS) for number in numbers):
        raise Error(f"the subscripts in a list run from 0 to {len(LETTERS) - 1}")
    return "".join("..." if number is Ellipsis else LETTERS[number] for number in numbers)


def from_sublists(arguments: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    """From `a, [0, 1], b, [1, 2], [0, 2]` to a string and the operands."""
    if len(arguments) < 2:
        raise Error("einsum takes a string of subscripts and its operands, or operands and lists of subscripts in turn")
    text = ",".join(map(_sublist_text, arguments[1::2]))
    if len(arguments) % 2:
        return f"{text}->{_sublist_text(arguments[-1])}", arguments[:-1:2]
    return text, arguments[::2]


def _split(term: str) -> tuple[str, bool, str]:
    if not (match := TERM.fullmatch(term)):
        raise Error(f"{term!r} is not a list of subscripts: those are letters, with at most one '...'")
    return match[1], bool(match[2]), match[3]


def _extents(inputs: list[list[str]], shapes: Sequence[Sequence[int]]) -> dict[str, int]:
    extents: dict[str, int] = {}
    for number, (indices, shape) in enumerate(zip(inputs, shapes)):
        own: dict[str, int] = {}
        for index, extent in zip(indices, shape):
            name = f"'{index}'" if len(index) == 1 else "an axis of '...'"
            if own.setdefault(index, extent) != extent:
                raise Error(f"operand {number} repeats {name} on axes of extents {own[index]} and {extent}")
            if extents.get(index, 1) == 1:
                extents[index] = extent
            elif extent not in (1, extents[index]):
                raise Error(f"{name} has the extent {extent} in operand {number}, but {extents[index]} before it")
    return extents


def _output(term: str, inputs: list[list[str]], batch: list[str], may_sum_batch: bool) -> list[str]:
    before, has_ellipsis, after = _split(term)
    if batch and not has_ellipsis and not may_sum_batch:
        raise Error("the operands' '...' stands for some axes, but the output has no '...'")
    for index, count in Counter(before + after).items():
        if count > 1:
            raise Error(f"the output repeats '{index}'")
        if not any(index in indices for indices in inputs):
            raise Error(f"the output has '{index}', which no operand has")
    return [*before, *(batch if has_ellipsis else []), *after]


def parse(text: str, shapes: Sequence[Sequence[int]], may_sum_batch: bool = False) -> Subscripts:
    left, arrow, right = text.replace(" ", "").partition("->")
    terms = [_split(term) for term in left.split(",")]
    if len(terms) != len(shapes):
        raise Error(f"{text!r} has subscripts for {len(terms)} operands, but there are {len(shapes)}")
    spare = [len(shape) - len(before + after) for (before, _, after), shape in zip(terms, shapes)]
    for number, (before, has_ellipsis, after) in enumerate(terms):
        if spare[number] < 0 or (spare[number] and not has_ellipsis):
            raise Error(f"operand {number} has {len(shapes[number])} axes, but {len(before + after)} subscripts")
    batch = [f"e{axis}" for axis in range(max(spare))]
    inputs = [[*before, *batch[len(batch) - count :], *after] for (before, _, after), count in zip(terms, spare)]
    if not arrow:
        right = "..." + "".join(sorted(index for index in set(left) & set(LETTERS) if left.count(index) == 1))
    return Subscripts(inputs, _output(right, inputs, batch, may_sum_batch), _extents(inputs, shapes))
