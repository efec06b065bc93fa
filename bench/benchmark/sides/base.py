"""What every side has in common: its arrays, and the loop that times it."""

import ctypes
import math
import mmap
import os
import time
from abc import ABC, abstractmethod
from array import array
from collections.abc import Callable
from ctypes import c_int, c_int64, c_uint64, c_void_p
from functools import partial

from ..install import support_library
from ..work import ELEMENT_BYTES, Contraction, Work

HUGE_PAGE_BYTES = 2 << 20
SLOT_BYTES = 1 << 30  # of address space; only what is used gets memory
INPUT_SEEDS = {"A": 1, "X": 1, "B": 2, "W": 2, "dY": 3}
# One thread's CPU time leaves out whatever else the machine runs. That of several would count their waiting.
clock = time.thread_time if os.environ["OMP_NUM_THREADS"] == "1" else time.perf_counter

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
        self.inputs: dict[tuple[int, str], Slot] = {}
        self.result = Slot()
        self.runners: dict[str, Runner] = {}
        self.cleanups: list[Runner] = []

    @abstractmethod
    def version(self) -> str: ...

    @abstractmethod
    def runner(self, work: Work, method: str) -> Runner: ...

    def input(self, name: str, elements: int, dtype: str) -> int:
        """The address of an input, which holds the same numbers in every process."""
        seed, size = INPUT_SEEDS[name], ELEMENT_BYTES[dtype]
        if (seed, dtype) not in self.inputs:
            self.inputs[seed, dtype] = Slot()
        slot = self.inputs[seed, dtype]
        address = slot.take(elements * size)
        self.support.support_fill(c_void_p(address), size, c_int64(slot.filled), c_int64(elements), c_uint64(seed))
        slot.filled = max(slot.filled, elements)
        return address

    def output(self, work: Work) -> int:
        return self.result.take(work.output_elements * ELEMENT_BYTES[work.dtype])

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
        run, best = self.runners[method], math.inf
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
