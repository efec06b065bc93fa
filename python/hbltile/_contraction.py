"""A product of float32 and float64 views, summed into a dense array by a kernel that is compiled for it."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._library import Diag, address
from ._native import empty
from ._plan import Plan
from ._program import Settings, Source, type_name
from ._subscripts import Subscripts
from ._views import View, merged_extents, strides_of, view_of

MAX_UNORDERED_POINTS = 512  # for so few, one statement is faster than several
MAX_LOOPS = 32  # of a statement


@dataclass(frozen=True)
class Loops:
    """A contraction, after the axes that travel together have been merged."""

    extents: dict[str, int]
    views: list[View]
    output: list[str]
    repeats: int  # of each term, by the sums along broadcast axes


def reference(name: str, subscripts: Sequence[object]) -> str:
    return f"{name}[{','.join(map(str, subscripts))}]" if subscripts else name


def loops_of(s: Subscripts, arrays: Sequence[NDArray[Any]], layout: list[str]) -> Loops:
    """For a dense result, with its axes in `layout`'s order."""
    operands = [strides_of(array, indices) for array, indices in zip(arrays, s.inputs)]
    result, stride = {}, 1
    for index in reversed(layout):
        result[index] = stride
        stride *= s.extents[index]

    extents = merged_extents(s.extents, [*operands, result])
    views = [view_of(strides, extents, array.itemsize) for strides, array in zip(operands, arrays)]
    used = {*layout, *(index for view in views for index in view.indices)}
    repeats = prod(extent for index, extent in extents.items() if index not in used)
    output = [index for index in layout if index in extents]
    return Loops({index: extent for index, extent in extents.items() if index in used}, views, output, repeats)


def _program(loops: Loops, types: list[str]) -> str:
    names = [f"operand{number:02}" for number in range(len(types))]  # inputs are numbered in the order of their names
    lines = [f"size {index} = {extent}" for index, extent in loops.extents.items()]
    lines += (f"array {reference(name, view.shape)} {dtype}" for name, view, dtype in zip(names, loops.views, types))
    product = [reference(name, view.subscripts) for name, view in zip(names, loops.views)]
    product += [repr(float(loops.repeats))] * (loops.repeats > 1)
    return "\n".join([*lines, f"{reference('result', loops.output)} = {' * '.join(product)}"])


class UnseenSource(Source):
    """The user did not write it, so messages do not quote it."""

    def describe(self, diag: Diag, kind: str) -> str:
        return Source().describe(diag, kind)


class Contraction:
    """For operands of one set of shapes, strides and types. The result is dense, with its axes in `layout`'s order."""

    def __init__(
        self, s: Subscripts, loops: Loops, arrays: Sequence[NDArray[Any]], dtype: np.dtype[Any], layout: list[str]
    ) -> None:
        views = loops.views
        source = UnseenSource(_program(loops, [type_name(array.dtype) for array in arrays]).encode())
        self._dtype = dtype
        self._stored_shape = [s.extents[index] for index in layout]
        self._axes = None if layout == s.output else [layout.index(index) for index in s.output]
        self._offsets, self._spans = [view.offset for view in views], [view.bytes for view in views]
        self._all_plain = all(view.plain for view in views)
        unordered = prod(loops.extents.values()) <= MAX_UNORDERED_POINTS
        self._plan = Plan(source, Settings(options={"dtype": dtype, "no_optimize": unordered}))

    @property
    def held_bytes(self) -> int:
        return self._plan.held_bytes

    def _overlaps(self, inputs: list[int], start: int, length: int) -> bool:
        return any(first < start + length and start < first + span for first, span in zip(inputs, self._spans))

    def __call__(self, arrays: Sequence[NDArray[Any]], out: NDArray[Any] | None = None) -> NDArray[Any]:
        """`out` has the result's type and layout."""
        inputs = [address(array) + offset for array, offset in zip(arrays, self._offsets)]
        if out is not None and not self._overlaps(inputs, address(out), out.nbytes):
            self._plan.run(inputs, [address(out)], (arrays, out), shared=True)
            return out
        result = empty(self._stored_shape, self._dtype)
        # The library copies an input that overlaps the output, and would read the end of a view's last row.
        passed_over = []
        while not self._all_plain and self._overlaps(inputs, address(result), result.nbytes):
            passed_over.append(result)
            result = np.empty_like(result)
        self._plan.run(inputs, [address(result)], (arrays, result))
        if self._axes:
            result = result.transpose(self._axes)
        if out is None:
            return result
        np.copyto(out, result)
        return out
