"""Inputs and options give the right result, or an error."""

import numpy as np
import pytest
import scipy.sparse

import hbltile

T, T0 = 1700000030.0, 1700000000.0
X = np.ones(2, "f4")


@pytest.mark.parametrize(
    "program, wanted",
    [
        ("y[i] = (t - t0) * x[i]", 30),
        ("d = t - t0; h = d / 2; y[i] = h * x[i]", 15),
        ("y[i] = x[i] + t - t0", 31),
        ("y[i] = t - x[i] - t0", 29),
        ("y[i] = f64(x[i]) * t - f64(x[i]) * t0", 30),
        ("y[i] = x[i] * sum(j: (t - t0) * x[j])", 60),
        ("function f(a, b, c) = (a - b) * c; y[i] = f(t, t0, x[i])", 30),
        ("y[i] = x[i] * (t + value(i) - t0 - value(i))", 30),
        ("size k = 3; y[i] = x[i]; for k { y[i] += (t0 + value(k) - t) * x[i] }", -86),
        ("u = t0; repeat 5 { u = u + 1 }; y[i] = (t - u) * x[i]", 25),
        ("s = (t - t0) * x[i]^2; y = grad(s, x)", 60),
        ("t += x[i]; y[i] = x[i] + 0 * t0 * t", 1),
    ],
)
def test_python_numbers_meet_each_other_in_float64(program, wanted):
    y = hbltile.compile(program)(x=X, t=T, t0=int(T0))["y"]
    assert y.dtype == np.float32 and y.tolist() == [wanted] * 2


def test_consts_meet_each_other_in_float64():
    assert hbltile.compile("y[i] = (t - t0) * x[i]", dict(t=T, t0=T0))(x=X)["y"][0] == 30
    wide = dict(a=17 * 10**17 + 1, b=17 * 10**17)
    assert hbltile.compile("const a = 0; const b = 0; const d = a - b; y[i] = d * x[i]", wide)(x=X)["y"][0] == 1
    with pytest.raises(hbltile.Error, match="1700000000000000001 is an integer that f64 cannot hold"):
        hbltile.compile("y[i] = (a - b) * x[i]", wide)(x=X)
    with pytest.raises(hbltile.Error, match="too large to be held exactly"):
        hbltile.compile("y[i] = a * x[i]", dict(a=10**19 + 1))


def test_a_number_past_the_range_of_float32_keeps_its_value():
    scale = hbltile.compile("y[i] = c * x[i]")
    for c, x in [(2.0**-200, 2.0**100), (2.0**200, 2.0**-100), (0.5, 3)]:
        y = scale(c=c, x=X * np.float32(x))["y"]
        assert y.dtype == np.float32 and y[0] == c * x


def test_masks_and_labels_widen_only_if_they_must():
    product = hbltile.compile("y[i] = x[i] * k[i]")
    for k, dtype in [([True, False], "f4"), ([-(2**63), 7], "f4"), ([2**24 + 1, 7], "f8"), ([2**60 + 256, 7], "f8")]:
        y = product(x=X, k=np.array(k))["y"]
        assert y.dtype == dtype and y.tolist() == k
    assert product(x=np.array([1, 2]), k=np.array([3, 4]))["y"].dtype == np.int64
    counts = scipy.sparse.coo_array(np.array([[1, 0], [0, 2]]))
    assert hbltile.compile("y[i] = A[i,j] * x[j]")(A=counts, x=X)["y"].dtype == np.float32
    assert hbltile.einsum("ij,j", counts, X).dtype == np.float64


def test_a_repeated_entry_of_a_sparse_mask_counts_once():
    edges = scipy.sparse.coo_array(([True, True, True], ([0, 0, 1], [1, 1, 0])))
    assert hbltile.compile("degree[i] = A[i,j]")(A=edges)["degree"].tolist() == [1, 1]
    assert edges.nnz == 3


def square(value):
    return np.array([[value, 1], [1, 1]])


