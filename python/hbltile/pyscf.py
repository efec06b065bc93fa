"""Runs PySCF's contractions and matrix products on hbltile: call `install` before you import one of its methods."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._einsum import einsum

__all__ = ["install"]

MIN_TERMS_TO_SCALE = 32  # a shorter sum does not repay the passes that scale it and add it to an older result
_installed = False


def _matrix(array: NDArray[Any], offset: int, rows: int, columns: int, transposed: str = "N") -> NDArray[Any]:
    """As BLAS reads it, with the array's rows as the leading dimension."""
    strides = (array.shape[1] * array.itemsize, array.itemsize)
    start = int(offset) * array.itemsize
    return np.ndarray((rows, columns), array.dtype, array, start, strides if transposed == "N" else strides[::-1])


def _product(theirs: Callable[..., Any], dtype: type) -> Callable[..., Any]:
    """In place of `_dgemm` or `_zgemm`, which `lib.dot` and the ladder terms of coupled clusters end in."""

    def product(
        trans_a: str,
        trans_b: str,
        m: int,
        n: int,
        k: int,
        a: NDArray[Any],
        b: NDArray[Any],
        c: NDArray[Any],
        alpha: complex = 1,
        beta: complex = 0,
        offseta: int = 0,
        offsetb: int = 0,
        offsetc: int = 0,
    ) -> Any:
        is_bare = alpha == 1 and beta == 0
        is_usual = {trans_a, trans_b} <= {"N", "T"} and all(x.dtype == dtype and x.flags.carray for x in (a, b, c))
        if not (is_usual and m and n and alpha and k >= (1 if is_bare else MIN_TERMS_TO_SCALE)):
            return theirs(trans_a, trans_b, m, n, k, a, b, c, alpha, beta, offseta, offsetb, offsetc)

        factors = _matrix(a, offseta, m, k, trans_a), _matrix(b, offsetb, k, n, trans_b)
        result = _matrix(c, offsetc, m, n)
        terms = einsum("ik,kj->ij", *factors, out=None if beta else result, order="C")
        if alpha != 1:
            terms *= alpha
        if beta:
            if beta != 1:
                result *= beta
            result += terms
        return c

    return product


def _contraction(theirs: Callable[..., Any]) -> Callable[..., Any]:
    """PySCF's own keywords, such as `alpha`, stay with it."""

    def contraction(*operands: Any, **options: Any) -> Any:
        if options.keys() <= {"out", "optimize"}:
            return einsum(*operands, **options)
        return theirs(*operands, **options)

    return contraction


def install() -> None:
    """Replaces `pyscf.lib.einsum`, and the products behind `pyscf.lib.dot`, for the rest of the process."""
    global _installed
    if _installed:
        return
    lib: Any = import_module("pyscf.lib")
    helper = lib.numpy_helper
    helper._dgemm, helper._zgemm = _product(helper._dgemm, np.float64), _product(helper._zgemm, np.complex128)
    lib.einsum = _contraction(lib.einsum)
    _installed = True
