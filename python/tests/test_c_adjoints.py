"""The emitted adjoint of a C function agrees with differences of the function itself."""

import ctypes
import re

import numpy as np
import pytest
from test_c_random import hbltile, load

N = 9
BODIES = {
    "product": "F(i) F(j) { double s = 0; F(k) s += a[i][k] * b[k][j]; c[i][j] = tanh(s) + 2 * c[i][j]; }",
    "time steps": """F(t) {
        for (int i = 1; i < n - 1; i++) F(j) c[i][j] = a[i - 1][j] * a[i + 1][j] + sin(b[i][j]) - c[i][j] / 2;
        for (int i = 1; i < n - 1; i++) F(j) a[i][j] = cos(c[i][j]);
    }""",
    "recurrence": """F(i) F(j) {
        c[i][j] = b[i][j];
        for (int k = 0; k < i; k++) c[i][j] -= a[i][k] * c[k][j];
        c[i][j] /= 2 + a[i][i];
    }""",
    "branches and calls": """F(i) F(j) {
        if (a[i][j] > 0) { double e = exp(-a[i][j]); c[i][j] += e * b[i][j]; }
        else { double e = b[j][(i + 1) % n]; c[i][j] += e * e; }
    }
    F(i) square(n, c[i]);""",
    "descending": "for (int i = n - 2; i >= 0; i--) F(j) c[i][j] = c[i + 1][j] * a[j][i] + fmax(b[i][j], 0);",
}


def pointers(arrays):
    return (ctypes.c_void_p(x.ctypes.data) for x in arrays)


@pytest.mark.parametrize("body", BODIES.values(), ids=BODIES)
def test_the_adjoint_agrees_with_differences(tmp_path, body):
    source, adjoint = tmp_path / "f.c", tmp_path / "adjoint.c"
    heading = "#include <math.h>\n#define F(i) for (int i = 0; i < n; i++)\n"
    heading += "static void square(int n, double *v) { for (; n--; v++) *v *= *v; }\n"
    source.write_text(f"{heading}void f(int n, double a[n][n], double b[n][n], double c[n][n]) {{\n{body}\n}}\n")
    hbltile("emit", source, f"n={N}", "--function", "f", "--of", "c", "--wrt", "a,b,c", "-o", adjoint)
    start, direction, (seed, *_) = np.random.default_rng(0).uniform(-1, 1, (3, 3, N, N))

    def weighted_result(arrays):
        load(source).f(N, *pointers(arrays))
        return np.vdot(seed, arrays[2])

    slope = (weighted_result(start + 1e-6 * direction) - weighted_result(start - 1e-6 * direction)) / 2e-6
    arrays = {"c_seed": seed}
    for name, value in zip("abc", start):
        arrays |= {name: value, f"{name}_in": value, f"{name}_grad": np.full((N, N), np.nan)}
    names = re.findall(r"^ \*   (?:in|out)\d+ +(\w+)\[9\]\[9\]", adjoint.read_text(), re.MULTILINE)
    assert len(names) == 7
    assert load(adjoint).kernel(*pointers(arrays[name] for name in names)) == 0
    assert np.vdot([arrays[f"{name}_grad"] for name in "abc"], direction) == pytest.approx(slope, rel=1e-6)


def test_gathers_and_scatters_have_adjoints(tmp_path):
    source = tmp_path / "f.c"
    source.write_text("""void f(int n, const int *at, const double *table, double *y) {
        for (int i = 0; i < n; i++) {
            const double *row = table + at[i] * 2;
            for (int d = 0; d < 2; d++) y[at[at[i]]] += row[d] * row[d];
        }
    }""")
    at, table, seed = np.array([2, 0, 2, 1], dtype=np.int32), np.arange(8.0), np.array([1.0, 10, 100])
    inputs = []
    for name, values in {"at": at, "table": table, "y_seed": seed}.items():
        np.save(tmp_path / f"{name}.npy", values)
        inputs += ["--in", f"{name}={tmp_path / name}.npy"]
    sizes = ["n=4", "table_length=8", "y_length=3", "at_length=4"]
    hbltile("run", source, *sizes, "--of", "y", "--wrt", "table", *inputs, "--out", f"table_grad={tmp_path / 'g.npy'}")

    wanted = np.zeros((4, 2))
    np.add.at(wanted, at, 2 * table.reshape(4, 2)[at] * seed[at[at], None])
    np.testing.assert_allclose(np.load(tmp_path / "g.npy"), wanted.ravel())


def test_a_condition_keeps_an_indirect_subscript_inside_its_array(tmp_path):
    source = tmp_path / "f.c"
    source.write_text("""#include <math.h>
    void f(int n, const int *at, const double *x, double *y) {
        for (int i = 0; i < n; i++) y[i] = at[i] >= 0 ? log(x[at[i]]) : 0;
        for (int i = 0; i < n; i++) if (at[i] >= 0) y[at[i]] += x[i];
    }""")
    arrays = {
        "at": np.array([2, -1, 2, -9], dtype=np.int32),
        "x": np.array([0.0, 0, 4, 0]),
        "y_seed": np.arange(1.0, 5),
    }
    inputs = []
    for name, values in arrays.items():
        np.save(tmp_path / f"{name}.npy", values)
        inputs += ["--in", f"{name}={tmp_path / name}.npy"]
    sizes = ["n=4", "x_length=4", "y_length=4"]
    hbltile("run", source, *sizes, "--of", "y", "--wrt", "x", *inputs, "--out", f"x_grad={tmp_path / 'g.npy'}")
    np.testing.assert_allclose(np.load(tmp_path / "g.npy"), [3, 0, 3 + (1 + 3) / 4, 0])
