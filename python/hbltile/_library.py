"""The functions of hbltile.h. ctypes releases the GIL for each call."""

import contextlib
import ctypes
import itertools
import os
import sys
from collections.abc import Iterator
from ctypes import POINTER, c_char, c_char_p, c_double, c_int, c_int64, c_size_t, c_void_p
from typing import Any

from _hbltile_command import native_file

NO_MEMORY = 3
SPINS = 5000  # about 0.1 ms; with the usual 300,000, a DMRG on two cores took three times as long
NO_BLOCKS, OPEN_BLOCKS = 0, 2
_OBJECT_HEADER_BYTES = 16


class Diag(ctypes.Structure):
    _fields_ = [("status", c_int), ("line", c_int), ("column", c_int), ("message", c_char * 1024)]


class Array(ctypes.Structure):
    _fields_ = [
        ("name", c_char_p),
        ("dtype", c_char_p),
        ("rank", c_int),
        ("shape", POINTER(c_int64)),
        ("bytes", c_int64),
        ("optional", c_int),
        ("assigned", c_int),
        ("sparse", c_int),
        ("entries", c_int64),
        ("index_base", c_int),
    ]


def _load() -> ctypes.CDLL:
    """After a kernel, GNU OpenMP's threads would spin for milliseconds, on the cores that NumPy's BLAS needs next. The
    runtime reads how long only as it is loaded."""
    shortens_spin = "GOMP_SPINCOUNT" not in os.environ and "OMP_WAIT_POLICY" not in os.environ
    if shortens_spin:
        os.environ["GOMP_SPINCOUNT"] = str(SPINS)
    try:
        # A wheel brings a runtime, but the process can have only one, and other libraries may need the system's.
        with contextlib.suppress(OSError):
            ctypes.CDLL("libgomp.so.1")
        return ctypes.CDLL(native_file("libhbltile.so"))
    except OSError as error:
        message = f"cannot load hbltile's library, or one that it needs (see docs/install.md): {error}"
        raise ImportError(message) from None
    finally:
        if shortens_spin:
            del os.environ["GOMP_SPINCOUNT"]


def _knows_objects() -> bool:
    """Whether arrays are laid out as in src/api/numpy/objects.h. NumPy changes that only in a major version, and a
    Python without the interpreter's lock has longer headers."""
    import numpy  # only after `_load`, since it may load OpenMP too

    has_usual_headers = sys.implementation.name == "cpython" and object.__basicsize__ == _OBJECT_HEADER_BYTES
    return has_usual_headers and numpy.__version__.startswith(("1.", "2."))


_library = _load()
KNOWS_OBJECTS = _knows_objects()


def declare(name: str, result: Any, *arguments: Any) -> Any:
    function = _library["hbltile_" + name]
    function.restype, function.argtypes = result, arguments
    return function


def fallible(name: str, *arguments: Any) -> Any:
    """A function that gives a status, and whose last argument is a diagnostic."""
    return declare(name, c_int, *arguments, POINTER(Diag))


def numbered(function: Any, handle: c_void_p) -> Iterator[Any]:
    """What a function such as hbltile_program_input gives, up to its first NULL."""
    pointers = (function(handle, number) for number in itertools.count())
    return (pointer.contents for pointer in itertools.takewhile(bool, pointers))


def address(array: Any) -> int:
    """Of a NumPy array's first element: PyArray_DATA, the field after the object's header, which NumPy's ABI fixes.
    `array.ctypes.data` would be half the cost of a small call."""
    return c_size_t.from_address(id(array) + _OBJECT_HEADER_BYTES).value if KNOWS_OBJECTS else int(array.ctypes.data)


Result = POINTER(c_void_p)
version = declare("version", c_char_p)
free = declare("free", None, c_void_p)
stop_on = declare("stop_on", None, POINTER(c_int))

