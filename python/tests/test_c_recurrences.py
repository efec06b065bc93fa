"""Recurrences in C, written in several ways: which new loops each gets, and that those give the original's results."""

import ctypes
import itertools
import shutil
import subprocess

import numpy as np
import pytest
from test_c_random import hbltile, load

N = 23
HEADING = """#include <math.h>
#define F(i, from, to) for (int i = from; i < to; i++)
#define DOWN(i, from, to) for (int i = from; i >= to; i--)
#define A(i, j) a[(i) * n + (j)]
#define B(i, j) b[(i) * n + (j)]
#define C(i, j) c[(i) * n + (j)]
#define MAX(x, y) ((x) >= (y) ? (x) : (y))
"""
PRODUCTS, PIVOTS, LANES, SKEWED = "hbl_box0", "hbl_pivot_", "hbl_lane", "schedule(dynamic)"
BUFFERS = "hbl_buffer_"
# Each has the type of its arrays, the mark of its new loops, and its body.
CASES = {
    "lu": ("double", PRODUCTS, """F(i, 0, n) {
        F(j, 0, i) { F(k, 0, j) A(i, j) -= A(i, k) * A(k, j); A(i, j) /= A(j, j); }
        F(j, i, n) F(k, 0, i) A(i, j) -= A(i, k) * A(k, j); }"""),
    "lu_by_updates": ("float", PRODUCTS, """F(k, 0, n) {
        F(i, k + 1, n) A(i, k) /= A(k, k);
        F(i, k + 1, n) F(j, k + 1, n) A(i, j) = A(i, j) - A(i, k) * A(k, j); }"""),
    "doolittle": ("double", PRODUCTS, """double sum; F(i, 0, n) {
        F(k, i, n) { sum = 0; F(j, 0, i) sum += B(i, j) * C(j, k); C(i, k) = A(i, k) - sum; }
        F(k, i + 1, n) { sum = 0; F(j, 0, i) sum += B(k, j) * C(j, i); B(k, i) = (A(k, i) - sum) / C(i, i); } }"""),
    "cholesky": ("double", PRODUCTS, """F(i, 0, n) F(j, 0, i + 1) {
        double s = A(i, j);
        DOWN(k, j - 1, 0) s -= B(i, k) * B(j, k);
        B(i, j) = i == j ? sqrt(s) : s / B(j, j); }"""),
    "back_substitution": ("double", PRODUCTS, """F(j, 0, n) DOWN(i, n - 1, 0) {
        F(k, i + 1, n) B(i, j) -= alpha * A(i, k) * B(k, j);
        B(i, j) /= A(i, i); }"""),
    "intervals": ("int", PRODUCTS, """DOWN(i, n - 1, 0) F(j, i + 1, n) {
        B(i, j) = MAX(B(i, j), B(i + 1, j - 1) + 1);
        F(k, i + 1, j) B(i, j) = MAX(B(i, j), B(i, k) + B(k + 1, j)); }"""),
    "least_in_order": ("double", PRODUCTS, """F(j, 1, n) DOWN(i, j - 1, 0) F(k, i, j)
        C(i, j) = C(i, j) < C(i, k) + C(k + 1, j) ? C(i, j) : C(i, k) + C(k + 1, j);"""),
    "least_of_numbers": ("double", PRODUCTS, """F(j, 1, n) DOWN(i, j - 1, 0) F(k, i, j)
        C(i, j) = fmin(C(i, j), C(i, k) + C(k + 1, j));"""),
    "least_if_less": ("double", PRODUCTS, """F(j, 1, n) DOWN(i, j - 1, 0) F(k, i, j)
        if (C(i, k) + C(k + 1, j) < C(i, j)) C(i, j) = C(i, k) + C(k + 1, j);"""),
    "sums_that_wrap": ("short", PRODUCTS, "F(i, 0, n) F(j, 0, n) F(k, 0, i) B(i, j) += A(i, k) * B(k, j);"),
    "narrow_factor": ("double", PRODUCTS, """const short w = (short)(4 * alpha);
        F(i, 0, n) F(j, 0, n) F(k, 0, i) B(i, j) -= w * C(i, k) * B(k, j);"""),
    "terms_too_wide": ("int", None, "F(i, 0, n) F(j, 0, n) F(k, 0, i) B(i, j) += 1000003L * A(i, k) * B(k, j);"),
    "partial_sums_are_read": ("double", None, """F(i, 0, n) F(j, 0, n) F(k, 0, i) {
        B(i, j) -= A(i, k) * B(k, j) / n; C(i, j) += B(i, j); }"""),
    "floyd": ("double", PIVOTS, """F(k, 0, n) F(i, 0, n) F(j, 0, n)
        B(i, j) = B(i, j) < B(i, k) + B(k, j) ? B(i, j) : B(i, k) + B(k, j);"""),
    "floyd_with_paths": ("int", PIVOTS, """F(i, 0, n) F(j, 0, n) C(i, j) = i;
        F(k, 0, n) F(i, 0, n) F(j, 0, n) {
        int through = (B(i, k) + B(k, j)) / 2;
        if (through < B(i, j)) { B(i, j) = through; C(i, j) = C(k, j); } }"""),
    "floyd_if_less": ("float", PIVOTS, """F(k, 0, n) F(i, 0, n) F(j, 0, n)
        if (B(i, j) > B(i, k) + B(k, j)) B(i, j) = B(i, k) + B(k, j);"""),
    "elimination": ("double", PIVOTS, """F(k, 0, n - 1) {
        const double pivot = A(k, k);
        F(i, k + 1, n) { double f = A(i, k) / pivot; F(j, k, n) A(i, j) -= f * A(k, j); b[i] -= f * b[k]; } }"""),
    "inverse": ("double", PIVOTS, """F(k, 0, n) {
        double p = A(k, k);
        F(j, 0, n) { A(k, j) /= p; B(k, j) /= p; }
        F(i, 0, n) if (i != k) { double f = A(i, k); F(j, 0, n) { A(i, j) -= f * A(k, j); B(i, j) -= f * B(k, j); } } }"""),
    "pivot_changes_midway": ("double", None, """F(k, 0, n) {
        F(i, 0, n) if (i != k) F(j, 0, n) B(i, j) += B(k, j) / n;
        F(j, 0, n) B(k, j) *= 0.5;
        F(i, 0, n) if (i != k) F(j, 0, n) B(i, j) -= B(k, j) / n; }"""),
    "filter_along_rows": ("float", LANES, """float y1, y2; DOWN(i, n - 1, 1) { y1 = y2 = 0;
        F(j, 0, n) { C(i, j) = B(i, j) + 0.5f * y1 - 0.25f * y2; y2 = y1; y1 = C(i, j); } }"""),
    "sweeps_down_columns": ("double", LANES, """for (int j = 1; j <= n - 2; j++) { double last = 0;
        F(i, 1, n) { last = B(i, j) / (2 + last * last); C(i, j) = last; }
        if (j % 2) B(0, j) = last;
        DOWN(i, n - 2, 0) B(i, j) += C(i, j) * B(i + 1, j); }"""),
    "thomas": ("double", BUFFERS, """double w[64]; F(i, 0, n) { w[0] = C(i, 0);
        F(j, 1, n) w[j] = C(i, j) / (2 + w[j - 1]);
        DOWN(j, n - 2, 0) B(i, j) -= w[j] * B(i, j + 1); }"""),
    "small_work_array": ("double", BUFFERS, """F(i, 0, n) { double w[3] = {0};
        F(j, 0, n) { w[0] = w[2] / 2 + C(i, j); w[2] = w[1]; B(i, j) = w[1] = w[0] * A(i, j) / n; } }"""),
    "work_array_is_a_result": ("double", BUFFERS, """DOWN(t, 3, 0) { F(i, 0, n) { C(i, 0) = t;
        F(j, 1, n) C(i, j) = B(j, i) / (2 + C(i, j - 1) * C(i, j - 1));
        DOWN(j, n - 2, 0) B(j, i) -= C(i, j) * B(j + 1, i); }
        F(i, 1, n) B(0, i) += B(0, i - 1) / 2; }"""),
    "work_array_is_read_between": ("double", LANES, """F(t, 0, 4) { F(i, 0, n) { C(i, 0) = t;
        F(j, 1, n) C(i, j) = B(j, i) / (2 + C(i, j - 1) * C(i, j - 1)); }
        F(i, 1, n) B(n - 1, i) += B(n - 1, i - 1) / 2 + C(i, i); }"""),
    "gram_schmidt": ("double", "hbl_copy_a", """F(k, 0, n) { double norm = 0;
        F(i, 0, n) norm += A(i, k) * A(i, k);
        F(i, 0, n) B(i, k) = A(i, k) / sqrt(norm);
        F(j, k + 1, n) { C(k, j) = 0; F(i, 0, n) C(k, j) += B(i, k) * A(i, j); F(i, 0, n) A(i, j) -= B(i, k) * C(k, j); } }"""),
    "seidel": ("double", SKEWED, """F(t, 0, 7) F(i, 1, n - 1) F(j, 1, n - 1)
        B(i, j) = (B(i - 1, j) + B(i, j - 1) + B(i, j + 1) + B(i + 1, j + 1)) / 4;"""),
}  # fmt: skip


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    source = tmp_path_factory.mktemp("recurrences") / "loops.c"
    functions = (
        f"void {name}(int n, double alpha, {t} *a, {t} *b, {t} *c) {{\n{body}\n}}\n"
        for name, (t, _, body) in CASES.items()
    )
    source.write_text(HEADING + "".join(functions))
    emitted = source.with_name("tuned.c")
    hbltile("emit", source, "--function", "*", f"n={N}", "-o", emitted)
    return emitted.read_text(), load(source), load(emitted)


