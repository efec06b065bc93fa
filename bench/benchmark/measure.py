"""Checks a case's answers, then times its sides in turns."""

import math
import os
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from .cases import Case
from .install import PYTHONS
from .programs import Program
from .results import Row
from .work import ELEMENT_BYTES, Convolution, Work
from .workers import Failure, Worker

TOLERANCE = {"f32": 1e-3, "f64": 1e-11}  # of a fingerprint's entry, as a share of their root mean square
COLD_START_SECONDS = 0.15  # a first run longer than this owes little to cold caches, and counts as a turn
CORES = len(os.sched_getaffinity(0))


@dataclass(frozen=True)
class Effort:
    name: str
    turn_seconds: float
    case_seconds: float  # rounds of turns go on until this is spent
    least_rounds: int


FULL = Effort("full", 0.006, 0.25, 3)
QUICK = Effort("quick", 0.005, 0.08, 1)


@dataclass(frozen=True)
class Settings:
    effort: Effort
    cache: Path
    cold_cache: bool
    tune_seconds: float | None
    plain_loops: bool
    missing: frozenset[str]  # libraries


@dataclass
class Entrant:
    worker: Worker
    method: str
    work: Work
    turns: list[float] = field(default_factory=list)  # the best run of each

    def take_turn(self, seconds: float) -> None:
        self.turns.append(self.worker.call("best_time", self.method, seconds))


def paired_seconds(turns: Sequence[float], ours: Sequence[float]) -> float:
    """A shared core can halve its speed at any moment, so only times from one round are compared."""
    return median(ours) * math.exp(median(math.log(a / b) for a, b in zip(turns, ours, strict=True)))


def check_agreement(label: str, ours: Sequence[float], theirs: Sequence[float], dtype: str) -> None:
    scale = math.hypot(*theirs) / math.sqrt(len(theirs))
    wrong = sum(not abs(a - b) <= TOLERANCE[dtype] * scale for a, b in zip(ours, theirs, strict=True))
    if wrong:
        raise Failure(f"WRONG ANSWER: ours and {label}'s differ in {wrong} of {len(theirs)} stretches of the output")


def others_take_cores(threads: int) -> bool:
    """Asked while all sides are stopped. A team that loses one of its cores can take a hundred times as long."""
    for _ in range(3):
        time.sleep(0.002)
        running = int(Path("/proc/loadavg").read_text().split()[3].partition("/")[0])
        if threads == 1 or running - 1 + threads <= CORES:
            return False
    return True


