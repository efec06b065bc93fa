"""The system's OpenBLAS, through CBLAS."""

import ctypes
from functools import partial

from ..domains import SquareProduct
from ..work import Work
from .base import Runner, Side

THREADING = ["sequential", "pthreads", "OpenMP"]


class Library(Side):
    def __init__(self, target: str) -> None:
        super().__init__(target)
        self.untouched: SquareProduct | None = None
        self.blas = ctypes.CDLL("libopenblas.so.0")
        self.blas.openblas_get_config.restype = self.blas.openblas_get_corename.restype = ctypes.c_char_p

    def settle(self) -> None:
        """SYRK leaves the upper triangle as it was, where ours has zeros."""
        n = self.untouched.extent if self.untouched else 0
        for row in range(n):
            ctypes.memset(self.result.address + 8 * (row * n + row + 1), 0, 8 * (n - row - 1))

    def version(self) -> str:
        number = self.blas.openblas_get_config().decode().split()[1]
        kernels = self.blas.openblas_get_corename().decode()
        return f"{number}, {THREADING[self.blas.openblas_get_parallel()]}, {kernels} kernels"

    def runner(self, work: Work, method: str) -> Runner:
        if isinstance(work, SquareProduct):
            self.untouched = work if work.kind == "syrk" else None
            inputs = (ctypes.c_void_p(self.work_input(work, name, work.extent**2)) for name in work.inputs)
            routine = ctypes.cast(self.blas[f"cblas_d{work.kind}"], ctypes.c_void_p)
            output = ctypes.c_void_p(self.output(work))
            return partial(self.support[f"support_d{work.kind}"], routine, work.extent, output, *inputs)
        self.untouched = None
        return self.gemm(self.blas, "cblas_sgemm" if work.dtype == "f32" else "cblas_dgemm", work)
