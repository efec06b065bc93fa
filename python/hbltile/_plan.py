"""A program compiled for one set of shapes, which any number of threads may run."""

import time
from collections.abc import Callable, Hashable, Sequence
from ctypes import addressof, c_void_p
from math import prod
from typing import Any

from . import _library, _native, _threads
from ._device import DeviceArray, load_nvrtc_of_pip
from ._errors import warn
from ._program import ArrayInfo, Program, Settings, Source
from ._sparse import Entries, Handle

MAX_SERIAL_WORK = 1 << 14  # the interpreter uses no OpenMP for this many points
MAX_BRIEF_WORK = 1e8
# A longer run is made on a helper thread, for the sake of Ctrl-C. Its team then competes with the caller's, which may
# still be spinning: beside PyTorch, a run of 24 ms took 87.
BRIEF_SECONDS = 0.5
STREAM_OF_EACH_THREAD = 2  # cudaStreamPerThread, which on a helper thread would be another
GPU_DISCOUNT = 8  # on its bytes in the cache: a GPU runs a large plan a hundred times as fast as it is made
BYTES_FOR_AN_ENTRY = 48  # roughly, with the lists that a kernel makes of it

# The address of a dense array, or the entries of a sparse one. Those of an output are replaced.
Operand = int | Entries | None
# The data of an input that is constant, else None.
Constants = Callable[[ArrayInfo], Any]


def _address(array: Any) -> int:
    return array.address if isinstance(array, DeviceArray) else _library.address(array)


def _handles(function: Any, program: Program, arrays: Sequence[ArrayInfo]) -> dict[int, Handle]:
    return {k: Handle(function(program.handle, k)) for k, array in enumerate(arrays) if array.entries is not None}


class Kernel:
    """Runs one call at a time."""

    _free = _library.kernel_free

    def __init__(self, source: Source, settings: Settings, constants: Constants | None) -> None:
        self.handle = c_void_p()
        self.program = program = Program(source, settings)
        self._constants = list(map(constants, program.inputs)) if constants else []  # the library borrows them
        addresses = [None if array is None else _address(array) for array in self._constants]
        bound = (c_void_p * len(addresses))(*addresses) if constants else None
        with _threads.no_fork():
            source.call(_library.kernel_bind, self.handle, program.handle, bound, program.options.handle)
        self.inputs: Any = (c_void_p * len(program.inputs))()
        self.outputs: Any = (c_void_p * len(program.outputs))()
        self.diag = _library.Diag()
        is_given = bytes(
            x.name in settings.shapes and not (constants and self._constants[k] is not None)
            for k, x in enumerate(program.inputs)
        )
        self._call = _native.Call(program.handle, self.handle, addressof(self.diag), is_given)
        self.call = addressof(self._call)
        self._sparse_inputs = _handles(_library.program_input, program, program.inputs)
        self._sparse_outputs = _handles(_library.program_output, program, program.outputs)

    def run(self, inputs: Sequence[Operand], outputs: Sequence[Operand], owners: object) -> None:
        """`owners` keeps the addresses valid, even if an interrupt ends the caller first."""
        if self._sparse_inputs or self._sparse_outputs:
            self._run_with_entries(inputs, outputs)
        else:
            self._run(inputs, outputs)

    def _run_with_entries(self, inputs: Sequence[Operand], outputs: Sequence[Operand]) -> None:
        given, made = list(inputs), list(outputs)
        for k, own in self._sparse_inputs.items():
            if isinstance(entries := inputs[k], Entries):
                own.set(entries)
                given[k] = own.handle.value
        for k, own in self._sparse_outputs.items():
            made[k] = own.handle.value
        self._run(given, made)
        for k, entries in enumerate(outputs):
            if isinstance(entries, Entries):
                self._sparse_outputs[k].get(entries)

    def _run(self, inputs: Sequence[Operand], outputs: Sequence[Operand]) -> None:
        self.inputs[:], self.outputs[:] = inputs, outputs
        if _library.kernel_run(self.handle, self.inputs, self.outputs, self.diag):
            raise self.program.source.failure(self.diag)

    def __del__(self) -> None:
        self._free(self.handle)


