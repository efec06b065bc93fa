"""An emitted file runs kernels at sizes that it was not tuned for, and gives the original's numbers at all of them."""

import ctypes
import itertools
import mmap
import os
import random
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

TUNED = "n=40 m=36 k=20 ld=48".split()
FOR_N, FOR_M, FOR_K = "for (int i = 0; i < n; i++)", "for (int j = 0; j < m; j++)", "for (int p = 0; p < k; p++)"

# Each has a body, and how many elements of a, b and c it may reach.
LOOPS = {
    "product": (
        f"{FOR_N} {FOR_M} {{ T s = 0; {FOR_K} s += a[i*k + p] * b[p*ld + j]; c[i*ld + j] = 2 * s; }}",
        "n*k, (k-1)*ld + m, (n-1)*ld + m",
    ),
    "triangle": (
        f"{FOR_N} for (int j = 0; j <= i; j++) c[i*ld + j] += a[i*n + j] * b[n - 1 - j];",
        "n*n, n, (n-1)*ld + n",
    ),
    "empty_sums": (f"{FOR_N} for (int j = 2; j < i; j++) c[i - 3] += a[i*ld + j];", "(n-1)*ld + n - 1, 0, n - 3"),
    "time_steps": (
        f"""{FOR_K} {{
            for (int i = 1; i < n - 1; i++) for (int j = 1; j < m - 1; j++) {{
                int at = i*ld + j; b[at] = (c[at - ld] + c[at + ld] + c[at - 1] + c[at + 1]) / 4; }}
            for (int i = 1; i < n - 1; i++) for (int j = 1; j < m - 1; j++) c[i*ld + j] = b[i*ld + j] + p * a[j]; }}""",
        "m - 1, (n-2)*ld + m - 1, (n-1)*ld + m - 1",
    ),
    "borders": (
        "for (size_t i = 0; i < (size_t)n*m; i++) c[i] = (i > 0 ? a[i - 1] : 1) + (i + 1 < (size_t)n*m ? b[i + 1] : 0);",
        "n*m - 1, n*m, n*m",
    ),
    "scalars": (
        f"{FOR_N} {{ T s = 0; {FOR_M} s += a[i*m + j]; T mean = s / m; {FOR_M} c[j*n + i] = a[i*m + j] - mean; }}",
        "n*m, 0, n*m",
    ),
    "long_sum": (f"{FOR_N} {FOR_M} {FOR_K} c[2] += a[(i*m + j)*k + p];", "n*m*k, 0, 3"),
    "rows": (f"T (*x)[ld] = (void *)c; {FOR_N} {FOR_M} x[i][j] *= a[j] + i;", "m, 0, (n-1)*ld + m"),
}


def build(folder, names, element):
    parameters = "int n, int m, int k, int ld, const T *a, T *b, T *c"
    functions = [f"void {x}({parameters})\n{{\n#pragma scop\n{LOOPS[x][0]}\n#pragma endscop\n}}\n" for x in names]
    (folder / "loops.c").write_text(f"#include <stddef.h>\ntypedef {element} T;\n" + "".join(functions))
    command = [Path(os.environ["HBLTILE_BUILD"]) / "hbltile", "emit", "loops.c", *TUNED, "-o", "tuned.c"]
    subprocess.run(command, cwd=folder, check=True, env=os.environ | {"HBLTILE_COMPILE": "always"})

    # Counts the routines that run to their end.
    emitted = (folder / "tuned.c").read_text()
    counted = re.sub(r"if \(memory != room\)", r"routines_run++; \g<0>", emitted)
    (folder / "tuned.c").write_text("int routines_run;\n" + counted)
    for name in "loops", "tuned":
        flags = "-O0 -march=native -fopenmp -Wall -Wextra -Wno-unknown-pragmas -Wno-unused-parameter -Werror"
        subprocess.run(f"cc {flags} -shared -fPIC {name}.c -o {name}.so".split(), cwd=folder, check=True)
    return ctypes.CDLL(str(folder / "loops.so")), ctypes.CDLL(str(folder / "tuned.so"))


def fenced(numbers, at_end):
    """A copy that starts right after an unreadable page, or ends right before one."""
    inside = -(-max(numbers.nbytes, 1) // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, inside + 2 * mmap.PAGESIZE), np.uint8)
    for fence in 0, mmap.PAGESIZE + inside:
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + fence), mmap.PAGESIZE, 0) == 0
    start = mmap.PAGESIZE + (inside - numbers.nbytes) * at_end
    copy = memory[start : start + numbers.nbytes].view(numbers.dtype)
    copy[:] = numbers
    return copy


def results(library, name, sizes, dtype, at_end):
    rng = np.random.default_rng(0)
    lengths = eval(LOOPS[name][1], {}, dict(zip(("n", "m", "k", "ld"), sizes)))
    arrays = [fenced(rng.uniform(-1, 1, max(length, 0)).astype(dtype), at_end) for length in lengths]
    library[name](*sizes, *(ctypes.c_void_p(x.ctypes.data) for x in arrays))
    return np.concatenate(arrays)


@pytest.mark.parametrize(
    "names, element",
    [
        (["product", "triangle", "empty_sums", "rows"], "double"),
        (["time_steps", "borders", "scalars", "long_sum"], "float"),
    ],
)
def test_other_sizes_run_kernels_that_stay_within_the_arrays(tmp_path, names, element):
    original, tuned = build(tmp_path, names, element)
    tuned.omp_set_num_threads(6)
    routines_run = ctypes.c_int.in_dll(tuned, "routines_run")
    dtype, tolerance = (np.float64, 1e-12) if element == "double" else (np.float32, 2e-4)
    rng = random.Random(0)
    drawn = [[rng.choice([4, 5, 9, 17, 33, 70, 131]) for _ in range(3)] for _ in range(8)]

    for name, (n, m, k) in itertools.product(names, [*drawn, (300, 210, 9), (4, 4, 1500)]):
        before = routines_run.value
        for at_end in False, True:
            sizes = n, m, k, max(n, m) + 3 * at_end
            wanted, got = (results(x, name, sizes, dtype, at_end) for x in (original, tuned))
            scale = np.abs(wanted).max()
            np.testing.assert_allclose(got, wanted, rtol=0, atol=tolerance * scale, err_msg=f"{name} {sizes}")
        assert routines_run.value == before + 2, f"{name} {sizes}"

    # Rows that overlap, and loops without passes.
    for name, sizes in itertools.product(names, [(9, 9, 9, 5), (0, 5, 5, 5), (5, 5, 0, 5), (1, 1, 1, 1), (3, 3, 1, 3)]):
        wanted, got = (results(x, name, sizes, dtype, True) for x in (original, tuned))
        np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance, err_msg=f"{name} {sizes}")
