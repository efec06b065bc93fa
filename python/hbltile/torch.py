"""A program as a differentiable function of PyTorch's tensors. Its derivatives are programs too.

A traced run is a call of the operator `hbltile::run`, whose first argument says all about it, so that a graph from
torch.compile or torch.export stands alone. torch.func needs an autograd.Function instead. They share the rest."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.fx.experimental.proxy_tensor import get_proxy_mode
from torch.fx.experimental.symbolic_shapes import has_static_value

from . import _cache, _library
from ._arrays import NUMBERS, number_array, numeric_array
from ._batching import batched
from ._compile import Compiled, compile
from ._contraction import reference
from ._device import DeviceArray, common_home, making_room
from ._errors import BadType, Error
from ._plan import Plan
from ._program import ArrayInfo, Program, ProgramArgument, Settings, Source, type_name
from ._sparse import Entries, Sparse, is_sparse, scipy_array
from ._traced_shapes import Shapes, example, output_shapes

__all__ = ["Function", "function"]

MAX_CALLS = 1024  # of which the descriptions are remembered
READING_OPTIONS = ("dtype", "keep", "only_kept")
TORCH_TYPES = {"f64": torch.float64, "f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
TORCH_TYPES |= {"i64": torch.int64, "i32": torch.int32, "i16": torch.int16, "i8": torch.int8, "bool": torch.bool}
TORCH_TYPES |= {"c64": torch.complex64, "c128": torch.complex128}

Names = tuple[str, ...]
Signature = tuple[tuple[tuple[int, ...], torch.dtype], ...]
Outputs = tuple[tuple[str, int, torch.dtype], ...]  # each with its rank
Sparses = Mapping[str, Sparse]


@dataclass(frozen=True)
class _Call:
    """A run of a program. Its tensors are those of `inputs`, and then of `later`."""

    text: str
    name: str  # of the program's file
    settings: str  # the sizes and options, as JSON
    inputs: Names = ()
    numbers: Names = ()  # the inputs that were Python's numbers
    later: Names = ()  # of a second stage: the outputs' gradients, and what the first stage saved

    def extended(self, lines: Sequence[str], keep: Sequence[str], inputs: Sequence[str], **more: Any) -> "_Call":
        source, (sizes, options) = Source(self.text.encode(), self.name), json.loads(self.settings)
        statements = source.ask(_library.source_statements, source.text, len(source.text)).decode()
        settings = json.dumps([sizes, {**options, "keep": list(keep), "only_kept": True, **more}])
        return _Call("\n".join([statements, *lines]), self.name, settings, (*self.inputs, *inputs), self.numbers)


@dataclass(frozen=True)
class _Run:
    """A call as autograd sees it. If gradients are `wanted`, it is the first stage of the program with its adjoint."""

    call: _Call
    wanted: Names = ()


@lru_cache(MAX_CALLS)
def _own(text: str) -> str:
    """Starts the names that derivatives add, and none of the program's."""
    own = "d_"
    while own in text:
        own = "d" + own
    return own


@lru_cache(MAX_CALLS)
def _adjoint(call: _Call, wanted: Names, outputs: Outputs, in_stages: bool) -> _Call:
    """From the inputs and the gradients of these outputs to the wanted gradients, in one reverse sweep."""
    own = _own(call.text)
    ranks = [(name, rank) for name, rank, _ in outputs]
    if len(ranks) == 1:
        lines = [f"{own}by_{name} = vjp({ranks[0][0]}, {name}, {own}of_{ranks[0][0]})" for name in wanted]
    else:
        axes = {name: [f"{own}{axis}_{name}" for axis in range(rank)] for name, rank in ranks}
        term = "real({} * conj({}))" if any(dtype.is_complex for *_, dtype in outputs) else "{} * {}"
        terms = (term.format(reference(name, x), reference(f"{own}of_{name}", x)) for name, x in axes.items())
        lines = [f"{own}total = {' + '.join(terms)}", *(f"{own}by_{x} = grad({own}total, {x})" for x in wanted)]
    keep, seeds = [f"{own}by_{name}" for name in wanted], [f"{own}of_{name}" for name, _ in ranks]
    if in_stages:
        return call.extended(lines, [*(name for name, _ in ranks), *keep], [], stage=1, later=seeds)
    return call.extended(lines, keep, seeds)


