"""The project's targets, each beside its measured figure, for the terminal."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from statistics import geometric_mean

from . import analysis, comparisons
from .cases import all_cases
from .results import Row
from .work import PASSES

TARGET_THREADS = 2
Value = Callable[[Row], float]  # 0 where the row has none


@dataclass(frozen=True)
class Figure:
    title: str
    cases: str  # a pattern for the start of their keys
    value: Value
    combine: Callable[[list[Row], Value], float]
    target: float | None = None
    at_most: bool = False
    unit: str = ""

    def usable(self, rows: list[Row]) -> list[Row]:
        return [row for row in rows if re.match(self.cases, row.key) and not row.error and self.value(row)]


@dataclass(frozen=True)
class Line:
    title: str
    measured: str
    target: str
    verdict: str


def mean(rows: list[Row], value: Value) -> float:
    return geometric_mean(map(value, rows))


def least(rows: list[Row], value: Value) -> float:
    return min(map(value, rows))


def most(rows: list[Row], value: Value) -> float:
    return max(map(value, rows))


def total(rows: list[Row], value: Value) -> float:
    """For a value that is some time over ours: the ratio of the whole network's times."""
    return sum(value(row) * row.seconds * row.count for row in rows) / sum(row.seconds * row.count for row in rows)


def over_peer(row: Row) -> float:
    return row.ratio


def over_devito(row: Row) -> float:
    return row.devito_seconds / row.seconds


def over_openblas(row: Row) -> float:
    return row.openblas_seconds / row.seconds


def over_compilers(row: Row) -> float:
    return row.seconds and min(row.peer_seconds, row.polly_seconds or row.peer_seconds) / row.seconds


def over_tensorly(row: Row) -> float:
    return row.tensorly_seconds / row.seconds


def over_untimed_reorders(row: Row) -> float:
    return row.untimed_reorders_seconds / row.seconds


def over_yardstick(row: Row) -> float:
    return row.yardstick_flop_rate and row.flops / row.seconds / row.yardstick_flop_rate


def over_tuned(row: Row) -> float:
    return row.tuned_seconds and row.seconds / row.tuned_seconds


def over_whole(row: Row) -> float:
    return row.whole_seconds and row.seconds / row.whole_seconds


def constant_over_refined(row: Row) -> float:
    return row.peer_seconds / row.constant_tile_seconds


def held_mib(row: Row) -> float:
    return row.workspace_bytes / 2**20


def workspace_share(row: Row) -> float:
    return row.workspace_bytes / max(row.operand_bytes / 10, 32 << 20)


def storage_misprediction(row: Row) -> float:
    return max(row.plan_bytes / row.predicted_bytes, row.predicted_bytes / row.plan_bytes)


def peak_beside_plan(row: Row) -> float:
    return (row.workspace_bytes - row.plan_bytes) / row.operand_bytes


def network_figures(title: str, group: str, target: float, forward_target: float | None) -> list[Figure]:
    every, forward = f"{group}/", f"{group}/.*/forward"
    return [
        Figure(f"{title}, three passes, over oneDNN", every, over_peer, total, target),
        Figure(f"{title}, forward, over oneDNN", forward, over_peer, total, forward_target),
        Figure(f"{title}, three passes, oneDNN's reorders untimed", every, over_untimed_reorders, total),
        Figure(f"{title}, forward, oneDNN's reorders untimed", forward, over_untimed_reorders, total),
    ]


def rate_figure(direction: str, target: float) -> Figure:
    title = f"ResNet-50 at batch 8, {direction.replace('-', ' ')}: flop rate over OpenBLAS's on f32 1024³"
    return Figure(title, f"resnet50-b8/.*/{direction}", over_yardstick, total, target)


def time_figure(title: str, cases: str, target: float) -> Figure:
    return Figure(title, f"analysis/{cases}/", lambda row: row.seconds, most, target, True, " s")


