"""Operators that are one expression of their operands' elements."""

from functools import reduce
from typing import Any

import numpy as np
import onnx

from .._errors import Error
from .node import Node, rule
from .tensor import Tensor, is_real, number, widened_type
from .writer import Writer

BOOL = np.dtype(bool)
TRUNCATED = "(floor(abs({0})) * (({0} > 0) - ({0} < 0)))"
SELECT = "(when({0}, {1}) + when(({0} == 0), {2}))"

# Each with the defaults of its attributes.
EXPRESSIONS: dict[str, tuple[str, dict[str, float]]] = {
    **{name: (f"{name.lower()}({{0}})", {}) for name in "Abs Exp Log Sqrt Tanh Sin Cos Tan Atan Sinh Cosh".split()},
    **{name: (f"{name.lower()}({{0}})", {}) for name in "Erf Sigmoid Softplus Floor Round Expm1 Log1p".split()},
    "Neg": ("-{0}", {}),
    "Ceil": ("-floor(-{0})", {}),
    "Reciprocal": ("1 / {0}", {}),
    "Sign": ("({0} > 0) - ({0} < 0) + when(({0} != {0}), {0})", {}),
    "Asin": ("atan2({0}, sqrt((1 - {0}) * (1 + {0})))", {}),
    "Acos": ("atan2(sqrt((1 - {0}) * (1 + {0})), {0})", {}),
    "Atanh": ("(log1p({0}) - log1p(-{0})) / 2", {}),
    "Acosh": ("log({0}) + log1p(when(({0} < inf), sqrt({0} - 1) * sqrt({0} + 1) / {0}))", {}),
    "Asinh": ("(({0} > 0) - ({0} < 0)) * log1p(f64(abs({0})) * (1 + 1 / (1 / abs({0}) + sqrt(1 + 1 / {0}^2))))", {}),
    "Relu": ("max({0}, 0)", {}),
    "LeakyRelu": ("max({0}, 0) + {alpha} * min({0}, 0)", {"alpha": 0.01}),
    "PRelu": ("max({0}, 0) + {1} * min({0}, 0)", {}),
    "ThresholdedRelu": ("when(({0} > {alpha}), {0})", {"alpha": 1}),
    "Elu": ("max({0}, 0) + {alpha} * expm1(min({0}, 0))", {"alpha": 1}),
    "Celu": ("max({0}, 0) + {alpha} * expm1(min({0}, 0) / {alpha})", {"alpha": 1}),
    "Selu": ("{gamma} * (max({0}, 0) + {alpha} * expm1(min({0}, 0)))", {"alpha": 1.67326319, "gamma": 1.05070102}),
    "HardSigmoid": ("max(0, min(1, {alpha} * {0} + {beta}))", {"alpha": 0.2, "beta": 0.5}),
    "HardSwish": ("{0} * max(0, min(1, {0} * (1 / 6) + 0.5))", {}),
    "Softsign": ("{0} / (1 + abs({0}))", {}),
    "Mish": ("{0} * tanh(softplus({0}))", {}),
}
ARITHMETIC = {"Add": "{0} + {1}", "Sub": "{0} - {1}", "Mul": "{0} * {1}"}
TESTS = {
    "Equal": "({0} == {1})",
    "Less": "({0} < {1})",
    "LessOrEqual": "({0} <= {1})",
    "Greater": "({0} > {1})",
    "GreaterOrEqual": "({0} >= {1})",
    "Not": "({0} == 0)",
    "And": "min({0}, {1})",
    "Or": "max({0}, {1})",
    "Xor": "({0} != {1})",
    "IsNaN": "({0} != {0})",
}
MAX_OPERANDS = 16  # of one statement


def expression(op_type: str, attributes: Any) -> str:
    """With a field for each operand."""
    text, defaults = EXPRESSIONS[op_type]
    return text.format("{0}", "{1}", **{name: number(attributes.get(name, x)) for name, x in defaults.items()})


def wrapped(w: Writer, term: str, *tensors: Tensor, dtype: np.dtype[Any]) -> Tensor:
    """Unsigned integers are kept in a wider type, which would not wrap round by itself. A signed one of their width does."""
    if dtype.kind != "u" or dtype.itemsize == 8 or w.for_analysis:
        return w.map(term, *tensors, dtype=dtype)
    signed = w.map(term, *tensors, dtype=np.dtype(f"i{dtype.itemsize}"))
    return w.map(f"{{0}} + {256**dtype.itemsize} * ({{0}} < 0)", signed, dtype=dtype)