def results(library, name, n, has_nans):
    """`a` has a heavy diagonal, `b` has either sign, and `c` is positive."""
    kind = {"double": np.float64, "float": np.float32, "int": np.int32, "short": np.int16}[CASES[name][0]]
    random = np.random.default_rng(n)
    a, b, c = random.uniform(-1, 1, (3, n, n)) * (50 if np.issubdtype(kind, np.integer) else 1)
    arrays = np.array([a + n * np.eye(n) * 2, b + 0.999 * name.startswith("floyd"), np.abs(c)], dtype=kind)
    if has_nans:
        arrays[2][random.random((n, n)) < 0.6] = np.nan
    library[name](n, ctypes.c_double(0.75), *(ctypes.c_void_p(x.ctypes.data) for x in arrays))
    return arrays


@pytest.mark.parametrize("name", CASES)
def test_new_loops_agree_at_every_size(built, name):
    text, original, tuned = built
    kind, mark, _ = CASES[name]
    function = text.partition(f"void {name}(")[2].partition("\nvoid ")[0]
    if mark:
        *versions, _ = function.split("} else\n")
        given, other = versions[0], versions[-1]
        assert mark in given
        assert mark in other or mark in ("hbl_copy_a", BUFFERS) or (mark == PRODUCTS and kind in ("int", "short"))
    else:
        assert PRODUCTS not in function and PIVOTS not in function
    for n in (N, 1, 2, 7, 8, 22, 40):
        for has_nans in {False, name.startswith("least")}:
            wanted, got = results(original, name, n, has_nans), results(tuned, name, n, has_nans)
            tolerance = {"double": 1e-11, "float": 1e-4}.get(kind, 0)
            np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance, err_msg=f"n={n}")


