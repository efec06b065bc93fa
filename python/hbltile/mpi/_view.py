"""NumPy's basic indexing, as affine maps from a view's elements to those of the array that is stored."""

import operator
from collections.abc import Sequence
from ctypes import Structure, c_int, c_int64
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._errors import BadAxis, BadType, Error
from ._stored import Shape, extents

FIXED = -1


class Subscript(NamedTuple):
    """At the view's element s it is first + step * s[axis], or `first` if the axis is FIXED."""

    first: int
    step: int
    axis: int


class _Subscript(Structure):
    _fields_ = [("first", c_int64), ("step", c_int64), ("axis", c_int)]


def axes_of(axes: Any, count: int) -> list[int]:
    listed = [operator.index(axis) for axis in (axes if np.iterable(axes) else [axes])]
    for axis in listed:
        if not -count <= axis < count:
            raise BadAxis(f"there is no axis {axis} in an array with {count} axes")
    if len({axis % count for axis in listed}) < len(listed):
        raise Error(f"an axis is named twice in {axes}")
    return [axis % count for axis in listed]


def _place(item: Any, length: int, axis: int) -> int:
    if isinstance(item, bool | np.bool_) or not hasattr(item, "__index__") or np.ndim(item):
        raise BadAxis(
            "a spread array takes integers, slices, ... and None; for lists of elements, use read() or write()"
        )
    if not -length <= (place := operator.index(item)) < length:
        raise BadAxis(f"the index {place} is outside axis {axis}, whose length is {length}")
    return place % length


def _spelled_out(key: Any, count: int) -> list[Any]:
    items = list(key) if isinstance(key, tuple) else [key]
    gaps = [at for at, item in enumerate(items) if item is ...]
    named = sum(item is not None for item in items) - len(gaps)
    if named > count or len(gaps) > 1:
        raise BadAxis(f"an array with {count} axes takes up to as many indices, and one ellipsis")
    at = gaps[0] if gaps else len(items)
    return [*items[:at], *[slice(None)] * (count - named), *items[at + 1 :]]


@dataclass(frozen=True)
class View:
    shape: Shape
    subscripts: tuple[Subscript, ...]  # for each axis of the stored array

    @staticmethod
    def whole(shape: Shape) -> "View":
        return View(shape, tuple(Subscript(0, 1, axis) for axis in range(len(shape))))

    def _then(self, shape: Sequence[int], inner: Sequence[Subscript]) -> "View":
        """`inner` has a subscript for each axis of this view."""

        def composed(outer: Subscript) -> Subscript:
            if outer.axis == FIXED:
                return outer
            first, step, axis = inner[outer.axis]
            return Subscript(outer.first + outer.step * first, outer.step * step, axis)

        return View(tuple(shape), tuple(map(composed, self.subscripts)))

    def indexed(self, key: Any) -> "View":
        shape: list[int] = []
        inner: list[Subscript] = []
        for item in _spelled_out(key, len(self.shape)):
            if item is None:
                shape.append(1)
            elif isinstance(item, slice):
                places = range(self.shape[len(inner)])[item]
                inner.append(Subscript(places.start, places.step if len(places) > 1 else 1, len(shape)))
                shape.append(len(places))
            else:
                inner.append(Subscript(_place(item, self.shape[len(inner)], len(inner)), 1, FIXED))
        return self._then(shape, inner)

    def transposed(self, axes: Any) -> "View":
        count = len(self.shape)
        order = list(reversed(range(count))) if axes is None else axes_of(axes, count)
        if len(order) != count:
            raise Error(f"a transpose names each of the array's {count} axes, and {axes} does not")
        return self._then([self.shape[axis] for axis in order], [Subscript(0, 1, order.index(k)) for k in range(count)])

    def permutation(self, stored: Shape) -> list[int] | None:
        """If it has all of the stored array, its axis for each of that one's."""
        whole = len(self.shape) == len(stored) and all(
            x.axis != FIXED and x.step == 1 and self.shape[x.axis] == length
            for x, length in zip(self.subscripts, stored)
        )
        return [x.axis for x in self.subscripts] if whole else None

    def arguments(self) -> tuple[Any, ...]:
        """Those of hbltile_spread_select."""
        return *extents(self.shape), (_Subscript * len(self.subscripts))(*(_Subscript(*x) for x in self.subscripts))

    def count_among(self, places: Sequence[range]) -> int:
        """Its elements in a box of the stored array."""
        counts = []
        for (first, step, axis), held in zip(self.subscripts, places):
            offsets = np.arange(held.start - first, held.stop - first, held.step)
            length = 1 if axis == FIXED else self.shape[axis]
            counts.append(np.count_nonzero((offsets % step == 0) & (offsets // step >= 0) & (offsets // step < length)))
        return int(prod(counts)) if prod(self.shape) else 0

    def stored_coordinates(self, coordinates: Any) -> NDArray[np.int64]:
        """From a row for each element. As in NumPy, a negative coordinate counts from the end."""
        given, count = np.asarray(coordinates), len(self.shape)
        if given.size and given.dtype.kind not in "iu":
            raise BadType(f"coordinates are whole numbers, not {given.dtype}")
        if given.ndim == 1 and (count == 1 or not given.size):
            given = given.reshape(len(given), count)
        if given.ndim != 2 or given.shape[1] != count:
            raise Error(f"the coordinates need a row of {count} for each element, but have the shape {given.shape}")

        for axis, length in enumerate(self.shape):
            for end in (given[:, axis].min(), given[:, axis].max()) if len(given) else ():
                _place(end, length, axis)
        stored = np.empty((len(given), len(self.subscripts)), np.int64)
        for column, (first, step, axis) in enumerate(self.subscripts):
            along: Any = 0 if axis == FIXED else given[:, axis].astype(np.int64) % max(self.shape[axis], 1)
            stored[:, column] = first + step * along
        return stored
