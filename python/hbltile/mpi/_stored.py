"""The library's handle of a spread array, and the ways from whole arrays to one."""

import operator
from collections.abc import Sequence
from contextlib import suppress
from ctypes import POINTER, c_char, c_char_p, c_int, c_int64, c_size_t, c_uint32, c_void_p
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _library
from .._arrays import COMPLEX_TYPES, F32, F64, NUMBERS, NUMPY_TYPES, converted, number_array, numeric_array
from .._errors import BadType, Error
from .._library import Result, address, declare, fallible
from .._sparse import Entries, Handle, entries_of, is_sparse, scipy_array
from .._spread import afterwards
from ._ranks import Ranks

Shape = tuple[int, ...]
EVERY_RANK = -1
MAX_AXES = 32
SPARSE = "sparse"
TYPES = NUMPY_TYPES | COMPLEX_TYPES
TYPE_NAMES = {dtype: name for name, dtype in TYPES.items()}

_Integers = POINTER(c_int64)
_shape = (c_int, _Integers)
zeros = fallible("spread_zeros", Result, c_void_p, c_char_p, *_shape, c_char_p)
from_dense = fallible("spread_from_dense", Result, c_void_p, c_char_p, *_shape, c_void_p, _Integers, c_int)
load = fallible("spread_load", Result, c_void_p, c_char_p, c_void_p)
save = fallible("spread_save", c_void_p, c_char_p)
convert = fallible("spread_convert", Result, c_void_p, c_char_p, c_char_p)
select = fallible("spread_select", Result, c_void_p, *_shape, c_void_p)
assign = fallible("spread_assign", c_void_p, *_shape, c_void_p, c_void_p)
reshape = fallible("spread_reshape", Result, c_void_p, *_shape)
einsum = fallible("spread_einsum", Result, c_char_p, c_int, c_void_p, c_void_p)
apply = fallible("spread_apply", Result, c_char_p, c_int, c_void_p)
reduce = fallible("spread_reduce", Result, c_char_p, c_void_p, c_uint32)
program_new = fallible("spread_program_new", Result, c_char_p, c_size_t, c_void_p)
program_run = fallible("spread_program_run", c_void_p, c_void_p, c_void_p, c_int, c_void_p, c_void_p)
program_free = declare("spread_program_free", None, c_void_p)
decompositions = {
    "cp": fallible("cp_from_spread", Result, c_void_p, c_void_p, c_void_p),
    "tucker": fallible("tucker_from_spread", Result, c_void_p, c_void_p),
}

_describe = declare("spread_array", POINTER(_library.Array), c_void_p)
_storage = declare("spread_storage", c_char_p, c_void_p)
_local_size = declare("spread_local_size", c_int64, c_void_p)
_local = declare("spread_local", c_void_p, c_void_p, _Integers, _Integers, _Integers)
_gather = fallible("spread_gather", c_void_p, c_void_p)
_read = fallible("spread_read", c_void_p, c_int64, c_void_p, c_void_p)
_write = fallible("spread_write", c_void_p, c_int64, c_void_p, c_void_p, c_int)


def integers(numbers: Sequence[int]) -> Any:
    return (c_int64 * len(numbers))(*numbers)


def extents(shape: Sequence[int]) -> tuple[int, Any]:
    """ctypes would wrap a huge extent round, and the library refuses these ends of the range."""
    return len(shape), integers([min(max(extent, -1), 2**62) for extent in shape])


def shape_of(shape: Any) -> Shape:
    try:
        return tuple(map(operator.index, shape)) if np.iterable(shape) else (operator.index(shape),)
    except TypeError:
        raise BadType(f"a shape is a whole number or a sequence of them, not {shape!r}") from None


def element_type(dtype: Any) -> np.dtype[Any]:
    with suppress(TypeError):
        if (chosen := np.dtype(TYPES.get(dtype, dtype))) in TYPE_NAMES:
            return TYPES[TYPE_NAMES[chosen]]
    raise BadType(f"a spread array is of float32, float64, complex64 or complex128; not of {dtype}")


class Stored:
    _free = declare("spread_free", None, c_void_p)

    def __init__(self, ranks: Ranks, handle: c_void_p) -> None:
        self.ranks, self.handle = ranks, handle
        self.described = _describe(handle)
        self.shape: Shape = tuple(self.described[0].shape[: self.described[0].rank])
        self.dtype = TYPES[self.described[0].dtype.decode()]
        self.storage: str = _storage(handle).decode()
        self.is_lent = False  # the user has had its local part, so that must stay where it is

    def __del__(self) -> None:
        self._free(self.handle)

    @property
    def local_size(self) -> int:
        return int(_local_size(self.handle))

    def local(self) -> tuple[NDArray[Any], list[range]]:
        """This rank's elements where they lie, and their places along each axis."""
        first, step, count = (integers([0] * len(self.shape)) for _ in range(3))
        if not (data := _local(self.handle, first, step, count)):
            raise Error(f"an array that is {self.storage} has no plain local part; use read() and write()")
        memory: Any = (c_char * (prod(count) * self.dtype.itemsize)).from_address(data)
        memory.owner = self
        places = [range(start, start + n * stride, stride) for start, stride, n in zip(first, step, count)]
        return np.frombuffer(memory, self.dtype).reshape(tuple(count)), places

    def gather(self) -> Any:
        if self.storage != SPARSE:
            whole = np.empty(self.shape, self.dtype)
            self.ranks.call(_gather, self.handle, address(whole))
            return whole

        handle, entries = Handle(self.described), Entries(self.shape, (), np.empty(0, self.dtype))
        self.ranks.call(_gather, self.handle, handle.handle)
        with afterwards():
            handle.get(entries)
            return scipy_array(entries, "the array")

    def read(self, coordinates: NDArray[np.int64]) -> NDArray[Any]:
        values = np.empty(len(coordinates), np.result_type(self.dtype, F64))
        self.ranks.call(_read, self.handle, len(values), address(coordinates), address(values))
        return values.astype(self.dtype, copy=False)

    def write(self, coordinates: NDArray[np.int64], values: NDArray[Any], adds: bool) -> None:
        numbers = converted(values, np.result_type(self.dtype, F64), "the values")
        self.ranks.call(_write, self.handle, len(numbers), address(coordinates), address(numbers), adds)


