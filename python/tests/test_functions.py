"""The functions of the language and the reductions in place, against long doubles and NumPy."""

import numpy as np
import pytest
from scipy import special

import hbltile

FUNCTIONS = {
    "expm1": (np.expm1, np.exp),
    "log1p": (np.log1p, lambda x: 1 / (1 + x)),
    "sigmoid": (special.expit, lambda x: special.expit(x) * special.expit(-x)),
    "softplus": (lambda x: np.logaddexp(x, 0), special.expit),
    "erf": (lambda x: special.erf(x.astype(float)), lambda x: 2 / np.sqrt(np.pi) * np.exp(-x * x)),
    "sinh": (np.sinh, np.cosh),
    "cosh": (np.cosh, np.sinh),
    "tan": (np.tan, lambda x: np.cos(x) ** -2),
    "atan": (np.arctan, lambda x: 1 / (1 + x * x)),
    "floor": (np.floor, np.zeros_like),
    "round": (np.rint, np.zeros_like),
}
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def hostile(dtype, count=3000):
    rng, limits = np.random.default_rng(19), np.finfo(dtype)
    overflow = np.log(float(limits.max))
    edges = [
        0,
        0.5,
        1,
        1.5,
        2.5,
        np.inf,
        np.nan,
        limits.max,
        limits.tiny,
        limits.smallest_subnormal,
        1 / limits.eps - 0.5,
    ]
    sizes = [edges, 7 * rng.random(count), rng.random(count), np.exp(overflow * rng.uniform(-1, 1, count))]
    x = np.concatenate([*sizes, overflow + rng.uniform(-1, 1, 99), np.pi / 2 * np.arange(99)]).astype(dtype)
    return np.r_[x, -x]


