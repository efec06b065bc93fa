"""GridSample, and the Fourier transforms of short signals, as products with their matrices."""

import numpy as np

from .._errors import Error
from .indexing import INDEX, index_array, place_in
from .node import Node, rule
from .shapes import sliced
from .tensor import Position, Tensor, axis_of, flat
from .writer import Writer, reduction

MAX_TRANSFORM = 1 << 12  # points; its matrix has four times their square
TAPS = {"nearest": [0], "linear": [0, 1], "cubic": [-1, 0, 1, 2]}
# Of the distance; the cubic is Keys's, with a = -3/4.
WEIGHTS = {
    "nearest": "1",
    "linear": "1 - {0}",
    "cubic": "when(({0} <= 1), (1.25 * {0} - 2.25) * {0}^2 + 1) + when(({0} > 1), -0.75 * ({0} - 1) * ({0} - 2)^2)",
}


def _inside(w: Writer, node: Node, places: Tensor, extent: int) -> Tensor:
    """Reflections are about the outer cells' centres with `align_corners`, and else about their edges."""
    mode, term = node.get("padding_mode", "zeros"), "{0}"
    if mode == "zeros":
        return places
    if mode == "reflection" and extent > 1:
        low, span = (0, extent - 1) if node.get("align_corners") else (0.5, extent)
        term = f"{span} - abs(({{0}} + {low}) % (2 * {span}) - {span}) - {low}"
    return w.map(f"min(max({term}, 0), {extent - 1})", places)


@rule("GridSample")
def grid_sample(w: Writer, node: Node) -> Tensor:
    x, grid, mode = node[0], node[1], node.get("mode", "linear").removeprefix("bi")
    if grid.rank != x.rank or grid.shape[-1] != x.rank - 2 or grid.shape[0] != x.shape[0]:
        raise Error(f"a grid {grid.shape} does not fit an input {x.shape}")
    grid = w.stored(grid, range(grid.rank))
    x = w.spanning(w.plain(x, 0), range(2, x.rank), 0)
    n, *cells = (axis_of(f"i{k}", [extent]) for k, extent in enumerate(grid.shape[:-1]))
    offsets, real = w.constant(np.array(TAPS[mode], np.float32)), np.promote_types(grid.dtype, np.float32)

    positions: list[Position] = []
    factors, taps = [], []
    for axis, extent in enumerate(x.shape[2:]):  # the grid lists the last axis first
        term = f"({{0}} + 1) / 2 * {extent - 1}" if node.get("align_corners") else f"(({{0}} + 1) * {extent} - 1) / 2"
        exact = w.map(term, sliced(w, grid, grid.rank - 1, x.rank - 3 - axis, 1), dtype=real)
        near = exact if mode == "nearest" else w.map("floor({0}) + {1}", exact, offsets)
        places = w.map("round({0})", _inside(w, node, near, extent), dtype=INDEX)
        weights = w.map(WEIGHTS[mode], w.map("abs({0} - {1})", exact, near))

        taps += axis_of(f"r{axis}", [len(TAPS[mode])])
        positions.append(place_in(index_array(w, places, None), n, *cells, taps[-1:]))
        factors.append(weights.at(n, *cells, taps[-1:]))
    c = axis_of("c", x.parts(1))
    term = " * ".join([x.at(n, c, *positions), *factors])
    return w.define([n, c, *cells], x.dtype, reduction("sum", taps, term), taps)


def _transformed(w: Writer, x: Tensor, axis: int, length: int, is_inverse: bool, is_onesided: bool) -> Tensor:
    """The last axis of x has its real part, and its imaginary part if there is one."""
    if not 0 < length <= MAX_TRANSFORM:
        raise Error(f"its length is {length}, and hbltile transforms from 1 to {MAX_TRANSFORM} points")
    half = length // 2 + 1
    read, made = (half, length) if is_inverse and is_onesided else (length, half if is_onesided else length)
    x = sliced(w, x, axis, 0, read := int(min(read, x.shape[axis])))
    turns = np.outer(np.arange(made), np.arange(read)) % length / length
    matrix = np.exp(2j * np.pi * turns) / length if is_inverse else np.exp(-2j * np.pi * turns)

    parts = np.array([[matrix.real, -matrix.imag], [matrix.imag, matrix.real]])[:, : x.shape[-1]]
    if is_inverse and is_onesided:  # each frequency stands for its mirror image too, and the result is real
        parts = parts[:1] * np.where(2 * np.arange(read) % length, 2, 1)
    indices = [f"i{k}" for k in range(x.rank - 1)]
    own, result = ([*indices[:axis], point, *indices[axis + 1 :], part] for point, part in zip("nk", "ba"))
    return w.compute("{0} * {1}", [(x, own), (w.constant(parts.astype(x.dtype)), "abkn")], result)


@rule("DFT")
def fourier(w: Writer, node: Node) -> Tensor:
    x, is_inverse, is_onesided = node[0], node.get("inverse"), node.get("onesided")
    axis = x.axis(node.get("axis", 1) if node.version < 20 else (node.numbers(2) or [-2])[0])
    (length,) = node.numbers(1) or [2 * (x.shape[axis] - 1) if is_inverse and is_onesided else x.shape[axis]]
    return _transformed(w, x, axis, int(length), is_inverse, is_onesided)


@rule("STFT")
def short_time_fourier(w: Writer, node: Node) -> Tensor:
    x, (step,), window = node[0], node.required(1), node.optional(2)
    x = w.plain(w.reshaped(x, [*x.shape, 1]) if x.rank == 2 else x, 1)
    (length,) = node.numbers(3) or [window.size if window else x.shape[1]]
    if step < 1 or length > x.shape[1]:
        raise Error(f"frames of {length}, {step} apart, do not fit a signal of {x.shape[1]}")
    frame, point = axis_of("", [(x.shape[1] - length) // step + 1]), axis_of("", [length])
    x = x.view([x.axes[0], frame, point, x.axes[2]], [x.axes[0], flat(frame) * step + flat(point), x.axes[2]])
    x = w.map("{0} * {1}", x, w.reshaped(window, [length, 1])) if window else x
    return _transformed(w, x, 2, int(length), False, node.get("onesided", 1))