MASKED = np.ma.array(square(-9999.0), mask=square(0) == 0)
REFUSED = [
    (square(2**53 + 1), "integer that float64 cannot hold"),
    (square(2**63 - 1), "integer that float64 cannot hold"),
    (np.full((2, 2), 2**64 - 1, np.uint64), "integer that float64 cannot hold"),
    ([[2**53 + 1, 0.5], [1, 1]], "integer that float64 cannot hold"),
    (scipy.sparse.coo_array(square(2**53 + 1)), "integer that float64 cannot hold"),
    (MASKED, "masked elements"),
    (list(MASKED), "masked elements"),
]


@pytest.mark.parametrize("value, words", REFUSED)
def test_what_would_change_is_refused(value, words):
    for call in [
        lambda: hbltile.compile("s = A[i,j] / 2")(A=value),
        lambda: hbltile.einsum("ij,j", value, np.ones(2)),
        lambda: hbltile.tucker(value, (1, 1)),
    ]:
        with pytest.raises(hbltile.Error, match=words):
            call()


def test_complex_numbers_are_not_taken_for_real_ones():
    with pytest.raises(hbltile.Error, match="complex128"):
        hbltile.compile("array A[2,2] f64; s = A[i,j]")(A=square(1j))


def test_what_stays_as_it_is_is_taken():
    total = hbltile.compile("s = A[i,j]")
    assert total(A=np.ma.array(square(2.0), mask=False))["s"] == total(A=square(np.longdouble(2)))["s"] == 5
    assert hbltile.compile("y = 2 * a")(a=2**70)["y"] == 2**71
    with pytest.raises(hbltile.Error, match="integer"):
        hbltile.compile("y = 2 * a")(a=2**70 + 1)
    if np.finfo(np.longdouble).nmant > 52:
        with pytest.raises(hbltile.Error, match="long doubles"):
            total(A=square(np.longdouble(1) / 3))


def test_a_chosen_float32_rounds_reals_only():
    for copy in [hbltile.compile("y[i] = x[i]", dtype="f32"), hbltile.compile("array x[1] f32; y[i] = x[i]")]:
        assert copy(x=[0.1])["y"][0] == np.float32(0.1)
        with pytest.raises(hbltile.Error, match="too large for float32"):
            copy(x=[1e39])
        with pytest.raises(hbltile.Error, match="integer that float32 cannot hold"):
            copy(x=[2**24 + 1])


def test_an_option_that_would_do_nothing_is_refused():
    text, sizes = "s = x[i]", dict(i=4)
    for call, words in [
        (lambda: hbltile.compile(text, mpi=True), "'mpi' would do nothing here; the commands .* run, cp"),
        (lambda: hbltile.compile(text, tune=1), "'tune'"),
        (lambda: hbltile.bound(text, sizes, simulate=True), "'simulate'"),
        (lambda: hbltile.bound(text, sizes, fast_math=True), "without --optimized"),
        (lambda: hbltile.sweep(text, sizes, memory="1MiB"), "without --optimized$"),
        (lambda: hbltile.show(text, sizes, define=["N"]), "for a .c file"),
        (lambda: hbltile.cp(np.ones((2, 2)), 1, index_base=0), "'index-base'"),
    ]:
        with pytest.raises(hbltile.Error, match=words):
            call()
    assert hbltile.compile(text, mpi=False, fast_math=True)(x=X)["s"] == 2


def test_cp_takes_and_reports_the_index_base(tmp_path):
    (tmp_path / "x.tns").write_text("1 1 2\n2 2 3\n")
    for options, base, extent in [({}, 1, 2), (dict(index_base=0), 0, 3)]:
        result = hbltile.cp(tmp_path / "x.tns", 1, **options)
        assert (result.index_base, result.shape) == (base, [extent] * 2)


def test_the_accumulator_is_a_keyword_and_takes_numpy_types():
    def traffic(**options):
        (nest,) = hbltile.tile("ik,kj->ij", dict(i=4096, j=4096, k=4096), cache="64KiB", dtype="i8", **options)
        return nest.levels[0].traffic_bytes

    assert traffic() == traffic(accumulator=np.int32) > 1.5 * traffic(accumulator="i8")
