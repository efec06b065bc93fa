"""C files: PolyBench's kernels beside gcc and Polly, and a flat matrix product beside OpenBLAS."""

import json
import math
import os
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from .install import BENCH, BUILD, COMPILER, ROOT, say
from .results import Row

GROUP = "polybench"
TILED = (
    "gemm 2mm 3mm atax bicg mvt gemver gesummv doitgen syrk syr2k covariance correlation symm trmm "
    "jacobi-1d jacobi-2d heat-3d fdtd-2d"
).split()
RECURRENCES = "cholesky durbin gramschmidt lu ludcmp trisolv deriche floyd-warshall nussinov adi seidel-2d".split()
LARGE_STENCILS = "jacobi-2d heat-3d fdtd-2d seidel-2d".split()  # whose grids outgrow the private caches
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
POLLY = ["-mllvm", "-polly", "-mllvm", "-polly-parallel", "-mllvm", "-polly-vectorizer=stripmine"]
MAX_TURNS, ENOUGH_SECONDS = 9, 2.0

folder: Path | None = None  # of PolyBench


@dataclass(frozen=True)
class Case:
    name: str
    sizes: tuple[int, int, int] | None = None  # of the flat product, as it is tuned
    runs: tuple[int, int, int, int] | None = None  # as it is run, if that differs

    @property
    def key(self) -> str:
        return f"{GROUP}/{self.name}"

    def __str__(self) -> str:
        source = "examples/matmul.c SIZES" if self.sizes else f"{self.name}.c -I utilities -DLARGE_DATASET"
        return f"build/hbltile emit {source}"


class Mismatch(Exception):
    pass


def run(*words: str | Path, threads: int = 1) -> subprocess.CompletedProcess[str]:
    environment = {**os.environ, "OMP_NUM_THREADS": str(threads), "OMP_PROC_BIND": "true"}
    return subprocess.run(words, env=environment, capture_output=True, text=True, check=True)


def compare(got: str, wanted: str) -> None:
    """Arrays are printed with two decimals, so rounding may move the last by one."""
    if got.count("\n") != wanted.count("\n"):
        raise Mismatch("it prints arrays of other sizes")
    for ours, theirs in zip(got.splitlines(), wanted.splitlines()):
        for x, y in zip(ours.split(), theirs.split()) if ours != theirs else ():
            if x != y and not math.isclose(float(x), float(y), rel_tol=1e-9, abs_tol=0.0101):
                raise Mismatch(f"it prints {x} where the original has {y}")


def best_times(programs: list[Path], threads: int) -> list[float]:
    """In turns. A program prints its kernel's time, and the first turn also compares the arrays of the first two."""
    first = [run("stdbuf", "-e1M", program, threads=threads) for program in programs]
    compare(first[0].stderr, first[1].stderr)
    turns = [[float(done.stdout) for done in first]]
    while len(turns) < MAX_TURNS and sum(map(sum, turns)) < ENOUGH_SECONDS:
        turns.append([float(run(program, "no arrays", threads=threads).stdout) for program in programs])
    return list(map(min, zip(*turns)))


def measure_kernel(row: Row, scratch: Path) -> None:
    assert folder
    source, ours = next(folder.rglob(f"{row.name}.c")), scratch / "ours.c"
    headers = [f"-I{folder / 'utilities'}", f"-I{source.parent}", "-DLARGE_DATASET"]
    nests = json.loads(run(BUILD / "hbltile", "bound", source, *headers, "--json").stdout)["nests"]
    if not nests or (row.name in TILED and not all(nest["tiled"] for nest in nests)):
        raise Mismatch("a statement has no bound, or is not tiled")
    run(BUILD / "hbltile", "emit", source, *headers, "-o", ours, threads=row.threads)
    gcc = [*COMPILER.split(), str(source)]
    builds = [[*COMPILER.split(), str(ours), "-fopenmp"], gcc, [*gcc, f"-ftree-parallelize-loops={row.threads}"]]
    if shutil.which("clang"):
        builds.append(["clang", *POLLY, str(source), "-l:libgomp.so.1"])
    elif row.name == TILED[0]:
        say("going on without Polly: there is no clang")
    # The arrays are printed only by a run without arguments.
    (scratch / "dump.h").write_text(
        "#include <polybench.h>\n#undef polybench_prevent_dce\n"
        "#define polybench_prevent_dce(print) if (argc == 1) print\n"
    )
    timer = scratch / "timer.o"
    run(*COMPILER.split(), "-O2", "-DPOLYBENCH_TIME", *headers, "-c", folder / "utilities/polybench.c", "-o", timer)
    programs = [scratch / f"side{k}" for k in range(len(builds))]
    for build, program in zip(builds, programs):
        run(
            *build,
            *OPTIMISED,
            *headers,
            "-DPOLYBENCH_TIME",
            "-include",
            scratch / "dump.h",
            timer,
            "-lm",
            "-o",
            program,
        )
    row.peer = "gcc -O3"
    row.seconds, serial, parallel, row.polly_seconds, *_ = *best_times(programs, row.threads), 0.0
    row.peer_seconds = min(serial, parallel)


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
    return [*map(Case, TILED + RECURRENCES), *tuned, *untuned]


def measure(case: Case, threads: int) -> Row | None:
    if not case.sizes and not folder:
        return None
    row = Row(GROUP, case.name, threads)
    with tempfile.TemporaryDirectory() as scratch:
        try:
            if case.sizes:
                measure_flat(case.sizes, case.runs or (*case.sizes, 0), row, Path(scratch))
            else:
                measure_kernel(row, Path(scratch))
        except subprocess.CalledProcessError as failure:
            row.error = failure.stderr.partition("\n")[0] or f"status {failure.returncode}"
        except Mismatch as mismatch:
            row.error = str(mismatch)
    return row