class Bench:
    """The processes of all sides, for one vector unit and one number of threads."""

    def __init__(self, settings: Settings, target: str, threads: int, in_depth: bool) -> None:
        """Without `in_depth`, only our time and the peers' are taken."""
        self.settings, self.threads, self.in_depth = settings, threads, in_depth
        libraries = {"hbltile", "openblas", "onednn", "loops", *PYTHONS} - settings.missing
        self.workers = {library: Worker(library, target, threads, settings.cache) for library in sorted(libraries)}
        # A cache of its own, or the untuned side would pick up the winners.
        self.tuned = Worker("hbltile", target, threads, settings.cache.with_name(settings.cache.name + "-tuned"))
        self.compilers = [Worker("hbltile", target, threads, settings.cache, pinned=False) for _ in range(CORES)]
        with closing(Worker("roofline", target, threads, settings.cache)) as roofline:
            self.peak_f64: float = roofline.call("peak")
            self.bandwidths: dict[int, float] = roofline.call("bandwidths")

    def close(self) -> None:
        for worker in [*self.workers.values(), self.tuned, *self.compilers]:
            worker.close()

    def versions(self) -> dict[str, str]:
        return {library: worker.call("version") for library, worker in self.workers.items() if worker.process}

    def new_row(self, case: Case) -> Row:
        work = case.work
        row = Row(case.group, case.name, self.threads, case.count, work.flops, work.operand_bytes)
        row.effort = self.settings.effort.name
        rates = (rate for size, rate in self.bandwidths.items() if 2 * size > work.operand_bytes)
        streaming = work.operand_bytes / max(rates, default=min(self.bandwidths.values()))
        row.roofline_seconds = max(work.flops / (self.peak_f64 * 8 / ELEMENT_BYTES[work.dtype]), streaming)
        return row

    def compile(self, compiler: Worker, jobs: Iterator[tuple[Case, Row]]) -> None:
        for case, row in jobs:
            try:
                seconds = compiler.call("compile_seconds", case.work)
                if self.in_depth and self.settings.cold_cache:
                    row.compile_seconds = seconds
                if row.compile_seconds and not isinstance(case.work, Program):
                    ratios = compiler.call("traffic_over_bound", case.work)
                    row.traffic_over_bound_l1, row.traffic_over_bound_l2, row.traffic_over_bound_l3 = (
                        ratios.get(level, 0.0) for level in ("L1", "L2", "L3")
                    )
            except Failure as failure:
                row.error = str(failure)
            compiler.release()

    def entrants(self, case: Case) -> dict[str, Entrant]:
        entrants = {"ours": Entrant(self.workers["hbltile"], "", case.work)}
        extra = ["onednn:untimed-reorders"] if self.in_depth and isinstance(case.work, Convolution) else []
        for peer in [*case.peers, *case.bystanders, *extra]:
            library, _, method = peer.partition(":")
            if library in self.workers:
                entrants[peer] = Entrant(self.workers[library], method, case.work)
        if self.in_depth and self.settings.tune_seconds:
            entrants["tuned"] = Entrant(self.tuned, f"{self.settings.tune_seconds:g}", case.work)
        if self.in_depth and case.yardstick:
            entrants["yardstick"] = Entrant(self.workers["openblas"], "yardstick", case.yardstick)
        if case.whole:
            entrants["whole"] = Entrant(self.tuned, "", case.whole)
        return entrants

    def check(self, case: Case, entrants: dict[str, Entrant]) -> list[float]:
        """Returns the time of each first run."""
        times, answers = [], {}
        for label, entrant in entrants.items():
            seconds, answers[label] = entrant.worker.call("first_run", entrant.work, entrant.method)
            times.append(seconds)
            if label not in ("ours", "yardstick", "whole"):
                check_agreement(label, answers["ours"], answers[label], case.work.dtype)
        if self.settings.plain_loops or not entrants.keys() & case.peers:
            entrants["ours"].worker.call("check_with_plain_loops")
        return times

    def take_turns(self, entrants: list[Entrant], first_times: list[float]) -> None:
        effort = self.settings.effort if self.in_depth else QUICK
        deadline = time.perf_counter() + effort.case_seconds
        for entrant, seconds in zip(entrants, first_times):
            if seconds < COLD_START_SECONDS:
                entrant.take_turn(effort.turn_seconds)
            else:
                entrant.turns.append(seconds)
        rounds = 1
        deadline -= sum(seconds for seconds in first_times if seconds >= COLD_START_SECONDS)
        while rounds < effort.least_rounds or time.perf_counter() < deadline:
            for entrant in reversed(entrants) if rounds % 2 else entrants:
                entrant.take_turn(effort.turn_seconds)
            rounds += 1

    def time_case(self, case: Case, row: Row) -> None:
        entrants = self.entrants(case)
        try:
            first_times = self.check(case, entrants)
            busy_before = others_take_cores(self.threads)
            self.take_turns(list(entrants.values()), first_times)
            row.busy = int(busy_before or others_take_cores(self.threads))
            row.cached_start_seconds, row.workspace_bytes = entrants["ours"].worker.call("costs")
        except Failure as failure:
            row.error = str(failure)
            return
        finally:
            for worker in {entrant.worker for entrant in entrants.values()}:
                worker.release()
        best = {label: paired_seconds(entrant.turns, entrants["ours"].turns) for label, entrant in entrants.items()}
        row.seconds = best["ours"]
        row.peer_seconds, row.peer = min(((best[peer], peer) for peer in case.peers if peer in best), default=(0.0, ""))
        row.openblas_seconds = best.get("openblas", 0.0)
        row.tensorly_seconds = best.get("tensorly", 0.0)
        row.devito_seconds = best.get("devito", 0.0)
        row.untimed_reorders_seconds = best.get("onednn:untimed-reorders", 0.0)
        row.whole_seconds = best.get("whole", 0.0)
        row.tuned_seconds = best.get("tuned", 0.0)
        if case.yardstick and "yardstick" in best:
            row.yardstick_flop_rate = case.yardstick.flops / best["yardstick"]

    def measure(self, cases: list[Case]) -> Iterator[Row]:
        """Compiles all the cases, one on each core, and then times them one by one."""
        pairs = [(case, self.new_row(case)) for case in cases]
        jobs = iter(pairs)
        with ThreadPoolExecutor(len(self.compilers)) as pool:
            try:
                list(pool.map(lambda compiler: self.compile(compiler, jobs), self.compilers))
            finally:
                list(jobs)  # after an interrupt, leaves the pool nothing more to do
        for compiler in self.compilers:
            compiler.close()  # they would end with the threads that started them anyway
        for case, row in pairs:
            if not row.error:
                self.time_case(case, row)
            yield row
