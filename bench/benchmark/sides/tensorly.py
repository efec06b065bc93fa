"""One sweep of TensorLy's `parafac`, without its set-up and its test for convergence."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorly
from tensorly.tenalg import unfolding_dot_khatri_rao

from ..programs import AlsSweep, Program
from .numpy import ArraySide


class Library(ArraySide):
    def version(self) -> str:
        return f"{tensorly.__version__}, on NumPy {super().version()}"

    def computation(self, work: Program, given: dict[str, Any], method: str) -> Callable[[], Sequence[Any]]:
        assert isinstance(work, AlsSweep)

        def sweep() -> list[Any]:
            factors = [given[name] for name in work.modes]
            for mode in range(work.order):
                grams = tensorly.ones((work.rank, work.rank))
                for factor in factors[:mode] + factors[mode + 1 :]:
                    grams = grams * tensorly.dot(factor.T, factor)
                product = unfolding_dot_khatri_rao(given["X"], (None, factors), mode)
                factors[mode] = tensorly.solve(grams.T, product.T).T
            return factors

        return sweep