def numpy_type(element_type: int) -> np.dtype[Any]:
    try:
        return np.dtype(onnx.helper.tensor_dtype_to_np_dtype(element_type))
    except KeyError:
        raise Error(f"ONNX has no element type {element_type}") from None


def operands(node: Node) -> list[Tensor]:
    if "axis" in node.attributes:
        raise Error("it broadcasts along an axis, as only operator sets before 7 do")
    return node.all


@rule(*EXPRESSIONS)
def function(w: Writer, node: Node) -> Tensor:
    x = node.all
    if node.op_type == "PRelu" and node.version < 7 and x[1].rank == 1:
        x[1] = w.reshaped(x[1], [x[1].size, *[1] * (x[0].rank - 2)])
    return w.map(expression(node.op_type, node.attributes), *x)


@rule(*ARITHMETIC)
def arithmetic(w: Writer, node: Node) -> Tensor:
    return wrapped(w, ARITHMETIC[node.op_type], *operands(node), dtype=node[0].dtype)


@rule(*TESTS)
def test(w: Writer, node: Node) -> Tensor:
    return w.map(TESTS[node.op_type], *operands(node), dtype=BOOL)


def _quotient(w: Writer, a: Tensor, b: Tensor) -> Tensor:
    """Of integers, towards 0. The language divides in f64, so for 64 bits the exact remainder corrects that."""
    rough = w.map("f64({0}) / {1}", a, b)
    if a.dtype.itemsize < 8:
        return rough
    near = w.map("{0} + {1}", rough, w.map("f64({0}) / {1}", w.map("{0} - {1} * {2}", a, rough, b), b))
    sign, rest = "(({0} > 0) - ({0} < 0))", "({0} - {2} * {1})"
    error = f"({rest} * {sign} >= abs({{1}})) - ({rest} * {sign} < 0)"
    return w.map(f"{{2}} + ({error}) * {sign} * {sign.format('{1}')}", a, b, near)


@rule("Div")
def divide(w: Writer, node: Node) -> Tensor:
    return w.map("{0} / {1}", *operands(node)) if is_real(node[0].dtype) else _quotient(w, *operands(node))


@rule("Mod")
def modulo(w: Writer, node: Node) -> Tensor:
    """Without `fmod`, the result has the divisor's sign."""
    a, b = node.all
    if is_real(a.dtype):
        quotient = TRUNCATED.format("f64({0}) / {1}")
        rest = w.map(f"{{0}} - when({quotient}, {{1}} * {quotient})", a, b)
    else:
        rest = w.map("{0} - {1} * {2}", a, b, _quotient(w, a, b))
    return rest if node.get("fmod") else w.map("{0} + when(({0} != 0) * (({0} < 0) != ({1} < 0)), {1})", rest, b)


@rule("Pow")
def power(w: Writer, node: Node) -> Tensor:
    x, exponent = operands(node)
    if is_real(x.dtype):
        return w.map("{0} ^ {1}", x, exponent)
    if exponent.load and exponent.size == 1 and (whole := exponent.load().item()) in range(1, MAX_OPERANDS):
        return w.map(" * ".join(["{0}"] * int(whole)), x, exponent)
    return w.map(
        "f64({0}) ^ {1}"
        if is_real(exponent.dtype)
        else "when(({1} < 0), f64({0}) ^ {1}) + when(({1} >= 0), round({0} ^ {1}))",
        x,
        exponent,
    )


def _common_bits(w: Writer, a: Tensor, b: Tensor) -> Tensor:
    """Each bit comes from a division in f64, so 64 of them are taken in halves."""
    if a.dtype.itemsize == 8:
        lows = [wrapped(w, "{0}", x, dtype=np.dtype(np.uint32)) for x in (a, b)]
        rests = (w.map("{0} - {1}", x, low) for x, low in zip((a, b), lows))
        highs = (w.map(f"{{0}} / {2**32}", rest, dtype=np.dtype(np.int32)) for rest in rests)
        return w.map(f"{{0}} * {2**32} + {{1}}", _common_bits(w, *highs), _common_bits(w, *lows), dtype=a.dtype)
    powers = 2.0 ** np.arange(8 * a.dtype.itemsize)
    weights = np.append(powers[:-1], powers[-1] * (-1 if a.dtype.kind == "i" else 1))
    tensors = [*(w.reshaped(x, [*x.shape, 1]) for x in (a, b)), w.constant(powers), w.constant(weights)]
    bits = w.map("{3} * (floor({0} / {2}) % 2) * (floor({1} / {2}) % 2)", *tensors, dtype=powers.dtype)
    return w.reshaped(w.reduce("{0}", bits, over=[bits.rank - 1], dtype=a.dtype), bits.shape[:-1])


