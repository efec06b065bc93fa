"""C whose meaning a rewrite could lose: the emitted function does what the original does, at the tuned sizes and others."""

import ctypes
import json

import numpy as np
import pytest
from test_c_random import hbltile, load

N, M = 12, 20
HEADING = """#include <stdlib.h>
#define F(i) for (int i = 0; i < n; i++)
typedef struct { int columns; } shape;
typedef struct { double x, v[2]; } body;
static double first(double x, int unused) { return x; }
static double noisy(double x) { int unused = rand(); return x; }
static double halved(double x) { x /= 2; return x; }
static void bump(double *x, double by) { *x += by; *x += by; }
static _Thread_local double own;
static double mine;
#pragma omp threadprivate(mine)
#include "team.h"
"""
HEADER = """static double theirs;
#pragma omp threadprivate(theirs)
static double last_square(int n, const double *a, double *c) { double t = 5;
#pragma omp parallel for private(t)
F(i) { t = a[i]; c[i] = t * t; } return t; }
static void each_adds(int n, double *c) {
#pragma omp parallel num_threads(2)
{
#pragma omp critical
F(i) c[i] += 1; } }
"""
SIGNATURE = "(int n, int m, double *a, double *c, int *k, int *l, const shape *none)"
BODIES = {
    "a divisor that drops out": "F(i) c[i] = a[i % m];",
    "a clamp that drops out": "F(i) c[i] = a[i < m ? i : m - 1];",
    "a count of time steps that drops out": """double (*u)[16] = (double (*)[16])c;
        for (int t = 0; t < m; t++) F(i) u[(t + 1) % 2][i] = u[t % 2][i] + a[i];""",
    "an unused argument": "srand(1); F(i) c[i] = first(a[i], rand()); return rand();",
    "an unused local": "srand(1); F(i) c[i] = noisy(a[i]); return rand();",
    "an index kept from its loop": """int j, last;
        F(i) { for (j = 0; j < 3; j++) c[i] += a[j]; last = j; for (j = 0; j < n; j++) c[n + i * n + j] = a[last]; }""",
    "an unsigned counter from -1": "unsigned at = -1; F(i) c[++at] = a[i]; return at;",
    "an unsigned offset that wraps": "unsigned back = -1; for (unsigned i = 1; i < 9; i++) c[i] = a[i + back];",
    "a narrow counter": "unsigned char at = 250; F(i) c[i] = a[at++]; return at;",
    "a flag that toggles": "_Bool odd = 0; F(i) { c[i] = a[i + odd]; odd--; } return odd;",
    "a flag that is read afterwards": "F(i) { _Bool odd = 0; F(j) odd--; c[i] = a[i] + odd; c[n + i] = a[i]; }",
    "a division that the data prevent": """a[0] = -1;
        F(i) { c[n + i] = a[i]; if (a[i] > 0) { c[i] = 1; if (m % i == 0) c[i] = 2; } }""",
    "a private variable": """double t = 5;
        \n#pragma omp parallel for private(t)\nF(i) { t = a[i]; c[i] = t * t; } return t;""",
    "a private index": "int i = 5;\n#pragma omp parallel for\nfor (i = 0; i < n; i++) c[i] = a[i]; return i;",
    "a count of threads": """double s = 0;
        \n#pragma omp parallel reduction(+ : s) num_threads(2)\n{ s += 1;\n#pragma omp for\nF(i) c[i] = a[i]; } return s;""",
    "a turn for each thread": "\n#pragma omp parallel num_threads(2)\n{\n#pragma omp critical\nF(i) c[i] += a[i]; }",
    "a variable of each thread": """own = 3;
        for (int i = 0; i < 300; i++) for (int j = 1; j < 300; j++) c[300 * i + j] = c[300 * i + j - 1] / 2 + own;""",
    "a threadprivate variable": """mine = 3;
        for (int i = 0; i < 300; i++) for (int j = 1; j < 300; j++) c[300 * i + j] = c[300 * i + j - 1] / 2 + mine;""",
    "a threadprivate variable of a header": """theirs = 3;
        for (int i = 0; i < 300; i++) for (int j = 1; j < 300; j++) c[300 * i + j] = c[300 * i + j - 1] / 2 + theirs;""",
    "a callee's private variable": "F(j) c[n + j] = a[j]; c[40] = last_square(n, a, c);",
    "a callee's team": "F(j) c[n + j] = a[j]; each_adds(n, c);",
    "a private variable that the next loop reads": """double t = 5;
        \n#pragma omp parallel for private(t)\nF(i) { t = a[i]; c[i] = t * t; } F(i) c[n + i] = t;""",
    "a value kept across its array's update": "double s = 0; F(i) { double t = c[i], u = 2 * t; s += t; c[i] = u * u; } return s;",
    "a value that replaces its source": "F(i) { double t = c[i] + a[i]; c[i] = t * t; }",
    "an aligned vector": "F(i) { double v[2] __attribute__((aligned(64))) = {0}; v[1] = a[i]; c[i] = v[0] + v[1]; }",
    "an assertion inside an expression": "F(i) c[i] = ((void)0, a[i]);",
    "a branch that the sizes rule out": "srand(1); F(i) { if (m < 9) rand(); c[i] = a[i]; } return rand();",
    "a size that a loop around sets": "for (int t = 0; t < 3; t++) { srand(t); F(i) c[t * n + i] += a[i + t]; }",
    "a limit that is never read": "if (n == 0) none = 0; F(i) for (int j = 0; j < none->columns; j++) c[i] += a[j];",
    "parameters that change": "F(i) { double x = a[i]; c[i] = halved(x) + x; bump(&x, x); c[n + i] = x; }",
    "negative dividends": "F(i) c[i] = a[9 + (i - 5) / 2] + a[9 + (i - 7) % 3] + (i - 4) / 3;",
    "no passes": "double *p = c; int i = m; while (i-- > 7) *p++ = a[i]; return 100 * (p - c) + i;",
    "large ints": """int s = 0; F(i) s += k[i] - 3 * l[i];
        F(i) l[i] = k[i] > 16777217 ? k[i] + 1 : k[i] - 1;
        F(i) c[i] = (float)(k[i] - 16777216) + (float)k[i + 1];
        return s;""",
    "a member that is handed on": """body b[16]; double *v = b[3].v, *x = &b[2].x;
        F(i) { b[i].x = a[i]; b[i].v[1] = 2 * a[i]; } return n > 3 ? v[1] + *x : 0;""",
}


