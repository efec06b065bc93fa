"""Runs PySCF's contractions and matrix products on hbltile: call `install` before you import one of its methods."""

from collections.abc import Callable
from importlib import import_module
from math import isqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _threads
from ._einsum import einsum

__all__ = ["install"]

MIN_TERMS_TO_SCALE = 32  # a shorter sum does not repay the passes that scale it and add it to an older result
MAX_TERMS_HELD = 1 << 22  # beside an older result, since PySCF has planned its memory without them
_installed = False


def _on_their_threads(their_count: Callable[[], int]) -> Callable[..., Any]:
    """An einsum that follows `lib.num_threads`. PySCF's wheels bring their own OpenMP, whose settings ours cannot see."""

    def contract(*operands: Any, **options: Any) -> Any:
        theirs, ours = their_count(), _threads.max_threads()
        if theirs == ours:
            return einsum(*operands, **options)
        _threads.set_max_threads(theirs)
        try:
            return einsum(*operands, **options)
        finally:
            _threads.set_max_threads(ours)

    return contract


def _matrix(array: NDArray[Any], offset: int, rows: int, columns: int, transposed: str = "N") -> NDArray[Any]:
    """As BLAS reads it, with the array's rows as the leading dimension."""
    strides = (array.shape[1] * array.itemsize, array.itemsize)
    start = int(offset) * array.itemsize
    return np.ndarray((rows, columns), array.dtype, array, start, strides if transposed == "N" else strides[::-1])


def _product(theirs: Callable[..., Any], ours: Callable[..., Any], dtype: type) -> Callable[..., Any]:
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

        left, right = _matrix(a, offseta, m, k, trans_a), _matrix(b, offsetb, k, n, trans_b)
        result = _matrix(c, offsetc, m, n)
        if not beta:
            ours("ik,kj->ij", left, right, out=result, order="C")
            if alpha != 1:
                result *= alpha
            return c

        columns = min(n, max(isqrt(MAX_TERMS_HELD), MAX_TERMS_HELD // m))
        rows = MAX_TERMS_HELD // columns
        for i in range(0, m, rows):
            for j in range(0, n, columns):
                block = result[i : i + rows, j : j + columns]
                terms = ours("ik,kj->ij", left[i : i + rows], right[:, j : j + columns], order="C")
                if alpha != 1:
                    terms *= alpha
                if beta != 1:
                    block *= beta
                block += terms
                del terms
        return c

    return product


def _contraction(theirs: Callable[..., Any], ours: Callable[..., Any]) -> Callable[..., Any]:
    """PySCF's own keywords, such as `alpha`, stay with it."""

    def contraction(*operands: Any, **options: Any) -> Any:
        if options.keys() <= {"out", "optimize"}:
            return ours(*operands, **options)
        return theirs(*operands, **options)

    return contraction


def install() -> None:
    """Replaces `pyscf.lib.einsum`, and the products behind `pyscf.lib.dot`, for the rest of the process."""
    global _installed
    if _installed:
        return
    lib: Any = import_module("pyscf.lib")
    helper = lib.numpy_helper
    ours = _on_their_threads(lib.num_threads)
    helper._dgemm = _product(helper._dgemm, ours, np.float64)
    helper._zgemm = _product(helper._zgemm, ours, np.complex128)
    lib.einsum = _contraction(lib.einsum, ours)
    _installed = True
