"""Whole programs, written as a loss and its derivatives. The peers compute the same arrays from the same inputs."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from math import prod, sqrt

Shapes = dict[str, tuple[int, ...]]


class Program(ABC):
    dtype = "f64"

    @property
    @abstractmethod
    def inputs(self) -> Shapes: ...

    @property
    @abstractmethod
    def outputs(self) -> Shapes:
        """They lie one after another in memory, in this order."""

    @property
    @abstractmethod
    def flops(self) -> int:
        """The leading terms of the best algorithm that we know."""

    @abstractmethod
    def statements(self) -> list[str]: ...

    @property
    def options(self) -> dict[str, str]:
        """Of hbltile."""
        return {}

    def scale(self, name: str) -> float:
        """The largest magnitude in that input."""
        return 1

    @property
    def output_elements(self) -> int:
        return sum(map(prod, self.outputs.values()))

    @property
    def operand_bytes(self) -> int:
        return (sum(map(prod, self.inputs.values())) + self.output_elements) * (8 if self.dtype == "f64" else 4)

    def program(self) -> str:
        return "\n".join([*self.statements(), f"output {', '.join(self.outputs)}", ""])


@dataclass(frozen=True)
class CpModel(Program):
    order: int
    extent: int
    rank: int

    @property
    def modes(self) -> dict[str, str]:
        """Each factor's name, with its index."""
        return dict(zip("ABCD"[: self.order], "ijkl"))

    @property
    def element(self) -> str:
        return f"[{','.join(self.modes.values())}]"

    def factors(self, prefix: str = "") -> Shapes:
        return {prefix + name: (self.extent, self.rank) for name in self.modes}

    def sizes(self) -> str:
        return f"size {', '.join(self.modes.values())} = {self.extent}; size r = {self.rank}"

    def model(self) -> str:
        return f"M{self.element} = " + " * ".join(f"{name}[{index},r]" for name, index in self.modes.items())


class AlsSweep(CpModel):
    """A Newton step on each factor in turn."""

    @property
    def inputs(self) -> Shapes:
        return {"X": (self.extent,) * self.order, **self.factors()}

    @property
    def outputs(self) -> Shapes:
        return self.factors()

    @property
    def flops(self) -> int:
        return 4 * prod(self.inputs["X"]) * self.rank

    def statements(self) -> list[str]:
        lines = [self.sizes()]
        for name, index in self.modes.items():
            lines += [
                f"{self.model()}; loss = 0.5 * (X{self.element} - M{self.element})^2",
                f"G = grad(loss, {name}); H = hessian(loss, {name}); S = solve(H, G)",
                f"{name}[{index},r] -= S[{index},r]; detach {name}",
            ]
        return lines


class GaussNewtonProduct(CpModel):
    """Q = J'J P, with J the Jacobian of the model by all its factors."""

    @property
    def inputs(self) -> Shapes:
        return self.factors() | self.factors("P")

    @property
    def outputs(self) -> Shapes:
        return self.factors("Q")

    @property
    def flops(self) -> int:
        return 8 * self.order * self.extent * self.rank**2

    def statements(self) -> list[str]:
        return [
            self.sizes(),
            self.model(),
            *(f"D{name} = jvp(M, {name}, P{name})" for name in self.modes),
            f"JP{self.element} = " + " + ".join(f"D{name}{self.element}" for name in self.modes),
            *(f"Q{name} = vjp(M, {name}, JP)" for name in self.modes),
        ]