KERNELS = f"(?!adjoints|analysis|programs|stencils|{'|'.join(comparisons.SUITES)})"
ALL_C = "polybench/(?!flat|past-cache)"
STENCILS_C = "polybench/past-cache/"
FIGURES = [
    Figure("f64 matmul over OpenBLAS, mean", "matmul-f64/", over_peer, mean, 1.15),
    Figure("f64 matmul over OpenBLAS, worst shape", "matmul-f64/", over_peer, least, 0.9),
    Figure("f32 matmul over the better of OpenBLAS and oneDNN, mean", "matmul-f32/", over_peer, mean, 1.0),
    Figure("f32 matmul over the better of OpenBLAS and oneDNN, worst shape", "matmul-f32/", over_peer, least, 0.85),
    Figure("f64 matmul 1024³ over OpenBLAS", "matmul-f64/1024_cubed", over_openblas, mean, 0.85),
    Figure("f32 matmul 1024³ over OpenBLAS", "matmul-f32/1024_cubed", over_openblas, mean, 0.85),
    *network_figures("ResNet-50 at batch 1", "resnet50-b1", 1.05, 0.95),
    *network_figures("ResNet-50 at batch 8", "resnet50-b8", 1.05, 0.95),
    *network_figures("YOLO9000 at batch 1", "yolo9000-b1", 1.05, 0.95),
    *network_figures("MobileNet v1 at batch 8", "mobilenet_v1-b8", 1.15, None),
    *map(rate_figure, PASSES, (0.75, 0.5, 0.5)),
    Figure("TCCG contractions over the better of NumPy and PyTorch, mean", "tccg/", over_peer, mean, 1.6),
    Figure("TCCG contractions over OpenBLAS's matmul of equal size, mean", "tccg/", over_yardstick, mean, 0.8),
    Figure("AVX2: f64 matmul 1024³ over OpenBLAS", "matmul-avx2/.*f64", over_peer, mean, 0.95),
    Figure("AVX2: f32 matmul over the better peer, mean", "matmul-avx2/.*f32", over_peer, mean, 0.95),
    Figure("AVX2: f32 matmul over the better peer, worst", "matmul-avx2/.*f32", over_peer, least, 0.9),
    Figure("AVX2: ResNet-50 at batch 8, forward, over oneDNN", "resnet50-b8-avx2/", over_peer, total, 0.95),
    Figure("Held-out matmuls over the better peer, mean", "other-matmul", over_peer, mean),
    Figure("Held-out convolutions over oneDNN, mean", "other-convolutions/", over_peer, mean),
    Figure("Untuned time over tuned time, mean", KERNELS, over_tuned, mean, 1.05, True),
    Figure("The LP's first plan over the refined plan, mean", "plans/", over_peer, mean, 0.9),
    Figure("A constant tile in its place over the refined plan, mean", "plans/", constant_over_refined, mean),
    Figure("Making the first plan, slowest", "plans/", lambda row: row.setup_seconds * 1e3, most, 1, True, " ms"),
    Figure("A user's tiles over the default kernel, worst matmul", "schedules/matmul", over_peer, least, 0.8),
    Figure("A user's tiles over the default kernel, worst convolution", "schedules/convolution", over_peer, least, 0.8),
    time_figure("First run of a strided convolution's gradient, slowest", "strided-gradient", 1.5),
    Figure("Planning and compiling, mean", KERNELS, lambda row: row.compile_seconds, mean, 1, True, " s"),
    Figure("Planning and compiling, slowest", KERNELS, lambda row: row.compile_seconds, most, 1, True, " s"),
    Figure("Start from the cache, mean", KERNELS, lambda row: row.cached_start_seconds * 1e3, mean, 30, True, " ms"),
    Figure("Start from the cache, slowest", KERNELS, lambda row: row.cached_start_seconds * 1e3, most, 30, True, " ms"),
    Figure(
        "Workspace over the larger of 32 MiB and 10% of the operands, most", KERNELS, workspace_share, most, 1, True
    ),
    time_figure("`tile` on three levels, 7-loop convolution, slowest", "convolution", 0.2),
    time_figure("`tile` on three levels, 12-loop contraction, slowest", "contraction", 2),
    time_figure("`sweep` of ResNet-50 over 9 capacities", "sweep", 10),
    time_figure("`tile` of a transformer layer, fused", "layer", 2),
    time_figure("`sweep` of ResNet-101 over 9 capacities, fused", "network", 20),
    Figure("Cached Python call, slowest", "analysis/python-cached/", lambda x: x.seconds * 1e6, most, 30, True, " µs"),
    Figure("First Python call, slowest", "analysis/python-first/", lambda x: x.seconds * 1e3, most, 50, True, " ms"),
    Figure("`einsum` over NumPy on 20 new shapes, mean", "drop-in/new/", over_peer, mean, 1.2),
    Figure("`einsum` over NumPy on 20 new shapes, worst case", "drop-in/new/", over_peer, least, 0.6),
    Figure("`einsum` over NumPy on a warm shape, mean", "drop-in/warm/", over_peer, mean, 2.5),
    Figure("`einsum` over NumPy on a warm shape, worst case", "drop-in/warm/", over_peer, least, 0.9),
    Figure("Complex `einsum` over NumPy, mean", "drop-in/complex/", over_peer, mean, 2),
    Figure("PySCF's CCSD with our `einsum` over without, cold", "drop-in/ccsd", over_peer, least, 2),
    Figure("DMRG with truncated bonds over opt_einsum, cold", "drop-in/dmrg", over_peer, least, 1.5),
    Figure("25-qubit circuit over opt_einsum, cold", "drop-in/circuit", over_peer, least, 1.5),
    Figure("Antisymmetric ladder over whole arrays", "symmetry/ladder", over_peer, least, 4),
    Figure("MP3 over whole arrays", "symmetry/mp3", over_peer, least),
    Figure("Four-index transform over whole arrays", "symmetry/four", over_peer, least),
    Figure("CP-ALS sweep over TensorLy, worst case", "programs/cp-als/", over_tensorly, least, 3),
    Figure("CP-ALS sweep over a NumPy dimension tree, worst case", "programs/cp-als/", over_peer, least, 1),
    Figure(
        "Gauss-Newton product over the better of PyTorch and JAX, worst case", "programs/gauss", over_peer, least, 2
    ),
    Figure("DMRG product over the better of PyTorch and JAX, worst case", "programs/dmrg/", over_peer, least, 2),
    Figure("Training step of a residual CNN over PyTorch", "programs/training/", over_peer, least, 1),
    Figure(
        "Optimizing and compiling these programs, slowest", "programs/", lambda x: x.compile_seconds, most, unit=" s"
    ),
    time_figure("Optimizing, compiling and running an example, cold, slowest", "example", 10),
    Figure("Attention and its gradient over PyTorch's fused kernel, mean", "fused-attention/", over_peer, mean, 1.2),
    Figure("Attention and its gradient over that kernel, worst case", "fused-attention/", over_peer, least, 1.05),
    Figure("Softmax, norms, losses and their gradients over PyTorch, mean", "fused-rows/", over_peer, mean, 1.1),
    Figure("Softmax, norms, losses and their gradients over PyTorch, worst case", "fused-rows/", over_peer, least, 1),
    Figure("Chains of layers over PyTorch, mean", "fused-chains/", over_peer, mean, 2),
    Figure("Chains of layers over PyTorch, worst case", "fused-chains/", over_peer, least, 1.5),
    Figure("3×3 convolutions with `--winograd` over oneDNN, mean", "winograd/", over_peer, mean, 2.5),
    Figure("3×3 convolutions with `--winograd` over oneDNN, worst case", "winograd/", over_peer, least, 2),
    Figure("SYRK's time over the full product's, worst size", "domains/syrk/", over_whole, most, 0.6, True),
    Figure("SYRK over OpenBLAS, mean", "domains/syrk/", over_peer, mean),
    Figure("TRMM's time over the full product's, worst size", "domains/trmm/", over_whole, most, at_most=True),
    Figure("TRMM over OpenBLAS, mean", "domains/trmm/", over_peer, mean),
    Figure("Min-plus 1024³ over plain loops", "domains/min-plus/", over_peer, mean, 5),
    Figure("Min-plus 1024³ over plain loops on as many threads", "domains/min-plus-threaded/", over_peer, mean),
    time_figure("Optimizing 1,000 statements, slowest", "statements", 5),
    Figure("Sparse CP sweep over SPLATT, mean", "cp/(real|10-)", over_peer, mean, 2),
    Figure("Sparse CP sweep over SPLATT, worst case", "cp/(real|10-)", over_peer, least, 1),
    Figure("Time to SPLATT's fit, its over ours, mean", "fits/plain/", over_peer, mean, 3),
    Figure("Our first start's fit over SPLATT's, worst case", "fits/plain/", lambda x: x.saving, least, 1),
    Figure("Time to the better of TensorLy's and pyttb's fits, mean", "fits/(?!plain/)", over_peer, mean, 5),
    Figure("Time to the better of TensorLy's and pyttb's fits, worst case", "fits/(?!plain/)", over_peer, least, 5),
    Figure("Sparse CP sweep over `--memory 0` at orders 36 and 85, worst case", "cp/high", over_peer, least, 5),
    Figure(
        "Sparse CP: chosen plan's time over the best's, mean",
        "cp/(?!10-)",
        lambda x: x.over_best_plan,
        mean,
        at_most=True,
    ),
    Figure(
        "Sparse CP: chosen plan's time over the best's, worst case",
        "cp/(?!10-)",
        lambda x: x.over_best_plan,
        most,
        1.15,
        True,
    ),
    Figure("Sparse CP: factor between storage and its prediction, most", "cp/", storage_misprediction, most, 1.1, True),
    Figure(
        "Reading and building 10 million entries, slowest", "cp/10-", lambda x: x.setup_seconds, most, 5, True, " s"
    ),
    Figure("Their peak memory beside the plan, over the entries' bytes, most", "cp/10-", peak_beside_plan, most),
    Figure("Diffusion gradient in forward runs, ample memory", "adjoints/diffusion/ample", over_whole, most, 4, True),
    Figure("Diffusion gradient over JAX's scan, ample memory", "adjoints/diffusion/ample", over_peer, least, 1),
    Figure("Diffusion gradient in forward runs, 20 snapshots", "adjoints/diffusion/20", over_whole, most, 7, True),
    Figure("Diffusion gradient, 20 snapshots, over JAX's nested scans", "adjoints/diffusion/20", over_peer, least),
    Figure("Its process's peak memory", "analysis/adjoints/memory", held_mib, most, 100, True, " MiB"),
    Figure(
        "That peak over the one with ten times the steps", "analysis/adjoints/longer", lambda x: x.saving, least, 0.99
    ),
    Figure(
        "The peak without the reaction term or `--snapshots`", "analysis/adjoints/linear", held_mib, most, unit=" MiB"
    ),
    Figure("Wave gradient in forward runs, ample memory", "adjoints/wave/ample", over_whole, most),
    Figure("Wave gradient over JAX, worst case", "adjoints/wave/", over_peer, least),
    Figure("Diffusion in 2-D and 3-D over plain OpenMP C, mean", "stencils/diffusion/", over_peer, mean, 2),
    Figure("Diffusion over plain OpenMP C, worst case", "stencils/diffusion/", over_peer, least, 1.5),
    Figure("Diffusion over Devito, mean", "stencils/diffusion/", over_devito, mean),
    Figure("8th-order wave in 2-D and 3-D over plain OpenMP C, mean", "stencils/wave/", over_peer, mean, 1.5),
    Figure("8th-order wave over plain OpenMP C, worst case", "stencils/wave/", over_peer, least, 1.2),
    Figure("8th-order wave over Devito, mean", "stencils/wave/", over_devito, mean),
    Figure(
        "Monitored midpoint step: bytes written over bytes recorded", "analysis/adjoints/rec", lambda x: x.saving, least
    ),
    Figure(
        "Its reverse statements without the analyses over with", "analysis/adjoints/stat", lambda x: x.saving, least
    ),
    Figure("MPI: bytes moved over the bound, worst case", "mpi/bytes", lambda x: x.moved_over_bound, most, 1.25, True),
    Figure("MPI: matmul 4096³ on 2 ranks over 2 threads", "mpi/speed/threads", over_peer, least, 0.85),
    Figure("MPI: matmul 4096³ on 2 ranks over ScaLAPACK's pdgemm", "mpi/speed/pdgemm", over_peer, least, 1),
    Figure("MPI: the same on spread arrays in Python over the command", "mpi/speed/command", over_peer, least, 0.95),
    Figure("Whole models over the better of ONNX Runtime and OpenVINO, mean", "networks/model/", over_peer, mean, 1.25),
    Figure("The same, worst case", "networks/model/", over_peer, least, 0.95),
    Figure("VGG-16 and ResNet-18 with --winograd over those, worst case", "networks/winograd/", over_peer, least, 2),
    Figure("A model's first call, cold, slowest", "networks/start/cold/", lambda x: x.seconds, most, 10, True, " s"),
    Figure("The same from the cache", "networks/start/cached/", lambda x: x.seconds, most, 0.5, True, " s"),
    Figure("A new sequence length", "networks/new-length/", lambda x: x.seconds * 1e3, most, 20, True, " ms"),
    Figure("Decoding with distilgpt2 in bf16 over transformers", "networks/decode", over_peer, least, 2),
    Figure("A transformer block's training step over PyTorch", "networks/train", over_peer, least, 1.2),
    Figure("Steady state: adjoint rounds without warm starts over with", "solvers/warm", lambda x: x.saving, least),
    Figure(
        "CNN gradient at batch 32: temporaries whole over in slices", "solvers/slices", lambda x: x.saving, least, 4
    ),
    Figure("CNN gradient at batch 32: speed in slices over whole", "solvers/slices", over_peer, least, 1),
    Figure("Sparse times dense over SciPy, worst case", "sparse/dense", over_peer, least, 1),
    Figure("Sparse with sparse over SciPy, new patterns, worst case", "sparse/new", over_peer, least),
    Figure("Sparse with sparse over SciPy, known patterns, worst case", "sparse/known", over_peer, least, 1),
    Figure("36-layer CNN gradient: temporaries stored over in 8 MiB", "solvers/recompute", lambda x: x.saving, least),
    Figure("36-layer CNN gradient: speed in 8 MiB over stored", "solvers/recompute", over_peer, least),
    Figure("PolyBench, all 30, over the better of gcc and Polly, mean", ALL_C, over_compilers, mean, 3),
    Figure("The same, worst kernel", ALL_C, over_compilers, least, 0.95),
    Figure("The same, worst stencil that outgrows the cache", STENCILS_C, over_compilers, least, 2),
    Figure("C matmul with flat subscripts over OpenBLAS, worst size", "polybench/flat-matmul", over_peer, least, 0.85),
    Figure("The same at sizes that it was not tuned for, worst size", "polybench/flat-untuned", over_peer, least, 0.85),
]


