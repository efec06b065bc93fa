"""What the manual says of the measurements: which cases make a workload, and what they are compared with."""

from dataclasses import dataclass

from .results import Row
from .summary import ALL_C, KERNELS, Figure, least, mean, most, over_peer, over_tuned, over_whole


@dataclass(frozen=True)
class Workload:
    title: str
    cases: str  # a pattern for the start of their keys
    peer: str
    network: bool = False  # its layers' times add up
    serial_peer: bool = False  # so our runs on one thread are the fair ones, where there are any
    headline: bool = False  # in the README too


@dataclass(frozen=True)
class Loss:
    workload: Workload
    cause: str


def over_strongest(row: Row) -> float:
    """Each case meets whichever peer and setting is fastest on it."""
    times = (row.peer_seconds, row.untimed_reorders_seconds, row.polly_seconds)
    return min(filter(None, times)) / row.seconds


def network(title: str, cases: str, headline: bool = False) -> Workload:
    return Workload(title, cases, "oneDNN", network=True, headline=headline)


BLAS, AUTODIFF = "OpenBLAS or oneDNN", "PyTorch or JAX"
WORKLOADS = [
    Workload("Matrix products, `f64`", "(other-)?matmul-f64/", "OpenBLAS", headline=True),
    Workload("Matrix products, `f32`", "(other-)?matmul-f32/", BLAS, headline=True),
    Workload("Matrix products, held to AVX2", "matmul-avx2/", BLAS),
    Workload("Triangular products (SYRK, TRMM)", "domains/(syrk|trmm)/", "OpenBLAS"),
    Workload("Min-plus product", "domains/min-plus-threaded/", "threaded C loops"),
    Workload("TCCG tensor contractions", "tccg/", "NumPy or PyTorch", headline=True),
    Workload("`einsum`, each shape new, from an empty cache", "drop-in/new/", "NumPy"),
    Workload("`einsum`, one shape, warm", "drop-in/warm/", "NumPy"),
    Workload("`einsum`, complex", "drop-in/complex/", "NumPy"),
    Workload("CCSD, DMRG and a circuit, whole runs", "drop-in/(ccsd|dmrg|circuit)", "PySCF or opt_einsum"),
    network("ResNet-50 with gradients, batch 1", "resnet50-b1/"),
    network("ResNet-50 with gradients, batch 8", "resnet50-b8/", headline=True),
    network("ResNet-50 forward, batch 8, held to AVX2", "resnet50-b8-avx2/"),
    network("YOLO9000 with gradients, batch 1", "yolo9000-b1/"),
    network("MobileNet v1 with gradients, batch 8", "mobilenet_v1-b8/"),
    Workload("Other convolutions with gradients", "other-convolutions/", "oneDNN"),
    Workload("3×3 convolutions with gradients, `--winograd`", "winograd/", "oneDNN"),
    Workload("Whole ONNX models, batch 1 and 8", "networks/model/", "ONNX Runtime or OpenVINO"),
    Workload("Whole VGG-16 and ResNet-18, `--winograd`", "networks/winograd/", "ONNX Runtime or OpenVINO"),
    Workload("Decoding with distilgpt2, `bf16` weights", "networks/decode", "`transformers`"),
    Workload("Training step of a transformer block", "networks/train", "PyTorch, eager or compiled"),
    Workload("Attention, full and causal, with gradients", "fused-attention/", "PyTorch's fused kernel", headline=True),
    Workload("Softmax, norms and losses, with gradients", "fused-rows/", "PyTorch, eager or compiled"),
    Workload("Chains of narrow layers", "fused-chains/", "PyTorch, eager or compiled"),
    Workload("Training step of a residual CNN", "programs/training/", "PyTorch"),
    Workload("Dense CP-ALS, derived from its loss", "programs/cp-als/", "a dimension tree in NumPy"),
    Workload("Gauss-Newton product of a CP model", "programs/gauss-newton/", AUTODIFF),
    Workload("DMRG Hessian product", "programs/dmrg/", AUTODIFF),
    Workload("Diffusion and waves on large grids", "stencils/", "plain OpenMP C", headline=True),
    Workload("Gradients through time loops", "adjoints/", "JAX"),
    Workload("Sparse CP-ALS", "cp/(real|10-million)/", "SPLATT at its defaults"),
    Workload("Sparse times dense", "sparse/dense/", "SciPy", serial_peer=True),
    Workload("Sparse with sparse, first run", "sparse/new/", "SciPy", serial_peer=True),
    Workload("Sparse with sparse, later runs", "sparse/known/", "SciPy", serial_peer=True),
    Workload("PolyBench's 30 kernels, from C", ALL_C, "Polly or gcc", headline=True),
    Workload("Matrix products, from C", "polybench/flat-matmul/", "OpenBLAS"),
    Workload("The same, at sizes not tuned for", "polybench/flat-untuned/", "OpenBLAS"),
    Workload("Matrix product on 2 MPI ranks", "mpi/speed/pdgemm", "ScaLAPACK"),
]

