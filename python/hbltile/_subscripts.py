"""NumPy's einsum notation, which ONNX shares."""

import json
import operator
import string
from collections.abc import Iterable, Sequence
from ctypes import c_int, c_int64
from dataclasses import dataclass
from typing import Any

from . import _library
from ._errors import BadType, Error
from ._program import Source, c_string

LETTERS = string.ascii_uppercase + string.ascii_lowercase  # as NumPy numbers them in sublists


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


def parse(text: str, shapes: Sequence[Sequence[int]], may_sum_batch: bool = False) -> Subscripts:
    ranks, extents = [len(shape) for shape in shapes], [extent for shape in shapes for extent in shape]
    listed = (c_int * len(ranks))(*ranks), (c_int64 * len(extents))(*extents)
    answer = Source().ask(_library.einsum_indices, c_string(text.replace(" ", "")), len(ranks), *listed, may_sum_batch)
    return Subscripts(**json.loads(answer.decode()))
