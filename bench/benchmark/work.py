"""The computations that are timed, and their programs in hbltile's language."""

from dataclasses import dataclass
from math import prod

from .programs import Program

ELEMENT_BYTES = {"f32": 4, "f64": 8}
PASSES = {"forward": "Y", "input-gradient": "dX", "filter-gradient": "dW"}  # with the array that each computes


@dataclass(frozen=True)
class Contraction:
    """Out = A * B, as an einsum string with no batch indices."""

    einsum: str
    sizes: dict[str, int]
    dtype: str

    @property
    def subscripts(self) -> list[str]:
        return self.einsum.replace("->", ",").split(",")

    @property
    def shapes(self) -> list[list[int]]:
        return [[self.sizes[index] for index in array] for array in self.subscripts]

    @property
    def flops(self) -> int:
        return 2 * prod(self.sizes.values())

    @property
    def output_elements(self) -> int:
        return prod(self.shapes[2])

    @property
    def operand_bytes(self) -> int:
        return sum(map(prod, self.shapes)) * ELEMENT_BYTES[self.dtype]

    @property
    def matrix_sizes(self) -> tuple[int, int, int]:
        """m, n and k of the matrix product that does as much work on arrays as large."""
        a, b, out = map(set, self.subscripts)
        m, n, k = (prod(self.sizes[index] for index in group) for group in (a & out, b & out, a & b))
        return m, n, k

    def program(self) -> str:
        a, b, out = (",".join(array) for array in self.subscripts)
        return f"{size_line(self.sizes)}\nOut[{out}] = A[{a}] * B[{b}]\n"


def matmul(m: int, n: int, k: int, dtype: str) -> Contraction:
    return Contraction("ik,kj->ij", {"i": m, "j": n, "k": k}, dtype)


def size_line(sizes: dict[str, int]) -> str:
    return "; ".join(f"size {index} = {extent}" for index, extent in sizes.items())


@dataclass(frozen=True)
class Convolution:
    """One pass of Y = X * W in two or three dimensions. Channels are counted over all groups.

    Axes go by letters: n for images, g for groups, c and k for a group's channels in and out, (d)hw for the input's
    pixels, (o)pq for the output's and (t)rs for the filter's taps.
    """

    batch: int
    channels_in: int
    channels_out: int
    image: tuple[int, ...]
    filter: tuple[int, ...]
    stride: int
    pad: int
    groups: int
    output: str  # Y, dX or dW
    channels_last: bool = True
    dtype: str = "f32"
    winograd: bool = False  # may we use it

    def spatial(self, letters: str) -> str:
        return letters[-len(self.image) :]

    @property
    def extents(self) -> dict[str, int]:
        pixels = [(size + 2 * self.pad - taps) // self.stride + 1 for size, taps in zip(self.image, self.filter)]
        c, k = self.channels_in // self.groups, self.channels_out // self.groups
        letters = "ngck" + self.spatial("dhw") + self.spatial("opq") + self.spatial("trs")
        return dict(zip(letters, [self.batch, self.groups, c, k, *self.image, *pixels, *self.filter]))

    @property
    def axes(self) -> dict[str, str]:
        """Each array's axes as they lie in memory, outermost first."""
        image, pixels, taps = self.spatial("dhw"), self.spatial("opq"), self.spatial("trs")
        if self.channels_last:
            return {"X": f"n{image}gc", "W": f"{taps}cgk", "Y": f"n{pixels}gk"}
        return {"X": f"ngc{image}", "W": f"gkc{taps}", "Y": f"ngk{pixels}"}

    def elements(self, array: str) -> int:
        return prod(self.extents[axis] for axis in self.axes[array.removeprefix("d")])

    @property
    def flops(self) -> int:
        """Padded taps included."""
        return 2 * self.elements("Y") * prod(self.filter) * self.extents["c"]

    @property
    def output_elements(self) -> int:
        return self.elements(self.output)

    @property
    def operand_bytes(self) -> int:
        return sum(map(self.elements, "XWY")) * ELEMENT_BYTES[self.dtype]

    def program(self) -> str:
        depthwise = self.groups == self.channels_in == self.channels_out
        unwritten = "g" if self.groups == 1 else "ck" if depthwise else ""
        image = self.spatial("dhw")
        step = f"{self.stride}*" if self.stride > 1 else ""
        shift = f"-{self.pad}" if self.pad else ""
        reads = {x: f"{step}{p}+{r}{shift}" for x, p, r in zip(image, self.spatial("opq"), self.spatial("trs"))}

        def reference(array: str, subscripts: dict[str, str]) -> str:
            return f"{array}[{','.join(subscripts.get(x, x) for x in self.axes[array] if x not in unwritten)}]"

        lines = [
            size_line({x: extent for x, extent in self.extents.items() if x not in image + unwritten}),
            "array " + reference("X", {x: str(self.extents[x]) for x in image}) + (" pad 0" if self.pad else ""),
            f"{reference('Y', {})} = {reference('X', reads)} * {reference('W', {})}",
        ]
        if self.output != "Y":
            lines.append(f"{self.output} = vjp(Y, {self.output[1]}, dY)")
        return "\n".join([*lines, f"output {self.output}", ""])


Work = Contraction | Convolution | Program
