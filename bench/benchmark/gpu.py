"""The suite for an NVIDIA GPU. It runs only when it is named, in a Python whose PyTorch has CUDA."""

import ctypes
import os
import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass

from . import fused
from .cases import contraction, network, read_shapes
from .domains import SquareProduct
from .install import BENCH, BUILD, PEERS, ROOT, install_from_pip, say
from .work import Work, matmul

SUITE = "gpu"
BATCH = 32
# By group: the peer, and the least that the geometric mean of its time over ours should be.
TARGETS = {
    "gpu-matmul": ("cuBLAS", 0.85),
    "gpu-tccg": ("torch.einsum", 1.5),
    "gpu-resnet50": ("cuDNN", 0.8),
    "gpu-rows": ("torch.compile", 1.2),
    "gpu-chains": ("torch.compile", 1.2),
    "gpu-min-plus": ("PyTorch", 10),
}


@dataclass(frozen=True)
class GpuCase:
    group: str
    name: str
    work: Work

    @property
    def key(self) -> str:
        return f"{self.group}/{self.name}"


def all_cases() -> Iterator[GpuCase]:
    yield GpuCase("gpu-matmul", "4096_cubed", matmul(4096, 4096, 4096, "f32"))
    yield from (GpuCase("gpu-tccg", row["name"], contraction(row, "f32")) for row in read_shapes("tccg"))
    yield from (GpuCase("gpu-resnet50", case.name, case.work) for case in network("resnet50", BATCH))
    for kind in ("rows", "chains"):
        yield from (GpuCase(f"gpu-{kind}", name, work) for name, work in fused.works()[f"fused-{kind}"].items())
    yield from (GpuCase("gpu-min-plus", str(extent), SquareProduct("min-plus", extent)) for extent in (1024, 4096))


def select(only: str) -> list[GpuCase]:
    return [case for case in all_cases() if re.search(only, case.key)]


def why_no_gpu() -> str | None:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return "NVIDIA's driver is not installed"
    count = ctypes.c_int()
    code = driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))
    return None if count.value else f"NVIDIA's driver finds no device (its code is {code})"


def run(only: str, seconds: float, only_prints: bool) -> int:
    if not (cases := select(only)):
        raise SystemExit(f"bench: no case of {SUITE} matches {only!r}; --print lists them")
    if only_prints:
        for case in cases:
            program = "; ".join(case.work.program().splitlines())
            print(f"# {case.key}\nbuild/hbltile run '{program}' --dtype f32 --device cuda --repeat 10")
        return 0
    if reason := why_no_gpu():
        say(f"there is no GPU here, so nothing was timed: {reason}")
        return 0

    if not install_from_pip(SUITE, ["torch", "numpy"]):
        raise SystemExit("bench: pip could not install PyTorch")
    environment = {**os.environ, "PYTHONPATH": f"{BENCH}:{ROOT / 'python'}", "HBLTILE_BUILD": str(BUILD)}
    command = [str(PEERS / SUITE / "bin/python"), "-m", "benchmark.sides.gpu", "cuda", only, str(seconds)]
    return subprocess.run(command, env=environment, check=False).returncode