LOSSES = [
    Loss(
        network("ResNet-50 forward, batch 1", "resnet50-b1/.*/forward"),
        "We pack the filter in every run, and small images reuse it little. YOLO9000 loses in the same way.",
    ),
    Loss(
        network("MobileNet's depthwise input gradients of stride 2", "mobilenet_v1-b8/dw(2|4|6|12)/input"),
        "Each runs in four pieces, and each piece reads the output's gradient again.",
    ),
    Loss(
        Workload("The largest TCCG contractions", "tccg/ccsd:(ab-ac-cb|abcd-(ae|ea)..-....$)", "NumPy or PyTorch"),
        "They are large square matrix products, where MKL's copies cost little and its kernel is faster.",
    ),
    Loss(
        Workload("The first sum of two sparse arrays", "sparse/new/sum", "SciPy", serial_peer=True),
        "It sorts and joins their patterns, which later runs reuse.",
    ),
    Loss(
        Workload("Four-index transform on packed arrays", "symmetry/four-index", "our own, on whole arrays"),
        "It has fewer flops, but repacks between its steps.",
    ),
]

COSTS = [
    Figure("Planning and compiling a kernel, mean", KERNELS, lambda x: x.compile_seconds, mean, unit=" s"),
    Figure("The same, slowest", KERNELS, lambda x: x.compile_seconds, most, unit=" s"),
    Figure("Starting a kernel from the cache, mean", KERNELS, lambda x: x.cached_start_seconds * 1e3, mean, unit=" ms"),
    Figure(
        "Optimizing and compiling a whole program, slowest", "programs/", lambda x: x.compile_seconds, most, unit=" s"
    ),
    Figure(
        "A repeated small call from Python, slowest",
        "analysis/python-cached/",
        lambda x: x.seconds * 1e6,
        most,
        unit=" µs",
    ),
    Figure("An ONNX model's first answer, slowest", "networks/start/cold/", lambda x: x.seconds, most, unit=" s"),
    Figure("The same from the cache", "networks/start/cached/", lambda x: x.seconds, most, unit=" s"),
    Figure("A new sequence length of MiniLM", "networks/new-length/", lambda x: x.seconds * 1e3, most, unit=" ms"),
    Figure("`tile` for three caches, on up to 12 loops, slowest", "analysis/con", lambda x: x.seconds, most, unit=" s"),
    Figure("Untuned time over tuned time, mostly of slow kernels, mean", KERNELS, over_tuned, mean),
    Figure("Speed of the dual LP's plan over the refined plan's, mean", "plans/", over_peer, mean),
    Figure("Speed of a user's tiles over the default kernel's, worst", "schedules/", over_peer, least),
    Figure("A gradient through 1,000 steps, in forward runs", "adjoints/diffusion/ample", over_whole, most),
    Figure("The same with 20 snapshots", "adjoints/diffusion/20", over_whole, most),
    Figure("Speed-up of an antisymmetric contraction from packing", "symmetry/ladder", over_peer, least),
    Figure("Bytes that an MPI rank moves over the bound, worst", "mpi/bytes/", lambda x: x.moved_over_bound, most),
]
