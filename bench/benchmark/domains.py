"""Products over triangles, and in the min-plus semiring."""

from dataclasses import dataclass

from .programs import Program, Shapes

STATEMENTS = {
    "gram": ["C[i,j] = A[i,k] * A[j,k]"],
    "syrk": ["C[i,j] = A[i,k] * A[j,k] where j <= i"],
    "matmul": ["C[i,j] = A[i,k] * B[k,j]"],
    "trmm": ["C[i,j] = A[i,k] * B[k,j] where k <= i"],
    "min-plus": ["C[i,j] = inf", "C[i,j] min= A[i,k] + B[k,j]"],
}
WHOLE_BOX = {"syrk": "gram", "trmm": "matmul"}  # the same statement without its condition


@dataclass(frozen=True)
class SquareProduct(Program):
    kind: str  # one of STATEMENTS
    extent: int

    @property
    def inputs(self) -> Shapes:
        return dict.fromkeys("A" if self.kind in ("gram", "syrk") else "AB", (self.extent, self.extent))

    @property
    def outputs(self) -> Shapes:
        return {"C": (self.extent, self.extent)}

    @property
    def flops(self) -> int:
        return self.extent**2 * (self.extent + 1 if self.kind in WHOLE_BOX else 2 * self.extent)

    @property
    def whole(self) -> "SquareProduct":
        return SquareProduct(WHOLE_BOX[self.kind], self.extent)

    def statements(self) -> list[str]:
        return [f"size i, j, k = {self.extent}", *STATEMENTS[self.kind]]
