"""A strided view, as affine subscripts of a dense array that lies in the same memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import gcd, prod
from typing import Any

from numpy.typing import NDArray


@dataclass(frozen=True)
class View:
    shape: tuple[int, ...]  # of the dense array, whose last row may end past the view's memory
    subscripts: tuple[str, ...]
    indices: tuple[str, ...]  # those that change the element
    offset: int  # in bytes, from the view's first element to the array's
    bytes: int  # of the dense array
    plain: bool  # each index has an axis to itself, and covers it


def _subscript(terms: list[tuple[int, str, int]]) -> str:
    """Each term is a coefficient, an index and its extent. The least value is 0."""
    constant = sum(-factor * (extent - 1) for factor, _, extent in terms if factor < 0)
    parts = [index if factor == 1 else f"{factor}*{index}" for factor, index, _ in terms]
    return "+".join([str(constant)] * bool(constant or not parts) + parts).replace("+-", "-")


def strides_of(array: NDArray[Any], indices: Sequence[str]) -> dict[str, int]:
    """In bytes, for the indices that change the element. A diagonal steps along each of its axes."""
    strides: dict[str, int] = {}
    for index, extent, stride in zip(indices, array.shape, array.strides):
        strides[index] = strides.get(index, 0) + stride * (extent > 1)
    return {index: stride for index, stride in strides.items() if stride}


def merged_extents(extents: dict[str, int], arrays: Sequence[dict[str, int]]) -> dict[str, int]:
    """An index that in every array steps just past all of another joins that one's loop. The arrays are given by their
    strides. Indices of extent 1 go too."""
    steps = {x: tuple(strides.get(x, 0) for strides in arrays) for x, extent in extents.items() if extent > 1}
    merged: dict[str, int] = {}
    continued_by: dict[tuple[int, ...], str] = {}
    for index in sorted(steps, key=lambda x: max(map(abs, steps[x]))):
        innermost = continued_by.pop(steps[index], index)
        merged[innermost] = merged.get(innermost, 1) * extents[index]
        continued_by[tuple(step * extents[index] for step in steps[index])] = innermost
    return {index: merged[index] for index in extents if index in merged}


def view_of(byte_strides: dict[str, int], extents: dict[str, int], itemsize: int) -> View:
    """Of an array that is aligned and not empty, along the indices that have extents. An axis ends where the larger
    strides' common divisor clears all the smaller ones, so a slice of a transposed array gets its base's axes back,
    and overlapping windows share one."""
    strides = {index: stride // itemsize for index, stride in byte_strides.items() if index in extents}
    moving = sorted(strides, key=lambda index: abs(strides[index]))
    shape, subscripts, terms = [], [], list[tuple[int, str, int]]()
    pitch, reach = 1, 1
    for place, index in enumerate(moving):
        common = gcd(*(strides[later] for later in moving[place:]))
        if terms and common >= reach:
            shape.append(common // pitch)
            subscripts.append(_subscript(terms))
            pitch, terms = common, []
        terms.append((strides[index] // pitch, index, extents[index]))
        reach += abs(strides[index]) * (extents[index] - 1)
    if terms:
        shape.append((reach - 1) // pitch + 1)
        subscripts.append(_subscript(terms))
    offset = sum(min(strides[index], 0) * (extents[index] - 1) for index in moving) * itemsize
    plain = subscripts == moving and shape == [extents[index] for index in moving]
    return View(tuple(shape[::-1]), tuple(subscripts[::-1]), tuple(moving), offset, prod(shape) * itemsize, plain)
