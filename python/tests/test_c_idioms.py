"""Loops as people write them: which are tiled, and that the emitted function always does what the original does."""

import ctypes
import json

import numpy as np
import pytest
from test_c_random import hbltile, load

N = 12
HEADING = """#include <math.h>
#include <stdlib.h>
#include <string.h>
#define F(i) for (int i = 0; i < n; i++)
typedef struct { int rows; double *data; } matrix;
static inline int at(int row, int column, int stride) { return row * stride + column; }
static inline int least(int x, int y) { if (x < y) return x; return y; }
static inline double larger(double x, double y) { return x > y ? x : y; }
static double relu(double x);
static inline double element(const double *v, size_t k) { const double x = v[k]; return x * x; }
static inline int truncated(double x) { return x; }
static double counted(double x) { static int calls; return x + calls++; }
"""
ENDING = "static double relu(double x) { return larger(x, 0); }\n"
SIGNATURE = "double f(int n, double alpha, double beta, double *a, double *b, double *c, const double *bias)"
TILED = {
    "reference gemm": """if (n == 0 || (alpha == 0 && beta == 1)) return 0;
        int i, j, l; double temp;
        for (j = 0; j < n; j++) {
            if (beta == 0) for (i = 0; i < n; i++) c[i + j * n] = 0;
            else if (beta != 1.0) for (i = 0; i < n; i++) c[i + j * n] *= beta;
            for (l = 0; l < n; l++) {
                temp = alpha * b[l + j * n];
                for (i = 0; i < n; i++) c[i + j * n] += temp * a[i + l * n];
            }
        }""",
    "optional bias": """F(i) F(j) {
        double s = bias != NULL ? bias[j] : 0;
        F(k) s += a[i * n + k] * b[j * n + k];
        if (bias) s -= bias[i];
        c[i * n + j] = s;
    }""",
    "unread unless scaled": "F(i) c[i] = a[i] + (beta == 0 ? 0 : beta * bias[i]);",
    "small functions": """F(i) {
        double most = -INFINITY;
        F(j) most = larger(most, element(a, at(i, j, n)));
        c[i] = relu(most - 0.8);
    }""",
    "tile limits": """for (int ii = 0; ii < n; ii += 5) for (int kk = 0; kk < n; kk += 7) {
        int end = ii + 5;
        if (end > n) end = n;
        for (int i = ii; i < end; i++) for (int k = kk; k < least(kk + 7, n); k++) c[i] += a[i * n + k] * b[k];
    }""",
    "declarations first": """int i, j, place; double *row;
        for (i = 0; i < n; i++) { row = c + i * n; for (j = 0; j < n; j++) { place = j * n + i; row[j] = a[place]; } }
        for (i = 0; i < n; i++) { row = b + i * n; for (j = 0; j < n; j++) { place = i * n + j; row[j] += c[place]; } }
        """,
    "either branch sets it": """F(i) {
        double v;
        if (a[i] > 0.5) v = 1; else if (a[i] > 0) { v = a[i]; } else v = alpha * a[i];
        c[i] = v * b[i];
    }""",
    "index and data in one test": """F(i) c[i] = a[i];
        F(i) if (i > 0 && b[i] > 0) c[i] = a[i - 1];
        F(i) c[n + i] = i == n - 1 || b[i] < 0 ? 0 : a[i + 1];""",
    "pragmas": """\n#pragma GCC unroll 4\nF(i) c[i] = 0;
        \n#ifdef _OPENMP\n#pragma omp parallel for\n#endif\nF(i) {\n#pragma GCC unroll 2\nF(j) c[i] += a[n + i + j]; }""",
    "softmax": """F(i) {
        const double *x = a + i * n; double *y = &c[i * n], most = x[0], sum = 0;
        for (size_t j = 1; j < (size_t)n; ++j) if (x[j] > most) most = x[j];
        F(j) { y[j] = exp(x[j] - most); sum += y[j]; }
        F(j) y[j] /= sum;
    }""",
    "allocated scratch": """double *t = malloc(sizeof *t * n);
        if (!t) return 1;
        F(i) { F(j) t[j] = a[i * n + j] - b[j]; F(j) c[i * n + j] = t[j] * t[n - 1 - j]; }
        free(t);""",
    "fills": """F(i) {
        double sums[12] = {0};
        memset(c + i * n, 0, n * sizeof(double));
        F(k) F(j) sums[j] += a[i * n + k] * a[k * n + j];
        F(j) c[i * n + j] += sums[j];
        memcpy(&b[i * n], &c[i * n], sizeof *b * (n - 2));
    }""",
    "both are NaN": "F(i) c[i] = fmax(fmax(sqrt(a[i]), log(b[i])), fmax(log(c[i]), fmax(log(a[i]), sqrt(b[i]))));",
    "a row from rows that stay": "F(i) { c[2 * n + i] -= c[i] * c[2 * n - 1 - i]; a[i] = c[i] + c[2 * n + i]; }",
    "a sum that is reset last": """F(i) {
        double total = 0;
        double part = 0;
        for (int j = 0; j < n; j += 4) {
            for (int k = j; k < j + 4 && k < n; k++) part += a[i * n + k];
            total += part * b[j];
            part = 0;
        }
        c[i] = total + part;
    }""",
    "an index named as a structure": """matrix own = {n, a}, *m = &own;
        for (int m = 0; m < n; m++) b[m] = m;
        F(i) c[i] = m->data[i] + b[i];""",
}
OTHERS = {
    "members of each structure": """matrix all[2] = {{n, a}, {n, b}};
        for (int k = 0; k < 2; k++) { const matrix *m = &all[k]; F(i) c[i] += m->data[i]; }""",
    "scratch that outlives a run": """double t[2 * 12] = {0};
        for (int round = 0; counted(0) >= 0 && round < 3; round++) {
            F(i) { double *p = t + 0; F(j) { c[j] += i == 0 ? p[j] : 0; p[j] = a[i * n + j]; b[i * n + j] = p[j]; } }
        }""",
    "a pointer that is used later": """double *row = c;
        F(i) { row = c + i * n; F(j) row[j] = a[j]; }
        F(j) b[j] = 2 * a[j];
        return row[0];""",
    "an index that sizes an array": """int last = 0;
        F(i) { last = i + 1; c[last] = a[i]; }
        F(j) b[j] = 2 * a[j];
        double t[last + 1];
        return sizeof t;""",
    "functions that convert or count": "F(i) c[i] = truncated(9 * a[i]) / 2; F(i) b[i] = counted(a[i]);",
    "clamped": """F(i) for (int k = -1; k <= 1; k++) {
        int y = i + k;
        if (y < 0) y = 0; else if (y >= n) y = n - 1;
        c[i] += a[y];
    }""",
    "what rounding loses": """F(i) c[i] = 1e8 * (a[i] - (float)a[i]);
        F(i) { float high = a[i]; b[i] = 1e8 * (a[i] - high); }""",
    "deep extremes": "F(i) c[i] = " + "fmax(a[i], fmin(b[i], " * 15 + "0" + "))" * 15 + ";",
    "a reset to another number": "F(i) { double s = 1; s = 1; F(j) { s += a[j]; c[i] += s; s = 0; } b[i] = s; }",
    "either sign": "F(i) F(k) if (a[i * n + k] > 0) F(j) c[i * n + j] += b[k * n + j]; else F(j) c[i * n + j] -= b[j];",
    "prefix sum": "double s = 0; F(i) { c[i] = s; s += a[i]; } return s;",
}


