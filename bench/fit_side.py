"""One library's side of a case of benchmark/fits.py, as a line of JSON. Every fit is computed here, from the factors.

python fit_side.py METHOD MODEL FILE RANK [FIT]
"""

import json
import math
import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from statistics import median
from types import SimpleNamespace
from typing import Any

import numpy as np

OBSERVED_SHARE = 0.3
LEAST_RATE = 1e-100  # pyttb's default is above the rates of the sparsest tensors, where it then fits nothing
LONGEST_RUN_SECONDS = 2.0
GROWTH, SETTLED = 1.5, 1e-5  # of a peer's sweeps from run to run; the gain in fit at which its runs end
MOST_SWEEPS, MOST_STARTS, ROUNDS = 300, 20, 3

Model = tuple[Any, list[Any]]  # the weights or the core, and the factors


@dataclass
class Problem:
    model: str
    rank: int
    coordinates: Any
    values: Any

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(int(last) + 1 for last in self.coordinates.max(axis=0))

    @cached_property
    def mask(self) -> Any:
        return np.random.default_rng(0).random(self.shape) < OBSERVED_SHARE if self.model == "masked" else None

    @cached_property
    def dense(self) -> Any:
        x = np.zeros(self.shape)
        x[tuple(self.coordinates.T)] = self.values
        return x if self.mask is None else x * self.mask

    def fit(self, model: Model) -> float:
        weights, factors = model
        if self.model != "poisson":
            letters = "a,ia,ja,ka" if self.model != "tucker" else "abc,ia,jb,kc"
            errors = np.einsum(f"{letters}->ijk", weights, *factors, optimize=True) - self.dense
            return float(
                1 - np.linalg.norm(errors if self.mask is None else errors[self.mask]) / np.linalg.norm(self.dense)
            )

        x = self.values
        rates = math.prod(factor[along] for factor, along in zip(factors, self.coordinates.T)) @ weights
        total = math.prod(factor.sum(axis=0) for factor in factors) @ weights
        deviance = x @ np.log(x / np.maximum(rates, sys.float_info.min)) - x.sum() + total
        return 1 - math.sqrt(deviance / (x @ np.log(x * math.prod(self.shape) / x.sum())))


def tensorly_method(name: str, p: Problem) -> Callable[[int], Model]:
    from tensorly import decomposition

    function, options = {
        "als": (decomposition.parafac, {"mask": p.mask, "init": "random"}),
        "hals": (decomposition.non_negative_parafac_hals, {}),
        "multiplicative": (decomposition.non_negative_parafac, {"init": "random"}),
        "hooi": (decomposition.tucker, {}),
    }[name]
    x, rank = p.dense, [p.rank] * len(p.shape) if p.model == "tucker" else p.rank

    def run(sweeps: int) -> Model:
        first, factors = function(x, rank, n_iter_max=sweeps, tol=0, random_state=0, **options)
        return first, factors

    return run


def pyttb_method(name: str, p: Problem) -> Callable[[int], Model]:
    import pyttb
    from pyttb.gcp import handles, optimizers

    is_sparse = name in ("multiplicative", "newton")
    x = pyttb.sptensor(p.coordinates, p.values[:, None], p.shape) if is_sparse else pyttb.tensor(p.dense)
    mask = None if p.mask is None else pyttb.tensor(p.mask.astype(float))
    loss = (
        (handles.poisson, handles.poisson_grad) if p.model == "poisson" else (handles.gaussian, handles.gaussian_grad)
    )

    def run(sweeps: int) -> Model:
        np.random.seed(0)  # noqa: NPY002, which pyttb draws from
        if name == "hooi":
            found = pyttb.tucker_als(x, [p.rank] * len(p.shape), stoptol=0, maxiters=sweeps, printitn=0)[0]
            return found.core.data, found.factor_matrices
        if is_sparse:
            algorithm = "mu" if name == "multiplicative" else "pdnr"
            found = pyttb.cp_apr(x, p.rank, algorithm, maxiters=sweeps, epsDivZero=LEAST_RATE, printitn=0)[0]
        else:
            objective = (*loss, -np.inf if p.model == "masked" else 0)
            found = pyttb.gcp_opt(x, p.rank, objective, optimizers.LBFGSB(maxiter=sweeps), mask=mask, printitn=0)[0]
        return found.weights, found.factor_matrices

    return run


def ladder(p: Problem, run: Callable[[int], Model]) -> list[tuple[float, float]]:
    """The fit and the seconds of longer and longer runs from one start."""
    runs: list[tuple[float, float]] = []
    sweeps = 1
    while not runs or (
        runs[-1][1] < LONGEST_RUN_SECONDS and (len(runs) < 2 or abs(runs[-1][0] - runs[-2][0]) > SETTLED)
    ):
        start = time.perf_counter()
        model = run(sweeps)
        seconds = time.perf_counter() - start
        runs.append((p.fit(model), seconds))
        sweeps = math.ceil(GROWTH * sweeps)
    return runs


def ours(p: Problem, target: float) -> dict[str, float]:
    """The time of whole calls. A start that falls short is paid for, and the next seed follows it."""
    import hbltile

    x = SimpleNamespace(shape=p.shape, coords=tuple(p.coordinates.T), data=p.values, nnz=p.values.size)

    def call(seed: int, goal: float) -> Model:
        options: dict[str, Any] = {"seed": seed, "sweeps": MOST_SWEEPS, "progress": lambda sweep, fit: fit >= goal}
        if p.model == "tucker":
            tucker = hbltile.tucker(x, [p.rank] * len(p.shape), **options)
            return tucker.core, tucker.factors
        options["loss"] = "poisson" if p.model == "poisson" else "squares"
        options["nonnegative"] = p.model == "nonnegative"
        found = hbltile.cp(x if p.mask is None else p.dense, p.rank, mask=p.mask, **options)
        return found.weights, found.factors

    result = {"first_fit": p.fit(call(0, math.inf)), "seconds": 0.0}
    for seed in range(MOST_STARTS):
        turns = []
        for _ in range(ROUNDS):
            start = time.perf_counter()
            model = call(seed, target)
            turns.append(time.perf_counter() - start)
        result |= {"fit": p.fit(model), "seconds": result["seconds"] + median(turns), "starts": seed + 1}
        if result["fit"] >= target:
            break
    return result


def main(method: str, model: str, path: str, rank: str, target: str = "") -> None:
    warnings.simplefilter("ignore")
    lines = np.loadtxt(path)
    p = Problem(model, int(rank), lines[:, :-1].astype(np.int64) - 1, lines[:, -1])
    library, _, name = method.partition("-")
    if library == "hbltile":
        print(json.dumps(ours(p, float(target))))
    else:
        print(json.dumps(ladder(p, (tensorly_method if library == "tensorly" else pyttb_method)(name, p))))


if __name__ == "__main__":
    main(*sys.argv[1:])
