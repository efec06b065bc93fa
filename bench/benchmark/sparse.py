"""Programs with sparse arrays, beside SciPy."""

import json
import os
import subprocess
from dataclasses import dataclass

from .install import BENCH, JAX_PYTHON
from .results import Row

GROUP = "sparse"
PROGRAMS = {
    "vector": "Out[i] = X[i,j] * v[j]",
    "matrix": "Out[i,r] = X[i,j] * B[j,r]",
    "transposed": "Out[j,r] = X[i,j] * B[i,r]",
    "sampled": "Out[i,j] = B[i,r] * B[j,r] where stored(X[i,j])",
    "product": "Out[i,j] = X[i,k] * Y[k,j]",
    "sum": "Out[i,j] = X[i,j] + Y[i,j]",
}


@dataclass(frozen=True)
class Comparison:
    kind: str  # "new" is the first run, which works on the patterns too; the others are later runs
    operation: str

    @property
    def key(self) -> str:
        return f"{GROUP}/{self.kind}/{self.operation}"

    def __str__(self) -> str:
        return f"python -m benchmark.sparse_turns {self.kind} {self.operation} THREADS"


def cases() -> list[Comparison]:
    with_dense = [Comparison("dense", name) for name, text in PROGRAMS.items() if "Y" not in text]
    return with_dense + [Comparison(kind, name) for kind in ("new", "known") for name in ("product", "sum")]


def measure(case: Comparison, threads: int) -> Row | None:
    """JAX's environment is the one that has SciPy."""
    if not JAX_PYTHON.exists():
        return None
    row = Row(GROUP, f"{case.kind}/{case.operation}", threads, peer="SciPy")
    words = [str(JAX_PYTHON), "-m", "benchmark.sparse_turns", case.kind, case.operation, str(threads)]
    done = subprocess.run(
        words, env=os.environ | {"PYTHONPATH": str(BENCH)}, capture_output=True, text=True, check=False
    )
    if done.returncode:
        row.error = done.stderr.strip().rpartition("\n")[2] or f"status {done.returncode}"
    else:
        row.seconds, row.peer_seconds, row.setup_seconds = json.loads(done.stdout)
    return row
