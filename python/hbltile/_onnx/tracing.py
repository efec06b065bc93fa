"""Extents that note what a translation does with them, so that its text serves other extents too.

A `Size` passes for an `int`. Its arithmetic is recorded, and so is the outcome of each test of it, as a *guard*. Code that
takes its plain value leaves the guard that it has that value. A translation knows nothing else of its extents. So
where all guards hold for new ones it would take the same course, and its text differs only in the recorded numbers."""

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

MARK = "\0"  # on both sides of a recorded number's place in a text; names never bring one in
# Each number is also computed for extents about this many times as large. If that changes nothing, it is taken for a
# constant, and if both its values are an earlier number's, for that one. Guards check these guesses.
PROBE_FACTOR = 1009

Operation = Callable[[Any, Any], Any]


class Trace:
    def __init__(self, extents: Sequence[int]) -> None:
        self._count = len(extents)
        self._steps: list[tuple[Operation, Any, Any, int | None]] = []  # each with the result that is guarded
        self._results: dict[tuple[Operation, object, object], Any] = {}

        # Rules treat 0 and 1 apart anyway, and can fold more if they are plain.
        sizes = [Size(self, place, extent, extent * (PROBE_FACTOR + 2 * place)) for place, extent in enumerate(extents)]
        self._by_values = {(size.value, size.probe): size for size in sizes}
        self.sizes: list[Any] = [size if extent > 1 else int(size) for size, extent in zip(sizes, extents)]

    def apply(self, operation: Operation, a: Any, b: Any) -> Any:
        key = (operation, a.key if type(a) is Size else a, b.key if type(b) is Size else b)
        if (result := self._results.get(key)) is None:
            values, probes = zip(*((x.value, x.probe) if type(x) is Size else (x, x) for x in (a, b)))
            result = operation(*values)
            probe = operation(*probes) if probes[1] else operation(probes[0], values[1])
            is_guard = type(result) is bool or result == probe
            self._steps.append((operation, a, b, result if is_guard else None))
            if not is_guard:
                new = Size(self, self._count + len(self._steps) - 1, result, probe)
                if (result := self._by_values.setdefault((result, probe), new)) is not new:
                    self.apply(operator.eq, new, result)
            self._results[key] = result
        return result

    def replay(self, extents: Sequence[int]) -> list[int] | None:
        """All numbers for these extents, or None if a guard fails. That of a division comes before it."""
        values = list(extents)
        for operation, a, b, guarded in self._steps:
            values.append(operation(*(values[x.key[0]] if type(x) is Size else x for x in (a, b))))
            if guarded is not None and values[-1] != guarded:
                return None
        return values


def filled_in(text: str, values: Sequence[int]) -> str:
    pieces = text.split(MARK)
    pieces[1::2] = [str(values[int(place)]) for place in pieces[1::2]]
    return "".join(pieces)


def _method(operation: Operation, is_reflected: bool = False) -> Any:
    def method(self: "Size", other: Any) -> Any:
        if isinstance(other, int | np.integer | np.bool_):
            other = int(other)
        elif isinstance(other, float | np.floating):
            return operation(other, int(self)) if is_reflected else operation(int(self), other)
        elif type(other) is not Size:
            return NotImplemented
        a, b = (other, self) if is_reflected else (self, other)
        if operation in (operator.floordiv, operator.mod) and not b:
            raise ZeroDivisionError("division by zero")
        return self.trace.apply(operation, a, b)

    return method


class Size:
    __slots__ = ("trace", "key", "value", "probe")

    def __init__(self, trace: Trace, place: int, value: int, probe: int) -> None:
        self.trace, self.key, self.value, self.probe = trace, (place,), value, probe

    __add__, __radd__ = _method(operator.add), _method(operator.add, True)
    __sub__, __rsub__ = _method(operator.sub), _method(operator.sub, True)
    __mul__, __rmul__ = _method(operator.mul), _method(operator.mul, True)
    __mod__, __rmod__ = _method(operator.mod), _method(operator.mod, True)
    __floordiv__, __rfloordiv__ = _method(operator.floordiv), _method(operator.floordiv, True)
    __eq__, __ne__ = _method(operator.eq), _method(operator.ne)
    __lt__, __le__, __gt__, __ge__ = map(_method, (operator.lt, operator.le, operator.gt, operator.ge))

    def __neg__(self) -> Any:
        return 0 - self

    def __abs__(self) -> Any:
        return -self if self < 0 else self

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __index__(self) -> int:
        self.trace.apply(operator.eq, self, self.value)
        return self.value

    def __hash__(self) -> int:
        return hash(int(self))

    def __format__(self, form: str) -> str:
        return "+" * (form == "+" and self >= 0) + f"{MARK}{self.key[0]}{MARK}"

    def __repr__(self) -> str:
        return format(self)


def varies(numbers: Iterable[Any]) -> bool:
    return any(type(x) is Size for x in numbers)
