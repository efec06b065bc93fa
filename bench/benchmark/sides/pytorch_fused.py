"""Attention, rows and chains with PyTorch's own fused operators, eager or under torch.compile."""

import ctypes
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch.nn import functional

from ..fused import EPSILON, Attention, Fused, InvertedResidual, NarrowMlp, Rows
from .pytorch_programs import Computation

Forward = Callable[[], Any]


def attention(work: Attention, given: dict[str, Any]) -> Forward:
    """Its fused kernel wants a batch axis, and takes a window as a mask that is made beforehand."""
    mask = given.get("B")
    if work.window:
        allowed = torch.ones(work.tokens, work.tokens, dtype=torch.bool).tril().triu(1 - work.window)
        mask = torch.zeros(allowed.shape).masked_fill(~allowed, -torch.inf)

    def attend() -> Any:
        operands = (given[name].view(1, -1, work.tokens, work.width) for name in "QKV")
        result = functional.scaled_dot_product_attention(
            *operands, attn_mask=mask, is_causal=work.causal and mask is None, enable_gqa=work.sharing > 1
        )
        return result.view(work.outputs["O"])

    return attend


def rows(work: Rows, given: dict[str, Any]) -> Forward:
    x, width = given["X"], (work.columns,)
    return {
        "softmax": lambda: torch.softmax(x, 1),
        "layer-norm": lambda: functional.layer_norm(x, width, given["w"], given["b"], EPSILON),
        "rms-norm": lambda: functional.rms_norm(x, width, given["w"], EPSILON),
        "cross-entropy": lambda: functional.cross_entropy(x, given["T"], reduction="sum"),
    }[work.kind]


def narrow_mlp(given: dict[str, Any]) -> Forward:
    return lambda: torch.addmm(given["b"], given["X"], given["U"]).relu_() @ given["V"]


def nearest_centre(given: dict[str, Any]) -> Forward:
    x, centres = given["X"], given["C"]
    return lambda: torch.addmm(centres.square().sum(1), x, centres.T, alpha=-2).amin(1) + x.square().sum(1)


def inverted_residual(work: InvertedResidual, given: dict[str, Any]) -> Forward:
    """The filters are put into PyTorch's own layout beforehand."""
    x = given["X"].permute(0, 3, 1, 2)
    filters = (given["U"].T[:, :, None, None], given["F"].permute(2, 0, 1)[:, None], given["V"].T[:, :, None, None])
    expand, depthwise, project = (each.contiguous(memory_format=torch.channels_last) for each in filters)

    def block() -> Any:
        hidden = functional.relu6(functional.conv2d(x, expand, given["a"]), inplace=True)
        hidden = functional.conv2d(hidden, depthwise, given["b"], padding=1, groups=work.wide)
        return functional.conv2d(functional.relu6(hidden, inplace=True), project).add_(x).permute(0, 2, 3, 1)

    return block


def compiled(forward: Forward) -> Forward:
    """conda-forge's build leaves SLEEF out of the generated code's link, and would then write scalar code."""
    from torch._inductor import config

    if (sleef := Path(sys.prefix) / "lib/libsleef.so").exists():
        ctypes.CDLL(str(sleef), ctypes.RTLD_GLOBAL)
        config.cpp.vec_isa_ok = True
    torch.compiler.reset()
    made: Forward = torch.compile(forward, dynamic=False)
    return made


def forward_of(work: Fused, given: dict[str, Any]) -> Forward:
    if isinstance(work, Attention):
        return attention(work, given)
    if isinstance(work, Rows):
        return rows(work, given)
    if isinstance(work, InvertedResidual):
        return inverted_residual(work, given)
    return narrow_mlp(given) if isinstance(work, NarrowMlp) else nearest_centre(given)


def fused_computation(work: Fused, given: dict[str, Any], compiles: bool) -> Computation:
    varied = [given[name[1:]].requires_grad_() for name in work.outputs if name.startswith("d")]
    forward = compiled(forward_of(work, given)) if compiles else forward_of(work, given)

    def run() -> list[Any]:
        result = forward()
        return [result.detach(), *(torch.autograd.grad(result, varied, given.get("G")) if varied else ())]

    return run
