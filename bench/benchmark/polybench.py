"""C files: PolyBench's kernels beside gcc and Polly, and a flat matrix product beside OpenBLAS."""

import hashlib
import math
import operator
import os
import re
import shutil
import subprocess
import tempfile
import time
from array import array
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from .install import BENCH, BUILD, COMPILER, OUTPUT, ROOT, say
from .results import Row

GROUP = "polybench"
KERNELS = (
    "gemm 2mm 3mm atax bicg mvt gemver gesummv doitgen syrk syr2k covariance correlation symm trmm "
    "cholesky durbin gramschmidt lu ludcmp trisolv deriche floyd-warshall nussinov "
    "adi fdtd-2d heat-3d jacobi-1d jacobi-2d seidel-2d"
).split()
# The stencils again, on 128 MB or so, and for fewer steps.
PAST_CACHE = {
    "adi": "-DTSTEPS=10 -DN=2000",
    "fdtd-2d": "-DTMAX=60 -DNX=2000 -DNY=2600",
    "heat-3d": "-DTSTEPS=40 -DN=200",
    "jacobi-1d": "-DTSTEPS=50 -DN=8000000",
    "jacobi-2d": "-DTSTEPS=50 -DN=2800",
    "seidel-2d": "-DTSTEPS=16 -DN=4000",
}
FLAT_SIZES = ((1024, 1024, 1024), (1000, 1100, 1200), (2000, 500, 777))
# The file is tuned for the second of those, and runs these: m, n, k, and the padding of each row.
UNTUNED_SIZES = (
    (16, 16, 16, 0),
    (32, 32, 32, 0),
    (50, 50, 50, 0),
    (97, 101, 103, 3),
    (256, 256, 256, 0),
    (511, 513, 509, 5),
    (2048, 2048, 2048, 0),
    (1000, 1000, 16, 0),
    (2000, 16, 500, 8),
    (4, 2000, 2000, 0),
    (32, 32, 20000, 0),
)
OPTIMISED = ["-O3", "-march=native"]
# The peers may reorder sums, as we do, and are told that the arrays are apart.
FREEDOMS = "-fassociative-math -fno-signed-zeros -fno-trapping-math -fno-math-errno -DPOLYBENCH_USE_RESTRICT".split()
POLLY = ["-mllvm", "-polly", "-mllvm", "-polly-parallel", "-mllvm", "-polly-vectorizer=stripmine"]
MAX_TURNS, ENOUGH_SECONDS = 9, 1.5
TOLERANCES = {"deriche": 1e-5, "durbin": 1e-7}  # one computes in floats, and the other magnifies rounding
# Edits around the kernels, for all sides. Three inputs take half a minute to multiply out. Gram-Schmidt's has neither
# full rank nor rows enough, so that much of its result is rounding error.
EDITS = {
    r"for \(t = 0; t < n; \+\+t\)[^=]*=[^{}]*?A\[s\]\[t\];": "times_transpose(n, *A, **B);",
    r"\*100\) \+ 10;": "*100) + 10 + (i == j) * 1e5;",
    r"(DATA_PRINTF_MODIFIER, )Q\[i\]\[j\]": r"\1j < m ? Q[i][j] : 0",
}

folder: Path | None = None  # of PolyBench


@dataclass(frozen=True)
class Case:
    name: str
    sizes: tuple[int, int, int] | None = None  # of the flat product, as it is tuned
    runs: tuple[int, int, int, int] | None = None  # as it is run, if that differs

    @property
    def key(self) -> str:
        return f"{GROUP}/{self.name}"

    @property
    def kernel(self) -> str:
        return self.name.rpartition("/")[2]

    @property
    def macros(self) -> list[str]:
        return ["-DLARGE_DATASET"] if self.kernel == self.name else PAST_CACHE[self.kernel].split()

    def __str__(self) -> str:
        if self.sizes:
            return "build/hbltile emit examples/matmul.c SIZES"
        return f"build/hbltile emit {self.kernel}.c -I utilities {' '.join(self.macros)}"


class Mismatch(Exception):
    pass


def run(*words: str | Path, threads: int = 1, seconds: float | None = None) -> subprocess.CompletedProcess[str]:
    environment = {**os.environ, "OMP_NUM_THREADS": str(threads), "OMP_PROC_BIND": "true"}
    return subprocess.run(words, env=environment, capture_output=True, text=True, check=True, timeout=seconds)


def compare(got: Path, wanted: Path, tolerance: float) -> None:
    """The tolerance is relative to the largest number."""
    ours, theirs = array("d", got.read_bytes()), array("d", wanted.read_bytes())
    if not ours or len(ours) != len(theirs):
        raise Mismatch("its results have other sizes")
    if not math.isfinite(sum(ours) + sum(theirs)):
        raise Mismatch("a result is not finite")
    error, largest = max(map(abs, map(operator.sub, ours, theirs))), max(map(abs, theirs))
    if error > tolerance * largest:
        raise Mismatch(f"its results differ from the original's by {error:.3g}, where the largest is {largest:.3g}")


