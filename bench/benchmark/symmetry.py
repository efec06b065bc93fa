"""Programs on symmetric arrays, beside their twins without the declarations."""

import json
import re
import subprocess
from typing import Any

from .install import BUILD, ROOT
from .results import Row

SUITE = "symmetry"
TURNS = 2
LADDER = """const occupied = 20; const virtual = 60
size a, b, e, f = virtual; size i, j = occupied
array Z[a,b,i,j] antisymmetric(a,b) antisymmetric(i,j)
array V[a,b,e,f] antisymmetric(a,b) antisymmetric(e,f)
array T[e,f,i,j] antisymmetric(e,f) antisymmetric(i,j)
Z[a,b,i,j] = V[a,b,e,f] * T[e,f,i,j]"""


def example(name: str) -> str:
    return (ROOT / "examples" / f"{name}.hbl").read_text(encoding="utf-8")


def cases() -> dict[str, tuple[str, tuple[str, ...]]]:
    """Each one's program and sizes."""
    return {
        "ladder": (LADDER, ("occupied=20", "virtual=60")),
        "mp3": (example("mp3"), ("occupied=16", "virtual=64")),
        "four-index": (example("four-index"), ("orbitals=56",)),
    }


def run(text: str, *arguments: str) -> Any:
    words = [str(BUILD / "hbltile"), "run", "-", *arguments, "--threads", "1", "--json"]
    return json.loads(subprocess.run(words, input=text, capture_output=True, text=True, check=True).stdout)


def measure(row: Row, text: str, sizes: tuple[str, ...]) -> Row:
    """The answer is checked at a quarter of each size, where plain loops are quick."""
    whole = re.sub(r" (anti)?symmetric\(.*", "", text)
    try:
        run(text, *(f"{name}={int(n) // 4}" for name, _, n in (size.partition("=") for size in sizes)), "--check")
        turns = [[run(x, *sizes, "--repeat", "3")["seconds"] for x in (text, whole)] for _ in range(TURNS)]
    except subprocess.CalledProcessError as failure:
        row.error = failure.stderr.partition("\n")[0] or f"status {failure.returncode}"
        return row
    row.seconds, row.peer_seconds = map(min, zip(*turns))
    row.peer = "whole arrays"
    return row
