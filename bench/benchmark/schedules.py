"""A user's own tiles, beside the kernel that we plan ourselves."""

import json
import shlex
import subprocess
from dataclasses import dataclass

from .install import BUILD
from .results import Row

GROUP = "schedules"
TURNS = 3
MATMUL = "size i, j, k = {}; C[i,j] = A[i,k] * B[k,j]"
NHWC = (
    "size n = 8; size p, q = 56; size r, s = 3; size c, k = 64; array X[n,56,56,c] pad 0; "
    "Y[n,p,q,k] = X[n,p+r-1,q+s-1,c] * W[r,s,c,k]"
)
NCHW = "size n = 8; size p, q = 28; size r, s = 3; size c, k = 128; Y[n,k,p,q] = X[n,c,p+r,q+s] * W[k,c,r,s]"


@dataclass(frozen=True)
class Comparison:
    name: str
    program: str
    dtype: str
    schedule: str

    @property
    def key(self) -> str:
        return f"{GROUP}/{self.name}"

    def __str__(self) -> str:
        return shlex.join(["build/hbltile", "run", self.program, "--dtype", self.dtype, *self.schedule.split()])


def cases() -> list[Comparison]:
    return [
        Comparison("matmul/f32-panels", MATMUL.format(1024), "f32", "--tile i=64,j=256,k=128 --order i,k,j"),
        Comparison("matmul/f32-cubes", MATMUL.format(1024), "f32", "--tile i=128,j=128,k=128"),
        Comparison("matmul/f64-cubes", MATMUL.format(1000), "f64", "--tile i=64,j=64,k=64"),
        Comparison("matmul/f64-whole-sum", MATMUL.format(1000), "f64", "--tile i=64,j=64"),
        Comparison("convolution/nhwc-rows", NHWC, "f32", "--tile n=1,p=8,q=28"),
        Comparison("convolution/nhwc-channels", NHWC, "f32", "--tile n=1,p=14,q=14,k=32"),
        Comparison("convolution/nchw-rows", NCHW, "f32", "--tile n=1,k=32,p=14"),
        Comparison("convolution/nchw-channels", NCHW, "f32", "--tile n=1,k=64,c=32"),
    ]


def run(case: Comparison, threads: int, arguments: str) -> float:
    words = [str(BUILD / "hbltile"), "run", case.program, "--dtype", case.dtype, "--threads", str(threads), "--json"]
    done = subprocess.run([*words, *arguments.split()], capture_output=True, text=True, check=True)
    return float(json.loads(done.stdout)["seconds"])


def measure(case: Comparison, threads: int) -> Row:
    row = Row(GROUP, case.name, threads, peer="default kernel")
    try:
        run(case, threads, f"{case.schedule} --check")
        turns = [[run(case, threads, f"{own} --repeat 10") for own in (case.schedule, "")] for _ in range(TURNS)]
    except subprocess.CalledProcessError as failure:
        row.error = failure.stderr.partition("\n")[0] or f"status {failure.returncode}"
        return row
    row.seconds, row.peer_seconds = map(min, zip(*turns))
    return row
