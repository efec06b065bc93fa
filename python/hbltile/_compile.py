"""Programs as functions of NumPy arrays, or of arrays on a device."""

import weakref
from collections.abc import Collection, Hashable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import inf, prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _cache, _library, _native
from ._built_in import always_compiles
from ._arrays import EXACT_IN_F32, EXACT_IN_F64, F32, NUMBERS, holds_integers, number_array, numeric_array, part_type
from ._device import (
    TYPE_NAMES,
    DeviceArray,
    Home,
    Repeats,
    common_home,
    completed,
    device_for,
    is_on_device,
    making_room,
)
from ._errors import Error, NoMemory
from ._plan import Operand, Plan
from ._program import ArrayInfo, Options, Program, ProgramArgument, Settings, Source, is_path, load_source, type_name
from ._sparse import Entries, Sparse, entries_of, is_sparse, nonzeros_of, scipy_array
from ._spread import first_spread
from ._stored_types import SMALL, STORED_TYPES, integer_name, largest_integer, offered_type, returned, stored

Data = NDArray[Any] | Entries | DeviceArray
# By the identity of an array and a type: that array, and its copy in that type.
Conversions = dict[tuple[int, str], tuple[Data, Data | None]]
LEAST_RUNS_OF_FIRST_SHAPES, LEAST_RUNS_OF_SPARSE = 2000, 20
MAX_ELEMENTS_TO_PLAN_TWICE = 1 << 20
MAX_RECENT = 3
NEED_KERNELS = ("tile", "order", "memory", "device")  # options that only compiled kernels honour in full
SMALLEST_F32, LARGEST_F32 = float(np.finfo(F32).tiny), float(np.finfo(F32).max)


def _data_of(value: Any, name: str) -> Data:
    if type(value) in NUMBERS:
        return (
            np.array(value) if type(value) is int and EXACT_IN_F64 < abs(value) < 2**63 else number_array(value, name)
        )
    if type(value) is not np.ndarray and is_on_device(value):
        return value if isinstance(value, DeviceArray) else DeviceArray(value, name)
    return entries_of(value, name) if type(value) is not np.ndarray and is_sparse(value) else numeric_array(value, name)


def _as_input(given: Data | None, wanted: ArrayInfo) -> Data | None:
    name = f"'{wanted.name}'"
    if given is None:
        return None
    if isinstance(given, DeviceArray):
        return given.stored(wanted.dtype, name)
    if wanted.entries is None and not isinstance(given, Entries):
        return stored(given, wanted.dtype, name)
    entries = given if isinstance(given, Entries) else nonzeros_of(given)
    entries.check(STORED_TYPES[wanted.dtype], name)
    return entries


def _room_for(made: ArrayInfo, home: Home | None) -> Data:
    if home:
        return DeviceArray(home.empty(made.shape, TYPE_NAMES[made.dtype]), made.name, home)
    dtype = STORED_TYPES[made.dtype]
    return _native.empty(made.shape, dtype) if made.entries is None else Entries(made.shape, (), np.empty(0, dtype))


def _result(data: Data, name: str) -> Any:
    if isinstance(data, DeviceArray):
        return data.array
    return scipy_array(data, name) if isinstance(data, Entries) else returned(data)


def _operand(data: Data | None) -> Operand:
    if isinstance(data, DeviceArray):
        return data.address
    return _library.address(data) if isinstance(data, np.ndarray) else data


def _default_type(arrays: Mapping[str, Data], largest: Mapping[str, int]) -> str:
    """float32 if the floats are, and the integers, such as masks and labels, are exact in it."""
    if (
        not 0
        < max([part_type(array.dtype).itemsize for array in arrays.values() if array.dtype.kind in "fc"], default=0)
        <= F32.itemsize
    ):
        return "f64"
    for name, array in arrays.items():
        if array.dtype.kind not in "fc" and largest.get(name, inf) > EXACT_IN_F32:
            if isinstance(array, DeviceArray):
                return "f64"
            if not (array.integers_fit_f32 if isinstance(array, Entries) else holds_integers(F32, array)):
                return "f64"
    return "f32"


