"""An ONNX model as one program, to run or to analyse. It needs the `onnx` library."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._arrays import real_array
from ._compile import Bound, Compiled, Conversions
from ._errors import BadType, Error
from ._program import Options, Settings, Source, type_name

try:
    import onnx  # noqa: F401
except ImportError as error:
    raise ImportError(f"ONNX models need the onnx library (pip install onnx): {error}") from None

from ._onnx.folding import MAX_FOLDED_ELEMENTS
from ._onnx.graph import OTHER_OPERATOR, LeftOut, NeedsInputs, Translation
from ._onnx.model import Stored
from ._onnx.tensor import Array, Data, Shape, is_real, widened_type
from ._onnx.tracing import Trace, filled_in
from ._onnx.writer import STORAGE_TYPES, Writer

__all__ = ["LeftOut", "Model", "Network", "load", "translate"]

MAX_TRANSLATIONS = 64  # that a model keeps, and as many programs


def _widened(value: Any) -> Any:
    return value.astype(widened_type(value.dtype), copy=False) if isinstance(value, np.ndarray | np.generic) else value


@dataclass(frozen=True)
class Network:
    program: str
    dtype: str  # the commonest among its arrays
    nodes: dict[str, str]  # from each statement's label to its node's name
    left_out: list[LeftOut]
    notes: list[str]  # for the user: what was left out, and which sizes were assumed
    inputs: dict[str, str]  # from the model's names to the program's; an input that it does not read is left out
    outputs: dict[str, str]
    _arrays: dict[str, Array]

    def weights(self) -> dict[str, NDArray[Any]]:
        """The program's other inputs, by its own names."""
        return {name: _widened(array.load()) for name, array in self._arrays.items() if array.load}


def _notes(left_out: list[LeftOut], batches: list[str]) -> list[str]:
    notes = [f"{name!r} is 1, since no size was given for it" for name in batches]
    others = Counter(node.op_type for node in left_out if node.reason == OTHER_OPERATOR)
    if others:
        listed = (f"{count} {kind if kind.isidentifier() else ascii(kind)}" for kind, count in others.most_common())
        notes.append(f"left out {', '.join(listed)}")
    return notes + [
        f"left out {x.op_type!a} node {x.name!r}: {x.reason}" for x in left_out if x.reason != OTHER_OPERATOR
    ]


def _storage_type(dtype: Any, to_run: bool = True) -> str | None:
    name, types = (
        None if dtype is None else type_name(dtype),
        [x for x in STORAGE_TYPES.values() if "f" in x or not to_run],
    )
    if name is not None and name not in types:
        raise Error(f"{'to run a model, ' * to_run}dtype is one of {', '.join(types)}; not {name!r}")
    return name


def _network(
    model: Stored, shapes: Mapping[str, Shape], batches: list[str], known: Mapping[str, Data], writer: Writer
) -> Network:
    translation = Translation(model, writer, shapes, known)
    text, outputs, arrays = translation.finish()
    notes = _notes(translation.left_out, batches)
    if not text:
        raise Error("\n".join(["the model has no node that can be analysed", *notes]))

    types = [
        writer.storage_type(x) for x in arrays if writer.for_analysis or (is_real(x.dtype) and x.dtype.itemsize > 2)
    ]
    commonest = Counter(types or ["f64"]).most_common(1)[0][0]
    by_name = {array.name: array for array in arrays}
    inputs = {name: array.name for name, array in translation.inputs.items() if by_name.get(array.name) is array}
    made = {name: array.name for name, array in outputs.items()}
    return Network(text, commonest, translation.nodes, translation.left_out, notes, inputs, made, by_name)


def _to_run(
    model: Stored,
    sizes: Mapping[str, Any],
    shapes: Mapping[str, Shape],
    dtype: Any,
    fixed: set[str],
    elements: Callable[[str], Data],
) -> Network:
    """`fixed` gains the inputs whose elements decide a shape or a branch. The program is for their present values."""
    while True:
        try:
            known = model.flags(sizes) | {name: elements(name) for name in fixed & shapes.keys()}
            return _network(model, *model.shapes(sizes, shapes), known, Writer(False, _storage_type(dtype)))
        except NeedsInputs as need:
            are_small = all(name in shapes and prod(shapes[name]) <= MAX_FOLDED_ELEMENTS for name in need.names)
            if not are_small or need.names <= fixed:
                raise Error(str(need)) from None
            fixed |= need.names


def translate(
    model: Any, sizes: Mapping[str, Any] | None = None, dtype: Any = None, *, to_run: bool = False
) -> Network:
    """The program of a path or a ModelProto. `sizes` fixes symbolic dimensions by name, and `dtype` replaces types.

    A node that has no translation is left out with a note, or with `to_run` is an error."""
    stored = Stored(model)
    return _network(
        stored,
        *stored.shapes(sizes or {}, {}),
        stored.flags(sizes or {}),
        Writer(not to_run, _storage_type(dtype, to_run)),
    )


def _checked(model: Stored, name: str, value: Any) -> Data:
    """Reals are rounded to the model's type, but no integer changes."""
    dtype = model.inputs[name].dtype if name in model.inputs else None
    array = real_array(_widened(value), repr(name))
    if dtype is None or array.dtype == dtype or is_real(widened_type(dtype)):
        return array
    with np.errstate(invalid="ignore"):
        converted = array.astype(dtype)
    if not np.array_equal(converted, array):
        raise BadType(f"{name!r} has a number that the model's type for it, {dtype}, cannot hold")
    return np.asarray(_widened(converted))


