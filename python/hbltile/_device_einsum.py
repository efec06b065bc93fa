"""`einsum` on a device: one statement, whose contractions the optimizer orders."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from ._arrays import numeric_array, part_type
from ._compile import Compiled
from ._contraction import UnseenSource, reference
from ._device import DeviceArray, Home, Repeats, is_on_device
from ._errors import BadType, Error
from ._program import Settings, type_name
from ._subscripts import parse

Shapes = tuple[tuple[int, ...], ...]
Operand = np.ndarray[Any, Any] | DeviceArray


_repeats: Repeats[tuple[Compiled, Shapes, Home]] = Repeats()


def _name(number: int) -> str:
    return f"operand{number}"


def _operand(value: Any, name: str) -> Operand:
    return DeviceArray(value, name) if is_on_device(value) else numeric_array(value, name)


@lru_cache(1024)
def _function(text: str, shapes: Shapes, orders: Shapes, dtype: str, device: str | None, memory: Any) -> Compiled:
    """Each operand comes with its axes in the order in which they lie. An axis of extent 1 broadcasts."""
    s = parse(text, shapes, may_sum_batch=True)
    lines, factors = [], []
    for number, (indices, shape, order) in enumerate(zip(s.inputs, shapes, orders)):
        lines.append(f"array {reference(_name(number), [shape[axis] for axis in order])}")
        factors.append(reference(_name(number), [0 if shape[axis] == 1 else indices[axis] for axis in order]))
    lines += (f"size {index} = {extent}" for index, extent in s.extents.items() if extent != 1 or index in s.output)
    lines.append(f"{reference('result', s.output)} = {' * '.join(factors)}")
    options = {"dtype": dtype, "device": device, "memory": memory}
    return Compiled(UnseenSource("\n".join(lines).encode()), Settings(options=options))


def _real_type(arrays: Sequence[Operand], dtype: Any, casting: Any) -> str:
    """That of the result, or of its parts."""
    if dtype is None and all(isinstance(x, DeviceArray) and x.type_name == "bfloat16" for x in arrays):
        return "bf16"
    settled = np.result_type(*{x.dtype for x in arrays}) if dtype is None else np.dtype(dtype)
    for number, x in enumerate(arrays):
        if not np.can_cast(x.dtype, settled, casting):
            raise BadType(f"cannot cast operand {number} from {x.dtype} to {settled} by the rule '{casting}'")
    if settled.kind not in "fc" or settled.itemsize > (8 if settled.kind == "f" else 16):
        raise BadType(f"on a device einsum takes floats and complex numbers, not {settled}; a program takes integers")
    if (settled.kind == "c") != any(x.dtype.kind == "c" for x in arrays):
        raise BadType(f"on a device einsum does not cast between real and complex numbers, as {settled} asks")
    return type_name(part_type(settled))


def _result(text: str, given: Sequence[Any], dtype: Any, casting: str, device: Any, memory: Any) -> Any:
    detail = (
        text,
        None if dtype is None else np.dtype(dtype),
        casting,
        None if device is None else str(device),
        memory,
    )
    if repeated := _repeats.find(detail, given):
        function, orders, home = repeated
        turned = [x if list(order) == sorted(order) else home.permuted(x, order) for x, order in zip(given, orders)]
    else:
        arrays = [_operand(x, f"operand {k}") for k, x in enumerate(given)]
        orders = tuple(tuple(sorted(range(x.ndim), key=lambda axis: -x.strides[axis])) for x in arrays)
        shapes, real_type = tuple(x.shape for x in arrays), _real_type(arrays, dtype, casting)
        function = _function(text, shapes, orders, real_type, detail[3], memory)
        turned = [x.transpose(order) for x, order in zip(arrays, orders)]
        if isinstance(arrays[0], DeviceArray):
            _repeats.keep(arrays[0].home, detail, given, (function, orders, arrays[0].home))
    return function(**{_name(k): x for k, x in enumerate(turned)})["result"]


def device_einsum(text: str, given: Sequence[Any], out: Any, dtype: Any, casting: str, device: Any, memory: Any) -> Any:
    result = _result(text, given, dtype, casting, device, memory)
    if out is None:
        return result[()] if isinstance(result, np.ndarray) else result

    if not isinstance(out, type(result)) or out.dtype != result.dtype:
        raise BadType(f"out must be a {type(result).__name__} of {result.dtype}, as the result is")
    if out.shape != result.shape:
        raise Error(f"out has the shape {tuple(out.shape)}, but the result has {tuple(result.shape)}")
    out[...] = result
    return out
