"""A contraction in slices: ranges of some of its indices, one combination at a time."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ._request import Array, Chooser, Deferred, Request


class Sliced:
    """`lengths` has the length of the ranges of each sliced index. `choose` gives the method for a slice."""

    def __init__(self, choose: Chooser, request: Request, lengths: dict[str, int]) -> None:
        self._choose, self._request, self._lengths = choose, request, lengths
        self._methods: dict[tuple[int, ...], Deferred] = {}

    @property
    def held_bytes(self) -> int:
        return sum(method.held_bytes for method in list(self._methods.values()))

    def _method(self, ranges: dict[str, slice], adds: bool, in_out: bool) -> Deferred:
        """The last range of an index may be shorter than the others, and `out` may have other strides than a new array."""
        extents = {index: part.stop - part.start for index, part in ranges.items()}
        key = (adds, in_out, *extents.values())
        if key not in self._methods:
            s = self._request.subscripts
            own = replace(self._request, subscripts=replace(s, extents=s.extents | extents))
            self._methods[key] = Deferred(self._choose, own)
        return self._methods[key]

    def __call__(self, arrays: Sequence[Array], out: Array | None) -> Array:
        request, s = self._request, self._request.subscripts
        if out is not None and request.fits(out) and not any(np.may_share_memory(out, array) for array in arrays):
            result = out
        else:
            result = np.empty(s.shape, request.dtype, request.order)

        for starts in itertools.product(*(range(0, s.extents[x], length) for x, length in self._lengths.items())):
            ranges = {
                index: slice(start, min(start + length, s.extents[index]))
                for start, (index, length) in zip(starts, self._lengths.items())
            }
            parts = [_part(array, indices, ranges) for array, indices in zip(arrays, s.inputs)]
            block = _part(result, s.output, ranges)
            if any(part.start for index, part in ranges.items() if index not in s.output):
                with np.errstate(all="ignore"):
                    block += self._method(ranges, True, False)(parts, None)
            else:
                self._method(ranges, False, result is out)(parts, block)
        return result if out is None or result is out else request.deliver(result, out)


def _part(array: Array, indices: Sequence[str], ranges: dict[str, slice]) -> Array:
    whole = slice(None)
    selection: Any = (*(ranges.get(x, whole) if extent > 1 else whole for x, extent in zip(indices, array.shape)), ...)
    part: Array = array[selection]
    return part
