"""Emitted C keeps C's promotions, casts and treatment of NaN, on numbers that show any difference."""

import ctypes
import json
import random

import numpy as np
import pytest
from c_programs import MIXED_PARAMETERS, mixed_statement
from test_c_random import SEEDS, hbltile, load

N = 24
HOSTILE = [0, 1, -1, 0.1, 1e-4, -1e-4, 100, -100, 1 + 2**-23, 2**24 + 2, 1e-30, 1e30, -3e38, np.inf, -np.inf, np.nan]
HEADING = "#include <math.h>\n#define F(i) for (int i = 0; i < 24; i++)\n#define MAX(x, y) ((x) > (y) ? (x) : (y))\n"
EXACT = [
    "F(i) c[i] = 0.1 * a[i];",
    "F(i) c[i] = 0.2 * (a[i] + b[i] - c[i]);",
    "F(i) c[i] = (double)a[i] * a[i] / b[i];",
    "F(i) z[i] = a[i] * b[i];",
    "F(i) z[i] = x[i] - (float)x[i];",
    "F(i) { float high = x[i]; z[i] = x[i] - high; }",
    "F(i) { double wide = a[i]; c[i] = wide + b[i] - wide; }",
    "F(i) c[i] = c[i] + 12582912.f - 12582912.f;",
    "F(i) c[i] += (double)a[i] * b[i];",
    "F(i) c[i] /= 0.1;",
    "F(i) c[i] = a[i] == 0.1 ? 1 : a[i] > 0.1f;",
    "F(i) z[i] = (i + 16777216) * 1.f;",
    "F(i) c[i] = a[i] * k / 3;",
    "F(i) z[i] = fmaxf(x[i], b[i]) + fmin(a[i], 0.1);",
    "F(i) z[i] = sqrtf(x[i]) + fabsf(y[i]);",
    "F(i) { float m = a[i]; F(j) m = fmaxf(m, b[i * 24 + j]); c[i] = m; }",
    "F(i) { double m = -INFINITY; F(j) m = MAX(m, x[i * 24 + j]); z[i] = m; }",
    "F(j) F(i) z[i] = MAX(z[i], x[j * 24 + i]);",
    "F(i) F(j) if (a[i * 24 + j] < c[i]) c[i] = a[i * 24 + j];",
    "F(i) z[i] = i / 5 + k / 2;",
    "F(i) z[i] = (short)(k * 10000) + i;",
]
CLOSE = [
    "F(i) c[i] = log(1.0 + exp((double)a[i]));",
    "F(i) c[i] = 1.0 - cos(a[i]);",
    "F(i) z[i] = expf(a[i]);",
    "F(i) { double s = 0; F(j) s += fabs(a[i * 24 + j] * 1e-30f) * 1e-20; c[i] = s * 1e20; }",
]
KEPT = [
    "F(i) z[i] = fma(x[i], y[i], -x[i] * y[i]);",
    "F(i) z[i] = i * 2654435761u;",
    "F(i) z[i] = (int)(i * 2654435761u);",
    "F(i) z[i] = -k < 1u;",
]


def build(folder, bodies):
    """Gives the two libraries, and for each function whether it became kernels."""
    source, tuned = folder / "f.c", folder / "tuned.c"
    functions = (
        f"void f{k}({MIXED_PARAMETERS}) {{\n#pragma scop\n{x}\n#pragma endscop\n}}\n" for k, x in enumerate(bodies)
    )
    source.write_text(HEADING + "".join(functions))
    hbltile("emit", source, "-o", tuned)
    regions = json.loads(hbltile("show", source, "--json"))["regions"]
    return (load(source), load(tuned)), [region["replaced"] for region in regions]


def results(library, k, seed):
    rng = np.random.default_rng(seed)
    arrays = [
        np.where(rng.random(N * N) < 0.5, rng.choice(HOSTILE, N * N), rng.normal(size=N * N)).astype(dtype)
        for dtype in "fffddd"
    ]
    library[f"f{k}"](*(ctypes.c_void_p(x.ctypes.data) for x in arrays), 7)
    return np.concatenate(arrays)


def compare(libraries, bodies, rtol):
    for k, body in enumerate(bodies):
        for seed in range(12):
            wanted, got = (results(library, k, seed) for library in libraries)
            np.testing.assert_allclose(got, wanted, rtol=rtol, atol=rtol * 1e-37, err_msg=body)


@pytest.mark.parametrize(("bodies", "rtol", "is_tiled"), [(EXACT, 0, True), (CLOSE, 1e-6, True), (KEPT, 0, False)])
def test_each_operation_has_its_type(tmp_path, bodies, rtol, is_tiled):
    libraries, replaced = build(tmp_path, bodies)
    assert [body for body, done in zip(bodies, replaced) if done != is_tiled] == []
    compare(libraries, bodies, rtol)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_mixtures_of_types_give_the_same_bits(tmp_path, seed):
    rng = random.Random(seed)
    bodies = [f"F(i) {mixed_statement(rng)}" for _ in range(10)]
    libraries, replaced = build(tmp_path, bodies)
    assert sum(replaced) >= len(bodies) // 2
    compare(libraries, bodies, 0)


def test_floats_stay_in_f32_where_that_is_exact(tmp_path):
    source = tmp_path / "f.c"
    body = "F(i) c[i] = 0.5 * a[i]; F(i) b[i] = a[i] > 0.0 ? sqrtf(a[i]) : 0.0; F(i) F(j) c[i] += a[j] * b[i + j];"
    source.write_text(f"{HEADING}void f({MIXED_PARAMETERS}) {{ {body} }}")
    assert "f64" not in hbltile("show", source)


def test_only_fast_math_lets_the_terms_of_a_double_sum_keep_their_digits(tmp_path):
    source = tmp_path / "f.c"
    source.write_text(f"{HEADING}void f({MIXED_PARAMETERS}) {{ F(i) *z += a[i] * b[i]; }}")
    assert "+= f32(a[i] * b[i])" in hbltile("show", source).replace("sum(i: ", "")
    assert "+= a[i] * b[i]" in hbltile("show", source, "--fast-math")


def test_an_adjoint_is_computed_in_the_types_of_its_loops(tmp_path):
    source, a = tmp_path / "f.c", np.resize(np.float32([100, -3]), N)
    source.write_text(f"{HEADING}void f({MIXED_PARAMETERS}) {{ F(i) c[i] = sqrt(1.0 + exp(a[i])); }}")
    hbltile("emit", source, "--of", "c", "--wrt", "a", "--name", "adjoint", "-o", tmp_path / "adjoint.c")
    slope, seed, grown = np.zeros(N), np.ones_like(a), np.exp(a.astype(float))
    assert load(tmp_path / "adjoint.c").adjoint(*(ctypes.c_void_p(x.ctypes.data) for x in (slope, a, seed))) == 0
    np.testing.assert_allclose(slope, grown / np.sqrt(1 + grown) / 2, rtol=1e-6)
