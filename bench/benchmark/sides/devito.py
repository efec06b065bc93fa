"""Devito's OpenMP code for the stencils, with the blocks that its autotuner picks. Its arrays are filled untimed."""

from collections.abc import Callable, Sequence
from typing import Any

import devito

from ..programs import Program
from ..stencils import STEPS, Stencil, Wave
from .numpy import ArraySide


class Library(ArraySide):
    def version(self) -> str:
        return str(devito.__version__)

    def computation(self, work: Program, given: dict[str, Any], method: str) -> Callable[[], Sequence[Any]]:
        assert isinstance(work, Stencil)
        devito.configuration["language"] = "openmp"
        devito.configuration["log-level"] = "ERROR"
        radius, start = work.radius, given["start"]

        # The border is Devito's halo.
        grid = devito.Grid(shape=tuple(extent - 2 * radius for extent in work.shape), dtype=start.dtype.type)
        levels = 3 if isinstance(work, Wave) else 2
        u = devito.TimeFunction(name="u", grid=grid, time_order=levels - 1, space_order=(2 * radius, radius, radius))
        total = work.weights[0] * u
        for r, weight in enumerate(work.weights[1:], 1):
            total += weight * sum(u.subs(x, x + shift * x.spacing) for x in grid.dimensions for shift in (-r, r))
        if isinstance(work, Wave):
            speed = devito.Function(name="speed", grid=grid, space_order=(2 * radius, radius, radius))
            speed.data_with_halo[:] = given["speed"]
            total = 2 * u - u.backward + speed**2 * total

        operator = devito.Operator(devito.Eq(u.forward, total))
        tuned = operator.arguments(time_m=0, time_M=STEPS - 1, autotune=("aggressive", "preemptive"))
        blocks = {name: value for name, value in tuned.items() if "_blk" in name and name.endswith("_size")}
        u.data_with_halo[:] = start

        def run() -> list[Any]:
            operator.apply(time_m=0, time_M=STEPS - 1, **blocks)
            return [u.data_with_halo[STEPS % levels]]

        return run
