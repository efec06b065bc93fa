"""What test_spread.py runs on each rank: `python spread_cases.py CASE...`."""

import os
import sys

import numpy as np
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal, assert_raises_regex

import hbltile
from hbltile import mpi

WORLD = mpi.communicator()
SEEDS = int(os.environ.get("HBLTILE_TEST_SEEDS", 1))


def whole(array):
    gathered = array.gather()
    return gathered.toarray() if scipy.sparse.issparse(gathered) else gathered


def agree(array, wanted):
    got, wanted = whole(array), np.asarray(wanted)
    assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
    tolerance = 1000 * np.finfo(wanted.dtype).eps
    assert_allclose(got, wanted, tolerance, tolerance * abs(wanted).max(initial=1))


def random_pair(rng, shape=None, may_be_complex=True):
    """A spread array of any storage, and NumPy's."""
    kind = rng.choice(
        ["dense", "dense", "sparse", "symmetric", "antisymmetric"] if shape is None else ["dense", "sparse"]
    )
    shape = list(rng.choice([1, 2, 3, 5, 7, 12], rng.integers(1, 5))) if shape is None else list(shape)
    options = {"root": int(rng.integers(WORLD.size))} if rng.random() < 0.3 else {}
    if kind.endswith("symmetric"):
        shape.append(shape[0])
        options[kind] = (0, -1)
    a = rng.standard_normal(shape).astype(rng.choice([np.float32, np.float64]))
    if may_be_complex and rng.random() < 0.3:
        a = np.asarray(a + 1j * rng.standard_normal(shape).astype(a.dtype))
    if kind.endswith("symmetric"):
        a = a + a.swapaxes(0, -1) * (1 if kind == "symmetric" else -1)
    given = np.asfortranarray(a) if rng.random() < 0.3 else a
    if kind == "sparse" and shape:
        a = a * (rng.random(shape) < 0.3)
        given = scipy.sparse.coo_array(a)
    return mpi.array(given if options.get("root", WORLD.rank) == WORLD.rank else None, **options), np.array(a)


def random_key(rng, shape):
    def bound(n):
        return None if rng.random() < 0.6 else int(rng.integers(-n - 1, n + 2))

    key = [
        int(rng.integers(-n, n))
        if n and rng.random() < 0.2
        else slice(bound(n), bound(n), rng.choice([1, 1, 2, -1, -3]))
        for n in shape
    ]
    for extra in (None, ...):
        if rng.random() < 0.2:
            key.insert(rng.integers(len(key) + 1), extra)
    return tuple(key)


def assignment(rng, x, a):
    if "symmetric" in x.storage:
        return x, a
    key = random_key(rng, a.shape)
    y, b = random_pair(rng, np.shape(a[key])[rng.integers(2) :], np.iscomplexobj(a))
    if rng.random() < 0.3:
        y = b = 2.5 - 1j if np.iscomplexobj(a) else 2.5
    x[key], a[key] = y, b
    return x, a


def elements(rng, x, a):
    """Each rank names other elements."""
    places = [rng.integers(0, a.shape, (rng.integers(4), a.ndim)) for _ in range(WORLD.size)] if a.size else []
    if places:
        assert_allclose(x.read(places[WORLD.rank]), a[tuple(places[WORLD.rank].T)], 1e-3, 1e-3 * abs(a).max())
    if places and "symmetric" not in x.storage:
        add = rng.random() < 0.5
        x.write(places[WORLD.rank], WORLD.rank + np.arange(len(places[WORLD.rank])), add=add)
        for rank, own in enumerate(places):
            for number, place in enumerate(map(tuple, own)):
                a[place] = add * a[place] + rank + number
    return x, a


def arithmetic(rng, x, a):
    y, b = random_pair(rng, [n if rng.random() < 0.8 else 1 for n in a.shape][rng.integers(2) :])
    y = b if rng.random() < 0.2 else y
    others = [
        lambda p, q: np.maximum(p.real, abs(p + q)),
        lambda p, q: p / (1 + q.real**2) - 2 * q,
        lambda p, q: 2j * p.conj() + p.imag,
    ]
    function = rng.choice([np.add, np.subtract, np.multiply, *others])
    return function(x, y), function(a, b)


def in_place(rng, x, a):
    key = ... if "symmetric" in x.storage else random_key(rng, a.shape)
    x, a = x.copy(), a.copy()
    for array in (x, a):
        if key is ...:
            array *= 3
        else:
            array[key] -= 2
    return x, a


