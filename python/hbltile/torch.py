"""A program as a differentiable function of PyTorch's CPU tensors. Its backward pass is a program too."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch

from . import _library
from ._arrays import NUMBERS, numeric_array
from ._compile import Compiled, compile
from ._contraction import reference
from ._errors import BadType, Error
from ._program import ProgramArgument
from ._sparse import Sparse, is_sparse

__all__ = ["Function", "function"]


class Function:
    """Call it with tensors by name. It gives a dict of the outputs, which autograd can differentiate to any order."""

    def __init__(self, compiled: Compiled) -> None:
        self._compiled = compiled
        self._own = "d_"  # starts the names that its derivatives add, and none of the program's
        while self._own.encode() in compiled._source.text:
            self._own = "d" + self._own
        self._adjoints: dict[object, Function] = {}

    def _adjoint(self, inputs: tuple[str, ...], output_ranks: Mapping[str, int], is_complex: bool) -> "Function":
        """From the inputs and the outputs' gradients to the gradients of these inputs, in one reverse sweep."""
        key = (inputs, is_complex, *output_ranks.items())
        if key not in self._adjoints:
            own, source, settings = self._own, self._compiled._source, self._compiled._settings
            if len(output_ranks) == 1:
                (output,) = output_ranks
                lines = [f"{own}by_{name} = vjp({output}, {name}, {own}of_{output})" for name in inputs]
            else:
                axes = {name: [f"{own}{axis}_{name}" for axis in range(rank)] for name, rank in output_ranks.items()}
                term = "real({} * conj({}))" if is_complex else "{} * {}"
                terms = (term.format(reference(name, x), reference(f"{own}of_{name}", x)) for name, x in axes.items())
                lines = [f"{own}total = {' + '.join(terms)}", *(f"{own}by_{x} = grad({own}total, {x})" for x in inputs)]
            statements = source.ask(_library.source_statements, source.text, len(source.text))
            extended = replace(source, text=b"\n".join([statements, *map(str.encode, lines)]))
            options = {**settings.options, "keep": [f"{own}by_{name}" for name in inputs], "only_kept": True}
            self._adjoints[key] = Function(Compiled(extended, replace(settings, options=options)))
        return self._adjoints[key]

    def __call__(self, /, **inputs: Any) -> dict[str, torch.Tensor]:
        tensors = {name: x for name, x in inputs.items() if isinstance(x, torch.Tensor)}
        for name, tensor in tensors.items():
            if tensor.device.type != "cpu" or tensor.layout != torch.strided:
                raise BadType(f"'{name}' is not a dense tensor on the CPU")
        call = _Call(self, list(tensors), {name: x for name, x in inputs.items() if name not in tensors})
        if torch.is_grad_enabled():
            call.wanted = [name for name, tensor in tensors.items() if tensor.requires_grad]
        if call.wanted:
            call.constants = {name: _snapshot(x, f"'{name}'") for name, x in call.constants.items()}
        results = _Autograd.apply(call, *tensors.values())  # type: ignore[no-untyped-call, unused-ignore]
        return dict(zip(call.outputs, results))


def _snapshot(value: Any, name: str) -> Any:
    """Autograd notices a tensor that is changed before the backward pass, but no other input."""
    if type(value) in NUMBERS or isinstance(value, Sparse):
        return value
    return Sparse(value) if is_sparse(value) else numeric_array(value, name).copy()


def _array(tensor: torch.Tensor) -> Any:
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)


class _Call:
    def __init__(self, function: Function, names: list[str], constants: dict[str, Any]) -> None:
        self.function, self.names, self.constants = function, names, constants
        self.wanted: list[str] = []
        self.outputs: list[str] = []

    def forward(self, tensors: tuple[torch.Tensor, ...]) -> tuple[torch.Tensor, ...]:
        compiled = self.function._compiled
        plan, arrays = compiled._prepare(dict(zip(self.names, map(_array, tensors))) | self.constants)
        for array in plan.inputs:
            if array.assigned and array.name in self.wanted:
                raise Error(
                    f"'{array.name}' requires a gradient, but the program writes it, and a derivative is by an "
                    "array's last value; pass it under another name, and start the program with a copy"
                )
        for array in plan.outputs:
            if array.entries is not None:
                raise Error(f"the output '{array.name}' is sparse; declare it with `array` to have it as a tensor")
        results = compiled._run(plan, arrays)
        self.outputs = list(results)
        return tuple(map(torch.from_numpy, results.values()))

    def backward(self, tensors: tuple[torch.Tensor, ...], gradients: tuple[Any, ...]) -> list[torch.Tensor | None]:
        own = self.function._own
        given = {name: gradient for name, gradient in zip(self.outputs, gradients) if gradient is not None}
        if not given:
            return [None] * len(self.names)
        ranks, is_complex = {name: x.dim() for name, x in given.items()}, any(x.is_complex() for x in given.values())
        adjoint = self.function._adjoint(tuple(self.wanted), ranks, is_complex)
        seeds = {f"{own}of_{name}": gradient for name, gradient in given.items()}
        found = adjoint(**dict(zip(self.names, tensors)), **self.constants, **seeds)
        return [found.get(f"{own}by_{name}") for name in self.names]


class _Autograd(torch.autograd.Function):  # type: ignore[misc, unused-ignore]
    @staticmethod
    def forward(ctx: Any, call: _Call, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        ctx.call = call
        ctx.save_for_backward(*tensors)
        ctx.set_materialize_grads(False)
        return call.forward(tensors)

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> tuple[torch.Tensor | None, ...]:
        return (None, *ctx.call.backward(ctx.saved_tensors, gradients))


def function(program: ProgramArgument | Compiled, sizes: Mapping[str, float] | None = None, **options: Any) -> Function:
    """The autograd function of a compiled program, or of `hbltile.compile(program, sizes, **options)`."""
    if isinstance(program, Compiled) and (sizes or options):
        raise Error("a compiled program has its sizes and options already")
    return Function(program if isinstance(program, Compiled) else compile(program, sizes, **options))
