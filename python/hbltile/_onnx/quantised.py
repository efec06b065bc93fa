"""The operators of quantised models: ONNX's, and those that ONNX Runtime's quantiser writes."""

from math import prod
from typing import Any

import numpy as np

from .._arrays import EXACT_IN_F32, F32, F64
from .._errors import Error
from .elementwise import numpy_type
from .node import Node, apply, rule
from .products import multiplied
from .shapes import along, repeated, sliced
from .tensor import Tensor, number, widened_type
from .windows import convolved, with_bias
from .writer import Writer

INT32, UINT8 = np.dtype(np.int32), np.dtype(np.uint8)
BYTE_RANGE = 255
RUNTIME = "com.microsoft."
# QLinearAdd and its kin stand for these operators, between a dequantisation and a quantisation.
BETWEEN = "Add Mul Sigmoid LeakyRelu Softmax AveragePool GlobalAveragePool Concat".split()


def _spread(w: Writer, node: Node, parameter: Tensor, x: Tensor) -> Tensor:
    """A scale or a zero point, as one for the tensor, for each place along an axis, or for each block."""
    if parameter.size == 1:
        return w.reshaped(parameter, [])
    axis = x.axis(node.get("axis", 1))
    if block := node.get("block_size"):
        return sliced(w, repeated(parameter, axis, block, each=True), axis, 0, x.shape[axis])
    return along(w, parameter, axis, x.rank)


def _quantised(w: Writer, term: str, operands: list[Tensor], zero: Tensor | None, dtype: np.dtype[Any]) -> Tensor:
    if widened_type(dtype).kind not in "iu":
        raise Error(f"hbltile reads {dtype.name}, but does not round to it")
    count = 2 ** int(dtype.name.lstrip("uint"))
    least = 0 if dtype.name.startswith("u") else -count // 2
    term = f"round({term})" + f" + {{{len(operands)}}}" * bool(zero)
    term = f"min(max({term}, {least}), {least + count - 1})"
    return w.map(term, *operands, *filter(None, [zero]), dtype=dtype)


@rule("QuantizeLinear", f"{RUNTIME}QuantizeLinear")
def quantize(w: Writer, node: Node) -> Tensor:
    x, zero = node[0], node.optional(2)
    dtype = zero.dtype if zero else numpy_type(node.get("output_dtype") or 2)  # that is uint8
    return _quantised(w, "{0} / {1}", [x, _spread(w, node, node[1], x)], zero and _spread(w, node, zero, x), dtype)


@rule("DequantizeLinear", f"{RUNTIME}DequantizeLinear")
def dequantize(w: Writer, node: Node) -> Tensor:
    x, parameters = node[0], [_spread(w, node, each, node[0]) for each in node.inputs[1:] if each]
    dtype = numpy_type(node.get("output_dtype")) if node.get("output_dtype") else node[1].dtype
    return w.map("({0} - {2}) * {1}" if node.optional(2) else "{0} * {1}", x, *parameters, dtype=dtype)


@rule("DynamicQuantizeLinear")
def quantize_dynamically(w: Writer, node: Node) -> list[Tensor]:
    x = node[0]
    least, most = (w.reshaped(w.reduce("{0}", x, over=range(x.rank), kind=kind), []) for kind in ("min", "max"))
    scale = w.map("{0} / 255 + ({0} == 0)", w.map("max({0}, 0) - min({1}, 0)", most, least))
    zero = _quantised(w, "-min({0}, 0) / {1}", [least, scale], None, UINT8)
    return [_quantised(w, "{0} / {1}", [x, scale], zero, UINT8), scale, zero]


def _centred(w: Writer, x: Tensor, zero: Tensor | None, axis: int, dtype: np.dtype[Any]) -> Tensor:
    """An analysis is of the model's own widths, although the difference needs a ninth bit."""
    if w.for_analysis and (zero is None or zero.source == "0"):
        return x
    label, w.label = w.label, ""
    zeros = [zero if zero.rank > 1 else along(w, zero, axis, x.rank)] if zero else []
    made = w.map("{0}" + " - {1}" * len(zeros), x, *zeros, dtype=x.dtype if w.for_analysis else dtype)
    w.label = label
    return made


def _exact_type(weights: Tensor, zero: Tensor | None, axis: int, summed: tuple[int, ...]) -> np.dtype[Any]:
    """The quickest that holds each partial sum. The centred activations lie in a range of 255 that has 0, so such a
    sum is at most 255 times that of the positive weights, or of the negative ones."""
    most = BYTE_RANGE * prod(weights.shape[k] for k in summed)
    if BYTE_RANGE * most > EXACT_IN_F32 and weights.load and weights.size and (zero is None or zero.load):
        offsets = zero.load() if zero and zero.load else np.zeros((), np.int16)
        shape = offsets.shape if offsets.ndim > 1 else [-1, *[1] * (weights.rank - 1 - axis)]
        centred = weights.load().astype(np.int16) - offsets.reshape(shape)
        most = int((abs(centred).sum(summed) + abs(centred.sum(summed))).max()) // 2
    return F32 if BYTE_RANGE * most <= EXACT_IN_F32 else F64 if BYTE_RANGE * most < 2**31 else INT32


def _integer_product(w: Writer, node: Node, a: int, a_zero: int, b: int, b_zero: int) -> Tensor:
    """The numbers are places among the inputs. Kernels multiply reals many times faster than integers of nine bits."""
    x, y, is_conv = node[a], node[b], "Conv" in node.op_type
    axes = (0, 0) if is_conv else (x.rank - 2, y.rank - 1)
    summed = tuple(range(1, y.rank)) if is_conv else (max(y.rank - 2, 0),)
    dtype = INT32 if w.for_analysis else _exact_type(y, node.optional(b_zero), axes[1], summed)
    x, y = _centred(w, x, node.optional(a_zero), axes[0], dtype), _centred(w, y, node.optional(b_zero), axes[1], dtype)
    return convolved(w, node, x, y, dtype) if is_conv else multiplied(w, x, y, dtype)


