"""If, Loop and Scan, and the sequences that exporters write with them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from .._errors import Error
from .blocks import overwrite, stepped, variables
from .elementwise import BOOL, SELECT
from .indexing import INDEX
from .node import Node, NotKnown, apply, rule
from .shapes import flipped, joined, sliced
from .tensor import Affine, Listed, Tensor, filled, plain_axes
from .writer import Writer

MAX_UNROLLED_LINES = 1 << 16
MAX_UNROLLED_STEPS = 1 << 10
MAX_STEPS = 1 << 56


@dataclass(frozen=True)
class Graph:
    """A node's attribute. Each call writes its statements again."""

    call: Callable[[Sequence[Tensor]], list[Tensor]]

    def tensors(self, *inputs: Tensor) -> list[Tensor]:
        results = self.call(inputs)
        if any(isinstance(x, Listed) for x in (*inputs, *results)):
            raise Error("it passes on a sequence, whose length must be known before the run")
        return results


@rule("If")
def choose(w: Writer, node: Node) -> list[Tensor]:
    """Each branch is a block, which makes one pass or none."""
    branches: list[Graph] = [node.get("then_branch"), node.get("else_branch")]
    if node[0].load:
        return branches[not node.data(0).item()].call([])

    test, results = w.reshaped(node[0], []), list[list[Tensor]]()
    for branch, skipped in zip(branches, ("({0} == 0)", "({0} != 0)")):
        w.lines.append(f"repeat 1 until {w.map(skipped, test).at()} > 0.5 {{")
        results.append(variables(w, branch.tensors()))
        w.lines.append("}")
    if any(a.shape != b.shape for a, b in zip(*results, strict=True)):
        raise NotKnown(node.names[0])
    return [w.map(SELECT, test, a, b, dtype=a.dtype) for a, b in zip(*results)]


def _stacked(w: Writer, pieces: Sequence[Tensor], axis: int = 0) -> Tensor:
    return joined(w, [w.reshaped(x, [*x.shape[:axis], 1, *x.shape[axis:]]) for x in pieces], axis)


def _is_true(x: Tensor) -> bool:
    return x.load is not None and bool(x.load().item())


