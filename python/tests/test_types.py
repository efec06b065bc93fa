"""Integer, boolean and half-precision arrays, compiled and interpreted, against NumPy."""

import subprocess

import numpy as np
import pytest

import hbltile

INTEGERS = {"i8": np.int8, "i16": np.int16, "i32": np.int32, "i64": np.int64}
rng = np.random.default_rng(19)


def hostile(dtype, *shape):
    limits = np.iinfo(dtype)
    x = rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    x.flat[:3] = limits.min, limits.max, 0
    return x


def assert_same(got, **wanted):
    for name, values in wanted.items():
        np.testing.assert_array_equal(got[name], values, err_msg=name, strict=True)


@pytest.fixture(params=["always", "never"])
def run(request):
    return lambda text, **inputs: hbltile.compile(text, compile=request.param)(**inputs)


@pytest.mark.parametrize("operands, result, terms", [("i8", "i32", 67), ("i16", "i64", 300), ("i64", "i16", 19)])
def test_integer_products_are_exact_and_wrap_round(run, operands, result, terms):
    a, b = hostile(INTEGERS[operands], 21, terms), hostile(INTEGERS[operands], terms, 35)
    c = hostile(INTEGERS[result], 21, 35)
    text = f"array A[21,{terms}] {operands}; array B[{terms},35] {operands}; array C[21,35] {result}"
    got = run(text + "; C[i,j] += A[i,k] * B[k,j]", A=a, B=b, C=c)
    assert_same(got, C=(c + a.astype(np.int64) @ b).astype(c.dtype))


@pytest.mark.parametrize("length", [3, 67])
def test_an_integer_that_wraps_round_is_compared_as_it_then_is(run, length):
    x = hostile(np.int64, length)
    text = "".join(f"array {name}[{length}] i64; " for name in "xabcd") + "array e[1] i64; array s[1] i64; "
    text += "a[i] = max(x[i] + 1, x[i]); b[i] = min(x[i] - 1, x[i]); c[i] = max(-x[i], 0); d[i] = max(abs(x[i]), 0)"
    got = run(text + "; s[k] = x[i] * x[i]; e[k] = max(s[k], 0)", x=x)
    assert_same(got, a=np.maximum(x + 1, x), b=np.minimum(x - 1, x), c=np.maximum(-x, 0), d=np.maximum(abs(x), 0))
    assert got["e"] == max(x @ x, 0)


@pytest.mark.parametrize("target, bits, wide", [("baseline", 16, 32), ("native", 64, 64)])
def test_no_signed_integer_of_a_kernel_overflows(script, target, bits, wide):
    text = f"""
    a, c = np.full((9, 40), 2 ** {bits - 1} - 1, "int{bits}"), np.full((9, 9), 2 ** {wide - 1} - 1, "int{wide}")
    arrays = "array A[9,40] i{bits}; array B[40,9] i{bits}; array C[9,9] i{wide}; array s[9] i{wide}; "
    f = hbltile.compile(arrays + "C[i,j] += A[i,k] * B[k,j]; s[i] += A[i,k]", compile="always")
    got = f(A=a, B=a.T, C=c, s=c[0])
    print((got["C"] == c + a.astype(c.dtype) @ a.T).all(), (got["s"] == c[0] + a.sum(1, c.dtype)).all())
    """
    trapping = "cc -fsanitize=signed-integer-overflow -fsanitize-undefined-trap-on-error"
    assert script(text, CC=trapping, HBLTILE_TARGET=target) == "True True"


def test_integers_past_2_to_the_53_stay_exact(run):
    t = 2**60 + rng.integers(0, 1000, (7, 37))
    text = "d[i,j] = abs(t[i,j] - t0); last[j] = max(i: t[i,j]); at[i] = argmin(j: t[i,j]); y[j] = d[0,j] / 2; output d, last, at, y"
    got = run(text, t=t, t0=2**60 + 501)
    d = abs(t - 2**60 - 501)
    assert_same(got, d=d, last=t.max(0), at=t.argmin(1), y=d[0] / 2)
    with pytest.raises(hbltile.Error, match="integer that float64 cannot hold"):
        run("y[i,j] = t[i,j] * 0.5", t=t)


