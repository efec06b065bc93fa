"""Programs whose time lies between their nests: attention, operations on rows, and chains of layers."""

from dataclasses import dataclass
from math import sqrt

from .programs import Program, Shapes

SUITE = "fused"
EPSILON = 1e-5


class Fused(Program):
    dtype = "f32"


@dataclass(frozen=True)
class Attention(Fused):
    """With `gradient`, a forward and a backward pass. A `window` is how many keys a causal query sees, `sharing` how many
    heads use the same keys and values, and a bias is added to the scores of every head."""

    heads: int
    tokens: int
    width: int
    causal: bool = False
    gradient: bool = False
    window: int = 0
    sharing: int = 1
    biased: bool = False

    def shape(self, name: str) -> tuple[int, ...]:
        sharing = (self.sharing,) if self.sharing > 1 and name[-1] not in "KV" else ()
        return (self.heads // self.sharing, *sharing, self.tokens, self.width)

    @property
    def inputs(self) -> Shapes:
        bias: Shapes = {"B": (self.tokens, self.tokens)} if self.biased else {}
        return {name: self.shape(name) for name in ("QKVG" if self.gradient else "QKV")} | bias

    @property
    def outputs(self) -> Shapes:
        return {name: self.shape(name) for name in (("O", "dQ", "dK", "dV") if self.gradient else "O")}

    @property
    def flops(self) -> int:
        products = 6 if self.gradient else 2
        keys = self.window or (self.tokens // 2 if self.causal else self.tokens)
        return 2 * products * self.heads * self.tokens * keys * self.width

    def scale(self, name: str) -> float:
        return 2

    def statements(self) -> list[str]:
        where = " where k <= q" if self.causal else ""
        where += f" and q - k < {self.window}" if self.window else ""
        row = "h,g,q" if self.sharing > 1 else "h,q"
        product = f"Q[{row},e] * K[h,k,e] / sqrt({self.width})"
        forward = [
            f"S[{row},k] = " + (f"sum(e: {product}) + B[q,k]" if self.biased else product),
            f"m[{row}] max= S[{row},k]",
            f"E[{row},k] = exp(S[{row},k] - m[{row}])",
            f"z[{row}] = E[{row},k]",
            f"O[{row},d] = E[{row},k] * V[h,k,d] / z[{row}]",
        ]
        backward = [f"d{name} = vjp(O, {name}, G)" for name in "QKV" if self.gradient]
        sizes = f"size h = {self.heads // self.sharing}; size q, k = {self.tokens}; size e, d = {self.width}"
        sizes += f"; size g = {self.sharing}" if self.sharing > 1 else ""
        return [sizes, f"m[{row}] = -inf", *(line + where for line in forward), *backward]


ROW_STATEMENTS = {
    "softmax": "m[i] = -inf; m[i] max= X[i,j]\nE[i,j] = exp(X[i,j] - m[i]); z[i] = E[i,j]; Y[i,j] = E[i,j] / z[i]",
    "layer-norm": "mean[i] = X[i,j] / len(j); v[i] = (X[i,j] - mean[i])^2 / len(j)\n"
    f"Y[i,j] = (X[i,j] - mean[i]) / sqrt(v[i] + {EPSILON}) * w[j] + b[j]",
    "rms-norm": f"v[i] = X[i,j]^2 / len(j); Y[i,j] = X[i,j] / sqrt(v[i] + {EPSILON}) * w[j]",
    "cross-entropy": "m[i] = -inf; m[i] max= X[i,j]\nz[i] = exp(X[i,j] - m[i]); Y = T[i,j] * (m[i] + log(z[i]) - X[i,j])",
}


@dataclass(frozen=True)
class Rows(Fused):
    """With `gradient`, a forward and a backward pass. Cross-entropy takes a weight for each class, as a soft label."""

    kind: str
    rows: int
    columns: int
    gradient: bool = False

    @property
    def parameters(self) -> Shapes:
        names = {"layer-norm": "wb", "rms-norm": "w"}.get(self.kind, "")
        return {"X": (self.rows, self.columns)} | dict.fromkeys(names, (self.columns,))

    @property
    def is_loss(self) -> bool:
        return self.kind == "cross-entropy"

    @property
    def inputs(self) -> Shapes:
        other = "T" if self.is_loss else "G" * self.gradient
        return self.parameters | dict.fromkeys(other, (self.rows, self.columns))

    @property
    def outputs(self) -> Shapes:
        gradients = {f"d{name}": shape for name, shape in self.parameters.items() if self.gradient}
        return {"Y": () if self.is_loss else (self.rows, self.columns)} | gradients

    @property
    def flops(self) -> int:
        return (16 if self.gradient else 6) * self.rows * self.columns

    def statements(self) -> list[str]:
        derivative = "d{0} = grad(Y, {0})" if self.is_loss else "d{0} = vjp(Y, {0}, G)"
        backward = [derivative.format(name) for name in self.parameters if self.gradient]
        return [f"size i = {self.rows}; size j = {self.columns}", ROW_STATEMENTS[self.kind], *backward]


@dataclass(frozen=True)
class NarrowMlp(Fused):
    rows: int
    width: int
    hidden: int

    @property
    def inputs(self) -> Shapes:
        weights = {"U": (self.width, self.hidden), "b": (self.hidden,), "V": (self.hidden, self.width)}
        return {"X": (self.rows, self.width)} | weights

    @property
    def outputs(self) -> Shapes:
        return {"Y": (self.rows, self.width)}

    @property
    def flops(self) -> int:
        return 4 * self.rows * self.width * self.hidden

    def statements(self) -> list[str]:
        return [
            f"size n = {self.rows}; size c, d = {self.width}; size f = {self.hidden}",
            "H[n,f] = max(sum(c: X[n,c] * U[c,f]) + b[f], 0); Y[n,d] = H[n,f] * V[f,d]",
        ]


@dataclass(frozen=True)
class NearestCentre(Fused):
    """Each point's squared distance to its nearest centre, with the square multiplied out as libraries do."""

    points: int
    width: int
    centres: int

    @property
    def inputs(self) -> Shapes:
        return {"X": (self.points, self.width), "C": (self.centres, self.width)}

    @property
    def outputs(self) -> Shapes:
        return {"nearest": (self.points,)}

    @property
    def flops(self) -> int:
        return 2 * self.points * self.width * self.centres

    def statements(self) -> list[str]:
        return [
            f"size n = {self.points}; size c = {self.width}; size k = {self.centres}",
            "x2[n] = X[n,c]^2; c2[k] = C[k,c]^2; P[n,k] = X[n,c] * C[k,c]",
            "nearest[n] = inf; nearest[n] min= x2[n] - 2 * P[n,k] + c2[k]",
        ]


@dataclass(frozen=True)
class InvertedResidual(Fused):
    """MobileNet v2's block, with the channels last."""

    batch: int
    image: int
    channels: int
    expansion: int = 6

    @property
    def wide(self) -> int:
        return self.channels * self.expansion

    @property
    def inputs(self) -> Shapes:
        filters = {"U": (self.channels, self.wide), "F": (3, 3, self.wide), "V": (self.wide, self.channels)}
        return {"X": self.outputs["Y"], "a": (self.wide,), "b": (self.wide,)} | filters

    @property
    def outputs(self) -> Shapes:
        return {"Y": (self.batch, self.image, self.image, self.channels)}

    @property
    def flops(self) -> int:
        return 2 * self.batch * self.image**2 * self.wide * (2 * self.channels + 9)

    def scale(self, name: str) -> float:
        return sqrt(3 / self.inputs[name][0]) if name in "UV" else 1

    def statements(self) -> list[str]:
        return [
            f"size n = {self.batch}; size p, q = {self.image}; size c = {self.channels}; size f = {self.wide}",
            "size r, s = 3; array H[n,p,q,f] pad 0",
            "H[n,p,q,f] = min(max(sum(c: X[n,p,q,c] * U[c,f]) + a[f], 0), 6)",
            "D[n,p,q,f] = min(max(sum(r,s: H[n,p+r-1,q+s-1,f] * F[r,s,f]) + b[f], 0), 6)",
            "Y[n,p,q,c] = sum(f: D[n,p,q,f] * V[f,c]) + X[n,p,q,c]",
        ]


def works() -> dict[str, dict[str, Fused]]:
    """By group and name."""
    attention: dict[str, Fused] = {}
    for heads, tokens, width in ((96, 200, 64), (12, 1024, 64), (4, 3000, 128), (2, 8192, 64)):
        for name in ("full", "causal", "full-gradient", "causal-gradient"):
            work = Attention(heads, tokens, width, "causal" in name, "gradient" in name)
            attention[f"{name}/{heads}x{tokens}x{width}"] = work

    for suffix, gradient in (("", False), ("-gradient", True)):
        attention[f"window{suffix}/8x2001x64"] = Attention(8, 2001, 64, True, gradient, window=256)
        attention[f"grouped{suffix}/16x777x80"] = Attention(16, 777, 80, True, gradient, sharing=4)
        attention[f"biased{suffix}/12x577x64"] = Attention(12, 577, 64, False, gradient, biased=True)

    rows: dict[str, Fused] = {}
    for kind in ROW_STATEMENTS:
        for count, columns in ((49152, 768), (1024, 32000), (2048, 1000)):
            for gradient in (False, True):
                rows[f"{kind}{'-gradient' * gradient}/{count}x{columns}"] = Rows(kind, count, columns, gradient)

    chains: dict[str, Fused] = {
        "narrow-mlp/400000x32x128": NarrowMlp(400000, 32, 128),
        "narrow-mlp/100000x64x256": NarrowMlp(100000, 64, 256),
        "nearest-centre/200000x16x256": NearestCentre(200000, 16, 256),
        "nearest-centre/50000x64x1000": NearestCentre(50000, 64, 1000),
        "inverted-residual/16x56x24": InvertedResidual(16, 56, 24),
        "inverted-residual/32x28x32": InvertedResidual(32, 28, 32),
    }
    return {"fused-attention": attention, "fused-rows": rows, "fused-chains": chains}
