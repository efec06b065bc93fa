"""The suites: which work is timed against which peers."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from . import adjoints, fused, stencils
from .domains import SquareProduct
from .programs import AlsSweep, DmrgProduct, GaussNewtonProduct, TrainingStep
from .work import PASSES, Contraction, Convolution, Work, matmul

SHAPES = Path(__file__).resolve().parents[1] / "shapes"
LARGE_FLOPS = 30e9
PROGRAMS = "programs"
MATMUL_PEERS = {"f64": ("openblas",), "f32": ("openblas", "onednn:sgemm", "onednn:matmul")}


@dataclass(frozen=True)
class Case:
    group: str
    name: str
    work: Work
    peers: tuple[str, ...]  # each a library, or library:method
    count: int = 1  # of this layer in its network
    yardstick: Contraction | None = None  # a matmul whose flop rate on OpenBLAS is measured in the same turns
    target: str = "native"
    scaling: bool = True  # a default run has time for it on one thread too
    whole: Work | None = (
        None  # the work without its conditions, or without its gradient, which we run in the same turns
    )
    bystanders: tuple[str, ...] = ()  # libraries that are timed and checked too, but set no ratio

    @property
    def key(self) -> str:
        return f"{self.group}/{self.name}"


def read_shapes(name: str) -> list[dict[str, str]]:
    with open(SHAPES / f"{name}.csv", newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def contraction(row: dict[str, str], dtype: str) -> Contraction:
    sizes = (size.split("=") for size in row["sizes"].split())
    return Contraction(row["einsum"], {index: int(extent) for index, extent in sizes}, dtype)


def products(shapes: str, group: str, dtype: str) -> Iterator[Case]:
    for row in read_shapes(shapes):
        yield Case(f"{group}-{dtype}", row["name"], contraction(row, dtype), MATMUL_PEERS[dtype])


def passes(group: str, name: str, layer: Convolution, count: int = 1) -> Iterator[Case]:
    peers = ("onednn",) if layer.channels_last else ("onednn", "onednn:reorder-all")
    for direction, output in PASSES.items():
        yield Case(group, f"{name}/{direction}", replace(layer, output=output), peers, count)


def network(shapes: str, batch: int) -> Iterator[Case]:
    for row in read_shapes(shapes):
        c, h, w, k, r, s, stride, pad, groups = (int(row[key]) for key in "c h w k r s stride pad groups".split())
        layer = Convolution(batch, c, k, (h, w), (r, s), stride, pad, groups, "Y")
        yield from passes(f"{shapes}-b{batch}", row["name"], layer, int(row["count"]))


def on_avx2(case: Case, group: str) -> Case:
    return replace(case, group=group, target="avx2", scaling=False)


def matmul_suite() -> Iterator[Case]:
    cases = [*products("matmul", "matmul", "f64"), *products("matmul", "matmul", "f32")]
    yield from cases
    for case in cases:
        if case.name == "1024_cubed" or case.work.dtype == "f32":
            yield replace(on_avx2(case, "matmul-avx2"), name=f"{case.name}_{case.work.dtype}")


def cnn_suite() -> Iterator[Case]:
    yield from (replace(case, scaling=False) for case in network("resnet50", 1))
    yield from (replace(case, yardstick=matmul(1024, 1024, 1024, "f32")) for case in network("resnet50", 8))
    yield from (replace(case, scaling=False) for case in network("yolo9000", 1))
    yield from network("mobilenet_v1", 8)
    yield from (on_avx2(case, "resnet50-b8-avx2") for case in network("resnet50", 8) if case.name.endswith("/forward"))


def contractions_suite() -> Iterator[Case]:
    for row in read_shapes("tccg"):
        work = contraction(row, "f64")
        equal = matmul(*work.matrix_sizes, "f64")
        yield Case("tccg", row["name"], work, ("numpy", "pytorch"), yardstick=equal, scaling=work.flops < LARGE_FLOPS)


def others_suite() -> Iterator[Case]:
    cases = [*products("other_matmul", "other-matmul", "f64"), *products("other_matmul", "other-matmul", "f32")]
    for row in read_shapes("other_convolutions"):
        batch, c, k, stride, pad, groups = (int(row[key]) for key in "batch c k stride pad groups".split())
        image, taps = (tuple(map(int, row[key].split("x"))) for key in ("image", "filter"))
        layer = Convolution(batch, c, k, image, taps, stride, pad, groups, "Y", row["layout"] == "NHWC")
        cases += passes("other-convolutions", row["name"], layer)
    return (replace(case, scaling=False) for case in cases)


def programs_suite() -> Iterator[Case]:
    def case(name: str, work: Work, *peers: str) -> Case:
        return Case(PROGRAMS, name, work, peers, scaling=False)

    for order, extent in ((3, 400), (4, 80)):
        for rank in (32, 100):
            sweep = AlsSweep(order, extent, rank)
            yield case(f"cp-als/order{order}_{extent}_rank{rank}", sweep, "numpy", "numpy_openblas", "tensorly")
    for extent, rank in ((80, 80), (200, 50)):
        yield case(f"gauss-newton/order3_{extent}_rank{rank}", GaussNewtonProduct(3, extent, rank), "pytorch", "jax")
    for bond in (64, 128, 256):
        yield case(f"dmrg/bond{bond}", DmrgProduct(bond, spin=2, channels=5), "pytorch", "jax")
    yield case("training/residual_cnn", TrainingStep(8, 32, (32, 64)), "pytorch", "pytorch:channels-last")


def domains_suite() -> Iterator[Case]:
    for kind in ("syrk", "trmm"):
        for extent in (1024, 2048):
            work = SquareProduct(kind, extent)
            yield Case("domains", f"{kind}/{extent}", work, ("openblas",), scaling=False, whole=work.whole)
    yield Case("domains", "min-plus/1024", SquareProduct("min-plus", 1024), ("loops",))
    yield Case("domains", "min-plus-threaded/1024", SquareProduct("min-plus", 1024), ("loops:threaded",), scaling=False)


def adjoints_suite() -> Iterator[Case]:
    for name, kind, steps in (("diffusion", adjoints.Diffusion, 1000), ("wave", adjoints.Wave, 400)):
        for snapshots, peers in ((0, ("jax", "jax:checkpoint")), (adjoints.SNAPSHOTS, ("jax:nested",))):
            work = kind(512, steps, snapshots)
            yield Case(adjoints.SUITE, f"{name}/{snapshots or 'ample'}", work, peers, scaling=False, whole=work.forward)


def fused_suite() -> Iterator[Case]:
    for group, works in fused.works().items():
        for name, work in works.items():
            peers = ("pytorch",) if isinstance(work, fused.Attention) else ("pytorch", "pytorch:compile")
            yield Case(group, name, work, peers, scaling=False)
    for batch, side, channels in ((8, 56, 96), (8, 28, 128), (8, 28, 256), (16, 14, 256), (4, 44, 320), (8, 28, 512)):
        layer = Convolution(batch, channels, channels, (side, side), (3, 3), 1, 1, 1, "Y", winograd=True)
        yield from (replace(x, scaling=False) for x in passes("winograd", f"{batch}x{side}x{channels}", layer))


def stencils_suite() -> Iterator[Case]:
    for name, work in stencils.works().items():
        yield Case(stencils.SUITE, name, work, ("loops", "loops:wide"), scaling=False, bystanders=("devito",))


SUITES = {
    "matmul": matmul_suite,
    "cnn": cnn_suite,
    "contractions": contractions_suite,
    "others": others_suite,
    PROGRAMS: programs_suite,
    "domains": domains_suite,
    adjoints.SUITE: adjoints_suite,
    fused.SUITE: fused_suite,
    stencils.SUITE: stencils_suite,
}


def all_cases() -> list[Case]:
    return [case for suite in SUITES.values() for case in suite()]
