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
    output: Operand
    operands: list[Operand]
    scale: float = 1


def _whole(indices: list[str], extents: Mapping[str, int]) -> Operand:
    return Operand(tuple(extents[index] for index in indices), indices)


def _contraction(equation: str, shapes: list[Shape], scale: float = 1) -> Product:
    s = parse(equation, shapes, may_sum_batch=True)
    operands = [
        Operand(shape, [index if extent == s.extents[index] else "0" for index, extent in zip(indices, shape)])
        for indices, shape in zip(s.inputs, shapes)
    ]
    return Product(s.extents, _whole(s.output, s.extents), operands, scale)


def einsum(shapes: list[Shape], attributes: Attributes) -> Product:
    return _contraction(attributes.get("equation", b"").decode(errors="replace"), shapes)


def matmul(shapes: list[Shape], attributes: Attributes) -> Product:
    """As numpy.matmul: a vector has no row or column."""
    row, column = ("i" if len(shapes[0]) > 1 else ""), ("j" if len(shapes[1]) > 1 else "")
    return _contraction(f"...{row}k,...k{column}->...{row}{column}", shapes)


def gemm(shapes: list[Shape], attributes: Attributes) -> Product:
    first, second = "ki" if attributes.get("transA") else "ik", "jk" if attributes.get("transB") else "kj"
    return _contraction(f"{first},{second}->ij", shapes, attributes.get("alpha", 1))


@dataclass(frozen=True)
class Axis:
    """Along it, the tap `tap` at the place `place` meets the cell stride*place + dilation*tap - the pad before."""

    place: str
    tap: str
    taps: int
    stride: int
    dilation: int
    pads: tuple[int, int]

    @property
    def window(self) -> int:
        return self.dilation * (self.taps - 1) + 1

    def reach(self, places: int) -> int:
        return self.stride * (places - 1) + self.window

    def cell(self, before: int) -> str:
        terms = (x if n == 1 else f"{n}*{x}" for n, x in [(self.stride, self.place), (self.dilation, self.tap)])
        return "+".join(terms) + f"{-before:+}" * bool(before)


def _axes(taps: Shape, attributes: Attributes) -> list[Axis]:
    count = len(taps)
    strides, dilations = (attributes.get(name) or [1] * count for name in ("strides", "dilations"))
    pads = attributes.get("pads") or [0] * 2 * count
    if (len(strides), len(dilations), len(pads)) != (count, count, 2 * count) or min(strides + dilations) < 1:
        raise Error(f"its strides, dilations or pads do not fit {count} axes")
    places, names = (list(x[-count:]) if count <= 3 else [f"{x[1]}{n}" for n in range(count)] for x in ("opq", "trs"))
    return list(map(Axis, places, names, taps, strides, dilations, zip(pads, pads[count:])))


def _halves(total: int, mode: bytes) -> tuple[int, int]:
    """An odd cell goes to the end that the mode names."""
    less, more = total // 2, total - total // 2
    return (less, more) if mode == b"SAME_UPPER" else (more, less)


def _pads(axis: Axis, mode: bytes, total_if_same: int) -> tuple[int, int]:
    if mode in (b"SAME_UPPER", b"SAME_LOWER"):
        return _halves(total_if_same, mode)
    if mode not in (b"", b"NOTSET", b"VALID"):
        raise Error(f"auto_pad is {mode!r}")
    return (0, 0) if mode == b"VALID" else axis.pads


def _convolution(
    image: Shape, weights: Shape, attributes: Attributes, transposed: bool
) -> tuple[dict[str, int], list[str], list[Axis]]:
    """The channels' extents, the index of the groups if there are several, and the axes. Groups get an axis of their
    own, which leaves each array's memory as it is."""
    groups = attributes.get("group", 1)
    fits = len(weights) == len(image) > 2 and groups >= 1 and weights[0] % groups == 0
    if not fits or image[1] != (weights[0] if transposed else weights[1] * groups):
        raise Error(f"an input {image} and weights {weights} do not fit {groups} group(s)")
    group = ["g"] * (groups > 1)
    channels = dict(zip("ck" if transposed else "kc", (weights[0] // groups, weights[1])))
    return {"n": image[0], **{index: groups for index in group}, **channels}, group, _axes(weights[2:], attributes)


def conv(shapes: list[Shape], attributes: Attributes) -> Product:
    image, weights = shapes
    extents, group, axes = _convolution(image, weights, attributes, transposed=False)
    cells, padded = [], False
    for axis, length in zip(axes, image[2:]):
        same = max(axis.reach((length - 1) // axis.stride + 1) - length, 0)
        before, after = _pads(axis, attributes.get("auto_pad", b""), same)
        if length + before + after < axis.window:
            raise Error(f"its window of {axis.window} is longer than the padded input, of {length + before + after}")
        extents |= {axis.place: (length + before + after - axis.window) // axis.stride + 1, axis.tap: axis.taps}
        cells.append(axis.cell(before))
        padded |= before > 0 or after > 0
    channels = _whole(["n", *group, "c"], extents)
    read = Operand(channels.shape + image[2:], channels.subscripts + cells, padded)
    filters = _whole([*group, "k", "c", *(axis.tap for axis in axes)], extents)
    return Product(extents, _whole(["n", *group, "k", *(axis.place for axis in axes)], extents), [read, filters])


def conv_transpose(shapes: list[Shape], attributes: Attributes) -> Product:
    """The pads crop the output."""
    image, weights = shapes
    extents, group, axes = _convolution(image, weights, attributes, transposed=True)
    extras, wanted = attributes.get("output_padding") or [0] * len(axes), attributes.get("output_shape")
    if len(extras) != len(axes) or (wanted and len(wanted) != len(axes)):
        raise Error(f"its output_padding or output_shape does not fit {len(axes)} axes")
    mode, cells, lengths, cropped = attributes.get("auto_pad", b""), [], [], False
    for number, (axis, places) in enumerate(zip(axes, image[2:])):
        full = axis.reach(places) + extras[number]
        if wanted:  # one that is longer than the full output extends it at its end
            before, length = _halves(max(full - wanted[number], 0), mode)[0], wanted[number]
        else:
            before, after = _pads(axis, mode, max(full - places * axis.stride, 0))
            length = full - before - after
        if length < 1:
            raise Error(f"nothing is left of its output of {full}")
        extents |= {axis.place: places, axis.tap: axis.taps}
        cells.append(axis.cell(before))
        lengths.append(length)
        cropped |= before > 0 or before + length < axis.reach(places)
    channels = _whole(["n", *group, "k"], extents)
    read = _whole(["n", *group, "c", *(axis.place for axis in axes)], extents)
    filters = _whole([*group, "c", "k", *(axis.tap for axis in axes)], extents)
    return Product(extents, Operand((*channels.shape, *lengths), channels.subscripts + cells, cropped), [read, filters])


# Each operator's rule, and which of its inputs are the factors: None for all.
RULES: dict[str, tuple[Callable[[list[Shape], Attributes], Product], tuple[int, int] | None]] = {
    "Conv": (conv, (0, 1)),
    "ConvInteger": (conv, (0, 1)),
    "QLinearConv": (conv, (0, 3)),
    "ConvTranspose": (conv_transpose, (0, 1)),
    "Gemm": (gemm, (0, 1)),
    "MatMul": (matmul, (0, 1)),
    "MatMulInteger": (matmul, (0, 1)),
    "QLinearMatMul": (matmul, (0, 3)),
    "Einsum": (einsum, None),
}
