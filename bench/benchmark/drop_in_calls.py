"""Scripts that call an einsum, ours or a peer's. Each runs in a process of its own, and prints its seconds and a number
that both sides must agree on."""

import itertools
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import opt_einsum

NEW_SHAPES = 20
WARM_SECONDS, MIN_CALLS = 0.3, 3
Einsum = Callable[..., Any]
rng = np.random.default_rng(0)


def random(shape: Any, is_complex: bool = False) -> Any:
    return rng.random(shape) + 1j * rng.random(shape) if is_complex else rng.random(shape)


def timed(call: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def call_of(side: str, text: str, operands: list[Any]) -> Callable[[], Any]:
    """NumPy's best path is found beforehand."""
    if side == "ours":
        return partial(__import__("hbltile").einsum, text, *operands)
    path: Any = side == "path" and np.einsum_path(text, *operands, optimize=("optimal", 2**40))[0]
    return partial(np.einsum, text, *operands, optimize=path)


def single(side: str, mode: str, text: str, sizes: str) -> tuple[float, float]:
    """`sizes` has an extent for each letter, in alphabetical order. New shapes add to the first two."""
    letters = sorted(set(filter(str.isalpha, text)))
    seconds = check = 0.0
    for number in range(NEW_SHAPES if mode == "new" else 1):
        extents = dict(zip(letters, map(int, sizes.split(","))))
        extents[letters[0]] += number % 5
        extents[letters[1]] += number // 5
        operands = [
            random([extents[x] for x in term], mode == "complex") for term in text.partition("->")[0].split(",")
        ]

        call = call_of(side, text, operands)
        times: list[float] = []
        first, result = timed(call)
        while mode != "new" and (len(times) < MIN_CALLS or sum(times) < WARM_SECONDS):
            times += [timed(call)[0] for _ in range(len(times) + 1)]
        seconds += min(times, default=first)
        check += abs(result).sum()
    return seconds, check


def lowest_vector(apply: Callable[[Any], Any], start: Any, steps: int = 6) -> tuple[float, Any]:
    """Of the Krylov space of `start`."""
    basis = [start / np.linalg.norm(start)]
    images: list[Any] = []
    while len(images) < len(basis):
        images.append(apply(basis[-1]))
        rest = images[-1]
        for vector in basis * 2:
            rest = rest - np.vdot(vector, rest) * vector
        if len(basis) < steps and np.linalg.norm(rest) > 1e-8:
            basis.append(rest / np.linalg.norm(rest))
    values, vectors = np.linalg.eigh([[np.vdot(x, y) for y in images] for x in basis])
    return values[0], sum(weight * vector for weight, vector in zip(vectors[:, 0], basis))


def dmrg(einsum: Einsum, sites: int, max_bond: int, passes: int = 8) -> float:
    """Two-site sweeps on a Heisenberg chain. Each pass goes from left to right, and then the chain is mirrored."""
    up, z, one = np.array([[0.0, 1], [0, 0]]), np.diag([0.5, -0.5]), np.eye(2)
    w = np.zeros((5, 5, 2, 2))
    w[:, 0], w[4, 1:] = [one, up, up.T, z, 0 * one], [up.T / 2, up / 2, z, one]
    state = [np.eye(2)[site % 2].reshape(1, 2, 1) for site in range(sites)]
    ends = [np.eye(5)[k].reshape(1, 5, 1) for k in (4, 0)]

    def grown(environment: Any, tensor: Any, operator: Any) -> Any:
        return einsum("aub,apc,uvpq,bqd->cvd", environment, tensor, operator, tensor)

    others = [ends[1]]  # the environments from the far end
    for tensor in state[:1:-1]:
        others.append(grown(others[-1], tensor.T, w.swapaxes(0, 1)))
    for _ in range(passes):
        own = [ends[0]]
        for site in range(sites - 1):
            apply = partial(einsum, "aub,uvpq,vwrs,cwd,bqsd->aprc", own[-1], w, w, others.pop())
            energy, pair = lowest_vector(apply, einsum("apb,bqc->apqc", state[site], state[site + 1]))
            u, values, v = np.linalg.svd(pair.reshape(2 * len(pair), -1), full_matrices=False)
            bond = min(max_bond, int((values > 1e-9).sum()))
            state[site], state[site + 1] = (
                u[:, :bond].reshape(-1, 2, bond),
                (values[:, None] * v)[:bond].reshape(bond, 2, -1),
            )
            if site < sites - 2:
                own.append(grown(own[-1], state[site], w))
        state, w, ends, others = [tensor.T for tensor in state[::-1]], w.swapaxes(0, 1), ends[::-1], own
    return energy


def circuit(einsum: Einsum, qubits: int, depth: int) -> float:
    """The whole state after layers of random gates on neighbours, as one network."""
    wires, fresh = list(range(qubits)), itertools.count(qubits)
    arguments: list[Any] = [x for wire in wires for x in (np.array([1, 0j]), [wire])]
    for layer in range(depth):
        for first in range(layer % 2, qubits - 1, 2):
            before, wires[first : first + 2] = wires[first : first + 2], [next(fresh), next(fresh)]
            arguments += [np.linalg.qr(random((4, 4), True))[0].reshape(2, 2, 2, 2), before + wires[first : first + 2]]
    return float(abs(einsum(*arguments, wires)[(1,) * (qubits - 4)]).sum())


def ccsd(is_ours: bool, basis: str) -> tuple[float, float]:
    if is_ours:
        __import__("hbltile.pyscf").pyscf.install()
    from pyscf import cc, gto, scf

    water = gto.M(atom="O 0 0 0; H 0 0.757 0.587; H 0 -0.757 0.587", basis=basis, verbose=0)
    reference = scf.RHF(water).run()
    return timed(lambda: cc.CCSD(reference).run().e_corr)


def main() -> None:
    side, mode, *arguments = sys.argv[1:]
    ours = __import__("hbltile").einsum if side == "ours" else None
    if mode == "ccsd":
        print(*ccsd(side == "ours", *arguments))
    elif mode in ("dmrg", "circuit"):
        einsum = ours or partial(opt_einsum.contract, optimize=side)
        scripts: dict[str, Callable[..., float]] = {"dmrg": dmrg, "circuit": circuit}
        print(*timed(lambda: scripts[mode](einsum, *map(int, arguments))))
    else:
        print(*single(side, mode, *arguments))


if __name__ == "__main__":
    main()
