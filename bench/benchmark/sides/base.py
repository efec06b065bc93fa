"""What every side has in common: its arrays, and the loop that times it."""

import ctypes
import math
import mmap
import os
import time
import zlib
from abc import ABC, abstractmethod
from array import array
from collections.abc import Callable
from ctypes import c_double, c_int, c_int64, c_uint64, c_void_p
from functools import partial
from itertools import accumulate

from ..install import support_library
from ..programs import Program
from ..work import ELEMENT_BYTES, Contraction, Work

HUGE_PAGE_BYTES = 2 << 20
SLOT_BYTES = 1 << 30  # of address space; only what is used gets memory
INPUT_SEEDS = {"A": 1, "X": 1, "B": 2, "W": 2, "dY": 3}

Runner = Callable[[], object]  # computes the answer once; anything true that it returns is a failure


class Slot:
    """Room for one array, aligned to a huge page and reused from case to case."""

    def __init__(self) -> None:
        self.memory = mmap.mmap(-1, SLOT_BYTES + HUGE_PAGE_BYTES, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
        self.memory.madvise(mmap.MADV_HUGEPAGE)
        start = ctypes.addressof(ctypes.c_char.from_buffer(self.memory))
        self.address = start + -start % HUGE_PAGE_BYTES
        self.filled = 0

    def take(self, size: int) -> int:
        if size > SLOT_BYTES:
            raise ValueError(f"an array of {size} bytes is past the benchmark's limit of {SLOT_BYTES}")
        return self.address


class Product(ctypes.Structure):
    """As in support.c."""

    _fields_ = [(name, c_void_p) for name in ("routine", "a", "b", "c")] + [
        (name, c_int) for name in ("m", "n", "k", "transpose_a", "transpose_b")
    ]


class Side(ABC):
    """The public methods are what the driver calls. A method is one of a library's ways to do the work."""

    def __init__(self, target: str) -> None:
        self.support = ctypes.CDLL(str(support_library(target)))
        self.support.support_fingerprint.restype = c_int64
        # One thread's CPU time leaves out whatever else the machine runs. That of several would count their waiting.
        self.clock = time.thread_time if os.environ["OMP_NUM_THREADS"] == "1" else time.perf_counter
        self.inputs: dict[tuple[int, str, float], Slot] = {}
        self.result = Slot()
        self.runners: dict[str, Runner] = {}
        self.cleanups: list[Runner] = []

    @abstractmethod
    def version(self) -> str: ...

    @abstractmethod
    def runner(self, work: Work, method: str) -> Runner: ...

    def input(self, name: str, elements: int, dtype: str, scale: float = 1) -> int:
        """The address of an input, which holds the same numbers in every process."""
        seed, size = INPUT_SEEDS.get(name) or zlib.crc32(name.encode()), ELEMENT_BYTES[dtype]
        if (seed, dtype, scale) not in self.inputs:
            self.inputs[seed, dtype, scale] = Slot()
        slot = self.inputs[seed, dtype, scale]
        address = slot.take(elements * size)
        stretch = c_int64(slot.filled), c_int64(elements)
        self.support.support_fill(c_void_p(address), size, *stretch, c_uint64(seed), c_double(scale))
        slot.filled = max(slot.filled, elements)
        return address

    def work_input(self, work: Work, name: str, elements: int) -> int:
        if isinstance(work, Program):  # whose inputs must all differ, whatever their names
            return self.input(f"program {name}", elements, work.dtype, work.scale(name))
        return self.input(name, elements, work.dtype)

    def output(self, work: Work) -> int:
        return self.result.take(work.output_elements * ELEMENT_BYTES[work.dtype])

    def outputs(self, work: Work) -> list[int]:
        shapes = list(work.outputs.values()) if isinstance(work, Program) else []
        sizes = (math.prod(shape) * ELEMENT_BYTES[work.dtype] for shape in shapes[:-1])
        return list(accumulate(sizes, initial=self.output(work)))

    def operands(self, work: Contraction) -> list[int]:
        inputs = (self.input(name, math.prod(shape), work.dtype) for name, shape in zip("AB", work.shapes))
        return [*inputs, self.output(work)]

    def gemm(self, library: ctypes.CDLL, routine: str, work: Work) -> Runner:
        assert isinstance(work, Contraction)
        a, b, out = work.subscripts
        address = ctypes.cast(library[routine], c_void_p)
        product = Product(address, *self.operands(work), *work.matrix_sizes, a[0] != out[0], b[1] != out[1])
        return partial(self.support[f"support_{routine}"], ctypes.byref(product))

    def failure(self, status: object) -> str:
        return f"a run failed with status {status}"

    def settle(self) -> None:
        """Puts the last answer into the output array, if the run left it elsewhere."""

    def first_run(self, work: Work, method: str) -> tuple[float, "array[float]"]:
        """Prepares the method and runs it once, over NaNs. Returns the seconds and the answer's fingerprint."""
        self.runners[method] = self.runner(work, method)
        size = ELEMENT_BYTES[work.dtype]
        ctypes.memset(self.output(work), 0xFF, work.output_elements * size)
        seconds = self.best_time(method, 0)
        self.settle()
        fingerprint = partial(
            self.support.support_fingerprint, c_void_p(self.output(work)), size, c_int64(work.output_elements)
        )
        sums = array("d", [0]) * fingerprint(None)
        fingerprint(c_void_p(sums.buffer_info()[0]))
        return seconds, sums

    def best_time(self, method: str, seconds: float) -> float:
        """The shortest of as many runs as start within that time, and at least one."""
        run, clock, best = self.runners[method], self.clock, math.inf
        deadline = clock() + seconds
        while True:
            start = clock()
            status = run()
            end = clock()
            if status:
                raise RuntimeError(self.failure(status))
            best = min(best, end - start)
            if end >= deadline:
                return best

    def release(self) -> None:
        self.runners.clear()
        while self.cleanups:
            self.cleanups.pop()()
