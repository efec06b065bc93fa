"""What warm starts, slices of a batch and recomputation save. Each case runs one program with and without."""

import json
import subprocess
import tempfile
from array import array
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .install import BUILD, ROOT
from .programs import TrainingStep
from .results import Row

GROUP = "solvers"
TURNS, REPEATS = 3, 3


@dataclass(frozen=True)
class Comparison:
    name: str
    program: str
    options: tuple[str, ...]
    output: str
    tolerance: float
    saved: str  # the key of `run --json` whose ratio is the figure

    @property
    def key(self) -> str:
        return f"{GROUP}/{self.name}"

    def __str__(self) -> str:
        return " ".join(["build/hbltile run - --json", *self.options, "< PROGRAM"])


def network(batch: int, image: int, widths: tuple[int, ...]) -> str:
    """The training step, on numbers that it makes itself."""
    step = TrainingStep(batch, image, widths)
    declarations, *statements = step.statements()
    lines = [declarations, statements.pop(0)]
    for number, (name, shape) in enumerate(step.inputs.items()):
        indices = [f"{name}_{axis}" for axis in range(len(shape))]
        lines += (f"size {index} = {extent}" for index, extent in zip(indices, shape))
        phase = " + ".join(f"{prime} * {index}" for prime, index in zip((101, 37, 11, 3), indices))
        lines.append(f"{name}[{','.join(indices)}] = {step.scale(name)} * sin(value({phase} + {number})^2 / 977)")
    return "\n".join([*lines, *statements, f"output {', '.join(step.outputs)}, dF0a"])


def deep_network(layers: int) -> str:
    """On one image, so that there is no batch to slice. Each layer's array has 512 KiB in f32."""
    lines = ["size p, q = 64; size c, k = 32; size r, s = 3", "array h0[p,q,k] pad 0"]
    lines.append("h0[p,q,k] = sin(value(37 * p + 11 * q + 3 * k)^2 / 977)")
    for n in range(1, layers + 1):
        lines += [
            f"F{n}[r,s,c,k] = 0.08 * sin(value(101 * r + 37 * s + 11 * c + 3 * k + {n})^2 / 977)",
            f"y{n}[p,q,k] = h{n - 1}[p+r-1,q+s-1,c] * F{n}[r,s,c,k]",
            f"array h{n}[p,q,k] pad 0; h{n}[p,q,k] = tanh(y{n}[p,q,k])",
        ]
    lines.append(f"loss = h{layers}[p,q,k]^2")
    return "\n".join([*lines, *(f"g{n} = grad(loss, F{n})" for n in range(1, layers + 1))])


def cases() -> list[Comparison]:
    steady = (ROOT / "examples/steady-state.hbl").read_text(encoding="utf-8")
    return [
        Comparison("warm-start", steady, (), "costs", 1e-5, "derivative_rounds"),
        Comparison("slices", network(32, 32, (32, 64)), ("--dtype", "f32"), "dF0a", 1e-3, "temporary_bytes"),
        Comparison(
            "recompute", deep_network(36), ("--dtype", "f32", "--memory", "8MiB"), "g1", 1e-3, "temporary_bytes"
        ),
    ]


def read_numbers(path: Path) -> list[float]:
    """Of a .npy file as hbltile writes them."""
    contents = path.read_bytes()
    start = 10 + int.from_bytes(contents[8:10], "little")
    return list(array("f" if b"f4" in contents[:start] else "d", contents[start:]))


def run(case: Comparison, threads: int, *options: str) -> tuple[dict[str, Any], list[float]]:
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder) / "result.npy"
        words = [str(BUILD / "hbltile"), "run", "-", "--json", "--threads", str(threads), "--repeat", str(REPEATS)]
        words += ["--out", f"{case.output}={result}", *case.options, *options]
        done = subprocess.run(words, input=case.program, text=True, capture_output=True, check=True)
        return json.loads(done.stdout), read_numbers(result)


def measure(case: Comparison, threads: int) -> Row:
    """The peer is the same program with --no-optimize. The two take turns, and each has its best time."""
    row = Row(GROUP, case.name, threads, peer="--no-optimize")
    times = []
    for _ in range(TURNS):
        try:
            (ours, got), (plain, wanted) = run(case, threads), run(case, threads, row.peer)
        except subprocess.CalledProcessError as failure:
            row.error = failure.stderr.partition("\n")[0] or f"status {failure.returncode}"
            return row
        allowed = case.tolerance * max(map(abs, wanted))
        if not all(abs(x - y) < allowed for x, y in zip(got, wanted, strict=True)):
            row.error = "the result is wrong"
            return row
        times.append((ours["seconds"], plain["seconds"]))
        row.saving = plain[case.saved] / ours[case.saved]
    row.seconds, row.peer_seconds = map(min, zip(*times))
    return row
