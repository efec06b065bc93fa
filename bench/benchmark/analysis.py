"""How long commands take, as whole processes."""

import os
import shlex
import subprocess
import tempfile
import time
from dataclasses import dataclass

from . import adjoints
from .cases import PROGRAMS
from .install import BENCH, BUILD, PEER_PYTHON, ROOT
from .programs import AlsSweep
from .results import Row

GROUP = "analysis"
PYTHON = "python"  # the suite whose commands are arguments of python_calls
PYTHON_CALLS = ("matmul", "views", "batch", "chain", "gradient")
LEVELS = ("--cache", "32KiB,1MiB,32MiB")
CONVOLUTION = "Y[n,p,q,k] = X[n,{0}*p+r,{0}*q+s,c] * W[r,s,c,k]"
STRIDED_GRADIENT = (
    "size n = 2; size p, q = 16; size r, s = {taps}; size c, k = 32; array X[n,{side},{side},c] pad 0; "
    "X[n,{stride}*p+r-1,{stride}*q+s-1,c] = Y[n,p,q,k] * W[r,s,c,k]"
)
EXAMPLES = ("cp-als", "cp-gauss-newton", "tucker-hooi", "dmrg", "cnn")
TWELVE_LOOPS = {"balanced": "aibjckdl,lekfjgih->ahbgcfde", "lopsided": "abcdefkl,lgkhij->jaibhcgdfe"}
TWELVE_EXTENTS = {
    "small": range(4, 16),
    "primes": (97, 89, 83, 79, 73, 71, 67, 61, 59, 53, 47, 43),
    "huge": [4096] * 12,
}


@dataclass(frozen=True)
class Command:
    name: str
    arguments: tuple[str, ...]
    suite: str = GROUP
    text: str = ""  # its standard input

    @property
    def key(self) -> str:
        return f"{GROUP}/{self.name}"

    def __str__(self) -> str:
        if self.suite == PYTHON:
            return shlex.join(["python", "-m", "benchmark.python_calls", *self.arguments])
        return shlex.join(["build/hbltile", *self.arguments]) + " < PROGRAM" * bool(self.text)


def long_programs() -> dict[str, list[str]]:
    """Each has a little over 1,000 statements."""
    layers = range(334)
    network = ["size n, i, j = 64"]
    network += (f"z{k}[n,i] = h{k}[n,j] * W{k}[j,i]; h{k + 1}[n,i] = tanh(z{k}[n,i])" for k in layers)
    network += [f"loss = h{len(layers)}[n,i]^2", *(f"g{k} = grad(loss, W{k})" for k in layers)]
    sums = (f"X{k + 1}[i,j] = X{k}[i,m] * (A{k}[m,j] + B{k}[m,j])" for k in range(1001))
    sweeps = AlsSweep(4, 30, 10).statements()
    return {
        "network": network,
        "products-of-sums": ["size i, j, m = 64", *sums],
        "als-sweeps": [sweeps[0], *sweeps[1:] * 36, "output A, B, C, D"],
    }


def residual_network() -> str:
    """The 104 convolutions of ResNet-101, with their biases, activations and shortcuts."""
    lines = ["size n = 8"]
    count = 0

    def convolve(x: str, side: int, wide: int, taps: int, stride: int = 1, shortcut: str = "") -> str:
        nonlocal count
        count += 1
        p, q = (f"{stride}*{a}+{b}-{taps // 2}" if taps > 1 else f"{stride}*{a}" for a, b in zip("pq", "rs"))
        product = f"sum({'r, s, ' * (taps > 1)}c: {x}[n,{p},{q},c] * W{count}[{'r,s,' * (taps > 1)}c,k])"
        lines.append(f"size p, q = {side}; size c = {widths[x]}; size k = {wide}; size r, s = {taps}")
        lines.append(f"array Y{count}[n,p,q,k] pad 0")
        lines.append(f"Y{count}[n,p,q,k] = max({product} + b{count}[k]{shortcut}, 0)")
        widths[f"Y{count}"] = wide
        return f"Y{count}"

    widths = {"X": 3}
    lines.append("array X[n,112,112,3] pad 0")
    x = convolve("X", 56, 64, 7, 2)
    for stage, blocks in enumerate((3, 4, 23, 3)):
        side, narrow = 56 >> stage, 64 << stage
        for block in range(blocks):
            stride = 2 if stage and not block else 1
            skipped = x if block else convolve(x, side, 4 * narrow, 1, stride)
            inner = convolve(convolve(x, side * stride, narrow, 1), side, narrow, 3, stride)
            x = convolve(inner, side, 4 * narrow, 1, shortcut=f" + {skipped}[n,p,q,k]")
    return "\n".join([*lines, f"output {x}"])


