"""Sparse statements follow the same rules of arithmetic as dense ones."""

import numpy as np
import pytest

import hbltile

sparse = pytest.importorskip("scipy.sparse")
TENTH = np.float32(0.1)


@pytest.mark.parametrize("terms", [1000, 200_000], ids=["interpreted", "compiled"])
@pytest.mark.parametrize(
    "text",
    [
        "y[i] = A[i,k] * x[k]",
        "y[i,r] = A[i,k] * D[k,r]",
        "y[i,j] = A[i,k] * B[k,j]",
        "array y[2,3] sparse; y[i,j] = A[i,k] * B[k,j]",
    ],
)
def test_long_f32_sums_keep_their_digits(text, terms):
    arrays = {
        "A": sparse.csr_array(np.full((2, terms), TENTH)),
        "B": sparse.csr_array(np.ones((terms, 3), np.float32)),
        "D": np.ones((terms, 21), np.float32),
        "x": np.ones(terms, np.float32),
    }
    y = hbltile.compile(text)(**{name: a for name, a in arrays.items() if f"{name}[" in text})["y"]
    assert y.dtype == np.float32
    np.testing.assert_allclose(y.toarray() if sparse.issparse(y) else y, terms * float(TENTH), rtol=1e-6)


def test_an_expression_has_the_value_that_it_has_on_dense_arrays():
    a = np.random.default_rng(0).uniform(1, 2, (300, 300)).astype(np.float32)
    program = hbltile.compile(
        "y[i,j] = A[i,j] * (exp(0.3 * A[i,j] - u[i]) + A[i,j]^3 - u[i] * A[i,j])", no_optimize=True
    )
    assert (program(A=sparse.csr_array(a), u=a[0])["y"].toarray() == program(A=a, u=a[0])["y"]).all()
