"""What the optimizer must keep, on inputs that the seeded C tests do not have: sparse, padded, or too large to form."""

import numpy as np
import pytest
from scipy.sparse import coo_array

import hbltile

RNG = np.random.default_rng(0)


def run(text, *, fast_math=False, **inputs):
    return hbltile.compile(text, compile="never", fast_math=fast_math)(**inputs)


def test_rows_that_no_entry_reaches_may_hold_anything():
    n = 300
    x = coo_array((RNG.random(2000), RNG.integers(0, n - 10, (3, 2000))), shape=(n, n, n))
    a, b, c = RNG.random((3, n, 4))
    text = "Z[p,q,r] = X[i,j,k] * A[i,p] * B[j,q] * C[k,r]; s = X[i,j,k] * A[i,r] * B[j,r] * C[k,r]"
    wanted = run(text, X=x, A=a, B=b, C=c)
    a[-1], b[-2], c[-3] = np.nan, np.inf, np.nan
    got = run(text, X=x, A=a, B=b, C=c)
    for name in "Zs":
        np.testing.assert_allclose(got[name], wanted[name], rtol=1e-12)


@pytest.mark.parametrize("no_optimize", [False, True])
@pytest.mark.parametrize(
    "user",
    [
        "Y[i] = T[i,j]^2 * W[j,i]",
        "Y[i,j] = T[i,j] * W[j,i] + 1",
        "U[i,j] = 2 * T[i,j]; Y[i,l] = tanh(U[i,j]) * W[j,l]",
        "U[i,j] = X[i,k] * T[k,j]; Y[i,l] = tanh(U[i,j]) * W[j,l]",
    ],
)
def test_the_zeros_of_a_temporary_that_fills_up_stay_exact(user, no_optimize):
    x, w = RNG.random((2, 60, 60))
    x[x > 0.15] = x[:, 3] = 0
    f = hbltile.compile(f"T[i,j] = X[i,k] * X[k,j]; {user}", compile="never", no_optimize=no_optimize)
    wanted = f(X=coo_array(x), W=w)["Y"]
    w[3] = np.inf
    np.testing.assert_allclose(f(X=coo_array(x), W=w)["Y"], wanted, rtol=1e-12)


def test_a_loss_that_is_multiplied_out_keeps_half_its_digits_or_stops():
    n, few = 20000, 30
    a, b = np.zeros((2, n, 2))
    a[:few], b[:few] = RNG.random((2, few, 2))
    model = a[:few] @ b[:few].T
    text = "M[i,j] = A[i,r] * B[j,r]; loss = (X[i,j] - M[i,j])^2"

    def sparse(block):
        return coo_array((block.ravel(), np.indices(block.shape).reshape(2, -1)), shape=(n, n))

    assert run(text, X=sparse(model + 0.01), A=a, B=b)["loss"] == pytest.approx(few**2 * 1e-4, rel=1e-8)
    with pytest.raises(hbltile.Error, match="half the digits of 'loss'"):
        run(text, X=sparse(model + 1e-9), A=a, B=b)
    assert abs(run(text, X=sparse(model + 1e-9), A=a, B=b, fast_math=True)["loss"]) < 1e-9


def test_padding_is_no_factor_however_a_product_is_grouped():
    text = "size p = 40; size r = 3; size c = 64; array X[p,c] pad 0; Y[p,k] = X[p+r-1,c] * P[c,k] * W[r,p,k]"
    x, p, w = RNG.random((40, 64)), RNG.random((64, 32)), RNG.random((3, 40, 32))
    wanted = run(text, X=x, P=p, W=w)["Y"]
    w[0, 0] = np.inf
    np.testing.assert_allclose(run(text, X=x, P=p, W=w)["Y"], wanted, rtol=1e-12)


def test_only_fast_math_cancels_what_the_user_wrote():
    text, x = "y[i] = (x[i] + 1e16) - 1e16", np.array([0.25, np.inf])
    assert run(text, x=x)["y"].tolist() == [0, np.inf]
    assert run(text, x=x, fast_math=True)["y"].tolist() == [0.25, np.inf]


@pytest.mark.parametrize("form", ["repeat 3 {{ {0} }}", "{0}; {0}; {0}"])
@pytest.mark.parametrize("solver", ["s = solve(H, g)", "V = inverse(H); s[j] = V[j,k] * g[k]"])
def test_repeated_newton_steps_refine_a_solution(form, solver):
    left, right = np.linalg.qr(RNG.standard_normal((400, 20)))[0], np.linalg.qr(RNG.standard_normal((20, 20)))[0]
    a, x = left * np.logspace(0, -6, 20) @ right, RNG.standard_normal(20)
    step = "r[i] = A[i,j] * x[j] - b[i]; f = r[i]^2; g = grad(f, x); H = hessian(f, x); " + solver
    got = run(form.format(step + "; x[j] -= s[j]; detach x") + "; output x", A=a, b=a @ x, x=np.zeros(20))["x"]
    np.testing.assert_allclose(got, x, atol=1e-8)  # the normal equations alone give 1e-4