def _number_type(number: float) -> str:
    """One that float32 would turn into 0 or an infinity is never rounded."""
    if type(number) is not float and abs(number) < LARGEST_F32:
        return offered_type("number", abs(int(number)))
    return "f64" if 0 < abs(number) < SMALLEST_F32 or LARGEST_F32 < abs(number) < inf else "number"


def _numbers_among(inputs: Mapping[str, Any]) -> dict[str, str]:
    numbers = {name: _number_type(value) for name, value in inputs.items() if type(value) in NUMBERS}
    return numbers | {name: "c128" for name, value in inputs.items() if type(value) is complex}


def _largest_integers(arrays: Mapping[str, Data], dtype: str | None) -> dict[str, int]:
    """With a `dtype`, only scalars stay whole, since they may be subscripts."""
    return {
        name: x.largest_integer() if isinstance(x, DeviceArray) else largest_integer(x)
        for name, x in arrays.items()
        if not isinstance(x, Entries) and x.dtype.kind not in "fc" and not (dtype and x.ndim)
    }


def _are_as_planned(inputs: Mapping[str, Any], plan: Plan) -> bool:
    """If so, every call with arrays of these shapes and types, and with small integers, has this plan."""
    if any(type(x) is not np.ndarray for x in inputs.values()):
        return False
    bounds = {plan.types.get(name, "").partition("<=")[2] for name in inputs}
    return bounds <= {"", str(SMALL)} and all(
        inputs[x.name].dtype == STORED_TYPES[x.dtype] for x in plan.inputs if x.name in inputs
    )


def _floats_among(inputs: Mapping[str, Any]) -> tuple[Hashable, list[Any]]:
    """The names, with the types that Python's floats count as; and the other values."""
    others = [x for x in inputs.values() if type(x) is not float]
    if len(others) == len(inputs):
        return tuple(inputs), others
    return tuple((name, type(x) is float and _number_type(x)) for name, x in inputs.items()), others


def _are_read_in_place(inputs: Mapping[str, Any], arrays: Mapping[str, Data], plan: Plan) -> bool:
    """Whether all but Python's floats are device arrays that kernels take as they are. Those of integers are not, since
    their numbers decide the plan."""
    types = {x.name: TYPE_NAMES[x.dtype] for x in plan.inputs}
    others = {name: arrays[name] for name, x in inputs.items() if type(x) is not float}
    return all(
        isinstance(x, DeviceArray) and x.is_dense and x.dtype.kind in "fc" and x.type_name == types.get(name)
        for name, x in others.items()
    )


def _may_overlap(one: Data, other: Data) -> bool:
    if isinstance(one, DeviceArray) and isinstance(other, DeviceArray):
        return one.address < other.address + other.nbytes and other.address < one.address + one.nbytes
    return isinstance(one, np.ndarray) and isinstance(other, np.ndarray) and np.may_share_memory(one, other)


def _is_writable(data: Data, given: Any, dtype: str) -> bool:
    if isinstance(data, DeviceArray):  # PyTorch makes a copy of a tensor that it has conjugated or negated lazily
        is_itself = not hasattr(given, "data_ptr") or given.data_ptr() == data.address
        return is_itself and data.is_dense and data.type_name == TYPE_NAMES[dtype]
    return data is given and given.dtype == STORED_TYPES[dtype] and bool(given.flags.carray)


def _missing(name: str) -> Error:
    return Error(f"the input '{name}' is missing; pass it as {name}=...")


def _first_cause(error: Error, source: Source, settings: Settings) -> Error:
    """An index lacks its extent if the input that would give it was left out."""
    with suppress(Error):
        for wanted in Program(source, replace(settings, options={**settings.options, "any_extents": True})).inputs:
            if wanted.shape and not wanted.optional and wanted.name not in settings.shapes:
                return _missing(wanted.name)
    return error


