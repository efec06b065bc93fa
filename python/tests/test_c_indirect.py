"""Loops with indirect subscripts or limits in arrays get threads, unless they turn out to read what they write."""

import ctypes
import json

import numpy as np
import pytest
from test_c_random import hbltile, load

N = 70000
ROWS = "for (int i = 0; i < n; i++)"
BODIES = {
    "rows of a sparse matrix": f"""{ROWS} {{ double s = 0;
        for (int k = start[i]; k < start[i + 1]; k++) s += v[k] * x[column[k]]; y[i] = s; }}""",
    "time steps": f"""for (int t = 0; t < 2; t++) {ROWS} {{ int first = start[i], end = start[i + 1];
        for (int k = first; k < end; k++) y[i] += v[k] * x[column[k]]; }}""",
    "a gather under a test": f"{ROWS} y[i] = column[i] % 2 ? x[column[start[i]]] : v[i];",
    "a search": f"""{ROWS} {{ int k; for (k = start[i]; k < start[i + 1]; k++) if (x[column[k]] > v[i]) break;
        y[i] = k - start[i]; }}""",
    "a histogram": f"{ROWS} y[column[i]] += v[i];",
    "a subscript that the loop has written": f"{ROWS} y[i] = x[(int)y[i]];",
}
SHARED = 4


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    folder = tmp_path_factory.mktemp("indirect")
    source, emitted = folder / "loops.c", folder / "tuned.c"
    parameters = "int n, const int *start, const int *column, const double *v, const double *x, double *y"
    source.write_text("".join(f"void f{k}({parameters}) {{ {x} }}\n" for k, x in enumerate(BODIES.values())))
    hbltile("emit", source, "--function", "*", f"n={N}", "-o", emitted)
    parts = emitted.read_text().split("} else\n#endif")
    assert len(parts) == SHARED + 1
    emitted.write_text("int shared;\n" + "shared = 1; } else\n#endif".join(parts))
    return load(source), load(emitted)


@pytest.mark.parametrize("overlaps", [False, True])
@pytest.mark.parametrize("k", range(len(BODIES)), ids=list(BODIES))
def test_threads_share_the_loop_only_if_its_reads_miss_its_writes(libraries, k, overlaps):
    ran = ctypes.c_int.in_dll(libraries[1], "shared")
    ran.value = 0
    threads = libraries[1].omp_get_max_threads()
    libraries[1].omp_set_num_threads(3)
    results = []
    for library in libraries:
        rng = np.random.default_rng(0)
        start = np.cumsum(rng.integers(0, 4, N + 1), dtype=np.int32)
        column, v, memory = rng.integers(0, N, 3 * N, dtype=np.int32), rng.random(3 * N) / 3, rng.random(2 * N)
        x = memory[N // 2 if overlaps else 0 :]
        library[f"f{k}"](N, *(ctypes.c_void_p(a.ctypes.data) for a in (start, column, v, x, memory[N:])))
        results.append(memory)
    libraries[1].omp_set_num_threads(threads)
    np.testing.assert_array_equal(*results)
    assert ran.value == (k < SHARED and not overlaps)


def test_a_test_that_skips_loops_stays_outside_them(tmp_path):
    source = tmp_path / "dilate.c"
    source.write_text("""void f(int n, const int *in, int *out) { for (int z = 0; z < n; z++) for (int i = 0; i < n; i++)
        if (in[z * n + i] == 1) for (int j = 0; j < n; j++) out[z * n + j] = i ^ j; }""")
    assert json.loads(hbltile("show", source, "n=99", "--json", mode="auto"))["regions"][0]["replaced"] is False
    source.write_text(source.read_text().replace("if (in[z * n + i] == 1)", "{ int on = in[z * n + i]; if (on)") + "}")
    assert json.loads(hbltile("show", source, "n=99", "--json", mode="auto"))["regions"][0]["replaced"] is False
