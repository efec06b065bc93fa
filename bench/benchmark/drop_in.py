"""`hbltile.einsum` in a script that starts from an empty cache, beside NumPy, opt_einsum and PySCF as they come."""

import math
import os
import shlex
import subprocess
import sys
import tempfile
from dataclasses import dataclass

from .install import BENCH, BUILD, PEERS, ROOT, install_once
from .results import Row

GROUP = "drop-in"
FOLDER = PEERS / GROUP
PACKAGES = ["numpy", "opt_einsum", "pyscf"]
TURNS = 2
MAX_PLAIN_POINTS = 1e7  # beyond them, NumPy without a path is never the faster of two or more operands
# From some 10 µs to a second in NumPy. The extents are those of the letters in alphabetical order.
EINSUMS = {
    "small-matmul": ("ik,kj->ij", "30,30,30"),
    "matmul": ("ik,jk->ij", "200,200,200"),
    "large-matmul": ("ik,kj->ij", "1500,1500,1500"),
    "matvec": ("ij,j->i", "2000,2000"),
    "batch": ("bij,bjk->bik", "2000,8,8,8"),
    "attention": ("bhqd,bhkd->bhqk", "4,64,8,128,128"),
    "row-dots": ("ij,ij->i", "5000,100"),
    "column-sums": ("ijk->j", "100,100,100"),
    "scaling": ("ijk,j->kij", "100,100,100"),
    "outer": ("ia,jb->ijab", "40,40,10,10"),
    "chain": ("ij,jk,kl->il", "300,20,300,20"),
    "mttkrp": ("ijk,jr,kr->ir", "150,150,150,16"),
    "mode-product": ("cdae,eb->abcd", "40,40,40,40,40"),
    "ring": ("iakc,kjcb->ijab", "50,50,50,10,10,10"),
    "ladder": ("abef,ijef->ijab", "50,50,50,50,12,12"),
    "four-index": ("pqrs,pi,qj,rk,sl->ijkl", "40,40,40,40,50,50,50,50"),
    "environment": ("aub,apc,uvpq,bqd->cvd", "200,200,200,200,2,2,5,5"),
}


@dataclass(frozen=True)
class Comparison:
    name: str
    arguments: tuple[str, ...]
    peer: str = "NumPy"
    settings: tuple[str, ...] = ("theirs",)  # of the peer, of which the fastest counts

    @property
    def key(self) -> str:
        return f"{GROUP}/{self.name}"

    def words(self, side: str) -> list[str]:
        return ["-m", "benchmark.drop_in_calls", side, *self.arguments]

    def __str__(self) -> str:
        return shlex.join(["python", *self.words("ours")])


def numpy_settings(text: str, sizes: str) -> tuple[str, ...]:
    """Each has a process of its own, or the second would find in the caches what the first has just read."""
    may_gain = math.prod(map(int, sizes.split(","))) < MAX_PLAIN_POINTS or "," not in text
    return ("path", "no-path") if may_gain else ("path",)


def cases() -> list[Comparison]:
    return [
        *(
            Comparison(f"{mode}/{name}", (mode, *x), settings=numpy_settings(*x))
            for mode in ("new", "warm", "complex")
            for name, x in EINSUMS.items()
        ),
        Comparison("ccsd", ("ccsd", "cc-pvtz"), "PySCF"),
        Comparison("dmrg", ("dmrg", "32", "128"), "opt_einsum", ("auto",)),
        Comparison("circuit", ("circuit", "25", "10"), "opt_einsum", ("auto", "auto-hq")),
    ]


def run(case: Comparison, side: str, threads: int) -> list[float]:
    with tempfile.TemporaryDirectory() as cache:
        environment = {
            **{name: value for name, value in os.environ.items() if name != "HBLTILE_COMPILE"},
            **{f"{name}_NUM_THREADS": str(threads) for name in ("OMP", "OPENBLAS")},
            "HBLTILE_BUILD": str(BUILD),
            "HBLTILE_CACHE": cache,
            "PYTHONPATH": os.pathsep.join([str(BENCH), str(ROOT / "python")]),
        }
        words = [str(FOLDER / "bin/python"), *case.words(side)]
        done = subprocess.run(words, env=environment, capture_output=True, text=True, check=True)
    return [float(word) for word in done.stdout.split()]


def measure(case: Comparison, threads: int) -> Row | None:
    commands = [[sys.executable, "-m", "venv", str(FOLDER)], [str(FOLDER / "bin/pip"), "install", "-q", *PACKAGES]]
    if not install_once(FOLDER, PACKAGES, commands):
        return None

    row = Row(GROUP, case.name, threads, peer=case.peer)
    try:
        ours, theirs = [], []
        for _ in range(TURNS):
            ours.append(run(case, "ours", threads))
            theirs += [run(case, setting, threads) for setting in case.settings]
    except subprocess.CalledProcessError as failure:
        row.error = failure.stderr.strip().rpartition("\n")[2] or f"status {failure.returncode}"
        return row

    if math.isclose(ours[0][1], theirs[0][1], rel_tol=1e-7):
        row.seconds, row.peer_seconds = min(ours)[0], min(theirs)[0]
    else:
        row.error = f"the result is {ours[0][1]}, but the peer's is {theirs[0][1]}"
    return row