@dataclass(frozen=True)
class _Template:
    """A translation for all the extents that pass its trace's guards."""

    network: Network
    weights: dict[str, NDArray[Any]]
    trace: Trace
    key: Hashable  # the inputs' names and ranks, and the elements of those that are fixed


class Model:
    """Call it with its inputs by name. It gives a dict of its outputs, and is planned for each new set of shapes."""

    def __init__(self, model: Any, options: Mapping[str, Any]) -> None:
        self._model, self._dtype = Stored(model), _storage_type(options.get("dtype"))
        self._options = options
        Options(Settings(options=options), takes_sizes=False).check("kernel_compile")
        self._fixed: set[str] = set()
        self._programs: dict[Hashable, tuple[Network, Compiled]] = {}
        self._templates: list[_Template] = []
        self._traces = True
        self._last: tuple[object, Any, Any] = (None, None, None)  # of a call whose arrays were taken as they came
        self._conversions: Conversions = {}
        self.inputs = {name: x.dimensions for name, x in self._model.inputs.items()}
        self.outputs = list(self._model.outputs)

    def _key(self, arrays: Mapping[str, Data]) -> Hashable:
        fixed = self._fixed
        return tuple((name, x.ndim, name in fixed and (x.shape, x.dtype, x.tobytes())) for name, x in arrays.items())

    def _traced(self, arrays: Mapping[str, Data], trace: Trace) -> Network:
        sizes, shapes = iter(trace.sizes), dict[str, Shape]()
        for name, x in arrays.items():
            stated = self.inputs.get(name) or [""] * x.ndim
            pairs = zip(stated, islice(sizes, x.ndim), strict=True)
            shapes[name] = tuple(
                size if isinstance(n, str) and name not in self._fixed else int(size) for n, size in pairs
            )
        known = {name: arrays[name].copy() for name in self._fixed & arrays.keys()}
        return _network(self._model, shapes, [], known, Writer(False, self._dtype))

    def _new_template(self, arrays: Mapping[str, Data], extents: list[int]) -> _Template:
        """A traced translation folds less. If it fails, a plain one succeeds or gives the reason in plain numbers."""
        if self._traces:
            with suppress(Error):
                network = self._traced(arrays, trace := Trace(extents))
                return _Template(network, network.weights(), trace, self._key(arrays))

        trace, fixed = Trace(extents), set(self._fixed)
        list(map(int, trace.sizes))  # this guards them all
        shapes = {name: x.shape for name, x in arrays.items()}
        network = _to_run(self._model, {}, shapes, self._dtype, fixed, lambda name: arrays[name].copy())
        self._traces, self._fixed = self._traces and fixed != self._fixed, self._fixed | fixed
        return _Template(network, network.weights(), trace, self._key(arrays))

    def _new_program(self, arrays: Mapping[str, Data]) -> tuple[Network, Compiled]:
        self._model.shapes({}, {name: x.shape for name, x in arrays.items()})  # for its refusals
        extents, key = [extent for x in arrays.values() for extent in x.shape], self._key(arrays)
        template = next((x for x in self._templates if x.key == key and x.trace.replay(extents) is not None), None)
        if template is None:
            template = self._new_template(arrays, extents)
            self._templates = [template, *self._templates[: MAX_TRANSLATIONS - 1]]

        text = filled_in(template.network.program, template.trace.replay(extents) or [])
        settings = Settings(options={**self._options, "dtype": template.network.dtype})
        function = Compiled(
            Source(text.encode(), self._model.name), settings, Bound(template.weights, self._conversions)
        )
        function._has_run = bool(self._programs)  # to it, these are later shapes
        return template.network, function

    def _program(self, arrays: Mapping[str, Data]) -> tuple[Network, Compiled]:
        shapes = tuple(x.shape for x in arrays.values())
        found = self._programs.pop((self._key(arrays), shapes), None) or self._new_program(arrays)
        self._programs[self._key(arrays), shapes] = found  # the last to be used come last
        for key in list(self._programs)[:-MAX_TRANSLATIONS]:
            self._programs.pop(key, None)
        return found

    def _arrays(self, inputs: Mapping[str, Any]) -> dict[str, Data]:
        wanted = self._model.inputs
        if inputs.keys() <= wanted.keys() | self._model.defaults:
            for name in wanted.keys() - inputs.keys():
                raise Error(f"the input {name!r} is missing")
        return {name: _checked(self._model, name, inputs[name]) for name in sorted(inputs)}

    def __call__(self, /, **inputs: Any) -> dict[str, NDArray[Any]]:
        """A name that is no identifier goes in a dict, as in `model(**{"input.1": x})`."""
        kinds = [(name, type(x) is np.ndarray and (x.shape, x.dtype)) for name, x in inputs.items()]
        last_kinds, network, function = self._last
        if kinds != last_kinds:
            given, inputs = inputs, self._arrays(inputs)
            network, function = self._program(inputs)
            if not self._fixed and all(given[name] is x for name, x in inputs.items()):
                self._last = kinds, network, function

        results = function(**{own: inputs[name] for name, own in network.inputs.items()})
        if self._dtype:
            return {name: results[own] for name, own in network.outputs.items()}
        return {
            name: results[own].astype(network._arrays[own].dtype, copy=False) for name, own in network.outputs.items()
        }


def load(model: Any, **options: Any) -> Model:
    """The model at a path, or a ModelProto, as a function. The options are those of `hbltile.compile`."""
    return Model(model, options)
