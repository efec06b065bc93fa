"""`einsum` beside NumPy's. HBLTILE_TEST_SEEDS asks for more random calls."""

import os
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest

import hbltile
from hbltile import _cache, _native

SEEDS = int(os.environ.get("HBLTILE_TEST_SEEDS", "600").rpartition(":")[2])
FLOATS = ["f8", "f8", "f4"]
ALL_TYPES = [*FLOATS, ">f8", ">f4", "f2", "g", "i8", "i4", "i1", "u1", "u8", ">i2", "?"]


def random_view(rng, shape, dtype):
    """Small whole numbers, so that every order of summation gives the same bits."""
    order, steps = rng.permutation(len(shape)), rng.choice([1, 1, 1, 2, 3, -1, -2], len(shape))
    steps = steps if rng.random() < 0.6 else np.ones(len(shape), int)
    margins = rng.integers(0, 3, len(shape)) * (rng.random() < 0.5)
    stored = [1 if n and rng.random() < 0.07 else n for n in shape]
    base = np.asarray(rng.integers(0, 3, [stored[x] * abs(steps[x]) + margins[x] for x in order])).astype(dtype)
    view = base.transpose(np.argsort(order))[(*(slice(None, None, step) for step in steps), ...)]
    return np.broadcast_to(view[(*map(slice, stored), ...)], shape)


def random_call(rng, types, extent_choices):
    extents = {letter: rng.choice(extent_choices) for letter in "abcdE"}
    batch = list(rng.choice([1, 2, 3], rng.integers(0, 3))) if rng.random() < 0.3 else None
    terms, operands = [], []
    for _ in range(rng.integers(1, 5)):
        letters = list(rng.choice(list(extents), rng.integers(0, 4)))
        own = {letter: 1 if rng.random() < 0.08 else extent for letter, extent in extents.items()}
        shape = [own[letter] for letter in letters]
        if batch is not None and rng.random() < 0.8:
            at = rng.integers(0, len(letters) + 1)
            shape[at:at] = [n if rng.random() < 0.8 else 1 for n in batch[rng.integers(0, len(batch) + 1) :]]
            letters.insert(at, "...")
        terms.append("".join(letters))
        operands.append(random_view(rng, shape, rng.choice(types)))
    text = ",".join(terms)
    if rng.random() < 0.8:
        output = [letter for letter in rng.permutation(list(extents)) if letter in text and rng.random() < 0.6]
        output.insert(rng.integers(0, len(output) + 1), "" if batch is None else "...")
        text += "->" + "".join(output)
    return text, operands


def assert_same(ours, theirs, what=""):
    assert type(ours) is type(theirs), what
    assert (ours.shape, ours.dtype.newbyteorder("=")) == (theirs.shape, theirs.dtype.newbyteorder("=")), what
    np.testing.assert_allclose(ours, theirs, rtol=0.02 if theirs.dtype == np.float16 else 0, err_msg=what)


def check_random_call(seed, types, extents):
    rng = np.random.default_rng(seed)
    text, operands = random_call(rng, types, extents)
    expected, order = np.einsum(text, *operands), rng.choice(list("CFAK"))
    assert_same(hbltile.einsum(text, *operands, order=order), expected, f"seed {seed}: {text}")
    if rng.random() < 0.4:
        axes = rng.permutation(expected.ndim)
        room = np.full([expected.shape[axis] for axis in axes] + [rng.integers(1, 3)], 1, expected.dtype)
        out = room[..., 0].transpose(np.argsort(axes))
        assert hbltile.einsum(text, *operands, out=out) is out
        assert_same(out[()], expected[()], f"seed {seed}: {text}")
        assert (room[..., 1:] == 1).all()


@pytest.mark.parametrize("types", [FLOATS, ALL_TYPES], ids=["floats", "all types"])
def test_random_calls_agree_with_numpy(types):
    for seed in range(SEEDS):
        check_random_call(seed, types, [1, 2, 3, 4, 5, 6, 7] * 4 + [0])


