"""What real projects have around their loops: whole structures, functions in other files, and early ways out."""

import ctypes
import json
import subprocess

import numpy as np
import pytest
from test_c_random import hbltile, load

N = 12
HEADER = """typedef struct { double x, y; } point;
typedef struct { point at; double mass; int next; float weight; } body;
typedef struct { int n; double *data; } view;
#define F(i) for (int i = 0; i < n; i++)
"""
HELPERS = """static point sum(point p, point q) { return (point){p.x + q.x, p.y + q.y}; }
static point turned(point p) { point r; r.x = -p.y; r.y = p.x; return r; }
static view row(double *all, int i, int n) { view v = {n, all + i * n}; return v; }
"""
PARAMETERS = "int n, point *p, point *q, body *b, double *a"
REPLACED = {
    "through a local": "F(i) { point t = p[i]; t.x *= 2; q[i] = t; }",
    "a swap": "point t; F(i) { t = p[i]; p[i] = q[n - 1 - i]; q[n - 1 - i] = t; } a[0] = t.y;",
    "passed and returned": "F(i) q[i] = sum(turned(p[i]), q[i]);",
    "nested": "F(i) { body own = b[i]; own.at = turned(own.at); own.weight += 1; b[n + i] = own; }",
    "stepped": "F(i) *q++ = *p++;",
    "lists": "F(i) { body z = {0}; point t = {a[i]}; q[i] = t; p[i] = z.at; }",
    "a view of a row": "F(i) { view v = row(a, i, n); for (int j = 0; j < v.n; j++) v.data[j] += p[j].x; }",
}
LEFT_OR_REPLACED = {
    "named members": "F(i) { point t = {.y = a[i], .x = 1}; q[i] = t; }",
    "a list of its own members": "F(i) p[i] = (point){p[i].y, p[i].x};",
    "its own members by a pointer": "F(i) { point *r = p + i; p[i] = (point){r->y, r->x}; }",
    "its own members, set by a pointer": "F(i) { point *r = p + i; *r = (point){p[i].y, p[i].x}; }",
    "a pointer to one member": "F(i) { double *x = &p[i].x; p[i] = (point){1, *x}; }",
    "a local's own members": "point t = {1, 2}; F(i) { t = (point){t.y, t.x}; q[i] = t; }",
    "a list without inner braces": "F(i) { body z = {a[i], 2, 3}; q[i] = z.at; a[i] = z.mass; }",
    "a member chooses the source": "F(i) b[i].next = n - 1 - i; F(i) { body c = b[i]; c = b[c.next]; q[i] = c.at; }",
}
CASES = REPLACED | LEFT_OR_REPLACED


def outcome(library, name, n, overlaps):
    memory = np.random.default_rng(0).random((4, N * N))
    library[name](n, *(ctypes.c_void_p(memory[k].ctypes.data) for k in (0, 0 if overlaps else 1, 2, 3)))
    return memory


def test_copies_of_structures_are_those_of_their_members(tmp_path):
    source, tuned = tmp_path / "f.c", tmp_path / "tuned.c"
    source.write_text(
        HEADER + HELPERS + "".join(f"void f{k}({PARAMETERS}) {{ {x} }}\n" for k, x in enumerate(CASES.values()))
    )
    hbltile("emit", source, "--function", "*", f"n={N}", "-o", tuned)
    functions = tuned.read_text().split("\nvoid f")[1:]
    assert [name for name, code in zip(REPLACED, functions) if "Tuned by" not in code] == []
    libraries = load(source), load(tuned)
    for k, name in enumerate(CASES):
        for case in [(N, False), (N, True), (5, False)]:
            wanted, got = (outcome(library, f"f{k}", *case) for library in libraries)
            np.testing.assert_allclose(got, wanted, rtol=1e-12, err_msg=name)


LIBRARY = """#include <math.h>
#include "shared.h"
struct hidden { double factor; };
static double calls;
static double half(double x) { return x / 2; }
double length(const double *v, int n) {
    double s = 0;
    F(i) s += half(v[i]) * v[i];
#ifdef PLAIN
    return s;
#endif
    return sqrt(s);
}
double counted(double x) { return x + calls++; }
double scaled(const struct hidden *by, double x) { return by->factor * x; }
double twice(double x) { return 2 * x; }
"""
CALLER = """#include "shared.h"
#define s 3
double half(double x) { return x / 3; }
void f0(PARAMETERS) { F(i) q[i].x = half(length(a + i * n, n)); }
void f1(PARAMETERS) { F(i) a[i] = counted(a[i]); }
void f2(PARAMETERS) { const struct hidden *by = (void *)p; F(i) a[i] = scaled(by, a[i]); }
void f3(PARAMETERS) { F(i) a[i] = twice(a[i]); }
""".replace("PARAMETERS", PARAMETERS)


