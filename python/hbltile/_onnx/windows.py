"""Convolutions and pools."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from math import prod
from typing import Any

import numpy as np

from .._errors import Error
from .indexing import INDEX
from .node import Node, rule
from .shapes import along
from .tensor import Affine, Loop, Tensor, axis_of, flat, number, plain_axes
from .writer import Writer, lowest, reduction


@dataclass(frozen=True)
class Window:
    """Along one axis, a tap at a place meets the cell stride*place + dilation*tap - the pad before."""

    place: list[Loop]
    tap: list[Loop]
    stride: int
    dilation: int
    pads: tuple[int, int]

    @property
    def width(self) -> int:
        return self.dilation * (self.tap[0].extent - 1) + 1

    @property
    def cell(self) -> Affine:
        return flat(self.place) * self.stride + flat(self.tap) * self.dilation + -self.pads[0]

    def reach(self, places: int) -> int:
        return self.stride * (places - 1) + self.width

    def leaves(self, length: int) -> bool:
        return self.pads[0] > 0 or self.reach(self.place[0].extent) - self.pads[0] > length

    def over(self, places: int, pads: tuple[int, int]) -> "Window":
        return replace(self, place=axis_of(self.place[0].name, [places]), pads=pads)

    def taps_within(self, low: int, high: int) -> Any:
        """At each place, how many meet a cell from `low` to before `high`."""
        starts = self.stride * np.arange(int(self.place[0].extent)) - int(self.pads[0])
        cells = starts[:, None] + self.dilation * np.arange(self.tap[0].extent)
        return ((cells >= int(low)) & (cells < int(high))).sum(1)


def _windows(node: Node, taps: Sequence[int]) -> list[Window]:
    count = len(taps)
    strides, dilations = (node.get(name) or [1] * count for name in ("strides", "dilations"))
    pads = node.get("pads") or [0] * 2 * count
    if (len(strides), len(dilations), len(pads)) != (count, count, 2 * count) or min(*strides, *dilations, *taps) < 1:
        raise Error(f"its kernel, strides, dilations or pads do not fit {count} axes")
    places, names = (list(x[-count:]) if count <= 3 else [f"{x[1]}{n}" for n in range(count)] for x in ("opq", "trs"))
    return [
        Window(
            axis_of(places[k], [1]), axis_of(names[k], [taps[k]]), strides[k], dilations[k], (pads[k], pads[count + k])
        )
        for k in range(count)
    ]


def _halves(total: int, mode: str) -> tuple[int, int]:
    """An odd cell goes to the end that the mode names."""
    less, more = total // 2, total - total // 2
    return (less, more) if mode == "SAME_UPPER" else (more, less)


def _pads(window: Window, mode: str, total_if_same: int) -> tuple[int, int]:
    if mode in ("SAME_UPPER", "SAME_LOWER"):
        return _halves(total_if_same, mode)
    if mode not in ("", "NOTSET", "VALID"):
        raise Error(f"auto_pad is {mode!r}")
    return (0, 0) if mode == "VALID" else window.pads


def _sliding(w: Writer, node: Node, x: Tensor, taps: Sequence[int], pad: Any) -> tuple[Tensor, list[Window]]:
    """The windows over the last axes of x, and x as they can read it."""
    windows, first = [], x.rank - len(taps)
    for window, length in zip(_windows(node, taps), x.shape[first:]):
        same = max(window.reach((length - 1) // window.stride + 1) - length, 0)
        before, after = _pads(window, node.get("auto_pad", ""), same)
        spare = length + before + after - window.width
        places = -(-spare // window.stride) + 1 if node.get("ceil_mode") else spare // window.stride + 1
        places -= bool(node.get("ceil_mode")) and (places - 1) * window.stride >= length + before
        if places < 1:
            raise Error(f"its window of {window.width} is longer than the padded input, of {length + before + after}")
        windows.append(window.over(places, (before, after)))

    x = w.plain(x, *range(first, x.rank))
    outside = [axis for axis, window in enumerate(windows, first) if window.leaves(x.shape[axis])]
    return w.spanning(x, outside, pad) if outside and x.size else x, windows


def _in_groups(w: Writer, node: Node, x: Tensor, filters: Tensor, transposed: bool) -> tuple[Tensor, Tensor]:
    """Both with an axis for the groups."""
    groups, (image, weights) = node.get("group", 1), (x.shape, filters.shape)
    fits = len(weights) == len(image) > 2 and groups >= 1 and weights[0] % groups == 0
    if not fits or image[1] != (weights[0] if transposed else weights[1] * groups):
        raise Error(f"an input {image} and weights {weights} do not fit {groups} group(s)")
    filters = w.reshaped(filters, [groups, weights[0] // groups, *weights[1:]])
    split = w.reshaped(x, [image[0], groups, image[1] // groups, *image[2:]])
    return split, w.plain(filters, *range(3, filters.rank))


def _channel_loops(w: Writer, x: Tensor, filters: Tensor, order: str) -> tuple[Tensor, Tensor, dict[str, list[Loop]]]:
    image, taps = ([f"{stem}{k}" for k in range(x.rank - 3)] for stem in "pr")
    (x, filters), loops = w.align([(x, [*"ngc", *image]), (filters, [*order, *taps])])
    return x, filters, loops


def _merged(w: Writer, y: Tensor) -> Tensor:
    return w.reshaped(y, [y.shape[0], y.shape[1] * y.shape[2], *y.shape[3:]])


def convolved(w: Writer, node: Node, x: Tensor, filters: Tensor, dtype: np.dtype[Any]) -> Tensor:
    x, filters, loops = _channel_loops(w, *_in_groups(w, node, x, filters, transposed=False), "gkc")
    x, windows = _sliding(w, node, x, filters.shape[3:], 0)
    n, g, k, c = (loops[index] for index in "ngkc")
    term = f"{x.at(n, g, c, *(each.cell for each in windows))} * {filters.at(g, k, c, *(each.tap for each in windows))}"
    summed = [*c, *(each.tap[0] for each in windows)]

    channels = [loop for loop in (*g, *k) if loop.extent != 1] or k
    return w.define([n, channels, *(each.place for each in windows)], dtype, reduction("sum", summed, term), summed)


def with_bias(w: Writer, y: Tensor, bias: Tensor | None) -> Tensor:
    return w.map("{0} + {1}", y, along(w, bias, 1, y.rank)) if bias else y


@rule("Conv")
def conv(w: Writer, node: Node) -> Tensor:
    return with_bias(w, convolved(w, node, node[0], node[1], node[0].dtype), node.optional(2))


@rule("ConvTranspose")
def conv_transpose(w: Writer, node: Node) -> Tensor:
    """The pads crop the output."""
    x, filters, loops = _channel_loops(w, *_in_groups(w, node, node[0], node[1], transposed=True), "gck")
    x, count = w.plain(x, *range(3, x.rank)), x.rank - 3
    extras, wanted = node.get("output_padding") or [0] * count, node.get("output_shape")
    if len(extras) != count or (wanted and len(wanted) != count):
        raise Error(f"its output_padding or output_shape does not fit {count} axes")

    mode, windows, image = node.get("auto_pad", ""), [], []
    for axis, (window, places) in enumerate(zip(_windows(node, filters.shape[3:]), x.shape[3:])):
        full = window.reach(places) + extras[axis]
        if wanted:  # one that is longer than the full output extends it at its end
            before, length = _halves(max(full - wanted[axis], 0), mode)[0], wanted[axis]
        else:
            before, after = _pads(window, mode, max(full - places * window.stride, 0))
            length = full - before - after
        if length < 1:
            raise Error(f"nothing is left of its output of {full}")
        windows.append(window.over(places, (before, 0)))
        image.append(axis_of("", [length]))

    n, g, k, c = (loops[index] for index in "ngkc")
    y = w.new([n, g, k, *image], x.dtype, keeps_units=any(axis[0].extent == 1 for axis in image))
    if y.size and any(window.leaves(axis[0].extent) for window, axis in zip(windows, image)):
        w.spanning(y, [], 0)
    cells, taps = [each.place for each in windows], [each.tap for each in windows]
    term = reduction("sum", c, f"{x.at(n, g, c, *cells)} * {filters.at(g, c, k, *taps)}")
    every = [loop for axis in (n, g, k, c, *cells, *taps) for loop in axis]
    w.assign(y, [n, g, k, *(each.cell for each in windows)], term, every)
    return with_bias(w, _merged(w, y), node.optional(2))


@rule("Col2Im")
def columns_to_image(w: Writer, node: Node) -> Tensor:
    x, image, taps = node[0], node.required(1), node.required(2)
    y = w.new(plain_axes([x.shape[0], x.shape[1] // prod(taps), *image]), x.dtype, keeps_units=True)
    y, windows = _sliding(w, node, y, taps, 0)
    x = w.reshaped(x, [*y.shape[:2], *taps, *(each.place[0].extent for each in windows)])
    x, (n, c) = w.plain(x, *range(x.rank)), plain_axes(y.shape[:2])
    axes = [n, c, *(each.tap for each in windows), *(each.place for each in windows)]
    w.assign(y, [n, c, *(each.cell for each in windows)], x.at(*axes), (axis[0] for axis in axes))
    return y


def _places_of_maxima(w: Writer, node: Node, cell: str, most: str, axes: list[list[Loop]]) -> Tensor:
    """In the whole input. Each is the least number of a cell, once those that are not the maximum are put past the end."""
    x, cells = node[0], plain_axes(node[0].shape)
    if node.get("storage_order"):
        raise Error("it numbers its cells by columns")
    numbers = w.define(cells, INDEX, f"value({flat([axis[0] for axis in cells])})")
    numbers, windows = _sliding(w, node, numbers, node.get("kernel_shape"), x.size)
    term = f"f64({numbers.at(*axes[:2], *(each.cell for each in windows))})"
    term += f" + {x.size} * ({cell} != {most}) * ({cell} == {cell})"
    taps = [each.tap[0] for each in windows]
    return w.define(axes, INDEX, reduction("min", taps, term), taps)


@rule("MaxPool", "AveragePool", "LpPool")
def pool(w: Writer, node: Node) -> Tensor | list[Tensor]:
    taps, p, dtype = node.get("kernel_shape"), number(node.get("p", 2)), node[0].dtype
    if len(taps) != node[0].rank - 2:
        raise Error(f"its kernel does not fit an input {node[0].shape}")
    x, windows = _sliding(w, node, node[0], taps, lowest(dtype) if node.op_type == "MaxPool" else 0)
    n, c, summed = axis_of("n", x.parts(0)), axis_of("c", x.parts(1)), [each.tap[0] for each in windows]
    axes, cell = [n, c, *(each.place for each in windows)], x.at(n, c, *(each.cell for each in windows))
    if node.op_type == "MaxPool":
        most = w.define(axes, dtype, reduction("max", summed, cell), summed)
        return [most, _places_of_maxima(w, node, cell, most.at(*axes), axes)] if node.wants(1) else most
    if node.op_type == "LpPool":
        return w.define(axes, dtype, f"{reduction('sum', summed, f'abs({cell})^{p}', False)}^(1 / {p})", summed)

    spans = [each.pads if node.get("count_include_pad") else (0, 0) for each in windows]
    counts = [each.taps_within(-a, length + b) for each, (a, b), length in zip(windows, spans, x.shape[2:])]
    table = reduce(np.multiply.outer, counts).astype(dtype)
    divisor = w.constant(table.ravel()[:1] if table.min() == table.max() else table)
    return w.map("{0} / {1}", w.define(axes, dtype, reduction("sum", summed, cell), summed), divisor)
