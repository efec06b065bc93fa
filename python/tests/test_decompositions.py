"""CP with masks, bounds and losses, and Tucker, against their definitions."""

import math
from types import SimpleNamespace

import numpy as np
import pytest

import hbltile

SHAPE = (12, 10, 9)


def factors_of(seed, rank=2, shape=SHAPE, draw="standard_normal"):
    rng = np.random.default_rng(seed)
    return [getattr(rng, draw)((extent, rank)) for extent in shape]


def product(factors, weights=1.0):
    return (
        math.prod(np.expand_dims(f, [a for a in range(len(factors)) if a != n]) for n, f in enumerate(factors))
        * weights
    ).sum(-1)


def model_of(result):
    return product(result.factors, result.weights)


def sparse(x):
    return SimpleNamespace(shape=x.shape, coords=np.nonzero(x), data=x[np.nonzero(x)], nnz=np.count_nonzero(x))


def observed(seed, share=0.5, shape=SHAPE):
    return np.random.default_rng(seed).random(shape) < share


def test_a_masked_sweep_solves_each_rows_least_squares():
    x, seen, start = np.random.default_rng(0).random(SHAPE), observed(1), factors_of(2, 3)
    result = hbltile.cp(x, 3, mask=seen, init=start, sweeps=1)
    for mode in range(3):
        rows = np.einsum("jr,kr->jkr", *start[:mode], *start[mode + 1 :])
        slices = zip(np.moveaxis(x, mode, 0), np.moveaxis(seen, mode, 0))
        start[mode] = np.array([np.linalg.lstsq(rows[marks], data[marks], rcond=None)[0] for data, marks in slices])
    assert np.allclose(model_of(result), product(start), atol=1e-7)
    assert np.isclose(result.fit, 1 - np.linalg.norm((x - product(start))[seen]) / np.linalg.norm(x[seen]))


@pytest.mark.parametrize("seed", range(4))
def test_hidden_entries_are_recovered(seed):
    x, seen = product(factors_of(seed, 4, (30, 30, 30))), observed(seed, 0.15, (30, 30, 30))
    result = hbltile.cp(np.where(seen, x, np.inf), 4, mask=seen, sweeps=200, tol=1e-12)
    assert np.allclose(model_of(result), x, atol=1e-6)


def test_a_start_from_samples_of_long_slices_finds_the_factors():
    x, seen = product(factors_of(0, 2, (3, 150, 150))), observed(0, 0.9, (3, 150, 150))
    assert np.allclose(model_of(hbltile.cp(x, 2, mask=seen, tol=1e-10)), x, atol=1e-6)


def test_every_form_of_mask_gives_the_same_model(tmp_path):
    x, seen = product(factors_of(0)) * observed(1, 0.9), observed(2)
    seen[-1] = False  # a slice that nothing is known of
    np.save(tmp_path / "x.npy", np.where(seen, x, np.nan))
    np.save(tmp_path / "seen.npy", seen)
    np.savetxt(tmp_path / "seen.tns", np.c_[np.argwhere(seen) + 1, np.ones(seen.sum())], "%d")
    listed = SimpleNamespace(shape=SHAPE, coords=np.nonzero(seen), data=x[seen], nnz=0)
    forms = [
        (x, sparse(seen)),
        (sparse(x), seen.astype(int)),
        (sparse(x), tmp_path / "seen.npy"),
        (listed, "stored"),
        (np.where(seen, x, np.nan).transpose(1, 2, 0).copy().transpose(2, 0, 1), "nan"),
        (np.ma.array(x, mask=~seen), None),
        (tmp_path / "x.npy", str(tmp_path / "seen.tns")),
    ]
    wanted = hbltile.cp(x, 2, mask=seen, sweeps=3)
    assert wanted.entries == seen.sum()
    assert not wanted.factors[0][-1].any()
    for tensor, mask in forms:
        assert np.array_equal(model_of(hbltile.cp(tensor, 2, mask=mask, sweeps=3)), model_of(wanted))


