"""A model as it is stored: its graph, its weights and the shapes of its inputs."""

import operator
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.inliner

from .._errors import BadType, Error
from .elementwise import numpy_type
from .file import KEPT, read_model
from .tensor import Data, Shape, widened_type

MAX_EXTENT = 2**56
MAX_UNSHARED = 16  # elements; the definitions of operators bring new constants like these for each translation


def text_of(name: str | bytes) -> str:
    """Protobuf hands over a string that is not UTF-8 as bytes."""
    return name if isinstance(name, str) else name.decode(errors="replace")


@dataclass(frozen=True)
class Input:
    dtype: np.dtype[Any]
    dimensions: tuple[int | str, ...] | None  # each an extent or a symbolic size; None if even the rank is open
    unnamed: frozenset[int]  # the axes whose names we made up, and which need not agree with any other


def described(value: Any) -> Input:
    name, tensor = text_of(value.name), value.type.tensor_type
    if not value.type.HasField("tensor_type"):
        raise Error(f"{name!r} is not a tensor, and hbltile has no sequences, maps or optional values")
    dimensions: list[int | str] = []
    unnamed = set()
    for axis, each in enumerate(tensor.shape.dim):
        if each.HasField("dim_value") and each.dim_value >= 0:
            dimensions.append(each.dim_value)
        else:
            dimensions.append(text_of(each.dim_param) or (f"{name}_{axis}" if axis else "batch"))
            unnamed |= set() if each.dim_param else {axis}
    return Input(
        numpy_type(tensor.elem_type), tuple(dimensions) if tensor.HasField("shape") else None, frozenset(unnamed)
    )


def _read(model: Any) -> tuple[str, Any, list[Data]]:
    if isinstance(model, onnx.ModelProto):
        copy = onnx.ModelProto()
        copy.CopyFrom(model)
        return "the model", copy, []
    if not isinstance(model, str | os.PathLike):
        raise BadType(f"a model is its path or a ModelProto, not {type(model).__name__}")
    return os.fsdecode(model), *read_model(os.fsdecode(model))


def _chain_concatenations(graph: Any) -> None:
    """A Concat that repeats an earlier one's inputs and adds one reads that one's result instead. A DenseNet then has
    two copies, and so two kernels, for each layer, in place of one for each layer before it."""
    made: dict[tuple[Any, ...], str] = {}
    for node in graph.node:
        if node.op_type == "Concat" and node.domain in ("", "ai.onnx") and node.output and node.output[0]:
            key = (tuple(x.i for x in node.attribute), *node.input)
            made[key] = node.output[0]
            if earlier := made.get(key[:-1]):
                node.input[:] = [earlier, key[-1]]


