"""From the caller's values to arrays that kernels read. What would change a number unasked is refused."""

import sys
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._errors import BadType, Error

NUMPY_TYPES: dict[str, np.dtype[Any]] = {"f32": np.dtype(np.float32), "f64": np.dtype(np.float64)}
COMPLEX_TYPES: dict[str, np.dtype[Any]] = {"c64": np.dtype(np.complex64), "c128": np.dtype(np.complex128)}
F32, F64 = NUMPY_TYPES["f32"], NUMPY_TYPES["f64"]
EXACT_IN_F32, EXACT_IN_F64 = 2**24, 2**53  # every integer up to these is
NUMBERS = (float, int, bool)  # Python's own, and not NumPy's subclass of float


def _hides_elements(value: object) -> bool:
    """Nobody has a masked array before `numpy.ma` is imported, which is slow."""
    masked = sys.modules.get("numpy.ma")
    if masked is None:
        return False
    if isinstance(value, list | tuple):
        return any(_hides_elements(item) for item in value if type(item) not in NUMBERS)
    return isinstance(value, masked.MaskedArray) and bool(masked.is_masked(value))


def _rounded_integer(name: str, dtype: np.dtype[Any]) -> Error:
    remedy = "use float64" if dtype == F32 else "subtract an offset"
    return Error(f"{name} has an integer that {dtype} cannot hold; {remedy}, or convert it yourself to have it rounded")


def number_array(number: float, name: str) -> NDArray[Any]:
    if type(number) is int and (abs(number) > sys.float_info.max or float(number) != number):
        raise _rounded_integer(name, F64)
    return np.array(float(number))


def _from_other(value: ArrayLike, name: str) -> NDArray[Any]:
    if _hides_elements(value):
        raise Error(f"{name} has masked elements, which would count as numbers; choose a value with its filled()")
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise Error(f"{name} is not an array: {error}") from None

    if isinstance(value, list | tuple) and array.dtype == F64 and (large := abs(array) >= EXACT_IN_F64).any():
        for item in np.array(value, object)[large]:  # NumPy has rounded the integers that stood among floats
            number_array(item, name)
    return array


def any_array(value: ArrayLike, name: str) -> NDArray[Any]:
    return value if type(value) is np.ndarray else _from_other(value, name)


def real_array(value: ArrayLike, name: str) -> NDArray[Any]:
    array = any_array(value, name)
    if array.dtype.kind not in "fiub":
        raise BadType(f"{name} is of type {array.dtype}, but only real numbers are taken here")
    return array


def numeric_array(value: ArrayLike, name: str) -> NDArray[Any]:
    array = any_array(value, name)
    if array.dtype.kind not in "fiubc":
        raise BadType(f"{name} is of type {array.dtype}, but hbltile takes real and complex numbers only")
    return array


def part_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """That of a complex number's parts; any other type itself."""
    return np.finfo(dtype).dtype if dtype.kind == "c" else dtype


def _to_complex(array: NDArray[Any], dtype: np.dtype[Any], name: str, order: Any) -> NDArray[Any]:
    if not np.can_cast(array.dtype, dtype) or array.dtype.kind in "iu":
        for part in (array.real, array.imag):
            converted(part, part_type(dtype), name, "K")  # for its refusals
    return array.astype(dtype, order, copy=not array.flags.aligned)


def holds_integers(dtype: np.dtype[Any], array: NDArray[Any]) -> bool:
    """Whether float32 or float64 has each of these integers or booleans."""
    if 2 * array.itemsize <= dtype.itemsize or array.size == 0:
        return True
    if max(int(array.max()), -int(array.min())) <= (EXACT_IN_F32 if dtype == F32 else EXACT_IN_F64):
        return True
    rounded = array.astype(dtype)
    return float(rounded.max()) <= np.iinfo(array.dtype).max and np.array_equal(rounded.astype(array.dtype), array)


def converted(array: NDArray[Any], dtype: np.dtype[Any], name: str, order: Any = "C") -> NDArray[Any]:
    """A copy only if a kernel could not read it as it is. Floats become float32 only by a `dtype` or a declaration,
    so those may be rounded."""
    if dtype.kind == "c":
        return _to_complex(array, dtype, name, order)
    if array.dtype.kind == "c":
        raise BadType(
            f"{name} is of type {array.dtype}, but must be real here; a complex array is declared c64 or c128"
        )
    if array.dtype.kind != "f" and not holds_integers(dtype, array):
        raise _rounded_integer(name, dtype)
    if array.dtype.kind != "f" or array.itemsize <= dtype.itemsize:
        return array.astype(dtype, order, copy=not array.flags.aligned)

    try:
        with np.errstate(over="raise", under="ignore"):
            narrow = array.astype(dtype, order)
    except FloatingPointError:
        raise Error(f"{name} has a number that is too large for {dtype}") from None
    if dtype == F64 and not np.array_equal(narrow, array, equal_nan=True):
        raise BadType(f"{name} has long doubles that float64 cannot hold; convert it yourself to have them rounded")
    return narrow