def test_a_function_of_another_file_is_read_if_it_stands_alone_and_has_no_rival(tmp_path):
    declarations = "struct hidden; double length(const double *, int), counted(double), twice(double);\n"
    files = {
        "shared.h": HEADER + declarations + "double scaled(const struct hidden *, double);\n",
        "f.c": CALLER,
        "library.c": LIBRARY,
        "mock.c": "double twice(double x) { return x; }\n",
    }
    for name, code in files.items():
        (tmp_path / name).write_text(code)
    entries = [{"directory": ".", "file": name, "command": "cc -c"} for name in [*files, "library.c", "absent.c"]]
    (tmp_path / "compile_commands.json").write_text(json.dumps(entries))
    hbltile("emit", tmp_path / "f.c", "--function", "*", f"n={N}", "-o", tmp_path / "tuned.c")
    functions = (tmp_path / "tuned.c").read_text().split("\nvoid f")[1:]
    assert ["Tuned by" in code for code in functions] == [True, False, False, False]

    def built(name, flag):
        made = tmp_path / f"{name}{flag}.so"
        command = ["cc", "-march=native", "-fopenmp", "-shared", "-fPIC", flag, name, "library.c", "-lm", "-o", made]
        subprocess.run(command, cwd=tmp_path, check=True)
        return ctypes.CDLL(str(made))

    for flag in ["-DOTHER", "-DPLAIN"]:
        wanted, got = (outcome(built(name, flag), "f0", N, False) for name in ["f.c", "tuned.c"])
        np.testing.assert_allclose(got, wanted, rtol=1e-12)


# The bytes that every run moves, and those of a run that does not end early.
BOUNDS = {
    "F(i) if (a[i] > 1) return;": (8, 800),
    "F(i) { if (a[i] > 1) break; c[i] = a[i]; }": (8, 1600),
    "F(i) { c[i] = 0; F(j) if (a[i * n + j] > c[n]) return; }": (16, 80808),
    "int i = 0; while (i < n && a[i] < c[i]) i++; *c = i;": (16, 1600),
    "F(i) { if (c[i] > 0) continue; if (a[i] > 1) return; }": (8, 800),
    "F(i) { assert(a[i] > 0); c[i] = a[i]; }": (1600, None),
    "F(i) rows[i] = a + i;": (800, None),
    "F(i) F(j) views[i].data[j] = a[j];": (80800, None),
    "for (int i = 0; i < n / 2; i++) { double t = a[i]; a[i] = a[n - 1 - i]; a[n - 1 - i] = t; }": (1600, None),
    "F(i) F(j) { double t = a[i * n + j]; a[i * n + j] = t; }": (0, None),
    "F(i) for (int k = 0; k < counts[i]; k++) a[k] = 0;": (400, None),
}


@pytest.fixture(scope="module")
def regions(tmp_path_factory):
    source = tmp_path_factory.mktemp("bounds") / "f.c"
    parameters = "int n, double *a, double *c, double **rows, view *views, int *counts"
    functions = "".join(f"void f{k}({parameters}) {{ {x} }}\n" for k, x in enumerate(BOUNDS))
    source.write_text("#include <assert.h>\n" + HEADER + functions)
    answer = json.loads(hbltile("survey", source, "n=100", "--cache", "1MiB", "--no-run", "--json", mode="auto"))
    return {entry["function"]: entry for entry in answer["loops"] if "function" in entry}


@pytest.mark.parametrize("k", range(len(BOUNDS)), ids=list(BOUNDS))
def test_a_loop_that_cannot_be_replaced_is_bounded_by_what_it_surely_does(regions, k):
    level = regions[f"f{k}"]["levels"][0]
    assert (level["lower_bound_bytes"], level.get("all_passes_lower_bound_bytes")) == list(BOUNDS.values())[k]


def test_a_branch_that_may_go_on_is_no_way_out(tmp_path):
    source = tmp_path / "f.c"
    body = "F(i) { if (a[i] > 0) { if (a[i] > 1) continue; return; } c[i] = 0; }"
    source.write_text(f"{HEADER}void f(int n, double *a, double *c) {{ {body} }}\n")
    loops = json.loads(hbltile("survey", source, "n=100", "--no-run", "--json"))["loops"]
    assert loops and all("note" in entry for entry in loops)