def best_times(programs: list[Path], threads: int, results: list[Path]) -> list[float]:
    """In turns, of which the first writes the results of ours and of the original. A peer is stopped once it is well
    behind another, and then has the time 0. Only one that is close to the best gets more turns."""
    times, patience = [], None
    for k, program in enumerate(programs):
        began = time.perf_counter()
        times.append(0.0)
        with suppress(subprocess.TimeoutExpired):
            times[k] = float(run(program, *results[k : k + 1], threads=threads, seconds=patience).stdout)
            patience = min(patience or math.inf, 1.1 * (time.perf_counter() - began) + 1) if k else None

    spent = list(times)
    for _ in range(MAX_TURNS - 1):
        best_peer = min(filter(None, times[1:]))
        for k, program in enumerate(programs):
            if spent[k] < ENOUGH_SECONDS and (k == 0 or 0 < times[k] < 2 * best_peer):
                began = time.perf_counter()
                times[k] = min(times[k], float(run(program, threads=threads).stdout))
                spent[k] += time.perf_counter() - began
    return times


@cache
def version_of(compiler: str) -> str:
    return run(compiler, "--version").stdout + run("lscpu").stdout.partition("Flags:")[2]


def built(words: list[str], *sources: Path) -> Path:
    """The result is kept, for as long as the command, the sources, the compiler and the processor stay the same."""
    texts = [*words, version_of(words[0]), *(source.read_text() for source in (*sources, BENCH / "polybench_side.h"))]
    made = OUTPUT / "polybench" / hashlib.sha256("\0".join(texts).encode()).hexdigest()
    if not made.exists():
        made.parent.mkdir(parents=True, exist_ok=True)
        run(words[0], *sources, *words[1:], "-o", made.with_suffix(".part"))
        made.with_suffix(".part").rename(made)
    return made


def build_sides(case: Case, threads: int, scratch: Path) -> list[Path]:
    """Ours, gcc's on one thread, Polly's if there is a clang, and gcc's on all threads if it finds a loop for them."""
    assert folder
    original = next(folder.rglob(f"{case.kernel}.c"))
    text = original.read_text()
    for pattern, replacement in EDITS.items():
        text = re.sub(pattern, replacement, text)
    source, ours = scratch / original.name, scratch / "ours.c"
    source.write_text(f'#include "polybench_side.h"\n{text}')

    compiler, utilities = COMPILER.split(), folder / "utilities"
    headers = [f"-I{BENCH}", f"-I{utilities}", f"-I{original.parent}", "-DPOLYBENCH_TIME"]
    timer = built([*compiler, "-O2", *headers, "-c"], utilities / "polybench.c")
    flags = [*OPTIMISED, *headers, *case.macros, str(timer), "-lm", *["-lopenblas"] * ("times_transpose" in text)]
    peers = [compiler, ["clang", *POLLY, "-l:libgomp.so.1"], [*compiler, f"-ftree-parallelize-loops={threads}"]]
    with ThreadPoolExecutor(1) as beside:
        builds = [beside.submit(built, [*x, *FREEDOMS, *flags], source) for x in peers if shutil.which(x[0])]
        run(BUILD / "hbltile", "emit", source, *headers, *case.macros, "-o", ours, threads=threads)
        run(*compiler, ours, "-fopenmp", *flags, "-o", scratch / "ours")
    *sides, parallel = scratch / "ours", *(build.result() for build in builds)
    return sides + [parallel] * (b"GOMP_parallel" in parallel.read_bytes())


def measure_kernel(case: Case, row: Row, scratch: Path) -> None:
    sides, results = build_sides(case, row.threads, scratch), [scratch / "got", scratch / "wanted"]
    row.seconds, *peers = best_times(sides, row.threads, results)
    compare(results[0], results[1], TOLERANCES.get(case.kernel, 1e-9))
    if shutil.which("clang"):
        row.polly_seconds = peers.pop(1)
    elif case.name == KERNELS[0]:
        say("going on without Polly: there is no clang")
    row.peer, row.peer_seconds = "gcc -O3", min(filter(None, peers))


def measure_flat(sizes: tuple[int, int, int], runs: tuple[int, int, int, int], row: Row, scratch: Path) -> None:
    m, n, k = sizes
    given = f"m={m} n={n} k={k} lda={k} ldb={n} ldc={n}".split()
    run(BUILD / "hbltile", "emit", ROOT / "examples/matmul.c", *given, "-o", scratch / "ours.c", threads=row.threads)
    sources = scratch / "ours.c", BENCH / "flat_matmul.c"
    run(*COMPILER.split(), *OPTIMISED, "-fopenmp", *sources, "-lopenblas", "-lm", "-o", scratch / "both")
    row.peer = "OpenBLAS"
    row.seconds, row.peer_seconds = map(
        float, run(scratch / "both", *map(str, runs), threads=row.threads).stdout.split()
    )


def cases() -> list[Case]:
    tuned = [Case(f"flat-matmul/{m}x{n}x{k}", (m, n, k)) for m, n, k in FLAT_SIZES]
    untuned = [Case("flat-untuned/{}x{}x{}+{}".format(*runs), FLAT_SIZES[1], runs) for runs in UNTUNED_SIZES]
    return [*map(Case, KERNELS), *(Case(f"past-cache/{name}") for name in PAST_CACHE), *tuned, *untuned]


def measure(case: Case, threads: int) -> Row | None:
    if not case.sizes and not folder:
        return None
    row = Row(GROUP, case.name, threads)
    with tempfile.TemporaryDirectory() as scratch:
        try:
            if case.sizes:
                measure_flat(case.sizes, case.runs or (*case.sizes, 0), row, Path(scratch))
            else:
                measure_kernel(case, row, Path(scratch))
        except subprocess.CalledProcessError as failure:
            row.error = failure.stderr.partition("\n")[0] or f"status {failure.returncode}"
        except Mismatch as mismatch:
            row.error = str(mismatch)
    return row
