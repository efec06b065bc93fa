"""Contractions on the library's built-in kernels, which wait for no compiler.

A small call with a new shape takes some ten microseconds in all, so this file counts each step."""

import os
from array import array as typed_list
from collections.abc import Callable, Hashable, Sequence
from ctypes import byref, c_void_p
from math import inf
from struct import Struct
from typing import Any

import numpy as np

from . import _library, _threads
from ._errors import Error
from ._library import address
from ._request import Array, Method, settle_order
from ._subscripts import parse

TYPES: dict[np.dtype[Any], str] = {np.dtype(name): letter for name, letter in zip("fdFD", "sdcz")}
RESULT_TYPES = {
    frozenset(letters): dtype for dtype, own in zip(TYPES, (["s"], ["d"], ["c", "sc"], ["z", "dz"])) for letters in own
}
MAX_SERIAL_CYCLES = 30_000  # see hbltile_contraction_cycles
MAX_BRIEF_CYCLES = 3e8  # a longer run is made where Ctrl-C need not wait for it
MAX_BRIEF_OPERANDS = 12  # the search for their order takes milliseconds
MAX_REMEMBERED = 1024

_plan, _run = _library.contraction_plan, _library.contraction_run


class Form:
    """All of a contraction but its extents and strides."""

    __slots__ = ("dtype", "lists", "pack_addresses", "pack_axes", "sources")

    def __init__(self, inputs: Sequence[Sequence[str]], output: Sequence[str], types: Sequence[np.dtype[Any]]) -> None:
        """Raises KeyError if there are no kernels for the types, or if no operand has an index of the output."""
        letters = "".join([TYPES[own] for own in types])
        self.dtype = RESULT_TYPES[frozenset(letters)]
        numbers: dict[str, int] = {}
        labels = [numbers.setdefault(index, len(numbers)) for term in inputs for index in term]
        labels += [numbers[index] for index in output]
        ranks = [*map(len, inputs), len(output)]
        self.lists = (letters + TYPES[self.dtype]).encode(), *(typed_list("i", x).tobytes() for x in (ranks, labels))
        self.pack_axes, self.pack_addresses = Struct(f"{2 * len(labels)}q").pack, Struct(f"{len(ranks)}P").pack

        places: dict[str, int] = {}  # of each index's extent, in the operands' extents and strides
        start = 0
        for term in inputs:
            places.update(zip(term, range(start, start + len(term))))
            start += 2 * len(term)
        self.sources = [places[index] for index in output]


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
                result = np.empty(planned.shape, planned.dtype, planned.order)
            else:
                result = np.empty_like(out) if any(np.may_share_memory(out, array) for array in arrays) else out
            if planned.run(arrays, result, shared=result is out):
                if out is not None and result is not out:
                    np.copyto(out, result)
                return result if out is None else out
        self._other = self._other or self._make_other(arrays, out)
        return self._other(arrays, out)


_forms: dict[Hashable, Form | None] = {}
_planned: dict[Hashable, Planned] = {}


def _form_of(text: str, arrays: Sequence[Array]) -> Form | None:
    """None for what is wrong, and for one operand that is only rearranged."""
    if always_compiles():
        return None
    terms, arrow, result = text.partition("->")
    inputs: Sequence[Sequence[str]] = terms.split(",")
    output: Sequence[str] = result
    ranks = [array.ndim for array in arrays]
    try:
        if not (arrow and (terms.replace(",", "") + result).isalpha() and ranks == list(map(len, inputs))):
            s = parse(text, [[1] * rank for rank in ranks])
            inputs, output = s.inputs, s.output
        if len(inputs) == 1 and len(output) == len(set(inputs[0])):
            return None
        return Form(inputs, output, [array.dtype for array in arrays])
    except (Error, KeyError):
        return None


def _plan_quickly(text: str, arrays: Sequence[Array], order: Any, key: Hashable) -> tuple[Planned, Array] | None:
    if len(_planned) >= MAX_REMEMBERED or len(_forms) >= MAX_REMEMBERED:
        forget()
    listed: list[Any] = [text]
    axes: list[int] = []
    for array in arrays:
        listed += array.ndim, array.dtype
        axes += array.shape + array.strides
    form = _forms.get(form_key := tuple(listed))
    if form is None and form_key not in _forms:
        form = _forms[form_key] = _form_of(text, arrays)
    if form is None:
        return None

    if order == "K":
        order = settle_order(order, arrays) if arrays[0].flags.f_contiguous else "C"
    try:
        result = np.empty([axes[source] for source in form.sources], form.dtype, order)
    except (MemoryError, ValueError):
        return None
    planned = _planned[key] = Planned(form, axes, result, order)
    return planned, result


def contract_quickly(text: str, arrays: Sequence[Any], order: str) -> Array | bool:
    """The usual call: of NumPy's arrays in one precision, with `order` C or K. For any other, it gives whether the call
    has come so often that it should be compiled."""
    listed: list[Any] = [text, order]
    for array in arrays:
        if type(array) is not np.ndarray:
            return False
        listed += array.shape, array.strides, array.dtype
    key = tuple(listed)

    planned = _planned.get(key)
    if planned is None:
        if not (new := _plan_quickly(text, arrays, order, key)):
            return False
        planned, result = new
    elif planned.handle and planned.calls_to_compile > 0:
        result = np.empty(planned.shape, planned.dtype, planned.order)
    else:
        return bool(planned.handle)
    return result if planned.handle and planned.run(arrays, result) else False


def forget() -> None:
    _forms.clear()
    _planned.clear()
