"""Plain C loops, from support.c and stencils.c.

For a product the method is "" for one thread, or "threaded" for a parallel outer loop. For a stencil it is "" or "wide".
"""

from ctypes import c_int64, c_void_p
from functools import partial

from ..domains import SquareProduct
from ..stencils import STEPS, Stencil, Wave
from ..work import ELEMENT_BYTES, Work
from .base import Runner, Side, Slot

SPARE_OFFSET = 21 * 64  # in bytes, so that the two buffers do not fall into the same sets of the caches


class Library(Side):
    def version(self) -> str:
        return "at -O3 -march=native, products in the order i, k, j"

    def stencil(self, work: Stencil, is_wide: bool) -> Runner:
        spare = Slot()
        self.cleanups.append(lambda: spare)  # keeps its memory until then
        buffers = self.output(work), spare.take(work.output_elements * ELEMENT_BYTES[work.dtype]) + SPARE_OFFSET
        inputs = (self.work_input(work, name, work.output_elements) for name in work.inputs)
        sizes = c_int64(work.side if work.rank == 3 else 1), c_int64(work.side), STEPS
        function = self.support.stencils_wave if isinstance(work, Wave) else self.support.stencils_diffusion
        return partial(function, *map(c_void_p, (*buffers, *inputs)), *sizes, is_wide)

    def runner(self, work: Work, method: str) -> Runner:
        if isinstance(work, Stencil):
            return self.stencil(work, method == "wide")
        assert isinstance(work, SquareProduct)
        a, b = (c_void_p(self.work_input(work, name, work.extent**2)) for name in work.inputs)
        arguments = c_void_p(self.output(work)), a, b, c_int64(work.extent), method == "threaded"
        return partial(self.support.support_min_plus, *arguments)