@lru_cache(MAX_CALLS)
def _compiled(call: _Call, only_described: bool = False) -> Compiled:
    sizes, options = json.loads(call.settings)
    options |= {"compile": "never", "device": None, "gpu": None} if only_described else {}
    return Compiled(Source(call.text.encode(), call.name), Settings(sizes, {}, options))


def _plan(call: _Call, arrays: Sequence[Any], sparse: Sparses, only_described: bool) -> tuple[Plan, dict[str, Any]]:
    given = {name: x.item() if name in call.numbers else x for name, x in zip(call.inputs, arrays)}
    first, data = _compiled(replace(call, later=()), only_described)._prepare(given | dict(sparse))
    if not call.later:
        return first, data

    # With the first stage's very settings, the program is cut at the same place.
    if (second := _cache.find((first, 2))) is None:
        make = partial(Plan, first._source, replace(first._settings, options={**first._settings.options, "stage": 2}))
        second = making_room(make, common_home(arrays)) if first.has_device else make()
        _cache.store((first, 2), second)
    return second, data | dict(zip(call.later, arrays[len(call.inputs) :]))


def _array(tensor: Tensor) -> Any:
    if tensor.is_cuda:
        return DeviceArray(tensor.detach(), "a tensor")
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)


def _tensor(array: Any) -> Tensor:
    return array if isinstance(array, Tensor) else torch.from_numpy(array)


def _numpy_type(dtype: torch.dtype) -> str:
    return "float32" if dtype == torch.bfloat16 else str(dtype).removeprefix("torch.")


def _described_plan(call: _Call, signature: Signature, sparse: Sparses) -> Plan:
    stand_ins = [np.broadcast_to(np.zeros((), _numpy_type(dtype)), shape) for shape, dtype in signature]
    return _plan(call, stand_ins, sparse, only_described=True)[0]


def _signature(tensors: Sequence[Tensor]) -> Signature:
    return tuple((tuple(map(example, x.shape)), x.dtype) for x in tensors)


@lru_cache(MAX_CALLS)
def _description(call: _Call, signature: Signature, *sparse: tuple[str, Sparse]) -> tuple[list[ArrayInfo], ...]:
    plan = _described_plan(call, signature, dict(sparse))
    for array in plan.outputs:
        if array.entries is not None:
            raise Error(f"the output '{array.name}' is sparse; declare it with `array` to have it as a tensor")
    return plan.inputs, plan.outputs


def _described(call: _Call, tensors: Sequence[Tensor], sparse: Sparses) -> tuple[list[ArrayInfo], ...]:
    """The program's inputs and outputs, from shapes and types alone. The cache must not keep a sparse array alive."""
    signature = _signature(tensors)
    if sparse:
        return _description.__wrapped__(call, signature, *sparse.items())
    return _description(call, signature)


def _ranks(outputs: Sequence[ArrayInfo]) -> Outputs:
    return tuple((x.name, len(x.shape), TORCH_TYPES[x.dtype]) for x in outputs)


def _real_call(run: _Run, tensors: Sequence[Tensor], sparse: Sparses) -> _Call:
    if not run.wanted:
        return run.call
    return _adjoint(run.call, run.wanted, _ranks(_described(run.call, tensors, sparse)[1]), True)


def _results(run: _Run, tensors: Sequence[Tensor], sparse: Sparses) -> list[ArrayInfo]:
    return _described(_real_call(run, tensors, sparse), tensors, sparse)[1]


def _execute(run: _Run, tensors: Sequence[Tensor], sparse: Sparses) -> list[Tensor]:
    call = _real_call(run, tensors, sparse)
    plan, arrays = _plan(call, list(map(_array, tensors)), sparse, only_described=False)
    plan._lengthy = plan._open_ended  # as PyTorch's own operators do, it runs on the caller's team of threads
    results = _compiled(replace(call, later=()), False)._run(plan, arrays)
    return [_tensor(results[x.name]).to(TORCH_TYPES[x.dtype]) for x in plan.outputs]


