"""A tensor of the model as a view: affine subscripts into an array of the program, so that reshaping moves no data.

An axis that a reshape has merged keeps its *parts*, and a statement that reads it has a loop for each."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, groupby
from math import prod
from operator import mul
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._errors import Error
from .tracing import Size, varies

Shape = tuple[int, ...]
Data = NDArray[Any]


@dataclass(frozen=True, eq=False)
class Loop:
    name: str  # or the text of an element of an index array
    extent: int


@dataclass(frozen=True)
class Affine:
    terms: Mapping[Loop, int] = field(default_factory=dict)
    constant: int = 0

    def __add__(self, other: "Affine | int") -> "Affine":
        if not isinstance(other, Affine):
            return Affine(self.terms, self.constant + other)
        terms = dict(self.terms)
        for loop, coefficient in other.terms.items():
            terms[loop] = terms.get(loop, 0) + coefficient
        return Affine(terms, self.constant + other.constant)

    def __mul__(self, factor: int) -> "Affine":
        return Affine({loop: factor * x for loop, x in self.terms.items()}, factor * self.constant)

    def __str__(self) -> str:
        terms = (f"+{loop.name}" if x == 1 else f"{x:+}*{loop.name}" for loop, x in self.terms.items() if x)
        return ("".join(terms) + f"{self.constant:+}" * bool(self.constant)).removeprefix("+") or "0"


Axis = Sequence[Loop]  # its parts, the outermost first
Position = Axis | Affine | int  # along an axis; an affine one needs an axis of one part


def axis_of(name: str, parts: Sequence[int]) -> list[Loop]:
    parts = [prod(parts)] if prod(parts) <= 1 else [part for part in parts if part != 1]
    return [Loop(name if len(parts) == 1 else f"{name}_{k}", part) for k, part in enumerate(parts)]


def extent_of(axis: Axis) -> int:
    return axis[0].extent if len(axis) == 1 else prod(loop.extent for loop in axis)


def flat(axis: Axis) -> Affine:
    """The position along the axis. A loop of one point is 0, and never reaches the program."""
    return Affine({loop: extent_of(axis[k + 1 :]) or 1 for k, loop in enumerate(axis) if loop.extent != 1})


def common_parts(splits: Iterable[Sequence[int]]) -> list[int] | None:
    """The coarsest split of one extent that refines all these, if there is one."""
    every = (stride for parts in splits for stride in accumulate(reversed(parts), mul))
    strides = [stride for stride, _ in groupby(sorted([1, *every]))]
    if strides[0] == 0:
        return [0]
    if any(outer % inner for inner, outer in zip(strides, strides[1:])):
        return None
    return [outer // inner for inner, outer in zip(strides, strides[1:])][::-1] or [1]


def grouped(loops: Axis, extents: Iterable[int]) -> list[list[Loop]]:
    """Cuts the loops into runs of these extents."""
    left, runs = [loop for loop in reversed(loops) if loop.extent != 1], []
    for extent in extents:
        run: list[Loop] = []
        while extent_of(run) != extent:
            run.append(left.pop())
        runs.append(run or [Loop("", 1)])
    return runs


def _place(own: Axis, position: Position) -> dict[Loop, Affine]:
    if isinstance(position, Affine):
        (loop,) = own
        return {loop: position}
    if not isinstance(position, list | tuple):
        number: Any = position
        return {loop: Affine({}, number // extent_of(own[k + 1 :]) % loop.extent) for k, loop in enumerate(own)}
    if extent_of(own) == 1:  # it broadcasts
        return {own[0]: Affine()}
    if len(own) == 1 and own[0].extent == extent_of(position):
        return {own[0]: flat(position)}
    return dict(zip(own, map(flat, grouped(position, (loop.extent for loop in own)))))


@dataclass(eq=False)
class Array:
    name: str
    shape: Shape
    dtype: np.dtype[Any]
    pad: str | None = None
    load: Callable[[], Data] | None = None  # of a constant


@dataclass(frozen=True, eq=False)
class Tensor:
    axes: Sequence[Axis]
    dtype: np.dtype[Any]
    source: Array | str  # or a number, which is every element
    subscripts: Sequence[Affine] = ()
    load: Callable[[], Data] | None = None  # its elements, if they are known before the run
    extents: Data | None = None  # the same as objects, if some of them are traced

    @cached_property
    def shape(self) -> Shape:
        return tuple(map(extent_of, self.axes))

    @property
    def rank(self) -> int:
        return len(self.axes)

    @property
    def size(self) -> int:
        return prod(self.shape)

    def parts(self, axis: int) -> list[int]:
        return [loop.extent for loop in self.axes[axis]]

    def axis(self, number: int, added: int = 0) -> int:
        """From 0, of one that may count from the end."""
        if not -self.rank - added <= number < self.rank + added:
            raise Error(f"a tensor of shape {self.shape} has no axis {number}")
        return number % (self.rank + added)

    def subscripts_at(self, positions: Sequence[Position]) -> list[Affine]:
        places: dict[Loop, Affine] = {}
        for own, position in zip(self.axes, positions, strict=True):
            places |= _place(own, position)
        subscripts = []
        for old in self.subscripts:
            new = Affine({}, old.constant)
            for loop, x in old.terms.items():
                place = places.get(loop) or Affine({loop: 1})  # the index of a block is no axis of ours, and stays
                term = place if x == 1 else place * x
                new = new + term if new.terms or new.constant else term
            subscripts.append(new)
        return subscripts

    def at(self, *positions: Position) -> str:
        """An element, in the language."""
        if isinstance(self.source, str):
            return self.source
        subscripts = ",".join(map(str, self.subscripts_at(positions)))
        return f"{self.source.name}[{subscripts}]" if subscripts else self.source.name

    def view(self, axes: Sequence[Axis], positions: Sequence[Position]) -> "Tensor":
        """The tensor whose element at `axes` is this one's at `positions`."""
        if isinstance(self.source, str) or not prod(map(extent_of, axes)):
            return Tensor(axes, self.dtype, self.source if isinstance(self.source, str) else "0")
        return Tensor(axes, self.dtype, self.source, self.subscripts_at(positions))

    def transposed(self, order: Sequence[int]) -> "Tensor":
        if sorted(order) != list(range(self.rank)):
            raise Error(f"{list(order)} is no order of {self.rank} axes")
        load = self.load
        moved = (lambda: load().transpose(order)) if load and self.extents is None else None
        return replace(self, axes=[self.axes[axis] for axis in order], load=moved, extents=None)

    def picked(self, axis: int, position: Affine | int) -> "Tensor":
        """Without the axis."""
        others = [*self.axes[:axis], *self.axes[axis + 1 :]]
        return self.view(others, [*others[:axis], position, *others[axis:]])

    def spans_array(self, axis: int) -> bool:
        """Whether the axis is a whole axis of the array, so that what is outside one is outside the other."""
        if isinstance(self.source, str) or len(self.axes[axis]) > 1:
            return False
        (loop,) = self.axes[axis]
        return (Affine({loop: 1}), loop.extent) in zip(self.subscripts, self.source.shape)

    def is_array(self) -> bool:
        whole = [Affine({axis[0]: 1}) for axis in self.axes]
        return isinstance(self.source, Array) and list(self.subscripts) == whole and self.source.shape == self.shape