@rule("BitwiseNot", "BitwiseAnd", "BitwiseOr", "BitwiseXor")
def bitwise(w: Writer, node: Node) -> Tensor:
    if node.op_type == "BitwiseNot":
        return (
            w.map("({0} == 0)", node[0])
            if node[0].dtype == BOOL
            else wrapped(w, "-1 - {0}", node[0], dtype=node[0].dtype)
        )
    term = {"And": "{2}", "Or": "{0} + {1} - {2}", "Xor": "{0} + {1} - 2 * {2}"}[node.op_type.removeprefix("Bitwise")]
    return w.map(term, node[0], node[1], _common_bits(w, node[0], node[1]))


@rule("BitShift")
def shift(w: Writer, node: Node) -> Tensor:
    """Scaling by a power of 2 is exact in f64, which holds all numbers of up to 32 bits. Other counts shift all out."""
    x, bits = node[0], 8 * node[0].dtype.itemsize
    if bits > 32:
        raise Error("hbltile shifts numbers of up to 32 bits")
    powers = w.map(
        f"round(f64(2) ^ min({{0}} + {bits} * ({{0}} < 0) * (1 - {{0}}), {bits}))", node[1], dtype=np.dtype(np.int64)
    )
    if node.get("direction") == "RIGHT":
        return w.map("floor({0} / {1})", x, powers)
    return wrapped(w, "{0} * {1}", x, powers, dtype=x.dtype)


@rule("Gelu")
def gelu(w: Writer, node: Node) -> Tensor:
    if node.get("approximate") == "tanh":
        return w.map("0.5 * {0} * (1 + tanh(0.7978845608028654 * ({0} + 0.044715 * {0}^3)))", node[0])
    return w.map("0.5 * {0} * (1 + erf({0} * 0.7071067811865476))", node[0])


@rule("IsInf")
def is_infinite(w: Writer, node: Node) -> Tensor:
    signs = (("detect_positive", "({0} == inf)"), ("detect_negative", "({0} == -inf)"))
    return w.map(" + ".join(term for name, term in signs if node.get(name, 1)) or "0", node[0], dtype=BOOL)


@rule("Sum", "Mean", "Max", "Min")
def combine(w: Writer, node: Node) -> Tensor:
    form = "{} + {}" if node.op_type in ("Sum", "Mean") else f"{node.op_type.lower()}({{}}, {{}})"
    left = node.all
    while len(left) > 1:
        some, left = left[:MAX_OPERANDS], left[MAX_OPERANDS:]
        left.append(w.map(reduce(form.format, (f"{{{k}}}" for k in range(len(some)))), *some))
    return w.map(f"{{0}} / {len(node.inputs)}", left[0]) if node.op_type == "Mean" else left[0]


@rule("Clip")
def clip(w: Writer, node: Node) -> Tensor:
    term, tensors = "{0}", [node[0]]
    for place, name, limit in ((1, "min", "max"), (2, "max", "min")):
        if node.version < 11:
            term = f"{limit}({term}, {number(node.get(name, getattr(np.finfo(np.float32), name)))})"
        elif node.optional(place):
            term = f"{limit}({term}, {{{len(tensors)}}})"
            tensors.append(node[place])
    return w.map(term, *tensors)


@rule("Where")
def where(w: Writer, node: Node) -> Tensor:
    return w.map(SELECT, node[0], node[1], node[2], dtype=node[1].dtype)


def converted(w: Writer, x: Tensor, dtype: np.dtype[Any]) -> Tensor:
    if dtype == x.dtype:
        return x
    if dtype == BOOL:
        return w.map("({0} != 0)", x, dtype=dtype)
    if dtype.itemsize == 1 and widened_type(dtype) != dtype and not w.for_analysis:
        raise Error(f"hbltile reads {dtype.name}, but does not round to it")
    if is_real(widened_type(x.dtype)) and dtype.kind == "u":
        x = w.map("{0}", x, dtype=np.dtype(np.int64))
    return wrapped(w, "{0}", x, dtype=dtype)


@rule("Cast", "CastLike")
def cast(w: Writer, node: Node) -> Tensor:
    return converted(w, node[0], numpy_type(node.get("to")) if node.op_type == "Cast" else node[1].dtype)