# These need their real sizes and the default settings. The second has kernels only at the size that is given.
LARGE = """void substitute(int n, double *a, double *b, double *c) {
    int j = -1;
    F(i, 0, n) { double s = b[i]; for (j = 0; j < i; j++) s -= A(i, j) * c[j]; c[i] = s / (n + A(i, i)); }
    b[0] = j;
    DOWN(i, n - 1, 0) { DOWN(k, n - 1, i + 1) c[i] -= A(i, k) * c[k]; c[i] /= 2 + A(i, i); }
}
void skip_rows(int n, double *a, double *b, double *c) {
    F(i, 0, n) F(j, 0, n) C(i, j) = exp(B(i, j));
    F(i, 0, n) if (c[i] > 1) F(j, 0, n) A(i, j) = exp(A(i, j));
}
"""


def test_long_sums_and_loops_that_data_skip_agree_at_other_sizes(tmp_path):
    source, emitted = tmp_path / "loops.c", tmp_path / "tuned.c"
    source.write_text(HEADING + LARGE)
    hbltile("emit", source, "--function", "*", "n=400", "-o", emitted, mode="")
    assert "hbl_sums" in emitted.read_text() and "hbl_loops" in emitted.read_text()
    libraries = load(source), load(emitted)
    for name, n in itertools.product(["substitute", "skip_rows"], [400, 0, 1, 391]):
        arrays = [np.random.default_rng(n).uniform(-0.1, 0.1, (3, n * n + 1)) for _ in libraries]
        for library, own in zip(libraries, arrays):
            library[name](n, *(ctypes.c_void_p(x.ctypes.data) for x in own))
        np.testing.assert_allclose(*arrays, rtol=1e-11, atol=1e-14, err_msg=f"{name}, n={n}")


@pytest.mark.skipif(not shutil.which("clang"), reason="only Clang warns of a loop that gets no vectors")
def test_lanes_that_call_a_function_compile_without_warnings(tmp_path):
    source, emitted = tmp_path / "loops.c", tmp_path / "tuned.c"
    loops = "F(i, 0, n) { double y = 0; F(j, 0, n) C(i, j) = y = C(i, j) + sin(y); }"
    source.write_text(f"{HEADING}void filter(int n, double *c) {{\n{loops}\n}}\n")
    hbltile("emit", source, f"n={N}", "-o", emitted)
    assert LANES in emitted.read_text()
    subprocess.run(["clang", "-O2", "-fopenmp", "-Wall", "-Werror", "-c", emitted], cwd=tmp_path, check=True)