def commands() -> list[Command]:
    def tile(name: str, program: str, sizes: str) -> Command:
        return Command(name, ("tile", program, *sizes.split(), *LEVELS))

    def gradient(stride: int) -> Command:
        program = STRIDED_GRADIENT.format(stride=stride, taps=2 * stride - 1, side=16 * stride)
        return Command(f"strided-gradient/{stride}", ("run", program, "--dtype", "f32"))

    return [
        *map(gradient, (2, 4, 8)),
        tile("convolution/resnet", CONVOLUTION.format(1), "n=8 p=28 q=28 k=128 r=3 s=3 c=128"),
        tile("convolution/strided", CONVOLUTION.format(2), "n=256 p=112 q=112 k=64 r=7 s=7 c=3"),
        tile("convolution/primes", CONVOLUTION.format(1), "n=31 p=223 q=227 k=509 r=5 s=11 c=251"),
        tile("convolution/huge", CONVOLUTION.format(2), "n=4096 p=10000 q=10000 k=8192 r=31 s=31 c=8192"),
        *(
            tile(f"contraction/{shape}-{scale}", einsum, " ".join(f"{x}={n}" for x, n in zip("abcdefghijkl", extents)))
            for shape, einsum in TWELVE_LOOPS.items()
            for scale, extents in TWELVE_EXTENTS.items()
        ),
        Command("sweep/resnet50", ("sweep", "examples/resnet50.hbl", "--dtype", "f32", "--cache", "16KiB..4MiB")),
        Command("layer/transformer", ("tile", "examples/transformer.hbl", "--dtype", "f16", "--cache", "512KiB")),
        Command(
            "network/resnet101", ("sweep", "-", "--dtype", "i8", "--cache", "16KiB..4MiB"), text=residual_network()
        ),
        *(Command(f"python-{x}/{name}", (x, name), PYTHON) for x in ("first", "cached") for name in PYTHON_CALLS),
        *(
            Command(f"adjoints/{name}", arguments, adjoints.SUITE, text)
            for name, (text, arguments) in adjoints.commands().items()
        ),
        *(Command(f"example/{name}", ("run", f"examples/{name}.hbl"), PROGRAMS) for name in EXAMPLES),
        *(Command(f"statements/{name}", ("show", "-"), PROGRAMS, "\n".join(x)) for name, x in long_programs().items()),
    ]


def measure_python(command: Command) -> Row:
    """The script times itself, since starting Python is no part of a call."""
    with tempfile.TemporaryDirectory() as cache:
        places = {"HBLTILE_CACHE": cache, "HBLTILE_BUILD": str(BUILD), "PYTHONPATH": f"{BENCH}:{ROOT / 'python'}"}
        words = [str(PEER_PYTHON), "-m", "benchmark.python_calls", *command.arguments]
        done = subprocess.run(words, env=os.environ | places, capture_output=True, text=True, check=False)
    if done.returncode:
        error = done.stderr.strip().rpartition("\n")[2] or f"status {done.returncode}"
        return Row(GROUP, command.name, threads=1, error=error)
    return Row(GROUP, command.name, threads=1, seconds=float(done.stdout))


def measure(command: Command) -> Row:
    """The best of three runs, or of as many as start within a second. Each starts with no compiled kernels."""
    if command.suite == PYTHON:
        return measure_python(command)
    row = Row(GROUP, command.name, threads=1)
    if command.suite == adjoints.SUITE:
        return adjoints.measure(row)
    times: list[float] = []
    while len(times) < 3 and sum(times) < 1:
        with tempfile.TemporaryDirectory() as cache:
            words, environment = [str(BUILD / "hbltile"), *command.arguments], {**os.environ, "HBLTILE_CACHE": cache}
            start = time.perf_counter()
            done = subprocess.run(
                words, input=command.text.encode(), cwd=ROOT, env=environment, capture_output=True, check=False
            )
            times.append(time.perf_counter() - start)
        if done.returncode:
            row.error = done.stderr.decode().partition("\n")[0] or f"status {done.returncode}"
            return row
    row.seconds = min(times)
    return row