def half_deviances(x, m, loss, nonnegative):
    if loss == "squares":
        return (m - x) ** 2 / 2
    if loss == "poisson":
        return m - x + x * np.log(np.where(x.real > 0, x, 1) / np.where(x.real > 0, m, 1))
    return m - x * np.log(np.expm1(np.where(x > 0, m, 1))) if nonnegative else np.log(1 + np.exp(m)) - x * m


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("form", [np.asarray, sparse])
@pytest.mark.parametrize(
    ("loss", "nonnegative", "scale"),
    [
        ("squares", True, 9),
        ("poisson", True, 9),
        ("poisson", True, 0.3),
        ("bernoulli", False, 3),
        ("bernoulli", True, 3),
    ],
)
def test_each_loss_ends_at_a_stationary_point(loss, nonnegative, scale, form, masked):
    x = np.random.default_rng(1).poisson(scale * product(factors_of(0, draw="random"))).astype(float)
    x, seen, ridge = np.minimum(x, 1) if loss == "bernoulli" else x, observed(2, 0.7 if masked else 1), 1e-3
    options = {"loss": loss, "nonnegative": nonnegative, "mask": seen if masked else None, "ridge": ridge}
    result = hbltile.cp(form(x), 2, sweeps=1000, tol=1e-13, **options)
    model = np.where(seen, model_of(result), 1)
    if masked or loss != "squares":
        assert np.isclose(result.deviance, 2 * half_deviances(x, model, loss, nonnegative)[seen].sum())
    else:
        assert np.isclose(result.fit, 1 - np.linalg.norm(x - model) / np.linalg.norm(x))

    slopes = seen * half_deviances(x, model + 1e-30j, loss, nonnegative).imag / 1e-30
    for mode, factor in enumerate(result.factors):
        others = result.factors[:mode] + result.factors[mode + 1 :]
        gradient = np.einsum("ijk,jr,kr->ir", np.moveaxis(slopes, mode, 0), *others) + ridge * factor * result.weights
        assert np.allclose(np.linalg.norm(factor, axis=0), 1)
        assert abs(np.minimum(factor, gradient) if nonnegative else gradient).max() < 2e-3
        assert not nonnegative or factor.min() >= 0


@pytest.mark.parametrize("options", [{"nonnegative": True}, {"loss": "poisson"}, {"mask": observed(0)}])
@pytest.mark.parametrize("rank", [3, 9, 21])
def test_sweeps_never_lose_and_a_run_goes_on_from_its_result(options, rank):
    x = np.random.default_rng(0).poisson(2.0, SHAPE)
    first = hbltile.cp(x, rank, sweeps=20, tol=0, **options)
    assert np.diff(first.fits).min() > -1e-9
    assert hbltile.cp(x, rank, init=first.factors, sweeps=2, **options).fit > first.fit - 5e-3


def test_the_sparse_start_finds_the_largest_blocks():
    x, sides = np.zeros((120, 120, 120)), [2] * 40 + [3, 4, 5]
    for first, side in zip(np.cumsum([0, *sides]), sides):
        x[first : first + side, first : first + side, first : first + side] = 1
    for seed in range(3):
        assert np.allclose(sorted(hbltile.cp(sparse(x), 3, seed=seed).weights ** 2)[1:], [64, 125])


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (np.nan, {}, "--mask nan"),
        (np.nan, {"mask": np.ones(SHAPE, bool)}, r"nan at \[1, 2, 3\].*must be finite"),
        (-1, {"loss": "poisson"}, "cannot be negative"),
        (2, {"loss": "bernoulli"}, "only 0 and 1"),
        (1, {"loss": "gamma"}, "squares, poisson or bernoulli"),
        (1, {"mask": "stored"}, "is dense"),
        (1, {"mask": np.ones((2, 2))}, "shape"),
        (1, {"mask": np.full(SHAPE, 0.5)}, "True or 1"),
        (1, {"mask": np.zeros(SHAPE, bool)}, "no entry"),
        (1, {"nonnegative": True, "init": factors_of(0)}, "cannot be negative"),
    ],
)
def test_cp_refuses(change, options, message):
    x = observed(0).astype(float)
    x[1, 2, 3] = change
    with pytest.raises(hbltile.Error, match=message):
        hbltile.cp(x, 2, **options)


def test_log_odds_of_a_huge_tensor_are_refused_and_rates_are_not():
    x = SimpleNamespace(shape=(10**9,) * 3, coords=np.array([[0, 5, 5], [1, 7, 8], [2, 2, 2]]), data=np.ones(3), nnz=3)
    with pytest.raises(hbltile.Error, match="--nonnegative fits rates"):
        hbltile.cp(x, 2, loss="bernoulli")
    x.shape = (10**5,) * 3
    assert hbltile.cp(x, 2, loss="bernoulli", nonnegative=True).fit > 0.8


def expand(core, factors):
    for factor in factors:
        core = np.tensordot(core, factor, (0, 1))
    return core


def unfolded(x, mode):
    return np.moveaxis(x, mode, 0).reshape(x.shape[mode], -1)