def contraction(rng, x, a):
    if a.ndim > 4:
        return x, a
    left = list(range(a.ndim))
    right = [k for k in rng.permutation(a.ndim) if rng.random() < 0.5] + [9]
    y, b = random_pair(rng, [a.shape[k] for k in right[:-1]] + [4])
    kept = [k for k in rng.permutation([*left, 9]) if rng.random() < 0.7]
    return hbltile.einsum(x, left, y, right, kept), np.einsum(a, left, b, right, kept)


def reduction(rng, x, a):
    name = rng.choice(["sum", "max", "min", "mean"]) if a.size and np.isrealobj(a) else "sum"
    how = {"axis": tuple(k for k in range(a.ndim) if rng.random() < 0.5), "keepdims": rng.random() < 0.3}
    return getattr(x, name)(**how), getattr(a, name)(**how)


def slicing(rng, x, a):
    key = random_key(rng, a.shape)
    return x[key], a[key]


def transposing(rng, x, a):
    axes = rng.permutation(a.ndim)
    return x.transpose(axes), a.transpose(axes)


def reshaping(rng, x, a):
    shape = list(rng.permutation(a.shape))
    shape = [shape[0] * shape[1], *shape[2:]] if len(shape) > 1 and rng.random() < 0.5 else [*shape, 1]
    return x.reshape(shape), a.reshape(shape).copy()


STEPS = [assignment, elements, arithmetic, in_place, contraction, reduction, slicing, slicing, transposing, reshaping]


def random_chain(seed):
    rng = np.random.default_rng([WORLD.size, seed])
    x, a = random_pair(rng)
    for step in rng.choice(STEPS, 6):
        try:
            before = repr(x)
            x, a = step(rng, x, a)
            agree(x, a)
        except Exception as error:
            raise AssertionError(f"seed {seed}, {step.__name__} of {before}") from error
        if not np.ndim(a):
            return
        a[...] = whole(x)  # so that roundings do not add up


def random_operations():
    for seed in range(16 * SEEDS):
        random_chain(seed)


def views_and_storage():
    a = np.random.default_rng(0).random((60, 60))
    x = mpi.array(a)
    view = x.T[::2, 5:]
    x[5, 0] = a[5, 0] = -1
    view[1][3] = a[8, 2] = -2
    agree(view, a.T[::2, 5:])
    agree(x, a)

    part, slices = x.local()
    assert_array_equal(part, a[slices])
    part += 1
    agree(x, a + 1)
    counts = mpi.zeros(3)
    packed = mpi.array(a + a.T, symmetric=(0, 1))
    counts.write([0, 1, 2], [x.local_size, view.local_size, (2 * packed + packed * packed).local_size], add=True)
    assert list(counts.gather()) == [3600, 30 * 55, 60 * 61 / 2]

    z = x * 1j
    for copy in (x.reshape(-1), x[2:].ravel().reshape(2, -1)[0], z.real, z.imag):
        assert_raises_regex(hbltile.Error, "would not change the original", copy.__setitem__, 0, 1)
        assert_raises_regex(hbltile.Error, "would not change the original", copy.__iadd__, 1)
    for own in (x.flatten(), x.copy().ravel()):
        own[0] = 9
        assert own[0] == 9 != x[0, 0]
    for function in (np.diagonal, lambda p: np.clip(p, None, 1.5), lambda p: np.logical_or(p > 1.5, np.isnan(p)) * 1.0):
        agree(function(x[:7]), function(a[:7] + 1))
    assert_raises_regex(hbltile.Error, "but out has", np.einsum, "ij->j", x, out=x)

    packed.write([[3, 4]], 7)
    assert packed[4, 3] == 7
    huge = mpi.zeros((10**6,) * 3, sparse=True)
    huge.write([[WORLD.rank, 5, -1]], 2)
    assert (huge * huge).sum() == 4 * WORLD.size and huge[0, 5, 999999] == 2


def files():
    a = np.random.default_rng(0).random((9, 7, 4))
    for name, given in (
        ("a.npy", a),
        ("b.npy", a.astype(np.float32)),
        ("c.npy", a + 2j),
        ("c.tns", scipy.sparse.coo_array((a + 2j) * (a < 0.3))),
        ("a.tns", scipy.sparse.coo_array(a * (a < 0.3))),
    ):
        x = mpi.array(given).T
        x.save(name)
        agree(mpi.load(name), whole(x))
    assert_array_equal(np.load("a.npy"), a.T)


