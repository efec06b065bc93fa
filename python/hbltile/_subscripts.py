"""NumPy's einsum notation, which ONNX shares."""

import json
import numbers
import re
import string
from collections.abc import Hashable, Iterable, Sequence
from ctypes import c_int, c_int64
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from . import _library
from ._errors import BadType, Error
from ._program import Source, c_string

LETTERS = string.ascii_uppercase + string.ascii_lowercase  # all that NumPy takes, in the order in which it sorts them
FIRST_FURTHER_LETTER = 0x10000  # from here on, Unicode has no gap
MAX_QUOTED = 200  # characters


def letter(number: int) -> str:
    """Their code points ascend."""
    return LETTERS[number] if number < len(LETTERS) else chr(FIRST_FURTHER_LETTER + number)


@dataclass(frozen=True)
class Subscripts:
    """An index for each axis, with a name that a program may use. Those of an ellipsis are e0, e1 and so on. An
    operand's axis of extent 1 broadcasts."""

    inputs: list[list[str]]
    output: list[str]
    extents: dict[str, int]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.extents[index] for index in self.output)

    def letters(self) -> dict[str, str]:
        return {index: letter(number) for number, index in enumerate(self.extents)}

    def text(self) -> str:
        """In `letters`, and with its output."""
        letters = self.letters()
        *inputs, output = ("".join(letters[index] for index in term) for term in [*self.inputs, self.output])
        return f"{','.join(inputs)}->{output}"


@dataclass(frozen=True)
class Notation:
    """Subscripts as a string. If the user wrote lists, `labels` has what each letter stands for."""

    text: str
    labels: dict[str, Hashable] | None = None

    def quote_in(self, error: Error) -> Error:
        """Gives an error about these subscripts in the user's own terms."""
        if (labels := self.labels) is None:
            shown = self.text if len(self.text) <= MAX_QUOTED else f"{self.text[:MAX_QUOTED]}[...]"
            return type(error)(f"in {shown!r}: {error}")
        return type(error)(re.sub(r"(index|repeats) '(.)'", lambda m: f"{m[1]} {labels[m[2]]!r}", str(error)))


def _label(item: Hashable) -> Hashable:
    if isinstance(item, numbers.Integral):
        return int(item)
    if isinstance(item, numbers.Number):  # far more likely an operand that is out of place
        raise TypeError
    return item


@lru_cache(256)
def _notation(sublists: tuple[tuple[Hashable, ...], ...], has_output: bool) -> Notation:
    labels: list[Any] = list(dict.fromkeys(_label(item) for term in sublists for item in term if item is not ...))
    try:
        labels = sorted(labels)
    except TypeError:
        if not has_output:
            raise BadType("these labels cannot be sorted, so end the call with a list of the result's labels") from None

    letters = {label: letter(number) for number, label in enumerate(labels)}
    terms = ["".join("..." if item is ... else letters[item] for item in term) for term in sublists]
    text = f"{','.join(terms[:-1])}->{terms[-1]}" if has_output else ",".join(terms)
    return Notation(text, {own: label for label, own in letters.items()})


def from_sublists(arguments: Sequence[Any]) -> tuple[Notation, Sequence[Any]]:
    """From `a, [0, 1], b, [1, 2], [0, 2]` to a string and the operands."""
    if len(arguments) < 2:
        raise Error("einsum takes a string of subscripts and its operands, or operands and lists of subscripts in turn")
    has_output = len(arguments) % 2 == 1
    sublists: Iterable[Any] = [*arguments[1::2], arguments[-1]] if has_output else arguments[1::2]
    try:
        return _notation(tuple(map(tuple, sublists)), has_output), arguments[:-1:2]
    except BadType:
        raise
    except TypeError:
        raise BadType("each operand must be followed by a list of labels, such as whole numbers or strings") from None


def ask_about(function: Any, text: str, shapes: Sequence[Sequence[int]], *arguments: object) -> Any:
    """Calls a function of the library that takes a call to einsum, and reads its answer."""
    ranks, extents = [len(shape) for shape in shapes], [extent for shape in shapes for extent in shape]
    listed = (c_int * len(ranks))(*ranks), (c_int64 * len(extents))(*extents)
    return json.loads(Source().ask(function, c_string(text.replace(" ", "")), len(ranks), *listed, *arguments))


def parse(text: str, shapes: Sequence[Sequence[int]], may_sum_batch: bool = False) -> Subscripts:
    s = Subscripts(**ask_about(_library.einsum_indices, text, shapes, may_sum_batch))
    if text.isascii():
        return s
    names = {index: index if index.isascii() else f"u{ord(index)}" for index in s.extents}
    *inputs, output = ([names[index] for index in term] for term in [*s.inputs, s.output])
    return Subscripts(inputs, output, {names[index]: extent for index, extent in s.extents.items()})
