"""The dual LP's first plan and a constant tile in its place, each beside the plan that the search refines."""

import json
import shlex
import subprocess
from dataclasses import dataclass

from .cases import contractions_suite, network, products
from .install import BUILD
from .programs import Program
from .results import Row
from .work import Contraction, Convolution

GROUP = "plans"
CONSTANT_SIDE = 64


@dataclass(frozen=True)
class Comparison:
    name: str
    work: Contraction | Convolution

    @property
    def key(self) -> str:
        return f"{GROUP}/{self.name}"

    def arguments(self, threads: int) -> list[str]:
        return [self.work.dtype, str(threads), str(CONSTANT_SIDE), "; ".join(self.work.program().splitlines())]

    def __str__(self) -> str:
        return shlex.join(["build/bench-plans", *self.arguments(1)])


def cases() -> list[Comparison]:
    matmuls = (case for dtype in ("f64", "f32") for case in products("matmul", "matmul", dtype))
    chosen = [*matmuls, *contractions_suite(), *network("resnet50", 8)]
    return [Comparison(case.key, case.work) for case in chosen if not isinstance(case.work, Program)]


def measure(case: Comparison, threads: int) -> Row:
    row = Row(GROUP, case.name, threads, peer="refined plan")
    words = [str(BUILD / "bench-plans"), *case.arguments(threads)]
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    if done.returncode:
        row.error = done.stderr.partition("\n")[0] or f"status {done.returncode}"
        return row
    seconds = json.loads(done.stdout)
    row.seconds, row.peer_seconds = seconds["first"], seconds["refined"]
    row.constant_tile_seconds, row.setup_seconds = seconds["constant"], seconds["planning"]
    return row