def assert_within_units(got, exact, units, name):
    rounded = exact.astype(got.dtype)
    plain = np.isfinite(rounded)
    np.testing.assert_array_equal(got[~plain], rounded[~plain], err_msg=name)
    assert (np.signbit(got) == np.signbit(rounded))[plain].all(), name
    step = abs(rounded) - np.nextafter(abs(rounded), -1)
    assert np.max((abs(got - exact) / step)[plain]) <= units, name


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_functions_are_accurate_and_have_one_value(dtype):
    x = hostile(dtype)
    z = np.random.default_rng(1).permutation(x)
    z[:2], z[5], z[len(x) // 2] = -0.0, np.inf, 0
    text = "; ".join(f"{name}_[i] = {name}(x[i])" for name in FUNCTIONS) + "; atan2_[i] = atan2(x[i], z[i])"
    compiled, wide = hbltile.compile(text)(x=x, z=z), x.astype(np.longdouble)
    for name, (function, _) in FUNCTIONS.items():
        assert_within_units(compiled[f"{name}_"], function(wide), 0 if name in ("floor", "round") else 4, name)
    assert_within_units(compiled["atan2_"], np.arctan2(wide, z), 4, "atan2")
    for name, interpreted in hbltile.compile(text)(x=x[::3], z=z[::3]).items():
        np.testing.assert_array_equal(interpreted, compiled[name][::3], err_msg=name)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_slopes_keep_their_digits_in_the_tails(name):
    x = np.r_[-700, -40, -20, -0.9, 0, 1e-200, 0.3, 20, 40, 700]
    x = x[x > -1] if name == "log1p" else x
    got = hbltile.compile(f"y = {name}(x[i]); g = grad(y, x); h = hvp(y, x, v); output g, h")(x=x, v=np.ones_like(x))
    np.testing.assert_allclose(got["g"], FUNCTIONS[name][1](x), rtol=1e-13)
    assert np.isfinite(got["h"]).all()


@pytest.mark.parametrize("body", ["sigmoid(E)", "erf(E)", "atan(E)", "atan2(E, 1)", "softplus(-E)", "expm1(-E)"])
def test_a_slope_is_zero_past_an_overflow_that_levels_off(body):
    program = hbltile.compile(f"y = {body.replace('E', 'exp(x[i])')}; g = grad(y, x); output g")
    np.testing.assert_array_equal(program(x=np.array([800.0, -800.0]))["g"], 0)


def test_the_slopes_of_an_angle_outlast_its_squares():
    scale = np.array([1e-250, 1, 1e250, 0])
    got = hbltile.compile("a = atan2(y[i], x[i]); dy = grad(a, y); dx = grad(a, x)")(y=3 * scale, x=-4 * scale)
    np.testing.assert_allclose(got["dy"], np.r_[-4 / 25 / scale[:3], 0])
    np.testing.assert_allclose(got["dx"], np.r_[-3 / 25 / scale[:3], 0])


def test_a_programs_own_function_keeps_its_meaning():
    text = "function erf(x) = 2 * x; function argmax(a, b) = a - b; y[i] = argmax(erf(x[i]), 1)"
    np.testing.assert_array_equal(hbltile.compile(text)(x=[1.0, 2.0])["y"], [1, 3])


@pytest.mark.parametrize("shape", [(5, 7), (130, 301)])
def test_reductions_in_place_follow_numpy(shape):
    x = np.random.default_rng(2).integers(-9, 9, shape).astype(np.float32)
    x[1, 2:4], x[2], x[3] = np.nan, -np.inf, np.inf
    text = """shifted[i,j] = x[i,j] - max(j: x[i,j]); least[j] = min(i: x[i,j]); flat = argmax(j, i: x[i,j])
              best[i] = argmax(j: x[i,j]); near[i] = argmin(j: abs(x[i,j] / 3))
              causal[i] = argmax(j: x[i,j]) where j <= i"""
    got = hbltile.compile(text)(x=x)
    wanted = dict(shifted=x - x.max(1, keepdims=True), least=x.min(0), flat=x.T.argmax(), best=x.argmax(1))
    wanted.update(near=abs(x).argmin(1), causal=[row[: i + 1].argmax() for i, row in enumerate(x)])
    for name, values in wanted.items():
        np.testing.assert_array_equal(got[name], values, err_msg=name)


def test_an_array_takes_its_extent_from_later_statements():
    q, k = np.random.default_rng(3).random((2, 6, 4))
    got = hbltile.compile("M[r] = -inf; S[t,j] = Q[t,d] * K[j,d]; M[t] max= S[t,j]")(Q=q[:5], K=k)
    np.testing.assert_allclose(got["M"], (q[:5] @ k.T).max(1))
    with pytest.raises(hbltile.Error, match="'r' has no extent"):
        hbltile.compile("M[r] = -inf; N[t] = M[t]")()


LAYERS = """const eps = 1e-5
function y, top = norm(x, g, power) {
    mean[n] = x[n,d] / len(d)
    spread[n] += (x[n,d] - mean[n])^2
    y[n,d] = g[d] * (x[n,d] - mean[n]) / (spread[n] + eps)^power
    top max= y[n,d]
}
function y = layer(x, W, g) {
    h, unused = norm(x, g, 1/2)
    y[n,e] = x[n,e] + tanh(sum(d: h[n,d] * W[d,e]))
}
"""


def test_a_function_over_arrays_has_its_own_names_at_each_use():
    def norm(x, g, power):
        x = x - x.mean(1, keepdims=True)
        return g * x / ((x**2).sum(1, keepdims=True) + 1e-5) ** power

    rng = np.random.default_rng(4)
    inputs = dict(X=rng.random((5, 4)), W=rng.random((3, 4, 4)), g=rng.random(4), Z=rng.random((2, 9)), k=rng.random(9))
    text = (
        "h[i,j] = X[i,j]; for n { A[i,j] = W[n,i,j]; h = layer(h, A, g) }; mean, top = norm(Z, k, 2); loss = h[i,j]^2"
    )
    program = hbltile.compile(LAYERS + text + "; dg = grad(loss, g); output h, mean, top, loss, dg")
    got, h = program(**inputs), inputs["X"]
    for w in inputs["W"]:
        h = h + np.tanh(norm(h, inputs["g"], 0.5) @ w)
    np.testing.assert_allclose(got["h"], h)
    np.testing.assert_allclose(got["mean"], norm(inputs["Z"], inputs["k"], 2))
    assert got["top"] == got["mean"].max()
    up, down = (program(**{**inputs, "g": inputs["g"] + step})["loss"] for step in (1e-6, -1e-6))
    np.testing.assert_allclose(got["dg"].sum(), (up - down) / 2e-6, rtol=1e-6)


@pytest.mark.parametrize(
    "body, use, message",
    [
        ("y[i] = x[i] * a[i]", "b = f(a)", "pass 'a' to it"),
        ("x[i] = 2; y[i] = x[i]", "b = f(a)", "cannot write 'a'"),
        ("y = f(x)", "b = f(a)", "cannot use itself"),
        ("z[i] = x[i]", "b = f(a)", "never writes its result 'y'"),
        ("y[i] = x[i]", "b = f(a, a)", "takes 1 argument and gives 1 result"),
        ("y[i] = x[i]", "b[i] = f(a[i])", "a statement of its own"),
    ],
)
def test_a_function_over_arrays_is_refused_with_the_cause(body, use, message):
    with pytest.raises(hbltile.Error, match=message):
        hbltile.compile(f"function y = f(x) {{ {body} }}; {use}")(a=np.ones(3))
