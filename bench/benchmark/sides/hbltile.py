"""Our side: libhbltile through include/hbltile.h. The method is "" or the seconds to tune for."""

import ctypes
import json
import os
import time
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_size_t, c_void_p
from functools import partial
from math import prod

from ..install import BUILD
from ..programs import Program
from ..work import Convolution, Work
from .base import Runner, Side


class Diag(ctypes.Structure):
    _fields_ = [("status", c_int), ("line", c_int), ("column", c_int), ("message", ctypes.c_char * 1024)]


class Array(ctypes.Structure):
    _fields_ = [("name", c_char_p), ("dtype", c_char_p), ("rank", c_int), ("shape", POINTER(c_int64))]


class HeapUse(ctypes.Structure):
    """glibc's struct mallinfo2."""

    _fields_ = [
        (name, c_size_t)
        for name in "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost".split()
    ]


def heap_bytes() -> int:
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = HeapUse
    use = mallinfo()
    return int(use.uordblks + use.hblkhd)


class Library(Side):
    def __init__(self, target: str) -> None:
        super().__init__(target)
        self.api = ctypes.CDLL(str(BUILD / "libhbltile.so"))
        self.api.hbltile_version.restype = self.api.hbltile_kernel_notice.restype = c_char_p
        self.api.hbltile_program_input.restype = POINTER(Array)
        self.diag = Diag()
        self.start_seconds = 0.0
        self.heap_before = 0
        self.check_arguments: tuple[object, ...] = ()

    def version(self) -> str:
        return str(self.api.hbltile_version().decode())

    def failure(self, status: object) -> str:
        return str(self.diag.message.decode())

    def call(self, function: str, *arguments: object) -> None:
        if status := self.api[f"hbltile_{function}"](*arguments, byref(self.diag)):
            raise RuntimeError(self.failure(status))

    def create(self, kind: str, verb: str, *arguments: object) -> c_void_p:
        handle = c_void_p()
        self.call(f"{kind}_{verb}", byref(handle), *arguments)
        self.cleanups.append(partial(self.api[f"hbltile_{kind}_free"], handle))
        return handle

    def parse(self, work: Work, **settings: str) -> tuple[c_void_p, c_void_p]:
        """Returns the program and its options."""
        options = self.create("options", "new")
        settings |= work.options if isinstance(work, Program) else {}
        settings |= {"winograd": "true"} if isinstance(work, Convolution) and work.winograd else {}
        for name, value in {"dtype": work.dtype, "threads": os.environ["OMP_NUM_THREADS"], **settings}.items():
            self.call("options_set", options, name.encode(), value.encode())
        source = work.program().encode()
        return self.create("program", "parse", source, c_size_t(len(source)), options), options

    def start(self, work: Work) -> tuple[c_void_p, c_void_p]:
        """Returns the program and its kernel."""
        self.heap_before = heap_bytes()
        began = time.perf_counter()
        program, options = self.parse(work)
        kernel = self.create("kernel", "compile", program, options)
        self.start_seconds = time.perf_counter() - began
        if notice := self.api.hbltile_kernel_notice(kernel):
            raise RuntimeError(notice.decode())
        return program, kernel

    def runner(self, work: Work, method: str) -> Runner:
        if method:
            report = c_char_p()
            self.call("tune", byref(report), *self.parse(work, tune=method))
            self.api.hbltile_free(report)
        program, kernel = self.start(work)
        addresses: list[int] = []
        while described := self.api.hbltile_program_input(program, len(addresses)):
            array = described.contents
            addresses.append(self.work_input(work, array.name.decode(), prod(array.shape[: array.rank])))
        inputs, outputs = ((c_void_p * len(places))(*places) for places in (addresses, self.outputs(work)))
        self.check_arguments = (None, program, inputs, outputs, None)
        return partial(self.api.hbltile_kernel_run, kernel, inputs, outputs, byref(self.diag))

    def check_with_plain_loops(self) -> None:
        self.call("check", *self.check_arguments)

    def costs(self) -> tuple[float, int]:
        """Of the last kernel: the seconds that it took to start, and the memory that it holds."""
        return self.start_seconds, heap_bytes() - self.heap_before

    def compile_seconds(self, work: Work) -> float:
        self.start(work)
        return self.start_seconds

    def traffic_over_bound(self, work: Work) -> dict[str, float]:
        """For each level of this machine, over the nests that run."""
        text = c_char_p()
        self.call("tile", byref(text), *self.parse(work, optimized="true", describe="true"))
        nests = json.loads(text.value or b"")["nests"]
        self.api.hbltile_free(text)
        levels: dict[str, list[tuple[int, int]]] = {}
        for level in (level for nest in nests for level in nest["levels"]):
            if "traffic_bytes" in level:  # a leaf of a group has none of its own
                figures = level["traffic_bytes"], level["lower_bound_bytes"]
                levels.setdefault(level["text"]["name"], []).append(figures)
        return {name: sum(t for t, _ in pairs) / sum(b for _, b in pairs) for name, pairs in levels.items()}
