"""The time to a fit on the real tensors: that of SPLATT's 50 sweeps, and the better of TensorLy's and pyttb's."""

import json
import re
import shutil
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import median
from typing import Any

from .cp import SPLATT, Tensor, path_of, run, say_once
from .install import BENCH, BUILD, JAX_PYTHON, OUTPUT, PEERS, ROOT, install_once
from .measure import others_take_cores
from .results import Row
from .workers import MALLOC, Failure

GROUP = "fits"
SMALL, LARGE = ("umls", "kinship"), ("jf17k-4", "jf17k-3", "wn18rr", "fb15k-237")
SPLATT_SWEEPS, SPLATT_SEEDS = 50, 5
MOST_SWEEPS, MOST_STARTS, ROUNDS = 200, 20, 3
NEAR = 0.999  # of the peers' best fit, which they too have to reach
METHODS = {
    "masked": ("tensorly-als", "pyttb-gcp"),
    "nonnegative": ("tensorly-hals", "tensorly-multiplicative", "pyttb-gcp"),
    "poisson": ("pyttb-multiplicative", "pyttb-newton", "pyttb-gcp"),
    "tucker": ("tensorly-hooi", "pyttb-hooi"),
}
PYTTB = PEERS / "pyttb"


@dataclass(frozen=True)
class Fit:
    model: str  # "plain", or one of METHODS
    tensor: str
    rank: int

    @property
    def name(self) -> str:
        return f"{self.model}/{self.tensor}_rank{self.rank}"

    @property
    def key(self) -> str:
        return f"{GROUP}/{self.name}"

    def __str__(self) -> str:
        path = f"$HBLTILE_BENCH_TENSORS/{self.tensor}.tns"
        if self.model == "plain":
            return f"build/hbltile cp {path} --rank {self.rank} --tol 0"
        return f"PYTHONPATH=python python3 bench/fit_side.py hbltile {self.model} {path} {self.rank} FIT"


def cases() -> list[Fit]:
    """The peers' other methods need the tensor dense, which only the small ones can be."""
    return [
        *(Fit("plain", tensor, rank) for tensor in SMALL + LARGE for rank in (10, 32)),
        *(Fit(model, tensor, 10) for model in METHODS for tensor in SMALL),
        *(Fit("poisson", tensor, 10) for tensor in LARGE),
    ]


def splatt_run(case: Fit, path: str, threads: int, seed: int) -> tuple[float, float]:
    words = ["splatt", "cpd", path, "-r", str(case.rank), "-i", str(SPLATT_SWEEPS), "-t", str(threads), "--tol", "0"]
    printed, _ = run([*words, "--seed", str(seed), "--nowrite"], threads, GLIBC_TUNABLES=MALLOC)
    fit, total = re.search(r"Final fit: ([\d.]+)", printed), re.search(r"^ +TOTAL +([\d.]+)s", printed, re.MULTILINE)
    if not fit or not total:
        raise Failure("splatt printed no fit or time")
    return float(fit[1]), float(total[1])


def beside_splatt(row: Row, case: Fit, path: str) -> None:
    """Both times include reading the file. A start that falls short is paid for, and the next seed follows it."""

    def ours(seed: int, sweeps: int, *more: str) -> str:
        words = [str(BUILD / "hbltile"), "cp", path, "--rank", str(case.rank), "--tol", "0", "--seed", str(seed)]
        return run([*words, "--sweeps", str(sweeps), *more], row.threads)[0]

    def seconds(seed: int, sweeps: int) -> float:
        answer = json.loads(ours(seed, sweeps, "--json"))
        return float(answer["setup_seconds"] + sweeps * answer["seconds_per_sweep"])

    theirs = [splatt_run(case, path, row.threads, seed + 1) for seed in range(SPLATT_SEEDS)]
    target, row.peer, row.peer_seconds = median(x[0] for x in theirs), SPLATT, median(x[1] for x in theirs)
    for seed in range(MOST_STARTS):
        fits = [float(fit) for fit in re.findall(r"^ +\d+ +([\d.]+) +[+-]", ours(seed, MOST_SWEEPS), re.MULTILINE)]
        sweeps = next((k + 1 for k, fit in enumerate(fits) if fit >= target), MOST_SWEEPS)
        row.seconds += median(seconds(seed, sweeps) for _ in range(ROUNDS))
        row.saving = row.saving or fits[-1] / target
        if fits[-1] >= target:
            return
    raise Failure(f"no start reached the fit {target}")


@cache
def install_pyttb() -> bool:
    """Beside TensorLy, on the same NumPy and SciPy."""
    pip = [str(JAX_PYTHON), "-m", "pip", "install", "-q", "--target", str(PYTTB)]
    commands = [[*pip, "--no-deps", "pyttb", "numpy_groupies"], [*pip, "matplotlib"]]
    if not JAX_PYTHON.exists() or not install_once(PYTTB, ["pyttb"], commands):
        return False
    for folder in (PYTTB / "numpy", PYTTB / "numpy.libs"):  # which matplotlib brought along
        shutil.rmtree(folder, ignore_errors=True)
    return True


def side(method: str, case: Fit, path: str, threads: int, *more: str) -> Any:
    python = JAX_PYTHON if JAX_PYTHON.exists() else Path(sys.executable)
    words = [str(python), str(BENCH / "fit_side.py"), method, case.model, path, str(case.rank), *more]
    settings = {"PYTHONPATH": f"{ROOT / 'python'}:{PYTTB}", "HBLTILE_BUILD": str(BUILD), "GLIBC_TUNABLES": MALLOC}
    return json.loads(run(words, threads, HBLTILE_CACHE=str(OUTPUT / "kernels"), **settings)[0].splitlines()[-1])


def beside_python(row: Row, case: Fit, path: str) -> None:
    """A peer's runs get longer and longer. It is charged for the last that fell short, which is less than it needs."""
    methods = METHODS[case.model] if case.tensor in SMALL else METHODS[case.model][:1]
    ladders = {method: side(method, case, path, row.threads) for method in methods}
    target = NEAR * max(fit for ladder in ladders.values() for fit, _ in ladder)
    times = {}
    for method, ladder in ladders.items():
        if (first := next((k for k, (fit, _) in enumerate(ladder) if fit >= target), None)) is not None:
            times[method] = ladder[max(first - 1, 0)][1]
    row.peer = min(times, key=times.__getitem__)
    row.peer_seconds = times[row.peer]

    ours = side("hbltile", case, path, row.threads, repr(target))
    row.seconds, row.saving = ours["seconds"], ours["first_fit"] / target
    if not ours["fit"] >= target:
        raise Failure(f"no start reached the fit {target}")


def measure(case: Fit, threads: int) -> Row | None:
    """None if its tensor or its peer is not to be had."""
    if not (path := path_of(Tensor("real", case.tensor))):
        return None
    if not (shutil.which("splatt") if case.model == "plain" else install_pyttb()):
        say_once(f"going on without {'a splatt on PATH' if case.model == 'plain' else 'TensorLy and pyttb'}")
        return None
    row = Row(GROUP, case.name, threads, busy=int(others_take_cores(threads)))
    try:
        (beside_splatt if case.model == "plain" else beside_python)(row, case, path)
    except Failure as failure:
        row.error = str(failure)
    return row
