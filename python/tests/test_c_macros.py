"""An emitted file does what the original does under any macros, and is fast under those that it was made for."""

import ctypes
import os
import subprocess
import sys

import numpy as np
import pytest
from test_c_random import hbltile

HEADER = """#ifndef HEADER_H
#define HEADER_H
#ifndef SCALE
#define SCALE(x) \\
(2 * (x))
#endif
#ifdef NARROW
typedef float step;
#else
typedef double step;
#endif
#ifndef SHIFT
#define SHIFT 1
#endif
static inline double shifted(double x) { return x + SHIFT; }
#undef SHIFT
static inline double bent(double x) {
#if LEVEL > 1
    return x * x;
#else
    return x;
#endif
}
#endif
"""
BODIES = {
    "openmp": "\n#ifdef _OPENMP\nc[i] = 2 * a[i];\n#else\nc[i] = 3;\n#endif\n",
    "compiler": "\n#if __GNUC__ >= 5 && __GNUC_MINOR__ < 99 && !defined __clang__\nc[i] = 2 * a[i];\n#else\nc[i] = 3;\n#endif\n",
    "absent": "c[i] = a[i];\n#ifdef EXTRA\nc[i] += 1;\n#endif\n",
    "declared": "c[i] = 1;\n#ifndef BARE\nc[i] += weight;\n#endif\n",
    "function_like": "c[i] = SCALE(a[i]);",
    "typed": "c[i] = (step)a[i] + sizeof(step);",
    "undefined_later": "c[i] = shifted(a[i]);",
    "helper": "c[i] = bent(a[i]);",
    "renamed": "c[i] = fabs(a[i]);",
    "pasted": "c[i] = JOIN(RATE, 1) * a[i];",
    "pragma": "c[i] = a[i];\n#ifdef UNROLL\n#pragma GCC unroll 2\n#endif\nfor (int j = 0; j < 2; j++) c[i] += a[j];",
}
SOURCE = """#include <math.h>
#include "header.h"
#ifdef _OPENMP
#include <omp.h>
#endif
#ifndef BARE
double weight = 4;
#endif
#ifndef RATE1
#define RATE1 0.5
#endif
#define JOIN(x, y) x##y
""" + "".join(
    f"void {name}(const double *a, double *c) {{\n#pragma scop\nfor (int i = 0; i < 16; i++) {{ {body} }}\n#pragma endscop\n}}\n"
    for name, body in BODIES.items()
)
OTHER_FLAGS = (
    "-D__GNUC_MINOR__=99 -DEXTRA -DBARE -DSCALE(x)=-x -DNARROW -DSHIFT=5 -DLEVEL=2 -Dfabs=cbrt -DRATE1=3 -DUNROLL"
)


def outcomes(source, flags):
    """For each function, its result and the number of routines that it calls."""
    library = source.with_suffix(f".{len(flags)}.so")
    subprocess.run(["cc", "-w", "-march=native", "-shared", "-fPIC", *flags, source, "-lm", "-o", library], check=True)
    loaded, found = ctypes.CDLL(str(library)), {}
    calls = ctypes.c_int.in_dll(loaded, "calls")
    for name in BODIES:
        a, c, calls.value = np.linspace(-1, 2, 16) / 7, np.zeros(16), 0
        loaded[name](ctypes.c_void_p(a.ctypes.data), ctypes.c_void_p(c.ctypes.data))
        found[name] = c, calls.value
    return found


@pytest.mark.skipif(
    b"clang" in subprocess.check_output(["cc", "--version"]), reason="it poses as another version of gcc"
)
def test_a_replacement_runs_only_under_the_macros_that_it_relies_on(tmp_path):
    source, tuned = tmp_path / "f.c", tmp_path / "tuned.c"
    (tmp_path / "header.h").write_text(HEADER)
    source.write_text("int calls;\n" + SOURCE)
    tuned.write_text(hbltile("emit", source).replace("if (hbl_loops", "if (calls++, hbl_loops"))
    for flags, replaced in [(["-fopenmp"], set(BODIES)), (OTHER_FLAGS.split(), {"pragma"})]:
        wanted, got = outcomes(source, flags), outcomes(tuned, flags)
        assert {name for name in BODIES if got[name][1]} == replaced
        for name in BODIES:
            np.testing.assert_allclose(got[name][0], wanted[name][0], atol=1e-14, rtol=0, err_msg=name)


def test_kernels_keep_their_rounding_under_fast_math(tmp_path):
    source, program = tmp_path / "f.c", tmp_path / "f"
    source.write_text("""#include <math.h>
        void f(double *a) { for (int i = 0; i < 64; i++) a[i] = exp(i * 0.1) + sin(i * 0.1); }
        int main(void) { double a[64]; f(a); return fabs(a[33] - exp(3.3) - sin(3.3)) > 1e-12; }""")
    source.write_text(hbltile("emit", source))
    subprocess.run(["cc", "-O1", "-ffast-math", "-march=native", source, "-lm", "-o", program], check=True)
    assert subprocess.run([program]).returncode == 0


def test_reading_c_leaves_the_signal_handlers_and_the_environment():
    script = """if True:
        import ctypes, os, signal, sys
        libc, library = ctypes.CDLL(None), ctypes.CDLL(sys.argv[1])

        def state():
            actions = [(ctypes.c_void_p * 32)() for _ in range(signal.SIGRTMIN)]
            for number, action in enumerate(actions):
                libc.sigaction(number, None, action)
            environment = ctypes.POINTER(ctypes.c_char_p).in_dll(libc, "environ")
            return [action[0] for action in actions], environment[: len(os.environ) + 1]

        before, options, program = state(), ctypes.c_void_p(), ctypes.c_void_p()
        text = b"void f(double *a) { for (int i = 0; i < 9; i++) a[i] = __GNUC__; }"
        assert library.hbltile_options_new(ctypes.byref(options), None) == 0
        assert library.hbltile_options_set(options, b"c-file", b"f.c", None) == 0
        assert library.hbltile_program_parse(ctypes.byref(program), text, ctypes.c_size_t(len(text)), options, None) == 0
        assert state() == before
    """
    subprocess.run([sys.executable, "-c", script, f"{os.environ['HBLTILE_BUILD']}/libhbltile.so"], check=True)