def test_results_are_integers_only_if_nothing_real_goes_into_them():
    n, x = np.array([3, -4, 5], np.int8), np.array([0.5, 1, 2], np.float32)
    text = "s = n[i]^2 + 1; half[i] = n[i] / 2; same[i] = n[i] * 1.0; mixed[i] = n[i] * x[i]; count = (m[i] == n[i])"
    got = hbltile.compile(text)(n=n, x=x, m=np.array([True, True, False]))
    assert_same(got, s=np.array(51), half=n / np.float32(2), same=n.astype(np.float32), mixed=n * x, count=np.array(0))
    assert hbltile.compile("s = n[i]", dtype="f64")(n=n)["s"].dtype == np.float64
    assert_same(hbltile.compile("x[i] = n[i]; repeat 2 { x[i] = x[i] / 2 }")(n=n), x=n / 4)
    assert_same(hbltile.compile("y = n[i]^2; g = grad(y, n)")(n=n), g=2.0 * n)


@pytest.mark.parametrize(
    "text, wanted",
    [("y = n[i]^2", 3 * 2.0**80), ("y = prod(i: n[i])", 2.0**120), ("y = n[0]; repeat 30 { y = 2 * y }", 2.0**70)],
)
def test_what_could_overflow_is_computed_in_reals(text, wanted):
    assert_same(hbltile.compile(text)(n=np.full(3, 2**40)), y=np.array(wanted))


def test_reals_lose_their_fractions_and_saturate(run):
    x = np.resize([-np.inf, -129, -1.9, -0.0, 0.9, 126.5, 1e30, np.nan], 37).astype(np.float32)
    text = (
        "size i = 37; array q[i] i8; array b[i] bool; array some bool; q[i] = x[i]; b[i] = x[i]; some max= (x[i] == 7)"
    )
    got = run(text, x=x)
    assert_same(got, q=np.resize(np.int8([-128, -128, -1, 0, 0, 126, 127, -128]), 37), b=x != 0, some=np.array(False))


@pytest.mark.parametrize("reals", [np.float32, np.float64])
def test_whole_vectors_saturate_in_every_type(run, reals):
    x = np.resize(
        [np.nan, np.inf, -np.inf, 2**31, -(2**31), 2**31 - 128, 32767.5, -32768.5, 127, -1.5, 1e30], 64
    ).astype(reals)
    got = run(
        "size i = 64" + "".join(f"; array {name}[i] {name}; {name}[i] = x[i]" for name in ("i8", "i16", "i32")), x=x
    )
    for name in got:
        limits = np.iinfo(INTEGERS[name])
        assert_same(
            got, **{name: np.nan_to_num(x.astype(float), nan=-1e40).clip(limits.min, limits.max).astype(limits.dtype)}
        )


def test_halves_are_widened_and_rounded_once(run):
    every = np.arange(2**16).astype(np.uint16).view(np.float16)
    with np.errstate(all="ignore"):
        text = "size i = 65536; array h[i] f16; array z[i] f16; y[i] = h[i]; z[i] = h[i] * 1.37"
        assert_same(run(text, h=every), y=every.astype(np.float32), z=(every * np.float32(1.37)).astype(np.float16))

    w, x = rng.integers(-128, 128, (19, 1203)).astype(np.float32), rng.integers(-9, 9, 1203).astype(np.float32)
    got = run("array W[19,1203] bf16 pad 0; array y[19] bf16; y[i] = W[i,k-1] * x[k]", W=w, x=x)["y"]
    exact = w[:, :-1] @ x[1:]
    step = 2 ** (np.floor(np.log2(abs(exact))) - 7)
    assert_same({"y": got}, y=np.rint(exact / step) * step)


def test_derivatives_pass_integers_by():
    text = "array q[4] i8; q[i] = round(x[i]); y = q[i] * x[i]; g = grad(y, x); output g"
    assert_same(hbltile.compile(text)(x=np.array([0.4, 1.6, -3, 2])), g=np.array([0.0, 2, -3, 2]))
    through = "array q[4] i8; array r[4] i32; r[i] = 3 * q[i]; y = r[i] * x[i]; g = grad(y, q); output g"
    with pytest.raises(hbltile.Error, match="derivative of integers"):
        hbltile.compile(through)(q=np.ones(4, np.int8), x=np.ones(4))


@pytest.mark.parametrize(("name", "dtype"), [*INTEGERS.items(), ("f16", np.float16), ("bool", np.bool_)])
def test_extremes_keep_a_narrow_type(run, name, dtype):
    x = (
        hostile(dtype, 37, 45)
        if name in INTEGERS
        else (rng.normal(size=(37, 45)) * (rng.random(45) < 0.5)).astype(dtype)
    )
    arrays = f"array x[37,45] {name}; array all {name}; array rows[37] {name}; array columns[45] {name}"
    got = run(f"{arrays}; all max= x[i,j]; rows[i] min= x[i,j]; columns[j] max= x[i,j]; output all, rows, columns", x=x)
    assert_same(got, rows=x.min(1), columns=x.max(0))
    assert got["all"] == x.max()


