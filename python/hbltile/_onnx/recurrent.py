"""RNN, GRU and LSTM: one product for the inputs of all steps, and then a `for` block over the steps."""

from collections.abc import Callable
from dataclasses import dataclass

from .._errors import Error
from .blocks import stepped
from .elementwise import EXPRESSIONS, SELECT, expression
from .node import Node, rule
from .shapes import flipped, joined
from .tensor import Affine, Tensor, filled, number
from .writer import Writer

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
ACTIVATIONS = {"RNN": ["Tanh"], "GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"]}
Activation = Callable[[str], str]


@dataclass(frozen=True)
class Cell:
    """Of one direction. The weights have an axis for the gates."""

    node: Node
    weights: Tensor
    biases: Tensor
    peepholes: Tensor | None
    activations: list[Activation]

    def gate(self, which: int, term: str) -> str:
        if (clip := self.node.get("clip")) is not None:
            term = f"min(max({term}, {number(-clip)}), {number(clip)})"
        return self.activations[which](f"({term})")

    def recurrence(self, w: Writer, state: Tensor, gate: int | None = None) -> Tensor:
        if gate is None:
            return w.compute("{0} * {1}", [(state, "bk"), (self.weights, "ghk")], "gbh")
        return w.compute("{0} * {1}", [(state, "bk"), (self.weights.picked(0, gate), "hk")], "bh")


def _activations(node: Node, directions: int) -> list[Activation]:
    given = {name: list(node.get(f"activation_{name}", [])) for name in ("alpha", "beta")}
    functions: list[Activation] = []
    for name in node.get("activations", ACTIVATIONS[node.op_type] * directions):
        if name not in EXPRESSIONS:
            raise Error(f"its activation is {name!r}")
        text = expression(name, {key: given[key].pop(0) for key in EXPRESSIONS[name][1] if given.get(key)})
        functions.append(f"({text})".format)
    return functions


def _rnn(w: Writer, cell: Cell, inputs: list[Tensor], states: list[Tensor]) -> list[Tensor]:
    return [
        w.map(cell.gate(0, "{0} + {1} + {2}"), inputs[0], cell.recurrence(w, states[0], 0), cell.biases.picked(0, 0))
    ]


def _gru(w: Writer, cell: Cell, inputs: list[Tensor], states: list[Tensor]) -> list[Tensor]:
    (state,), biases = states, [cell.biases.picked(0, gate) for gate in range(3)]
    update, reset = (
        w.map(cell.gate(0, "{0} + {1} + {2}"), inputs[k], cell.recurrence(w, state, k), biases[k]) for k in range(2)
    )
    if cell.node.get("linear_before_reset"):
        new, carried = cell.gate(1, "{0} + {3} * ({1} + {2})"), state
    else:
        new, carried = cell.gate(1, "{0} + {1} + {2}"), w.map("{0} * {1}", reset, state)
    operands = (inputs[2], cell.recurrence(w, carried, 2), biases[2], reset, update, state)
    return [w.map(f"(1 - {{4}}) * {new} + {{4}} * {{5}}", *operands)]


def _lstm(w: Writer, cell: Cell, inputs: list[Tensor], states: list[Tensor]) -> list[Tensor]:
    """The gates are in ONNX's order: input, output, forget and cell."""
    products = cell.recurrence(w, states[0])

    def gate(k: int, memory: Tensor) -> Tensor:
        peeks = [cell.peepholes.picked(0, k), memory] if cell.peepholes and k < 3 else []
        term = cell.gate(int(k == 3), "{0} + {1} + {2}" + " + {3} * {4}" * bool(peeks))
        return w.map(term, inputs[k], products.picked(0, k), cell.biases.picked(0, k), *peeks)

    admits = gate(0, states[1])
    keeps = w.map("1 - {0}", admits) if cell.node.get("input_forget") else gate(2, states[1])
    memory = w.map("{0} * {1} + {2} * {3}", keeps, states[1], admits, gate(3, states[1]))
    return [w.map(f"{{0}} * {cell.activations[2]('{1}')}", gate(1, memory), memory), memory]


CELLS = {"RNN": _rnn, "GRU": _gru, "LSTM": _lstm}


def _run(w: Writer, cell: Cell, inputs: Tensor, starts: list[Tensor], backwards: bool) -> list[Tensor]:
    """The hidden states of all steps, and then the last states. `inputs` has the axes step, gate, batch and unit."""
    (steps, gates, batch, _), lengths = inputs.shape, cell.node.optional(4)

    def step(count: Affine, states: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        time = count * -1 + (steps - 1) if backwards else count
        now = w.map("{0}", inputs.picked(0, time))  # one window, read once
        nexts = CELLS[cell.node.op_type](w, cell, [now.picked(0, gate) for gate in range(gates)], states)
        if not lengths:
            return nexts, nexts[:1]
        running = w.map(f"(value({time}) < {{0}})", w.reshaped(lengths, [batch, 1]), dtype=inputs.dtype)
        shown = w.map("when({0}, {1})", running, nexts[0])
        return [w.map(SELECT, running, new, old) for new, old in zip(nexts, states)], [shown]

    states, (history,) = stepped(w, steps, starts, step)
    return [flipped(w, history, 0) if backwards else history, *states]


@rule(*GATES)
def recurrent(w: Writer, node: Node) -> list[Tensor]:
    batch_first, direction, gates = node.get("layout"), node.get("direction", "forward"), GATES[node.op_type]
    swap = [1, 0, 2] if batch_first else [0, 1, 2]
    x, (directions, _, units) = node[0].transposed(swap), node[2].shape
    x, (steps, batch, width) = w.plain(x, 0, 1), x.shape
    if not steps or not batch:
        raise Error("its input is empty")

    def given(place: int, *shape: int) -> Tensor:
        if node.optional(place) is None:
            return filled(shape, 0, x.dtype)
        return w.reshaped(node[place].transposed(swap) if place in (5, 6) else node[place], shape)

    forward, back = given(1, directions, gates, units, width), given(2, directions, gates, units, units)
    biases, activations, runs = given(3, directions, 2, gates, 1, units), _activations(node, directions), []
    for d in range(directions):
        peepholes = given(7, directions, 3, units).picked(0, d) if node.optional(7) else None
        own = activations[d * len(ACTIVATIONS[node.op_type]) :]
        cell = Cell(node, back.picked(0, d), biases.picked(0, d).picked(0, 1), peepholes, own)
        products = w.compute("{0} * {1}", [(x, "sbi"), (forward.picked(0, d), "ghi")], "sgbh")
        inputs = w.stored(w.map("{0} + {1}", products, biases.picked(0, d).picked(0, 0)), range(4), keeps_units=True)
        starts = [given(place, directions, batch, units).picked(0, d) for place in (5, 6)[: 1 + (gates == 4)]]
        runs.append(_run(w, cell, inputs, starts, backwards=direction == "reverse" or d == 1))

    history, *states = (joined(w, [w.reshaped(y, [1, *y.shape]) for y in ys], 0) for ys in zip(*runs))
    return [history.transposed([2, 1, 0, 3] if batch_first else [1, 0, 2, 3]), *(y.transposed(swap) for y in states)]
