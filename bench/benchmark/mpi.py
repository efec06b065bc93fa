"""Matrix products over MPI ranks on this machine: the bytes that they move, and their speed."""

import json
import math
import os
import random
import shlex
import shutil
import struct
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from .install import BENCH, BUILD, COMPILER, PEER_PYTHON, ROOT, say
from .measure import CORES
from .results import Row

GROUP = "mpi"
HBLTILE = str(BUILD / "hbltile")
PRODUCT = "C[i,j] = A[i,k] * B[k,j]"
OPERANDS = "A[i,k] = sin(value(3*i + k)); B[k,j] = cos(value(k - 2*j))"
SHAPES = {"square": (2048, 2048, 2048), "flat": (4096, 4096, 256), "tall": (65536, 256, 256), "deep": (256, 256, 65536)}
TURNS, CHECKED_ELEMENTS = 3, 32
COMMAND = "command"  # as the peer of spread arrays in Python
PDGEMM_BLOCKS = (128, 512)
LOCAL_RANKS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMP_NUM_THREADS": "1",
}


class WrongResult(Exception):
    pass


@dataclass(frozen=True)
class Product:
    name: str
    extents: tuple[int, int, int]
    ranks: int
    peer: str = ""  # without one, only its bytes count

    @property
    def key(self) -> str:
        return f"{GROUP}/{self.name}"

    @property
    def sizes(self) -> list[str]:
        return [f"{index}={extent}" for index, extent in zip("ijk", self.extents)]

    def __str__(self) -> str:
        if self.peer == COMMAND:
            return f"PYTHONPATH=python {shlex.join(mpirun(self.ranks))} python3 bench/spread_side.py FOLDER"
        return shlex.join([*mpirun(self.ranks), "build/hbltile", "run", PRODUCT, *self.sizes, "--mpi"])


def cases() -> list[Product]:
    moved = [Product(f"bytes/{name}-{ranks}", x, ranks) for name, x in SHAPES.items() for ranks in (4, 8, 16)]
    return moved + [Product(f"speed/{peer}", (4096, 4096, 4096), 2, peer) for peer in ("threads", "pdgemm", COMMAND)]


def mpirun(ranks: int) -> list[str]:
    return ["mpirun", "-n", str(ranks), *["--oversubscribe"] * (ranks > CORES)]


def output_of(*words: str, **settings: str) -> str:
    environment = os.environ | LOCAL_RANKS | settings
    return subprocess.run(words, env=environment, text=True, capture_output=True, check=True).stdout


def check_product(path: Path, extents: tuple[int, int, int]) -> None:
    rows, columns, terms = extents
    places = random.Random(0).sample(range(rows * columns), CHECKED_ELEMENTS)
    with open(path, "rb") as file:
        for at in (0, rows * columns - 1, *places):
            file.seek(8 * (at - rows * columns), os.SEEK_END)
            i, j = divmod(at, columns)
            wanted = math.fsum(math.sin(3 * i + k) * math.cos(k - 2 * j) for k in range(terms))
            if not abs(struct.unpack("d", file.read(8))[0] - wanted) <= 1e-12 * terms:
                raise WrongResult


def run_product(case: Product, folder: Path, spread: bool) -> Any:
    """The checked report of a run on the case's ranks, or on as many threads."""
    words = [HBLTILE, "run", PRODUCT, "--json", "--repeat", "2" if case.peer else "1"]
    words += ["--in", f"A={folder}/A.npy", "--in", f"B={folder}/B.npy", "--out", f"C={folder}/C.npy"]
    words = [*mpirun(case.ranks), *words, "--mpi"] if spread else [*words, "--threads", str(case.ranks)]
    report = json.loads(output_of(*words))
    check_product(folder / "C.npy", case.extents)
    return report


def seconds_from_python(case: Product, folder: Path) -> float:
    python = str(PEER_PYTHON) if PEER_PYTHON.exists() else sys.executable
    (folder / "C.npy").unlink()
    words = [*mpirun(case.ranks), python, str(BENCH / "spread_side.py"), str(folder)]
    seconds = float(output_of(*words, PYTHONPATH=str(ROOT / "python"), HBLTILE_BUILD=str(BUILD)))
    check_product(folder / "C.npy", case.extents)
    return seconds


def fastest_pdgemm(case: Product, folder: Path) -> Callable[[], float]:
    """On the best of its grids and a few block sizes."""
    program = str(folder / "pdgemm")
    output_of(*COMPILER.split(), "-O2", str(BENCH / "pdgemm.c"), "-o", program, "-lscalapack-openmpi", "-lm")

    def seconds(rows: int, block: int) -> float:
        return float(output_of(*mpirun(case.ranks), program, str(case.extents[0]), str(rows), str(block)))

    grids = (rows for rows in range(1, case.ranks + 1) if case.ranks % rows == 0)
    settings = [(rows, block) for rows in grids for block in PDGEMM_BLOCKS]
    return partial(seconds, *min(settings, key=lambda setting: seconds(*setting)))


def fill_row(row: Row, case: Product, folder: Path) -> None:
    output_of(HBLTILE, "run", OPERANDS, *case.sizes, "--out", f"A={folder}/A.npy", "--out", f"B={folder}/B.npy")
    report = run_product(case, folder, spread=True)
    moved = max(max(rank["sent_bytes"], rank["received_bytes"]) for rank in report["ranks"])
    row.moved_over_bound = moved / report["nests"][0]["lower_bound_bytes"]
    row.seconds = report["seconds"]
    if not case.peer:
        return
    pdgemm = fastest_pdgemm(case, folder) if case.peer == "pdgemm" else None
    ours, theirs = [], []
    for _ in range(TURNS):
        theirs.append(pdgemm() if pdgemm else run_product(case, folder, spread=case.peer == COMMAND)["seconds"])
        if case.peer == COMMAND:
            ours.append(seconds_from_python(case, folder))
        else:
            ours.append(run_product(case, folder, spread=True)["seconds"])
    row.seconds, row.peer_seconds = min(ours), min(theirs)


def measure(case: Product, threads: int) -> Row | None:
    if not shutil.which("mpirun") or (case.peer and case.ranks > CORES):
        say(f"leaving out {case.key}, which needs mpirun, and for a timing a core for each rank")
        return None
    row = Row(GROUP, case.name, threads, peer=case.peer)
    try:
        with tempfile.TemporaryDirectory() as folder:
            fill_row(row, case, Path(folder))
    except subprocess.CalledProcessError as failure:
        row.error = failure.stderr.partition("\n")[0] or f"status {failure.returncode}"
    except WrongResult:
        row.error = "the result is wrong"
    return row
