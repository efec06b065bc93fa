"""Where things are, and the installation of the peers."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

BENCH = Path(__file__).resolve().parents[1]
ROOT = BENCH.parent
BUILD = ROOT / "build"
OUTPUT = BUILD / "bench"
PEERS = Path(os.environ.get("HBLTILE_BENCH_PEERS", ROOT / "build-peers")).resolve()
PEER_PYTHON = PEERS / "python/bin/python"
JAX_PYTHON = PEERS / "jax/bin/python"
JAX_LIBRARIES = ("jax", "tensorly", "numpy_openblas")
PYTHONS = {"numpy": PEER_PYTHON, "pytorch": PEER_PYTHON, **dict.fromkeys(JAX_LIBRARIES, JAX_PYTHON)}
PYTHONS["devito"] = PEERS / "devito/bin/python"
ONEDNN = PEERS / "onednn/lib/libdnnl.so.3"
COMPILER = os.environ.get("CC", "cc")
TARGET_FLAGS = {"native": "-march=native", "avx2": "-march=haswell"}


def say(message: str) -> None:
    print(f"bench: {message}", file=sys.stderr, flush=True)


def install_once(folder: Path, packages: list[str], commands: list[list[str]]) -> bool:
    stamp = folder / "installed"
    if stamp.exists() and set(packages) <= set(stamp.read_text().split()):
        return True
    if not commands:
        return False
    say(f"installing {' '.join(packages)} into {folder}")
    if any(subprocess.run(command, stdout=sys.stderr, check=False).returncode for command in commands):
        return False
    stamp.write_text(" ".join(packages))
    return True


def install_from_conda(name: str, packages: list[str]) -> bool:
    tool = shutil.which("micromamba") or shutil.which("mamba") or shutil.which("conda")
    create = ["create", "-y", "-q", "-p", str(PEERS / name), "--override-channels", "-c", "conda-forge", *packages]
    return install_once(PEERS / name, packages, [[tool, *create]] if tool else [])


def install_from_pip(name: str, packages: list[str]) -> bool:
    folder = PEERS / name
    commands = [
        [sys.executable, "-m", "venv", str(folder)],
        [str(folder / "bin/python"), "-m", "pip", "install", "-q", *packages],
    ]
    return install_once(folder, packages, commands)


def install_peers() -> dict[str, str]:
    """Returns the libraries that could not be had, each with the reason."""
    missing = {}
    needs_conda = "it is installed from conda-forge, which needs a working micromamba, mamba or conda"
    # oneDNN has an environment of its own, where libgomp is GNU's, as it is for hbltile; beside PyTorch it is LLVM's.
    if not install_from_conda("onednn", ["onednn=3.*=omp*"]):
        missing["onednn"] = needs_conda
    if not install_from_conda("python", ["python=3.12", "numpy", "pytorch-cpu"]):
        missing["pytorch"] = needs_conda
        if not install_from_pip("python", ["numpy"]):
            missing["numpy"] = "neither conda-forge nor pip could install it"
    # Beside PyTorch, NumPy runs on MKL; here it runs on OpenBLAS.
    if not install_from_conda("jax", ["python=3.12", "jax", "jaxlib=*=cpu*", "tensorly"]):
        missing |= dict.fromkeys(JAX_LIBRARIES, needs_conda)
    if not install_from_pip("devito", ["devito"]):
        missing["devito"] = "pip could not install it"
    for library, reason in missing.items():
        say(f"going on without {library}: {reason}")
    return missing


def support_library(target: str) -> Path:
    return OUTPUT / f"support-{target}.so"


def build_support(target: str) -> None:
    """Always afresh, since the folder may have come from another processor."""
    OUTPUT.mkdir(parents=True, exist_ok=True)
    flags = ["-O3", TARGET_FLAGS[target], "-ffp-contract=fast", "-fopenmp", "-shared", "-fPIC"]
    sources = BENCH / "support.c", BENCH / "stencils.c"
    subprocess.run([*COMPILER.split(), *flags, *sources, "-o", support_library(target)], check=True)
