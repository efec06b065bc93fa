"""Contractions on the library's built-in kernels, which wait for no compiler."""

import os
from array import array as typed_list
from collections.abc import Callable, Sequence
from ctypes import byref, c_void_p
from functools import lru_cache
from math import inf
from struct import Struct
from typing import Any

import numpy as np

from . import _library, _native, _threads
from ._errors import Error
from ._library import address
from ._request import Array, Method
from ._subscripts import parse

TYPES: dict[np.dtype[Any], str] = {np.dtype(name): letter for name, letter in zip("fdFD", "sdcz")}
RESULT_TYPES = {
    frozenset(letters): dtype for dtype, own in zip(TYPES, (["s"], ["d"], ["c", "sc"], ["z", "dz"])) for letters in own
}
MAX_SERIAL_CYCLES = 30_000  # see hbltile_contraction_cycles
MAX_BRIEF_CYCLES = 3e8  # a longer run is made where Ctrl-C need not wait for it
MAX_BRIEF_OPERANDS = 12  # the search for their order takes milliseconds

_plan, _run = _library.contraction_plan, _library.contraction_run


class Form:
    """All of a contraction but its extents and strides."""

    __slots__ = ("dtype", "lists", "pack_addresses", "pack_axes")

    def __init__(self, inputs: Sequence[Sequence[str]], output: Sequence[str], types: Sequence[np.dtype[Any]]) -> None:
        letters = "".join([TYPES[own] for own in types])
        self.dtype = RESULT_TYPES[frozenset(letters)]
        numbers: dict[str, int] = {}
        labels = [numbers.setdefault(index, len(numbers)) for term in inputs for index in term]
        labels += [numbers[index] for index in output]
        ranks = [*map(len, inputs), len(output)]
        self.lists = (letters + TYPES[self.dtype]).encode(), *(typed_list("i", x).tobytes() for x in (ranks, labels))
        self.pack_axes, self.pack_addresses = Struct(f"{2 * len(labels)}q").pack, Struct(f"{len(ranks)}P").pack


class Planned:
    """For arrays of one set of shapes, strides and types. `handle` is false if the library has refused them."""

    __slots__ = ("_cycles", "_pack_addresses", "calls_to_compile", "dtype", "handle", "order", "shape")
    _free = _library.contraction_free

    def __init__(self, form: Form, axes: list[int], result: Array, order: Any = "K") -> None:
        """`axes` has each operand's extents, and then its strides."""
        self.handle = handle = c_void_p()
        self.shape, self.dtype, self.order = result.shape, form.dtype, order
        self._pack_addresses = form.pack_addresses
        arguments = byref(handle), *form.lists, form.pack_axes(*axes, *self.shape, *result.strides), None
        if len(form.lists[0]) <= MAX_BRIEF_OPERANDS:
            _plan(*arguments)
        else:
            _threads.call_aside(lambda: (self, _plan(*arguments)))

        # Once the calls have lost as much time as a compiler takes, it runs. A count decides, so reruns give the same bits.
        self._cycles = _library.contraction_cycles(handle) if handle else 0
        may_gain = self._cycles > MAX_SERIAL_CYCLES and form.dtype.kind == "f"
        self.calls_to_compile: float = _library.contraction_runs_to_repay(handle) if may_gain else inf

    def run(self, arrays: Sequence[Array], result: Array, shared: bool = False) -> bool:
        """False if an array is not aligned, or memory has run out. See `Plan.run` for `shared`."""
        self.calls_to_compile -= 1
        addresses = self._pack_addresses(*map(address, arrays), address(result))
        if self._cycles <= (MAX_SERIAL_CYCLES if _threads.forked else MAX_BRIEF_CYCLES):
            return not _run(self.handle, addresses, None)
        return not _threads.call_aside(lambda: (_run(self.handle, addresses, None), arrays, result)[0], shared)

    def __del__(self) -> None:
        self._free(self.handle)


def always_compiles() -> bool:
    return os.environ.get("HBLTILE_COMPILE") not in (None, "", "auto")


def axes_of(arrays: Sequence[Array]) -> list[int]:
    return [number for array in arrays for number in array.shape + array.strides]


class BuiltIn:
    """A method that gives way to `other` once a compiler would repay its time, or if memory runs out."""

    def __init__(self, planned: Planned, other: Callable[[Sequence[Array], Array | None], Method]) -> None:
        self._planned, self._make_other = planned, other
        self._other: Method | None = None

    @property
    def held_bytes(self) -> int:
        return self._other.held_bytes if self._other else 0

    def __call__(self, arrays: Sequence[Array], out: Array | None) -> Array:
        planned = self._planned
        if self._other is None and planned.calls_to_compile > 0:
            if out is None:
                result = _native.empty(planned.shape, planned.dtype, planned.order)
            else:
                result = np.empty_like(out) if any(np.may_share_memory(out, array) for array in arrays) else out
            if planned.run(arrays, result, shared=result is out):
                if out is not None and result is not out:
                    np.copyto(out, result)
                return result if out is None else out
        self._other = self._other or self._make_other(arrays, out)
        return self._other(arrays, out)


@lru_cache(1024)
def _in_letters(text: str, ranks: tuple[int, ...]) -> str:
    """With a letter for each axis, and with its output."""
    try:
        return parse(text, [[1] * rank for rank in ranks]).text()
    except Error:
        return text


def contract_spelt_out(text: str, operands: Sequence[Any], keeps_order: bool) -> Any:
    """As `_native.einsum`, for subscripts that it has refused for their ellipses, blanks or missing output."""
    if not text.isascii() or any(type(x) is not np.ndarray for x in operands):
        return False
    plain = _in_letters(text, tuple([x.ndim for x in operands]))
    return plain != text and _native.einsum((plain, *operands), keeps_order)


def _limit_native_runs() -> None:
    _native.host.most_cycles = MAX_SERIAL_CYCLES if _threads.forked else MAX_BRIEF_CYCLES


_limit_native_runs()
os.register_at_fork(after_in_child=_limit_native_runs)