@dataclass(frozen=True)
class DmrgProduct(Program):
    """The Hessian of a two-site energy, times V. No side is told of any symmetry."""

    bond: int
    spin: int
    channels: int

    @property
    def inputs(self) -> Shapes:
        environment, site = (self.bond, self.channels, self.bond), (self.channels,) * 2 + (self.spin,) * 2
        return {"L": environment, "R": environment, "W1": site, "W2": site} | dict.fromkeys("TV", self.outputs["HV"])

    @property
    def outputs(self) -> Shapes:
        return {"HV": (self.bond, self.spin, self.spin, self.bond)}

    @property
    def flops(self) -> int:
        return 8 * self.output_elements * self.channels * (self.bond + self.spin * self.channels)

    def statements(self) -> list[str]:
        return [
            f"size a, b, e, f = {self.bond}; size s, t, p, q = {self.spin}; size u, v, w = {self.channels}",
            "half = 0.5 * T[a,s,t,b] * L[a,u,e] * W1[u,v,s,p] * W2[v,w,t,q] * R[b,w,f] * T[e,p,q,f]",
            "HV = hvp(half, T, V)",
        ]


@dataclass(frozen=True)
class TrainingStep(Program):
    """Gradient descent on the cross-entropy of a residual network. Each stage is a 3x3 convolution, with stride 2 after
    the first stage, and a residual block of two more; then come a mean over the pixels and a dense layer."""

    batch: int
    image: int
    widths: tuple[int, ...]
    classes = 10
    rate = 0.5
    dtype = "f32"

    @property
    def outputs(self) -> Shapes:
        weights: Shapes = {}
        for stage, (before, width) in enumerate(zip((3, *self.widths), self.widths)):
            for layer, channels in zip("abc", (before, width, width)):
                weights |= {f"F{stage}{layer}": (3, 3, channels, width), f"B{stage}{layer}": (width,)}
        return weights | {"Dense": (self.widths[-1], self.classes)}

    @property
    def inputs(self) -> Shapes:
        return {"X": (self.batch, self.image, self.image, 3), "Labels": (self.batch, self.classes), **self.outputs}

    def scale(self, name: str) -> float:
        return sqrt(3 / prod(self.outputs[name][:-1])) if name[0] in "FD" else 0.1 if name[0] == "B" else 1

    @property
    def flops(self) -> int:
        filters = {name: shape for name, shape in self.outputs.items() if name[0] == "F"}
        return sum(6 * self.batch * (self.image >> int(name[1])) ** 2 * prod(shape) for name, shape in filters.items())

    def stage(self, stage: int, source: str) -> list[str]:
        def layer(name: str, source: str, stride: str, skip: str = "") -> list[str]:
            return [
                f"size c = {self.outputs['F' + name][2]}; array H{name}[n,p,q,k] pad 0",
                f"Y{name}[n,p,q,k] = {source}[n,{stride}p+r-1,{stride}q+s-1,c] * F{name}[r,s,c,k]",
                f"H{name}[n,p,q,k] = max(Y{name}[n,p,q,k] + B{name}[k]{skip}, 0)",
            ]

        return [
            f"size p, q = {self.image >> stage}; size k = {self.widths[stage]}",
            *layer(f"{stage}a", source, "2*" if stage else ""),
            *layer(f"{stage}b", f"H{stage}a", ""),
            *layer(f"{stage}c", f"H{stage}b", "", f" + H{stage}a[n,p,q,k]"),
        ]

    def statements(self) -> list[str]:
        lines = [f"size n = {self.batch}; size r, s = 3; size y = {self.classes}"]
        lines.append(f"array X[n,{self.image},{self.image},3] pad 0")
        for stage in range(len(self.widths)):
            lines += self.stage(stage, f"H{stage - 1}c" if stage else "X")
        lines += [
            f"mean[n,k] = H{len(self.widths) - 1}c[n,p,q,k] / (len(p) * len(q))",
            "Z[n,y] = mean[n,k] * Dense[k,y]; E[n] = exp(Z[n,y])",
            "loss = log(E[n]) - Z[n,y] * Labels[n,y]",
            *(f"d{name} = grad(loss, {name})" for name in self.outputs),
        ]
        for name, shape in self.outputs.items():
            element = f"[{','.join('efgh'[: len(shape)])}]"
            lines.append(f"{name}{element} -= {self.rate} * d{name}{element}")
        return lines
