"""Sweeps of `cp` on sparse tensors: beside SPLATT's, beside those that keep nothing, and beside the other plans."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from pathlib import Path
from statistics import median
from typing import IO, Any

from .install import BENCH, BUILD, COMPILER, OUTPUT, say
from .measure import others_take_cores, paired_seconds
from .results import Row
from .workers import MALLOC, Failure

GROUP = "cp"
RANKS = (16, 32)
ROUNDS = 5
SLOW_PEER_SWEEPS = 2
REAL_FOLDER = "HBLTILE_BENCH_TENSORS"
REAL_SWEEPS = {"umls": 500, "kinship": 500, "wn18rr": 10, "jf17k-3": 30, "jf17k-4": 60}
SKEWED_SHAPES = (
    (50_000, 200_000, 20_000),
    (200_000, 30_000, 100_000, 1000),
    (6000, 50_000, 2000, 100, 100_000),
    (2000, 10_000, 500, 24, 5000, 300),
    (1000, 200, 3000, 50, 400, 12, 20_000),
    (500, 100, 1000, 30, 200, 60, 2000, 10),
)
SPLATT, NO_MEMORY = "SPLATT", "--memory 0"


@dataclass(frozen=True)
class Tensor:
    kind: str  # "real", or a recipe of tensors.c
    name: str
    entries: int = 0
    shape: tuple[int, ...] = ()


@dataclass(frozen=True)
class Decomposition:
    family: str
    tensor: Tensor
    rank: int
    sweeps: int
    peer: str = ""
    large: bool = False  # so it has one round, and its plans are not tried

    @property
    def name(self) -> str:
        return f"{self.family}/{self.tensor.name}_rank{self.rank}"

    @property
    def key(self) -> str:
        return f"{GROUP}/{self.name}"

    def __str__(self) -> str:
        t, command = self.tensor, f"build/hbltile cp {{}} --rank {self.rank} --sweeps {self.sweeps} --tol 0"
        if t.kind == "real":
            return command.format(f"${REAL_FOLDER}/{t.name}.tns")
        return f"build/bench/tensors {t.kind} {t.entries} {' '.join(map(str, t.shape))} | {command.format('-')}"


def cases() -> list[Decomposition]:
    def skewed(entries: int, thinning: int) -> list[Tensor]:
        shapes = (tuple(max(min(n, 24), n // thinning) for n in shape) for shape in SKEWED_SHAPES)
        return [Tensor("skewed", f"order{len(shape)}", entries, shape) for shape in shapes]

    events = [Tensor("events", f"order{order}", 50_000, (20,) * order) for order in (36, 85)]
    return [
        *(Decomposition("real", Tensor("real", x), r, n, SPLATT) for x, n in REAL_SWEEPS.items() for r in RANKS),
        *(Decomposition("10-million", x, r, 5, SPLATT, large=True) for x in skewed(10**7, 1) for r in RANKS),
        *(Decomposition("1-million", x, r, 5) for x in skewed(10**6, 4) for r in RANKS),
        *(Decomposition("high-order", x, r, 20, NO_MEMORY) for x in events for r in RANKS),
    ]


@cache
def tensors_tool() -> str:
    OUTPUT.mkdir(parents=True, exist_ok=True)
    subprocess.run([*COMPILER.split(), "-O2", BENCH / "tensors.c", "-o", OUTPUT / "tensors", "-lm"], check=True)
    return str(OUTPUT / "tensors")


@lru_cache(maxsize=1)
def generated(tensor: Tensor) -> IO[bytes]:
    """The file goes when the next tensor takes its place."""
    file = tempfile.NamedTemporaryFile(suffix=".tns")  # noqa: SIM115
    subprocess.run([tensors_tool(), tensor.kind, *map(str, (tensor.entries, *tensor.shape))], stdout=file, check=True)
    return file


@cache
def say_once(message: str) -> None:
    say(message)


def path_of(tensor: Tensor) -> str | None:
    if tensor.kind != "real":
        return generated(tensor).name
    path = Path(os.environ.get(REAL_FOLDER, ""), f"{tensor.name}.tns")
    if path.exists():
        return str(path)
    say_once(f"going on without {path.name}: ${REAL_FOLDER} names no folder that has it")
    return None


def run(words: list[str], threads: int, **settings: str) -> tuple[str, int]:
    """Its output, and the most memory that it held."""
    settings |= {"OMP_NUM_THREADS": str(threads), "OMP_PROC_BIND": "close", "OMP_PLACES": "cores"}
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as messages:
        process = subprocess.Popen(words, stdout=output, stderr=messages, env=os.environ | settings)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        shown = messages if process.returncode else output
        shown.seek(0)
        printed = shown.read()
    if process.returncode:
        raise Failure(f"{Path(words[0]).name}: {printed.strip().splitlines()[-1:] or 'it crashed'}")
    return printed, usage.ru_maxrss << 10


def ours(case: Decomposition, path: str, threads: int, *options: str) -> dict[str, Any]:
    words = [str(BUILD / "hbltile"), "cp", path, "--rank", str(case.rank), "--sweeps", str(case.sweeps), "--tol", "0"]
    printed, peak = run([*words, "--json", *options], threads)
    return {**json.loads(printed), "peak_bytes": peak}


def splatt_seconds(case: Decomposition, path: str, threads: int) -> float:
    words = ["splatt", "cpd", path, "-r", str(case.rank), "-i", str(SLOW_PEER_SWEEPS if case.large else case.sweeps)]
    words += ["-t", str(threads), "--tol", "0", "--seed", "1", "--nowrite"]
    printed, _ = run(words, threads, GLIBC_TUNABLES=MALLOC)
    total, sweeps = re.search(r"^ +CPD +([\d.]+)s", printed, re.MULTILINE), printed.count(" its = ")
    if not total or not sweeps:
        raise Failure("splatt printed no times")
    return float(total[1]) / sweeps


def unmemoized_seconds(case: Decomposition, path: str, threads: int) -> float:
    answer = ours(replace(case, sweeps=SLOW_PEER_SWEEPS), path, threads, *NO_MEMORY.split())
    return float(answer["seconds_per_sweep"])


def checked_run(case: Decomposition, path: str, threads: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder, open(path, "rb") as entries:
        answer = ours(case, path, threads, "--out", folder)
        words = [tensors_tool(), "fit", str(case.rank), folder, *map(str, answer["shape"])]
        fit = float(subprocess.run(words, stdin=entries, capture_output=True, check=True).stdout)
    if not (fit > 0 and abs(fit - answer["fit"]) < 1e-10 + 1e-6 * fit):
        raise Failure(f"WRONG ANSWER: the fit is {fit}, not {answer['fit']}")
    return answer


def time_sweeps(row: Row, case: Decomposition, path: str, first_seconds: float) -> None:
    row.seconds, row.peer = first_seconds, case.peer
    if case.peer == SPLATT and not shutil.which("splatt"):
        say_once("going on without SPLATT: there is no splatt on PATH")
        row.peer = ""
    turns, peer_turns = [first_seconds], []
    for turn in range(0 if not row.peer else 1 if case.large else ROUNDS):
        if turn:
            turns.append(ours(case, path, row.threads)["seconds_per_sweep"])
        peer_turns.append((splatt_seconds if row.peer == SPLATT else unmemoized_seconds)(case, path, row.threads))
    if peer_turns:
        row.seconds, row.peer_seconds = median(turns), paired_seconds(peer_turns, turns)


def measure(case: Decomposition, threads: int) -> Row | None:
    """None if its tensor is not to be had."""
    if not (path := path_of(case.tensor)):
        return None
    row = Row(GROUP, case.name, threads, busy=int(others_take_cores(threads)))
    try:
        answer = checked_run(case, path, threads)
        time_sweeps(row, case, path, answer["seconds_per_sweep"])
        if not case.large:
            tried = ours(case, path, threads, "--explain")
            best = min(plan["measured_seconds"] for plan in tried["candidates"] if plan["fits"])
            row.over_best_plan = tried["plan"]["measured_seconds"] / best
    except Failure as failure:
        row.error = str(failure)
        return row
    plan = answer["plan"]
    row.setup_seconds, row.workspace_bytes = answer["setup_seconds"], answer["peak_bytes"]
    row.operand_bytes = answer["entries"] * (4 * len(answer["shape"]) + 8)
    row.plan_bytes, row.predicted_bytes = plan["measured_bytes"], plan["predicted_bytes"]
    return row
