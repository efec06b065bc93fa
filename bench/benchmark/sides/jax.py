"""JAX, with each product compiled as a whole by `jit`."""

import os
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax

from ..adjoints import Diffusion, TimeLoop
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


def laplacian(u: Any) -> Any:
    padded = jax.numpy.pad(u, 1)
    return padded[:-2, 1:-1] + padded[2:, 1:-1] + padded[1:-1, :-2] + padded[1:-1, 2:] - 4 * u


def scan(step: Callable[[Any, Any], Any], state: Any, work: TimeLoop, method: str) -> Any:
    """The method "checkpoint" keeps only the states. "nested" keeps as many as we do, and one stretch of others."""

    def over(advance: Callable[[Any, Any], Any], start: Any, times: Any) -> Any:
        return jax.lax.scan(lambda x, t: (advance(x, t), None), start, times)[0]

    times = jax.numpy.arange(work.steps)
    if method == "nested":
        return over(jax.checkpoint(partial(over, jax.checkpoint(step))), state, times.reshape(work.snapshots, -1))
    return over(jax.checkpoint(step) if method else step, state, times)


def time_loop_gradient(work: TimeLoop, method: str, given: dict[str, Any]) -> Any:
    def diffusion(x: Any) -> Any:
        u = scan(lambda u, _: u + 0.1 * laplacian(u) + 0.01 * jax.numpy.sin(u), x, work, method)
        return 0.5 * (u**2).sum()

    def wave(x: Any) -> Any:
        def step(state: Any, t: Any) -> Any:
            u, v, loss = state
            v = (v + speed * laplacian(u)).at[work.side // 2, work.side // 2].add(given["pulse"][t])
            u = u + v
            return u, v, loss + 0.5 * ((u[work.side // 4] - given["observed"][t]) ** 2).sum()

        speed, rest = 0.3 + 0.05 * x, jax.numpy.zeros_like(x)
        return scan(step, (rest, rest, 0.0), work, method)[2]

    return [jax.grad(diffusion if isinstance(work, Diffusion) else wave)(given["x"])]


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
        assert isinstance(work, GaussNewtonProduct | DmrgProduct | TimeLoop)
        arrays = jax.device_put(given)
        product = dmrg_product if isinstance(work, DmrgProduct) else gauss_newton_product
        if isinstance(work, TimeLoop):
            product = partial(time_loop_gradient, work, method)
        compiled = jax.jit(product).lower(arrays).compile()
        return lambda: jax.block_until_ready(compiled(arrays))
