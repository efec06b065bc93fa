"""A contraction of any number of operands, as the steps of a path. Each step is a contraction of its own."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import Any

import numpy as np

from ._errors import NoMemory
from ._path import Ordering, Path, Places, Step, find_path
from ._request import Array, Chooser, Deferred, Request
from ._slices import Sliced
from ._subscripts import Subscripts
from ._views import strides_of

MIN_BYTES_TO_RETRY = 1 << 20  # intermediates that small are not why memory ran out
SHRINKAGE_ON_RETRY = 4


@dataclass(frozen=True)
class _Tensor:
    indices: list[str]  # of its axes
    by_stride: list[str]  # the distinct ones, outermost first
    layout: Hashable = None  # of an operand; an intermediate is dense


def _operand(array: Array, indices: list[str]) -> _Tensor:
    strides = strides_of(array, indices)
    by_stride = sorted(dict.fromkeys(indices), key=lambda index: -abs(strides.get(index, 0)))
    return _Tensor(indices, by_stride, (array.strides, array.dtype, array.flags.aligned))


def _axes_of_product(
    factors: list[_Tensor], kept: list[str], extents: dict[str, int], lifetimes: dict[str, int]
) -> list[str]:
    """The largest factor's axes keep their order, so that they merge into few loops and are read and written in long
    runs. The others' go before them, but inside any batch that they all start with.

    Once the largest is an intermediate, the axes that are summed soonest go outermost. Later steps then leave the
    inner axes alone, and these are already in the result's order."""
    largest, *others = sorted(factors, key=lambda factor: -prod(extents[index] for index in factor.by_stride))
    own = [index for index in largest.by_stride if index in kept]
    added = dict.fromkeys(index for other in others for index in other.by_stride if index in kept and index not in own)
    batch = 0
    while batch < len(own) - 1 and any(own[batch] in other.by_stride for other in others):
        batch += 1
    axes = [*own[:batch], *added, *own[batch:]]
    return axes if largest.layout else sorted(axes, key=lifetimes.__getitem__)


def _renamed(inputs: list[list[str]], output: list[str], extents: dict[str, int]) -> Subscripts:
    """Steps that differ only in their names become equal."""
    names = {x: f"i{number}" for number, x in enumerate(dict.fromkeys(x for term in inputs for x in term))}
    *inputs, output = ([names[index] for index in term] for term in [*inputs, output])
    return Subscripts(inputs, output, {name: extents[index] for index, name in names.items()})


class _Steps:
    """Each intermediate is freed as soon as it has been read."""

    def __init__(
        self, choose: Chooser, steps: list[Step], request: Request, arrays: Sequence[Array], out: Array | None
    ) -> None:
        s = request.subscripts
        tensors = list(map(_operand, arrays, s.inputs))
        self._methods: dict[Hashable, Deferred] = {}
        self._steps: list[tuple[Places, Deferred]] = []

        lifetimes = {index: number for number, step in enumerate(steps) for index in step.kept}
        lifetimes |= {index: len(steps) + axis for axis, index in enumerate(s.output)}
        for step in steps:
            places, last = tuple(sorted(step.places, reverse=True)), step is steps[-1]
            factors = [tensors.pop(place) for place in places][::-1]
            axes = s.output if last else _axes_of_product(factors, step.kept, s.extents, lifetimes)
            tensors.append(_Tensor(axes, axes))

            own = _renamed([factor.indices for factor in factors], axes, s.extents)
            key = (own.text(), *own.extents.values(), *(factor.layout for factor in factors), last)
            if key not in self._methods:
                order = request.order if last else "C"
                self._methods[key] = Deferred(choose, replace(request, subscripts=own, order=order))
            self._steps.append((places, self._methods[key]))

    @property
    def held_bytes(self) -> int:
        return sum(method.held_bytes for method in self._methods.values())

    def __call__(self, arrays: Sequence[Array], out: Array | None) -> Array:
        tensors = list(arrays)
        for places, method in self._steps[:-1]:
            tensors.append(method([tensors.pop(place) for place in places][::-1], None))
        return self._steps[-1][1](tensors, out)


def _without_constant_axes(s: Subscripts, arrays: Sequence[Array]) -> tuple[Subscripts, list[Any]]:
    """An operand that does not change along an index need not have it. Also gives what to index each operand with."""
    moving = [set(strides_of(array, indices)) for array, indices in zip(arrays, s.inputs)]
    held = set[str]().union(*moving)
    inputs, selections = [], []
    for array, indices, own in zip(arrays, s.inputs, moving):
        own |= {x for x, extent in zip(indices, array.shape) if extent > 1 and x not in held}  # one must keep it
        held |= own
        inputs.append([index for index in indices if index in own])
        selections.append((*(slice(None) if index in own else 0 for index in indices), ...))
    extents = {index: extent for index, extent in s.extents.items() if index in held}
    return Subscripts(inputs, [index for index in s.output if index in held], extents), selections


class Network:
    def __init__(self, choose: Chooser, request: Request, arrays: Sequence[Array]) -> None:
        s = request.subscripts
        self._choose, self._request = choose, request
        self._reduced, selections = _without_constant_axes(s, arrays)
        self._selections = [(k, selections[k]) for k, own in enumerate(self._reduced.inputs) if own != s.inputs[k]]
        single = [s.extents[index] == 1 for index in s.output]
        self._squeeze: Any = (*(0 if one else slice(None) for one in single), ...)
        self._expand: Any = (*(None if one else slice(None) for one in single), ...) if any(single) else None
        self._use(self._find_path(request.ordering))

    def _find_path(self, ordering: Ordering) -> Path:
        s = self._reduced
        return find_path(s, [[s.extents[x] for x in own] for own in s.inputs], self._request.dtype.itemsize, ordering)

    def _use(self, path: Path) -> None:
        if path.temporary_bytes > max(path.memory_bytes, MIN_BYTES_TO_RETRY):
            raise NoMemory(
                f"the best order found needs {path.temporary_bytes:.3g} bytes for intermediates, and in slices of "
                f"{path.memory_bytes:.3g} bytes it would take over {path.flops:.3g} flops"
            )
        request = replace(self._request, subscripts=self._reduced, ordering=self._request.ordering._replace(path=None))
        steps = partial(_Steps, self._choose, path.steps)
        self._method: Sliced | Deferred = (
            Sliced(steps, request, path.slices) if path.slices else Deferred(steps, request)
        )
        self._temporary_bytes = path.temporary_bytes

    @property
    def held_bytes(self) -> int:
        return self._method.held_bytes

    def _run(self, arrays: Sequence[Array], out: Array | None) -> Array:
        """The process may have less memory than the machine: then the slices are made smaller."""
        while True:
            try:
                return self._method(arrays, out)
            except MemoryError:
                if self._temporary_bytes < MIN_BYTES_TO_RETRY:
                    raise
            if out is None:
                np.empty(self._reduced.shape, self._request.dtype)  # no slices help if this fails
            memory = int(self._temporary_bytes / SHRINKAGE_ON_RETRY)
            self._use(self._find_path(self._request.ordering._replace(memory=memory)))

    def __call__(self, arrays: Sequence[Array], out: Array | None) -> Array:
        arrays = list(arrays)
        for number, selection in self._selections:
            arrays[number] = arrays[number][selection]
        if out is not None and self._request.fits(out):
            self._run(arrays, out[self._squeeze])
            return out
        result = self._run(arrays, None)
        return self._request.deliver(result[self._expand] if self._expand else result, out)
