"""The program that is being written: its arrays, with names of the language, and its statements."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from math import prod
from typing import Any

import numpy as np

from .._arrays import EXACT_IN_F64
from .._errors import Error
from .tensor import (
    Affine,
    Array,
    Axis,
    Data,
    Loop,
    Position,
    Shape,
    Tensor,
    axis_of,
    common_parts,
    filled,
    grouped,
    is_real,
    number,
    plain_axes,
    whole,
    widened_type,
)
from .tracing import varies

LONGEST_NAME = 60
WORD = re.compile(r"(?<![\w.])[A-Za-z]\w*", re.ASCII)
NAME = re.compile(rf"({WORD.pattern})([\[:]?)", re.ASCII)
# The words of the language and the names of our indices, which a scalar could be mistaken for.
TAKEN = re.compile(
    r"[a-z]\d*(_\d+)?|inf|size|const|array|output|function|for|repeat|reverse|fixpoint|detach|through|orthonormal|where"
    r"|and|when|value|len|sum|prod|(arg)?m(ax|in)|exp|log|sqrt|abs|a?(sin|cos|tan)h?|atan2|erf|sigmoid|softplus|log1p"
    r"|expm1|floor|round|pad|bool|bf16"
)
STORAGE_TYPES = {"float64": "f64", "float32": "f32", "float16": "f16", "bfloat16": "bf16", "bool": "bool"}
STORAGE_TYPES |= {"int8": "i8", "int16": "i16", "int32": "i32", "int64": "i64"}
WIDER_TYPES = {"uint8": "i16", "uint16": "i32", "uint32": "i64", "uint64": "i64"}  # the language has no unsigned ones
SAME_WIDTHS = {"uint8": "i8", "uint16": "i16", "uint32": "i32", "uint64": "i64"}
EMPTY_RESULTS = {"sum": 0, "prod": 1, "max": -np.inf, "min": np.inf}

Operand = tuple[Tensor, Sequence[str]]  # with an index for each axis


def stem_of(text: str, otherwise: str, longest: int = LONGEST_NAME) -> str:
    stem = "_".join(re.findall("[A-Za-z0-9]+", text))[-longest:] or otherwise
    return stem if stem[0].isalpha() else f"{otherwise}_{stem}"


@cache
def _type_name(dtype: np.dtype[Any], for_analysis: bool) -> str | None:
    if dtype.itemsize == 1 and (wide := widened_type(dtype)) != dtype:
        return "i8" if for_analysis else STORAGE_TYPES[wide.name]
    return (STORAGE_TYPES | (SAME_WIDTHS if for_analysis else WIDER_TYPES)).get(dtype.name)


def indices_for(rank: int) -> list[str]:
    return [f"i{axis}" for axis in range(rank)]


def lowest(dtype: np.dtype[Any], sign: int = 1) -> Any:
    """With a negative sign, the highest. That of 64 bits is as far as a statement's numbers are exact."""
    if is_real(dtype):
        return -sign * np.inf
    limits = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return max(int(limits[0]), -EXACT_IN_F64) if sign > 0 else min(int(limits[1]), EXACT_IN_F64)


