"""Statements that run once for each step, with states that pass from one step to the next."""

from collections.abc import Callable, Sequence

from .._errors import Error
from .tensor import Affine, Loop, Tensor, plain_axes
from .writer import Writer

# From the step's number and the states, to the next states and what the step shows.
Step = Callable[[Affine, list[Tensor]], tuple[Sequence[Tensor], Sequence[Tensor]]]


def variables(w: Writer, starts: Sequence[Tensor]) -> list[Tensor]:
    """Copies that a block may overwrite."""
    return [w.stored(x, range(x.rank)) for x in starts]


def overwrite(w: Writer, states: Sequence[Tensor], nexts: Sequence[Tensor]) -> None:
    """All at once, although a next state may be a view of another state."""
    for old, new in zip(states, nexts, strict=True):
        if old.shape != new.shape:
            raise Error(f"a tensor that it carries changes its shape from {old.shape} to {new.shape}")
    pairs, arrays = [(old, new) for old, new in zip(states, nexts) if new is not old], [x.source for x in states]
    for old, new in [(old, w.stored(new, []) if new.source in arrays else new) for old, new in pairs]:
        w.copy(new, old)


def stepped(w: Writer, count: int, starts: Sequence[Tensor], step: Step) -> tuple[list[Tensor], list[Tensor]]:
    """The last states, and what the steps showed, stacked along a new first axis:

    size z7 = 50
    for z7 { ...; shown[z7,i] = ...; state[i] = ... }
    """
    states, first = variables(w, starts), len(w.lines)
    time = Affine({Loop(f"z{first}", count): 1})
    w.lines += [f"size {time} = {count}", f"for {time} {{"]
    outer, w.never_runs = w.never_runs, w.never_runs or not count
    try:
        nexts, shown = step(time, states)
    finally:
        w.never_runs = outer
    histories = [w.new(plain_axes([count, *x.shape]), x.dtype, keeps_units=True) for x in shown]
    for x, history in zip(shown, histories):
        w.copy(x, history.picked(0, time))
    overwrite(w, states, nexts)
    w.lines.append("}")

    if not count:  # the step has only told the shapes
        del w.lines[first:]
    return states, histories
