"""Matrix products and einsums, and the operators of quantised models."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from .._errors import Error
from .._subscripts import Subscripts, parse
from .elementwise import numpy_type
from .node import Node, rule
from .shapes import along, repeated, sliced
from .tensor import Tensor, number
from .windows import convolved, with_bias
from .writer import Writer

INT32, FLOAT32 = np.dtype(np.int32), np.dtype(np.float32)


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


def _spread(w: Writer, node: Node, parameter: Tensor, x: Tensor) -> Tensor:
    """A scale or a zero point, as one for the tensor, for each place along an axis, or for each block."""
    if parameter.size == 1:
        return w.reshaped(parameter, [])
    axis = x.axis(node.get("axis", 1))
    if block := node.get("block_size"):
        return sliced(w, repeated(parameter, axis, block, each=True), axis, 0, x.shape[axis])
    return along(w, parameter, axis, x.rank)


def _quantised(w: Writer, term: str, operands: list[Tensor], zero: Tensor | None, dtype: np.dtype[Any]) -> Tensor:
    if dtype.kind not in "iu":
        raise Error(f"hbltile has no type for {dtype.name}")
    term = f"round({term})" + f" + {{{len(operands)}}}" * bool(zero)
    term = f"min(max({term}, {np.iinfo(dtype).min}), {np.iinfo(dtype).max})"
    return w.map(term, *operands, *filter(None, [zero]), dtype=dtype)


@rule("QuantizeLinear")
def quantize(w: Writer, node: Node) -> Tensor:
    x, zero = node[0], node.optional(2)
    dtype = zero.dtype if zero else numpy_type(node.get("output_dtype") or 2)  # that is uint8
    return _quantised(w, "{0} / {1}", [x, _spread(w, node, node[1], x)], zero and _spread(w, node, zero, x), dtype)


@rule("DequantizeLinear")
def dequantize(w: Writer, node: Node) -> Tensor:
    x, parameters = node[0], [_spread(w, node, each, node[0]) for each in node.inputs[1:] if each]
    dtype = numpy_type(node.get("output_dtype")) if node.get("output_dtype") else node[1].dtype
    return w.map("({0} - {2}) * {1}" if node.optional(2) else "{0} * {1}", x, *parameters, dtype=dtype)


@rule("DynamicQuantizeLinear")
def quantize_dynamically(w: Writer, node: Node) -> list[Tensor]:
    x, byte = node[0], np.dtype(np.uint8)
    least, most = (w.reshaped(w.reduce("{0}", x, over=range(x.rank), kind=kind), []) for kind in ("min", "max"))
    scale = w.map("{0} / 255 + ({0} == 0)", w.map("max({0}, 0) - min({1}, 0)", most, least))
    zero = _quantised(w, "-min({0}, 0) / {1}", [least, scale], None, byte)
    return [_quantised(w, "{0} / {1}", [x, scale], zero, byte), scale, zero]


def _centred(w: Writer, x: Tensor, zero: Tensor | None, axis: int) -> Tensor:
    """The difference needs a ninth bit, but an analysis is of the model's own widths."""
    if zero is None or (zero.load and not w.for_analysis and not zero.load().any()) or zero.source == "0":
        return x
    label, w.label = w.label, ""
    zero = zero if zero.rank > 1 else along(w, zero, axis, x.rank)
    made = w.map("{0} - {1}", x, zero, dtype=x.dtype if w.for_analysis else np.dtype(np.int16))
    w.label = label
    return made


def _integer_product(w: Writer, node: Node, a: int, a_zero: int, b: int, b_zero: int) -> Tensor:
    """The numbers are places among the inputs."""
    x, y = node[a], node[b]
    if "Conv" in node.op_type:
        x, y = _centred(w, x, node.optional(a_zero), 0), _centred(w, y, node.optional(b_zero), 0)
        return convolved(w, node, x, y, INT32)
    x, y = _centred(w, x, node.optional(a_zero), x.rank - 2), _centred(w, y, node.optional(b_zero), y.rank - 1)
    return multiplied(w, x, y, INT32)


@rule("MatMulInteger", "ConvInteger")
def integer_product(w: Writer, node: Node) -> Tensor:
    return _integer_product(w, node, 0, 2, 1, 3)


@rule("QLinearMatMul", "QLinearConv")
def quantised_product(w: Writer, node: Node) -> Tensor:
    y = with_bias(w, _integer_product(w, node, 0, 2, 3, 5), node.optional(8))
    axes = {1: y.rank - 2, 4: 1 if "Conv" in node.op_type else y.rank - 1, 6: y.rank - 2, 7: y.rank - 2}
    first, second, own, zero = (node[k] if node[k].rank > 1 else along(w, node[k], x, y.rank) for k, x in axes.items())
    return _quantised(w, "{0} * {1}", [y, w.map("{0} * {1} / {2}", first, second, own)], zero, zero.dtype)
