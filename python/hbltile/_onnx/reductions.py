"""Reductions, and the softmaxes and norms that are made of them."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from .._errors import Error
from .blocks import stepped
from .elementwise import BOOL, SELECT, converted
from .indexing import INDEX, counted
from .node import Node, apply, rule
from .shapes import along, flipped, shifted, sliced
from .tensor import Affine, Tensor, axis_of, filled, flat, is_real, number
from .writer import Writer, indices_for

# The term, how the terms combine, and what is then made of that.
REDUCTIONS = {
    "ReduceSum": ("{0}", "sum", "{}"),
    "ReduceProd": ("{0}", "prod", "{}"),
    "ReduceMax": ("{0}", "max", "{}"),
    "ReduceMin": ("{0}", "min", "{}"),
    "ReduceL1": ("abs({0})", "sum", "{}"),
    "ReduceL2": ("{0}^2", "sum", "sqrt({})"),
    "ReduceSumSquare": ("{0}^2", "sum", "{}"),
    "ReduceLogSum": ("{0}", "sum", "log({})"),
}


def _wide(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """For statistics."""
    return np.dtype(np.float32) if is_real(dtype) and dtype.itemsize < 4 else dtype


def mean(w: Writer, term: str, *tensors: Tensor, over: Sequence[int], then: str = "{}") -> Tensor:
    count = prod(tensors[0].shape[axis] for axis in over)
    return w.reduce(term, *tensors, over=over, then=then.format(f"{{}} / {count}"), dtype=_wide(tensors[0].dtype))


def _without(w: Writer, node: Node, x: Tensor, axes: Sequence[int]) -> Tensor:
    return x if node.get("keepdims", 1) else w.reshaped(x, [n for k, n in enumerate(x.shape) if k not in axes])


@rule(*REDUCTIONS, "ReduceMean", "ReduceLogSumExp")
def reduce(w: Writer, node: Node) -> Tensor:
    x = node[0]
    every = [] if node.get("noop_with_empty_axes") else range(x.rank)
    axes = sorted({x.axis(axis) for axis in node.numbers(1, "axes") or every})
    if node.op_type == "ReduceMean" and not is_real(x.dtype):
        count = filled([], prod(x.shape[axis] for axis in axes), INDEX)
        (made,) = apply(w, "Div", [w.reduce("{0}", x, over=axes, dtype=INDEX), count])
    elif node.op_type == "ReduceMean":
        made = mean(w, "{0}", x, over=axes)
    elif node.op_type == "ReduceLogSumExp":
        most = w.map("when((abs({0}) < inf), {0})", w.reduce("{0}", x, over=axes, kind="max"))
        made = w.map("log({0}) + {1}", w.reduce("exp({0} - {1})", x, most, over=axes, dtype=_wide(x.dtype)), most)
    else:
        term, kind, then = REDUCTIONS[node.op_type]
        made = w.reduce(term, x, over=axes, kind=kind, then=then)
    return _without(w, node, converted(w, made, x.dtype), axes)


@rule("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool")
def global_pool(w: Writer, node: Node) -> Tensor:
    x, axes, p = node[0], range(2, node[0].rank), number(node.get("p", 2))
    if node.op_type == "GlobalAveragePool":
        return converted(w, mean(w, "{0}", x, over=axes), x.dtype)
    if node.op_type == "GlobalMaxPool":
        return w.reduce("{0}", x, over=axes, kind="max")
    return w.reduce(f"abs({{0}})^{p}", x, over=axes, then=f"{{}}^(1 / {p})")


def _place_of_extreme(w: Writer, x: Tensor, axis: int, kind: str, last: bool) -> Tensor:
    extent = x.shape[axis]
    if not extent:
        raise Error("its axis is empty")
    if last:
        first = _place_of_extreme(w, flipped(w, x, axis), axis, kind, False)
        return w.map(f"{extent - 1} - {{0}}", first)
    x = w.spanning(x, [axis]) if len(x.axes[axis]) > 1 else x
    return w.reduce("{0}" if extent > 1 else "0", x, over=[axis], kind=kind, dtype=INDEX)


@rule("ArgMax", "ArgMin")
def place_of_extreme(w: Writer, node: Node) -> Tensor:
    axis = node[0].axis(node.get("axis", 0))
    made = _place_of_extreme(w, node[0], axis, node.op_type.lower(), node.get("select_last_index"))
    return _without(w, node, made, [axis])


@rule("TopK")
def top(w: Writer, node: Node) -> list[Tensor]:
    """Each of k steps takes the first extreme element that is still free. NaN counts as the largest, as in PyTorch."""
    x, axis = node[0], node[0].axis(node.get("axis", -1))
    (count,) = [node.get("k")] if "k" in node.attributes else node.required(1)
    if not 0 <= count <= x.shape[axis]:
        raise Error(f"it takes {count} of {x.shape[axis]} elements")
    if not count or not x.size:
        return [sliced(w, y, axis, 0, count) for y in (x, filled(x.shape, 0, INDEX))]

    kind, other = ("max", "min") if node.get("largest", 1) else ("min", "max")
    keys = w.map("when(({0} == {0}), {0}) + when(({0} != {0}), inf)", x) if is_real(x.dtype) else x
    worst, places = w.reduce("{0}", keys, over=[axis], kind=other), counted(w, x, axis)
    # Only this tells a NaN from an infinity.
    preference = w.map(f"2 {'+' if kind == 'max' else '-'} ({{0}} != {{0}})", x, dtype=np.dtype(np.int8))

    def step(time: Affine, states: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        best = w.reduce(SELECT, states[0], keys, worst, over=[axis], kind=kind, dtype=x.dtype)
        ranks = w.map("{0} * {1} * ({2} == {3})", preference, states[0], keys, best)
        place = _place_of_extreme(w, ranks, axis, "argmax", last=False)
        return [w.map("{0} * ({1} != {2})", states[0], places, place)], [place.picked(axis, 0)]

    _, (taken,) = stepped(w, count, [filled(x.shape, True, BOOL)], step)
    taken = taken.transposed([*range(1, axis + 1), 0, *range(axis + 1, x.rank)])
    return [*apply(w, "GatherElements", [x, taken], axis=axis), taken]


@rule("Softmax", "LogSoftmax", "Hardmax")
def softmax(w: Writer, node: Node) -> Tensor:
    x = node[0]
    axis = x.axis(node.get("axis", -1 if node.version >= 13 else 1))
    if node.version < 13:  # these take all the later axes as one
        x = w.reshaped(x, [*x.shape[:axis], prod(x.shape[axis:])])
    if node.op_type == "Hardmax":
        places = counted(w, x, axis)
        made = w.map("({0} == {1})", _place_of_extreme(w, x, axis, "argmax", False), places, dtype=x.dtype)
        return w.reshaped(made, node[0].shape)

    most = w.reduce("{0}", x, over=[axis], kind="max")
    if node.op_type == "Softmax":
        powers = w.map("exp({0} - {1})", x, most, dtype=_wide(x.dtype))
        return w.reshaped(
            w.map("{0} / {1}", powers, w.reduce("{0}", powers, over=[axis]), dtype=x.dtype), node[0].shape
        )

    # The largest term is 1. Kept apart, it leaves the digits of a chance that is near 1.
    ties = w.reduce("({0} == {1})", x, most, over=[axis], dtype=_wide(x.dtype))
    rest = w.reduce("when(({0} != {1}), exp({0} - {1}))", x, most, over=[axis], dtype=_wide(x.dtype))
    return w.reshaped(w.map("{0} - {1} - {2}", x, most, w.map("log1p({0} - 1 + {1})", ties, rest)), node[0].shape)


def _normalised(
    w: Writer, node: Node, x: Tensor, axes: Sequence[int], scale: Tensor, bias: Tensor | None
) -> list[Tensor]:
    """With its mean and the inverse of its deviation."""
    centre = mean(w, "{0}", x, over=axes)
    inverse = mean(
        w, "({0} - {1})^2", x, centre, over=axes, then=f"1 / sqrt({{}} + {number(node.get('epsilon', 1e-5))})"
    )
    operands = [x, centre, inverse, scale, *filter(None, [bias])]
    return [w.map("({0} - {1}) * {2} * {3}" + " + {4}" * bool(bias), *operands), centre, inverse]


@rule("LayerNormalization")
def layer_norm(w: Writer, node: Node) -> list[Tensor]:
    x = node[0]
    return _normalised(w, node, x, range(x.axis(node.get("axis", -1)), x.rank), node[1], node.optional(2))


@rule("InstanceNormalization", "GroupNormalization")
def group_norm(w: Writer, node: Node) -> Tensor:
    n, channels, *image = node[0].shape
    groups = node.get("num_groups", channels)
    x = w.reshaped(node[0], [n, groups, channels // groups, *image])
    scale, bias = (w.reshaped(node[k], [groups, node[k].size // groups, *[1] * len(image)]) for k in (1, 2))
    return w.reshaped(_normalised(w, node, x, range(2, x.rank), scale, bias)[0], node[0].shape)


@rule("BatchNormalization")
def batch_norm(w: Writer, node: Node) -> list[Tensor]:
    x, running = node[0], []
    scale, bias, centre, variance = (along(w, node[k], min(1, x.rank - 1), x.rank) for k in range(1, 5))
    if node.get("training_mode"):
        axes, keeps = [0, *range(2, x.rank)], number(node.get("momentum", 0.9))
        old, centre = (centre, variance), mean(w, "{0}", x, over=axes)
        variance = mean(w, "({0} - {1})^2", x, centre, over=axes)
        for pair in zip(old, (centre, variance)):
            running.append(w.reshaped(w.map(f"{{0}} * {keeps} + {{1}} * (1 - {keeps})", *pair), node[3].shape))
    factor = w.map(f"{{0}} / sqrt({{1}} + {number(node.get('epsilon', 1e-5))})", scale, variance)
    return [w.map("({0} - {1}) * {2} + {3}", x, centre, factor, bias), *running]


@rule("LpNormalization")
def lp_norm(w: Writer, node: Node) -> Tensor:
    term, _, then = REDUCTIONS[f"ReduceL{node.get('p', 2)}"]
    norm = w.reduce(term, node[0], over=[node[0].axis(node.get("axis", -1))], then=then)
    return w.map("when({1}, {0} / {1})", node[0], norm)


@rule("LRN")
def response_norm(w: Writer, node: Node) -> Tensor:
    x, size = w.spanning(node[0], [1], 0), node.get("size")
    axes, tap = [axis_of(index, x.parts(k)) for k, index in enumerate(indices_for(x.rank))], axis_of("r", [size])
    near = x.at(axes[0], flat(axes[1]) + flat(tap) + -((size - 1) // 2), *axes[2:])
    bias, alpha, beta = (number(node.get(*default)) for default in (("bias", 1), ("alpha", 1e-4), ("beta", 0.75)))
    return w.map(
        f"{{0}} / ({bias} + {alpha} / {size} * {{1}})^{beta}", x, w.define(axes, _wide(x.dtype), f"{near}^2", tap)
    )


@rule("CumSum", "CumProd")
def running(w: Writer, node: Node) -> Tensor:
    """Each step doubles the number of terms that an element has."""
    x, axis = node[0], node[0].axis(node.required(1)[0])
    extent, direction = x.shape[axis], -1 if node.get("reverse") else 1
    is_product = node.op_type == "CumProd"

    def moved(x: Tensor, distance: int) -> Tensor:
        return shifted(w, x, {axis: (direction * distance, -direction * distance)}, int(is_product))

    if node.get("exclusive") and x.size:
        x = moved(x, 1)
    terms = 1
    while x.size and terms < extent:
        x, terms = w.map("{0} * {1}" if is_product else "{0} + {1}", x, moved(x, terms)), 2 * terms
    return x
