"""ONNX's products and convolutions as nests. The rules are those of ONNX's operator schemas."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ._errors import Error
from ._subscripts import parse

Shape = tuple[int, ...]
Attributes = Mapping[str, Any]


@dataclass(frozen=True)
class Operand:
    shape: Shape
    subscripts: list[str]
    padded: bool = False


@dataclass(frozen=True)
class Product:
    extents: dict[str, int]
    output: list[str]
    operands: list[Operand]
    scale: float = 1


def _contraction(equation: str, shapes: list[Shape], scale: float = 1) -> Product:
    s = parse(equation, shapes, may_sum_batch=True)
    operands = [
        Operand(shape, [index if extent == s.extents[index] else "0" for index, extent in zip(indices, shape)])
        for indices, shape in zip(s.inputs, shapes)
    ]
    return Product(s.extents, s.output, operands, scale)


def einsum(shapes: list[Shape], attributes: Attributes) -> Product:
    return _contraction(attributes.get("equation", b"").decode(errors="replace"), shapes)


def matmul(shapes: list[Shape], attributes: Attributes) -> Product:
    """As numpy.matmul: a vector has no row or column."""
    row, column = ("i" if len(shapes[0]) > 1 else ""), ("j" if len(shapes[1]) > 1 else "")
    return _contraction(f"...{row}k,...k{column}->...{row}{column}", shapes)


def gemm(shapes: list[Shape], attributes: Attributes) -> Product:
    first, second = "ki" if attributes.get("transA") else "ik", "jk" if attributes.get("transB") else "kj"
    return _contraction(f"{first},{second}->ij", shapes, attributes.get("alpha", 1))


def _padding(mode: bytes, length: int, window: int, stride: int, given: tuple[int, int]) -> tuple[int, int]:
    """Before and after an axis. SAME leaves ceil(length / stride) outputs, and its odd cell goes to the named end."""
    if mode in (b"NOTSET", b""):
        return given
    if mode == b"VALID":
        return 0, 0
    if mode not in (b"SAME_UPPER", b"SAME_LOWER"):
        raise Error(f"auto_pad is {mode!r}")
    total = max((length - 1) // stride * stride + window - length, 0)
    less, more = total // 2, total - total // 2
    return (less, more) if mode == b"SAME_UPPER" else (more, less)


def _times(factor: int, index: str) -> str:
    return index if factor == 1 else f"{factor}*{index}"


def conv(shapes: list[Shape], attributes: Attributes) -> Product:
    """Groups get an axis of their own, which leaves each array's memory as it is."""
    image, weights = shapes
    axes, groups = len(image) - 2, attributes.get("group", 1)
    if axes < 1 or len(weights) != len(image) or groups < 1 or image[1] != weights[1] * groups or weights[0] % groups:
        raise Error(f"an input {image} and weights {weights} do not fit {groups} group(s)")
    strides, dilations = (attributes.get(name) or [1] * axes for name in ("strides", "dilations"))
    pads = attributes.get("pads") or [0] * 2 * axes
    if (len(strides), len(dilations), len(pads)) != (axes, axes, 2 * axes) or min(strides + dilations) < 1:
        raise Error(f"its strides, dilations or pads do not fit {axes} axes")
    places, taps = (
        list(letters[-axes:]) if axes <= 3 else [f"{letters[1]}{x}" for x in range(axes)] for letters in ("opq", "trs")
    )
    extents = {"n": image[0], "g": groups, "k": weights[0] // groups, "c": weights[1]}
    reads, padded = [], False
    for axis, (place, tap) in enumerate(zip(places, taps)):
        length, window = image[2 + axis], dilations[axis] * (weights[2 + axis] - 1) + 1
        before, after = _padding(
            attributes.get("auto_pad", b""), length, window, strides[axis], (pads[axis], pads[axes + axis])
        )
        if length + before + after < window:
            raise Error(f"its window of {window} is longer than the padded input, of {length + before + after}")
        extents[place], extents[tap] = (length + before + after - window) // strides[axis] + 1, weights[2 + axis]
        reads.append(f"{_times(strides[axis], place)}+{_times(dilations[axis], tap)}" + f"{-before:+}" * bool(before))
        padded |= before > 0 or after > 0
    group = ["g"] if groups > 1 else []
    channels, filters = ["n", *group, "c"], [*group, "k", "c", *taps]
    operands = [
        Operand((*(extents[index] for index in channels), *image[2:]), channels + reads, padded),
        Operand(tuple(extents[index] for index in filters), filters),
    ]
    used = {index: extent for index, extent in extents.items() if group or index != "g"}
    return Product(used, ["n", *group, "k", *places], operands)


# Each operator's rule, and which of its inputs are the factors: None for all.
RULES: dict[str, tuple[Callable[[list[Shape], Attributes], Product], tuple[int, int] | None]] = {
    "Conv": (conv, (0, 1)),
    "ConvInteger": (conv, (0, 1)),
    "QLinearConv": (conv, (0, 3)),
    "Gemm": (gemm, (0, 1)),
    "MatMul": (matmul, (0, 1)),
    "MatMulInteger": (matmul, (0, 1)),
    "QLinearMatMul": (matmul, (0, 3)),
    "Einsum": (einsum, None),
}