class Stored:
    """It also keeps what all its translations share."""

    def __init__(self, model: Any) -> None:
        name, proto, self._kept = _read(model)
        if not proto.HasField("graph"):
            raise Error(f"{name} is not an ONNX model: it has no graph")
        try:
            self.proto = onnx.inliner.inline_local_functions(proto) if proto.functions else proto
        except (RuntimeError, onnx.checker.ValidationError) as error:
            raise Error(f"cannot inline the functions of {name}: {error}") from None

        self.name = name
        self._path = None if isinstance(model, onnx.ModelProto) else Path(name).absolute()
        self.versions = {"" if x.domain == "ai.onnx" else x.domain: x.version for x in self.proto.opset_import}
        graph = self.proto.graph
        _chain_concatenations(graph)
        weights = {x.name for x in graph.initializer} | {x.values.name for x in graph.sparse_initializer}
        self.inputs = {text_of(x.name): described(x) for x in graph.input if x.name not in weights}
        self.defaults = {text_of(x.name) for x in graph.input if x.name in weights}  # inputs that may be left out
        self.outputs = [text_of(x.name) for x in graph.output]
        self._data: dict[int, tuple[Any, Data]] = {}

    def data(self, tensor: Any) -> Data:
        """The same array each time, so that plans for other sizes share its packed form."""
        if id(tensor) in self._data:
            return self._data[id(tensor)][1]
        data = self._decoded(tensor)
        return data if data.size <= MAX_UNSHARED else self._data.setdefault(id(tensor), (tensor, data))[1]

    def _decoded(self, tensor: Any) -> Data:
        if isinstance(tensor, onnx.SparseTensorProto):
            values, places = self._decoded(tensor.values), self._decoded(tensor.indices)
            dense = np.zeros(tuple(tensor.dims), values.dtype)
            dense.flat[places if places.ndim == 1 else np.ravel_multi_index(tuple(places.T), dense.shape)] = values
            return dense
        try:
            if not onnx.external_data_helper.uses_external_data(tensor):
                return np.asarray(onnx.numpy_helper.to_array(tensor))
            entries, dtype = {entry.key: entry.value for entry in tensor.external_data}, numpy_type(tensor.data_type)
            raw = self._kept[int(entries[KEPT])] if KEPT in entries else self._external(entries)
            if widened_type(dtype) == dtype and dtype.kind in "fiu":
                return raw.view(dtype.newbyteorder("<")).reshape(tuple(tensor.dims))
            plain = onnx.TensorProto(dims=tensor.dims, data_type=tensor.data_type, raw_data=raw.tobytes())
            return np.asarray(onnx.numpy_helper.to_array(plain))
        except (OSError, ValueError, TypeError, LookupError, RuntimeError, onnx.checker.ValidationError) as error:
            raise Error(f"cannot read the weights {text_of(tensor.name)!r}: {error}") from None

    def _external(self, entries: Mapping[str, str]) -> Data:
        """The library's own reader refuses links, of which a Hugging Face cache is made. There the model is a link too,
        so its data may also be in the folder that the model really is in."""
        if self._path is None:
            raise ValueError("they are in a file, so give the model's path")
        location, folders = (
            Path(entries.get("location", "")),
            (self._path.parent.resolve(), self._path.resolve().parent),
        )
        path = (self._path.parent / location).resolve()
        if location.is_absolute() or not any(map(path.is_relative_to, folders)):
            raise ValueError(f"{str(location)!r} is outside the model's folder")
        if not path.is_file():
            raise ValueError(f"there is no file {str(self._path.parent / location)!r}")

        offset = int(entries.get("offset", 0))
        length = int(entries.get("length", path.stat().st_size - offset))
        if min(offset, length) < 0 or offset + length > path.stat().st_size:
            raise ValueError(f"{str(location)!r} is cut short")
        return np.fromfile(path, np.uint8, length, offset=offset)

    def flags(self, sizes: Mapping[str, Any]) -> dict[str, Data]:
        """Among the sizes, the values of inputs that have one integer or truth."""
        given = {name: x for name, x in self.inputs.items() if name in sizes and x.dimensions in ((), (1,))}
        return {
            name: np.full(len(x.dimensions or ()) * [1], _whole(name, sizes[name])).astype(x.dtype)
            for name, x in given.items()
            if x.dtype.kind in "bi"
        }

    def _check_shape(self, name: str, shape: Shape, sizes: dict[str, int]) -> None:
        wanted = self.inputs[name].dimensions
        if wanted is None:
            return
        if len(wanted) != len(shape) or any(isinstance(x, int) and x != n for x, n in zip(wanted, shape)):
            raise Error(f"{name!r} has the shape {shape}, but the model takes {wanted}")
        for axis, (size, extent) in enumerate(zip(wanted, shape)):
            if (
                isinstance(size, str)
                and axis not in self.inputs[name].unnamed
                and sizes.setdefault(size, extent) != extent
            ):
                raise Error(f"{name!r} has the shape {shape}, but its size {size!r} is {sizes[size]} elsewhere")

    def shapes(self, sizes: Mapping[str, Any], given: Mapping[str, Shape]) -> tuple[dict[str, Shape], list[str]]:
        """Of all inputs. A symbolic size that leads an input is a batch and defaults to 1; it lists those."""
        leads: dict[str, bool] = {}
        for axis, size in (pair for x in self.inputs.values() for pair in enumerate(x.dimensions or ())):
            if isinstance(size, str):
                leads[size] = leads.get(size, False) or axis == 0
        known = {name: _whole(name, size) for name, size in sizes.items()}
        for name in known.keys() - leads.keys() - self.flags(sizes).keys():
            have = f"it has {', '.join(map(repr, leads))}" if leads else "its sizes were all fixed when it was exported"
            raise Error(f"the model has no symbolic size {name!r}; {have}")
        for name, shape in given.items():
            if name in self.inputs:
                self._check_shape(name, shape, known)
            elif name not in self.defaults:
                raise Error(f"the model has no input {name!r}; it has {', '.join(map(repr, self.inputs)) or 'none'}")

        others = {name: x.dimensions for name, x in self.inputs.items() if name not in given}
        open_sizes = [size for size in leads if size not in known and any(size in (x or ()) for x in others.values())]
        if missing := [size for size in open_sizes if not leads[size]]:
            raise Error(f"the model needs a size for {', '.join(map(repr, missing))}, such as {missing[0] + '=128'!r}")
        shapes = dict(given)
        for name, dimensions in others.items():
            if dimensions is None:
                raise Error(f"the model does not say what shape its input {name!r} has")
            shapes[name] = tuple(known.get(x, 1) if isinstance(x, str) else x for x in dimensions)
        return shapes, open_sizes


def _whole(name: str, size: Any) -> int:
    if not hasattr(size, "__index__") or not 0 <= size <= MAX_EXTENT:
        raise Error(f"the size {name!r} is a whole number from 0 to 2^56, not {size!r}")
    return operator.index(size)
