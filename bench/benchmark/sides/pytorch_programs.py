"""Whole programs in eager PyTorch. A product keeps the graph that it differentiates, as an iterative solver would."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.nn import functional

from ..programs import TrainingStep
from .numpy_programs import cp_model, half_energy

Computation = Callable[[], Sequence[Any]]


def gauss_newton_product(given: dict[str, Any]) -> Computation:
    factors, directions = [given[name].requires_grad_() for name in "ABC"], [given["P" + name] for name in "ABC"]
    model = cp_model(torch.einsum, *factors)
    seed = torch.zeros_like(model, requires_grad=True)
    pulled_back = torch.autograd.grad(model, factors, seed, create_graph=True)

    def product() -> Any:
        change = torch.autograd.grad(pulled_back, seed, directions, retain_graph=True)
        return torch.autograd.grad(model, factors, change, retain_graph=True)

    return product


def dmrg_product(given: dict[str, Any]) -> Computation:
    state = given["T"].requires_grad_()
    gradient = torch.autograd.grad(half_energy(torch.einsum, given, state), state, create_graph=True)
    return lambda: torch.autograd.grad(gradient, state, given["V"], retain_graph=True)


def training_step(work: TrainingStep, given: dict[str, Any], channels_last: bool) -> Computation:
    """Images and filters are put into PyTorch's own layout beforehand, and the new filters stay in it."""
    layout = torch.channels_last if channels_last else torch.contiguous_format
    images = given["X"].permute(0, 3, 1, 2).contiguous(memory_format=layout)
    weights = {name: given[name] for name in work.outputs}
    weights |= {
        name: w.permute(3, 2, 0, 1).contiguous(memory_format=layout) for name, w in weights.items() if w.ndim == 4
    }
    trained = [weight.requires_grad_() for weight in weights.values()]

    def layer(source: Any, name: str, stride: int = 1) -> Any:
        return functional.conv2d(source, weights["F" + name], weights["B" + name], stride, padding=1)

    def step() -> list[Any]:
        hidden = images
        for stage in range(len(work.widths)):
            skip = layer(hidden, f"{stage}a", 2 if stage else 1).relu_()
            hidden = layer(layer(skip, f"{stage}b").relu_(), f"{stage}c").add_(skip).relu_()
        scores = hidden.mean((2, 3)) @ weights["Dense"]
        loss = scores.logsumexp(1).sum() - (scores * given["Labels"]).sum()
        gradients = torch.autograd.grad(loss, trained)
        with torch.no_grad():
            updated = torch._foreach_add(trained, gradients, alpha=-work.rate)
        return [w.permute(2, 3, 1, 0) if w.ndim == 4 else w for w in updated]

    return step