@pytest.fixture(autouse=True)
def header(tmp_path):
    (tmp_path / "team.h").write_text(HEADER)


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    folder = tmp_path_factory.mktemp("meaning")
    (folder / "team.h").write_text(HEADER)
    source, emitted = folder / "loops.c", folder / "tuned.c"
    functions = [f"double f{k}{SIGNATURE} {{ {body} return 0; }}\n" for k, body in enumerate(BODIES.values())]
    source.write_text(HEADING + "".join(functions))
    hbltile("emit", source, "--function", "*", f"n={N}", f"m={M}", "none_columns=7", "-o", emitted)
    assert emitted.read_text().count("Tuned by hbltile") >= 8
    return load(source), load(emitted)


def outcome(library, name, n, m):
    rng = np.random.default_rng(1)
    reals, ints = rng.uniform(-1, 1, (2, 300 * 300)), rng.integers(2**24 - 3, 2**24 + 9, (2, 32), dtype=np.int32)
    arrays = [*reals, *ints, np.array([7], dtype=np.int32)]
    routine = library[name]
    routine.restype = ctypes.c_double
    last = routine(n, m, *(ctypes.c_void_p(x.ctypes.data) for x in arrays))
    return np.concatenate([[last], reals.ravel(), ints.ravel()])


@pytest.mark.parametrize("name", BODIES)
def test_the_emitted_function_agrees(libraries, name):
    for sizes in [(N, M), (N, 5), (7, M), (0, M)]:
        wanted, got = (outcome(library, f"f{list(BODIES).index(name)}", *sizes) for library in libraries)
        np.testing.assert_allclose(got, wanted, rtol=1e-12, atol=1e-12, err_msg=str(sizes))


@pytest.mark.parametrize(
    "body",
    [
        "body b[64]; F(i) b[i].x = a[i]; F(i) c[i] = b[i].x;",
        """double u[2][64]; F(i) u[0][i] = a[i];
        for (int t = 0; t < 8; t++) F(i) u[(t + 1) % 2][i] = 2 * u[t % 2][i];
        F(i) c[i] = u[0][i];""",
    ],
)
def test_parts_of_a_local_array_are_no_results(tmp_path, body):
    source = tmp_path / "parts.c"
    source.write_text(f"{HEADING}void f{SIGNATURE} {{ {body} }}")
    got = json.loads(hbltile("bound", source, "n=64", "--cache", "32KiB", "--json"))
    assert got["regions"][0]["levels"][0]["lower_bound_bytes"] == 2 * 64 * 8


def test_a_team_that_shares_its_work_gets_kernels(tmp_path):
    source = tmp_path / "team.c"
    body = """int t, i; double x;\n#pragma omp parallel private(t, x)\n{ for (t = 0; t < 4; t++) {
        \n#pragma omp for\nfor (i = 0; i < n; i++) { x = a[i]; c[i] += x * x; } } }"""
    source.write_text(f"{HEADING}void f{SIGNATURE} {{ {body} }}")
    hbltile("emit", source, "n=64", "-o", tmp_path / "tuned.c")
    assert "Tuned by hbltile" in (tmp_path / "tuned.c").read_text()


def test_an_input_with_two_names_has_no_adjoint(tmp_path):
    source = tmp_path / "names.c"
    source.write_text(f"{HEADING}void f{SIGNATURE} {{ const double *next = a + 1; F(i) c[i] = a[i] * next[i]; }}")
    with pytest.raises(AssertionError, match="'next' may point into 'a'"):
        hbltile("show", source, "n=8", "--of", "c", "--wrt", "a")


def test_a_function_that_calls_itself_is_not_written_out(tmp_path):
    source = tmp_path / "search.c"
    source.write_text("""int find(double *x, int low, int high) { if (low > high) return low; int half = (low + high) / 2;
        if (x[half] > 0) { for (int i = 0; i < 2; i++) half += find(x, low, half - 1); return find(x, low, half - 1); }
        if (x[half] < 0) return find(x, half + 1, high) + find(x, half + 2, high); return find(x, low + 1, high); }
    void f(int n, double *x, int *k) { for (int i = 0; i < n; i++) k[i] = find(x, 0, i); }""")
    assert "'find' are unknown; it cannot be inlined" in hbltile("survey", source, "n=9", "--no-run")
