"""The product of benchmark/mpi.py from Python, on the ranks of mpirun. It prints the least seconds of a whole call.

python spread_side.py FOLDER
"""

import sys
import time

import hbltile
import hbltile.mpi

RUNS = 2


def main(folder: str) -> None:
    a, b = (hbltile.mpi.load(f"{folder}/{name}.npy") for name in "AB")
    product, seconds = hbltile.einsum("ik,kj->ij", a, b), []
    for _ in range(RUNS):
        start = time.perf_counter()
        product = hbltile.einsum("ik,kj->ij", a, b)
        seconds.append(time.perf_counter() - start)
    product.save(f"{folder}/C.npy")
    if a.comm.rank == 0:
        print(min(seconds))


if __name__ == "__main__":
    main(*sys.argv[1:])
