"""Time loops over grids that are larger than the caches. The border of each grid keeps its first values."""

from dataclasses import dataclass
from math import prod

from .programs import Program, Shapes

SUITE = "stencils"
STEPS = 48
EIGHTH_ORDER = (-205 / 72, 8 / 5, -1 / 5, 8 / 315, -1 / 560)  # the second derivative's weights, from the centre out


@dataclass(frozen=True)
class Stencil(Program):
    rank: int
    side: int

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.side,) * self.rank

    @property
    def weights(self) -> tuple[float, ...]:
        """Of the centre, and of all the neighbours at each distance."""
        raise NotImplementedError

    @property
    def radius(self) -> int:
        return len(self.weights) - 1

    @property
    def outputs(self) -> Shapes:
        return {"u": self.shape}

    @property
    def flops(self) -> int:
        return (2 * self.rank + 1) * self.radius * prod(self.shape) * STEPS

    @property
    def whole(self) -> str:
        return f"[{','.join('ijk'[: self.rank])}]"

    def interior(self, axis: int = 0, shift: int = 0) -> str:
        subscripts = (f"{'pqr'[k]}+{self.radius + shift * (k == axis)}" for k in range(self.rank))
        return f"[{','.join(subscripts)}]"

    def sizes(self) -> str:
        inner = ", ".join("pqr"[: self.rank])
        return f"size {self.whole[1:-1]} = {self.side}; size {inner} = {self.side - 2 * self.radius}"

    def weighted_sum(self) -> str:
        def ring(r: int) -> str:
            return " + ".join(f"u{self.interior(axis, shift)}" for axis in range(self.rank) for shift in (-r, r))

        rings = (f"{weight} * ({ring(r)})" for r, weight in enumerate(self.weights) if r)
        return " + ".join([f"{self.weights[0]} * u{self.interior()}", *rings])


class Diffusion(Stencil):
    @property
    def weights(self) -> tuple[float, ...]:
        return (10 - 2 * self.rank) / 10, 0.1

    @property
    def inputs(self) -> Shapes:
        return {"start": self.shape}

    def statements(self) -> list[str]:
        step = f"u{self.interior()} = {self.weighted_sum()}"
        return [self.sizes(), f"u{self.whole} = start{self.whole}", f"repeat {STEPS} {{ {step} }}"]


class Wave(Stencil):
    dtype = "f32"

    @property
    def weights(self) -> tuple[float, ...]:
        return self.rank * EIGHTH_ORDER[0], *EIGHTH_ORDER[1:]

    @property
    def inputs(self) -> Shapes:
        return {"start": self.shape, "speed": self.shape}

    def scale(self, name: str) -> float:
        return 0.3 if name == "speed" else 1

    def statements(self) -> list[str]:
        whole, here = self.whole, self.interior()
        return [
            self.sizes(),
            f"array speed{whole}; u{whole} = start{whole}; old{whole} = start{whole}; new{whole} = start{whole}",
            f"repeat {STEPS} {{ new{here} = 2 * u{here} - old{here} + speed{here}^2 * ({self.weighted_sum()})",
            f"old{whole} = u{whole}; u{whole} = new{whole} }}",
        ]


def works() -> dict[str, Stencil]:
    return {
        "diffusion/2d": Diffusion(2, 4200),
        "diffusion/3d": Diffusion(3, 264),
        "wave/2d": Wave(2, 5000),
        "wave/3d": Wave(3, 296),
    }
