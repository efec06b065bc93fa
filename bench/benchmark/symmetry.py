"""Programs on symmetric arrays, beside their twins without the declarations."""

import json
import re
import subprocess
from dataclasses import dataclass
from typing import Any

from .install import BUILD, ROOT
from .results import Row

GROUP = "symmetry"
TURNS = 2
LADDER = """const occupied = 20; const virtual = 60
size a, b, e, f = virtual; size i, j = occupied
array Z[a,b,i,j] antisymmetric(a,b) antisymmetric(i,j)
array V[a,b,e,f] antisymmetric(a,b) antisymmetric(e,f)
array T[e,f,i,j] antisymmetric(e,f) antisymmetric(i,j)
Z[a,b,i,j] = V[a,b,e,f] * T[e,f,i,j]"""


@dataclass(frozen=True)
class Comparison:
    name: str
    program: str
    sizes: dict[str, int]

    @property
    def key(self) -> str:
        return f"{GROUP}/{self.name}"

    def arguments(self, divisor: int = 1) -> list[str]:
        return [f"{name}={extent // divisor}" for name, extent in self.sizes.items()]

    def __str__(self) -> str:
        return " ".join(["build/hbltile run - --json", *self.arguments(), "< PROGRAM"])


def example(name: str) -> str:
    return (ROOT / "examples" / f"{name}.hbl").read_text(encoding="utf-8")


def cases() -> list[Comparison]:
    return [
        Comparison("ladder", LADDER, {"occupied": 20, "virtual": 60}),
        Comparison("mp3", example("mp3"), {"occupied": 16, "virtual": 64}),
        Comparison("four-index", example("four-index"), {"orbitals": 56}),
    ]


def run(program: str, threads: int, *arguments: str) -> Any:
    words = [str(BUILD / "hbltile"), "run", "-", *arguments, "--threads", str(threads), "--json"]
    return json.loads(subprocess.run(words, input=program, capture_output=True, text=True, check=True).stdout)


def measure(case: Comparison, threads: int) -> Row:
    """The answer is checked at a quarter of each size, where plain loops are quick."""
    row = Row(GROUP, case.name, threads, peer="whole arrays")
    sides = case.program, re.sub(r" (anti)?symmetric\(.*", "", case.program)
    try:
        run(case.program, threads, *case.arguments(4), "--check")
        turns = [[run(x, threads, *case.arguments(), "--repeat", "3")["seconds"] for x in sides] for _ in range(TURNS)]
    except subprocess.CalledProcessError as failure:
        row.error = failure.stderr.partition("\n")[0] or f"status {failure.returncode}"
        return row
    row.seconds, row.peer_seconds = map(min, zip(*turns))
    return row