def _least_runs_uncompiled(settings: Settings, has_run: bool) -> float:
    """A plan starts uncompiled if a compiler would take this many of its runs to repay. Later shapes may never come
    again, while the first are likely to. The work on one sparse input is known roughly, and that on two hardly."""
    if len(settings.entries) > 1 or any(settings.options.get(name) is not None for name in NEED_KERNELS):
        return inf
    if settings.entries:
        return LEAST_RUNS_OF_SPARSE
    if has_run:
        return 1
    is_small = sum(map(prod, settings.shapes.values())) <= MAX_ELEMENTS_TO_PLAN_TWICE
    return LEAST_RUNS_OF_FIRST_SHAPES if is_small else inf


class Bound:
    """Constant inputs, which nothing may change. Plans that get the same arrays share what they derive from them."""

    def __init__(self, arrays: Mapping[str, Data], conversions: Conversions | None = None) -> None:
        self.arrays = arrays
        self.dense = {name for name, array in arrays.items() if not isinstance(array, Entries)}
        self._conversions = {} if conversions is None else conversions

    def holds(self, wanted: ArrayInfo) -> bool:
        return wanted.name in self.dense and wanted.entries is None

    def data_of(self, wanted: ArrayInfo) -> Data | None:
        if not self.holds(wanted):
            return None
        given = self.arrays[wanted.name]
        key = (id(given), wanted.dtype)
        if key in self._conversions:
            return self._conversions[key][1]
        data = _as_input(given, wanted)
        return data if data is given else self._conversions.setdefault(key, (given, completed(data)))[1]


