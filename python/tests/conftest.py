"""The tests run the package from the checkout, on the library in the build folder."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
os.environ.setdefault("HBLTILE_BUILD", str(ROOT / "build"))
os.environ.pop("HBLTILE_COMPILE", None)

MPI_ON_ONE_MACHINE = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
    "OMP_WAIT_POLICY": "passive",
}


@pytest.fixture(scope="session", autouse=True)
def kernel_cache(tmp_path_factory):
    os.environ["HBLTILE_CACHE"] = str(tmp_path_factory.mktemp("kernels"))


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture
def python(tmp_path):
    """Runs another interpreter in a scratch folder."""

    def run(*arguments, **variables):
        environment = {**os.environ, "PYTHONPATH": str(ROOT / "python"), **variables}
        command = [sys.executable, *map(str, arguments)]
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300)

    return run


@pytest.fixture
def script(python):
    """Gives the output of a script, which must succeed and print no message."""

    def run(text, **variables):
        done = python("-c", "import numpy as np, hbltile\n" + textwrap.dedent(text), **variables)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout.strip()

    return run
