"""Seeded random C on integers of every width: kernels give exactly what the loops do."""

import ctypes
import json
import os
import random

import numpy as np
import pytest
from test_c_random import hbltile, load

SEEDS = int(os.environ.get("HBLTILE_TEST_SEEDS", "1"))
FUNCTIONS, N = 10, 19
# Each array's type, and the limit of its magnitudes. Those of 0 are unsigned and full, and cannot overflow.
ARRAYS = {
    "c": ("signed char", np.int8, 127),
    "b": ("unsigned char", np.uint8, 255),
    "s": ("short", np.int16, 32767),
    "w": ("unsigned short", np.uint16, 65535),
    "k": ("int", np.int32, 2**25),
    "u": ("unsigned", np.uint32, 0),
    "l": ("long", np.int64, 2**25),
    "x": ("float", np.float32, 300),
}


def expression(rng, depth):
    """Its text, and a limit on its magnitude."""
    if not depth:
        name = rng.choice([*"cbbswkul", "i", "real"])
        if name == "real":
            return f"(int){rng.choice(['', 'roundf', 'ceilf', 'truncf'])}(x[j] * 1.5f)", 451
        return ("(i + j)", 2 * N) if name == "i" else (f"{name}[{rng.choice('ij')}]", ARRAYS[name][2])
    (left, one), (right, other) = expression(rng, depth - 1), expression(rng, rng.randrange(depth))
    narrow, _, most = ARRAYS[rng.choice("cbsw")]
    choices = [
        (f"({left} {rng.choice(['/ 7', '/ -4', '% 5', '>> 3', '& 63', '/ (b[j] + 1)'])})", one),
        (f"({narrow})({left})", most + 1),
        (f"({left} {rng.choice(['<', '==', '>='])} {right})", 1),
        (f"(x[i] > 0 ? {left} : {right})", one and other and max(one, other)),
    ]
    for sign, limit in ("+", one + other), ("-", one + other), ("*", one * other):
        if limit < 2**26 and ((one and other) or "l[" not in left + right):
            choices.append((f"({left} {sign} {right})", one and other and limit))
    return rng.choice(choices)


def function(rng, name):
    value, target = expression(rng, rng.choice([1, 2, 2]))[0], rng.choice(list(ARRAYS))
    statement = rng.choice(
        [
            f"out[i * n + j] = {value};",
            f"out[i * n + j] = {value};",
            f"out[i] += {value} % 1000;" if target in "kx" else f"out[i] += {value};",
            f"if ({value} > out[i]) out[i] = {value};",
            "if (x[j] > 1) out[i]++;",
        ]
    )
    inputs = ", ".join(f"const {kind} *{name}" for name, (kind, *_) in ARRAYS.items())
    loops = "for (int i = 0; i < n; i++) for (int j = 0; j < n; j++)"
    return f"void {name}(int n, {ARRAYS[target][0]} *out, {inputs}) {{ {loops} {statement} }}\n", target


def numbers(rng, name, count):
    _, dtype, most = ARRAYS[name]
    low = 0 if np.issubdtype(dtype, np.unsignedinteger) else -most
    values = rng.integers(low, most or 2**32, count)
    values[:3] = low, most or 2**32 - 1, 0
    return (rng.permutation(values) / (2 if name == "x" else 1)).astype(dtype)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_kernels_on_integers_are_exact(tmp_path, seed):
    rng = random.Random(seed)
    functions = [function(rng, f"f{k}") for k in range(FUNCTIONS)]
    source, emitted = tmp_path / "loops.c", tmp_path / "tuned.c"
    source.write_text("#include <math.h>\n" + "".join(text for text, _ in functions))
    hbltile("emit", source, "--function", "*", f"n={N}", "-o", emitted)
    assert emitted.read_text().count("Tuned by hbltile") >= FUNCTIONS // 3

    libraries = load(source), load(emitted)
    inputs = [numbers(np.random.default_rng(k), name, N) for k, name in enumerate(ARRAYS)]
    for k, (text, target) in enumerate(functions):
        results = [numbers(np.random.default_rng(seed), target, N * N) for _ in libraries]
        for library, out in zip(libraries, results):
            library[f"f{k}"](N, *(ctypes.c_void_p(x.ctypes.data) for x in [out, *inputs]))
        np.testing.assert_array_equal(results[1], results[0], err_msg=text)


def test_a_quantized_product_gets_kernels(tmp_path):
    source = tmp_path / "f.c"
    source.write_text("""void f(int n, const unsigned char *a, const signed char *b, int *c) {
        for (int i = 0; i < n; i++) for (int j = 0; j < n; j++) for (int k = 0; k < n; k++)
            c[i * n + j] += a[i * n + k] * b[k * n + j]; }""")
    assert json.loads(hbltile("bound", source, "n=64", "--cache", "32KiB", "--json"))["nests"][0]["tiled"]