def _is_inexact(x: ArrayInfo) -> bool:
    return bool(TORCH_TYPES[x.dtype].is_floating_point or TORCH_TYPES[x.dtype].is_complex)


def _is_transformed() -> bool:
    """By torch.func, whose derivatives start from the inputs."""
    return bool(torch._C._are_functorch_transforms_active())


def _are_static(tensors: Sequence[Tensor]) -> bool:
    """What is worth saving depends on the shapes, so a graph for many of them saves nothing."""
    return all([has_static_value(extent) for x in tensors for extent in x.shape])


def _prepared(call: _Call, tensors: Sequence[Tensor], sparse: Sparses, wanted: Names) -> tuple[_Run, Names]:
    """The run, and the name of each result. That of one which is only saved is empty."""
    inputs, outputs = _described(call, tensors, sparse)
    _check_differentiable(inputs, wanted)
    is_real = all(TORCH_TYPES[x.dtype].is_floating_point for x in outputs) and not any(x.is_complex() for x in tensors)
    saves = is_real and not sparse and not call.later and not _is_transformed() and _are_static(tensors)
    run, shown = _Run(call, wanted if saves else ()), {x.name for x in outputs}
    return run, tuple(x.name if x.name in shown else "" for x in _results(run, tensors, sparse))


def _check_differentiable(inputs: Sequence[ArrayInfo], wanted: Names) -> None:
    for array in inputs:
        if array.assigned and array.name in wanted:
            raise Error(
                f"'{array.name}' requires a gradient, but the program writes it, and a derivative is by an "
                "array's last value; pass it under another name, and start the program with a copy"
            )


def _wanted(names: Names, tensors: Sequence[Tensor]) -> Names:
    return tuple([name for name, x in zip(names, tensors) if x.requires_grad]) if torch.is_grad_enabled() else ()


def _applied(run: _Run, tensors: Sequence[Tensor], sparse: Sparses, traced: bool) -> Any:
    if traced:
        return _operator(_encoded(run), list(tensors))
    return _Autograd.apply(run, _Held(sparse), *tensors)  # type: ignore[no-untyped-call, unused-ignore]


def _apply(call: _Call, tensors: Sequence[Tensor], sparse: Sparses, traced: bool) -> dict[str, Tensor]:
    run, names = _prepared(call, tensors, sparse, _wanted(call.inputs, tensors))
    return {name: x for name, x in zip(names, _applied(run, tensors, sparse, traced)) if name}


def _remember(ctx: Any, run: _Run, sparse: Sparses, tensors: Sequence[Tensor], results: Sequence[Tensor]) -> None:
    shown = {x.name for x in _described(run.call, tensors, sparse)[1]}
    ctx.run, ctx.sparse, ctx.results = run, sparse, _results(run, tensors, sparse)
    saved = {x.name: result for x, result in zip(ctx.results, results) if x.name not in shown}
    ctx.saved_names = tuple(saved)
    ctx.mark_non_differentiable(*saved.values(), *(y for x, y in zip(ctx.results, results) if not _is_inexact(x)))
    ctx.save_for_backward(*tensors, *saved.values())
    ctx.set_materialize_grads(False)


def _gradients(ctx: Any, needs: Sequence[bool], gradients: Sequence[Any], traced: bool) -> list[Tensor | None]:
    run, call, own = ctx.run, ctx.run.call, _own(ctx.run.call.text)
    kept, count = ctx.saved_tensors, len(call.inputs)
    tensors, saved = kept[:count], dict(zip(ctx.saved_names, kept[count:]))
    wanted = tuple(name for name, need in zip(call.inputs, needs) if need)
    given = [
        (x, gradient) for x, gradient in zip(ctx.results, gradients) if gradient is not None and x.name not in saved
    ]
    if not given or not wanted:
        return [None] * count

    # What was saved has no derivative of its own, so higher derivatives start again from the inputs.
    seeds = {f"{own}of_{x.name}": gradient for x, gradient in given}
    is_plain = not torch.is_grad_enabled() and not _is_transformed()
    if is_plain and set(wanted) <= set(run.wanted) and len(given) + len(saved) == len(ctx.results):
        second = replace(_real_call(run, tensors, {}), later=(*seeds, *saved))
        found = saved | _apply(second, [*tensors, *seeds.values(), *saved.values()], {}, traced)
    else:
        _check_differentiable(_described(call, tensors, ctx.sparse)[0], wanted)
        adjoint = _adjoint(call, wanted, _ranks([x for x, _ in given]), False)
        found = _apply(adjoint, [*tensors, *seeds.values()], ctx.sparse, traced)
    return [found[f"{own}by_{name}"] if name in wanted else None for name in call.inputs]


