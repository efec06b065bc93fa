"""`einsum` on the kernels that are built with the library. HBLTILE_TEST_SEEDS asks for more random calls."""

import itertools

import numpy as np
import pytest
import scipy.sparse
from test_einsum import SEEDS, assert_same, random_view

import hbltile
from hbltile import _built_in, _library, _native

LETTERS = list("abcdefghijkl")


def whole_numbers(rng, shape, dtype):
    if np.dtype(dtype).kind == "c" or rng.random() < 0.6:
        order = rng.permutation(len(shape)) if rng.random() < 0.3 else np.arange(len(shape))
        parts = rng.integers(-1, 2, (2, *[shape[axis] for axis in order]))
        numbers = parts[0] + 1j * parts[1] if np.dtype(dtype).kind == "c" else parts[0]
        return np.asarray(numbers, dtype).transpose(np.argsort(order))
    return random_view(rng, shape, dtype)


def random_product(rng, types):
    """Of up to half a million points, on a few long axes or many short ones."""
    count, operands = rng.choice([2, 3, 3, 4, 4, 5, 6, 8, 12]), rng.choice([1, 2, 2, 2, 2, 3, 4])
    shares = rng.dirichlet([3] * count) * rng.uniform(9, 18)
    extents = dict(zip(LETTERS, np.maximum(np.rint(2**shares).astype(int), 2)))
    terms = [[] for _ in range(operands + 1)]
    for letter in rng.permutation(list(extents)):
        for holder in rng.choice(operands + 1, min(rng.choice([2, 2, 2, 2, 3]), operands + 1), replace=False):
            terms[holder].insert(rng.integers(len(terms[holder]) + 1), letter)
    if operands == 1:
        terms[1] = terms[1][1:]
    text = ",".join(map("".join, terms[:-1])) + "->" + "".join(terms[-1])
    return text, [whole_numbers(rng, [extents[x] for x in term], rng.choice(types)) for term in terms[:-1]]


