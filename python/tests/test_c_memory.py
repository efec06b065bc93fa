"""Emitted C stores only where the original does, and loads only what must exist.

The compiler's address sanitizer is asked to call a function for each access, and the test supplies those functions."""

import ctypes
import json
import subprocess

import numpy as np
import pytest
from c_programs import EXTENT, MAX_N, PARAMETERS
from test_c_random import SEEDS, hbltile, write_file

AREA = EXTENT * EXTENT
RECORDER = f"""#include <string.h>
double memory[6][{AREA}];
char loaded[6 * {AREA}], stored[6 * {AREA}];
static void mark(char *marks, const void *at, size_t bytes) {{
    for (size_t e = (size_t)at - (size_t)memory; bytes && e < sizeof memory; e++, bytes--) marks[e / 8] = 1;
}}
#define HOOK(kind, marks, n) void __asan_##kind##n##_noabort(void *at) {{ mark(marks, at, n); }}
#define HOOKS(kind, marks) HOOK(kind, marks, 1) HOOK(kind, marks, 2) HOOK(kind, marks, 4) HOOK(kind, marks, 8) \\
    HOOK(kind, marks, 16) void __asan_##kind##N_noabort(void *at, size_t n) {{ mark(marks, at, n); }}
HOOKS(load, loaded) HOOKS(store, stored)
void *__wrap_memcpy(char *to, const char *from, size_t n) {{
    mark(stored, to, n), mark(loaded, from, n);
    return memmove(to, from, n);
}}
"""
RECORDING = "-fsanitize=kernel-address --param asan-instrumentation-with-call-threshold=0 --param asan-globals=0 --param asan-stack=0"
TILED = [
    "F(i) for (int j = 0; j < n - 1; j++) f[i * m + j] = f[i * m + j + 1] + x[j];",
    "F(i) for (int j = 0; j <= i; j++) A[i][j] = A[j][i] * 2;",
    "F(i) F(j) for (int k = i; k <= j; k++) C[i][j] += A[i][k] * B[k][j];",
    "for (int i = 0; i < 3; i++) F(j) F(k) y[2 * i + 1] += A[j][k] * x[i];",
    "F(i) F(j) if (A[i][j] > y[2 * j]) y[2 * j] = A[i][j];",
    "F(i) if (y[i] < 0) y[i] = exp(y[i]) - 1;",
    "F(i) if (x[i] > 0) y[i] += 1; else y[i] -= x[i];",
    "F(i) { y[i] = 0; F(j) if (A[i][j] > 0) y[i] += A[i][j]; }",
]
KEPT = [
    "F(i) if (x[i] > 0) y[i] = 0;",
    "F(i) if (y[i] < 0) y[i] = 0;",
    "F(i) y[i] = x[i] > 2 ? f[i] : 0;",
]


def recorded(source, threads):
    """A function that gives the elements that a call loads and stores, and the memory that it leaves."""
    (recorder := source.with_name("recorder.c")).write_text(RECORDER)
    code, library = source.with_suffix(".o"), source.with_suffix(".so")
    subprocess.run(["cc", "-c", "-w", "-fopenmp", "-fPIC", *RECORDING.split(), source, "-o", code], check=True)
    subprocess.run(
        ["cc", "-fopenmp", "-shared", "-fPIC", "-Wl,--wrap=memcpy", code, recorder, "-o", library], check=True
    )
    loaded = ctypes.CDLL(str(library))
    memory = np.ctypeslib.as_array((ctypes.c_double * (6 * AREA)).in_dll(loaded, "memory")).reshape(6, AREA)
    marks = [np.ctypeslib.as_array((ctypes.c_bool * (6 * AREA)).in_dll(loaded, x)) for x in ("loaded", "stored")]

    def call(name):
        memory[:], marks[0][:], marks[1][:] = np.random.default_rng(1).uniform(-1, 1, memory.shape), False, False
        openmp = ctypes.CDLL("libgomp.so.1")
        before = openmp.omp_get_max_threads()
        openmp.omp_set_num_threads(threads)
        loaded[name](MAX_N, EXTENT, *(ctypes.c_void_p(x.ctypes.data) for x in memory))
        openmp.omp_set_num_threads(before)
        return *(x.reshape(6, AREA).copy() for x in marks), memory.copy()

    return call


def compare(source, descriptions):
    hbltile("emit", source, f"n={MAX_N}", f"m={EXTENT}", "-o", source.with_name("tuned.c"))
    original, tuned = recorded(source, 1), recorded(source.with_name("tuned.c"), 4)
    for k, description in enumerate(descriptions):
        (reads, writes, wanted), (loads, stores, got) = original(f"f{k}"), tuned(f"f{k}")
        assert not (stores & ~writes).any(), description
        np.testing.assert_allclose(got, wanted, rtol=1e-7, atol=1e-9 * np.abs(wanted).max(), err_msg=description)

        # A pointer to rows vouches for all of the last one that is reached.
        reached = reads | writes
        reached[:3] = reached[:3].reshape(3, EXTENT, EXTENT).any(axis=2).repeat(EXTENT, axis=1)
        exists = np.logical_or.accumulate(reached[:, ::-1], axis=1)[:, ::-1]
        assert not (loads & ~exists).any(), description


pytestmark = pytest.mark.skipif(b"clang" in subprocess.check_output(["cc", "--version"]), reason="the flags are gcc's")


def test_partial_and_conditional_writes(tmp_path):
    source, bodies = tmp_path / "f.c", TILED + KEPT
    source.write_text(
        "#include <math.h>\n#define F(i) for (int i = 0; i < n; i++)\n"
        + "".join(f"void f{k}({PARAMETERS}) {{\n#pragma scop\n{x}\n#pragma endscop\n}}\n" for k, x in enumerate(bodies))
    )
    regions = json.loads(hbltile("show", source, f"n={MAX_N}", f"m={EXTENT}", "--json"))["regions"]
    assert [body for body, region in zip(bodies, regions) if region["replaced"]] == TILED
    compare(source, bodies)


@pytest.mark.parametrize("seed", range(100, 100 + SEEDS // 2))
def test_random_loops(tmp_path, seed):
    source, functions = write_file(tmp_path, seed, 4)
    compare(source, ["\n".join(map(str, nests)) for nests in functions])