def test_random_calls_agree_with_numpy_when_compiled(monkeypatch):
    monkeypatch.setenv("HBLTILE_COMPILE", "always")
    hbltile.clear_cache()
    for seed in range(SEEDS // 100):
        check_random_call(seed, FLOATS, [3, 9, 17, 20])
    hbltile.clear_cache()


def test_sublists_scalars_and_lists():
    a, b = np.arange(6.0).reshape(2, 3), np.arange(12.0).reshape(3, 4)
    for arguments in [
        (a, [0, 1], b, [1, 2]),
        (a, [30, 1], b, [1, 2]),
        (a, [..., 1], b, (np.int64(1), 51), [51, ...]),
        (",ij", 3, a),
        (", ", 2.0, np.float32(3)),
        (" i , i -> ", [1, 2], (3.5, 4)),
        (b"ij,jk", a, b),
    ]:
        assert_same(hbltile.einsum(*arguments), np.einsum(*arguments))


def test_a_diagonal_is_a_view_that_can_be_written():
    a = np.zeros((3, 3))
    hbltile.einsum("ii->i", a)[:] = 1
    assert (a == np.eye(3)).all()


def test_keywords():
    a = np.arange(16.0).reshape(4, 4)
    assert hbltile.einsum("ik,kj", a, a, order="F").flags.f_contiguous
    assert hbltile.einsum("ik,kj", a.T, a.T).flags.f_contiguous
    assert hbltile.einsum("ik,kj", a.T, a.T, order="C").flags.c_contiguous
    for keywords in [
        dict(dtype="f4", casting="same_kind"),
        dict(dtype=int, casting="unsafe"),
        dict(optimize="optimal"),
        dict(optimize=["einsum_path", (0, 1)]),
    ]:
        assert_same(hbltile.einsum("ik,kj", a / 2, a, **keywords), np.einsum("ik,kj", a / 2, a, **keywords))


def test_mixed_types_compute_in_the_wider():
    rng = np.random.default_rng(0)
    a, b = rng.random((2, 20, 20), np.float32)
    c = rng.random((20, 20))
    np.testing.assert_allclose(hbltile.einsum("ij,jk,kl", a, b, c), a.astype(float) @ b @ c, rtol=1e-13)
    np.testing.assert_allclose(hbltile.einsum("ij,jk", a, b, out=c), a.astype(float) @ b, rtol=1e-13)


@pytest.mark.parametrize("dtype, limit", [("i8", 1000), ("i8", 2**62), ("i1", 127), ("u2", 60000), ("?", 2)])
def test_large_integer_products_are_exact(dtype, limit):
    a = np.random.default_rng(0).integers(-limit, limit, (60, 60)).astype(dtype)
    np.testing.assert_array_equal(hbltile.einsum("ik,kj", a, a), np.einsum("ik,kj", a, a), strict=True)


def test_out_may_be_an_operand():
    a = np.arange(25.0).reshape(5, 5)
    expected = a @ a.T
    assert (hbltile.einsum("ik,kj->ij", a, a.T, out=a) == expected).all()


@pytest.mark.parametrize("dtype", [float, int])
def test_an_axis_of_one_is_broadcast_to_out(dtype):
    a, b = np.arange(4, dtype=dtype)[None], np.ones((4, 5), dtype)
    for text, operands, shape in [("ij,jk", (a, b), (3, 5)), ("ij,jk", (a, b), (0, 5)), ("i j->j i", (a,), (4, 2))]:
        ours, theirs = np.empty((2, *shape), dtype)
        assert_same(hbltile.einsum(text, *operands, out=ours), np.einsum(text, *operands, out=theirs))


def test_windows_and_unaligned_arrays():
    x, w = np.arange(30.0), np.arange(4.0)
    windows = np.lib.stride_tricks.sliding_window_view(x, 4)[::2]
    assert_same(hbltile.einsum("ij,j", windows, w), windows @ w)
    field = np.ones(4, [("flag", "u1"), ("value", "f8")])["value"]
    assert hbltile.einsum("i,i", field, w) == 6


def test_many_operands_are_contracted_in_pairs():
    letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNO"
    shift = np.roll(np.eye(7), 1, axis=0)
    terms = [letters[at : at + 2] for at in range(40)]
    assert (hbltile.einsum(",".join(terms), *[shift] * 40) == np.linalg.matrix_power(shift, 40).T).all()


@pytest.mark.parametrize("view", [np.transpose, lambda a: a[::-2, 5::3], lambda a: np.broadcast_to(a[0], a.shape)])
def test_a_large_view_is_not_copied(view):
    a = view(np.random.default_rng(0).random((2100, 2100)))
    x = np.ones(a.shape[1])
    hbltile.clear_cache()
    tracemalloc.start()
    y = hbltile.einsum("ij,j", a, x)
    held = tracemalloc.get_traced_memory()[1] + sum(entry.plan.held_bytes for entry in _cache._entries.values())
    tracemalloc.stop()
    np.testing.assert_allclose(y, a @ x)
    assert held < a.nbytes / 5


def test_the_caches_are_bounded(monkeypatch):
    monkeypatch.setattr(_cache, "MAX_PLANS", 8)
    for length in range(2, 1100):
        assert hbltile.einsum("i->", np.ones(length)) == hbltile.einsum("i->", np.ones(length), dtype=float) == length
    assert len(_cache._entries) == 8 and 0 < _native.forget() <= 1024


@pytest.mark.parametrize(
    "text, keywords, words",
    [
        ("ij,ij", {}, "'i' has the extent 3 in operand 1, but 2"),
        ("ii,jk", {}, "repeats 'i'"),
        ("ij", {}, "for 1 operands, but there are 2"),
        ("i,jk", {}, "operand 0 has 2 axes, but 1"),
        ("ij,jk->z", {}, "in no operand"),
        ("ij,jk->ii", {}, "index 'i' twice"),
        ("...j,jk->k", {}, "output has no '...'"),
        ("i1,jk", {}, "letters"),
        ("ij,jk->i->k", {}, "letters"),
        ("ij,jk", dict(order="Z"), "order"),
        ("ij,jk", dict(dtype="f4"), "cannot cast operand 0"),
        ("ij,jk", dict(out=np.ones((2, 4), "f4")), "cannot cast the result"),
        ("ij,jk", dict(out=np.ones((4, 2))), "out has the shape"),
        ("ij,jk", dict(out=np.broadcast_to(1.0, (2, 4))), "read-only"),
    ],
)
def test_refusals_are_numpys(text, keywords, words):
    operands = np.ones((2, 3)), np.ones((3, 4))
    with pytest.raises((ValueError, TypeError)) as theirs:
        np.einsum(text, *operands, **keywords)
    with pytest.raises(hbltile.Error, match=words) as ours:
        hbltile.einsum(text, *operands, **keywords)
    assert isinstance(ours.value, theirs.type)


def test_other_types_go_to_numpy():
    a = np.array([[Fraction(n, 3) for n in range(start, start + 3)] for start in range(3)])
    assert hbltile.einsum("ij,jk,ki", a, a, a) == np.trace(a @ a @ a) == 12
    assert (hbltile.einsum("ij,jk,kl", a, a, a, optimize=True) == a @ a @ a).all()
    assert hbltile.einsum("i,i", [2**70, 1], [2, 1]) == 2**71 + 1
    z = np.arange(6).reshape(2, 3) * np.clongdouble(1 + 2j)
    assert_same(hbltile.einsum("αβ,γβ", z, z), z @ z.T)
    for other in [np.array(["a", "b"]), np.array([1, 2], "M8[s]")]:
        with pytest.raises(hbltile.Error) as refusal:
            hbltile.einsum("i,i", other, np.ones(2))
        assert isinstance(refusal.value, TypeError)


def test_it_can_take_the_place_of_numpys(monkeypatch):
    monkeypatch.setattr(np, "einsum", hbltile.einsum)
    assert np.einsum("i,i", [1, 2], [3, 4]) == 11
