"""Arrays spread over ranks. What each rank runs is in spread_cases.py."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import MPI_ON_ONE_MACHINE, ROOT

CASES = str(Path(__file__).with_name("spread_cases.py"))
pytestmark = pytest.mark.skipif(not list(Path(os.environ["HBLTILE_BUILD"]).glob("hbltile-mpi-*.so")), reason="no MPI")


@pytest.fixture
def mpirun(tmp_path):
    def run(ranks, *arguments):
        environment = {**os.environ, **MPI_ON_ONE_MACHINE, "PYTHONPATH": str(ROOT / "python")}
        command = ["mpirun", "-n", str(ranks), "--timeout", "280", sys.executable, *arguments]
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300)

    return run


# Starting the ranks takes longer than the cases do, so they share runs. Four ranks give ScaLAPACK a square grid.
FURTHER_CASES = {
    3: ["views_and_storage", "files", "decompositions", "errors_on_one_rank", "communicators"],
    4: ["programs_and_factorizations"],
}


@pytest.mark.parametrize("ranks", range(1, 6))
def test_spread_arrays_agree_with_numpy(mpirun, ranks):
    done = mpirun(ranks, CASES, "random_operations", *FURTHER_CASES.get(ranks, []))
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("first", "ending", "waiting", "message"),
    [
        ("", "raise SystemExit", "x.sum()", "another rank has ended"),
        ("from mpi4py import MPI", "1 / 0", "MPI.COMM_WORLD.Barrier()", "ZeroDivisionError"),
    ],
)
def test_a_rank_that_ends_leaves_none_waiting(mpirun, first, ending, waiting, message):
    text = f"{first}\nimport hbltile.mpi\nx = hbltile.mpi.zeros(9)\nif x.comm.rank == 1: {ending}\n{waiting}"
    done = mpirun(2, "-c", text)
    assert done.returncode == 1 and message in done.stderr, done.stderr
