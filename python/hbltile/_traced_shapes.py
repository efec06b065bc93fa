"""The shapes of a program's outputs, as expressions of the symbolic extents with which PyTorch traces."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from ._errors import Error

FAR = 257  # an affine guess is tested this far from the example, and at as much again for each symbol

Shapes = Sequence[Sequence[Any]]


def example(extent: Any) -> int:
    """Unlike `int`, it does not tie the graph to that value."""
    return int(extent if isinstance(extent, int) or extent.node.hint is None else extent.node.hint)


def _symbols(inputs: Shapes) -> dict[Hashable, Any]:
    """Extents of which all the others are expressions, by their own."""
    symbols: dict[Hashable, Any] = {}
    traced = [x for shape in inputs for x in shape if not isinstance(x, int)]
    for x in sorted(traced, key=lambda x: x.node.expr.count_ops()):
        if x.node.expr.subs({key: example(known) for key, known in symbols.items()}).free_symbols:
            symbols[x.node.expr] = x
    return symbols


def output_shapes(inputs: Shapes, describe: Callable[[Shapes], Shapes]) -> Shapes:
    """A program's extents are affine in its inputs' unless a subscript divides, so a step in each gives their slopes.
    An extent that cannot change is fixed in the graph, and all are if the outputs do not follow those slopes."""

    def outputs(steps: Mapping[Hashable, int]) -> Shapes | None:
        values = {key: example(x) + steps.get(key, 0) for key, x in symbols.items()}
        try:
            return describe([[x if isinstance(x, int) else int(x.node.expr.subs(values)) for x in y] for y in inputs])
        except (Error, TypeError):  # the latter if an extent does not come out as a number
            return None

    base = describe([list(map(example, shape)) for shape in inputs])
    symbols = _symbols(inputs)
    groups: dict[tuple[Hashable, ...], Shapes] = {(key,): found for key in symbols if (found := outputs({key: 1}))}
    tied: dict[int, tuple[Hashable, ...]] = {}  # those that cannot change alone may do so with their equals
    for key in [key for key in symbols if (key,) not in groups]:
        tied[example(symbols[key])] = (*tied.get(example(symbols[key]), ()), key)
    for keys in tied.values():
        if (found := outputs(dict.fromkeys(keys, 1))) is not None and all(symbols[x] == symbols[keys[0]] for x in keys):
            groups[keys] = found
        else:
            for key in keys:
                int(symbols[key])

    def predicted(distances: Sequence[Any]) -> list[list[Any]]:
        pairs = list(zip(distances, groups.values()))
        return [
            [
                n + sum(far * (moved[k][axis] - n) for far, moved in pairs if moved[k][axis] != n)
                for axis, n in enumerate(shape)
            ]
            for k, shape in enumerate(base)
        ]

    distances = [FAR * (k + 1) for k in range(len(groups))]
    far = outputs({key: distance for keys, distance in zip(groups, distances) for key in keys}) if groups else None
    if far is not None and list(map(list, far)) == predicted(distances):
        return predicted([symbols[keys[0]] - example(symbols[keys[0]]) for keys in groups])
    return describe([list(map(int, shape)) for shape in inputs]) if groups else base
