"""A call to `einsum` that has been checked, and what all methods of computing one have in common."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from ._errors import Error
from ._path import Ordering
from ._subscripts import Subscripts

Array = NDArray[Any]


@dataclass(frozen=True)
class Request:
    subscripts: Subscripts
    dtype: np.dtype[Any]
    order: Literal["C", "F"]
    ordering: Ordering
    may_round: bool  # the caller has chosen the type
    compiles: bool  # at once, and not only when that would repay its time

    def deliver(self, result: Array, out: Array | None) -> Array:
        if out is None:
            return np.asarray(result, self.dtype, self.order)
        np.copyto(out, np.asarray(result, self.dtype), "unsafe")
        return out

    def fits(self, out: Array) -> bool:
        """Whether the result needs no cast or broadcast to go there."""
        return out.dtype == self.dtype and out.shape == self.subscripts.shape


def settle_order(order: str | None, arrays: Sequence[Array]) -> Literal["C", "F"]:
    letter = "K" if order is None else str(order).upper()
    if letter not in ("C", "F", "A", "K"):
        raise Error(f"order is 'C', 'F', 'A' or 'K', not {order!r}")
    all_fortran = all(array.flags.f_contiguous for array in arrays)
    if letter == "K":
        return "F" if all_fortran and not all(array.flags.c_contiguous for array in arrays) else "C"
    return "F" if letter == "F" or (letter == "A" and all_fortran) else "C"


class Method(Protocol):
    """Computes a request for operands, and an `out`, of one set of shapes, strides and types."""

    @property
    def held_bytes(self) -> int: ...

    def __call__(self, arrays: Sequence[Array], out: Array | None) -> Array: ...


Chooser = Callable[[Request, Sequence[Array], Array | None], Method]


class Deferred:
    """For operands that do not exist yet. They have the same strides at every call, so the first call's method serves
    them all."""

    def __init__(self, choose: Chooser, request: Request) -> None:
        self._choose, self._request = choose, request
        self._method: Method | None = None

    @property
    def held_bytes(self) -> int:
        return self._method.held_bytes if self._method else 0

    def __call__(self, arrays: Sequence[Array], out: Array | None) -> Array:
        if self._method is None:
            self._method = self._choose(self._request, arrays, out)
        return self._method(arrays, out)


@dataclass(frozen=True)
class Detour:
    """A method that holds no kernel, unless through another."""

    run: Callable[[Sequence[Array], Array | None], Array]
    inner: Method | None = None

    @property
    def held_bytes(self) -> int:
        return self.inner.held_bytes if self.inner else 0

    def __call__(self, arrays: Sequence[Array], out: Array | None) -> Array:
        return self.run(arrays, out)