@pytest.mark.parametrize(("way_out", "wanted"), [("return", 8), ("break", 1600)])
def test_the_whole_bound_leaves_out_loops_that_a_return_may_skip(tmp_path, way_out, wanted):
    source = tmp_path / "f.c"
    source.write_text(f"{HEADER}void f(int n, double *a) {{ F(i) if (a[i] > 1) {way_out}; F(i) a[i] *= 2; }}\n")
    level = json.loads(hbltile("bound", source, "n=100", "--cache", "1KiB", "--json"))["program"]["levels"][0]
    assert (level["lower_bound_bytes"], level["all_passes_lower_bound_bytes"]) == (wanted, 1600)


@pytest.mark.parametrize(
    ("body", "wanted"),
    [
        ("if (a[0] > 0) return; WORK", 0),
        ("while (more()) { if (a[0] > 0) return; WORK }", 0),
        ("if (more()) { WORK }", 0),
        ("if (n > 9) return; WORK", 0),
        ("{ if (more()) return; } WORK", 0),
        ("if (n <= 0) return; WORK", 1600),
        ("more(); { WORK } if (more()) return;", 1600),
    ],
)
def test_the_whole_bound_has_only_the_loops_that_every_run_reaches(tmp_path, body, wanted):
    source = tmp_path / "f.c"
    source.write_text(
        f"{HEADER}int more(void);\nvoid f(int n, double *a) {{ {body.replace('WORK', 'F(i) a[i] *= 2;')} }}\n"
    )
    level = json.loads(hbltile("bound", source, "n=100", "--cache", "1KiB", "--json"))["program"]["levels"][0]
    assert (level["lower_bound_bytes"], level.get("all_passes_lower_bound_bytes", wanted)) == (wanted, 1600)


def test_run_names_a_result_that_it_cannot_compare(tmp_path):
    source = tmp_path / "f.c"
    source.write_text(
        """#include <math.h>
        void f(int n, double a[n][n], double x[n], double y[n]) {
          for (int t = 0; t < 50; t++) {
            for (int i = 0; i < n; i++) { y[i] = 0; for (int j = 0; j < n; j++) y[i] += a[i][j] * x[j]; }
            for (int i = 0; i < n; i++) x[i] = sin(50 * y[i]);
        } }"""
    )
    printed = hbltile("run", source, "n=200", "--repeat", "1")
    assert "differs, but cannot be compared" in printed and "agree" not in printed


@pytest.mark.parametrize(
    "mark", ["", "__attribute__((weak))", "double g(double) __attribute__((weak));", "#pragma weak g"]
)
def test_a_function_that_the_linker_may_replace_is_not_inlined(tmp_path, mark):
    source = tmp_path / "f.c"
    callee = f"{mark}\ndouble g(double x) {{ return 2 * x; }}"
    source.write_text(f"{HEADER}{callee}\nvoid f(int n, double *a) {{ F(i) a[i] = g(a[i]); }}\n")
    assert ("cannot be inlined" in hbltile("survey", source, "n=100", "--no-run", "--json")) == bool(mark)


def test_a_local_table_that_nothing_uses_has_no_bound(tmp_path):
    source = tmp_path / "f.c"
    source.write_text(f"{HEADER}void f(int n, double *a) {{ double *rows[100]; F(i) rows[i] = a + i; }}\n")
    loops = json.loads(hbltile("survey", source, "n=100", "--no-run", "--json"))["loops"]
    assert loops and all("note" in entry for entry in loops)


def test_every_verb_takes_a_loop_that_has_only_a_bound(tmp_path):
    source = tmp_path / "f.c"
    source.write_text("int f(int n, double *a) { for (int i = 0; i < n; i++) if (a[i] > 1) return i; return -1; }\n")
    for verb in ["bound", "tile"]:
        assert "at least 8 B (800 B if it does not end early)" in hbltile(verb, source, "n=100", "--cache", "1KiB")
    hbltile("sweep", source, "n=100")
    hbltile("report", source, "n=100", "-o", tmp_path / "page.html")
    assert "`return` is not supported" in hbltile("show", source, "n=100")
    assert "not run" in hbltile("run", source, "n=100")
    assert hbltile("emit", source, "n=100") == source.read_text()


def test_a_body_of_many_cheap_statements_gets_no_kernels(tmp_path):
    source = tmp_path / "f.c"
    body = "".join(f"y[i][{k}] = x[i][{k % 5}] / x[i][0] + {k};" for k in range(10))
    source.write_text(f"void f(double x[][5], double y[][10]) {{ for (int i = 0; i < 99999; i++) {{ {body} }} }}\n")
    emitted = hbltile("emit", source, mode="auto")
    assert "omp parallel for" in emitted and "hbl_loops" not in emitted and "hbl_any" not in emitted