@rule("MatMulInteger", "ConvInteger")
def integer_product(w: Writer, node: Node) -> Tensor:
    y = _integer_product(w, node, 0, 2, 1, 3)
    return y if y.dtype == INT32 else w.map("round({0})", y, dtype=INT32)


@rule("QLinearMatMul", "QLinearConv")
def quantised_product(w: Writer, node: Node) -> Tensor:
    y = with_bias(w, _integer_product(w, node, 0, 2, 3, 5), node.optional(8))
    axes = {1: y.rank - 2, 4: 1 if "Conv" in node.op_type else y.rank - 1, 6: y.rank - 2, 7: y.rank - 2}
    first, second, own, zero = (node[k] if node[k].rank > 1 else along(w, node[k], x, y.rank) for k, x in axes.items())
    return _quantised(w, "{0} * {1}", [y, w.map("{0} * {1} / {2}", first, second, own)], zero, zero.dtype)


def _real(w: Writer, x: Tensor, scale: Tensor, zero: Tensor | None, axis: int = 1) -> Tensor:
    return apply(w, "DequantizeLinear", [x, scale, zero], axis=axis)[0]


@rule(*(f"{RUNTIME}QLinear{kind}" for kind in BETWEEN))
def between_quantisations(w: Writer, node: Node) -> list[Tensor]:
    """Each operand comes with its scale and zero point. Those of the result follow, or for Concat lead."""
    kind = node.op_type.removeprefix(f"{RUNTIME}QLinear")
    if node.get("channels_last") or (kind == "Softmax" and node.get("opset", 13) < 13 and node[0].rank != 2):
        raise Error("its layout is not ONNX's present one")
    own = 0 if kind == "Concat" else 6 if kind in ("Add", "Mul") else 3
    places = range(2, len(node.inputs), 3) if kind == "Concat" else range(0, own, 3)
    reals = [_real(w, node[k], node[k + 1], node.optional(k + 2)) for k in places]
    zero = node.optional(own + 1) or w.constant(np.zeros((), node[places[0]].dtype))
    return apply(w, "QuantizeLinear", [*apply(w, kind, reals, **node.attributes), node[own], zero])


@rule(f"{RUNTIME}QGemm")
def quantised_gemm(w: Writer, node: Node) -> Tensor:
    a, b = (node[k].transposed([1, 0]) if node.get(name) else node[k] for k, name in ((0, "transA"), (3, "transB")))
    (y,) = apply(w, "MatMulInteger", [a, b, node.optional(2), node.optional(5)])
    y = w.map("{0} + {1}", y, node[6]) if node.optional(6) else y
    scale = w.map(f"{number(node.get('alpha', 1))} * {{0}} * {{1}}", node[1], node[4])
    if not node.optional(7):
        return w.map("{0} * {1}", y, scale, dtype=scale.dtype)
    return _quantised(w, "{0} * {1}", [y, w.map("{0} / {1}", scale, node[7])], node[8], node[8].dtype)


@rule(f"{RUNTIME}DynamicQuantizeLSTM")
def quantised_lstm(w: Writer, node: Node) -> list[Tensor]:
    """Only its weights are quantised here. They are stored transposed."""

    def weights(place: int, first: int) -> Tensor:
        scale, zero = (w.reshaped(x, [x.shape[0], 1, x.size // x.shape[0]]) for x in (node[first], node[first + 1]))
        return w.map("({0} - {1}) * {2}", node[place], zero, scale, dtype=scale.dtype).transposed([0, 2, 1])

    return apply(w, "LSTM", [node[0], weights(1, 8), weights(2, 10), *node.inputs[3:8]], **node.attributes)


@rule(f"{RUNTIME}MatMulNBits")
def packed_product(w: Writer, node: Node) -> Tensor:
    """Each row of the weights is in blocks with a scale and a zero point. A byte has its low bits first."""
    rows, length, bits, block = (node.get(name) for name in ("N", "K", "bits", "block_size"))
    blocks, bits = -(-length // block), bits or 4
    if node.optional(4) or 8 % bits:
        raise Error("its weights are reordered, or straddle bytes")

    def unpacked(x: Tensor, count: int) -> Tensor:
        shifts = w.constant(2 ** np.arange(0, 8, bits, dtype=np.float32))
        x = w.map(f"floor({{0}} / {{1}}) % {2**bits}", w.reshaped(x, [rows, x.size // rows, 1]), shifts)
        return sliced(w, w.reshaped(x, [rows, x.size // rows]), 1, 0, count)

    zero = node.optional(3) or w.constant(np.array(2 ** (bits - 1)))
    zero = unpacked(zero, blocks) if zero.dtype == UINT8 else zero
    zero, scale = (w.reshaped(x, [rows, blocks, 1] if x.size > 1 else []) for x in (zero, node[2]))
    whole = w.reshaped(unpacked(node[1], blocks * block), [rows, blocks, block])
    weights = w.reshaped(w.map("({0} - {1}) * {2}", whole, zero, scale, dtype=scale.dtype), [rows, blocks * block])
    y = multiplied(w, node[0], w.stored(sliced(w, weights, 1, 0, length), [1]).transposed([1, 0]))
    return w.map("{0} + {1}", y, node[5]) if node.optional(5) else y
