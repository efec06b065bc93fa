"""What the array libraries share for whole programs, and the sweep that an expert writes in NumPy."""

import ctypes
from collections.abc import Callable, Sequence
from functools import reduce
from math import prod
from typing import Any

import numpy

from ..programs import AlsSweep, Program
from .base import Side

Einsum = Callable[..., Any]


def view(address: int, shape: Sequence[int], dtype: str) -> Any:
    element = ctypes.c_float if dtype == "f32" else ctypes.c_double
    return numpy.ctypeslib.as_array((element * prod(shape)).from_address(address)).reshape(shape)


def program_inputs(side: Side, work: Program) -> dict[str, Any]:
    return {name: view(side.work_input(work, name, prod(s)), s, work.dtype) for name, s in work.inputs.items()}


def put_outputs(side: Side, work: Program, answers: Sequence[Any]) -> None:
    for address, shape, answer in zip(side.outputs(work), work.outputs.values(), answers, strict=True):
        view(address, shape, work.dtype)[...] = answer


def cp_model(einsum: Einsum, a: Any, b: Any, c: Any) -> Any:
    return einsum("ijr,kr->ijk", a[:, None, :] * b[None, :, :], c)


def half_energy(einsum: Einsum, given: dict[str, Any], state: Any) -> Any:
    """In the order with the fewest flops."""
    applied = einsum("aue,epqf->aupqf", given["L"], state)
    applied = einsum("aupqf,uvsp->asvqf", applied, given["W1"])
    applied = einsum("asvqf,vwtq->astwf", applied, given["W2"])
    return 0.5 * (state * einsum("astwf,bwf->astb", applied, given["R"])).sum()


def khatri_rao(factors: Sequence[Any]) -> Any:
    """Transposed, as are the factors."""
    return reduce(lambda left, right: (left[:, :, None] * right[:, None, :]).reshape(len(left), -1), factors)


def tree_sweep(work: AlsSweep, given: dict[str, Any]) -> list[Any]:
    """Two matrix products with X, each of which serves half of the modes. The rank comes first in all that they make,
    so that the smaller contractions are batches of matrix-vector products."""
    factors = [numpy.ascontiguousarray(given[name].T) for name in work.modes]
    grams = [factor @ factor.T for factor in factors]
    x = given["X"].reshape(work.extent**2, -1)

    def update(mode: int, product: Any) -> None:
        others = reduce(numpy.multiply, grams[:mode] + grams[mode + 1 :])
        factors[mode] = numpy.linalg.solve(others, product.reshape(work.rank, work.extent))
        grams[mode] = factors[mode] @ factors[mode].T

    def update_pair(mode: int, partial: Any) -> None:
        partial = partial.reshape(work.rank, work.extent, work.extent)
        update(mode, partial @ factors[mode + 1][:, :, None])
        update(mode + 1, factors[mode][:, None, :] @ partial)

    update_pair(0, khatri_rao(factors[2:]) @ x.T)
    (update if work.order == 3 else update_pair)(2, khatri_rao(factors[:2]) @ x)
    return [factor.T for factor in factors]
