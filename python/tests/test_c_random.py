"""Seeded random C loops: rewritten they give the same numbers, and their bounds are below what they really move."""

import ctypes
import json
import math
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from c_programs import EXTENT, MAX_N, SCALARS, Generator, function

SEEDS = int(os.environ.get("HBLTILE_TEST_SEEDS", "1"))
FUNCTIONS = 12
SHARED_PLACES = (0, 0, 1, 2, 2, 1)


def hbltile(*arguments, mode="always"):
    command = [Path(os.environ["HBLTILE_BUILD"]) / "hbltile", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"HBLTILE_COMPILE": mode})
    assert done.returncode == 0, done.stderr
    return done.stdout


def write_file(folder, seed, count=FUNCTIONS):
    generator = Generator(seed)
    functions = [generator.nests() for _ in range(count)]
    path = folder / "loops.c"
    path.write_text("#include <math.h>\n" + "".join(function(f"f{k}", x) for k, x in enumerate(functions)))
    return path, functions


def load(source):
    library = source.with_suffix(".so")
    subprocess.run(["cc", "-O0", "-march=native", "-fopenmp", "-shared", "-fPIC", source, "-o", library], check=True)
    return ctypes.CDLL(str(library))


def call(library, name, n, m, places):
    memory = np.random.default_rng(1).uniform(-1, 1, (6, EXTENT * EXTENT))
    routine = library[name]
    routine.restype = ctypes.c_double
    last = routine(n, m, *(ctypes.c_void_p(memory[place].ctypes.data) for place in places))
    return np.append(memory, last)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_emitted_loops_agree_at_every_size_and_with_overlaps(tmp_path, seed):
    source, functions = write_file(tmp_path, seed)
    hbltile("emit", source, f"n={MAX_N}", f"m={EXTENT}", "-o", tmp_path / "tuned.c")
    emitted = (tmp_path / "tuned.c").read_text()
    assert emitted.count("Tuned by hbltile") >= FUNCTIONS // 3
    assert emitted.count("_fits(__extension__") >= FUNCTIONS // 4
    original, tuned = load(source), load(tmp_path / "tuned.c")
    for k, nests in enumerate(functions):
        # The rows of the flat array overlap when m is small.
        apart = [(n, m, range(6)) for n in (MAX_N, 17, 9, 3, 2, 1, 0) for m in (EXTENT, n + 3, n + 1, n, 1)]
        for n, m, places in [*apart, (MAX_N, EXTENT, SHARED_PLACES), (11, EXTENT, SHARED_PLACES)]:
            wanted, got = call(original, f"f{k}", n, m, places), call(tuned, f"f{k}", n, m, places)
            scale = np.abs(wanted[np.isfinite(wanted)]).max()
            case = f"n={n} m={m}\n" + function(f"f{k}", nests)
            np.testing.assert_allclose(got, wanted, rtol=1e-7, atol=1e-9 * scale, err_msg=case)


def moved_elements(trace, capacity):
    """In the order as written, evicting what is needed last. Scalars are free, and so is a value that is never read."""
    steps = [([x for x in reads if x[0] not in SCALARS], write) for reads, write in trace]
    next_read, upcoming = [], {}
    for time, (reads, write) in reversed(list(enumerate(steps))):
        next_read.append({x: upcoming.get(x, (math.inf, True)) for x in [*reads, write]})
        upcoming[write] = math.inf, False
        upcoming.update((x, (time, True)) for x in reads)
    held, dirty, moved = {}, set(), 0
    for (reads, write), later in zip(steps, reversed(next_read)):
        moved += len(set(reads) - held.keys())
        written = {write} if write[0] not in SCALARS else set()
        dirty |= written
        needed = written.union(reads)
        held.update((x, later[x]) for x in needed)
        while len(held) > capacity:
            victim = max(held.keys() - needed, key=lambda x: (held[x][0], x))
            moved += held.pop(victim)[1] and victim in dirty
            dirty.discard(victim)
    return moved + len(dirty)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_bounds_are_below_the_traffic_of_the_loops_as_written(tmp_path, seed):
    source, functions = write_file(tmp_path, seed)
    sizes, capacities = {"n": 14, "m": EXTENT}, (8, 40, 4000)
    cache = ",".join(f"{8 * x}" for x in capacities)
    answer = json.loads(hbltile("bound", source, *(f"{x}={n}" for x, n in sizes.items()), "--cache", cache, "--json"))
    assert len(answer["regions"]) == FUNCTIONS
    for region, nests in zip(answer["regions"], functions):
        trace = [step for nest in nests for step in nest.trace(sizes)]
        for level, capacity in zip(region.get("levels", []), capacities):
            assert level["lower_bound_bytes"] <= 8 * moved_elements(trace, capacity), function("f", nests)
        if region["levels"]:  # where all fits, the bound is exact
            assert region["levels"][-1]["lower_bound_bytes"] == 8 * moved_elements(trace, capacities[-1])
