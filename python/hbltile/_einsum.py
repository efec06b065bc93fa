"""`numpy.einsum` on generated kernels: its arguments, its types, and the method for each kind of call."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _cache
from ._arrays import EXACT_IN_F64, F32, F64, converted, real_array
from ._contraction import Contraction
from ._errors import BadType, Error
from ._sparse import is_sparse
from ._sparse_einsum import sparse_einsum
from ._subscripts import Subscripts, from_sublists, parse
from ._views import view_of

Array = NDArray[Any]
CASTINGS = ("no", "equiv", "safe", "same_kind", "unsafe")
MIN_POINTS_TO_CONVERT, MIN_REUSE_TO_CONVERT = 1 << 16, 8  # for integers to gain by a detour through float64


@dataclass(frozen=True)
class Detour:
    """A method that holds no kernel of its own."""

    run: Callable[[Sequence[Array], Array | None], Array]
    held_bytes: int = 0

    def __call__(self, arrays: Sequence[Array], out: Array | None) -> Array:
        return self.run(arrays, out)


@dataclass(frozen=True)
class Request:
    """A call that has been checked."""

    text: str
    subscripts: Subscripts
    dtype: np.dtype[Any]
    order: Literal["C", "F"]
    optimize: bool
    may_round: bool  # the caller has chosen the type

    def deliver(self, result: Array, out: Array | None) -> Array:
        if out is None:
            return np.asarray(result, self.dtype, self.order)
        np.copyto(out, np.asarray(result, self.dtype), "unsafe")
        return out

    def in_type(self, dtype: np.dtype[Any], arrays: Sequence[Array], out: Array | None = None) -> Array:
        return np.asarray(einsum(self.text, *arrays, out=out, dtype=dtype, order=self.order, optimize=self.optimize))


def _converted(array: Array, dtype: np.dtype[Any], may_round: bool = True) -> Array:
    """Broadcast axes stay broadcast."""
    if array.dtype == dtype and array.flags.aligned:
        return array
    distinct: Any = (*(slice(None) if stride else slice(1) for stride in array.strides), ...)
    own: Array = array[distinct]
    copy = own.astype(dtype) if may_round else converted(own, dtype, "an operand", "K")
    return copy if all(array.strides) else np.broadcast_to(copy, array.shape)


def _exact(request: Request, arrays: Sequence[Array]) -> Array:
    """Integers, booleans and long doubles. Doubles serve if no partial sum can pass 2^53; else NumPy's loops do."""
    s = request.subscripts
    arrays = [_converted(array, request.dtype) for array in arrays]
    points = prod(s.extents.values())
    large = points >= max(MIN_POINTS_TO_CONVERT, MIN_REUSE_TO_CONVERT * sum(array.size for array in arrays))
    if large and request.dtype.kind != "f":
        terms = prod(extent for index, extent in s.extents.items() if index not in s.output)
        if terms * prod(max(int(a.max()), -int(a.min()), 1) for a in arrays) <= EXACT_IN_F64:
            return (
                request.in_type(F64, [_converted(array, F64) for array in arrays])
                .astype(np.int64)
                .astype(request.dtype)
            )
    ordered = request.optimize or (large and len(arrays) > 2)
    with np.errstate(over="ignore"):
        return np.asarray(np.einsum(request.text, *arrays, dtype=request.dtype, optimize=ordered))


def _kernel_type(array: Array, computed: np.dtype[Any]) -> np.dtype[Any]:
    """A kernel in float64 reads float32 as it is."""
    return F32 if array.dtype.kind == "f" and array.itemsize <= 4 else computed


def _layout_of(out: Array, request: Request) -> list[str] | None:
    """The order of its axes in memory, if a kernel can write it."""
    s = request.subscripts
    if out.dtype != request.dtype or not out.flags.aligned or out.size != prod(s.extents[x] for x in s.output):
        return None
    view = view_of(out, s.output)
    single = [index for index in s.output if s.extents[index] == 1]
    return [*single, *view.subscripts] if view.plain and view.bytes == out.nbytes else None


class Converting:
    """Copies have the same strides at every call, so the first call's method serves them all."""

    def __init__(self, request: Request, types: list[np.dtype[Any]]) -> None:
        self._request, self._types = request, types
        self._method: Method | None = None

    @property
    def held_bytes(self) -> int:
        return self._method.held_bytes if self._method else 0

    def __call__(self, arrays: Sequence[Array], out: Array | None) -> Array:
        copies = [_converted(array, dtype, self._request.may_round) for array, dtype in zip(arrays, self._types)]
        if self._method is None:
            self._method = _choose_method(self._request, copies, out)
        return self._method(copies, out)


Method = Contraction | Converting | Detour


