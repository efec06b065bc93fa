"""JAX, with each product compiled as a whole by `jit`."""

import os
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax

from ..programs import DmrgProduct, GaussNewtonProduct, Program
from .numpy import ArraySide
from .numpy_programs import cp_model, half_energy


def gauss_newton_product(given: dict[str, Any]) -> Any:
    model, factors = partial(cp_model, jax.numpy.einsum), [given[name] for name in "ABC"]
    _, change = jax.jvp(model, factors, [given["P" + name] for name in "ABC"])
    return jax.vjp(model, *factors)[1](change)


def dmrg_product(given: dict[str, Any]) -> Any:
    gradient = jax.grad(partial(half_energy, jax.numpy.einsum, given))
    return jax.jvp(gradient, [given["T"]], [given["V"]])[1:]


class Library(ArraySide):
    def __init__(self, target: str) -> None:
        super().__init__(target)
        threads = int(os.environ["OMP_NUM_THREADS"])
        # XLA starts a thread for each core that it may use, and works on those, not on the caller's.
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(os.getppid()))[:threads])
        if threads == 1:
            self.clock = time.process_time
        jax.config.update("jax_enable_x64", True)

    def version(self) -> str:
        return str(jax.__version__)

    def computation(self, work: Program, given: dict[str, Any], method: str) -> Callable[[], Sequence[Any]]:
        assert isinstance(work, GaussNewtonProduct | DmrgProduct)
        arrays = jax.device_put(given)
        product = dmrg_product if isinstance(work, DmrgProduct) else gauss_newton_product
        compiled = jax.jit(product).lower(arrays).compile()
        return lambda: jax.block_until_ready(compiled(arrays))
