"""The two functions that, with `einsum`, make a backend of opt_einsum."""

import operator
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._device import is_on_device
from ._einsum import einsum
from ._errors import BadAxis, BadType, Error
from ._subscripts import letter

Axes = tuple[int, ...]


def _listed(axes: Any) -> Axes:
    return tuple(map(operator.index, axes if isinstance(axes, Iterable) else [axes]))


def _from_the_start(axes: Axes, rank: int, name: str) -> list[int]:
    for axis in axes:
        if not -rank <= axis < rank:
            raise BadAxis(f"axes names axis {axis} of {name}, which has {rank} axes")
    places = [axis % rank for axis in axes]
    if len(set(places)) < len(places):
        raise Error(f"axes names an axis of {name} twice, in {axes}")
    return places


@lru_cache(1024)
def _subscripts(shape_a: Axes, shape_b: Axes, axes_a: Axes, axes_b: Axes) -> str:
    if len(axes_a) != len(axes_b):
        raise Error(f"shape-mismatch for sum: axes pairs {axes_a} of a with {axes_b} of b")
    of_a, of_b = [letter(k) for k in range(len(shape_a))], [letter(len(shape_a) + k) for k in range(len(shape_b))]
    for i, j in zip(_from_the_start(axes_a, len(shape_a), "a"), _from_the_start(axes_b, len(shape_b), "b")):
        if shape_a[i] != shape_b[j]:
            raise Error(f"shape-mismatch for sum: axis {i} of a has {shape_a[i]}, but axis {j} of b has {shape_b[j]}")
        of_b[j] = of_a[i]
    output = [index for index in of_a + of_b if (index in of_a) != (index in of_b)]
    return f"{''.join(of_a)},{''.join(of_b)}->{''.join(output)}"


def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    """As `numpy.tensordot`: sums over the last `axes` axes of `a` and the first of `b`, or over two lists of axes.
    Neither operand is transposed or copied first."""
    try:
        if isinstance(axes, Iterable):
            axes_a, axes_b = map(_listed, axes)
        else:
            axes_a, axes_b = tuple(range(-axes, 0)), tuple(range(axes))
    except (TypeError, ValueError):
        raise BadType(f"axes is a whole number, or a pair of axes or of lists of them; not {axes!r}") from None

    text = _subscripts(np.shape(a), np.shape(b), axes_a, axes_b)
    result = einsum(text, a, b, order="C", optimize=True)
    return np.asarray(result) if text.endswith(">") and not is_on_device(result) else result


def transpose(a: ArrayLike, axes: Sequence[int] | None = None) -> NDArray[Any]:
    """As `numpy.transpose`, a view. `einsum` and `tensordot` read a view where it lies, so nothing is ever moved."""
    return np.transpose(a, axes)
