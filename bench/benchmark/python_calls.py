"""What a call of the Python package costs on small arrays. It runs in the peers' Python, and prints the seconds."""

import sys
import time
import timeit
from collections.abc import Callable
from typing import Any

import hbltile
import numpy as np

CALLS_IN_A_TURN, TURNS = 200, 25
GRADIENT = "y[i] = A[i,j]*x[j]; loss = y[i]^2; g = grad(loss, x)"


def case(name: str) -> tuple[Callable[[], Any], Any]:
    """The call, and its right answer."""
    random = np.random.default_rng(0).random
    if name == "gradient":
        a, x, step = random((8, 8)), random(8), hbltile.compile(GRADIENT)
        return lambda: step(A=a, x=x)["g"], 2 * a.T @ a @ x
    arguments = {
        "matmul": ("ik,kj->ij", random((8, 8)), random((8, 8))),
        "views": ("ik,kj", random((16, 16)).T, random((32, 16))[::2]),
        "batch": ("...ij,...j", random((4, 8, 8)), random(8)),
        "chain": ("ij,jk,kl", random((8, 8)), random((8, 8)), random((8, 8))),
    }[name]
    return lambda: hbltile.einsum(*arguments), np.einsum(*arguments)


def main() -> None:
    which, name = sys.argv[1:]
    call, expected = case(name)
    start = time.perf_counter()
    result = call()
    first = time.perf_counter() - start
    if not np.allclose(result, expected):
        raise SystemExit("the result is wrong")
    print(
        first if which == "first" else min(timeit.repeat(call, number=CALLS_IN_A_TURN, repeat=TURNS)) / CALLS_IN_A_TURN
    )


if __name__ == "__main__":
    main()
