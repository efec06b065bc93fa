"""Operators whose subscripts come from data."""

from collections.abc import Sequence
from itertools import pairwise
from math import prod

import numpy as np

from .._errors import Error
from .node import Node, apply, rule
from .shapes import along, expanded, sliced
from .tensor import Affine, Array, Axis, Loop, Position, Tensor, axis_of, flat, plain_axes
from .writer import Writer, indices_for

INDEX = np.dtype(np.int64)
SCATTER_OPERATORS = {"none": "=", "add": "+=", "mul": "*=", "max": "max=", "min": "min="}


def index_array(w: Writer, places: Tensor, extent: int | None) -> Tensor:
    """A negative place counts from the end, if an extent is given. One that is still outside stays as it was, for the error to name it."""
    if extent is not None and (places.load is None or isinstance(places.source, str) or places.load().min() < 0):
        label, w.label = w.label, ""
        places = w.map(f"{{0}} + {extent} * ({{0}} < 0) * ({{0}} >= -{extent})", places, dtype=INDEX)
        w.label = label
    if isinstance(places.source, Array):
        w.index_arrays.add(places.source)
    return places


def place_in(places: Tensor, *positions: Position) -> Affine:
    return Affine({Loop(places.at(*positions), 0): 1})


def _loops(x: Tensor, stem: str, axes: Sequence[int] | None = None) -> list[Axis]:
    return [axis_of(f"{stem}{k}", x.parts(k)) for k in (range(x.rank) if axes is None else axes)]


def _progression(places: Tensor, extent: int) -> tuple[int, int, int] | None:
    """Its start, count and step."""
    if places.load is None or not places.size:
        return None
    listed = (places.load() if places.extents is None else places.extents).ravel().tolist()
    if min(listed) < -extent or max(listed) >= extent:
        raise Error(f"an index of it is outside an axis of extent {extent}")
    listed = [place + extent if place < 0 else place for place in listed]
    step = listed[1] - listed[0] if len(listed) > 1 else 1
    return (listed[0], len(listed), step) if step and all(b - a == step for a, b in pairwise(listed)) else None


def gathered(w: Writer, x: Tensor, places: Tensor, axis: int) -> Tensor:
    shape = [*x.shape[:axis], *places.shape, *x.shape[axis + 1 :]]
    if not prod(shape):
        return w.new(plain_axes(shape), x.dtype)
    if (run := _progression(places, x.shape[axis])) is not None:
        return w.reshaped(sliced(w, x, axis, *run), shape)
    x, places = w.spanning(x, [axis]), index_array(w, places, x.shape[axis])
    outer, picks, inner = _loops(x, "i", range(axis)), _loops(places, "n"), _loops(x, "i", range(axis + 1, x.rank))
    return w.define([*outer, *picks, *inner], x.dtype, x.at(*outer, place_in(places, *picks), *inner))


@rule("Gather")
def gather(w: Writer, node: Node) -> Tensor:
    return gathered(w, node[0], node[1], node[0].axis(node.get("axis", 0)))


def _elements(w: Writer, x: Tensor, places: Tensor, axis: int) -> tuple[list[Axis], list[Position]]:
    """The loops over the places, and where each points in x, whose axes have one part."""
    if places.rank != x.rank or any(n > m for k, (n, m) in enumerate(zip(places.shape, x.shape)) if k != axis):
        raise Error(f"indices of shape {places.shape} do not fit a tensor of shape {x.shape}")
    places = index_array(w, places, x.shape[axis])
    axes = _loops(places, "i")
    return axes, [place_in(places, *axes) if k == axis else flat(axes[k]) for k in range(x.rank)]


def _tuples(w: Writer, x: Tensor, places: Tensor, batch: int) -> tuple[list[Axis], list[Position]]:
    """Likewise, where the last axis of the places lists the coordinates of a slice."""
    depth = places.shape[-1]
    if batch + depth > x.rank or places.shape[:batch] != x.shape[:batch]:
        raise Error(f"indices of shape {places.shape} do not fit a tensor of shape {x.shape}")
    columns = [index_array(w, places.picked(places.rank - 1, k), x.shape[batch + k]) for k in range(depth)]
    picks, inner = _loops(places, "n", range(places.rank - 1)), _loops(x, "i", range(batch + depth, x.rank))
    return [*picks, *inner], [*map(flat, picks[:batch]), *(place_in(column, *picks) for column in columns), *inner]


@rule("GatherElements")
def gather_elements(w: Writer, node: Node) -> Tensor:
    axis = node[0].axis(node.get("axis", 0))
    x = w.spanning(w.plain(node[0], *range(node[0].rank)), [axis])
    axes, positions = _elements(w, x, node[1], axis)
    return w.define(axes, x.dtype, x.at(*positions))


