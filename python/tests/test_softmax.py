"""Derivatives of a saturated softmax, against formulas in double that have no cancellation."""

import numpy as np
import pytest

import hbltile

WEIGHTS = "m[i] max= X[i,j] {0}; E[i,j] = exp(X[i,j] - m[i]) {0}; z[i] = E[i,j] {0}"


def saturated(rows, columns):
    """Logits in which the first of each row leads by 8 to 40."""
    rng = np.random.default_rng(16)
    x = rng.standard_normal((rows, columns))
    x[:, 0] += np.linspace(8, 40, rows)
    return rng, x.astype(np.float32)


def softmax_slope(x, g):
    """The Jacobian is symmetric, so this is both the adjoint and the tangent."""
    x, g = x.astype(float), g.astype(float)
    p = np.exp(x - x.max(1, keepdims=True))
    p /= p.sum(1, keepdims=True)
    apart = g - g[:, :1]
    return p * (apart - (p * apart).sum(1, keepdims=True))


def assert_rows_close(got, wanted):
    # The second term is what two roundings in a row leave of the terms that cancel.
    assert (abs(got - wanted) <= 1e-3 * abs(wanted).max(1, keepdims=True) + 1e-12).all()


@pytest.mark.parametrize("mode", ["vjp", "jvp"])
def test_the_leading_logit_keeps_its_digits(mode):
    rng, x = saturated(61, 37)
    g = rng.standard_normal(x.shape).astype(np.float32)
    text = f"m[i] = -inf; {WEIGHTS.format('')}; Y[i,j] = E[i,j] / z[i]; D = {mode}(Y, X, G)"
    assert_rows_close(hbltile.compile(text, compile="never")(X=x, G=g)["D"], softmax_slope(x, g))


def test_so_does_the_tangent_of_its_logarithm():
    rng, x = saturated(61, 37)
    g = rng.standard_normal(x.shape).astype(np.float32)
    text = """D[i,j] = X[i,j] - max(j: X[i,j]); z[i] = exp(D[i,j])
              Y[i,j] = exp(D[i,j] - log(z[i])); T = jvp(Y, X, G)"""
    assert_rows_close(hbltile.compile(text, compile="never")(X=x, G=g)["T"], softmax_slope(x, g))


@pytest.mark.parametrize("mask", ["", "where j <= i"])
def test_so_does_that_of_attention(mask):
    rng, x = saturated(301, 301)
    v, g = rng.standard_normal((2, 301, 24)).astype(np.float32)
    text = f"m[i] = -inf; {WEIGHTS.format(mask)}; O[i,d] = E[i,j] * V[j,d] / z[i] {mask}; D = vjp(O, X, G)"
    seen = np.where(np.tri(301, dtype=bool), x, -np.inf) if mask else x
    got = hbltile.compile(text)(X=x, V=v, G=g)["D"]
    assert_rows_close(got, softmax_slope(seen, g.astype(float) @ v.T))