def write_file(folder, body):
    path = folder / "f.c"
    path.write_text(f"{HEADING}{SIGNATURE} {{\n{body}\nreturn 0;\n}}\n{ENDING}")
    return path


def call(library, n, beta, places):
    memory = np.random.default_rng(1).uniform(-1, 1, (4, N * N))
    library.f.restype = ctypes.c_double
    arrays = (ctypes.c_void_p(None if place is None else memory[place].ctypes.data) for place in places)
    last = library.f(n, ctypes.c_double(1.5), ctypes.c_double(beta), *arrays)
    return np.append(memory, last)


@pytest.mark.parametrize("name", TILED | OTHERS)
def test_the_emitted_function_does_the_same(tmp_path, name):
    source, tuned = write_file(tmp_path, (TILED | OTHERS)[name]), tmp_path / "tuned.c"
    hbltile("emit", source, f"n={N}", "beta=0.5", "-o", tuned)
    if name in TILED:
        nests = json.loads(hbltile("bound", source, f"n={N}", "beta=0.5", "--json"))["nests"]
        assert all(nest["tiled"] for nest in nests)
        assert tuned.read_text().count("Tuned by hbltile") == 1
        assert "(a - 1)" not in tuned.read_text()
    libraries = load(source), load(tuned)
    for case in [(N, 0.5, range(4)), (N, 0, [0, 1, 2, None]), (N, 1, range(4)), (7, 0.5, range(4)), (N, 0.5, [0] * 4)]:
        wanted, got = (call(library, *case) for library in libraries)
        np.testing.assert_allclose(got, wanted, rtol=1e-10, atol=1e-13)


def test_allocated_scratch_costs_no_traffic(tmp_path):
    body = "double *t = malloc(8 * n); F(i) t[i] = 2 * a[i]; F(i) c[i] = t[i] + 1; %s; free(t);"
    for use, arrays in [("", 2), ("memcpy(b, t, 8)", 3), ("srand(t[0])", 3)]:
        answer = json.loads(hbltile("bound", write_file(tmp_path, body % use), "n=100", "--cache", "64", "--json"))
        assert answer["regions"][0]["levels"][0]["lower_bound_bytes"] == 800 * arrays