def test_files_keep_their_types(root, tmp_path):
    a = hostile(np.int32, 5, 9)
    np.save(tmp_path / "a.npy", np.asfortranarray(a.astype(">i4")))

    def command(text):
        arguments = [root / "build/hbltile", "run", text, "--check", "--in", "a=a.npy", "--out", "y=y.npy"]
        return subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True)

    for text, wanted in [("y[j] = a[i,j]", a.sum(0)), ("array y[5,9] bool; y[i,j] = (a[i,j] > 0)", a > 0)]:
        assert command(text).stderr == ""
        assert_same({"y": np.load(tmp_path / "y.npy")}, y=wanted)
    for half in ("f16", "bf16"):
        assert (
            "it is -0.375" in command(f"array y[1] f32; array z {half}; y[k] = a[0,0]; z = -0.375; output y, z").stdout
        )
    assert "as i16: its element 0 is -2147483648" in command("array a[5,9] i16; y = a[i,j]").stderr


def test_reductions_into_integers_compare_reals_in_their_own_type(run):
    x, y = rng.standard_normal((37, 50), np.float32), rng.standard_normal(50, np.float32)
    q = np.round(3 * x) / np.float32(10)
    ids = np.arange(50, dtype=np.int32)
    text = """array at[37] i32; array label[37] i32; array ties[37] i32; array bins[37] i32
        array ids[50] i32; m[i] max= x[i,k] * y[k]; top[i] max= exp(x[i,k])
        at[i] max= (exp(x[i,k]) == top[i]) * value(k)
        label[i] max= (x[i,k] * y[k] == m[i]) * ids[k]
        ties[i] = (q[i,k] == 0.1)
        bins[i] = floor(10 * q[i,k])"""
    got = run(text, x=x, y=y, q=q, ids=ids)
    wanted = {"at": x.argmax(1), "label": (x * y).argmax(1), "ties": (q == np.float32(0.1)).sum(1)}
    wanted["bins"] = np.floor(np.float32(10) * q).sum(1)
    assert_same(got, **{name: values.astype(np.int32) for name, values in wanted.items()})


@pytest.mark.parametrize("options", [{}, dict(no_optimize=True), dict(compile="never")])
def test_real_terms_have_one_value_in_a_sum_into_integers(options):
    x, y = rng.standard_normal((300, 64), np.float32), 1e6 * rng.random(64, np.float32)
    text = """size i = 300; size k = 64; array total[i] i64; array hits[i] i32; array terms[i,k] f32
        terms[i,k] = x[i,k] * exp(y[k] / 1e5); top[i] max= tanh(x[i,k])^3
        total[i] = x[i,k] * exp(y[k] / 1e5)
        hits[i] = sum(k: (tanh(x[i,k])^3 == top[i]))"""
    got = hbltile.compile(text, **options)(x=x, y=y)
    assert_same(got, total=got["terms"].sum(1, np.float64).astype(np.int64), hits=np.ones(300, np.int32))


def test_integers_stay_exact_until_they_meet_f32(run):
    a, x = rng.integers(2**29, 2**30, 37, np.int32), np.arange(1, 38, dtype=np.float32)
    text = """size i, j = 37; array a[i] i32; array b[i] i32; array kept[i] i32; array flat[i] i32; array first i32
        array x[i] f32; array gap[i] f32; array odd[i] f32; array joined[i] f32
        kept[i] = when(x[i] > 0, a[i]); flat[i] = floor(x[i]) * 16777216 + 1; first = 1 + max(i: (x[i] < 2) * a[i])
        gap[i] = (a[i] - b[i]) * x[i]; odd[i] = a[i] % 2 * x[i]; joined[i] = x[j] where a[i] == b[j] + 1"""
    got = run(text, a=a, b=a - 1, x=x)
    assert_same(got, kept=a, flat=np.arange(1, 38, dtype=np.int32) * 2**24 + 1, first=np.array(a[0] + 1))
    assert_same(got, gap=x, odd=(a % 2).astype(np.float32) * x, joined=x)


