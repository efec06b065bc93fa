"""numpy.einsum, filling a contiguous output; and a sweep of CP-ALS on a dimension tree."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy

from ..programs import AlsSweep, Program
from ..work import Contraction, Work
from .base import Runner, Side
from .numpy_programs import program_inputs, put_outputs, tree_sweep, view

TEMPORARY_BYTES = 768 << 20


def arrays(side: Side, work: Contraction) -> list[Any]:
    return [view(address, shape, work.dtype) for address, shape in zip(side.operands(work), work.shapes)]


class ArraySide(Side):
    """A library that takes NumPy's arrays. A program's answers stay in whatever arrays the library makes."""

    def __init__(self, target: str) -> None:
        super().__init__(target)
        numpy.ones(TEMPORARY_BYTES, numpy.uint8)  # grows the heap, so that not even a first run has page faults
        self.deliver: Callable[[], object] = lambda: None

    def version(self) -> str:
        with open("/proc/self/maps", encoding="utf-8") as maps:
            return f"{numpy.__version__}, on {'MKL' if 'libmkl' in maps.read() else 'OpenBLAS'}"

    def contraction(self, work: Contraction) -> Runner:
        raise NotImplementedError

    def computation(self, work: Program, given: dict[str, Any], method: str) -> Callable[[], Sequence[Any]]:
        raise NotImplementedError

    def runner(self, work: Work, method: str) -> Runner:
        self.deliver = lambda: None
        if isinstance(work, Contraction):
            return self.contraction(work)
        assert isinstance(work, Program)
        compute = self.computation(work, program_inputs(self, work), method)
        answers: list[Any] = []

        def run() -> None:
            answers.clear()  # so that their memory is used again
            answers.extend(compute())

        self.deliver = partial(put_outputs, self, work, answers)
        return run

    def settle(self) -> None:
        self.deliver()


class Library(ArraySide):
    def contraction(self, work: Contraction) -> Runner:
        a, b, out = arrays(self, work)

        def run() -> None:
            numpy.einsum(work.einsum, a, b, out=out, optimize=True)

        return run

    def computation(self, work: Program, given: dict[str, Any], method: str) -> Callable[[], Sequence[Any]]:
        assert isinstance(work, AlsSweep)
        return partial(tree_sweep, work, given)
