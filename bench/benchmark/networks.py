"""Whole models beside ONNX Runtime and OpenVINO, and decoding and training beside PyTorch. network_side.py times them."""

import json
import os
import shlex
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from .install import BENCH, BUILD, PEERS, ROOT, install_from_conda, install_from_pip, install_once
from .results import Row

GROUP, RUNTIMES = "networks", "runtimes"
TORCH_PYTHON, RUNTIME_PYTHON = (PEERS / name / "bin/python" for name in (GROUP, RUNTIMES))
MODELS = PEERS / "models"
WITH_TORCH = ("export", "decode", "train")


@dataclass(frozen=True)
class Network:
    name: str

    @property
    def key(self) -> str:
        return f"{GROUP}/{self.name}"

    def __str__(self) -> str:
        return shlex.join(command(self.name, 2))


def cases() -> list[Network]:
    models = ["model/resnet50/b{}", "model/mobilenet_v2/b{}", "model/vit/b{}"]
    models += ["model/minilm/b{}/t16", "model/minilm/b{}/t128", "winograd/vgg16/b{}", "winograd/resnet18/b{}"]
    names = [model.format(batch) for model in models for batch in (1, 8)]
    names += [f"start/{state}/{model}" for state in ("cold", "cached") for model in ("resnet50", "minilm")]
    return list(map(Network, [*names, "new-length/minilm", "decode", "train"]))


def add_from_pip(python: Path, packages: list[str], *options: str) -> bool:
    pip = [str(python), "-m", "pip", "install", "-q", *options, *packages]
    return install_once(python.parents[1] / "lib", packages, [pip])


@cache
def is_installed() -> bool:
    """The runtimes are their makers' own builds. OpenVINO's only other dependency would send usage statistics."""
    return (
        install_from_conda(GROUP, ["python=3.12", "pytorch-cpu", "torchvision=*=cpu*", "onnx", "pip"])
        and add_from_pip(TORCH_PYTHON, ["transformers"])
        and install_from_pip(RUNTIMES, ["numpy", "onnx", "onnxruntime"])
        and add_from_pip(RUNTIME_PYTHON, ["openvino"], "--no-deps")
    )


def command(name: str, threads: int) -> list[str]:
    python = TORCH_PYTHON if name.startswith(WITH_TORCH) else RUNTIME_PYTHON
    return list(map(str, [python, BENCH / "network_side.py", MODELS, threads, name]))


def run_side(name: str, threads: int) -> Any:
    """Each side waits for work as it does by default."""
    own = {"HBLTILE_BUILD": str(BUILD), "PYTHONPATH": str(ROOT / "python"), "OMP_NUM_THREADS": str(threads)}
    environment = {key: x for key, x in os.environ.items() if key != "OMP_WAIT_POLICY"} | own
    done = subprocess.run(command(name, threads), env=environment, text=True, capture_output=True, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def measure(case: Network, threads: int) -> Row:
    row = Row(GROUP, case.name, threads)
    if not is_installed():
        row.error = "its peers could not be installed from conda-forge and PyPI"
        return row
    try:
        for model in {"resnet50", "mobilenet_v2", "vit", "minilm", "vgg16", "resnet18"} & set(case.name.split("/")):
            if not (MODELS / f"{model}.onnx").exists():
                run_side(f"export/{model}", threads)
        times = run_side(case.name, threads)
    except subprocess.CalledProcessError as failure:
        row.error = failure.stderr.strip().rpartition("\n")[2] or f"status {failure.returncode}"
        return row

    row.seconds = times.pop("ours")
    if times:
        row.peer = min(times, key=times.get)
        row.peer_seconds = times[row.peer]
    return row
