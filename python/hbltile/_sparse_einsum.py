"""`einsum` with a sparse operand, as a program of one statement."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ._arrays import F32, F64, real_array
from ._compile import Compiled, compile
from ._contraction import reference
from ._errors import Error
from ._sparse import is_sparse
from ._subscripts import parse

Shape = tuple[int, ...]


@lru_cache(256)
def _program(text: str, shapes: tuple[Shape, ...], dense: bool, dtype: np.dtype[Any]) -> Compiled:
    s = parse(text, shapes, may_sum_batch=True)
    factors = [
        reference(f"operand{k}", [x if extent == s.extents[x] else 0 for x, extent in zip(indices, shapes[k])])
        for k, indices in enumerate(s.inputs)
    ]
    lines = [f"size {index} = {extent}" for index, extent in s.extents.items()]
    lines += [f"array {reference('result', s.output)}"] * dense
    return compile("\n".join([*lines, f"{reference('result', s.output)} = {' * '.join(factors)}"]), dtype=dtype)


def sparse_einsum(
    text: str, given: Sequence[Any], out: NDArray[Any] | None, dtype: DTypeLike | None, casting: Any
) -> Any:
    operands = {f"operand{k}": x if is_sparse(x) else real_array(x, f"operand {k}") for k, x in enumerate(given)}
    shapes = tuple(tuple(x.shape) for x in operands.values())
    if dtype is None:  # as in NumPy, the types decide and not the values
        promoted = np.result_type(*(x.dtype for x in operands.values()))
        dtype = F32 if promoted.kind == "f" and promoted.itemsize <= F32.itemsize else F64
    result = _program(text, shapes, out is not None, np.dtype(dtype))(**operands)["result"]
    if out is None:
        return result if result.ndim else result[()]
    if out.shape != result.shape or not np.can_cast(result.dtype, out.dtype, casting):
        raise Error(f"out is {out.dtype} of the shape {out.shape}, but the result is {result.dtype} of {result.shape}")
    np.copyto(out, result, casting)
    return out