options_new = fallible("options_new", Result)
options_set = fallible("options_set", c_void_p, c_char_p, c_char_p)
options_set_size = fallible("options_set_size", c_void_p, c_char_p, c_char_p)
options_set_shape = fallible("options_set_shape", c_void_p, c_char_p, c_int, POINTER(c_int64))
options_set_sparse_shape = fallible("options_set_sparse_shape", c_void_p, c_char_p, c_int, POINTER(c_int64), c_int64)
options_set_type = fallible("options_set_type", c_void_p, c_char_p, c_char_p)
options_check = fallible("options_check", c_void_p, c_char_p)
option_name = declare("option_name", c_char_p, c_int)
options_free = declare("options_free", None, c_void_p)

source_line = declare("source_line", c_size_t, c_char_p, c_size_t, c_int, POINTER(c_size_t))
source_statements = fallible("source_statements", Result, c_char_p, c_size_t)
einsum_indices = fallible("einsum_indices", Result, c_char_p, c_int, POINTER(c_int), POINTER(c_int64), c_int)
einsum_path = fallible(
    "einsum_path", Result, c_char_p, c_int, POINTER(c_int), POINTER(c_int64), c_int, POINTER(c_int), c_void_p
)

program_check_syntax = fallible("program_check_syntax", c_char_p, c_size_t)
program_parse = fallible("program_parse", Result, c_char_p, c_size_t, c_void_p)
program_input = declare("program_input", POINTER(Array), c_void_p, c_int)
program_output = declare("program_output", POINTER(Array), c_void_p, c_int)
program_warning = declare("program_warning", POINTER(Diag), c_void_p, c_int)
program_blocks = declare("program_blocks", c_int, c_void_p)
program_free = declare("program_free", None, c_void_p)

verbs = {
    name: fallible(name, Result, c_void_p, c_void_p) for name in ("bound", "tile", "sweep", "polytope", "show", "emit")
}

kernel_bind = fallible("kernel_bind", Result, c_void_p, c_void_p, c_void_p)
kernel_run = fallible("kernel_run", c_void_p, c_void_p, c_void_p)
kernel_set_stream = declare("kernel_set_stream", None, c_void_p, c_void_p)
kernel_flops = declare("kernel_flops", c_double, c_void_p)
kernel_runs_to_repay = declare("kernel_runs_to_repay", c_double, c_void_p)
kernel_bytes = declare("kernel_bytes", c_int64, c_void_p)
kernel_notice = declare("kernel_notice", c_char_p, c_void_p)
kernel_free = declare("kernel_free", None, c_void_p)

# ctypes checks no arguments of these, which would take longer than a small product does.
contraction_plan, contraction_run = _library["hbltile_contraction_plan"], _library["hbltile_contraction_run"]
contraction_cycles = declare("contraction_cycles", c_double, c_void_p)
contraction_runs_to_repay = declare("contraction_runs_to_repay", c_double, c_void_p)
contraction_free = declare("contraction_free", None, c_void_p)
contraction_release = declare("contraction_release", None)

sparse_new = fallible("sparse_new", Result, POINTER(Array))
sparse_set = fallible("sparse_set", c_void_p, c_int64, c_void_p, c_void_p)
sparse_count = declare("sparse_count", c_int64, c_void_p)
sparse_get = fallible("sparse_get", c_void_p, c_void_p, c_void_p)
sparse_free = declare("sparse_free", None, c_void_p)

CpProgress = ctypes.CFUNCTYPE(c_int, c_void_p, c_int, c_double, c_double)
_shape = (c_int, POINTER(c_int64))
decompositions = {
    verb + suffix: fallible(verb + (suffix or "_open"), Result, *tensor, c_void_p)
    for verb in ("cp", "tucker")
    for suffix, tensor in (
        ("", (c_char_p,)),
        ("_from_dense", (*_shape, c_void_p, POINTER(c_int64))),
        ("_from_sparse", (*_shape, c_int64, c_void_p, c_void_p)),
    )
}  # by their use of options
cp_array = declare("cp_array", POINTER(Array), c_void_p, c_int)
cp_run = fallible("cp_run", Result, c_void_p, c_void_p, c_void_p, CpProgress, c_void_p)
cp_free = declare("cp_free", None, c_void_p)
