"""What the `onnx` library knows of any operator: its value on constants, its definition, and its outputs' types."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx

from .elementwise import numpy_type
from .tensor import Data, Shape, Tensor
from .tracing import varies

MAX_FOLDED_ELEMENTS = 1 << 12  # larger constants are the program's, which folds them as it is bound
RANDOM = ("Random", "Bernoulli", "Multinomial", "Dropout")


def is_small(x: Tensor) -> bool:
    return x.load is not None and x.size <= MAX_FOLDED_ELEMENTS


def evaluate(node: Any, inputs: Mapping[str, Data], versions: Mapping[str, int]) -> list[Data] | None:
    """None if the library cannot. A subgraph's loop might not end."""
    from onnx.reference import ReferenceEvaluator  # it is slow to import, and many models do without

    if node.op_type.startswith(RANDOM) or any(attribute.HasField("g") for attribute in node.attribute):
        return None
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            outputs = [onnx.helper.make_empty_tensor_value_info(name) for name in node.output]
            alone = onnx.helper.make_graph([node], "", [], outputs)  # a bare node would get the latest version
            results = ReferenceEvaluator(alone, opsets=dict(versions)).run(None, dict(inputs))
    except Exception:
        return None
    return [np.asarray(x) for x in results] if all(isinstance(x, np.ndarray | np.generic) for x in results) else None


def _type_of(x: Tensor | None) -> Any:
    if x is None:
        return onnx.TypeProto()
    shape = [None if varies([extent]) else extent for extent in x.shape]
    return onnx.helper.make_tensor_type_proto(onnx.helper.np_dtype_to_tensor_dtype(x.dtype), shape)


def schema_of(node: Any, version: int) -> Any:
    try:
        return onnx.defs.get_schema(node.op_type, version, "")
    except (onnx.defs.SchemaError, TypeError):
        return None


def definition(node: Any, inputs: Sequence[Tensor | None], version: int) -> Any:
    """The function that defines the operator by simpler ones, or None."""
    schema, body = schema_of(node, version), b""
    if schema and (known := [x for x in schema.context_dependent_function_opset_versions if x <= version]):
        types = [_type_of(x).SerializeToString() for x in inputs]
        body = schema.get_context_dependent_function_with_opset_version(max(known), node.SerializeToString(), types)
    elif schema and schema.function_opset_versions:
        known = [x for x in schema.function_opset_versions if x <= version] or schema.function_opset_versions[:1]
        body = schema.get_function_with_opset_version(max(known))
    return onnx.FunctionProto.FromString(body) if body else None


def static_type(described: Any) -> tuple[Shape, np.dtype[Any]] | None:
    tensor = described.tensor_type
    if not tensor.HasField("shape") or not all(x.HasField("dim_value") and x.dim_value >= 0 for x in tensor.shape.dim):
        return None
    return (tuple(x.dim_value for x in tensor.shape.dim), numpy_type(tensor.elem_type)) if tensor.elem_type else None


def inferred_types(node: Any, inputs: Mapping[str, Tensor], model: Any, version: int) -> dict[str, Any]:
    try:
        types = {name: _type_of(x) for name, x in inputs.items()}
        values = {name: onnx.numpy_helper.from_array(x.load()) for name, x in inputs.items() if x.load and is_small(x)}
        schema = onnx.defs.get_schema(node.op_type, version, node.domain)
        return dict(onnx.shape_inference.infer_node_outputs(schema, node, types, values, None, model.opset_import))
    except Exception:  # a custom operator or a faulty node: what follows from it has no shape
        return {}