def programs_and_factorizations():
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal((2, 140, 140))
    x = mpi.array(a)
    results = hbltile.compile("y[i] = A[i,j] * v[j]; loss = c * y[i]^2; g = grad(loss, v)", keep=["loss"])(
        A=x, v=b[0], c=0.5
    )
    agree(results["g"], a.T @ a @ b[0])
    agree(results["loss"], 0.5 * np.sum((a @ b[0]) ** 2))

    agree(x.T @ b, a.T @ b)
    assert_allclose(np.linalg.solve(x, mpi.array(b[:, :3])).gather(), np.linalg.solve(a, b[:, :3]), 1e-7)
    assert_allclose(np.linalg.inv(x).gather() @ a, np.eye(140), atol=1e-9)
    values, vectors = map(whole, np.linalg.eigh(x))
    assert_allclose(values, np.linalg.eigvalsh(a), atol=1e-10)
    assert_allclose(np.tril(vectors * values @ vectors.T), np.tril(a), atol=1e-10)
    for key in (np.s_[:, :125], np.s_[:125]):
        u, s, v = map(whole, np.linalg.svd(x[key], full_matrices=False))
        assert_allclose(s, np.linalg.svd(a[key], compute_uv=False), 1e-9)
        assert_allclose(u * s @ v, a[key], atol=1e-10)
        q, r = map(whole, np.linalg.qr(x[key]))
        assert_allclose(q @ np.triu(r), a[key], atol=1e-10)
        assert_allclose(q.T @ q, np.eye(125), atol=1e-10)
    z = mpi.array(a + 1j * b)[:20, :20]
    assert_allclose(np.linalg.eigh(z)[0].gather(), np.linalg.eigvalsh(z.gather()), atol=1e-10)
    assert_allclose((z @ np.linalg.solve(z, b[0, :20])).gather(), b[0, :20], atol=1e-10)
    with assert_raises_regex(hbltile.Error, "singular"):
        np.linalg.solve(x * 0, b)


def decompositions():
    rng = np.random.default_rng(0)
    a = np.einsum("ir,jr,kr->ijk", *(rng.random((n, 2)) for n in (12, 9, 7)))
    seen = rng.random(a.shape) < 0.6
    start = [rng.random((n, 2)) for n in a.shape]
    for tensor in (a, scipy.sparse.coo_array(a * seen)):
        for options in ({}, {"init": start}, {"mask": seen}, {"nonnegative": True}, {"loss": "poisson"}):
            ours, alone = (hbltile.cp(x, 2, sweeps=5, tol=0, **options) for x in (mpi.array(tensor), tensor))
            assert abs(ours.fit - alone.fit) < 1e-5, options
            for own, other in zip([ours.weights, *ours.factors], [alone.weights, *alone.factors]):
                assert_allclose(own, other, 1e-4, 1e-4)
        ours, alone = (hbltile.tucker(x, (2, 2, 2)) for x in (mpi.array(tensor), tensor))
        models = [np.einsum("abc,ia,jb,kc->ijk", model.core, *model.factors) for model in (ours, alone)]
        assert_allclose(*models, atol=1e-4)
    with assert_raises_regex(hbltile.Error, "nothing to fit"):
        hbltile.cp(mpi.zeros((4, 4)), 2)


def errors_on_one_rank():
    x, last = mpi.array(np.ones((8, 8))), WORLD.rank == WORLD.size - 1
    for message, call in {
        "outside axis 1": lambda: x.read([[0, 8 if last else 0]]),
        "whole numbers": lambda: x.write([[0, 0.5 if last else 0]], 1),
        "different numbers": lambda: mpi.array(np.full(4, WORLD.rank)),
        "ranks differ": lambda: x + x if last else x.sum(),
        "of type": lambda: hbltile.einsum("ij,j", x, ["a"] * 8 if last else np.ones(8)),
        "init has": lambda: hbltile.cp(x, 1, init=[None] * (2 + last)),
        "symmetr": lambda: mpi.array(np.tri(8), symmetric=(0, 1)),
        "no memory": lambda: mpi.zeros((10**7, 10**7)),
        "missing.npy": lambda: mpi.load("missing.npy"),
    }.items():
        with assert_raises_regex(hbltile.Error, message):
            call()
        assert x.sum() == 64
    with assert_raises_regex(TypeError, "gather"):
        np.asarray(x)


def communicators():
    from mpi4py import MPI

    half = MPI.COMM_WORLD.Split(WORLD.rank % 2)
    a = np.full((10, 10), 1.0 + WORLD.rank % 2)
    x = mpi.array(a, comm=half)
    assert half.allreduce(x.local_size) == 100
    half.Free()
    agree(x @ x, a @ a)
    with assert_raises_regex(hbltile.Error, "one communicator"):
        x + mpi.zeros(10)


if __name__ == "__main__":
    for case in sys.argv[1:]:
        globals()[case]()
