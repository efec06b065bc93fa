"""Whole models beside ONNX Runtime and OpenVINO, and decoding and training beside PyTorch. network_side.py times them."""

import json
import os
import subprocess
from dataclasses import dataclass
from functools import cache

from .install import BENCH, BUILD, OUTPUT, PEERS, ROOT, install_from_conda, install_once
from .results import Row

GROUP = "networks"
PACKAGES = ["python=3.12", "pytorch-cpu", "torchvision=*=cpu*", "onnx", "onnxruntime", "pip"]
FROM_PIP = ["openvino", "transformers"]
PYTHON = PEERS / GROUP / "bin/python"


@dataclass(frozen=True)
class Network:
    name: str

    @property
    def key(self) -> str:
        return f"{GROUP}/{self.name}"

    def __str__(self) -> str:
        return f"python bench/network_side.py build/bench/models 2 {self.name}"


def cases() -> list[Network]:
    models = ["model/resnet50/b{}", "model/mobilenet_v2/b{}", "model/vit/b{}"]
    models += ["model/minilm/b{}/t16", "model/minilm/b{}/t128", "winograd/vgg16/b{}", "winograd/resnet18/b{}"]
    names = [model.format(batch) for model in models for batch in (1, 8)]
    names += [f"start/{state}/{model}" for state in ("cold", "cached") for model in ("resnet50", "minilm")]
    return list(map(Network, [*names, "new-length/minilm", "decode", "train"]))


@cache
def is_installed() -> bool:
    pip = [str(PYTHON), "-m", "pip", "install", "-q", *FROM_PIP]
    return install_from_conda(GROUP, PACKAGES) and install_once(PEERS / GROUP / "lib", FROM_PIP, [pip])


def measure(case: Network, threads: int) -> Row | None:
    if not is_installed():
        return None
    row = Row(GROUP, case.name, threads)
    words = [PYTHON, BENCH / "network_side.py", OUTPUT / "models", str(threads), case.name]
    own = {"HBLTILE_BUILD": str(BUILD), "PYTHONPATH": str(ROOT / "python"), "OMP_NUM_THREADS": str(threads)}
    done = subprocess.run(list(map(str, words)), env=os.environ | own, text=True, capture_output=True, check=False)
    if done.returncode:
        row.error = done.stderr.strip().rpartition("\n")[2] or f"status {done.returncode}"
        return row

    times = json.loads(done.stdout.splitlines()[-1])
    row.seconds = times.pop("ours")
    if times:
        row.peer = min(times, key=times.get)
        row.peer_seconds = times[row.peer]
    return row
