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


def view_of(array: NDArray[Any], indices: Sequence[str]) -> View:
    """The array is aligned and not empty. An axis ends where the larger strides' common divisor clears all the smaller
    ones, so a slice of a transposed array gets its base's axes back, and overlapping windows share one."""
    strides: dict[str, int] = {}
    extents = dict(zip(indices, array.shape))
    for index, stride in zip(indices, array.strides):
        strides[index] = strides.get(index, 0) + stride // array.itemsize  # a diagonal steps along each of its axes
    moving = sorted(
        (index for index in strides if strides[index] and extents[index] > 1), key=lambda x: abs(strides[x])
    )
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
    offset = sum(min(strides[index], 0) * (extents[index] - 1) for index in moving) * array.itemsize
    plain = subscripts == moving and shape == [extents[index] for index in moving]
    return View(tuple(shape[::-1]), tuple(subscripts[::-1]), tuple(moving), offset, prod(shape) * array.itemsize, plain)
