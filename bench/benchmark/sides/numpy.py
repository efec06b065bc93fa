"""numpy.einsum, filling a contiguous output."""

import ctypes
from math import prod
from typing import Any

import numpy

from ..work import Contraction, Work
from .base import Runner, Side

TEMPORARY_BYTES = 768 << 20


def arrays(side: Side, work: Contraction) -> list[Any]:
    element = ctypes.c_float if work.dtype == "f32" else ctypes.c_double
    return [
        numpy.ctypeslib.as_array((element * prod(shape)).from_address(address)).reshape(shape)
        for address, shape in zip(side.operands(work), work.shapes)
    ]


class EinsumSide(Side):
    def __init__(self, target: str) -> None:
        super().__init__(target)
        numpy.ones(TEMPORARY_BYTES, numpy.uint8)  # grows the heap, so that not even a first run has page faults


class Library(EinsumSide):
    def version(self) -> str:
        with open("/proc/self/maps", encoding="utf-8") as maps:
            return f"{numpy.__version__}, on {'MKL' if 'libmkl' in maps.read() else 'OpenBLAS'}"

    def runner(self, work: Work, method: str) -> Runner:
        assert isinstance(work, Contraction)
        a, b, out = arrays(self, work)

        def run() -> None:
            numpy.einsum(work.einsum, a, b, out=out, optimize=True)

        return run