def _counted(w: Writer, node: Node, goes_on: Tensor, starts: list[Tensor]) -> list[Tensor]:
    """A loop that runs to its count."""

    def step(time: Affine, states: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        still, *made = node.get("body").tensors(Tensor([], INDEX, f"value({time})"), goes_on, *states)
        if node.optional(1) and not _is_true(still):
            raise Error("it may stop early")
        return made[: len(states)], made[len(states) :]

    if not _is_true(goes_on):
        raise Error("it may not start")
    states, histories = stepped(w, max(node.required(0)[0], 0), starts, step)
    return [*states, *histories]


def _conditional(w: Writer, node: Node, goes_on: Tensor, starts: list[Tensor]) -> list[Tensor]:
    """A loop that the data ends. It cannot stack what its steps show, since that has no shape."""
    if len(node.outputs) > len(starts):
        raise Error("the number of its steps depends on the data")
    limit = w.reshaped(node[0], []) if node.optional(0) else filled([], MAX_STEPS, INDEX)

    def is_due(count: Tensor, still: Tensor) -> Tensor:
        return w.map("min(({0} < {1}), {2})", count, limit, w.reshaped(still, []), dtype=BOOL)

    zero = filled([], 0, INDEX)
    count, due, *states = carried = variables(w, [zero, is_due(zero, goes_on), *starts])
    w.lines.append(f"repeat {MAX_STEPS} until {due.at()} < 0.5 {{")
    still, *made = node.get("body").tensors(count, filled(goes_on.shape, True, BOOL), *states)
    later = w.map("{0} + 1", count)
    overwrite(w, carried, [later, is_due(later, still if node.optional(1) else goes_on), *made[: len(states)]])
    w.lines.append("}")
    return states


def _unrolled(w: Writer, node: Node, goes_on: Tensor, states: list[Tensor]) -> list[Tensor]:
    """Each step is written out, so its number is a constant and its shapes may differ from the others'."""
    (count,), shown = node.numbers(0) or [MAX_STEPS], list[list[Tensor]]()
    while len(shown) < count:
        if goes_on.load is None:
            raise NotKnown(node.names[1] or node.outputs[0])
        if not _is_true(goes_on):
            break
        if len(shown) == MAX_UNROLLED_STEPS or len(w.lines) > MAX_UNROLLED_LINES:
            raise Error("its steps differ from each other, and are too many to write out")
        still, *made = node.get("body").call([filled([], len(shown), INDEX), goes_on, *states])
        goes_on, states = still if node.optional(1) else goes_on, made[: len(states)]
        shown.append(made[len(states) :])
    return [*states, *(_stacked(w, pieces) for pieces in zip(*shown))]


@rule("Loop")
def loop(w: Writer, node: Node) -> list[Tensor]:
    goes_on, starts = node.optional(1) or filled([], True, BOOL), [x for x in node.inputs[2:] if x]
    first, label = len(w.lines), w.label
    for form in (_counted, _conditional) if not any(isinstance(x, Listed) for x in starts) else ():
        try:
            return form(w, node, goes_on, starts)
        except Error:
            del w.lines[first:]
            w.label = label
    return _unrolled(w, node, goes_on, starts)


@rule("Scan")
def scan(w: Writer, node: Node) -> list[Tensor]:
    if node.version < 9:
        raise Error("it has a batch axis, as only operator set 8 does")
    carried, inputs = len(node.inputs) - node.get("num_scan_inputs"), []

    def setting(name: str, place: int) -> int:
        return int(node.get(name)[place]) if node.get(name) else 0

    for place, x in enumerate(node.all[carried:]):
        axis = x.axis(setting("scan_input_axes", place))
        x = w.plain(x.transposed([axis, *(k for k in range(x.rank) if k != axis)]), 0)
        inputs.append(flipped(w, x, 0) if setting("scan_input_directions", place) else x)
    if any(x.shape[0] != inputs[0].shape[0] for x in inputs):
        raise Error("the tensors that it scans differ in length")

    def step(time: Affine, states: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        made = node.get("body").tensors(*states, *(w.stored(x.picked(0, time), []) for x in inputs))
        return made[:carried], made[carried:]

    results, histories = stepped(w, inputs[0].shape[0], node.all[:carried], step)
    for place, y in enumerate(histories):
        y = flipped(w, y, 0) if setting("scan_output_directions", place) else y
        axis = y.axis(setting("scan_output_axes", place))
        results.append(y.transposed([*range(1, axis + 1), 0, *range(axis + 1, y.rank)]))
    return results


def _listed(items: Sequence[Tensor]) -> Listed:
    return Listed(plain_axes([0]), np.dtype(object), "0", items=tuple(items))


def _place(node: Node, which: int, most: int) -> int:
    """In the sequence, from 0 to `most`, which is also the default."""
    (place,), length = node.numbers(which) or [most], len(node.items(0))
    if not -length <= place <= most:
        raise Error(f"a sequence of {length} has no place {place}")
    return int(place + length if place < 0 else place)


@rule("SequenceEmpty", "SequenceConstruct")
def construct(w: Writer, node: Node) -> Tensor:
    return _listed(node.all if node.inputs else [])


@rule("SequenceInsert")
def insert(w: Writer, node: Node) -> Tensor:
    items = node.items(0)
    place = _place(node, 2, len(items))
    return _listed([*items[:place], node[1], *items[place:]])


@rule("SequenceAt", "SequenceErase")
def take(w: Writer, node: Node) -> Tensor:
    items = node.items(0)
    place = _place(node, 1, len(items) - 1)
    return items[place] if node.op_type == "SequenceAt" else _listed(items[:place] + items[place + 1 :])


@rule("SequenceLength")
def length(w: Writer, node: Node) -> Tensor:
    return filled([], len(node.items(0)), INDEX)


@rule("SplitToSequence")
def split(w: Writer, node: Node) -> Tensor:
    axis = node[0].axis(node.get("axis", 0))
    x, extent = w.plain(node[0], axis), int(node[0].shape[axis])
    if node.optional(1) and node[1].rank:
        return _listed(apply(w, "Split", [x], node[1].size, axis=axis, split=node.required(1)))
    (share,) = node.numbers(1) or [1]
    if share < 1 or extent > share * MAX_UNROLLED_LINES:
        raise Error(f"it cuts an axis of {extent} into pieces of {share}")
    if not node.optional(1) and not node.get("keepdims", 1):
        return _listed([x.picked(axis, k) for k in range(extent)])
    return _listed([sliced(w, x, axis, start, min(share, extent - start)) for start in range(0, extent, share)])


@rule("ConcatFromSequence")
def concat(w: Writer, node: Node) -> Tensor:
    items, stacks = node.items(0), node.get("new_axis", 0)
    axis = items[0].axis(node.get("axis"), stacks)
    return _stacked(w, items, axis) if stacks else joined(w, items, axis)