def test_a_statement_in_parts_is_rounded_once(run):
    text = """size i, n = 3; array whole i32; array apart i32; array truth bool; array half f16
        array counts[2] i32; array halves[2] f16
        whole = q[i] + q[n]; apart = 2 * q[i] where i != 1; truth = ids[i] - ids[n]; half = x[i] - 70000 * q[n] * 4 / 3
        counts[ids[n]] += 2 * q[n]; halves[ids[n]] += x[n] - 23333"""
    got = run(text, q=np.full(3, 0.25, np.float32), x=np.float32([210001, -70000, -70000]), ids=np.ones(3, int))
    assert [got[name].tolist() for name in ("whole", "apart", "truth", "counts", "halves")] == [
        1,
        1,
        False,
        [0, 1],
        [0, 2],
    ]
    assert abs(got["half"] - 1) < 0.01


def test_quotients_and_remainders_of_integers_are_exact(run):
    a, b = hostile(np.int64, 41), np.resize([-1, 7, -3, 2**61 + 1, 1], 41)
    text = """size i = 41; array a[i] i64; array b[i] i64; array q[i] i64; array r[i] i64; array T[7]
        q[i] = floor(a[i] / b[i]); r[i] = a[i] % b[i]; hashed[i] = T[a[i] * 2654435761 % 7]; small[i] = n[i] % 3"""
    got = run(text, a=a, b=b, T=np.arange(7.0), n=np.arange(41) - 20)
    with np.errstate(over="ignore"):
        assert_same(got, q=a // b, r=a % b, hashed=a * 2654435761 % 7 * 1.0, small=(np.arange(41) - 20) % 3)


def test_doubles_are_rounded_to_halves_once(run):
    ties = np.outer([1 + 2.0**-11, 1 + 3 * 2.0**-11, -(2.0**-25), 65520], [1 - 2.0**-40, 1, 1 + 2.0**-40]).ravel()
    near = np.resize(1 + 2.0**-8 + np.array([-(2.0**-40), 2.0**-40]), 12)
    text = (
        "size i = 12; array h[i] f16; array b[i] bf16; array given[i] bf16; h[i] = x[i]; b[i] = y[i]; z[i] = given[i]"
    )
    got, wanted = run(text, x=ties, y=near, given=near), np.resize([1, 1 + 2.0**-7], 12)
    with np.errstate(over="ignore"):
        assert_same(got, h=ties.astype(np.float16), b=wanted.astype(np.float32), z=wanted)


def test_integers_past_2_to_the_53_stay_exact_beside_reals(run):
    t, x = 2**60 + rng.permutation(37), rng.standard_normal(37)
    text = """size i, j = 37; array t[i] i64; array latest i64; array now i64
        since[i] = (t[i] - t[0]) * x[i]; earlier[i] = x[j]^2 where t[j] + 1 == t[i]; latest max= when(x[i] > 0, t[i])
        now = t[0]; repeat 9 until now == t[0] + 3 { now += 1 }; output since, earlier, latest, now"""
    got = run(text, t=t, x=x)
    assert_same(got, since=(t - t[0]) * x, earlier=(t[:, None] == t + 1) @ x**2)
    assert_same(got, latest=t[x > 0].max(), now=t[0] + 3)


def test_an_extreme_of_nothing_is_the_end_of_its_type(run):
    text = "size i = 2; function y = f(x) { array y[i] i8; y[i] max= x[i,k] where k < i }; u = f(a)"
    assert run(text, a=np.ones((2, 2), np.int8))["u"].tolist() == [-128, 1]


def test_a_derivative_keeps_a_condition_on_huge_integers():
    keys = np.array([2**60, 1])
    got = hbltile.compile("y = x[i]^2 where a[i] == b[i]; g = grad(y, x)")(x=np.full(2, 3.0), a=keys, b=keys + [1, 0])
    assert_same(got, g=np.array([0.0, 6]))


@pytest.mark.parametrize("name, start", [("i32", 2**24 + 1), ("i64", 2**55 + 1)])
def test_the_index_of_a_for_is_an_integer_beside_integers(name, start):
    a = np.full(4, start, f"int{name[1:]}")
    text = f"size t = 4; array a[t] {name}; array y[t] {name}; for t {{ y[t] = a[t] * value(t) + 1 }}; output y"
    assert (hbltile.compile(text, dtype="f32")(a=a)["y"] == a * np.arange(4) + 1).all()


def test_padding_is_no_factor_in_a_sum_into_integers(run):
    text = "size i = 40; array x[i] pad 0; array y[i] i32; y[i] = x[i+r-1] * w[r] * v[r]"
    got = run(text, x=np.ones(40, np.float32), w=np.ones(3, np.float32), v=np.array([np.inf, 2, 3], np.float32))
    assert got["y"][:2].tolist() == [5, 2**31 - 1]