@rule("GatherND")
def gather_slices(w: Writer, node: Node) -> Tensor:
    batch = node.get("batch_dims", 0)
    x = w.spanning(node[0], range(min(batch + node[1].shape[-1], node[0].rank)))
    axes, positions = _tuples(w, x, node[1], batch)
    return w.define(axes, x.dtype, x.at(*positions))


@rule("Scatter", "ScatterElements", "ScatterND")
def scatter(w: Writer, node: Node) -> Tensor:
    if (reduction := node.get("reduction", "none")) not in SCATTER_OPERATORS:
        raise Error(f"its reduction is {reduction!r}")
    if not node[2].size:
        return node[0]
    x = w.stored(node[0], range(node[0].rank), keeps_units=True)
    x, updates = w.spanning(x, []), w.plain(node[2], *range(node[2].rank))
    if node.op_type == "ScatterND":
        axes, positions = _tuples(w, x, node[1], 0)
    else:
        axes, positions = _elements(w, x, node[1], x.axis(node.get("axis", 0)))
    loops = [loop for axis in axes for loop in axis]
    if (operator := SCATTER_OPERATORS[reduction]) != "=":
        w.assign(x, positions, updates.at(*axes), loops, operator)
        return x

    # Points that land on one element would add up. Exporters rely on one of them winning, so the last does.
    last = w.spanning(w.stored(expanded(w.constant(np.array(-1)), x.shape), range(x.rank), keeps_units=True), [])
    number = f"value({flat(loops)})"
    w.assign(last, positions, number, loops, "max=")
    w.assign(x, positions, f"when(({last.at(*positions)} == {number}), {updates.at(*axes)})", loops)
    return x


def counted(w: Writer, x: Tensor, axis: int) -> Tensor:
    """The places along an axis, such that they broadcast with x."""
    (own,) = plain_axes([x.shape[axis]])
    return along(w, w.define([own], INDEX, f"value({flat(own)})"), axis, x.rank)


@rule("ReverseSequence")
def reverse_sequence(w: Writer, node: Node) -> list[Tensor]:
    x, axis = node[0], node.get("time_axis", 0)
    lengths = along(w, node[1], node.get("batch_axis", 1), x.rank)
    places = w.map("{0} + ({0} < {1}) * ({1} - 1 - 2 * {0})", counted(w, x, axis), lengths)
    return apply(w, "GatherElements", [x, expanded(places, x.shape)], axis=axis)


@rule("TensorScatter")
def update_cache(w: Writer, node: Node) -> list[Tensor]:
    cache, update, axis = node[0], node[1], node[0].axis(node.get("axis", -2))
    places = counted(w, update, axis)
    if node.optional(2):
        places = w.map("{0} + {1}", places, along(w, node[2], 0, cache.rank))
    if node.get("mode") == "circular":
        places = w.map(f"{{0}} % {cache.shape[axis]}", places)
    return apply(w, "ScatterElements", [cache, expanded(places, update.shape), update], axis=axis)


@rule("OneHot")
def one_hot(w: Writer, node: Node) -> Tensor:
    x, depth, values = node[0], int(node.required(1)[0]), w.reshaped(node[2], [2])
    axis = x.axis(node.get("axis", -1), 1)
    x = w.reshaped(x, [*x.shape[:axis], 1, *x.shape[axis:]])
    classes = counted(w, expanded(x, [depth if k == axis else 1 for k in range(x.rank)]), axis)
    hit = f"((floor({{0}}) == {{1}}) + (floor({{0}}) == {{1}} - {depth}))"
    term = f"when({hit}, {{3}}) + when(({hit} == 0), {{2}})"
    return w.map(term, x, classes, values.picked(0, 0), values.picked(0, 1), dtype=values.dtype)


def interpolated(w: Writer, x: Tensor, axis: int, places: Tensor, weights: Tensor) -> Tensor:
    """Each new element along the axis is a weighted sum of those at a row of places."""
    x, places = w.spanning(x, [axis]), index_array(w, places, x.shape[axis])
    cell, tap = axis_of("p", places.shape[:1]), axis_of("r", places.shape[1:])
    axes = [cell if k == axis else axis_of(index, x.parts(k)) for k, index in enumerate(indices_for(x.rank))]
    read = x.at(*axes[:axis], place_in(places, cell, tap), *axes[axis + 1 :])
    return w.define(axes, x.dtype, f"{weights.at(cell, tap)} * {read}", tap)
