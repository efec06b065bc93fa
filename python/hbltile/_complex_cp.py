"""The CP decomposition of a complex tensor, by alternating least squares on `einsum`."""

import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._einsum import einsum
from ._errors import Error
from ._sparse import Sparse

Array = NDArray[Any]
COMPONENT = "r"  # the label beside the modes' numbers
SMALLEST_NORM, LARGEST_NORM = 1e-100, 1e100


def _contracted(tensor: Any, labels: list[Any], factors: list[Array], modes: list[int]) -> Array:
    """With the conjugate factors of all its modes but these."""
    others = [
        x for mode in labels if mode not in [*modes, COMPONENT] for x in (factors[mode].conj(), [mode, COMPONENT])
    ]
    result = einsum(tensor, labels, *others, [*modes, COMPONENT])
    return np.asarray(result.toarray() if hasattr(result, "toarray") else result)


def _right_sides(tensor: Any, labels: list[Any], factors: list[Array]) -> Iterator[Array]:
    """Each mode's in turn, from the factors as they are by then. The modes of a dense tensor are halved again and
    again, so that a sweep reads it only twice."""
    modes = [label for label in labels if label != COMPONENT]
    if len(modes) == 1:
        yield tensor
        return
    middle = len(modes) // 2
    for part in [[mode] for mode in modes] if isinstance(tensor, Sparse) else [modes[:middle], modes[middle:]]:
        yield from _right_sides(_contracted(tensor, labels, factors, part), [*part, COMPONENT], factors)


def _normalized(factor: Array) -> tuple[Array, Array]:
    lengths = np.linalg.norm(factor, axis=0)
    return factor / np.where(lengths > 0, lengths, 1), lengths


def _start(shape: Sequence[int], rank: int, given: Sequence[Array | None], seed: int) -> list[Array]:
    rng = np.random.default_rng(seed)
    drawn = [rng.standard_normal((extent, 2 * rank)).view(np.complex128) for extent in shape]
    factors = [_normalized(own if start is None else start)[0] for own, start in zip(drawn, given)]
    if not all(np.isfinite(factor).all() for factor in factors):
        raise Error("init has an element that is not finite")
    return factors


def decompose(
    tensor: Array | Sparse,
    norm: float,
    start: Sequence[Array | None],
    progress: Callable[[int, float], object] | None,
    rank: int,
    sweeps: int = 50,
    tol: float = 1e-5,
    ridge: float = 0,
    seed: int = 0,
) -> dict[str, Any]:
    """The fields of a Decomposition."""
    if len(tensor.shape) < 2:
        raise Error("a tensor has at least 2 modes")
    if not SMALLEST_NORM <= norm <= LARGEST_NORM:
        raise Error(f"the tensor's norm is {norm:g}, but must be from {SMALLEST_NORM:g} to {LARGEST_NORM:g}")

    factors, modes = _start(tensor.shape, rank, start, seed), list(range(len(tensor.shape)))
    grams = [factor.T @ factor.conj() for factor in factors]
    weights, fits, converged, began = np.ones(rank), list[float](), False, time.perf_counter()
    while len(fits) < sweeps and not converged:
        for mode, right in enumerate(_right_sides(tensor, modes, factors)):
            others = np.prod(grams[:mode] + grams[mode + 1 :], axis=0)
            scaled = right @ np.linalg.pinv(others + ridge * np.eye(rank), hermitian=True)
            factors[mode], weights = _normalized(scaled)
            grams[mode] = factors[mode].T @ factors[mode].conj()

        # |tensor - model|^2, from the last mode's inner products.
        squares = norm**2 - 2 * np.vdot(scaled, right).real + (weights @ (others * grams[-1]) @ weights).real
        fits.append(float(1 - np.sqrt(max(squares, 0)) / norm))
        converged = len(fits) > 1 and abs(fits[-1] - fits[-2]) < tol
        if progress and progress(len(fits), fits[-1]):
            break

    seconds = (time.perf_counter() - began) / max(len(fits), 1)
    return {
        "factors": factors,
        "weights": weights,
        "fit": fits[-1] if fits else 0.0,
        "fits": fits,
        "sweeps": len(fits),
        "converged": converged,
        "seconds_per_sweep": seconds,
        "shape": list(tensor.shape),
        "notices": [],
    }
