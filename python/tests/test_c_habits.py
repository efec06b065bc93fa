"""The fuzzer of the C front end: each emitted function does what its original does, at any size and with overlaps."""

import ctypes
import json
import os

import numpy as np
import pytest
from c_habits import EXTENT, HEADING, LENGTH, Habits
from test_c_random import hbltile, load

SEEDS = int(os.environ.get("HBLTILE_TEST_SEEDS", "1"))
FUNCTIONS = 6
SIZES = ["n=12", f"m={EXTENT}", "cells_1=12", "i=0", "j=0"]
BODY = np.dtype([("x", "f8"), ("mass", "f4"), ("kind", "i4"), ("v", "f8", 2)])


def tables(planes, is_shuffled):
    """Of `double ***`. The first is what the function gets."""
    rows = planes.ctypes.data + 8 * EXTENT * np.arange(EXTENT * EXTENT, dtype=np.uint64)
    if is_shuffled:
        rows[EXTENT + 1] = rows[2 * EXTENT + 2]
    return rows.ctypes.data + 8 * EXTENT * np.arange(EXTENT, dtype=np.uint64), rows


def outcome(library, name, n, m, overlaps):
    rng = np.random.default_rng(1)
    a, b, c, u, g, h = memory = rng.uniform(-1, 1, (6, 8 * LENGTH))
    k, cells = rng.integers(0, 12, EXTENT, dtype=np.int32), np.array([5, n], dtype=np.int32)
    bodies = np.zeros(2 * EXTENT, BODY)
    for field in BODY.names:
        bodies[field] = rng.uniform(-1, 1, bodies[field].shape) * (9 if field == "kind" else 1)
    table = np.ctypeslib.as_array((ctypes.c_double * 64).in_dll(library, "table"))
    table[:] = rng.uniform(-1, 1, 64)
    tally = np.ctypeslib.as_array((ctypes.c_int * 64).in_dll(library, "tally"))
    tally[:] = 1
    reads, writes = tables(g, False), tables(h, overlaps)

    routine = library[name]
    routine.restype = ctypes.c_double
    arrays = [c[3:] if overlaps else a, b, c, k, cells, bodies, u, reads[0], writes[0]]
    last = routine(n, m, *(ctypes.c_void_p(x.ctypes.data) for x in arrays))
    return np.concatenate([[last], memory.ravel(), table, tally, *(bodies[field].ravel() for field in BODY.names)])


@pytest.mark.parametrize("seed", range(SEEDS))
def test_emitted_functions_agree_with_their_originals(tmp_path, seed):
    habits = Habits(seed)
    functions = [habits.function(f"f{k}") for k in range(FUNCTIONS)]
    source, emitted = tmp_path / "loops.c", tmp_path / "tuned.c"
    source.write_text(HEADING + "".join(functions))
    hbltile("emit", source, "--function", "*", *SIZES, "-o", emitted)
    assert emitted.read_text().count("Tuned by hbltile") >= 1

    original, tuned = load(source), load(emitted)
    for k, text in enumerate(functions):
        for case in [(12, EXTENT, False), (12, EXTENT, True), (7, EXTENT, False), (9, 4, False), (1, 1, False)]:
            wanted, got = outcome(original, f"f{k}", *case), outcome(tuned, f"f{k}", *case)
            assert got[0] == wanted[0], f"{case}\n{text}"
            differ = got != wanted
            np.testing.assert_allclose(got[differ], wanted[differ], rtol=1e-4, atol=1e-5, err_msg=f"{case}\n{text}")


@pytest.mark.parametrize("seed", range(SEEDS))
def test_run_finds_that_the_tuned_loops_agree_with_the_written_ones(tmp_path, seed):
    habits = Habits(1000 + seed)
    source = tmp_path / "loops.c"
    source.write_text(HEADING + "".join(habits.function(f"f{k}") for k in range(FUNCTIONS)))
    regions = json.loads(hbltile("run", source, "--function", "*", *SIZES, "--json"))["regions"]
    assert any(region["replaced"] and region["timed"] for region in regions)
