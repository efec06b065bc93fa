"""A product of float32 and float64 views, summed into a dense array."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._library import address
from ._plan import MAX_SERIAL_WORK, Plan
from ._program import Settings, Source, type_name
from ._subscripts import Subscripts
from ._views import View, view_of

MAX_UNORDERED_POINTS = 512  # for so few, one statement is faster than several
MAX_ORDERED_BY_LIBRARY = 8  # operands
# The interpreter takes about a millisecond for the first, and about as long as a compiler for the second.
MAX_INTERPRETED_WORK = 1 << 20
MAX_INTERPRETED_IN_ALL = 1 << 27


@dataclass(frozen=True)
class Factor:
    text: str
    indices: tuple[str, ...]


def reference(name: str, subscripts: Sequence[object]) -> str:
    return f"{name}[{','.join(map(str, subscripts))}]" if subscripts else name


def _in_pairs(factors: list[Factor], output: list[str], extents: dict[str, int], lines: list[str]) -> list[Factor]:
    """Adds statements that leave two factors: greedily, the pair that shrinks the operands most. The optimizer orders
    only products of whole arrays of one type."""

    def kept(group: Sequence[Factor]) -> tuple[str, ...]:
        needed = {*output, *(index for other in factors if other not in group for index in other.indices)}
        return tuple(dict.fromkeys(index for factor in group for index in factor.indices if index in needed))

    def size(indices: Sequence[str]) -> int:
        return prod(extents[index] for index in set(indices))

    def cost(pair: Sequence[Factor]) -> tuple[bool, int, int]:
        first, second = pair[0].indices, pair[1].indices
        return not set(first) & set(second), size(kept(pair)) - size(first) - size(second), size(first + second)

    def contract(group: Sequence[Factor]) -> None:
        indices = kept(group)
        result = Factor(reference(f"T{len(lines)}", indices), indices)
        lines.append(f"{result.text} = {' * '.join(factor.text for factor in group)}")
        factors[:] = [other for other in factors if other not in group] + [result]

    for factor in list(factors):
        if len(factors) > 1 and kept([factor]) != factor.indices:
            contract([factor])
    while len(factors) > 2:
        contract(min(combinations(factors, 2), key=cost))
    return factors


def _program(views: list[View], types: list[str], result_type: str, output: list[str], extents: dict[str, int]) -> str:
    names = [f"A{number:03}" for number in range(len(views))]  # inputs are numbered in the order of their names
    used = {*output, *(index for view in views for index in view.indices)}
    lines = [f"size {index} = {extent}" for index, extent in extents.items() if index in used]
    lines += (f"array {reference(name, view.shape)} {dtype}" for name, view, dtype in zip(names, views, types))
    factors = [Factor(reference(name, view.subscripts), view.indices[::-1]) for name, view in zip(names, views)]
    uniform = all(view.plain for view in views) and set(types) == {result_type}
    points = prod(extents[index] for index in used)
    if points > MAX_UNORDERED_POINTS and not (uniform and len(views) <= MAX_ORDERED_BY_LIBRARY and points < 2**62):
        factors = _in_pairs(factors, output, extents, lines)
    repeats = prod(extent for index, extent in extents.items() if index not in used)  # sums along broadcast axes
    product = [factor.text for factor in factors] + [repr(float(repeats))] * (repeats > 1)
    return "\n".join([*lines, f"{reference('Out', output)} = {' * '.join(product)}"])


class Contraction:
    """For operands of one set of shapes, strides and types. The result is dense, with its axes in `layout`'s order."""

    def __init__(self, s: Subscripts, arrays: Sequence[NDArray[Any]], dtype: np.dtype[Any], layout: list[str]) -> None:
        views = [view_of(array, indices) for array, indices in zip(arrays, s.inputs)]
        output = [index for index in layout if s.extents[index] > 1]
        types = [type_name(array.dtype) for array in arrays]
        self._source = Source(_program(views, types, type_name(dtype), output, s.extents).encode())
        self._dtype = dtype
        self._stored_shape = [s.extents[index] for index in layout]
        self._axes = None if layout == s.output else [layout.index(index) for index in s.output]
        self._offsets, self._spans = [view.offset for view in views], [view.bytes for view in views]
        self._all_plain = all(view.plain for view in views)
        self._unordered = prod(s.extents.values()) <= MAX_UNORDERED_POINTS
        self._calls_to_interpret = 0  # before it is compiled; 0 if that will not change
        self._plan = self._make_plan("never")
        if self._plan.work > MAX_INTERPRETED_WORK or os.environ.get("HBLTILE_COMPILE", "auto") not in ("", "auto"):
            self._plan = self._make_plan("auto")
        elif self._plan.work > MAX_SERIAL_WORK:
            self._calls_to_interpret = int(MAX_INTERPRETED_IN_ALL / self._plan.work)

    def _make_plan(self, policy: str) -> Plan:
        options = {"dtype": self._dtype, "compile": policy, "no_optimize": self._unordered}
        return Plan(self._source, Settings(options=options))

    @property
    def held_bytes(self) -> int:
        return self._plan.held_bytes

    def _overlaps(self, inputs: list[int], start: int, length: int) -> bool:
        return any(first < start + length and start < first + span for first, span in zip(inputs, self._spans))

    def __call__(self, arrays: Sequence[NDArray[Any]], out: NDArray[Any] | None = None) -> NDArray[Any]:
        """`out` has the result's type and layout."""
        if self._calls_to_interpret > 0:
            self._calls_to_interpret -= 1
            if self._calls_to_interpret == 0:
                self._plan = self._make_plan("auto")
        inputs = [address(array) + offset for array, offset in zip(arrays, self._offsets)]
        if out is not None and not self._overlaps(inputs, address(out), out.nbytes):
            self._plan.run(inputs, [address(out)], (arrays, out), shared=True)
            return out
        result = np.empty(self._stored_shape, self._dtype)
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