def _choose_method(request: Request, arrays: Sequence[Array], out: Array | None) -> Method:
    s, dtype, deliver = request.subscripts, request.dtype, request.deliver
    shape = [s.extents[index] for index in s.output]
    if 0 in s.extents.values():
        return Detour(lambda arrays, out: deliver(np.zeros(shape, dtype), out))
    if dtype.kind != "f" or dtype.itemsize > 8:
        return Detour(lambda arrays, out: deliver(_exact(request, arrays), out))
    computed = F64 if dtype.itemsize == 8 else F32
    types = [_kernel_type(array, computed) for array in arrays]
    if computed != dtype:  # float16, or bytes in the other order
        return Detour(lambda arrays, out: deliver(request.in_type(computed, list(map(_converted, arrays, types))), out))
    if any(array.dtype != wanted or not array.flags.aligned for array, wanted in zip(arrays, types)):
        return Converting(request, types)
    layout = s.output[:: 1 if request.order == "C" else -1] if out is None else _layout_of(out, request)
    if layout is None:
        return Detour(lambda arrays, out: deliver(request.in_type(dtype, arrays), out))
    return Contraction(s, arrays, dtype, layout)


def _settle_type(
    arrays: Sequence[Array], out: Array | None, dtype: np.dtype[Any] | None, casting: Any
) -> np.dtype[Any]:
    types = [array.dtype for array in arrays]
    if dtype is None:
        dtype = np.result_type(*types, *([] if out is None else [out.dtype]), np.bool_)
    if dtype.kind not in "fiub":
        raise BadType(f"the result is of type {dtype}, but hbltile takes real numbers only")
    for number, own in enumerate(types):
        if not np.can_cast(own, dtype, casting):
            raise BadType(f"cannot cast operand {number} from {own} to {dtype} by the rule '{casting}'")
    if out is not None and not np.can_cast(dtype, out.dtype, casting):
        raise BadType(f"cannot cast the result from {dtype} to out's {out.dtype} by the rule '{casting}'")
    return dtype


def _settle_order(order: str | None, arrays: Sequence[Array]) -> Literal["C", "F"]:
    letter = "K" if order is None else str(order).upper()
    if letter not in ("C", "F", "A", "K"):
        raise Error(f"order is 'C', 'F', 'A' or 'K', not {order!r}")
    all_fortran = all(array.flags.f_contiguous for array in arrays)
    if letter == "K":
        return "F" if all_fortran and not all(array.flags.c_contiguous for array in arrays) else "C"
    return "F" if letter == "F" or (letter == "A" and all_fortran) else "C"


def _plan(
    text: str, arrays: Sequence[Array], out: Array | None, dtype: Any, order: str | None, casting: str, optimize: bool
) -> Method:
    if casting not in CASTINGS:
        raise Error(f"casting is one of {', '.join(CASTINGS)}; not {casting!r}")
    for number, array in enumerate(arrays):
        real_array(array, f"operand {number}")
    s = parse(text, [array.shape for array in arrays], may_sum_batch=optimize)
    shape = tuple(s.extents[index] for index in s.output)
    if out is not None and (out.ndim != len(shape) or any(n not in (1, room) for n, room in zip(shape, out.shape))):
        raise Error(f"out has the shape {out.shape}, but the result has {shape}")
    settled_order = _settle_order(order, arrays)
    text = text.replace(" ", "")  # NumPy takes spaces in fewer places
    rearranges = len(arrays) == 1 and len(s.output) == len(s.extents)
    if rearranges and out is None:  # NumPy gives a view, which callers write through
        return Detour(lambda arrays, out: np.asarray(np.einsum(text, *arrays)))
    request = Request(text, s, _settle_type(arrays, out, dtype, casting), settled_order, optimize, dtype is not None)
    if rearranges:
        return Detour(lambda arrays, out: request.deliver(np.einsum(text, *arrays), out))
    return _choose_method(request, arrays, out)


def einsum(
    *operands: Any,
    out: NDArray[Any] | None = None,
    dtype: DTypeLike | None = None,
    order: str | None = "K",
    casting: str = "safe",
    optimize: Any = False,
) -> Any:
    """As `numpy.einsum`, for real arrays: `einsum("ik,kj->ij", a, b)` or `einsum(a, [0, 2], b, [2, 1])`.

    Views of float32 and float64 arrays are read where they lie, and plans are cached by shapes, strides and types.
    The order of contractions is always optimized, whatever `optimize` says. Operands may be sparse."""
    if operands and isinstance(operands[0], str):
        text, given = operands[0], operands[1:]
    elif operands and isinstance(operands[0], bytes):
        text, given = operands[0].decode(errors="replace"), operands[1:]
    else:
        text, listed = from_sublists(operands)
        given = tuple(listed)
    if out is not None and not isinstance(out, np.ndarray):
        raise BadType(f"out must be a NumPy array, not {type(out).__name__}")
    if out is not None and not out.flags.writeable:
        raise Error("out is read-only")
    arrays = [x for x in given if type(x) is np.ndarray]
    if len(arrays) < len(given):
        if any(map(is_sparse, given)):
            return sparse_einsum(text, given, out, dtype, casting)
        arrays = [real_array(x, f"operand {number}") for number, x in enumerate(given)]
    settings = (None if dtype is None else np.dtype(dtype), order, casting, bool(optimize))
    layouts = [(a.shape, a.strides, a.dtype, a.flags.aligned) for a in (arrays if out is None else [*arrays, out])]
    key = (text, len(arrays), settings, *layouts)
    method = _cache.find(key)
    if method is None:
        method = _plan(text, arrays, out, *settings)
        _cache.store(key, method)
    result = method(arrays, out)
    return result if result.ndim or out is not None else result[()]