@lru_cache(MAX_CALLS)
def _for_batch(call: _Call, signature: Signature, inputs: Names, size: int) -> tuple[_Call, set[str]] | None:
    """The call for a whole batch of these inputs, and its arrays that have the batch's axis. None if there is none."""
    plan = _described_plan(call, signature, {})
    settings = replace(
        plan._settings, options={x: y for x, y in plan._settings.options.items() if x in READING_OPTIONS}
    )
    options = {x: y for x, y in json.loads(call.settings)[1].items() if x not in READING_OPTIONS}
    options["dtype"] = plan._settings.options["dtype"]
    try:
        text, varying = batched(plan._source, settings, inputs, f"{_own(call.text)}member", size)
        whole = _Call(text, call.name, json.dumps([{}, options]), call.inputs, tuple(set(call.numbers) - varying))
        shapes = tuple(((size,) * (x in varying) + shape, dtype) for x, (shape, dtype) in zip(call.inputs, signature))
        outputs = _description(whole, shapes)[1]
    except Error:
        return None
    return (
        (whole, varying) if [(x.name, x.dtype) for x in outputs] == [(x.name, x.dtype) for x in plan.outputs] else None
    )


def _mapped(
    run: _Run, tensors: Sequence[Tensor], sparse: Sparses, axes: Sequence[int | None], size: int, traced: bool
) -> tuple[list[Tensor], list[int | None]]:
    """The results under vmap, and the batch's axis in each."""
    call, whole = run.call, None
    stacks = [x.expand(size, *x.shape) if axis is None else x.movedim(axis, 0) for x, axis in zip(tensors, axes)]
    if not (run.wanted or call.later or sparse) and _are_static(stacks):
        inputs = tuple(name for name, axis in zip(call.inputs, axes) if axis is not None)
        whole = _for_batch(call, tuple((shape[1:], dtype) for shape, dtype in _signature(stacks)), inputs, size)
    if whole:
        given = [stack if name in whole[1] else x for name, x, stack in zip(call.inputs, tensors, stacks)]
        results = _apply(whole[0], given, {}, traced)
        return list(results.values()), [0 if name in whole[1] else None for name in results]

    if not size:
        raise Error("vmap runs this program once for each member of the batch, so the batch cannot be empty")
    members = ([x if axis is None else x.select(axis, k) for x, axis in zip(tensors, axes)] for k in range(size))
    made = [torch.stack(each) for each in zip(*(_applied(run, member, sparse, traced) for member in members))]
    return made, [0] * len(made)


class _Held:
    """Keeps torch.func from looking for tensors among the sparse inputs."""

    def __init__(self, sparse: Sparses) -> None:
        self.sparse = sparse


