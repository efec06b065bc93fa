"""The lines that the manual gives for other libraries make them call us, and leave their results as they were."""

import importlib.util
import re

import numpy as np
import opt_einsum
import pytest
from opt_einsum.testing import rand_equation

import hbltile
from hbltile import _native

TENSORLY = """
from tensorly import cp_to_tensor
from tensorly.decomposition import parafac
x = np.random.default_rng(0).random((6, 7, 8))
answer = (cp_to_tensor(parafac(x, 3, n_iter_max=5)) * x).sum()
"""
PYSCF = """
from pyscf import cc, gto, scf
water = gto.M(atom="O 0 0 0; H 0 0.757 0.587; H 0 -0.757 0.587", basis="sto-3g", verbose=0)
answer = cc.CCSD(scf.RHF(water).run()).run().e_corr

from pyscf import lib
rng = np.random.default_rng(0)
for gemm, unit in (lib.numpy_helper._dgemm, 1), (lib.numpy_helper._zgemm, 1 + 2j):
    for sides in "NN", "NT", "TN", "TT":
        for k, alpha, beta in (40, 1, 0), (40, -unit, 0), (40, 1, 1), (40, 2, unit / 2), (3, 2, 1), (40, 0, 2):
            a, b, c = rng.random((3, 50, 60)) * unit
            gemm(*sides, 7, 9, k, a, b, c, alpha, beta, 3, 61, 125)
            answer += (c * rng.random(c.shape)).sum().real / 1e4
answer += lib.einsum("ij,jk->ik", a, b.T, alpha=2).sum().real / 1e4
"""


@pytest.mark.parametrize("library, work", [("tensorly", TENSORLY), ("pyscf", PYSCF)], ids=["TensorLy", "PySCF"])
def test_the_manuals_line(library, work, root, script):
    if not importlib.util.find_spec(library):
        pytest.skip(f"./dev installs {library}")
    blocks = re.findall(r"```python\n(.*?)```", (root / "docs/python.md").read_text(), re.DOTALL)
    (line,) = (block for block in blocks if library in block)
    report = "print(answer, len(hbltile._cache._entries) + hbltile._native.forget())"
    theirs, ours = (script(start + work + report, OMP_NUM_THREADS="1").split() for start in ("", line))
    assert float(ours[0]) == pytest.approx(float(theirs[0]), rel=1e-8)
    assert int(ours[1]) > int(theirs[1]) == 0


def test_pyscf_keeps_its_limits_on_threads_and_memory(script):
    pytest.importorskip("pyscf")
    work = """
import os, hbltile.pyscf
from pyscf import lib
hbltile.pyscf.install()
a, b, c = np.random.default_rng(0).random((3, 200, 200)) * (1 + 2j)
counts = [len(os.listdir("/proc/self/task"))]
for threads in 1, 3:
    with lib.with_omp_threads(threads):
        lib.dot(a, b), lib.einsum("ik,kj->ij", a, b)
    counts.append(len(os.listdir("/proc/self/task")))

hbltile.pyscf.MAX_TERMS_HELD = 5000
hbltile.clear_cache()
expected = 2j * a.T @ b - c
print(*np.diff(counts), np.allclose(lib.dot(a.T, b, 2j, c, -1), expected), hbltile._native.forget())
"""
    assert script(work, OMP_NUM_THREADS="2", OPENBLAS_NUM_THREADS="1").split() == ["0", "2", "True", "4"]


@pytest.mark.parametrize("seed", range(4))
def test_the_backend_of_opt_einsum(seed):
    text, shapes = rand_equation(8 + 10 * seed, 3, n_out=3, d_max=3, seed=seed, global_dim=seed == 1)
    operands = [np.random.default_rng(seed).random(shape) for shape in shapes]
    expected = opt_einsum.contract(text, *operands)
    hbltile.clear_cache()
    np.testing.assert_allclose(opt_einsum.contract(text, *operands, backend="hbltile"), expected)
    assert _native.forget()

    expression = opt_einsum.contract_expression(text, operands[0], *shapes[1:], constants=[0])
    out = np.empty_like(expected)
    expression(*operands[1:], out=out, backend="hbltile")
    np.testing.assert_allclose(out, expected)
