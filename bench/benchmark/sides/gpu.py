"""Times hbltile and PyTorch in turns, on the same tensors and through their Python interfaces, in f32 with TF32 off.

PyTorch calls cuBLAS for a product and cuDNN for a convolution. Where it has several ways, the fastest counts."""

import sys
import time
from collections import defaultdict
from collections.abc import Callable
from statistics import geometric_mean, median
from typing import Any

import hbltile
import torch

from ..fused import Fused
from ..gpu import TARGETS, GpuCase, select
from ..programs import Program
from ..work import Contraction, Convolution
from .pytorch_fused import fused_computation
from .pytorch_programs import Computation

Tensors = dict[str, Any]
TOLERANCE = 2e-3  # of the largest magnitude; cuDNN's transforms lose digits
TURN_SECONDS, LEAST_TURNS = 0.02, 5
MIN_PLUS_ROWS = 32  # at a time, so that the sums fit in memory


def random(*shape: int) -> Any:
    return 2 * torch.rand(shape) - 1


def contraction(work: Contraction) -> tuple[Tensors, list[Computation]]:
    a, b = (random(*shape) for shape in work.shapes[:2])
    return {"A": a, "B": b}, [lambda: [torch.einsum(work.einsum, a, b).contiguous()]]


def convolution(work: Convolution) -> tuple[Tensors, list[Computation]]:
    """Of one group. Each of cuDNN's layouts gets its operands beforehand."""
    x, w, dy = (random(*(work.extents[axis] for axis in work.axes[name] if axis != "g")) for name in "XWY")
    geometry = [work.stride] * 2, [work.pad] * 2, [1, 1], False, [0, 0], 1

    def in_layout(layout: Any) -> Computation:
        permuted = x.permute(0, 3, 1, 2), w.permute(3, 2, 0, 1), dy.permute(0, 3, 1, 2)
        image, filters, seed = (each.contiguous(memory_format=layout) for each in permuted)
        if work.output == "Y":
            return lambda: [torch.ops.aten.convolution(image, filters, None, *geometry).permute(0, 2, 3, 1)]
        place, axes = (0, (0, 2, 3, 1)) if work.output == "dX" else (1, (2, 3, 1, 0))
        wanted, backward = [k == place for k in range(3)], torch.ops.aten.convolution_backward
        return lambda: [backward(seed, image, filters, None, *geometry, wanted)[place].permute(axes)]

    given = {"X": x, "W": w} | ({} if work.output == "Y" else {"dY": dy})
    return given, [in_layout(torch.channels_last), in_layout(torch.contiguous_format)]


def min_plus(a: Any, b: Any) -> list[Computation]:
    def whole(rows: Any) -> Any:
        return (rows[:, :, None] + b).amin(1)

    compiled = torch.compile(whole, dynamic=False)
    return [lambda: [torch.cat([whole(rows) for rows in a.split(MIN_PLUS_ROWS)])], lambda: [compiled(a)]]


def program(work: Program) -> tuple[Tensors, list[Computation]]:
    given = {name: work.scale(name) * random(*shape) for name, shape in work.inputs.items()}
    if isinstance(work, Fused):
        return given, [fused_computation(work, {name: x.detach() for name, x in given.items()}, compiles=True)]
    return given, min_plus(given["A"], given["B"])


def seconds_of(run: Computation, calls: int, wait: Callable[[], None]) -> float:
    wait()
    start = time.perf_counter()
    for _ in range(calls):
        run()
    wait()
    return (time.perf_counter() - start) / calls


def measure(case: GpuCase, seconds: float, wait: Callable[[], None]) -> tuple[float, float]:
    """Our time and the best peer's, once their answers agree."""
    work = case.work
    if isinstance(work, Program):
        given, peers = program(work)
    else:
        given, peers = contraction(work) if isinstance(work, Contraction) else convolution(work)
    function = hbltile.compile(work.program(), dtype="f32")
    sides: list[Computation] = [lambda: list(function(**given).values()), *peers]
    for peer in peers:
        for own, theirs in zip(sides[0](), peer(), strict=True):
            if not (torch.as_tensor(own) - theirs).abs().max() <= TOLERANCE * theirs.abs().max():
                raise ValueError("the answers differ")

    calls = [max(int(TURN_SECONDS / seconds_of(side, 2, wait)), 1) for side in sides]
    turns: list[list[float]] = []
    end = time.perf_counter() + seconds
    while len(turns) < LEAST_TURNS or time.perf_counter() < end:
        turns.append([seconds_of(side, count, wait) for side, count in zip(sides, calls)])
    ours, *others = map(median, zip(*turns))
    return ours, min(others)


def main(device: str, only: str, seconds: float) -> int:
    if device == "cuda" and not torch.cuda.is_available():
        raise SystemExit(f"bench: PyTorch {torch.__version__} cannot use this GPU or its driver")
    torch.set_default_device(device)
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    library = torch.get_device_module(device)
    print(f"{library.get_device_name() if device == 'cuda' else device}, PyTorch {torch.__version__}")

    ratios, failed = defaultdict(list), 0
    for case in select(only):
        try:
            ours, theirs = measure(case, seconds, library.synchronize)
        except (ValueError, RuntimeError) as error:
            print(f"{case.key:<54} FAILED  {error}", flush=True)
            failed += 1
            continue
        ratios[case.group].append(theirs / ours)
        line = f"{case.key:<54} {ours * 1e3:9.3f} ms {case.work.flops / ours / 1e9:8.0f} GFLOP/s"
        print(f"{line}  ratio {theirs / ours:5.2f}  {TARGETS[case.group][0]} {theirs * 1e3:.3f} ms", flush=True)
        hbltile.clear_cache()

    for group, found in ratios.items():
        (peer, target), mean = TARGETS[group], geometric_mean(found)
        verdict = "met" if mean >= target else "missed"
        print(f"{group}: {mean:.2f} times the speed of {peer} in {len(found)} cases; target {target}, {verdict}")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2], float(sys.argv[3])))
