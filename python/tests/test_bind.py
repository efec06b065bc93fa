"""Bound constants and chosen layouts, beside the same programs as they are written."""

import weakref

import numpy as np
import pytest
import scipy.sparse

import hbltile

RNG = np.random.default_rng(0)
IMAGES = """
size n = 2; size p, q = 7; size r, s = 3; size c = 5; size k, m = 24
array A[n,k,p,q] pad 0
A[n,k,p,q] = max(sum(c: X[n,c,p,q] * U[k,c]) * (g[k] / sqrt(1 + g[k]^2)), 0)
B[n,m,p,q] = sum(k,r,s: A[n,k,p+r-1,q+s-1] * V[m,k,r,s]) + A[n,m,p,q]
Y[n,m] = B[n,m,p,q]^2
"""


def random(**shapes):
    return {name: RNG.standard_normal(shape) for name, shape in shapes.items()}


def check(text, constants, inputs, **options):
    wanted = hbltile.compile(text, no_optimize=True, compile="never")(**constants, **inputs)
    got = hbltile.compile(text, **options).bind(**constants)(**inputs)
    assert got.keys() == wanted.keys()
    for name in wanted:
        np.testing.assert_allclose(got[name], wanted[name], rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("columns", [3, 48, 101])
def test_panels_of_any_width(columns):
    text = "y[n,i] += x[n,j] * W[i,j]; repeat 2 { y[n,i] += x[n,j] * W[i,j] }"
    check(text, random(W=(columns, 300)), random(x=(5, 300), y=(5, columns)), compile="never")


RECTIFIED = """
size p, q = 14; size r, s = 3; size c = CHANNELS; array A[p,q,c] pad 0
A[p,q,c] = max(X[p,q,c], 0)
Y[p,q,k] = min(max(sum(r,s,c: A[p+r-1,q+s-1,c] * W[k,c,r,s]) + b[k], 0), 60)
"""


@pytest.mark.parametrize("dtype, channels, columns", [("f4", 100, 128), ("f8", 64, 40)])
def test_zeros_are_skipped_only_beside_finite_weights(dtype, channels, columns):
    x, w, b = (v.astype(dtype) for v in random(x=(14, 14, channels), w=(columns, channels, 3, 3), b=columns).values())
    x[0, 0, -1], x[6, 6, 0], x[3], x[5, 1] = np.nan, np.inf, -1, 1
    text, hostile = RECTIFIED.replace("CHANNELS", str(channels)), w.copy()
    hostile[5, 9, 1, 1] = np.inf
    for weights in (w, hostile):
        wanted = hbltile.compile(text, no_optimize=True, compile="never")(X=x, W=weights, b=b)["Y"]
        got = hbltile.compile(text, compile="always").bind(W=weights, b=b)(X=x)["Y"]
        assert np.isnan(wanted[3, 3, 5]) == (weights is hostile)
        np.testing.assert_allclose(got, wanted, atol=1e4 * np.finfo(dtype).eps)


def test_tiles_that_follow_panels():
    text = "H[n,f] = max(sum(d: x[n,d] * U[f,d]) + b[f], 0)^2; y[n,d] = x[n,d] + erf(sum(f: H[n,f] * V[d,f]) / 9999)"
    check(text, random(U=(1800, 72), V=(72, 1800), b=1800), random(x=(11, 72)), compile="always")


@pytest.mark.parametrize("rows", [1, 20])
def test_bound_integers_are_multiplied_exactly(rows):
    x, w = RNG.integers(0, 256, (rows, 258), np.uint8), RNG.integers(-128, 128, (258, 101), np.int8)
    layer = hbltile.compile(f"array y[{rows},101] i32; y[n,i] = x[n,j] * W[j,i]", compile="always").bind(W=w)
    np.testing.assert_array_equal(layer(x=x)["y"], x.astype(np.int32) @ w, strict=True)


def test_only_the_rows_that_are_read_are_computed():
    text = """
    size t = 40; size d, f = 30; size w = 3; array H[t,f] pad 0
    G[t,f] = sum(d: x[t,d] * W[d,f]); H[t,f] = G[t,f] + value(f); I[t,f] = G[t,f] * value(t)
    y[k] = sum(w,f: H[38+w,f] * V[f,k]) + sum(f: I[35,f] * V[f,k]); output y
    """
    for each in (text, text.replace("value(t)", "2")):
        check(each, random(W=(30, 30), V=(30, 4)), random(x=(40, 30)), compile="never")

    rows = 10**6  # in all, these would take terabytes
    huge = hbltile.compile("P[i,j] = exp(a[i] * b[j]); y[j] = P[7,j]; z[j] = P[9,j]; output y, z", compile="never")
    a, b = np.arange(rows) / rows, np.ones(rows)
    np.testing.assert_allclose(huge.bind(b=b)(a=a)["z"], np.exp(a[9]))


def test_heads_are_laid_out_for_the_product_that_sums_them():
    text = "O[h,t,e] = exp(sum(s: P[h,t,s] * V[h,s,e]) / 9); Y[t,d] = O[h,t,e] * W[h,e,d]"
    check(text, random(W=(3, 8, 40)), random(P=(3, 20, 5), V=(3, 5, 8)), compile="never")


@pytest.mark.parametrize("start, last", [(5, 7), (6, 6), (5, 6)])
def test_the_gaps_of_a_concatenation_are_zeros(start, last):
    """Z takes over the memory of T."""
    text = f"""
    size n = 9; size i = 5; size j = {last}; size k = 12; array Z[9,12]
    T[n,k] = exp(c[n,k]); top = max(n,k: T[n,k]); total = T[n,k] / top
    Z[n,i] = a[n,i] * total; Z[n,j+{start}] = b[n,j]; y[k] = Z[n,k]; output y
    """
    check(text, {}, random(a=(9, 5), b=(9, last), c=(9, 12)), compile="always")


def test_a_bound_array_is_a_copy_and_serves_other_shapes():
    w, x = random(w=(70, 300), x=(3, 300)).values()
    layer, wanted = hbltile.compile("y[n,i] = x[n,j] * W[i,j]").bind(W=w), x @ w.T
    w[:] = 0
    for rows in (3, 1):
        np.testing.assert_allclose(layer(x=x[:rows])["y"], wanted[:rows])
    assert not layer.bind(W=w)(x=x)["y"].any()
    with pytest.raises(hbltile.Error, match="'W' is bound"):
        layer(x=x, W=w)


def test_the_copies_go_with_their_function():
    layer = hbltile.compile("y[i] = W[i,j] * x[j]").bind(W=np.eye(3))
    layer(x=np.ones(3))
    copy = weakref.ref(layer._bound.arrays["W"])
    del layer
    assert copy() is None


def test_constant_outputs_solvers_numbers_and_updates():
    text = "Z[i,j] = H[i,j] * t; Z[i,i] += 9; u = solve(Z, b); v = solve(Z, c); c[i] += u[i]; output Z, u, v, c"
    check(text, random(H=(40, 40), c=40) | dict(t=0.5), random(b=40), compile="never")


def test_a_sparse_constant():
    a = scipy.sparse.random_array((30, 30), density=0.1, rng=0)
    check("y[i] = A[i,j] * x[j] * exp(w[j])", dict(A=a, **random(w=30)), random(x=30))


def test_channels_go_last_between_layers():
    assert "A[n,p+r-1,q+s-1,k]" in hbltile.show(IMAGES).program
    for options in ({}, dict(winograd=True)):
        check(IMAGES, random(U=(24, 5), V=(24, 24, 3, 3), g=24), random(X=(2, 5, 7, 7)), compile="never", **options)


def test_an_axis_that_is_cut_into_heads_is_no_image():
    text = "size h = 12; size e = 32; size i, j = 16; size d, k = 384; Q[i,d] = X[i,k] * W[k,d]; S[h,i,j] = Q[i,32*h+e] * Q[j,32*h+e]"
    assert "Q[i,32*h+e]" in hbltile.show(text).program


def test_gradients_through_moved_channels():
    text = IMAGES + "loss = Y[n,m]; dV = grad(loss, V); dX = grad(loss, X)"
    check(text, random(g=24), random(X=(2, 5, 7, 7), U=(24, 5), V=(24, 24, 3, 3)), compile="never")
