"""The driver's end of a side's process."""

import os
import signal
import subprocess
import sys
from multiprocessing import Pipe
from pathlib import Path
from typing import Any

from .install import BENCH, PYTHONS

ANSWER_SECONDS = 300
# Every side's own allocations get huge pages and are kept once freed, so that no run pays for page faults.
MALLOC = f"glibc.malloc.hugetlb=1:glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold={1 << 40}"
AVX2 = {"HBLTILE_TARGET": "avx2", "OPENBLAS_CORETYPE": "Haswell", "ONEDNN_MAX_CPU_ISA": "AVX2"}


class Failure(Exception):
    """A side refused, crashed, hung or gave a wrong answer."""


class Worker:
    """Starts on its first call, and again after a crash. Between calls it is stopped, so its threads cannot spin."""

    def __init__(self, library: str, target: str, threads: int, cache: Path, pinned: bool = True) -> None:
        self.library, self.target = library, target
        self.process: subprocess.Popen[bytes] | None = None
        self.environment = {
            **{name: value for name, value in os.environ.items() if name not in AVX2},
            **{f"{name}_NUM_THREADS": str(threads) for name in ("OMP", "MKL", "OPENBLAS")},
            **({"OMP_PROC_BIND": "close", "OMP_PLACES": "cores"} if pinned else {}),
            **(AVX2 if target == "avx2" else {}),
            "GLIBC_TUNABLES": MALLOC,
            "HBLTILE_CACHE": str(cache),
            "HBLTILE_COMPILE": "always",
            "PYTHONPATH": str(BENCH),
        }

    def start(self) -> "subprocess.Popen[bytes]":
        self.connection, theirs = Pipe()
        python = str(PYTHONS.get(self.library, sys.executable))
        command = [python, "-m", "benchmark.sides", self.library, self.target, str(theirs.fileno())]
        with theirs:
            return subprocess.Popen(command, env=self.environment, pass_fds=[theirs.fileno()])

    def call(self, name: str, *arguments: object) -> Any:
        self.process = process = self.process or self.start()
        process.send_signal(signal.SIGCONT)
        try:
            self.connection.send((name, arguments))
            if not self.connection.poll(ANSWER_SECONDS):
                self.close()
                raise Failure(f"{self.library}: no answer in {ANSWER_SECONDS} s")
            error, answer = self.connection.recv()
        except (EOFError, ConnectionError):
            status = process.wait()
            self.close()
            cause = signal.Signals(-status).name if status < 0 else f"status {status}"
            raise Failure(f"{self.library}: its process ended with {cause}") from None
        process.send_signal(signal.SIGSTOP)
        if error is not None:
            raise Failure(f"{self.library}: {error}")
        return answer

    def release(self) -> None:
        if self.process:
            self.call("release")

    def close(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()
            self.connection.close()
            self.process = None
