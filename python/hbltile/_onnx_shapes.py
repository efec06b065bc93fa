"""The shapes of a model's tensors, once its inputs' sizes are fixed.

Exporters compute the targets of Reshape and its kin from Shape nodes, which ONNX's own inference follows only in part.
So each node's inference gets the values of all small tensors that depend on no input."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from ._errors import Error

MAX_FOLDED_ELEMENTS = 1024


@dataclass(frozen=True)
class Tensor:
    element_type: int
    shape: tuple[int, ...]


def _is_fixed(dimension: Any) -> bool:
    return bool(dimension.HasField("dim_value") and dimension.dim_value >= 0)


def _tensor(described: Any) -> Tensor | None:
    tensor = described.tensor_type
    if not tensor.HasField("shape") or not all(map(_is_fixed, tensor.shape.dim)):
        return None
    return Tensor(tensor.elem_type, tuple(dimension.dim_value for dimension in tensor.shape.dim))


def fix_sizes(graph: Any, sizes: Mapping[str, int]) -> list[str]:
    """Gives each symbolic dimension its size. Those that lead an input are batches and default to 1; it lists them."""
    weights = {tensor.name for tensor in graph.initializer}
    leads: dict[str, bool] = {}
    for value in graph.input:
        for axis, dimension in enumerate([] if value.name in weights else value.type.tensor_type.shape.dim):
            if not _is_fixed(dimension):
                dimension.dim_param = str(dimension.dim_param or (f"{value.name}_{axis}" if axis else "batch"))
                leads[dimension.dim_param] = leads.get(dimension.dim_param, False) or axis == 0
    for name in sizes.keys() - leads.keys():
        have = f"it has {', '.join(map(repr, leads))}" if leads else "its sizes were all fixed when it was exported"
        raise Error(f"the model has no symbolic size {name!r}; {have}")
    if missing := [name for name in leads if name not in sizes and not leads[name]]:
        raise Error(f"the model needs a size for {', '.join(map(repr, missing))}, such as {missing[0] + '=128'!r}")
    for value in (*graph.input, *graph.value_info, *graph.output):
        for dimension in value.type.tensor_type.shape.dim:
            if dimension.dim_param in leads:
                dimension.dim_value = sizes.get(dimension.dim_param, 1)
    return [name for name in leads if name not in sizes]


class _Inference:
    def __init__(self, model: Any) -> None:
        self.model, graph = model, model.graph
        self.versions = {"" if x.domain == "ai.onnx" else x.domain: x.version for x in model.opset_import}
        self.types = {value.name: value.type for value in graph.input}
        self.stated = {value.name: value.type for value in (*graph.value_info, *graph.output)}
        self.values: dict[str, Any] = {}
        for sparse in graph.sparse_initializer:
            self.types[sparse.values.name] = onnx.helper.make_tensor_type_proto(sparse.values.data_type, sparse.dims)
        for tensor in graph.initializer:
            self.add_constant(tensor.name, tensor)

    def add_constant(self, name: str, tensor: Any) -> None:
        self.types[name] = onnx.helper.make_tensor_type_proto(tensor.data_type, tensor.dims)
        if prod(tensor.dims) <= MAX_FOLDED_ELEMENTS and tensor.data_location != onnx.TensorProto.EXTERNAL:
            self.values[name] = tensor

    def infer(self, node: Any) -> dict[str, Any]:
        inputs = [name for name in node.input if name]
        try:
            schema = onnx.defs.get_schema(node.op_type, self.versions[node.domain], node.domain)
            types = {name: self.types[name] for name in inputs}
            values = {name: self.values[name] for name in inputs if name in self.values}
            return dict(
                onnx.shape_inference.infer_node_outputs(schema, node, types, values, None, self.model.opset_import)
            )
        except Exception:  # a custom operator or a faulty node: what follows from it is listed as having no shape
            return {}

    def fold(self, node: Any, results: list[Tensor | None]) -> None:
        if node.domain or any(result is None or prod(result.shape) > MAX_FOLDED_ELEMENTS for result in results):
            return
        reads_shape = node.op_type in ("Shape", "Size") and node.input and node.input[0] in self.types
        subject = _tensor(self.types[node.input[0]]) if reads_shape else None
        if not subject and not all(name in self.values for name in node.input if name):
            return
        if any(
            a.HasField("g") or a.HasField("t") for a in node.attribute
        ):  # a loop might not end; data may be in a file
            return
        try:
            if subject:
                feeds = {node.input[0]: np.broadcast_to(np.int8(0), subject.shape)}
            else:
                feeds = {name: onnx.numpy_helper.to_array(self.values[name]) for name in node.input if name}
            outputs = [onnx.helper.make_empty_tensor_value_info(name) for name in node.output]
            alone = onnx.helper.make_graph([node], "", [], outputs)
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                arrays = ReferenceEvaluator(alone, opsets={"": self.versions[""]}).run(None, feeds)
            for name, array in zip(node.output, arrays):
                self.values[name] = onnx.numpy_helper.from_array(np.asarray(array), name)
        except Exception:  # the value stays unknown, which matters only if a shape depends on it
            return

    def visit(self, node: Any) -> None:
        if node.domain == "ai.onnx":
            node.domain = ""
        if node.op_type == "Constant" and node.output and node.attribute and node.attribute[0].HasField("t"):
            self.add_constant(node.output[0], node.attribute[0].t)
            return
        inferred, results = self.infer(node), []
        for name in node.output:
            known = [types[name] for types in (inferred, self.stated) if name in types]
            if known:
                self.types[name] = next(filter(_tensor, known), known[0])
            results.append(_tensor(self.types[name]) if known else None)
        self.fold(node, results)


def infer(model: Any) -> dict[str, Tensor]:
    """The tensors whose shapes are known in full."""
    inference = _Inference(model)
    for node in model.graph.node:
        inference.visit(node)
    return {name: tensor for name, described in inference.types.items() if (tensor := _tensor(described))}
