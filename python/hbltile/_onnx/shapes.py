"""Operators that rearrange elements. Most give a view, and write no statement."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, zip_longest
from math import ceil, prod

import numpy as np

from .._errors import Error
from .elementwise import BOOL, numpy_type
from .node import Node, rule
from .tensor import Loop, Position, Tensor, axis_of, filled, flat, is_real, number, plain_axes
from .tracing import varies
from .writer import Writer, indices_for

MAX_LISTED = 1 << 20  # elements of a Range that is made before the run


def sliced(w: Writer, x: Tensor, axis: int, start: int, count: int, step: int = 1) -> Tensor:
    if (start, count, step) == (0, x.shape[axis], 1):
        return x
    new = axis_of("", [count])
    if count > 1:
        x = w.plain(x, axis)
    position: Position = flat(new) * step + start if count > 1 else start
    return x.view([*x.axes[:axis], new, *x.axes[axis + 1 :]], [*x.axes[:axis], position, *x.axes[axis + 1 :]])


def flipped(w: Writer, x: Tensor, axis: int) -> Tensor:
    return sliced(w, x, axis, x.shape[axis] - 1, x.shape[axis], -1)


def joined(w: Writer, pieces: Sequence[Tensor], axis: int) -> Tensor:
    shapes = [list(x.shape) for x in pieces]
    if any(shape[:axis] + shape[axis + 1 :] != shapes[0][:axis] + shapes[0][axis + 1 :] for shape in shapes):
        raise Error(f"the shapes {' and '.join(str(x.shape) for x in pieces)} cannot be joined along axis {axis}")
    pieces = [x for x in pieces if x.shape[axis]] or pieces[:1]
    if len(pieces) == 1:
        return pieces[0]
    shapes[0][axis] = sum(x.shape[axis] for x in pieces)
    made, start = w.new(plain_axes(shapes[0]), pieces[0].dtype), 0
    for x in pieces:
        w.copy(x, sliced(w, made, axis, start, x.shape[axis]))
        start += x.shape[axis]
    return made


def expanded(x: Tensor, shape: Sequence[int]) -> Tensor:
    pairs = list(zip_longest(x.shape[::-1], shape[::-1], fillvalue=1))[::-1]
    if any(new < 0 or (old != new and 1 not in (old, new)) for old, new in pairs):
        raise Error(f"a tensor of shape {x.shape} cannot be broadcast to {tuple(shape)}")
    full = [new if old == 1 else old for old, new in pairs]
    added = len(full) - x.rank
    axes = [
        x.axes[k - added] if k >= added and x.shape[k - added] == extent else [Loop("", extent)]
        for k, extent in enumerate(full)
    ]
    return x.view(axes, axes[added:])


def repeated(x: Tensor, axis: int, count: int, each: bool) -> Tensor:
    """The whole axis so many times, or each of its elements."""
    loops = [*x.axes[axis], Loop("", count)] if each else [Loop("", count), *x.axes[axis]]
    loops = [loop for loop in loops if loop.extent != 1] if count * x.shape[axis] else [Loop("", 0)]
    return x.view([*x.axes[:axis], loops or x.axes[axis], *x.axes[axis + 1 :]], x.axes)


def along(w: Writer, x: Tensor, axis: int, rank: int) -> Tensor:
    """A vector, or one number, such that it broadcasts along an axis of a tensor of this rank."""
    return w.reshaped(x, [x.size, *[1] * (rank - 1 - axis)] if x.size > 1 else [])


@rule("Identity")
def identity(w: Writer, node: Node) -> Tensor:
    return node.optional(0) or node[0]  # it may be a sequence


@rule("Dropout")
def dropout(w: Writer, node: Node) -> list[Tensor]:
    if any(node.numbers(2) or []) and any(node.numbers(1) or [0.5]):
        raise Error("in training mode it draws random numbers")
    return [node[0], filled(node[0].shape, True, BOOL)]


@rule("Constant")
def constant(w: Writer, node: Node) -> Tensor:
    ((name, value),) = node.attributes.items()
    types = {"value_float": np.float32, "value_floats": np.float32, "value_int": np.int64, "value_ints": np.int64}
    return value if isinstance(value, Tensor) else w.constant(np.array(value, types.get(name, object)), w.stem)


@rule("Shape", "Size")
def shape(w: Writer, node: Node) -> Tensor:
    extents = node[0].shape[node.get("start") : node.get("end")]
    return w.integers(np.array(extents if node.op_type == "Shape" else node[0].size, object), np.dtype(np.int64))


@rule("ConstantOfShape")
def constant_of_shape(w: Writer, node: Node) -> Tensor:
    value = node.get("value").load() if "value" in node.attributes else np.zeros(1, np.float32)
    extents = node.required(0)
    x = expanded(w.constant(value.reshape(())), extents)
    return replace(x, load=filled(extents, value.flat[0], value.dtype).load)


@rule("Range")
def arange(w: Writer, node: Node) -> Tensor:
    ((start,), (limit,), (step,)), dtype = map(node.required, range(3)), node[0].dtype
    count = max(ceil((limit - start) / step) if is_real(dtype) else -((start - limit) // step), 0)
    if varies([start, count, step]) or count > MAX_LISTED:
        (axis,) = plain_axes([count])
        term = f"value({flat(axis)})" if not is_real(dtype) else f"f64(value({flat(axis)}))"
        return w.define([axis], dtype, f"{number(start)} + {number(step)} * {term}")
    return w.constant((start + step * np.arange(count)).astype(dtype), w.stem)


@rule("EyeLike")
def eye_like(w: Writer, node: Node) -> Tensor:
    rows, columns = axes = plain_axes(node[0].shape)
    dtype = numpy_type(node.get("dtype")) if "dtype" in node.attributes else node[0].dtype
    return w.define(axes, dtype, f"(value({flat(rows) + node.get('k', 0)}) == value({flat(columns)}))")


@rule("Trilu")
def triangle(w: Writer, node: Node) -> Tensor:
    x, (shift,) = node[0], node.numbers(1) or [0]
    axes = [axis_of(index, x.parts(k)) for k, index in enumerate(indices_for(x.rank))]
    shift = min(max(shift, -x.shape[-2]), x.shape[-1])
    test = f"(value({flat(axes[-1])}) {'>=' if node.get('upper', 1) else '<='} value({flat(axes[-2]) + shift}))"
    return w.define(axes, x.dtype, f"when({test}, {x.at(*axes)})")


@rule("Reshape")
def reshape(w: Writer, node: Node) -> Tensor:
    x, extents = node[0], node.required(1, "shape")
    if not node.get("allowzero"):
        extents = [extent or x.shape[axis] for axis, extent in enumerate(extents)]
    if extents.count(-1) == 1 and prod(extents):
        extents[extents.index(-1)] = x.size // -prod(extents)
    return w.reshaped(x, extents)


@rule("Flatten")
def flatten(w: Writer, node: Node) -> Tensor:
    extents, axis = node[0].shape, node.get("axis", 1)
    return w.reshaped(node[0], [prod(extents[:axis]), prod(extents[axis:])])


@rule("Squeeze")
def squeeze(w: Writer, node: Node) -> Tensor:
    x, given = node[0], node.numbers(1, "axes")
    axes = {k for k, extent in enumerate(x.shape) if extent == 1} if given is None else set(map(x.axis, given))
    return w.reshaped(x, [extent for k, extent in enumerate(x.shape) if k not in axes])


@rule("Unsqueeze")
def unsqueeze(w: Writer, node: Node) -> Tensor:
    x, given = node[0], node.required(1, "axes")
    extents = list(x.shape)
    for axis in sorted(x.axis(k, len(given)) for k in given):
        extents.insert(axis, 1)
    return w.reshaped(x, extents)


@rule("Transpose")
def transpose(w: Writer, node: Node) -> Tensor:
    return node[0].transposed([node[0].axis(k) for k in node.get("perm", range(node[0].rank)[::-1])])


@rule("Expand")
def expand(w: Writer, node: Node) -> Tensor:
    return expanded(node[0], node.required(1))


@rule("Tile")
def tile(w: Writer, node: Node) -> Tensor:
    x = node[0]
    for axis, count in zip(range(x.rank), node.required(1), strict=True):
        x = repeated(x, axis, count, each=False)
    return x


def runs_of(node: Node) -> Iterator[tuple[int, int, int, int]]:
    """The axis, start, count and step of each cut that a Slice makes."""
    x, starts, ends = node[0], node.required(1, "starts"), node.required(2, "ends")
    axes, steps = node.numbers(3, "axes") or range(len(starts)), node.numbers(4) or [1] * len(starts)
    for axis, start, end, step in zip(map(x.axis, axes), starts, ends, steps, strict=True):
        extent, back = x.shape[axis], step < 0
        start, end = (place + extent if place < 0 else place for place in (start, end))
        start, end = min(max(start, 0), extent - back), min(max(end, -back), extent - back)
        yield axis, start, max(-((start - end) // step), 0), step


@rule("Slice")
def slice_(w: Writer, node: Node) -> Tensor:
    x = node[0]
    for run in runs_of(node):
        x = sliced(w, x, *run)
    return x


@rule("Split")
def split(w: Writer, node: Node) -> list[Tensor]:
    axis = node[0].axis(node.get("axis", 0))
    x, extent, count = w.plain(node[0], axis), node[0].shape[axis], len(node.outputs)
    share = -(-extent // count)
    lengths = node.numbers(1, "split") or [min(share, max(extent - k * share, 0)) for k in range(count)]
    if sum(lengths) != extent or any(length < 0 for length in lengths):
        raise Error(f"the lengths {lengths} do not add up to {extent}")
    return [sliced(w, x, axis, end - length, length) for end, length in zip(accumulate(lengths), lengths)]


@rule("Concat")
def concat(w: Writer, node: Node) -> Tensor:
    return joined(w, node.all, node[0].axis(node.get("axis", 1)))


@rule("DepthToSpace")
def depth_to_space(w: Writer, node: Node) -> Tensor:
    (n, c, p, q), b = node[0].shape, node.get("blocksize")
    if node.get("mode", "DCR") == "DCR":
        x = w.reshaped(node[0], [n, b, b, c // b**2, p, q]).transposed([0, 3, 4, 1, 5, 2])
    else:
        x = w.reshaped(node[0], [n, c // b**2, b, b, p, q]).transposed([0, 1, 4, 2, 5, 3])
    return w.reshaped(x, [n, c // b**2, p * b, q * b])


@rule("SpaceToDepth")
def space_to_depth(w: Writer, node: Node) -> Tensor:
    (n, c, p, q), b = node[0].shape, node.get("blocksize")
    order = [0, 3, 5, 1, 2, 4] if node.get("mode", "DCR") == "DCR" else [0, 1, 3, 5, 2, 4]
    x = w.reshaped(node[0], [n, c, p // b, b, q // b, b]).transposed(order)
    return w.reshaped(x, [n, c * b**2, p // b, q // b])


def shifted(w: Writer, x: Tensor, pads: dict[int, tuple[int, int]], value: object) -> Tensor:
    """A copy with so many cells before and after each of these axes."""
    if not x.size:
        return filled([extent + sum(pads.get(k, ())) for k, extent in enumerate(x.shape)], value, x.dtype)
    x = w.spanning(x, list(pads), value)
    extents = {axis: [x.shape[axis] + sum(pad)] for axis, pad in pads.items()}
    axes = [axis_of(index, extents.get(k) or x.parts(k)) for k, index in enumerate(indices_for(x.rank))]
    cells: list[Position] = [flat(axis) + -pads[k][0] if k in pads else axis for k, axis in enumerate(axes)]
    return w.define(axes, x.dtype, x.at(*cells))


def _border(w: Writer, x: Tensor, axis: int, mode: str, before: int, after: int) -> Tensor:
    extent = x.shape[axis]
    if mode == "edge":
        ends = [repeated(sliced(w, x, axis, k, 1), axis, n, True) for k, n in ((0, before), (extent - 1, after))]
    elif mode not in ("reflect", "wrap"):
        raise Error(f"its mode is {mode!r}")
    elif max(before, after) > (most := extent - (mode == "reflect")):
        return _far_border(w, x, axis, mode, before, after, most)
    elif mode == "reflect":
        ends = [sliced(w, x, axis, before, before, -1), sliced(w, x, axis, extent - 2, after, -1)]
    else:
        ends = [sliced(w, x, axis, extent - before, before), sliced(w, x, axis, 0, after)]
    return joined(w, [ends[0], x, ends[1]], axis)


def _far_border(w: Writer, x: Tensor, axis: int, mode: str, before: int, after: int, most: int) -> Tensor:
    """One that goes round the tensor more than once."""
    if most < 1:
        return _border(w, x, axis, "edge", before, after)
    period = joined(w, [x, sliced(w, x, axis, most - 1, most - 1, -1)], axis) if mode == "reflect" else x
    length = period.shape[axis]
    start, total = -before % length, before + x.shape[axis] + after
    return sliced(w, repeated(period, axis, (start + total) // length + 1, False), axis, start, total)


@rule("Pad")
def pad(w: Writer, node: Node) -> Tensor:
    x, given, mode = node[0], node.required(1, "pads"), node.get("mode", "constant")
    axes = [x.axis(axis) for axis in node.numbers(3) or range(x.rank)]
    pads = {}
    for axis, before, after in zip(axes, given[: len(axes)], given[len(axes) :], strict=True):
        extent = x.shape[axis] + before + after
        x = sliced(w, x, axis, max(-before, 0), max(x.shape[axis] + min(before, 0) + min(after, 0), 0))
        if extent != x.shape[axis]:
            pads[axis] = (max(before, 0), extent - x.shape[axis] - max(before, 0))

    if mode != "constant":
        for axis, (before, after) in pads.items():
            x = _border(w, w.plain(x, axis), axis, mode, before, after)
        return x
    (value,) = node.numbers(2) or [node.get("value", 0)]
    return shifted(w, x, pads, value) if pads else x