def made_by(ranks: Ranks, function: Any, *arguments: object) -> Stored:
    handle = c_void_p()
    ranks.call(function, handle, *arguments)
    return Stored(ranks, handle)


def handles(arrays: Sequence[Stored]) -> Any:
    return (c_void_p * len(arrays))(*(array.handle for array in arrays))


def new_zeros(ranks: Ranks, shape: Shape, dtype: np.dtype[Any], storage: str) -> Stored:
    return made_by(ranks, zeros, ranks.handle, TYPE_NAMES[dtype].encode(), *extents(shape), storage.encode())


def stored_as(array: Stored, dtype: np.dtype[Any], storage: str) -> Stored:
    """A copy."""
    return made_by(array.ranks, convert, array.handle, TYPE_NAMES[dtype].encode(), storage.encode())


def _spread_dense(ranks: Ranks, whole: NDArray[Any], root: int = EVERY_RANK, name: str | None = None) -> Stored:
    laid_out = (*extents(whole.shape), address(whole), integers(whole.strides))
    return made_by(ranks, from_dense, ranks.handle, (name or TYPE_NAMES[whole.dtype]).encode(), *laid_out, root)


def _spread_entries(ranks: Ranks, entries: Entries, root: int) -> Stored:
    if root == EVERY_RANK:  # the library refuses this if the ranks' copies differ
        for summary in (abs(entries.values).sum(), *(along.sum(dtype=F64) for along in entries.coordinates)):
            _spread_dense(ranks, np.array(summary, F64))
    array = new_zeros(ranks, entries.shape, entries.dtype, SPARSE)
    share = slice(ranks.rank, None, ranks.size) if root == EVERY_RANK else slice(None)
    coordinates = np.column_stack([along[share] for along in entries.coordinates]).astype(np.int64, "C")
    array.write(coordinates, entries.values[share], True)
    return array


def _checked(value: Any, dtype: np.dtype[Any] | None, narrowest: np.dtype[Any], name: str) -> Entries | NDArray[Any]:
    whole: Entries | NDArray[Any] = entries_of(value, name) if is_sparse(value) else numeric_array(value, name)
    if dtype is None:
        dtype = np.result_type(whole.dtype, F32 if whole.dtype.kind in "fc" else narrowest)
        dtype = dtype if dtype in TYPE_NAMES else TYPES["c128" if dtype.kind == "c" else "f64"]
    if isinstance(whole, Entries):
        return Entries(whole.shape, whole.coordinates, converted(whole.values, dtype, name))
    return converted(whole, dtype, name, "K")


def _like_roots(ranks: Ranks, whole: Entries | NDArray[Any] | None, root: int) -> Entries | NDArray[Any]:
    """The other ranks get something with the shape and the type of the root's array, and no elements of its own."""
    types, header = list(TYPES.values()), np.zeros(3 + MAX_AXES)
    if whole is not None:
        told = [isinstance(whole, Entries), types.index(whole.dtype), len(whole.shape), *whole.shape[:MAX_AXES]]
        header[: len(told)] = told
    sparse, number, axes, *shape = map(int, _spread_dense(ranks, header, root).gather())
    if whole is not None:
        return whole
    if sparse:
        return Entries(tuple(shape[:axes]), (np.empty(0, np.int64),) * axes, np.empty(0, types[number]))
    return np.broadcast_to(np.zeros((), types[number]), shape[:axes])


def spread(ranks: Ranks, value: Any, dtype: np.dtype[Any] | None, root: int | None) -> Stored:
    """From a whole array that every rank has, or that the root has."""
    if root is None:
        whole, root = _checked(value, dtype, F64, "the array"), EVERY_RANK
    elif 0 <= root < ranks.size:
        whole = _like_roots(ranks, _checked(value, dtype, F64, "the array") if root == ranks.rank else None, root)
    else:
        raise Error(f"the root is {root}, but the ranks go from 0 to {ranks.size - 1}")
    return _spread_entries(ranks, whole, root) if isinstance(whole, Entries) else _spread_dense(ranks, whole, root)


def spread_operand(ranks: Ranks, value: Any, name: str) -> Stored:
    """As in NumPy, Python's numbers and short integers leave a float32 result float32."""
    if type(value) in NUMBERS:
        return _spread_dense(ranks, number_array(value, name), name="number")
    if type(value) is complex:
        return _spread_dense(ranks, np.array(value), name="complex number")
    whole = _checked(value, None, F32, name)
    return _spread_entries(ranks, whole, EVERY_RANK) if isinstance(whole, Entries) else _spread_dense(ranks, whole)