@pytest.mark.parametrize("form", [np.asarray, sparse, lambda x: np.asfortranarray(x, np.float32)])
@pytest.mark.parametrize("ranks", [(3, 3), (4, 3, 2), (9, 2, 1), (2, 3, 4, 2)])
def test_tucker_ends_at_the_leading_singular_vectors(form, ranks):
    shape = (10, 7, 6, 4)[: len(ranks)]
    x = np.random.default_rng(0).integers(-9, 9, shape) * observed(1, 0.6, shape) * 1.0
    result = hbltile.tucker(form(x), ranks, sweeps=300, tol=1e-13)
    assert np.allclose(result.core, expand(x, [factor.T for factor in result.factors]))
    assert np.isclose(result.fit, 1 - np.linalg.norm(x - expand(result.core, result.factors)) / np.linalg.norm(x))
    for mode, (factor, rank) in enumerate(zip(result.factors, ranks)):
        assert np.allclose(factor.T @ factor, np.eye(rank), atol=1e-13)
        others = [np.eye(len(f)) if n == mode else f.T for n, f in enumerate(result.factors)]
        values = np.r_[np.linalg.svd(unfolded(expand(x, others), mode), compute_uv=False), np.zeros(rank)][:rank]
        slices = unfolded(result.core, mode)
        assert np.allclose(slices @ slices.T, np.diag(values**2), atol=1e-4)


@pytest.mark.parametrize("scale", [1e-90, 1, 1e90])
def test_tucker_keeps_small_terms_and_completes_its_factors(scale):
    single = np.zeros(SHAPE)
    single[1, 2, 3] = 1
    for x in (product(factors_of(0, 3), np.array([1, 1e-5, 1e-10])), single, np.ones(SHAPE)):
        result = hbltile.tucker(scale * x, (5, 4, 9), sweeps=3, tol=0)
        assert np.allclose(expand(result.core, result.factors) / scale, x, rtol=0, atol=1e-12)
        assert all(np.allclose(f.T @ f, np.eye(f.shape[1]), rtol=0, atol=1e-13) for f in result.factors)


@pytest.mark.parametrize(
    ("ranks", "options", "message"),
    [
        ((2, 2), {}, "a rank for each"),
        ((2, 11, 2), {}, "extent 10"),
        ((3, 2, 2), {}, "only 2 slices"),
        ((2, 0, 2), {}, "--ranks"),
        ((2, 2, 2), {"loss": "poisson"}, "would do nothing"),
    ],
)
def test_tucker_refuses(ranks, options, message):
    x = np.ones(SHAPE)
    x[2:] = 0
    with pytest.raises(hbltile.Error, match=message):
        hbltile.tucker(sparse(x), ranks, **options)


@pytest.mark.parametrize(
    ("loss", "curvature"),
    [
        ("(X[i,j,k] - M[i,j,k])^2 where stored(X[i,j,k])", lambda x, m: 2.0 * (x != 0)),
        ("M[i,j,k] - X[i,j,k] * log(M[i,j,k]) where stored(X[i,j,k])", lambda x, m: x / m**2),
        ("X[i,j,k] * (1 - M[i,j,k])^2", lambda x, m: 2 * x),
    ],
)
def test_a_newton_step_on_stored_entries_is_a_batch_of_solves(loss, curvature):
    text = f"""M[i,j,k] = A[i,r] * B[j,r] * C[k,r]; data = {loss}
        ridge = 0.1 * B[j,r]^2; loss = ridge + data; H = hessian(loss, B); S = solve(H, G); output S"""
    shape = (20, 15, 10)
    x, (a, b, c) = np.random.default_rng(0).random(shape) * observed(1, 0.02, shape), factors_of(2, 3, shape, "random")
    blocks = np.einsum("ijk,ir,kr,is,ks->jrs", curvature(x, product([a, b, c])), a, c, a, c) + 0.2 * np.eye(3)
    step = hbltile.compile("array G[15,3]; " + text)(X=sparse(x), A=a, B=b, C=c, G=b)["S"]
    assert np.allclose(step, np.linalg.solve(blocks, b[..., None])[..., 0])

    large = "size i, j, k = 40000; size r = 10; array X[i,j,k] sparse(100000); array G[j,r]; "
    assert hbltile.show(large + text).temporary_bytes < 2**28


def test_a_jacobian_on_stored_entries_keeps_its_values():
    text = """size s, t = 12; size p, q = 2; R[i,j,k] = X[i,j,k] - A[i,r] * B[j,r] * C[k,r] where stored(X[i,j,k])
        J = jacobian(R, A); N[s,p,t,q] = J[i,j,k,s,p] * J[i,j,k,t,q]; output N"""
    stored, (a, b, c) = observed(0, 0.02), factors_of(1)
    wanted = np.einsum("sjk,jp,kp,jq,kq,st->sptq", stored * 1.0, b, c, b, c, np.eye(12))
    found = hbltile.compile(text)(X=sparse(stored * 1.0), A=a, B=b, C=c)["N"]
    assert np.allclose(found.todense() if hasattr(found, "todense") else found, wanted)
