"""Sparse arrays as lists of entries. SciPy is imported only to make a sparse result."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from ._errors import BadType, Error


@dataclass
class Entries:
    shape: tuple[int, ...]
    coordinates: tuple[NDArray[Any], ...]  # for each axis
    values: NDArray[Any]


def is_sparse(value: object) -> bool:
    """SciPy's arrays and matrices have the first, and the `sparse` package's COO the second."""
    return hasattr(value, "tocoo") or (hasattr(value, "nnz") and hasattr(value, "coords"))


def entries_of(value: Any, name: str) -> Entries:
    listed = value.tocoo() if hasattr(value, "tocoo") else value
    coordinates = listed.coords if hasattr(listed, "coords") else (listed.row, listed.col)
    if listed.data.dtype.kind not in "fiub":
        raise BadType(f"{name} is of type {listed.data.dtype}, but hbltile takes real numbers only")
    if getattr(listed, "fill_value", 0) != 0:
        raise Error(f"{name} has the fill value {listed.fill_value}, but what a sparse array does not list must be 0")
    if len(coordinates) != len(listed.shape) or any(axis.shape != (listed.data.size,) for axis in coordinates):
        raise Error(f"{name} does not have one coordinate on each axis for each of its values")
    return Entries(tuple(listed.shape), tuple(coordinates), listed.data)
