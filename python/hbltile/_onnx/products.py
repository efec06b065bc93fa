"""Matrix products and einsums."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from .._errors import Error
from .._subscripts import Subscripts, parse
from .node import Node, rule
from .tensor import Tensor, number
from .writer import Writer


@lru_cache(64)
def _parsed(equation: str, *ranks: int) -> Subscripts:
    return parse(equation, [[1] * rank for rank in ranks], may_sum_batch=True)


def contracted(w: Writer, equation: str, tensors: Sequence[Tensor], dtype: np.dtype[Any] | None = None) -> Tensor:
    s = _parsed(equation, *(x.rank for x in tensors))
    term = " * ".join(f"{{{k}}}" for k in range(len(tensors)))
    return w.compute(term, list(zip(tensors, s.inputs)), s.output, dtype)


def multiplied(w: Writer, a: Tensor, b: Tensor, dtype: np.dtype[Any] | None = None) -> Tensor:
    """As numpy.matmul: a vector has no row or column."""
    row, column = "i" * (a.rank > 1), "j" * (b.rank > 1)
    if not a.rank or not b.rank or a.shape[-1] != b.shape[-1 - len(column)]:
        raise Error(f"the shapes {a.shape} and {b.shape} cannot be multiplied")
    return contracted(w, f"...{row}k,...k{column}->...{row}{column}", [a, b], dtype)


@rule("Einsum")
def einsum(w: Writer, node: Node) -> Tensor:
    return contracted(w, node.get("equation", ""), node.all)


@rule("MatMul")
def matmul(w: Writer, node: Node) -> Tensor:
    return multiplied(w, node[0], node[1])


@rule("Gemm")
def gemm(w: Writer, node: Node) -> Tensor:
    a, b = (
        x.transposed([*range(x.rank - 2), x.rank - 1, x.rank - 2]) if node.get(name) and x.rank > 1 else x
        for x, name in ((node[0], "transA"), (node[1], "transB"))
    )
    y, alpha, beta = multiplied(w, a, b), node.get("alpha", 1), node.get("beta", 1)
    scaled = f"{number(alpha)} * " * (alpha != 1) + "{0}"
    if node.optional(2) and beta:
        return w.map(f"{scaled} + " + f"{number(beta)} * " * (beta != 1) + "{1}", y, node[2])
    return y if alpha == 1 else w.map(scaled, y)
