"""One case of the sparse suite. It runs in the peers' Python, and prints our seconds, SciPy's and our first run's."""

import json
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from .install import BUILD
from .sparse import PROGRAMS

EXTENT, ENTRIES, RANK = 100_000, 1_000_000, 32
TURNS, REPEATS = 2, 5


def skewed_matrix(seed: int, entries: int) -> Any:
    """Some rows are hundreds of times as long as most."""
    random = np.random.default_rng(seed)
    rows = random.permutation(EXTENT)[(EXTENT * random.random(entries) ** 2).astype(np.int64)]
    columns = random.integers(0, EXTENT, entries)
    return scipy.sparse.coo_array((random.random(entries), (rows, columns)), (EXTENT, EXTENT)).tocsr()


def peer_of(operation: str, x: Any, y: Any, b: Any, v: Any) -> Callable[[], Any]:
    listed = x.tocoo()
    calls: dict[str, Callable[[], Any]] = {
        "vector": lambda: x @ v,
        "matrix": lambda: x @ b,
        "transposed": lambda: x.T @ b,
        "sampled": lambda: scipy.sparse.csr_array(
            (np.einsum("er,er->e", b[listed.row], b[listed.col]), x.indices, x.indptr), x.shape
        ),
        "product": lambda: x @ y,
        "sum": lambda: x + y,
    }
    return calls[operation]


def save(folder: Path, name: str, array: Any) -> str:
    if not scipy.sparse.issparse(array):
        np.save(folder / f"{name}.npy", array)
        return f"--in={name}={name}.npy"
    listed = array.tocoo()
    lines = map("{} {} {!r}\n".format, (listed.row + 1).tolist(), (listed.col + 1).tolist(), listed.data.tolist())
    (folder / f"{name}.tns").write_text(f"2\n{EXTENT} {EXTENT}\n{''.join(lines)}")
    return f"--in={name}={name}.tns"


def main() -> None:
    kind, operation, threads = sys.argv[1:]
    program, random = PROGRAMS[operation], np.random.default_rng(0).random
    x, y = skewed_matrix(1, ENTRIES), skewed_matrix(2, ENTRIES // 2)
    arrays = {"X": x, "Y": y, "B": random((EXTENT, RANK)), "v": random(EXTENT)}
    peer = peer_of(operation, *arrays.values())
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        inputs = [save(folder, name, array) for name, array in arrays.items() if f"{name}[" in program]

        def run(text: str, *options: str) -> float:
            words = [str(BUILD / "hbltile"), "run", text, *inputs, "--threads", threads, "--json", *options]
            return float(json.loads(subprocess.check_output(words, cwd=folder))["seconds"])

        wanted = peer()
        probe = random(wanted.shape[-1])
        subscripts = program[len("Out[") : program.index("]")]
        fingerprint = (
            f"f{'[' + subscripts[0] + ']' if ',' in subscripts else ''} = Out[{subscripts}] * p[{subscripts[-1]}]"
        )
        run(f"{program}; {fingerprint}; output Out, f", save(folder, "p", probe), "--out=f=f.npy")
        if not np.allclose(np.load(folder / "f.npy"), wanted @ probe, rtol=1e-10):
            raise SystemExit("the result is wrong")
        turns = [
            (run(program), min(timeit.repeat(peer, number=1, repeat=REPEATS)), run(program, f"--repeat={REPEATS}"))
            for _ in range(TURNS)
        ]
    first, theirs, later = map(min, zip(*turns))
    print(json.dumps([first if kind == "new" else later, theirs, first]))


if __name__ == "__main__":
    main()
