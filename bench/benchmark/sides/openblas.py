"""The system's OpenBLAS, through CBLAS."""

import ctypes

from ..work import Work
from .base import Runner, Side

THREADING = ["sequential", "pthreads", "OpenMP"]


class Library(Side):
    def __init__(self, target: str) -> None:
        super().__init__(target)
        self.blas = ctypes.CDLL("libopenblas.so.0")
        self.blas.openblas_get_config.restype = self.blas.openblas_get_corename.restype = ctypes.c_char_p

    def version(self) -> str:
        number = self.blas.openblas_get_config().decode().split()[1]
        kernels = self.blas.openblas_get_corename().decode()
        return f"{number}, {THREADING[self.blas.openblas_get_parallel()]}, {kernels} kernels"

    def runner(self, work: Work, method: str) -> Runner:
        return self.gemm(self.blas, "cblas_sgemm" if work.dtype == "f32" else "cblas_dgemm", work)