class Writer:
    def __init__(self, for_analysis: bool, dtype: str | None) -> None:
        self.for_analysis, self.dtype = for_analysis, dtype
        self.arrays: dict[str, Array] = {}
        self.index_arrays: set[Array] = set()
        self.written: set[Array] = set()
        self.lines: list[str] = []
        self._counts: dict[str, int] = {}
        self.never_runs = False  # in a block without a pass, which is written only for its shapes
        # Of the node that is being written.
        self.stem, self.label, self.makes_output = "t", "", False

    def storage_type(self, array: Array) -> str:
        if self.dtype and array not in self.index_arrays and (self.for_analysis or is_real(array.dtype)):
            return self.dtype
        if (name := _type_name(array.dtype, self.for_analysis)) is None:
            raise Error(f"hbltile has no type for {array.dtype.name}" + "; give a dtype" * self.for_analysis)
        return name

    def new_array(self, text: str, shape: Shape, dtype: np.dtype[Any], load: Callable[[], Data] | None = None) -> Array:
        name = stem = stem_of(text, "t")
        if TAKEN.fullmatch(stem) and not (shape and len(stem) == 1):
            name = stem = f"{stem}_"
        while name in self.arrays:
            self._counts[stem] = self._counts.get(stem, 1) + 1
            name = f"{stem}_v{self._counts[stem]}"
        self.arrays[name] = Array(name, shape, dtype, load=load)
        return self.arrays[name]

    def constant(self, data: Data, name: str = "") -> Tensor:
        is_number = is_real(data.dtype) or data.dtype.kind in "biu"
        if data.size == 1 and is_number and (is_real(data.dtype) or abs(int(data.flat[0])) <= EXACT_IN_F64):
            return filled(data.shape, data.flat[0], data.dtype)
        return whole(self.new_array(name or f"{self.stem}_table", data.shape, data.dtype, lambda: data))

    def integers(self, elements: Data, dtype: np.dtype[Any]) -> Tensor:
        """A constant whose elements may be traced."""
        if elements.dtype != object or not varies(elements.flat):
            return self.constant(elements.astype(dtype), self.stem)
        made = whole(self.new_array(self.stem, elements.shape, dtype, lambda: elements.astype(dtype)))
        if elements.size == 1:
            made = replace(made, source=number(elements.flat[0]), subscripts=())
        return replace(made, extents=elements)

    def new(self, axes: Sequence[Axis], dtype: np.dtype[Any], keeps_units: bool = False) -> Tensor:
        """Its array has an axis for each part. Those of extent 1 would only keep statements from fusing."""
        axes = [[Loop(loop.name, loop.extent) for loop in axis] for axis in axes]
        loops = [loop for axis in axes for loop in axis if loop.extent != 1 or keeps_units or self.makes_output]
        if any(loop.extent == 0 for loop in loops):
            return Tensor(axes, dtype, "0")
        array = self.new_array(self.stem, tuple(loop.extent for loop in loops), dtype)
        self.storage_type(array)
        return Tensor(axes, dtype, array, [Affine({loop: 1}) for loop in loops])

    def assign(
        self, target: Tensor, positions: Sequence[Position], body: str, loops: Iterable[Loop], operator: str = "="
    ) -> None:
        """`loops` are all that the statement has, but those of an enclosing block."""
        sizes = {loop.name: loop.extent for loop in loops if loop.extent != 1}
        if isinstance(target.source, str) or 0 in sizes.values():
            return
        subscripts = list(map(str, target.subscripts_at(positions)))
        for axis, extent in enumerate(target.source.shape):
            if extent == 1 and subscripts[axis] == "0":  # a loop on each axis makes it a map, which can be fused
                subscripts[axis], sizes[f"u{axis}"] = f"u{axis}", 1
        left = f"{target.source.name}[{','.join(subscripts)}]" if subscripts else target.source.name
        self.written.add(target.source)
        self.statement(f"{left} {operator} {body}", sizes)

    def statement(self, text: str, sizes: Mapping[str, int]) -> None:
        words = set(WORD.findall(text))
        for array in self._arrays_in(text):
            self.storage_type(array)
        if used := [f"size {name} = {extent}" for name, extent in sizes.items() if name in words]:
            self.lines.append("; ".join(used))
        self.lines.append(f"{self.label}: {text}" if self.label else text)
        self.label = ""

    def define(self, axes: Sequence[Axis], dtype: np.dtype[Any], body: str, reduced: Axis = ()) -> Tensor:
        made = self.new(axes, dtype)
        self.assign(made, axes, body, [*(loop for axis in axes for loop in axis), *reduced])
        return made

    def copy(self, source: Tensor, target: Tensor) -> None:
        """The target's axes have one part each."""
        label, self.label = self.label, ""
        axes = [axis_of(index, source.parts(k)) for k, index in enumerate(indices_for(source.rank))]
        self.assign(target, axes, source.at(*axes), (loop for axis in axes for loop in axis))
        self.label = label

    def stored(self, x: Tensor, merged: Iterable[int], keeps_units: bool = False) -> Tensor:
        """A copy in which these axes have one part."""
        merged = set(merged)
        axes = [axis_of("", [x.shape[k]] if k in merged else x.parts(k)) for k in range(x.rank)]
        made = self.new(axes, x.dtype, keeps_units)
        self.copy(x, made)
        return made

    def plain(self, x: Tensor, *axes: int) -> Tensor:
        """With one part on these axes, so that any affine position will do there."""
        return self.stored(x, axes) if any(len(x.axes[axis]) > 1 for axis in axes) else x

    def spanning(self, x: Tensor, axes: Sequence[int], pad: Any = None) -> Tensor:
        """With whole axes of an array there, for an index array to subscript, or to read `pad` outside."""
        wanted = None if pad is None else number(pad).strip("()")
        if self.never_runs:
            return self.plain(x, *axes)
        if not x.size:
            raise Error("it reads outside an empty tensor")
        clashes = isinstance(x.source, Array) and x.source.pad not in (None, wanted or "")
        if clashes or isinstance(x.source, str) or not all(map(x.spans_array, axes)):
            x = self.stored(x, axes, keeps_units=any(x.shape[axis] == 1 for axis in axes))
        assert isinstance(x.source, Array)
        x.source.pad = wanted or ""  # an index outside must stay an error, so nothing may pad that array later
        return x

    def reshaped(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        if prod(shape) != x.size or any(extent < 0 for extent in shape):
            raise Error(f"a tensor of shape {x.shape} cannot have the shape {tuple(shape)}")
        if isinstance(x.source, str):
            return Tensor(plain_axes(shape), x.dtype, x.source)
        parts = common_parts([[loop.extent for axis in x.axes for loop in axis], shape])
        if parts is None:
            return self.reshaped(self.stored(self.reshaped(x, [x.size]), [0]), shape)
        loops = axis_of("", parts)
        return x.view(grouped(loops, shape), grouped(loops, x.shape))

    def align(self, operands: Sequence[Operand]) -> tuple[list[Tensor], dict[str, list[Loop]]]:
        """The loops of each index, and the tensors in a form that those can read. An extent of 1 broadcasts."""
        tensors, loops = [x for x, _ in operands], {}
        for index in dict.fromkeys(index for _, indices in operands for index in indices):
            uses = [(k, axis) for k, (_, own) in enumerate(operands) for axis, name in enumerate(own) if name == index]
            uses = [(k, axis) for k, axis in uses if tensors[k].shape[axis] != 1]
            if len(uses) == 1:
                loops[index] = axis_of(index, tensors[uses[0][0]].parts(uses[0][1]))
                continue
            if any(tensors[k].shape[axis] != tensors[uses[0][0]].shape[uses[0][1]] for k, axis in uses):
                raise Error(f"the shapes {' and '.join(str(x.shape) for x in tensors)} do not fit")
            if common_parts(tensors[k].parts(axis) for k, axis in uses) is None:
                for k, axis in uses:
                    tensors[k] = self.plain(tensors[k], axis)
            loops[index] = axis_of(index, common_parts(tensors[k].parts(axis) for k, axis in uses) or [])
        return tensors, loops

    def compute(
        self,
        term: str,
        operands: Sequence[Operand],
        result: Sequence[str],
        dtype: np.dtype[Any] | None = None,
        kind: str = "sum",
        then: str = "{}",
    ) -> Tensor:
        """`term` has a field for each operand, and `then` one for its reduction over the indices that the result
        lacks. An index of the result alone has the extent 1."""
        tensors, loops = self.align(operands)
        dtype = dtype or tensors[0].dtype
        body = term.format(*(x.at(*(loops[index] for index in own)) for x, (_, own) in zip(tensors, operands)))
        reduced = [loop for index, axis in loops.items() if index not in result for loop in axis]
        if any(loop.extent == 0 for loop in reduced):
            extreme = kind in ("max", "min")
            body, reduced = number(lowest(dtype, 1 if kind == "max" else -1) if extreme else EMPTY_RESULTS[kind]), []
        axes = [loops.get(index) or axis_of(index, [1]) for index in result]
        return self.define(axes, dtype, then.format(reduction(kind, reduced, body, then == "{}")), reduced)

    def map(self, term: str, *tensors: Tensor, dtype: np.dtype[Any] | None = None) -> Tensor:
        indices = indices_for(max(x.rank for x in tensors))
        return self.compute(term, [(x, indices[len(indices) - x.rank :]) for x in tensors], indices, dtype)

    def reduce(
        self, term: str, *tensors: Tensor, over: Iterable[int], kind: str = "sum", then: str = "{}", dtype: Any = None
    ) -> Tensor:
        """The axes stay, with the extent 1."""
        indices, over = indices_for(tensors[0].rank), set(over)
        result = [f"u{axis}" if axis in over else index for axis, index in enumerate(indices)]
        return self.compute(term, [(x, indices[len(indices) - x.rank :]) for x in tensors], result, dtype, kind, then)

    def text(self, outputs: Sequence[Array], names: Mapping[str, str]) -> tuple[str, list[Array]]:
        """The program, with some arrays renamed, and the arrays that it has."""
        arrays = self._arrays_in("\n".join(line for line in self.lines if not line.startswith("#")))
        text = "\n".join([*map(self._declaration, arrays), "", *_without_repeated_sizes(self.lines)])
        text = re.sub(r"(?m)^#.*|\w+(?=\[)", lambda word: names.get(word[0], word[0]), text)
        return f"{text}\noutput {', '.join(names.get(array.name, array.name) for array in outputs)}\n", arrays

    def _arrays_in(self, text: str) -> list[Array]:
        """Labels and indices have names of their own."""
        found = ((self.arrays.get(name), follower) for name, follower in dict.fromkeys(NAME.findall(text)))
        return [array for array, follower in found if array and follower == "[" * bool(array.shape)]

    def _declaration(self, array: Array) -> str:
        shape = f"[{','.join(map(str, array.shape))}]" if array.shape else ""
        return f"array {array.name}{shape} {self.storage_type(array)}" + f" pad {array.pad}" * bool(array.pad)


def _without_repeated_sizes(lines: Iterable[str]) -> Iterator[str]:
    """A size holds until the next of its name."""
    current: dict[str, str] = {}
    for line in lines:
        if not line.startswith("size "):
            yield line
        elif new := [size for size in line.split("; ") if current.get(size.split()[1]) != size]:
            current |= {size.split()[1]: size for size in new}
            yield "; ".join(new)


def reduction(kind: str, loops: Axis, body: str, stands_alone: bool = True) -> str:
    """The body need not have all the loops, since it may read a broadcast tensor."""
    words = set(WORD.findall(body))
    present = [loop.name for loop in loops if loop.extent != 1 and loop.name in words]
    repeats = prod(loop.extent for loop in loops if loop.name not in present)
    if repeats > 1 and kind in ("sum", "prod"):
        body = f"({body}) {'*' if kind == 'sum' else '^'} {repeats}"
    return f"{kind}({', '.join(present)}: {body})" if present else body if stands_alone else f"({body})"
