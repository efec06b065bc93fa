"""`numpy.einsum` and `numpy.einsum_path`: their arguments, and the type and order of the result."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _cache, _native
from ._arrays import any_array
from ._built_in import always_compiles, contract_spelt_out
from ._device import is_on_device
from ._device_einsum import device_einsum
from ._errors import BadType, Error
from ._methods import choose_method, rearranging
from ._path import Ordering, Places, find_path, memory_options, ordering_of
from ._request import Array, Detour, Method, Request, settle_order
from ._sparse import is_sparse
from ._sparse_einsum import sparse_einsum
from ._spread import first_spread
from ._subscripts import Notation, from_sublists, parse

CASTINGS = ("no", "equiv", "safe", "same_kind", "unsafe")
QUICK_ORDERS, PATHLESS = ("K", "C"), (bool, str)


def _settle_type(
    arrays: Sequence[Array], out: Array | None, dtype: np.dtype[Any] | None, casting: Any
) -> np.dtype[Any]:
    types = [array.dtype for array in arrays]
    if dtype is None:
        try:
            dtype = np.result_type(*dict.fromkeys(types), *([] if out is None else [out.dtype]), np.bool_)
        except TypeError:
            raise BadType(f"the types {', '.join(map(str, dict.fromkeys(types)))} have no product") from None
    for number, own in enumerate(types):
        if not np.can_cast(own, dtype, casting):
            raise BadType(f"cannot cast operand {number} from {own} to {dtype} by the rule '{casting}'")
    if out is not None and not np.can_cast(dtype, out.dtype, casting):
        raise BadType(f"cannot cast the result from {dtype} to out's {out.dtype} by the rule '{casting}'")
    return dtype


def _plan(
    text: str,
    arrays: Sequence[Array],
    out: Array | None,
    dtype: Any,
    order: str | None,
    casting: str,
    ordering: Ordering,
    is_hot: bool,
) -> Method:
    if casting not in CASTINGS:
        raise Error(f"casting is one of {', '.join(CASTINGS)}; not {casting!r}")
    if ordering.memory is not None:
        memory_options(ordering.memory)
    s = parse(text, [array.shape for array in arrays], may_sum_batch=ordering.asked)
    if out is not None and (out.ndim != len(s.shape) or any(n not in (1, room) for n, room in zip(s.shape, out.shape))):
        raise Error(f"out has the shape {out.shape}, but the result has {s.shape}")
    settled_order = settle_order(order, arrays)

    view = rearranging(s) if len(arrays) == 1 and len(s.output) == len(s.extents) else None
    if view and out is None:  # NumPy gives a view, which callers write through
        return Detour(lambda arrays, out: view(arrays[0]))
    settled_type = _settle_type(arrays, out, dtype, casting)
    request = Request(s, settled_type, settled_order, ordering, dtype is not None, is_hot or always_compiles())
    if view:
        return Detour(lambda arrays, out: request.deliver(view(arrays[0]), out))
    return choose_method(request, arrays, out)


def _split(operands: Sequence[Any]) -> tuple[Notation, Sequence[Any]]:
    if operands and isinstance(operands[0], str):
        return Notation(operands[0]), operands[1:]
    if operands and isinstance(operands[0], bytes):
        return Notation(operands[0].decode(errors="replace")), operands[1:]
    return from_sublists(operands)


def _arrays(given: Sequence[Any]) -> list[Array]:
    return [any_array(value, f"operand {number}") for number, value in enumerate(given)]


def einsum(
    *operands: Any,
    out: NDArray[Any] | None = None,
    dtype: DTypeLike | None = None,
    order: str | None = "K",
    casting: str = "safe",
    optimize: Any = False,
    memory: int | str | None = None,
    device: Any = None,
) -> Any:
    """As `numpy.einsum`: `einsum("ik,kj->ij", a, b)` or `einsum(a, [0, 2], b, [2, 1])`, with any number of operands
    and any labels. Operands may be sparse, spread over ranks, or on a GPU; `device` sends NumPy's there and back.

    Views are read where they lie, and plans are cached by shapes, strides and types. The order of contractions is
    always optimized, unless `optimize` is a path, which is followed. Intermediates are sliced to fit in `memory`, such
    as "4GiB", or else in the machine's."""
    call = operands
    if not operands or type(operands[0]) is not str:
        notation, listed = _split(operands)
        call = (str(notation.text), *listed)

    is_hot = False
    has_defaults = out is None and dtype is None and memory is None and device is None and casting == "safe"
    if has_defaults and order in QUICK_ORDERS and type(optimize) in PATHLESS:
        quick = _native.einsum(call, order == "K")
        if quick is False:
            quick = contract_spelt_out(call[0], call[1:], order == "K")
        if type(quick) is not bool:
            return quick if quick.ndim else quick[()]
        is_hot = quick

    text, given = call[0], call[1:]
    arrays = [x for x in given if type(x) is np.ndarray]
    if (len(arrays) < len(given) or out is not None) and (spread := first_spread([*given, out])) is not None:
        if device is not None and str(device) != "cpu":
            raise Error("spread arrays do not go with a device")
        return spread._einsum(text, given, out, {"dtype": dtype, "memory": memory})
    if (device is not None and str(device) != "cpu") or (len(arrays) < len(given) and any(map(is_on_device, given))):
        try:
            return device_einsum(text, given, out, dtype, casting, device, memory)
        except Error as error:
            raise _split(operands)[0].quote_in(error) from error.__cause__
    if out is not None and not isinstance(out, np.ndarray):
        raise BadType(f"out must be a NumPy array, not {type(out).__name__}")
    if out is not None and not out.flags.writeable:
        raise Error("out is read-only")

    try:
        if len(arrays) < len(given):
            if any(map(is_sparse, given)):
                return sparse_einsum(einsum, text, given, out, dtype, casting, ordering_of(optimize, memory))
            arrays = _arrays(given)

        settings = (None if dtype is None else np.dtype(dtype), order, casting, ordering_of(optimize, memory), is_hot)
        layouts = [(a.shape, a.strides, a.dtype, a.flags.aligned) for a in (arrays if out is None else [*arrays, out])]
        key = (text, len(arrays), settings, *layouts)
        method = _cache.find(key)
        if method is None:
            method = _plan(text, arrays, out, *settings)
            _cache.store(key, method)
        result = method(arrays, out)
    except Error as error:
        raise _split(operands)[0].quote_in(error) from error.__cause__
    return result if result.ndim or out is not None else result[()]


def einsum_path(
    *operands: Any, optimize: Any = True, memory: int | str | None = None
) -> tuple[list[str | Places], str]:
    """As `numpy.einsum_path`: a path to pass as `optimize`, here or to NumPy, and a report of its cost. Only the
    operands' shapes and types count."""
    notation, given = _split(operands)
    try:
        arrays = _arrays(given)
        shapes = [array.shape for array in arrays]
        s = parse(notation.text, shapes, may_sum_batch=True)
        path = find_path(s, shapes, _settle_type(arrays, None, None, "unsafe").itemsize, ordering_of(optimize, memory))
    except Error as error:
        raise notation.quote_in(error) from None

    slices = prod(-(-s.extents[index] // length) for index, length in path.slices.items())
    figures = {"steps": len(path.steps), "slices": slices, "flops": path.flops, "temporary bytes": path.temporary_bytes}
    report = "\n".join(f"{name}: {figure:.0f}" for name, figure in figures.items())
    return ["einsum_path", *(tuple(sorted(step.places)) for step in path.steps)], report