class Compiled:
    """A program to call with its inputs by name. It is planned for each new set of shapes and types."""

    def __init__(self, source: Source, settings: Settings, bound: Bound | None = None) -> None:
        self._source, self._settings, self._bound = source, settings, bound
        self._dtype = None if settings.options.get("dtype") is None else type_name(settings.options["dtype"])
        self._identity = (source.text, source.name, repr(settings), bound)
        if bound:  # its plans hold its arrays, and can serve no other function
            weakref.finalize(self, _cache.forget, self._identity).atexit = False
        self._numbers: dict[str, str] = {}  # the types of the bound inputs that were Python's numbers
        self._has_run = False
        self._recent: tuple[Hashable, ...] = ()  # the keys of the last plans that took only arrays of their own types
        self._repeats: Repeats[tuple[Hashable, Home]] = Repeats()  # likewise, for arrays on a device
        self._bound_largest: dict[str, int] | None = None

    def bind(self, /, **constants: Any) -> "Compiled":
        """The function of the other inputs. These are copied, and what depends on them alone is computed and packed
        once for each plan."""
        arrays = dict(self._bound.arrays) if self._bound else {}
        for name, value in constants.items():
            data = _data_of(Sparse(value) if is_sparse(value) else value, f"'{name}'")
            arrays[name] = data if isinstance(data, Entries) else completed(data.copy())
        function = Compiled(self._source, self._settings, Bound(arrays))
        function._numbers = {name: kind for name, kind in self._numbers.items() if name not in constants}
        function._numbers |= _numbers_among(constants)
        return function

    def _new_plan(self, settings: Settings, is_hot: bool) -> Plan:
        """A plan starts without a compiler if its runs lose little by that. Counts decide, so a rerun of a script gives
        the same bits."""

        def plan_with(**options: str) -> Plan:
            own = replace(settings, options={**settings.options, **options})
            return Plan(self._source, own, self._bound.data_of if self._bound else None)

        if is_hot or settings.options.get("compile") not in (None, "auto"):
            plan = plan_with(compile="always") if is_hot else plan_with()
            plan.runs_to_repay = inf
            return plan
        least_runs = _least_runs_uncompiled(settings, self._has_run)
        if least_runs < inf and not always_compiles():
            with suppress(MemoryError):  # fused kernels may need less
                if (plan := plan_with(compile="never")).runs_to_repay >= least_runs:
                    return plan
        return plan_with()

    def _plan(self, arrays: Mapping[str, Data], dtype: str, types: Mapping[str, str]) -> Plan:
        entries = {name: array.values.size for name, array in arrays.items() if isinstance(array, Entries)}
        key: tuple[object, ...] = (self._identity, dtype, *[(name, array.shape) for name, array in arrays.items()])
        home = common_home(arrays.values())
        device = device_for(self._settings.options.get("device"), home)
        key += (device, *types.items())
        if entries:  # a plan serves any number of them, and suits those within a factor of two
            key += tuple((name, count.bit_length()) for name, count in entries.items())
        plan: Plan | None = _cache.find(key)
        if plan is None or plan.runs_to_repay <= 0:
            shapes = {name: array.shape for name, array in arrays.items()}
            settings = Settings(
                self._settings.sizes,
                shapes,
                {**self._settings.options, "dtype": dtype, "device": device},
                entries,
                types,
            )
            make = partial(self._new_plan, settings, is_hot=plan is not None)
            try:
                plan = making_room(make, home) if device else make()
            except Error as error:
                raise _first_cause(error, self._source, settings) from None
            for wanted in plan.inputs:
                if wanted.name not in arrays and not wanted.optional:
                    raise _missing(wanted.name)
                if shapes.get(wanted.name, wanted.shape) != wanted.shape:
                    raise Error(f"'{wanted.name}' has the shape {shapes[wanted.name]}, but needs {wanted.shape}")
            plan.key = key
            _cache.store(key, plan)
        plan.runs_to_repay -= 1
        self._has_run = True
        return plan

    def _prepare(self, inputs: Mapping[str, Any]) -> tuple[Plan, dict[str, Data]]:
        arrays = {name: _data_of(value, f"'{name}'") for name, value in inputs.items()}
        numbers = _numbers_among(inputs)
        largest = _largest_integers({name: x for name, x in arrays.items() if name not in numbers}, self._dtype)
        if self._bound:
            for name in inputs.keys() & self._bound.arrays.keys():
                raise Error(f"'{name}' is bound; to change it, bind it again")
            if self._bound_largest is None:
                constants = {name: x for name, x in self._bound.arrays.items() if name not in self._numbers}
                self._bound_largest = _largest_integers(constants, self._dtype)
            arrays, numbers = {**arrays, **self._bound.arrays}, numbers | self._numbers
            largest |= self._bound_largest
        dtype = self._dtype or _default_type({name: x for name, x in arrays.items() if name not in numbers}, largest)

        types = {name: kind for name, kind in numbers.items() if dtype in ("f32", "c64", "c128") or "<=" in kind}
        narrow = dtype in ("f32", "c64", "f16", "bf16")
        types |= {name: "c64" if narrow else "c128" for name, x in arrays.items() if x.dtype.kind == "c"}
        for name, most in largest.items():
            types[name] = offered_type("number" if self._dtype else integer_name(arrays[name].dtype), most)
        return self._plan(arrays, dtype, types), arrays

    def _run(self, plan: Plan, arrays: Mapping[str, Data], state: Collection[str] = ()) -> dict[str, Any]:
        bound = self._bound
        inputs = [None if bound and bound.holds(x) else _as_input(arrays.get(x.name), x) for x in plan.inputs]
        home = common_home(arrays.values())
        outputs = {x.name: arrays[x.name] if x.name in state else _room_for(x, home) for x in plan.outputs}
        addresses = list(map(_operand, inputs)), list(map(_operand, outputs.values()))
        run = partial(plan.run, *addresses, (inputs, outputs), stream=home.stream() if home else 0)
        for name in state:
            if isinstance(changed := arrays[name], DeviceArray):
                changed.home.note_change(changed.array)
        if plan.has_device and not state:  # a run that fails may have changed a state
            making_room(run, home)
        else:
            run()
        return {name: _result(data, name) for name, data in outputs.items()}

    def _run_again(self, inputs: Mapping[str, Any], key: Hashable, home: Home) -> dict[str, Any] | None:
        """None if the plan has left the cache, or memory must be freed first."""
        plan: Plan | None = _cache.find(key)
        if plan is None:
            return None
        given: list[Operand] = []
        numbers = []
        for x in plan.inputs:
            value = inputs.get(x.name)
            if type(value) is float:
                numbers.append(_as_input(_data_of(value, f"'{x.name}'"), x))
            given.append(
                _operand(numbers[-1]) if type(value) is float else None if value is None else home.address(value)
            )
        made = {x.name: home.empty(x.shape, TYPE_NAMES[x.dtype]) for x in plan.outputs}
        try:
            plan.run(given, list(map(home.address, made.values())), (inputs, numbers, made), stream=home.stream())
        except NoMemory:
            return None
        return made

    def __call__(self, /, **inputs: Any) -> dict[str, Any]:
        """The outputs by name, as new arrays: SciPy's `coo_array`, if they are sparse. No input changes. If one is
        spread over ranks or lies on a device, so do the outputs."""
        for key in self._recent:
            plan: Plan | None = _cache.find(key)
            if plan and plan.runs_to_repay > 0 and (results := plan.run_quickly(inputs)) is not None:
                plan.runs_to_repay -= 1
                return results
        if self._repeats.are_kept:
            repeated = self._repeats.find(*_floats_among(inputs))
            if repeated and (results := self._run_again(inputs, *repeated)) is not None:
                return results
        if (spread := first_spread(inputs.values())) is not None:
            return spread._run(self._source, self._settings, {**inputs, **(self._bound.arrays if self._bound else {})})

        plan, arrays = self._prepare(inputs)
        if plan.key not in self._recent and _are_as_planned(inputs, plan):
            self._recent = (plan.key, *self._recent)[:MAX_RECENT]
        if plan.has_device and (home := common_home(arrays.values())) and _are_read_in_place(inputs, arrays, plan):
            self._repeats.keep(home, *_floats_among(inputs), (plan.key, home))
        return self._run(plan, arrays)

    def update(self, state: Mapping[str, Any], /, **inputs: Any) -> dict[str, Any]:
        """As a call with the arrays of `state` among the inputs, but the outputs of those names are written into them.
        So a step on a cache costs only the elements that it changes."""
        plan, arrays = self._prepare({**inputs, **state})
        types = {made.name: made.dtype for made in plan.outputs if made.entries is None}
        for name, array in state.items():
            if name not in types:
                raise Error(f"'{name}' is no dense output, so it cannot be updated")
            if any(_may_overlap(arrays[name], arrays[other]) for other in state if other != name):
                raise Error(f"'{name}' shares memory with another array of the state")
            if types[name] == "bf16" and not is_on_device(array):
                raise Error(f"'{name}' is bf16, which NumPy lacks, so it cannot be updated in place")
            if not _is_writable(arrays[name], array, types[name]):
                raise Error(
                    f"to be updated in place, '{name}' must be a writable {TYPE_NAMES[types[name]]} array in C order"
                )
        return self._run(plan, arrays, state)


def compile(program: ProgramArgument, sizes: Mapping[str, float] | None = None, **options: Any) -> Compiled:
    """The program as a function from named arrays to a dict of its outputs.

    `program` is its text, an einsum string or the path of a .hbl file. Extents come from the arrays and from `sizes`.
    The options are the library's for kernels, such as `threads`, `dtype` and `device`, and `keep`: more arrays
    to return."""
    if is_path(program, ".c") or is_path(program, ".onnx"):
        raise Error(f"{program} is not in hbltile's language; show(path, sizes).program is its loops as a program")
    source, settings = load_source(program), Settings(dict(sizes or {}), {}, options)
    source.call(_library.program_check_syntax, source.text, len(source.text))
    Options(settings).check("kernel_compile")
    return Compiled(source, settings)
