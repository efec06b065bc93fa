"""The library's functions on NumPy's own objects; see src/api/numpy/binding.h."""

import contextvars
import ctypes
import sys
from collections.abc import Sequence
from ctypes import PYFUNCTYPE, c_char_p, c_double, c_int, c_int64, c_void_p, py_object
from functools import partial
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _library

RECYCLED_BYTES = 32 << 10  # malloc keeps smaller blocks itself
CAPSULE_NAME = b"mem_handler"
PYTHON_FUNCTIONS = ["PyTuple_Size", "PyTuple_GetItem", "PyUnicode_AsUTF8AndSize", "PyErr_Clear"]
PYTHON_FUNCTIONS += ["PyEval_SaveThread", "PyEval_RestoreThread", "Py_IncRef", "Py_DecRef"]
PYTHON_FUNCTIONS += ["PyDict_Size", "PyDict_GetItemString", "PyDict_SetItemString"]
REFUSED = -1
NEW_ARRAY, SET_HANDLER = 93, 304  # places in NumPy's table of functions


class Host(ctypes.Structure):
    _fields_ = [
        ("functions", c_void_p * (len(PYTHON_FUNCTIONS) + 2)),
        ("objects", py_object * 4),
        ("recycled_bytes", c_int64),
        ("most_cycles", c_double),
        ("patience", c_double),
    ]


class Call(ctypes.Structure):
    _fields_ = [("program", c_void_p), ("kernel", c_void_p), ("diag", c_void_p), ("is_given", c_char_p)]


def _address(function: Any) -> int:
    return ctypes.cast(function, c_void_p).value or 0


def _with_lock(function: Any, result: Any, *arguments: Any) -> Any:
    """The function, to be called while the interpreter's lock is held."""
    return PYFUNCTYPE(result, *arguments)(function if isinstance(function, int) else _address(function))


def _connect() -> None:
    """Fills `host`, and sets the allocator of `_recycling`."""
    python = ctypes.pythonapi
    module = sys.modules.get("numpy._core._multiarray_umath") or sys.modules["numpy.core._multiarray_umath"]
    table = _with_lock(python.PyCapsule_GetPointer, c_void_p, py_object, c_char_p)(module._ARRAY_API, None)
    numpy = ctypes.cast(table, ctypes.POINTER(c_void_p))
    allocator = _with_lock(python.PyCapsule_New, py_object, c_void_p, c_char_p, c_void_p)(
        _library.declare("numpy_allocator", c_void_p)(), CAPSULE_NAME, None
    )
    _recycling.run(_with_lock(numpy[SET_HANDLER], py_object, py_object), allocator)
    host.functions = (*(_address(python[name]) for name in PYTHON_FUNCTIONS), numpy[NEW_ARRAY], numpy[SET_HANDLER])
    host.objects = (np.ndarray, allocator, False, True)

    # The library borrows both, and arrays and the calls of daemon threads outlive this module.
    _with_lock(python.Py_IncRef, None, py_object)((CAPSULE_NAME, host))


def _on_host(name: str, refusal: object, result: Any, *arguments: Any) -> Any:
    """A function of the library whose first argument is the host."""
    if not _library.KNOWS_OBJECTS:
        return lambda *given: refusal
    return partial(_with_lock(_library.declare(name, None), result, c_void_p, *arguments), ctypes.addressof(host))


host = Host(recycled_bytes=RECYCLED_BYTES, patience=1)
_recycling = contextvars.Context()
if _library.KNOWS_OBJECTS:
    _connect()

einsum = _on_host("numpy_einsum", False, py_object, py_object, c_int)
call = _on_host("numpy_call", REFUSED, c_int, c_void_p, py_object, py_object)
forget = _with_lock(_library.declare("numpy_forget", None), c_int)
release = _library.declare("numpy_release", None)


def empty(shape: Sequence[int], dtype: np.dtype[Any], order: Any = "C") -> NDArray[Any]:
    """As `numpy.empty`, but a large array may take the memory of an earlier one, whose pages are mapped already."""
    if prod(shape) * dtype.itemsize < RECYCLED_BYTES:
        return np.empty(shape, dtype, order)
    return _recycling.copy().run(np.empty, shape, dtype, order)
