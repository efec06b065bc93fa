import numpy as np
import pytest

import hbltile

sparse = pytest.importorskip("scipy.sparse")
RANDOM = np.random.default_rng(0)


def thinned(*shape):
    return RANDOM.random(shape) * (RANDOM.random(shape) < 0.2)


@pytest.mark.parametrize("kind", ["coo_array", "csr_array", "csc_matrix", "lil_array", "dia_matrix"])
def test_every_format_multiplies(kind):
    a, b = thinned(9, 7), RANDOM.random((7, 3))
    result = hbltile.einsum("ik,kj->ij", getattr(sparse, kind)(a), b)
    assert type(result) is np.ndarray and np.allclose(result, a @ b)


def test_a_masked_graph_layer_stays_two_products_and_ignores_masked_nodes():
    layer = "H[i,k] = S[i,j] * X[j,c] * W[c,k]; l[i] = H[i,k]^2; f = when(keep[i], l[i]); g = grad(f, W); output g"
    declared = "size i, j = 1000; size c, k = 32; array S[i,j] sparse(50000); "
    assert hbltile.show(declared + layer).flops < 2e7  # one nest over entries, c and k would take 1.5e8

    s, x, w, keep = thinned(20, 20), RANDOM.random((20, 8)), RANDOM.random((8, 8)), np.arange(20) < 3
    wanted = 2 * (s[keep] @ x).T @ (s[keep] @ x @ w)
    unseen = ~s[keep].any(axis=0)
    assert unseen.any()
    by_entries = (2 * keep[:, None] * (s @ x @ w)) @ (x @ w).T * (s != 0)
    x[unseen] = np.nan
    got = hbltile.compile(layer.replace("f, W", "f, S"))(S=sparse.coo_array(s), X=x, W=w, keep=keep)["g"]
    assert np.allclose(got.toarray(), by_entries)
    s[-1, 0] = np.nan
    assert np.allclose(hbltile.compile(layer)(S=sparse.coo_array(s), X=x, W=w, keep=keep)["g"], wanted)


@pytest.mark.parametrize(
    ("text", "shapes", "stays_sparse"),
    [
        ("ik,kj", [(6, 7), (7, 8)], True),
        ("ij,ij->ji", [(6, 7), (1, 7)], True),
        ("...j,...j", [(6, 7), (6, 7)], False),
        ("ii,ii", [(6, 6), (6, 6)], False),
        ("ijk,kl->ijl", [(4, 5, 6), (6, 3)], True),
    ],
)
def test_einsum_of_sparse_operands(text, shapes, stays_sparse):
    arrays = [thinned(*shape).astype(np.float32) for shape in shapes]
    result = hbltile.einsum(text, *map(sparse.coo_array, arrays))
    assert sparse.issparse(result) == stays_sparse and result.dtype == np.float32
    assert np.allclose(result.toarray() if stays_sparse else result, np.einsum(text, *arrays))
    out = np.empty(result.shape)
    assert hbltile.einsum(text, *map(sparse.coo_array, arrays), out=out) is out
    assert np.allclose(out, np.einsum(text, *arrays))


def test_a_huge_array_costs_its_entries_and_keeps_its_stored_zeros():
    x = sparse.coo_array(([2.0, 0.0, 3.0], ([0, 5, 999_999], [7, 5, 0])), (10**6, 10**6))
    fit = hbltile.compile("f = (X[i,j] - u[i]*u[j])^2 where stored(X[i,j]); G = grad(f, X); output f, G")
    result = fit(X=x, u=np.ones(10**6))
    assert result["f"] == 6 and result["G"].data.tolist() == [2, -2, 4] and result["G"].col.tolist() == [7, 5, 0]


def test_changes_are_seen_unless_the_array_is_frozen():
    a, v, product = sparse.csr_array(thinned(20, 20)), np.ones(20), hbltile.compile("y[i] = A[i,j]*v[j]")
    frozen, before = hbltile.Sparse(a), a @ v
    for _ in range(2):
        assert np.allclose(product(A=a, v=v)["y"], a @ v)
        a.data *= 2
        a.indices[0] = 19 - a.indices[0]
        assert np.allclose(product(A=a, v=v)["y"], a @ v)
        assert np.allclose(product(A=frozen, v=v)["y"], before) and np.allclose(product(A=frozen, v=v)["y"], before)


def test_a_dense_array_gives_a_sparse_input_its_nonzeros():
    count = hbltile.compile("array X[2,2] sparse; n = (X[i,j] + 1) where stored(X[i,j])")
    assert count(X=[[0, 3], [4, 0]])["n"] == 9


def test_bad_arrays_and_filling_are_errors():
    x = sparse.coo_array(([1.0], ([0], [0])), (10**6, 10**6))
    with pytest.raises(hbltile.Error, match="sparse array 'X' dense"):
        hbltile.compile("Y[i,j] = exp(X[i,j])")(X=x)
    with pytest.raises(hbltile.Error, match="complex numbers only"):
        hbltile.einsum("ij,j->i", x, np.ones(x.shape[1], object))
    x.row[0] = -1
    with pytest.raises(hbltile.Error, match="coordinate -1"):
        hbltile.einsum("ij->i", x)
