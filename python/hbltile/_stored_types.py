"""Integers, booleans and halves, on their way to a program and back."""

from math import frexp, ldexp
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._arrays import COMPLEX_TYPES, F32, NUMPY_TYPES, converted
from ._errors import Error

INTEGER_NAMES = {"b1": "bool", "i1": "i8", "u1": "i16", "i2": "i16", "u2": "i32", "i4": "i32"}
STORED_TYPES: dict[str, np.dtype[Any]] = {
    **NUMPY_TYPES,
    **COMPLEX_TYPES,
    **{f"i{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    "bool": np.dtype(bool),
    "f16": np.dtype(np.float16),
    "bf16": np.dtype(np.uint16),  # NumPy lacks it, so these are its bits
}
SMALL = 2**20


def largest_integer(array: NDArray[Any]) -> int:
    """A bound on the magnitudes."""
    if array.itemsize <= 2 or not array.size:
        return SMALL
    bits = int(np.bitwise_or.reduce(array, None))  # one pass serves for subscripts, which are small and not negative
    return bits if 0 <= bits < 2**53 else max(int(array.max()), -int(array.min()))


def offered_type(name: str, largest: int) -> str:
    """Tells the program that an input holds integers. Each bound has a plan of its own, so they are coarse."""
    if largest <= SMALL:
        return f"{name}<={SMALL}"
    fraction, exponent = frexp(largest)
    return f"{name}<={int(ldexp(1 if exponent < 54 else (fraction * 64 // 1 + 1) / 64, exponent))}"


def integer_name(dtype: np.dtype[Any]) -> str:
    return INTEGER_NAMES.get(dtype.str[1:], "i64")


def _as_integers(array: NDArray[Any], dtype: np.dtype[Any], name: str) -> NDArray[Any]:
    with np.errstate(invalid="ignore"):
        integers = array.astype(dtype, "C", copy=not array.flags.aligned)
    if not np.can_cast(array.dtype, dtype) and (changed := (integers != array) | ((integers < 0) != (array < 0))).any():
        raise Error(f"{name} is read as {dtype}, which cannot hold its {array[changed].flat[0]}")
    return integers


def _bf16_bits(array: NDArray[Any], name: str) -> NDArray[Any]:
    floats = converted(array, F32, name)
    bits = floats.reshape(-1).view(np.uint32)
    if array.dtype.kind == "f" and array.itemsize > F32.itemsize:  # a float that is inexact must not land on a tie
        bits = (bits - (abs(floats) > abs(array)).reshape(-1)) | (floats != array).reshape(-1)
    rounded = ((bits + (0x7FFF + (bits >> 16 & 1))) >> 16).astype(np.uint16).reshape(floats.shape)
    rounded[np.isnan(floats)] = 0x7FC0
    return rounded


def stored(array: NDArray[Any], type_name: str, name: str) -> NDArray[Any]:
    """As an input of that type. Floats are rounded to a narrower float, and no other number changes."""
    dtype = STORED_TYPES[type_name]
    if type_name == "bf16":
        return _bf16_bits(array, name)
    if type_name == "f16" and array.dtype.kind != "f":
        array = converted(array, F32, name)
    is_whole = dtype.kind not in "fc" and array.dtype.kind != "c"
    return _as_integers(array, dtype, name) if is_whole else converted(array, dtype, name)


def returned(array: NDArray[Any]) -> NDArray[Any]:
    """An output, with bf16 as float32."""
    if array.dtype != STORED_TYPES["bf16"]:
        return array
    bits = array.astype(np.uint32)
    bits <<= 16
    return bits.view(F32)
