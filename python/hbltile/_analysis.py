"""The verbs that analyse a program. Their keyword options are the command's, with `_` for `-`."""

import json
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

from . import _library, _threads
from ._errors import warn
from ._program import Program, ProgramArgument, Settings, Source, is_path, load_source

Sizes = Mapping[str, float] | None
Shapes = Mapping[str, Sequence[int]] | None
RATIONAL_KEYS = {"exponent", "exponent_at_least", "weights", "weight", "vertices"}
KEYED_BY_NAMES = {"along", "arrays", "grid"}


class Record(dict[str, Any]):
    """An object of the command's JSON: a dict whose keys are attributes too. Rationals are Fractions."""

    def __getattr__(self, key: str) -> Any:
        try:
            return self[key]
        except KeyError:
            raise AttributeError(f"there is no field '{key}'; there are {', '.join(self)}") from None

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self]


class Level(Record):
    """One fast memory. `traffic_bytes` and `arrays` come from `tile`."""

    capacity_bytes: int
    lower_bound_bytes: int
    traffic_bytes: int
    arrays: dict[str, Record]


class Nest(Record):
    """One statement's analysis. `loops` comes from `tile`."""

    name: str
    line: int
    count: int
    indices: list[str]
    extents: list[int]
    iterations: int
    exponent: Fraction | None
    weights: list[Fraction] | None
    subgroups: list[Record] | None
    levels: list[Level]
    loops: list[Record]


def from_json(value: Any, key: str = "") -> Any:
    if isinstance(value, list):
        return [from_json(item, key) for item in value]
    if isinstance(value, dict) and key in KEYED_BY_NAMES:
        return {name: from_json(item) for name, item in value.items()}
    if isinstance(value, dict):
        kind = Nest if key == "nests" else Level if key == "levels" else Record
        return kind({name: from_json(item, "" if key == "text" else name) for name, item in value.items()})
    return Fraction(value) if isinstance(value, str) and key in RATIONAL_KEYS else value


def _ask(verb: str, program: ProgramArgument, sizes: Sizes, shapes: Shapes, options: dict[str, Any]) -> str:
    if is_path(program, ".onnx"):
        from .onnx import translate

        network = translate(program, sizes, options.get("dtype"), to_run=verb == "emit")
        for note in network.notes:
            warn(note)
        source, sizes = Source(network.program.encode()), None
        if verb != "polytope":
            options = options | {"dtype": network.dtype}
    else:
        source = load_source(program)
        options = options | {"c_file": program if is_path(program, ".c") else None}
    return ask(verb, source, Settings(sizes or {}, shapes or {}, options))


def ask(verb: str, source: Source, settings: Settings) -> str:
    def work() -> tuple[bytes, list[str]]:
        with _threads.no_fork():
            parsed = Program(source, settings, verb)
            return source.ask(_library.verbs[verb], parsed.handle, parsed.options.handle), parsed.warnings

    text, messages = _threads.call_aside(work)
    for message in messages:
        warn(message)
    return text.decode()


def _record(verb: str, program: ProgramArgument, sizes: Sizes, shapes: Shapes, options: dict[str, Any]) -> Record:
    record: Record = from_json(json.loads(_ask(verb, program, sizes, shapes, options)))
    return record


def bound(program: ProgramArgument, sizes: Sizes = None, *, shapes: Shapes = None, **options: Any) -> list[Nest]:
    """Each statement's lower bound on traffic, as in `bound(text, dict(i=64), cache="32KiB")`.

    `program` is its text, an einsum string, or the path of a .hbl, .c or .onnx file."""
    return list(_record("bound", program, sizes, shapes, options).nests)


def tile(program: ProgramArgument, sizes: Sizes = None, *, shapes: Shapes = None, **options: Any) -> list[Nest]:
    """As `bound`, with a schedule and its traffic: of each kernel that runs or, with `cache`, of each statement."""
    return list(_record("tile", program, sizes, shapes, options).nests)


def sweep(program: ProgramArgument, sizes: Sizes = None, *, shapes: Shapes = None, **options: Any) -> Record:
    """Bounds and traffic at many capacities, as in `cache="16KiB..4MiB"`: `program`, `nests` and `unfused_totals`."""
    return _record("sweep", program, sizes, shapes, options)


def polytope(program: ProgramArgument, sizes: Sizes = None, *, shapes: Shapes = None, **options: Any) -> Record:
    """The `facets` and `vertices` of the weights, or with `weights=` whether that point is a `member`."""
    return _record("polytope", program, sizes, shapes, {"any_extents": True} | options)


def show(program: ProgramArgument, sizes: Sizes = None, *, shapes: Shapes = None, **options: Any) -> Record:
    """The optimized `program`, with its derivatives expanded, and its `flops`."""
    return _record("show", program, sizes, shapes, options)


def emit(program: ProgramArgument, sizes: Sizes = None, *, shapes: Shapes = None, **options: Any) -> str:
    """The tuned program as one C file."""
    return _ask("emit", program, sizes, shapes, options)
