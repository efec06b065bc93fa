"""Gradients through time loops: the programs, the memory that a process takes for them, and what the analyses save."""

import json
import os
import subprocess
from dataclasses import dataclass, replace
from math import prod

from .install import BUILD
from .programs import Program, Shapes
from .results import Row

SUITE = "adjoints"
SNAPSHOTS = 20
LAPLACIAN = "(u[i-1,j] + u[i+1,j] + u[i,j-1] + u[i,j+1] - 4 * u[i,j])"
# A midpoint step with a forcing that ignores the start, and two diagnostics that the loss ignores.
MONITORED = f"""size i, j = 512; size t = 1000; array u[i,j] pad 0; array w[i,j] pad 0
u[i,j] = x[i,j]; energy = 0; hottest[i,j] = 0
for t {{
    forcing[i,j] = cos(value(t) / 50) * pattern[i,j]
    slope[i,j] = 0.1 * {LAPLACIAN} + 0.01 * sin(u[i,j]) + forcing[i,j]
    w[i,j] = u[i,j] + 0.5 * slope[i,j]
    u[i,j] += 0.1 * {LAPLACIAN.replace("u", "w")} + 0.01 * sin(w[i,j]) + forcing[i,j]
    energy += u[i,j]^2
    hottest[i,j] max= u[i,j]
}}
loss = u[i,j]^2; g = grad(loss, x); output g, energy, hottest
"""


@dataclass(frozen=True)
class TimeLoop(Program):
    """A loss after many steps on a square, with its gradient by `x` unless it is the forward run."""

    side: int
    steps: int
    snapshots: int = 0  # for as many as fit
    is_forward: bool = False

    @property
    def options(self) -> dict[str, str]:
        return {"snapshots": str(self.snapshots)} if self.snapshots else {}

    @property
    def inputs(self) -> Shapes:
        return {"x": (self.side, self.side)}

    @property
    def outputs(self) -> Shapes:
        return {"loss": ()} if self.is_forward else {"g": (self.side, self.side)}

    @property
    def flops(self) -> int:
        return 20 * prod(self.inputs["x"]) * self.steps

    @property
    def forward(self) -> "TimeLoop":
        return replace(self, is_forward=True)

    def around(self, *lines: str) -> list[str]:
        start = f"size i, j = {self.side}; size t = {self.steps}; array u[i,j] pad 0"
        return [start, *lines] + ([] if self.is_forward else ["g = grad(loss, x)"])


@dataclass(frozen=True)
class Diffusion(TimeLoop):
    reacts: bool = True

    def statements(self) -> list[str]:
        step = f"u[i,j] + 0.1 * {LAPLACIAN}" + " + 0.01 * sin(u[i,j])" * self.reacts
        return self.around("u[i,j] = x[i,j]", f"repeat {self.steps} {{ u[i,j] = {step} }}", "loss = 0.5 * u[i,j]^2")


class Wave(TimeLoop):
    """`x` varies the speed. A source at the centre is heard along one row at every step."""

    @property
    def inputs(self) -> Shapes:
        return super().inputs | {"pulse": (self.steps,), "observed": (self.steps, self.side)}

    def statements(self) -> list[str]:
        return self.around(
            "c[i,j] = 0.3 + 0.05 * x[i,j]; u[i,j] = 0; v[i,j] = 0; loss = 0",
            f"for t {{ v[i,j] += c[i,j] * {LAPLACIAN}; v[{self.side // 2},{self.side // 2}] += pulse[t]",
            f"u[i,j] += v[i,j]; loss += 0.5 * (u[{self.side // 4},j] - observed[t,j])^2 }}",
        )


def commands() -> dict[str, tuple[str, tuple[str, ...]]]:
    """Each program with its arguments."""
    bounded = ("run", "-", "--snapshots", str(SNAPSHOTS))
    return {
        "memory": (Diffusion(512, 1000).program(), bounded),
        "longer": (Diffusion(512, 10000).program(), bounded),
        "linear": (Diffusion(512, 1000, reacts=False).program(), ("run", "-")),
        "recorded": (MONITORED, ("show", "-")),
        "statements": (MONITORED, ("show", "-")),
    }


def run(text: str, arguments: tuple[str, ...]) -> tuple[str, int]:
    """Gives the JSON and the peak resident bytes, which count the compiler's if it ran."""
    words = [str(BUILD / "hbltile"), *arguments, "--json"]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdin and process.stdout
        with process.stdin:
            process.stdin.write(text)
        answer = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, words)
    return answer, usage.ru_maxrss << 10


def saving_of_analyses(name: str, answer: str) -> float:
    """Without them, all that a pass writes is recorded, and each statement is both run again and reversed."""
    (found,) = json.loads(answer)["analyses"]
    removed, kept, whole = found["removed"], found["snapshot"]["bytes"], 2 * found["statements"]
    if name == "recorded":
        return float(1 + removed["to_be_recorded"]["bytes"] / kept)
    return float(whole / (whole - sum(removed[x]["statements"] for x in ("varied", "useful", "diff_live"))))


def measure(row: Row) -> Row:
    name = row.name.rpartition("/")[2]
    text, arguments = commands()[name]
    try:
        if arguments[0] == "show":
            row.saving = saving_of_analyses(name, run(text, arguments)[0])
            return row
        shorter = commands()["memory"][0] if name == "longer" else text
        run(shorter, arguments)  # compiles the kernels
        answer, row.workspace_bytes = run(text, arguments)
        row.seconds = json.loads(answer)["seconds"]
        if name == "longer":
            row.saving = run(shorter, arguments)[1] / row.workspace_bytes
    except subprocess.CalledProcessError as failure:
        row.error = f"status {failure.returncode}"
    return row