class _Autograd(torch.autograd.Function):  # type: ignore[misc, unused-ignore]
    @staticmethod
    def forward(run: _Run, held: _Held, *tensors: Tensor) -> tuple[Tensor, ...]:
        if get_proxy_mode() and held.sparse:
            raise Error("a call with a sparse input cannot be traced")
        has_stand_ins = any(type(x) not in (Tensor, torch.nn.Parameter) for x in tensors)
        if (has_stand_ins or get_proxy_mode()) and not held.sparse:
            return tuple(_operator(_encoded(run), list(tensors)))
        return tuple(_execute(run, tensors, held.sparse))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
        run, held, *tensors = inputs
        _remember(ctx, run, held.sparse, tensors, output)
        ctx.save_for_forward(*tensors, *(y for x, y in zip(ctx.results, output) if x.name in ctx.saved_names))

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> tuple[Tensor | None, ...]:
        return (None, None, *_gradients(ctx, ctx.needs_input_grad[2:], gradients, traced=False))

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> tuple[Tensor | None, ...]:
        call, own = ctx.run.call, _own(ctx.run.call.text)
        tensors = ctx.saved_tensors[: len(call.inputs)]
        given = {name: x for name, x in zip(call.inputs, tangents[2:]) if x is not None}
        _check_differentiable(_described(call, tensors, ctx.sparse)[0], tuple(given))

        moving = [x.name for x in ctx.results if x.name not in ctx.saved_names and _is_inexact(x)]
        terms = {(y, x): f"{own}{k}_{y}" for y in moving for k, x in enumerate(given)}
        lines = [f"{term} = jvp({y}, {x}, {own}along_{x})" for (y, x), term in terms.items()]
        tangent = call.extended(lines, list(terms.values()), [f"{own}along_{x}" for x in given])
        found = _apply(tangent, [*tensors, *given.values()], ctx.sparse, traced=False)
        totals: dict[str, Any] = {y: sum(found[terms[y, x]] for x in given) for y in moving}
        return tuple(totals.get(x.name) for x in ctx.results)

    @staticmethod
    def vmap(info: Any, axes: tuple[Any, ...], run: _Run, held: _Held, *tensors: Tensor) -> tuple[Any, Any]:
        results, places = _mapped(run, tensors, held.sparse, axes[2:], info.batch_size, traced=False)
        return tuple(results), tuple(places)


@lru_cache(MAX_CALLS)
def _encoded(run: _Run) -> str:
    return json.dumps({**asdict(run.call), "wanted": run.wanted})


@lru_cache(MAX_CALLS)
def _decoded(text: str) -> _Run:
    fields: dict[str, Any] = {key: tuple(x) if isinstance(x, list) else x for key, x in json.loads(text).items()}
    wanted = fields.pop("wanted")
    return _Run(_Call(**fields), wanted)


def _real(run: str, tensors: list[Tensor]) -> list[Tensor]:
    """The graph was traced with the types that shapes alone give."""
    results = zip(_execute(_decoded(run), tensors, {}), _results(_decoded(run), tensors, {}))
    return [y.to(TORCH_TYPES[x.dtype]) for y, x in results]


def _traced_shapes(run: _Run, tensors: Sequence[Tensor]) -> Shapes:
    shapes = [x.shape for x in tensors]
    if run.wanted or run.call.later or _are_static(tensors):
        for extent in (extent for shape in shapes for extent in shape):
            int(extent)  # this fixes it in the graph
        return [x.shape for x in _results(run, tensors, {})]

    plan = _described_plan(run.call, _signature(tensors), {})

    def describe(given: Shapes) -> Shapes:
        settings = replace(plan._settings, shapes=dict(zip(run.call.inputs, given)))
        return [x.shape for x in Program(plan._source, settings).outputs]

    return output_shapes(shapes, describe)


def _fake(text: str, tensors: list[Tensor]) -> list[Tensor]:
    run, device = _decoded(text), next((x.device for x in tensors if x.is_cuda), None)
    results = zip(_results(run, tensors, {}), _traced_shapes(run, tensors))
    return [torch.empty(shape, dtype=TORCH_TYPES[x.dtype], device=device) for x, shape in results]


def _operator_vmap(info: Any, axes: tuple[Any, ...], run: str, tensors: list[Tensor]) -> tuple[list[Tensor], Any]:
    return _mapped(_decoded(run), tensors, {}, axes[1], info.batch_size, traced=True)


# A CUDA graph cannot hold a run. Where PyTorch has this tag, torch.compile leaves the operator out of one.
_tags: dict[str, Any] = {"tags": (torch.Tag.cudagraph_unsafe,)} if hasattr(torch.Tag, "cudagraph_unsafe") else {}
_operator: Any = torch.library.custom_op("hbltile::run", _real, mutates_args=(), device_types=("cpu", "cuda"), **_tags)
_operator.register_fake(_fake)
_operator.register_vmap(_operator_vmap)
_operator.register_autograd(
    lambda ctx, gradients: (None, _gradients(ctx, ctx.needs_input_grad[1], gradients, traced=True)),
    setup_context=lambda ctx, inputs, output: _remember(ctx, _decoded(inputs[0]), {}, inputs[1], output),
)


