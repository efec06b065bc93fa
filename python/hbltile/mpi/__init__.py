"""Arrays that stay spread over MPI ranks between calls. They work in `einsum`, compiled programs, `cp` and `tucker`.

All ranks of the communicator make each call, in the same order. `comm` is one of mpi4py's; the default is all ranks.
`symmetric` and `antisymmetric` take a tuple of axes, such as (0, 1), or a list of such tuples. An item of a tuple may
itself be a tuple of axes that change places together.
"""

import operator
import os
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._errors import Error
from .._program import Options, Settings, c_string
from . import _numpy, _stored  # noqa: F401
from ._array import Array
from ._ranks import Ranks, ranks_of
from ._stored import SPARSE, TYPE_NAMES, Stored, element_type, made_by, new_zeros, shape_of, stored_as
from ._view import axes_of

__all__ = ["Array", "array", "communicator", "load", "zeros"]

Groups = tuple[Any, ...] | list[tuple[Any, ...]] | None


def communicator(comm: Any = None) -> Ranks:
    """It has this process's `rank` and the `size`, for a program that does without mpi4py."""
    return ranks_of(comm)


def _storage(axes: int, sparse: bool | None, symmetric: Groups, antisymmetric: Groups) -> str | None:
    """As a program would declare it; None if nothing is asked for."""

    def item(given: Any) -> str:
        numbers = ",".join(str(axis + 1) for axis in axes_of(given, axes))
        return f"({numbers})" if np.iterable(given) else numbers

    words = [SPARSE] if sparse else []
    for name, groups in (("symmetric", symmetric), ("antisymmetric", antisymmetric)):
        listed: Any = groups or []
        if not isinstance(listed, list) or not all(map(np.iterable, listed)):
            listed = [listed]
        if not all(map(np.iterable, listed)):
            raise Error(f"{name} takes the axes that can change places, such as (0, 1)")
        words += [f"{name}({','.join(map(item, group))})" for group in listed]
    return " ".join(words) if words or sparse is not None else None


def _as_asked(made: Stored, *asked: Any) -> Array:
    storage = _storage(len(made.shape), *asked)
    return Array(made if storage in (None, made.storage) else stored_as(made, made.dtype, storage or ""))


def array(
    a: Any,
    dtype: DTypeLike | None = None,
    *,
    comm: Any = None,
    root: int | None = None,
    sparse: bool | None = None,
    symmetric: Groups = None,
    antisymmetric: Groups = None,
) -> Array:
    """A spread copy of a dense, sparse or spread array. Every rank passes the same, unless `root` names the one whose
    `a` counts. It stays dense or sparse unless `sparse` is given, and must have the symmetries that are asked for."""
    ranks = a.comm if comm is None and isinstance(a, Array) else ranks_of(comm)
    with ranks.together():
        wanted = None if dtype is None else element_type(dtype)
        if not isinstance(a, Array):
            made = _stored.spread(ranks, a, wanted, None if root is None else operator.index(root))
        elif a.comm is ranks:
            made = a.astype(a.dtype if wanted is None else wanted)._own()
        else:
            raise Error("the array is spread over another communicator; gather it first")
        return _as_asked(made, sparse, symmetric, antisymmetric)


def zeros(
    shape: Any,
    dtype: DTypeLike = np.float64,
    *,
    comm: Any = None,
    sparse: bool = False,
    symmetric: Groups = None,
    antisymmetric: Groups = None,
) -> Array:
    ranks = ranks_of(comm)
    with ranks.together():
        extents = shape_of(shape)
        storage = _storage(len(extents), sparse, symmetric, antisymmetric)
        return Array(new_zeros(ranks, extents, element_type(dtype), storage or ""))


def load(
    path: str | os.PathLike[str],
    dtype: DTypeLike | None = None,
    *,
    comm: Any = None,
    index_base: int | None = None,
    sparse: bool | None = None,
    symmetric: Groups = None,
    antisymmetric: Groups = None,
) -> Array:
    """From a file of any format that `hbltile.load` takes, which all ranks can reach. Each keeps only its part."""
    ranks = ranks_of(comm)
    with ranks.together():
        name = None if dtype is None else TYPE_NAMES[element_type(dtype)]
        options = Options(Settings(options={"dtype": name, "index_base": index_base}))
        made = made_by(ranks, _stored.load, ranks.handle, c_string(path), options.handle)
        return _as_asked(made, sparse, symmetric, antisymmetric)