def headline_threads(rows: list[Row]) -> int:
    counts = {row.threads for row in rows if row.group != analysis.GROUP}
    return TARGET_THREADS if TARGET_THREADS in counts else max(counts, default=TARGET_THREADS)


def headline_rows(rows: list[Row]) -> list[Row]:
    threads = headline_threads(rows)
    return [row for row in rows if row.threads == threads or row.group == analysis.GROUP]


def all_keys() -> list[str]:
    keys = [case.key for case in all_cases()] + [command.key for command in analysis.commands()]
    return keys + [case.key for _, case in comparisons.select()]


def judge(figure: Figure, rows: list[Row], keys: list[str]) -> Line | None:
    """None if no row has the figure."""
    chosen = [row for row in rows if re.match(figure.cases, row.key)]
    usable = figure.usable(rows)
    if not usable:
        return None
    value = figure.combine(usable, figure.value)
    target, remarks = "", []
    if figure.target is not None:
        target = f"{'≤' if figure.at_most else '≥'} {figure.target:g}{figure.unit}"
        remarks.append("met" if (value <= figure.target if figure.at_most else value >= figure.target) else "missed")
    expected = sum(bool(re.match(figure.cases, key)) for key in keys)
    if len(usable) < expected:
        remarks.append(f"only {len(usable)} of {expected} cases measured")
    if failed := sum(bool(row.error) for row in chosen):
        remarks.append(f"{failed} failed")
    return Line(
        figure.title,
        f"{value:.3f}{figure.unit}" if value < 10 else f"{value:.1f}{figure.unit}",
        target,
        "; ".join(remarks),
    )


def summarise(rows: list[Row]) -> list[Line]:
    rows, keys = headline_rows(rows), all_keys()
    return [line for figure in FIGURES if (line := judge(figure, rows, keys))]
