"""`einsum` with a sparse operand, as a program of one statement, or of one for each step of a path."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ._arrays import F32, F64, part_type, numeric_array
from ._compile import Compiled, compile
from ._contraction import MAX_LOOPS, reference
from ._errors import Error
from ._path import Ordering, Path, find_path
from ._sparse import is_sparse
from ._subscripts import Subscripts, parse

Shape = tuple[int, ...]
NO_LIMIT = 2**50  # bytes; shapes do not tell what sparse intermediates hold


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


@lru_cache(256)
def _path(text: str, shapes: tuple[Shape, ...], ordering: Ordering) -> tuple[Subscripts, Path] | None:
    """None if one statement serves. The optimizer then orders it, and knows the entries."""
    s = parse(text, shapes, may_sum_batch=True)
    if len(shapes) <= 2 or (ordering.path is None and max(len(s.extents), len(shapes)) <= MAX_LOOPS):
        return None
    return s, find_path(s, shapes, F64.itemsize, ordering._replace(memory=NO_LIMIT))


def _in_steps(einsum: Callable[..., Any], s: Subscripts, path: Path, given: Sequence[Any], dtype: DTypeLike) -> Any:
    tensors = list(zip(given, s.inputs))
    for step in path.steps[:-1]:
        factors = [tensors.pop(place) for place in sorted(step.places, reverse=True)]
        single = [x for x in s.output if s.extents[x] <= 1 and any(x in indices for _, indices in factors)]
        kept = step.kept + single
        tensors.append((einsum(*chain(*factors), kept, dtype=dtype, casting="same_kind"), kept))
    return einsum(*chain(*tensors), s.output, dtype=dtype, casting="same_kind")


def sparse_einsum(
    einsum: Callable[..., Any],
    text: str,
    given: Sequence[Any],
    out: NDArray[Any] | None,
    dtype: DTypeLike | None,
    casting: Any,
    ordering: Ordering,
) -> Any:
    """`einsum` takes the steps, some of which may be dense."""
    operands = {f"operand{k}": x if is_sparse(x) else numeric_array(x, f"operand {k}") for k, x in enumerate(given)}
    shapes = tuple(tuple(x.shape) for x in operands.values())
    if dtype is None:  # as in NumPy, the types decide and not the values
        promoted = part_type(np.result_type(*(x.dtype for x in operands.values())))
        dtype = F32 if promoted.kind == "f" and promoted.itemsize <= F32.itemsize else F64

    if planned := _path(text, shapes, ordering):
        result = _in_steps(einsum, *planned, list(operands.values()), dtype)
        result = result.toarray() if out is not None and is_sparse(result) else result
    else:
        result = _program(text, shapes, out is not None, np.dtype(dtype))(**operands)["result"]
    if out is None:
        return result if result.ndim else result[()]
    if out.shape != result.shape or not np.can_cast(result.dtype, out.dtype, casting):
        raise Error(f"out is {out.dtype} of the shape {out.shape}, but the result is {result.dtype} of {result.shape}")
    np.copyto(out, result, casting)
    return out
