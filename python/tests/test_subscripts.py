"""Subscripts and conditions that are not affine, against NumPy."""

import ctypes
import subprocess

import numpy as np
import pytest

import hbltile

rng = np.random.default_rng(19)


def assert_close(got, **wanted):
    for name, values in wanted.items():
        np.testing.assert_allclose(got[name], values, rtol=1e-12, atol=1e-12, err_msg=name)


def run(text, **inputs):
    """Also runs the program as it is printed."""
    got = hbltile.compile(text)(**inputs)
    shapes = {name: np.shape(x) for name, x in inputs.items()}
    assert_close(hbltile.compile(hbltile.show(text, shapes=shapes).program)(**inputs), **got)
    return got


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.int64, np.float64])
def test_gathers_follow_numpy(dtype):
    w, ids, labels = rng.random((9, 5, 4)), rng.integers(0, 9, (3, 5)), rng.integers(0, 4, 5)
    text = """E[b,n,j,k] = W[ids[b,n], j, k]; T[k,n] = W[ids[1,n], n, k]; L = W[8 - ids[0,n], 4 - n, labels[n]]
              N[n] = W[ids[2, labels[n]], 0, 1] * 2; M[i] = W[i, 0, argmax(k: W[i,1,k])]"""
    got = run(text, W=w, ids=ids.astype(dtype), labels=labels)
    n = np.arange(5)
    assert_close(got, E=w[ids], T=w[ids[1], n].T, L=w[8 - ids[0], 4 - n, labels].sum(), N=2 * w[ids[2, labels], 0, 1])
    assert_close(got, M=w[np.arange(9), 0, w[:, 1].argmax(1)])


@pytest.mark.parametrize(
    "rows, points, cell", [(7, 70000, 1), (5000, 300, 1), (50, 4000, 3), (3000, 900, 530), (4, 0, 2)]
)
@pytest.mark.parametrize("dtype", ["f32", "f64", "i16", "f16"])
def test_scatters_follow_numpy_on_any_threads(rows, points, cell, dtype):
    stored = {"f32": np.float32, "f64": np.float64, "i16": np.int16, "f16": np.float16}[dtype]
    ids, x = rng.integers(0, rows, points), (9 * rng.standard_normal((points, cell))).astype(stored)
    start = rng.integers(-9, 9, (rows, cell)).astype(stored)
    signs = {"A": "+=", "B": "max=", "C": "min=", "D": "="}
    text = f"array x[{points},{cell}] {dtype}; array S[{rows},{cell}] {dtype}"
    for name, sign in signs.items():
        text += f"; array {name}[{rows},{cell}] {dtype}; {name}[r,c] = S[r,c]; {name}[ids[n], c] {sign} x[n,c]"
    got, other = (hbltile.compile(text, threads=t, compile="never")(x=x, ids=ids, S=start) for t in (1, 3))

    for name, combine in dict(A=np.add, B=np.maximum, C=np.minimum, D=np.add).items():
        wanted = start.astype(float)
        wanted[ids if name == "D" else []] = 0
        combine.at(wanted, ids, x)
        np.testing.assert_allclose(got[name], wanted.astype(stored), rtol=1e-10, atol=1e-10)
        np.testing.assert_array_equal(got[name], other[name])


@pytest.mark.parametrize(
    "text, message",
    [
        ("y[n] = x[ids[n]]", r"ids\[1\] is 4, outside axis 1 of 'x', whose length is 4"),
        ("x[ids[n] - 1] += 1", "'ids.n. - 1' at n = 2 is -2"),
        ("y[n] = x[floor(log(x[n] - 1))]", "outside axis 1"),
        ("y[n] = x[floor(log(x[n] - 2))] where n == 1", "outside axis 1"),
        ("y[n] = x[ids[n] * 0.5]", "may not be a whole number"),
        ("H[ids[n]] += x[0]", "does not tell how large 'H' is"),
        ("y[n] = x[x[n]]", "cannot hold its 0.5"),
        ("k = ids[0]; y[k] = x[k]", "could be an index or the scalar"),
    ],
)
def test_bad_subscripts_are_named(text, message):
    with pytest.raises(hbltile.Error, match=message):
        hbltile.compile(text + "; z = ids[0]")(x=np.arange(4) + 0.5, ids=np.array([3, 4, -1]))


def test_padding_and_conditions_spare_subscripts_outside():
    x, ids = np.arange(1.0, 5), np.array([3, 2**62, -1, 0])
    text = """array P[4] pad 7; P[i] = x[i]; y[n] = P[ids[n]]; P[ids[n]] = 9
              z[n] = x[ids[n]] where ids[n] >= 0 and ids[n] < 4; x[ids[n]] = 5 where n == 3; output y, P, z, x"""
    assert_close(run(text, x=x, ids=ids), y=[4, 7, 7, 1], P=[9, 2, 3, 9], z=[4, 0, 0, 1], x=[5, 2, 3, 4])


@pytest.mark.parametrize("sign", ["+=", "=", "max="])
def test_derivatives_agree_with_differences(sign):
    text = f"""H[r,c] = W[r,c]^2; H[ids[n], c] {sign} sin(W[other[n], c]) * W[n,0]
               for n {{ H[r,c] = H[r,c] * cos(H[ids[n], c]) }}; loss = H[r,c]^3"""
    w, v = rng.random((2, 5, 3))
    inputs = dict(ids=np.array([1, 4, 1, 0, 1]), other=np.array([2, 2, 0, 3, 4]))
    asked = (
        "; g = grad(loss, W); d = jvp(loss, W, V); p = hvp(loss, W, V); J = jacobian(H, W); output loss, g, d, p, J, H"
    )
    program = hbltile.compile(text + asked)
    got, up, down = (program(W=w + step * v, V=v, **inputs) for step in (0, 1e-6, -1e-6))
    slope = {name: (up[name] - down[name]) / 2e-6 for name in got}
    np.testing.assert_allclose([(got["g"] * v).sum(), got["d"]], slope["loss"], rtol=1e-6)
    np.testing.assert_allclose(got["p"], slope["g"], rtol=1e-5, atol=1e-7)
    np.testing.assert_allclose(np.tensordot(got["J"], v), slope["H"], rtol=1e-5, atol=1e-7)


