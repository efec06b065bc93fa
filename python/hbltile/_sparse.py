"""Sparse arrays as lists of entries. SciPy is imported only to make a sparse result."""

import importlib
from collections.abc import Sequence
from ctypes import c_void_p
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _library
from ._arrays import F32, converted, holds_integers, numeric_array
from ._errors import BadType, Error
from ._program import Source


@dataclass
class Entries:
    shape: tuple[int, ...]
    coordinates: tuple[NDArray[Any], ...]  # for each axis
    values: NDArray[Any]
    frozen: bool = False  # nobody else has these arrays
    checked_types: set[np.dtype[Any]] = field(default_factory=set)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.values.dtype

    @cached_property
    def integers_fit_f32(self) -> bool:
        return holds_integers(F32, self.values)

    def check(self, dtype: np.dtype[Any], name: str) -> None:
        """Refuses values that an array of this type cannot take."""
        if dtype not in self.checked_types:
            converted(self.values, dtype, name, "K")
            self.checked_types.add(dtype)


class Sparse:
    """A private copy of a sparse array. Since it cannot change, calls that get it again need not read it again."""

    def __init__(self, array: Any) -> None:
        if not is_sparse(array):
            raise BadType(f"Sparse takes a sparse array, not {type(array).__name__}")
        given = entries_of(array, "the array")
        self._entries: Entries = Entries(
            given.shape, tuple(map(np.array, given.coordinates)), np.array(given.values), True
        )

    @property
    def shape(self) -> tuple[int, ...]:
        return self._entries.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._entries.dtype


def is_sparse(value: object) -> bool:
    """SciPy's arrays and matrices have `tocoo`, and the `sparse` package's COO has `coords`."""
    return isinstance(value, Sparse) or hasattr(value, "tocoo") or (hasattr(value, "nnz") and hasattr(value, "coords"))


def entries_of(value: Any, name: str) -> Entries:
    if isinstance(value, Sparse):
        return value._entries
    listed = value.tocoo() if hasattr(value, "tocoo") else value
    if getattr(listed, "dtype", None) == np.bool_ and not getattr(listed, "has_canonical_format", True):
        listed = listed.copy()  # the library would count a repeated entry, where SciPy keeps it True
        listed.sum_duplicates()
    coordinates = listed.coords if hasattr(listed, "coords") else (listed.row, listed.col)
    values = numeric_array(listed.data, name)
    if getattr(listed, "fill_value", 0) != 0:
        raise Error(f"{name} has the fill value {listed.fill_value}, but what a sparse array does not list must be 0")
    if len(coordinates) != len(listed.shape) or any(axis.shape != (values.size,) for axis in coordinates):
        raise Error(f"{name} does not have one coordinate on each axis for each of its values")
    return Entries(tuple(listed.shape), tuple(coordinates), values)


def nonzeros_of(array: NDArray[Any]) -> Entries:
    coordinates = np.nonzero(array)
    return Entries(array.shape, coordinates, array[coordinates])


def scipy_array(entries: Entries, name: str) -> Any:
    try:
        result = importlib.import_module("scipy.sparse").coo_array((entries.values, entries.coordinates), entries.shape)
    except (ImportError, TypeError, ValueError):
        raise Error(
            f"'{name}' is sparse, with {len(entries.shape)} axes, so it needs SciPy (1.15 or later, unless it has two); "
            "or declare it with `array` to have it dense"
        ) from None
    result.has_canonical_format = True
    return result


def _addresses(lists: Sequence[NDArray[Any]]) -> Any:
    return (c_void_p * len(lists))(*map(_library.address, lists))


class Handle:
    """The library's copy of a sparse input or output. It stays with a kernel, which keeps its work on the pattern."""

    _free = _library.sparse_free

    def __init__(self, description: Any) -> None:
        self.handle = c_void_p()
        self._held: Entries | None = None
        self._listed_type = np.complex128 if description.contents.dtype.startswith(b"c") else np.float64
        Source().call(_library.sparse_new, self.handle, description)

    def set(self, entries: Entries) -> None:
        if entries is self._held:
            return
        self._held = None
        coordinates = [np.require(axis, np.int64, ["C", "A"]) for axis in entries.coordinates]
        values = np.require(entries.values, self._listed_type, ["C", "A"])
        Source().call(_library.sparse_set, self.handle, values.size, _addresses(coordinates), _library.address(values))
        self._held = entries if entries.frozen else None

    def get(self, entries: Entries) -> None:
        """Fills in the lists, in the type of the values that they had."""
        count = _library.sparse_count(self.handle)
        coordinates, values = (
            tuple(np.empty(count, np.int64) for _ in entries.shape),
            np.empty(count, self._listed_type),
        )
        Source().call(_library.sparse_get, self.handle, _addresses(coordinates), _library.address(values))
        entries.coordinates, entries.values = coordinates, values.astype(entries.dtype, copy=False)

    def __del__(self) -> None:
        self._free(self.handle)
