"""The method for each kind of call to `einsum`: by its type, and then by its size."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
from numpy import einsum as numpy_einsum  # now, since the caller may put ours in its place

from ._arrays import EXACT_IN_F64, F64, converted
from ._built_in import BuiltIn, Form, Planned, axes_of
from ._contraction import MAX_LOOPS, MAX_UNORDERED_POINTS, Contraction, Loops, loops_of
from ._errors import BadType
from ._network import Network
from ._request import Array, Deferred, Detour, Method, Request
from ._slices import Sliced
from ._subscripts import LETTERS, Subscripts
from ._views import strides_of, view_of

MIN_POINTS_TO_CONVERT, MIN_REUSE_TO_CONVERT = 1 << 16, 8  # for integers to gain by a detour through float64
MAX_ORDERED_BY_OPTIMIZER = 8  # operands
MAX_AT_ONCE = 31  # operands of one statement, or of one call to NumPy 1
MAX_POINTS = 2**62  # of a statement


def _converted(array: Array, dtype: np.dtype[Any], may_round: bool = True) -> Array:
    """Broadcast axes stay broadcast."""
    if array.dtype == dtype and array.flags.aligned:
        return array
    distinct: Any = (*(slice(None) if stride else slice(1) for stride in array.strides), ...)
    own: Array = array[distinct]
    copy = own.astype(dtype) if may_round or own.dtype.kind == "c" else converted(own, dtype, "an operand", "K")
    return copy if all(array.strides) else np.broadcast_to(copy, array.shape)


def rearranging(s: Subscripts) -> Callable[[Array], Array]:
    """Gives the view of one operand that is not summed. NumPy has no letters to spare for axes of extent 1."""
    if len(s.inputs[0]) == len(s.output):
        axes = [s.inputs[0].index(index) for index in s.output]
        return lambda array: array.transpose(axes)

    extents = {index: extent for index, extent in s.extents.items() if extent != 1}
    own, output = ([index for index in term if index in extents] for term in (s.inputs[0], s.output))
    text = Subscripts([own], output, extents).text()
    squeeze: Any = (None, *(slice(None) if index in extents else 0 for index in s.inputs[0]))
    expand: Any = (0, *(slice(None) if index in extents else None for index in s.output))
    text = "..." + text.replace("->", "->...")  # an extra axis, lest NumPy give a scalar
    return lambda array: numpy_einsum(text, array[squeeze])[expand]


def _in_type(request: Request, dtype: np.dtype[Any]) -> Deferred:
    return Deferred(choose_method, replace(request, dtype=dtype, may_round=True))


def _sums_are_exact_in_f64(request: Request, arrays: Sequence[Array]) -> bool:
    s = request.subscripts
    terms = prod(extent for index, extent in s.extents.items() if index not in s.output)
    return terms * prod(max(int(a.max()), -int(a.min()), 1) for a in arrays) <= EXACT_IN_F64


def _without_kernels(request: Request, arrays: Sequence[Array]) -> Method:
    """For the types that kernels lack. Doubles serve for integers if no partial sum can pass 2^53; else NumPy's loops
    do. Objects need not commute, so their factors keep their order unless the caller asks."""
    s, dtype, ordering = request.subscripts, request.dtype, request.ordering
    least = max(MIN_POINTS_TO_CONVERT, MIN_REUSE_TO_CONVERT * sum(array.size for array in arrays))
    large = prod(s.extents.values()) >= least and dtype.kind != "O"
    too_wide = len(arrays) > MAX_AT_ONCE or (
        len(s.extents) > len(LETTERS) and (len(arrays) > 2 or 1 in s.extents.values())
    )
    if ordering.path is not None or too_wide or (len(arrays) > 2 and (large or ordering.asked)):
        return Network(choose_method, request, arrays)

    text, in_f64 = s.text(), _in_type(request, F64)
    optimize = len(arrays) == 2 and (ordering.asked or dtype.kind == "c") and large

    def run(arrays: Sequence[Array], out: Array | None) -> Array:
        arrays = [_converted(array, dtype) for array in arrays]
        if large and dtype.kind in "iub" and _sums_are_exact_in_f64(request, arrays):
            return request.deliver(in_f64([_converted(array, F64) for array in arrays], None).astype(np.int64), out)

        room = np.empty(s.shape, dtype, request.order) if dtype.kind == "O" else None  # else an object may come bare
        try:
            with np.errstate(over="ignore"):
                return request.deliver(numpy_einsum(text, *arrays, out=room, dtype=dtype, optimize=optimize), out)
        except TypeError as error:
            raise BadType(f"NumPy cannot compute in {dtype}: {error}") from error

    return Detour(run, in_f64)


def _layout_of(out: Array, request: Request) -> list[str] | None:
    """The order of its axes in memory, if a kernel can write it."""
    s = request.subscripts
    if not request.fits(out) or not out.flags.aligned:
        return None
    view = view_of(strides_of(out, s.output), s.extents, out.itemsize)
    single = [index for index in s.output if s.extents[index] == 1]
    return [*single, *view.subscripts] if view.plain and view.bytes == out.nbytes else None


def _needs_order(loops: Loops) -> bool:
    """Whether it pays to make it in several steps."""
    if prod(loops.extents.values()) <= MAX_UNORDERED_POINTS:
        return False
    if len(loops.views) == 2:
        first, second = (set(view.indices) for view in loops.views)
        return not first ^ second <= set(loops.output)
    return len(loops.views) > 2


def _optimizer_can_order(request: Request, arrays: Sequence[Array], loops: Loops) -> bool:
    """It orders whole arrays of one type. Its steps then run in one call, on workspace that is kept."""
    return (
        len(arrays) <= MAX_ORDERED_BY_OPTIMIZER
        and len(loops.extents) <= MAX_LOOPS
        and prod(loops.extents.values()) < MAX_POINTS
        and all(view.plain for view in loops.views)
        and request.ordering.memory is None
        and request.ordering.largest is None
    )


def _on_compiled_kernels(request: Request, arrays: Sequence[Array], layout: list[str]) -> Method:
    s = request.subscripts
    loops = loops_of(s, arrays, layout)
    if _needs_order(loops):
        try:
            if _optimizer_can_order(request, arrays, loops):
                return Contraction(s, loops, arrays, request.dtype, layout)
        except MemoryError:
            pass
        return Network(choose_method, request, arrays)

    if len(loops.extents) > MAX_LOOPS:  # Python runs the outermost, around billions of points
        outermost = next(index for index in [*layout, *s.extents] if s.extents[index] > 1)
        return Sliced(choose_method, request, {outermost: 1})
    return Contraction(s, loops, arrays, request.dtype, layout)


def _on_kernels(request: Request, arrays: Sequence[Array], out: Array | None, layout: list[str]) -> Method:
    s, ordering = request.subscripts, request.ordering

    def other(arrays: Sequence[Array], out: Array | None) -> Method:
        """Built-in kernels would be slower in the long run, or have no room for their intermediates."""
        if request.dtype.kind == "f" and len(arrays) <= MAX_AT_ONCE:
            return _on_compiled_kernels(request, arrays, layout)
        return Network(choose_method, request, arrays) if len(arrays) > 2 else _without_kernels(request, arrays)

    is_limited = ordering.memory is not None or ordering.largest is not None
    if (request.compiles and request.dtype.kind == "f") or (is_limited and len(arrays) > 2):
        return other(arrays, out)
    form = Form(s.inputs, s.output, [array.dtype for array in arrays])
    model = np.empty(s.shape, request.dtype, request.order) if out is None else out
    planned = Planned(form, axes_of(arrays), model, request.order)
    return BuiltIn(planned, other) if planned.handle else other(arrays, out)


def choose_method(request: Request, arrays: Sequence[Array], out: Array | None) -> Method:
    s, dtype, deliver = request.subscripts, request.dtype, request.deliver
    if 0 in s.extents.values():
        return Detour(lambda arrays, out: deliver(np.zeros(s.shape, dtype), out))
    if dtype.char not in "efdFD":
        return _without_kernels(request, arrays)

    # Real operands stay real beside complex ones.
    real = np.dtype("d" if dtype.char in "dD" else "f")
    types = [np.dtype(dtype.char) if array.dtype.kind == dtype.kind == "c" else real for array in arrays]
    computed = max(types, key=lambda own: own.itemsize)
    if computed != dtype:  # float16, bytes in the other order, or no complex operand
        inner = _in_type(request, computed)
        return Detour(lambda arrays, out: deliver(inner(list(map(_converted, arrays, types)), None), out), inner)
    if any(array.dtype != wanted or not array.flags.aligned for array, wanted in zip(arrays, types)):
        inner, rounds = _in_type(request, dtype), [request.may_round] * len(arrays)
        return Detour(lambda arrays, out: inner(list(map(_converted, arrays, types, rounds)), out), inner)

    if request.ordering.path is not None:
        return Network(choose_method, request, arrays)
    layout = s.output[:: 1 if request.order == "C" else -1] if out is None else _layout_of(out, request)
    if layout is None:
        inner = _in_type(request, dtype)
        return Detour(lambda arrays, out: deliver(inner(arrays, None), out), inner)
    return _on_kernels(request, arrays, out, layout)
