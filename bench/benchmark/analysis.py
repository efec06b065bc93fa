"""How long the commands `tile` and `sweep` take, as whole processes."""

import shlex
import subprocess
import time
from dataclasses import dataclass

from .install import BUILD, ROOT
from .results import Row

GROUP = "analysis"
LEVELS = ("--cache", "32KiB,1MiB,32MiB")
CONVOLUTION = "Y[n,p,q,k] = X[n,{0}*p+r,{0}*q+s,c] * W[r,s,c,k]"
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

    @property
    def key(self) -> str:
        return f"{GROUP}/{self.name}"

    def __str__(self) -> str:
        return shlex.join(["build/hbltile", *self.arguments])


def commands() -> list[Command]:
    def tile(name: str, program: str, sizes: str) -> Command:
        return Command(name, ("tile", program, *sizes.split(), *LEVELS))

    return [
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
    ]


def measure(command: Command) -> Row:
    """The best of three runs, or of as many as start within a second."""
    row = Row(GROUP, command.name, threads=1)
    times: list[float] = []
    while len(times) < 3 and sum(times) < 1:
        start = time.perf_counter()
        done = subprocess.run([BUILD / "hbltile", *command.arguments], cwd=ROOT, capture_output=True, check=False)
        times.append(time.perf_counter() - start)
        if done.returncode:
            row.error = done.stderr.decode().partition("\n")[0] or f"status {done.returncode}"
            return row
    row.seconds = min(times)
    return row
