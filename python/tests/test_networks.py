"""Tensor networks: many operands, labels and axes, given paths, and slices. Also `tensordot`."""

import tracemalloc

import numpy as np
import opt_einsum
import pytest
import scipy.sparse
from test_einsum import ALL_TYPES, FLOATS, SEEDS, assert_same, random_call, random_view

import hbltile
from hbltile import _methods


def random_path(rng, count):
    path = []
    while count > 1 or not path:
        path.append(tuple(rng.permutation(count)[: rng.integers(1, 4)].tolist()))
        count -= len(path[-1]) - 1
    return path


def in_turn(operands, labels):
    return [item for pair in zip(operands, labels) for item in pair]


def lattice(side, bond, rng):
    def bonds(y, x):
        near = [(y - 1, x), (y + 1, x), (y, x - 1), (y, x + 1)]
        return [tuple(sorted([(y, x), other])) for other in near if min(other) >= 0 and max(other) < side]

    labels = [bonds(y, x) for y in range(side) for x in range(side)]
    return in_turn([rng.random([bond] * len(own)) for own in labels], labels)


def figures(*arguments, **keywords):
    lines = hbltile.einsum_path(*arguments, **keywords)[1].splitlines()
    return {name: float(figure) for name, figure in (line.split(": ") for line in lines)}