@pytest.mark.parametrize("target", ["native", "baseline"])
@pytest.mark.parametrize("types", ["d", "f", "DDd", "FFf"])
def test_random_products_agree_with_numpy_and_compile_nothing(types, target, tmp_path, monkeypatch):
    monkeypatch.setenv("HBLTILE_CACHE", str(tmp_path))
    monkeypatch.setenv("HBLTILE_TARGET", target)
    hbltile.clear_cache()
    for seed in range(SEEDS // 10):
        text, operands = random_product(np.random.default_rng([seed, len(target), ord(types[0])]), list(types))
        assert_same(
            hbltile.einsum(text, *operands)[...], np.einsum(text, *operands, optimize=True)[...], f"{seed}: {text}"
        )
    hbltile.clear_cache()
    assert not list(tmp_path.rglob("*.so"))


@pytest.mark.parametrize("dtype", "fdD")
@pytest.mark.parametrize("text", ["ik,kj->ij", "ik,jk->ji", "ik,ik->i", "ik,ik->k", "ik,k->ki", "ik,ik->ik", "ik,jk->"])
def test_infinities_and_nan_reach_only_their_own_results(text, dtype):
    rng = np.random.default_rng(0)
    extents = dict(i=37, j=29, k=43)
    a, b = (rng.integers(1, 4, [extents[x] for x in term]).astype(dtype) for term in text.partition("-")[0].split(","))
    a[-1, -1], a[5, 0], b.flat[7] = np.inf, np.nan, -np.inf
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(hbltile.einsum(text, a, b), np.einsum(text, a, b))


@pytest.mark.parametrize("text", ["ij->", "ij->j", "ij,ij->j", "ij,ik->jk"])
def test_long_sums_of_floats_keep_their_digits(text):
    operands = [np.full((400_000, 5), 0.1, "f")] * (text.count(",") + 1)
    expected = np.einsum(text, *operands, dtype="d")
    np.testing.assert_allclose(hbltile.einsum(text, *operands), expected, rtol=1e-5)


@pytest.mark.parametrize("shape", [(1, 1, 300_007), (61, 67, 83), (3, 5, 20_011)])
def test_every_slab_of_a_long_sum_is_added_once(shape):
    numbers = np.random.default_rng(0).integers(0, 3, (shape[0], shape[1] + 1, shape[2] + 1, 16), "i1")
    view = numbers.astype("f")[:, 1:, 1:]
    np.testing.assert_array_equal(hbltile.einsum("nhwc->c", view), numbers[:, 1:, 1:].sum((0, 1, 2)))


@pytest.mark.parametrize("keywords", [{}, {"dtype": float}])
def test_a_count_decides_when_a_call_is_compiled(keywords, tmp_path, monkeypatch):
    monkeypatch.setenv("HBLTILE_CACHE", str(tmp_path))
    a = np.random.default_rng(0).random((97, 97))
    planned = _built_in.Planned(_built_in.Form(["ik", "kj"], "ij", [a.dtype] * 2), _built_in.axes_of([a, a]), a)
    monkeypatch.setattr(_native.host, "patience", 2.5 / planned.calls_to_compile)
    monkeypatch.setattr(_library, "contraction_runs_to_repay", lambda handle: 3)
    runs = []
    for is_warm in False, True:
        hbltile.clear_cache()
        runs.append([hbltile.einsum("ik,kj", a, a, **keywords) for _ in range(3)])
        assert any(tmp_path.rglob("*.so")) == is_warm
        runs[-1].append(hbltile.einsum("ik,kj", a, a, **keywords))
        assert any(tmp_path.rglob("*.so"))
    hbltile.clear_cache()
    np.testing.assert_array_equal(*runs)
    np.testing.assert_allclose(runs[0], [a @ a] * 4)


def test_a_program_meets_a_new_size_without_a_compiler_until_it_is_hot(tmp_path, monkeypatch):
    monkeypatch.setenv("HBLTILE_CACHE", str(tmp_path))
    layer = hbltile.compile("h[n,i] = x[n,j] * W[j,i]; y[n,i] = tanh(h[n,i] / 64)")
    w = np.random.default_rng(0).random((64, 64))

    def kernels_after(rows):
        x = np.random.default_rng(rows).random((rows, 64))
        np.testing.assert_allclose(layer(x=x, W=w)["y"], np.tanh(x @ w / 64))
        return len(list(tmp_path.rglob("*.so")))

    assert kernels_after(300) == 0
    layer = hbltile.compile("h[n,i] = x[n,j] * W[j,i]; y[n,i] = tanh(h[n,i] / 64)")
    first = kernels_after(5000)
    assert first > 0 and [kernels_after(rows) for rows in (301, 555, 5001)] == [first] * 3
    monkeypatch.setattr(_library, "kernel_runs_to_repay", lambda handle: 2)
    assert [kernels_after(77) > first for _ in range(3)] == [False, False, True]


def test_a_sparse_product_is_compiled_only_once_it_is_hot(tmp_path, monkeypatch):
    monkeypatch.setenv("HBLTILE_CACHE", str(tmp_path))
    a, x = scipy.sparse.random_array((601, 500), density=0.1, rng=0), np.arange(500.0)
    np.testing.assert_allclose(hbltile.einsum("ij,j->i", a, x), a @ x)
    assert not any(tmp_path.rglob("*.so"))
    monkeypatch.setattr(_library, "kernel_runs_to_repay", lambda handle: 20)
    hbltile.clear_cache()
    for _ in range(21):
        np.testing.assert_allclose(hbltile.einsum("ij,j->i", a, x), a @ x)
    assert any(tmp_path.rglob("*.so"))


@pytest.mark.parametrize("types", ["dd", "ff", "DD", "FF", "Dd"])
@pytest.mark.parametrize("short", [2, 3, 4, 5])
def test_short_loops_beside_a_long_one(short, types):
    rng = np.random.default_rng(short)
    for text in "ni,ij->nj", "nij,nj->ni", "nij,njk->nki", "ni,i->ni", "nm,m->mn", "mni,m->nmi", "n,nm->m", "nm,ni->mi":
        shapes = [[dict(n=1301, m=70).get(x, short) for x in term] for term in text.partition("-")[0].split(",")]
        operands = [whole_numbers(rng, shape, dtype) for shape, dtype in zip(shapes, types)]
        assert_same(hbltile.einsum(text, *operands), np.einsum(text, *operands), text)


@pytest.mark.parametrize("rows", [101, 1501])
@pytest.mark.parametrize("text", ["ik,kj->ij", "ik,ik->i", "ik,ik->k", "ik,ik->", "ik->k", "ik,jk->ji"])
def test_the_first_call_gives_the_bits_of_a_tight_loop(text, rows):
    extents, rng = dict(i=rows, j=9, k=333 if rows > 1000 else 1333), np.random.default_rng(0)
    operands = [rng.random([extents[x] for x in term]) for term in text.partition("-")[0].split(",")]
    hbltile.clear_cache()
    results = [hbltile.einsum(text, *operands) for _ in range(8)]
    np.testing.assert_array_equal(results, [results[0]] * 8)


def test_a_result_owns_its_memory_which_a_later_one_takes_over():
    a = np.arange(90_000.0).reshape(300, 300)
    hbltile.clear_cache()
    first, second = (hbltile.einsum("ij,->ij", a, np.array(scale)) for scale in (2.0, 3.0))
    address, view = first.ctypes.data, first[1:]
    del first
    assert hbltile.einsum("ij,ij->ij", a, a).ctypes.data != address
    np.testing.assert_array_equal(view, 2 * a[1:])
    del view
    assert hbltile.einsum("ij,ij->ij", a[1:], a[1:]).ctypes.data == address

    hbltile.clear_cache()
    second.resize(600, 300, refcheck=False)
    assert second.flags.owndata
    np.testing.assert_array_equal(second, np.concatenate([3 * a, 0 * a]))


@pytest.mark.parametrize("text", ["ij,jk->ik\0", "ij,jk->ik,", "ij,jk-", "ij,jk,->ik", "ij,j\ud800->i", "ij,jk->i\x7f"])
def test_subscripts_that_are_nearly_plain_are_refused(text):
    with pytest.raises(hbltile.Error):
        hbltile.einsum(text, np.ones((2, 2)), np.ones((2, 2)))


@pytest.mark.parametrize("target", ["native", "baseline"])
@pytest.mark.parametrize("types", ["dd", "ff", "DD", "FF", "Dd"])
def test_lines_of_every_length(types, target, monkeypatch):
    """Beside each lie NaNs, which a vector that ran over would take in."""
    monkeypatch.setenv("HBLTILE_TARGET", target)
    hbltile.clear_cache()
    rng = np.random.default_rng(0)
    texts = ["nl,nl->n", "nl,l->n", "nl,n->n", "knl,k->n", "nkl,kl->n", "kl,kl->", "nl,nl->nl", "nl,n->nl", "nl,n->l"]
    for length, text in itertools.product([*range(2, 10), 15, 16, 17, 33, 65, 700, 4200], [*texts, "nkl,nk->nl"]):
        extents, operands = dict(l=length, n=min(30_000 // length, 301) | 17, k=2 + length % 11), []
        for term, dtype in zip(text.partition("-")[0].split(","), types):
            shape = [extents[x] for x in term]
            operands.append(np.full([*shape[:-1], shape[-1] + 2], np.nan, dtype)[..., 1:-1])
            operands[-1][...] = rng.integers(-1, 2, shape) + (dtype.isupper() and 1j * rng.integers(-1, 2, shape))
        assert_same(hbltile.einsum(text, *operands)[...], np.einsum(text, *operands)[...], f"{text} {length}")
    hbltile.clear_cache()


@pytest.mark.parametrize("types", ["dd", "ff", "DD", "FF", "Dd"])
def test_a_sum_of_negative_zeros_is_zero(types):
    for length, text in itertools.product([2, 4, 5, 8, 16, 64], ["nl,nl->n", "nl,l->n", "nk,kl->nl", "nkl,nk->nl"]):
        shapes = [[dict(n=130, k=3, l=length)[x] for x in term] for term in text.partition("-")[0].split(",")]
        result = hbltile.einsum(text, *map(np.full, shapes, [-1, 0], types))
        assert not np.signbit([result.real, result.imag]).any(), (text, length)


def test_a_repeated_call_with_a_mask_is_made_in_the_library(monkeypatch):
    f, x = hbltile.compile("size i = 4; array m[i] bool; y[i] = m[i] * x[i]"), np.arange(4.0)
    f(m=x > 1, x=x)
    monkeypatch.delattr(hbltile.Compiled, "_prepare")
    np.testing.assert_array_equal(f(m=x < 2, x=x)["y"], [0, 1, 0, 0])


def test_a_repeated_call_of_a_program_still_looks_at_its_arguments():
    f = hbltile.compile("y[i] += a[i] * b[i]; x = solve(A, b)")
    a, eye = np.arange(4.0), np.eye(4)
    for _ in range(2):
        np.testing.assert_array_equal(f(a=a, b=a, A=eye)["y"], a * a)
        np.testing.assert_array_equal(f(a=a, b=a, A=eye, y=a)["y"], a * a + a)
        np.testing.assert_array_equal(f(a=a[::-1], b=a.astype(">f8"), A=eye)["y"], a[::-1] * a)
        np.testing.assert_array_equal(f(a=a[:3], b=a[:3], A=np.eye(3))["x"], a[:3])
        assert f(a=a.astype("f"), b=a.astype("f"), A=eye.astype("f"))["y"].dtype == "f"
        for wrong in dict(a=a, A=eye), dict(a=a, b=a, A=eye, c=a), dict(a=a, b=a, A=0 * eye):
            with pytest.raises(hbltile.Error):
                f(**wrong)


@pytest.mark.parametrize("dtype", ["i8", "i4"])
def test_integers_that_grow_between_calls_get_another_plan(dtype):
    f = hbltile.compile("y[i] = n[i] * n[i] * n[i]; z[i] = n[i] * x[i]")
    for scale in 1, 1, 1, 2**24 + 1, -3, 1:
        n = np.arange(3, dtype=dtype) * scale
        results = f(n=n, x=np.ones(3, "f"))
        np.testing.assert_allclose(results["y"], n.astype("d") ** 3, rtol=1e-15)
        np.testing.assert_array_equal(results["z"], n)
