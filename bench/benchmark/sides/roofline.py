"""The machine's two limits, as methods that are timed like any other."""

from ctypes import c_double, c_int64, c_void_p
from functools import partial

from ..work import Work
from .base import Runner, Side

WORKING_SETS = [1 << power for power in range(20, 30)]


class Library(Side):
    def version(self) -> str:
        return ""

    def runner(self, work: Work, method: str) -> Runner:
        raise ValueError("the roofline runs no cases")

    def rate(self, name: str, seconds: float, *arguments: object) -> float:
        function = self.support[name]
        function.restype = c_double
        call = partial(function, *arguments)
        self.runners[name] = lambda: not call()
        return float(call()) / self.best_time(name, seconds)

    def peak(self) -> float:
        """In f64 flops a second."""
        return self.rate("support_multiply_add", 0.3, c_int64(1 << 19), c_double(0.5))

    def bandwidths(self) -> dict[int, float]:
        """Bytes a second, by the size of the data. Measured, since a virtual machine has only a share of its caches."""
        to, source = (c_void_p(self.input(name, WORKING_SETS[-1] // 16, "f64")) for name in "AB")
        return {size: self.rate("support_stream", 0.05, to, source, c_int64(size // 16)) for size in WORKING_SETS}