class Plan:
    """Threads share no lock: each takes an idle kernel, or makes another from the kernel cache."""

    def __init__(self, source: Source, settings: Settings, constants: Constants | None = None) -> None:
        self._source, self._settings, self._constants = source, settings, constants
        self.key: Hashable = None  # in the cache
        self.types = settings.types
        self.has_device = settings.options.get("device") is not None
        self._takes_streams = str(settings.options.get("device")).startswith("cuda")
        if self._takes_streams:
            load_nvrtc_of_pip()
        kernel = self._new_kernel()
        self._idle = [kernel]
        self.inputs, self.outputs = kernel.program.inputs, kernel.program.outputs
        operands = self.inputs + self.outputs
        entries = sum(array.entries or 0 for array in operands)
        self.kernel_bytes: int = _library.kernel_bytes(kernel.handle) + BYTES_FOR_AN_ENTRY * entries
        largest = max((prod(array.shape) if array.entries is None else entries for array in operands), default=0)
        self.work: float = max(_library.kernel_flops(kernel.handle) / 2, largest)  # roughly in points
        self.runs_to_repay: float = _library.kernel_runs_to_repay(kernel.handle)
        notice = _library.kernel_notice(kernel.handle)
        self._serial = settings.options.get("compile") == "never" and self.work <= MAX_SERIAL_WORK
        blocks = _library.program_blocks(kernel.program.handle)
        self._lengthy = self.work > MAX_BRIEF_WORK or blocks != _library.NO_BLOCKS
        self._open_ended = blocks == _library.OPEN_BLOCKS  # one run's time says nothing of the next
        for message in kernel.program.warnings + ([notice.decode(errors="replace")] if notice else []):
            warn(message)

    @property
    def held_bytes(self) -> int:
        return self.kernel_bytes * max(len(self._idle), 1) // (GPU_DISCOUNT if self._takes_streams else 1)

    def _new_kernel(self) -> Kernel:
        if self._settings.options.get("compile") == "never" and not _threads.forked:
            return Kernel(self._source, self._settings, self._constants)
        return _threads.call_aside(lambda: Kernel(self._source, self._settings, self._constants))

    def run_quickly(self, inputs: dict[str, Any]) -> dict[str, Any] | None:
        """None unless the run is brief, and its inputs are arrays with the plan's own names, shapes and types."""
        if self._lengthy or _threads.forked or self._takes_streams:
            return None
        try:
            kernel = self._idle.pop()
        except IndexError:
            return None
        results: dict[str, Any] = {}
        status = _native.call(kernel.call, inputs, results)
        if status > 0:
            raise self._source.failure(kernel.diag)
        self._idle.append(kernel)
        return None if status == _native.REFUSED else results

    def run(
        self,
        inputs: Sequence[Operand],
        outputs: Sequence[Operand],
        owners: object,
        shared: bool = False,
        stream: int = 0,
    ) -> None:
        """An output that the caller would still have after an interrupt is `shared`, and the interrupt waits."""
        try:
            kernel = self._idle.pop()
        except IndexError:
            kernel = self._new_kernel()
        if self._takes_streams:
            _library.kernel_set_stream(kernel.handle, stream)
        if (self._lengthy or (_threads.forked and not self._serial)) and stream != STREAM_OF_EACH_THREAD:
            start = time.perf_counter()
            _threads.call_aside(lambda: kernel.run(inputs, outputs, owners), shared)
            self._lengthy = self._open_ended or time.perf_counter() - start > BRIEF_SECONDS
        else:
            kernel.run(inputs, outputs, owners)
        if self.has_device:  # the host's operands have got their room there
            self.kernel_bytes = _library.kernel_bytes(kernel.handle)
        self._idle.append(kernel)