@pytest.mark.parametrize("types", [FLOATS, ALL_TYPES], ids=["floats", "all types"])
def test_random_paths_and_slices_agree_with_numpy(types):
    for seed in range(SEEDS // 4):
        rng = np.random.default_rng(seed)
        text, operands = random_call(rng, types, [1, 2, 3, 4, 5, 6, 7] * 4 + [0])
        expected = np.einsum(text, *operands)
        keywords = dict(optimize=random_path(rng, len(operands)), memory=[None, 200][seed % 2])
        assert_same(hbltile.einsum(text, *operands, order="CF"[seed % 3 == 0], **keywords), expected, f"seed {seed}")
        out = np.ones((*expected.shape, 2), expected.dtype)[..., 0]
        assert hbltile.einsum(text, *operands, out=out, **keywords) is out
        assert_same(out[()], expected[()], f"seed {seed}")


@pytest.mark.parametrize("dtype", ["f8", "i8", "c16", "O"])
def test_random_networks_agree_with_opt_einsum(dtype):
    for seed in range(SEEDS // 40):
        rng = np.random.default_rng(seed)
        extents = rng.integers(1, 4, 14)
        labels = [rng.integers(0, 14, rng.integers(0, 4)).tolist() for _ in range(rng.integers(9, 40))]
        output = rng.permutation(list({label for own in labels for label in own}))[:3].tolist()
        operands = [random_view(rng, extents[own].tolist(), "i8") for own in labels]
        operands = [np.broadcast_to(np.asarray(x - (x == 0) - (x == 2), dtype), x.shape) for x in operands]
        expected = opt_einsum.contract(*in_turn([x.astype("c16") for x in operands], labels), output)
        ours = hbltile.einsum(*in_turn(operands, labels), output, optimize=True, memory=[None, 2000][seed % 2])
        np.testing.assert_array_equal(np.asarray(ours, "c16"), expected, f"seed {seed}")


def test_a_ring_of_hundreds_with_any_labels():
    rng = np.random.default_rng(0)
    matrices = np.linalg.qr(rng.random((300, 4, 4)))[0]
    expected, order = np.trace(np.linalg.multi_dot(matrices)), rng.permutation(300).tolist()
    for label in [lambda n: n - 150, "bond {}".format, lambda n: (n, "x") if n % 2 else n]:
        arguments = in_turn(matrices[order], [(label(n), label((n + 1) % 300)) for n in order])
        assert hbltile.einsum(*arguments, []) == pytest.approx(expected)
    text = ",".join(opt_einsum.get_symbol(n) + opt_einsum.get_symbol((n + 1) % 300) for n in order)
    assert hbltile.einsum(text, *matrices[order]) == pytest.approx(expected)


def test_an_implicit_result_has_its_labels_sorted():
    a = np.ones((2, 3, 4))
    assert hbltile.einsum("ωaβ", a).shape == hbltile.einsum(a, [900, -1, 60]).shape == (3, 4, 2)
    assert hbltile.einsum(a, ["z", "a", "m"]).shape == (3, 4, 2)


def test_axes_that_travel_together_are_merged():
    rng = np.random.default_rng(0)
    a, b = rng.random((2, *[2, 1] * 10))
    ours = hbltile.einsum(a, range(20), b, [*range(20, 34), *range(14, 20)])
    np.testing.assert_allclose(ours.reshape(128, 128), a.reshape(128, 8) @ b.reshape(128, 8).T)


@pytest.mark.parametrize("dtype", [float, int])
def test_more_axes_than_letters(dtype):
    a = np.arange(6, dtype=dtype).reshape(2, *[1] * 29, 3)
    assert (hbltile.einsum(a, range(31), a, [*range(31, 61), 30], [0, 31]) == [[5, 14], [14, 50]]).all()


def test_loops_past_a_statements_limit_are_sliced(monkeypatch):
    monkeypatch.setattr(_methods, "MAX_LOOPS", 2)
    monkeypatch.setenv("HBLTILE_COMPILE", "always")
    a, b = np.random.default_rng(0).integers(0, 9, (2, 2, 3, 2, 3)).astype(float)
    for text in ["abcd,cdef->fbea", "abcd,cbad->"]:
        assert_same(hbltile.einsum(text, a, b, casting="no"), np.einsum(text, a, b))


@pytest.mark.parametrize("order", "CF")
def test_a_scrambled_product(order):
    rng = np.random.default_rng(0)
    a, b = rng.integers(0, 9, (2, *[2] * 11)).astype(float)
    labels = [[14, *rng.permutation(own).tolist()] for own in (range(10), range(4, 14), [0, 1, 2, 3, 10, 11, 12, 13])]
    arguments = a, labels[0], b, labels[1], labels[2][::-1] if order == "F" else labels[2]
    ours = hbltile.einsum(*arguments, order=order)
    assert_same(ours, np.einsum(*arguments))
    assert ours.flags[order]


def test_broadcast_axes_cost_nothing():
    n = 10**6
    rows = np.broadcast_to(np.ones(n), (n, n))
    assert hbltile.einsum("ij,kj,lk,mn->", rows, rows, rows, rows, optimize=True) == pytest.approx(float(n) ** 6)


@pytest.mark.parametrize("head", [[], ["einsum_path"]])
def test_a_given_path_is_followed(head):
    operands = [np.full((2, 2), x) for x in (1e200, 1e200, 1e-200)]
    assert np.isfinite(hbltile.einsum("ab,bc,cd", *operands, optimize=[*head, (1, 2), (0, 1)])).all()
    assert np.isinf(hbltile.einsum("ab,bc,cd", *operands, optimize=[*head, (0, 1), (0, 1)])).all()


def test_sparse_operands_follow_a_path_and_may_be_many():
    huge, tiny = scipy.sparse.coo_array(np.eye(2) * 1e200), np.full((2, 1), 1e-200)
    assert np.isfinite(hbltile.einsum("ab,bc,cd", huge, huge, tiny, optimize=[(1, 2), (0, 1)])).all()
    assert np.isinf(hbltile.einsum("ab,bc,cd", huge, huge, tiny, optimize=[(0, 1), (0, 1)])).all()

    shift, out = np.roll(np.eye(3), 1, axis=0), np.empty((3, 3))
    chain = in_turn([scipy.sparse.coo_array(shift), *[shift] * 40], [(n, n + 1) for n in range(41)])
    assert (hbltile.einsum(*chain, out=out) == shift @ shift).all()


def test_our_path_is_cheap_and_others_can_follow_it():
    arguments = lattice(6, 3, np.random.default_rng(0))
    path, _ = hbltile.einsum_path(*arguments)
    ours, greedy = (opt_einsum.contract_path(*arguments, optimize=x)[1].opt_cost for x in (path[1:], "greedy"))
    assert figures(*arguments)["flops"] == ours < greedy
    assert hbltile.einsum(*arguments) == pytest.approx(opt_einsum.contract(*arguments, optimize=path[1:]))


def test_slices_keep_to_the_memory():
    a = np.random.default_rng(0).random((1000, 2))
    arguments, path = ("ir,jr,is,js", a, a, a, a), [(0, 1), (0, 1), (0, 1)]
    assert figures(*arguments, optimize=path)["temporary bytes"] == 16e6
    assert figures(*arguments, optimize=path, memory="1MiB")["slices"] == 16
    tracemalloc.start()
    result = hbltile.einsum(*arguments, optimize=path, memory="1MiB")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result == pytest.approx(((a.T @ a) ** 2).sum()) and peak < 1.2 * 2**20


def test_out_may_be_an_operand_of_slices():
    a = np.random.default_rng(0).integers(0, 3, (9, 9)).astype(float, "F")
    expected = a @ a @ a
    for out in [np.empty_like(a), a]:
        assert (hbltile.einsum("ij,jk,kl", a, a, a, out=out, memory=300) == expected).all()


def test_numpys_limit_is_met_by_slices():
    arguments = lattice(5, 16, np.random.default_rng(0))
    assert figures(*arguments)["slices"] == 1 < figures(*arguments, optimize=("greedy", 10**5))["slices"]


def test_slices_shrink_when_the_process_runs_out(script):
    text = """
        import resource
        a = np.ones((6000, 1))
        held = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (held + (250 << 20),) * 2)
        print(hbltile.einsum("ir,jr,is,js", a, a, a, a, optimize=[(0, 1), (0, 1), (0, 1)]))"""
    assert script(text, OMP_NUM_THREADS="1", MALLOC_ARENA_MAX="1") == "36000000.0"


def test_a_hopeless_network_is_refused():
    labels = [[frozenset((i, j)) for j in range(13) if j != i] for i in range(13)]
    with pytest.raises(MemoryError, match="bytes for intermediates"):
        hbltile.einsum(*in_turn([np.ones((3,) * 12, "f4")] * 13, labels), [], optimize=[(0, 1)] * 12)


A, B = np.ones((2, 3)), np.ones((3, 4))


@pytest.mark.parametrize(
    "arguments, keywords, kind, words",
    [
        (("αβ,αγ", A, B), {}, ValueError, "in 'αβ,αγ': the index 'α' has the extent 3 in operand 1, but 2"),
        ((A, [300, 1], B, [300, 2]), {}, ValueError, "the index 300 has the extent 3"),
        ((A, ["left", "left"]), {}, ValueError, "repeats 'left'"),
        ((A, [7, 8], [(1, 2)]), {}, ValueError, r"index \(1, 2\) is in no operand"),
        ((A, [7, "x"]), {}, TypeError, "cannot be sorted"),
        ((A, [0.5, 1]), {}, TypeError, "list of labels"),
        (("ij,jk", A, B), dict(optimize=[(0, 2)]), ValueError, "step 0 of the path names operand 2"),
        (("ij,jk", A, B), dict(optimize=[(1, 1)]), ValueError, "operand 1 twice"),
        (("ij,jk", A, B), dict(optimize=[(0, 2**40)]), ValueError, "step 0"),
        (("ij,jk", A, B), dict(optimize=["einsum_path", (0,)]), RuntimeError, "2 operands left"),
        (("ij,jk", A, B), dict(optimize=["einsum_path", 0, 1]), TypeError, "optimize is"),
        (("ij,jk", A, B), dict(memory="plenty"), ValueError, "plenty"),
    ],
)
def test_errors_quote_what_the_user_wrote(arguments, keywords, kind, words):
    with pytest.raises(hbltile.Error, match=words) as refusal:
        hbltile.einsum(*arguments, **keywords)
    assert isinstance(refusal.value, kind)


def test_tensordot_and_transpose_are_numpys():
    for seed in range(SEEDS // 6):
        rng = np.random.default_rng(seed)
        shape = rng.integers(seed % 10 > 0, 4, rng.integers(0, 4))
        count = rng.integers(0, len(shape) + 1)
        mine, theirs = rng.permutation(len(shape))[:count], rng.permutation(count + 1)[:count]
        other = np.full(count + 1, 2)
        other[theirs] = shape[mine]
        a, b = (random_view(rng, x.tolist(), rng.choice(["f8", "f4", "i4", "c16"])) for x in (shape, other))
        axes = mine - len(shape) * (seed % 2), theirs.tolist()
        assert_same(hbltile.tensordot(a, b, axes), np.tensordot(a, b, axes), f"seed {seed}")

    for axes in [0, 1, (1, 0), ([-1], 0)]:
        assert_same(hbltile.tensordot(A.tolist(), B, axes), np.tensordot(A, B, axes))
    assert_same(hbltile.tensordot(A, A), np.tensordot(A, A))
    assert hbltile.transpose(A, (1, 0)).shape == (3, 2) and hbltile.transpose(A).base is A


@pytest.mark.parametrize("axes", [2, 3, (0, 0), ([0, 1], [0]), ([1, 1], [0, 0]), (1, 5), 1.5])
def test_tensordot_refuses_what_numpy_does(axes):
    with pytest.raises((ValueError, IndexError, TypeError)) as theirs:
        np.tensordot(A[:1], B, axes)
    with pytest.raises(hbltile.Error) as ours:
        hbltile.tensordot(A[:1], B, axes)
    assert isinstance(ours.value, theirs.type)