def test_an_element_that_is_never_picked_has_no_slope():
    got = run("l[i] = log(x[i]); y = l[ids[n]]; g = grad(y, x); output g", x=np.array([0.0, 2]), ids=np.array([1, 1]))
    assert_close(got, g=[0, 1])


ATTENTION = """size h = 4; size n = 512; size t = 2; size d = 64; array K[h,n,d]
    K[h, at + t, d] = k[h,t,d]
    S[h,t,n] = k[h,t,d] * K[h,n,d] where n <= at + t
    m[h,d] = max(n: K[h,n,d]) where n < at + 2
    s[h,t,d] = S[h,t,n] * K[h,n,d] where at + 1 >= n
    output K, S, m, s"""


def attention(cache, k, at):
    cache[:, at : at + 2] = k
    live = cache[:, : at + 2]
    scores = np.zeros((4, 2, 512))
    scores[:, :, : at + 2] = k @ live.transpose(0, 2, 1)
    scores[:, 0, at + 1] = 0
    return dict(K=cache, S=scores, m=live.max(1), s=scores[:, :, : at + 2] @ live)


def test_a_position_limits_a_cache_that_is_updated_in_place():
    step = hbltile.compile(ATTENTION)
    for at in (0, 62, 63, 127, 510):
        cache, k = rng.random((4, 512, 64)), rng.random((4, 2, 64))
        cache[:, at:] = np.nan
        wanted = attention(cache.copy(), k, at)
        assert_close(step(K=cache, k=k, at=at), **wanted)
        assert np.isnan(cache[:, at]).all()
        got = step.update(dict(K=cache), k=k, at=at)
        assert got["K"] is cache
        assert_close(got, **wanted)


def test_emitted_c_picks_and_reports(tmp_path):
    (tmp_path / "kernel.c").write_text(hbltile.emit("array at i64;" + ATTENTION))
    assert (tmp_path / "kernel.c").read_text().count("&shifted") == 6
    command = ["cc", "-O1", "-Wall", "-Werror", "-shared", "-fPIC", "kernel.c", "-o", "kernel.so"]
    subprocess.run(command, cwd=tmp_path, check=True)
    k = rng.random((4, 2, 64))
    wanted = attention(np.zeros((4, 512, 64)), k, 200)
    got = {name: np.zeros_like(x) for name, x in wanted.items()}
    for at, status in [(511, 5), (200, 0)]:
        arrays = [*got.values(), np.array(at), k]
        assert (
            ctypes.CDLL(str(tmp_path / "kernel.so")).kernel(*(ctypes.c_void_p(x.ctypes.data) for x in arrays)) == status
        )
    assert_close(got, **wanted)


def test_the_bound_of_a_gather_holds_for_any_subscripts():
    text = "size n = 4096; size d = 64; array W[4096,d]; y[d] = W[ids[n], d] * x[n]"
    (nest,) = hbltile.bound(text, cache="32KiB")
    assert 8 * 4096 <= nest.levels[0].lower_bound_bytes <= 8 * (2 * 4096 + 2 * 64)


def test_padding_beside_a_gather_is_not_charged():
    text = "size n = 4; size j = 50; array P[8] pad 0; y = P[ids[n]] + P[j + 100] * x[j]"
    assert [nest.levels[0].lower_bound_bytes for nest in hbltile.bound(text, cache="32KiB")][1] <= 8 * (50 + 2)


@pytest.mark.parametrize("count", [48, 47])
@pytest.mark.parametrize(
    "subscript", ["i/4", "i%4", "i/4%3", "(i+1)/2", "(i-5)%48", "3*i/2%7", "(47-i)/8 + i%6", "abs(i-9)"]
)
def test_divisions_round_down(subscript, count):
    x, picked = rng.random(48), eval(subscript.replace("/", "//"), dict(i=np.arange(count)))
    text = f"size i = {count}; array x[48]; y[i] = x[{subscript}] + value({subscript}); s = y[i] where i % 3 == 1"
    got = run(text + "; g = grad(s, x); output y, g", x=x)
    assert_close(got, y=x[picked] + picked, g=np.bincount(picked[1::3], minlength=48))


def test_a_division_that_splits_its_loop_needs_no_gather():
    text = "size i, j = 64; array x[32,16]; y[i,j] = x[i/2, j/4]"
    assert "x_at" not in hbltile.show(text).program
    assert "x_at" in hbltile.show(text.replace("64", "63")).program


def test_state_that_cannot_be_updated_is_refused():
    state = np.ones(3)
    with pytest.raises(hbltile.Error, match="shares memory"):
        hbltile.compile("K[at] = 2; V[at] = 3").update(dict(K=state, V=state), at=1)
    with pytest.raises(hbltile.Error, match="is bf16"):
        hbltile.compile("array K[3] bf16; K[at] = 2").update(dict(K=state.astype(np.uint16)), at=1)
    assert state.tolist() == [1, 1, 1]


def test_a_position_is_exact_beside_the_index_of_a_block():
    keys = rng.integers(0, 2**31, 9)
    got = run("size t = 9; array T[101]; for t { y[t] = T[(a[t] * 2654435761 + t) % 101] }", T=np.arange(101.0), a=keys)
    assert_close(got, y=(keys * 2654435761 + np.arange(9)) % 101)