@dataclass(frozen=True, eq=False)
class Listed(Tensor):
    """One of ONNX's sequences. It lives only during the translation."""

    items: tuple[Tensor, ...] = ()


def plain_axes(shape: Sequence[int]) -> list[list[Loop]]:
    if any(extent < 0 for extent in shape):
        raise Error(f"{tuple(shape)} is no shape")
    return [[Loop(f"i{k}", extent)] for k, extent in enumerate(shape)]


def whole(array: Array) -> Tensor:
    axes = plain_axes(array.shape)
    if 0 in array.shape:
        return Tensor(axes, array.dtype, "0", (), array.load)
    return Tensor(axes, array.dtype, array, [Affine({axis[0]: 1}) for axis in axes], array.load)


def is_real(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "f" or dtype.type.__name__ == "bfloat16"


def widened_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """NumPy's own, with each number of one that it lacks, such as bfloat16, an 8-bit float or a 4-bit integer."""
    if dtype.type.__module__ != "ml_dtypes":
        return dtype
    return np.dtype(np.int8 if "int" in dtype.name else np.float32)


def number(value: Any) -> str:
    """As an operand."""
    if type(value) is Size:
        return f"({value})"
    text = str(int(value)) if isinstance(value, int | np.integer | np.bool_) else repr(float(value))
    return "(inf - inf)" if text == "nan" else f"({text})" if text[0] == "-" else text


def filled(shape: Sequence[int], value: Any, dtype: np.dtype[Any]) -> Tensor:
    load = None if varies(shape) else lambda: np.full(shape, value, dtype)
    return Tensor(plain_axes(shape), dtype, number(value), (), load)
