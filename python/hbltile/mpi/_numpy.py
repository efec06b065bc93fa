"""The functions of NumPy that take spread arrays. Any other refuses them."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from .._compile import compile
from .._einsum import einsum
from .._errors import Error
from .._tensordot import tensordot
from ._array import NUMPY_FUNCTIONS, Array
from ._stored import new_zeros


@functools.cache
def _program(text: str) -> Callable[..., dict[str, Any]]:
    return compile(text)


def _of_matrix(text: str, a: Any, **others: Any) -> tuple[Any, ...]:
    if np.ndim(a) != 2:
        raise Error(f"this takes one spread matrix, not the shape {np.shape(a)}; a program takes batches too")
    return tuple(_program(text)(A=a, **others).values())


def _solve(a: Any, b: Any) -> Any:
    sides = ",c" * (np.ndim(b) > 1)
    return _of_matrix(f"x[j{sides}] = solve(A[i,j], b[i{sides}])", a, b=b)[0]


def _eigh(a: Array) -> tuple[Any, Any]:
    """As NumPy's, it reads the lower triangle, and the values ascend."""
    lower = "H[i,j] = A[i,j] where j <= i; H[i,j] = conj(A[j,i]) where j > i"
    values, vectors = _of_matrix(f"{lower}; w[m], U[i,m] = eigh(H[i,j]); output w, U", a)
    return values[::-1], vectors[:, ::-1]


def _svd(a: Array, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    if compute_uv and full_matrices and len(set(a.shape)) > 1:
        raise Error("the svd of a spread matrix that is not square needs full_matrices=False")
    factors = _of_matrix("U[i,m], S[m], V[m,j] = svd(A[i,j]); output U, S, V", a)
    return factors if compute_uv else factors[1]


def _norm(x: Array, ord: None = None, axis: Any = None, keepdims: bool = False) -> Any:
    if ord is not None:
        raise Error("the norm of a spread array is that of Euclid or Frobenius; leave out ord")
    return np.sqrt(np.square(abs(x)).sum(axis, keepdims=keepdims))


def _dot(a: Any, b: Any) -> Any:
    return tensordot(a, b, (-1, -min(2, np.ndim(b)))) if np.ndim(a) and np.ndim(b) else a * b


def _clip(a: Any, least: Any = None, most: Any = None) -> Any:
    a = +a if least is None else np.maximum(a, least)
    return a if most is None else np.minimum(a, most)


def _square_corner(a: Array) -> Any:
    side = slice(min(a.shape[:2], default=0))
    return a[side, side]


def _by_method(name: str) -> Callable[..., Any]:
    return lambda a, *arguments, **keywords: getattr(a, name)(*arguments, **keywords)


_METHODS = ("sum", "prod", "max", "min", "mean", "ravel", "swapaxes", "copy")
NUMPY_FUNCTIONS.update({getattr(np, name): _by_method(name) for name in _METHODS})
NUMPY_FUNCTIONS.update(
    {
        np.shape: lambda a: a.shape,
        np.ndim: lambda a: a.ndim,
        np.size: lambda a: a.size,
        np.real: lambda a: a.real,
        np.imag: lambda a: a.imag,
        np.reshape: lambda a, shape: a.reshape(shape),
        np.transpose: lambda a, axes=None: a.transpose(axes),
        np.zeros_like: lambda a: Array(new_zeros(a.comm, a.shape, a.dtype, a.storage * (a._base is None))),
        np.clip: _clip,
        np.outer: lambda a, b: einsum("i,j", np.ravel(a), np.ravel(b)),
        np.diagonal: lambda a: einsum("ii...->...i", _square_corner(a)),
        np.trace: lambda a: einsum("ii...", _square_corner(a)),
        np.einsum: einsum,
        np.tensordot: tensordot,
        np.dot: _dot,
        np.linalg.norm: _norm,
        np.linalg.solve: _solve,
        np.linalg.inv: lambda a: _of_matrix("V = inverse(A)", a)[0],
        np.linalg.eigh: _eigh,
        np.linalg.svd: _svd,
        np.linalg.qr: lambda a: _of_matrix("Q[i,m], R[m,j] = qr(A[i,j]); output Q, R", a),
    }
)
