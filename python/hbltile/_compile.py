"""Programs as functions of NumPy arrays."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _cache, _library
from ._errors import BadType, Error
from ._plan import Operand, Plan
from ._program import ArrayInfo, Options, Program, ProgramArgument, Settings, Source, is_path, load_source
from ._sparse import Entries, entries_of, is_sparse, nonzeros_of, scipy_array

NUMPY_TYPES: dict[str, np.dtype[Any]] = {"f32": np.dtype(np.float32), "f64": np.dtype(np.float64)}
Data = NDArray[Any] | Entries


def real_array(value: ArrayLike, name: str) -> NDArray[Any]:
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise Error(f"{name} is not an array: {error}") from None
    if array.dtype.kind not in "fiub":
        raise BadType(f"{name} is of type {array.dtype}, but hbltile takes real numbers only")
    return array


def _data_of(value: Any, name: str) -> Data:
    return entries_of(value, name) if type(value) is not np.ndarray and is_sparse(value) else real_array(value, name)


def _as_input(given: Data | None, wanted: ArrayInfo) -> Data | None:
    if given is None or isinstance(given, Entries):
        return given
    return dense_array(given, NUMPY_TYPES[wanted.dtype]) if wanted.entries is None else nonzeros_of(given)


def _room_for(made: ArrayInfo) -> Data:
    dtype = NUMPY_TYPES[made.dtype]
    return np.empty(made.shape, dtype) if made.entries is None else Entries(made.shape, (), np.empty(0, dtype))


def _operand(data: Data | None) -> Operand:
    return _library.address(data) if isinstance(data, np.ndarray) else data


def dense_array(array: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """A copy only if a kernel could not read it as it is."""
    return array.astype(dtype, "C", copy=not array.flags.aligned)


def widest_type(given: Mapping[str, object], arrays: Mapping[str, Data]) -> str:
    """As in NumPy, a Python number leaves the choice to the arrays."""
    types = [array.dtype for name, array in arrays.items() if type(given[name]) not in (int, float, bool)]
    return "f32" if types and all(dtype.kind == "f" and dtype.itemsize <= 4 for dtype in types) else "f64"


def _missing(name: str) -> Error:
    return Error(f"the input '{name}' is missing; pass it as {name}=...")


def _first_cause(error: Error, source: Source, settings: Settings) -> Error:
    """An index lacks its extent if the input that would give it was left out."""
    if "has no extent" in str(error):
        with suppress(Error):
            for wanted in Program(source, replace(settings, options={**settings.options, "any_extents": True})).inputs:
                if wanted.shape and not wanted.optional and wanted.name not in settings.shapes:
                    return _missing(wanted.name)
    return error


class Compiled:
    """A program to call with its inputs by name. It is planned for each new set of shapes and types."""

    def __init__(self, source: Source, settings: Settings) -> None:
        source.call(_library.program_check_syntax, source.text, len(source.text))
        Options(settings)  # refuses a bad one now
        self._source, self._settings = source, settings
        self._identity = (source.text, source.name, repr(settings))

    def _plan(self, arrays: Mapping[str, Data], dtype: str) -> Plan:
        entries = {name: array.values.size for name, array in arrays.items() if isinstance(array, Entries)}
        key: tuple[object, ...] = (self._identity, dtype, *[(name, array.shape) for name, array in arrays.items()])
        if entries:  # a plan serves any number of them, and suits those within a factor of two
            key += tuple((name, count.bit_length()) for name, count in entries.items())
        plan: Plan | None = _cache.find(key)
        if plan is None:
            shapes = {name: array.shape for name, array in arrays.items()}
            options = {**self._settings.options, "dtype": self._settings.options.get("dtype") or dtype}
            settings = Settings(self._settings.sizes, shapes, options, entries)
            try:
                plan = Plan(self._source, settings)
            except Error as error:
                raise _first_cause(error, self._source, settings) from None
            for wanted in plan.inputs:
                if wanted.name not in arrays and not wanted.optional:
                    raise _missing(wanted.name)
                if shapes.get(wanted.name, wanted.shape) != wanted.shape:
                    raise Error(f"'{wanted.name}' has the shape {shapes[wanted.name]}, but needs {wanted.shape}")
            _cache.store(key, plan)
        return plan

    def _prepare(self, inputs: Mapping[str, Any]) -> tuple[Plan, dict[str, Data]]:
        arrays = {name: _data_of(value, f"'{name}'") for name, value in inputs.items()}
        return self._plan(arrays, widest_type(inputs, arrays)), arrays

    def _run(self, plan: Plan, arrays: Mapping[str, Data]) -> dict[str, Any]:
        inputs = [_as_input(arrays.get(wanted.name), wanted) for wanted in plan.inputs]
        outputs = {made.name: _room_for(made) for made in plan.outputs}
        plan.run(list(map(_operand, inputs)), list(map(_operand, outputs.values())), (inputs, outputs))
        return {name: scipy_array(data, name) if isinstance(data, Entries) else data for name, data in outputs.items()}

    def __call__(self, /, **inputs: Any) -> dict[str, Any]:
        """The outputs by name, as new arrays: SciPy's `coo_array`, if they are sparse. No input changes."""
        return self._run(*self._prepare(inputs))


def compile(program: ProgramArgument, sizes: Mapping[str, float] | None = None, **options: Any) -> Compiled:
    """The program as a function from named arrays to a dict of its outputs.

    `program` is its text, an einsum string or the path of a .hbl file. Extents come from the arrays and from `sizes`.
    The options are those of `hbltile run`, such as `threads` and `dtype`, and `keep`: more arrays to return."""
    if is_path(program, ".c") or is_path(program, ".onnx"):
        raise Error(f"{program} is not in hbltile's language; show(path, sizes).program is its loops as a program")
    return Compiled(load_source(program), Settings(dict(sizes or {}), {}, options))