def _for_graph(program: str, inputs: Names, numbers: Names, wanted: Names, *tensors: Tensor) -> Names:
    """The operator's first argument, and then the names of its results."""
    run, names = _prepared(replace(_decoded(program).call, inputs=inputs, numbers=numbers), tensors, {}, wanted)
    return (_encoded(run), *names)


def _under_transforms(run: str, *tensors: Tensor) -> Any:
    """torch.func cannot differentiate the operator itself."""
    return _applied(_decoded(run), tensors, {}, traced=False)


torch.compiler.allow_in_graph(_under_transforms)  # type: ignore[no-untyped-call, unused-ignore]
torch.compiler.assume_constant_result(_for_graph)  # type: ignore[no-untyped-call, unused-ignore]


def _as_tensor(value: Any, name: str) -> Tensor:
    """Autograd notices a tensor that is changed before the backward pass, but no other input. So those are copied."""
    if isinstance(value, Tensor):
        if value.device.type not in ("cpu", "cuda") or value.layout != torch.strided:
            raise BadType(f"'{name}' is not a dense tensor on the CPU or a CUDA device")
        return value
    if type(value) is float:
        return torch.tensor(value, dtype=torch.float64)
    if type(value) in NUMBERS and isinstance(value, int):
        return torch.tensor(value) if abs(value) < 2**63 else torch.from_numpy(number_array(value, f"'{name}'"))
    if type(value) in NUMBERS:
        return torch.tensor(value, dtype=torch.complex128)
    array = numeric_array(value, f"'{name}'")
    return torch.from_numpy(array.astype(array.dtype.newbyteorder("="), "C"))


def _plain(value: Any) -> Any:
    """An option that JSON has no form for."""
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else str(value)


class Function:
    """Call it with tensors by name. It gives a dict of the outputs, which autograd can differentiate to any order."""

    def __init__(self, compiled: Compiled) -> None:
        source, settings = compiled._source, compiled._settings
        options = {
            name: type_name(x) if name == "dtype" and x is not None else x for name, x in settings.options.items()
        }
        text = source.text.decode(errors="replace")
        self._call = _Call(text, source.name, json.dumps([dict(settings.sizes), options], default=_plain))
        self._program = _encoded(_Run(self._call))

        self._bound: dict[str, Any] = {}
        for name, x in compiled._bound.arrays.items() if compiled._bound else ():
            if isinstance(x, Entries):
                self._bound[name] = Sparse(scipy_array(x, name))
            elif isinstance(x, DeviceArray):
                self._bound[name] = torch.from_dlpack(x.array)  # type: ignore[attr-defined, unused-ignore]
            else:
                self._bound[name] = x.item() if name in compiled._numbers else torch.from_numpy(x)

    def __call__(self, /, **given: Any) -> dict[str, Tensor]:
        inputs = {**self._bound, **given}
        sparse = {name: x for name, x in inputs.items() if not isinstance(x, (Tensor, *NUMBERS)) and is_sparse(x)}
        names = tuple([name for name in inputs if name not in sparse])
        numbers = tuple([name for name in names if type(inputs[name]) in NUMBERS])
        tensors = [_as_tensor(inputs[name], name) for name in names]
        if sparse or not torch.compiler.is_compiling():
            copies = {name: x if isinstance(x, Sparse) else Sparse(x) for name, x in sparse.items()}
            return _apply(replace(self._call, inputs=names, numbers=numbers), tensors, copies, traced=False)

        wanted = _wanted(names, tensors) if _are_static(tensors) and not torch.compiler.is_exporting() else ()
        run, *results = _for_graph(self._program, names, numbers, wanted, *tensors)
        made = _under_transforms(run, *tensors) if _is_transformed() else torch.ops.hbltile.run(run, tensors)
        return {name: x for name, x in zip(results, made) if name}


def function(program: ProgramArgument | Compiled, sizes: Mapping[str, float] | None = None, **options: Any) -> Function:
    """The autograd function of a compiled program, or of `hbltile.compile(program, sizes, **options)`."""
    if isinstance(program, Compiled) and (sizes or options):
        raise Error("a compiled program has its sizes and options already")
    return Function(program if isinstance(program, Compiled) else compile(program, sizes, **options))
