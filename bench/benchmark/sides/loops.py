"""Plain C loops, from support.c. The method is "" for one thread, or "threaded" for a parallel outer loop."""

from ctypes import c_int64, c_void_p
from functools import partial

from ..domains import SquareProduct
from ..work import Work
from .base import Runner, Side


class Library(Side):
    def version(self) -> str:
        return "in the order i, k, j, at -O3 -march=native"

    def runner(self, work: Work, method: str) -> Runner:
        assert isinstance(work, SquareProduct)
        a, b = (c_void_p(self.work_input(work, name, work.extent**2)) for name in work.inputs)
        arguments = c_void_p(self.output(work)), a, b, c_int64(work.extent), method == "threaded"
        return partial(self.support.support_min_plus, *arguments)
