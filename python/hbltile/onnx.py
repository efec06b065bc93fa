"""An ONNX model as a program, for its bounds and tiles. It needs the `onnx` library."""

import operator
import os
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from math import isfinite
from typing import Any

from ._contraction import reference
from ._errors import Error
from ._onnx_nests import RULES, Operand, Product
from ._program import Program, Settings, Source, type_name

try:
    import onnx
    import onnx.inliner
    from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]
except ImportError as error:
    raise ImportError(f"ONNX models need the onnx library (pip install onnx): {error}") from None

from ._onnx_shapes import Tensor, fix_sizes, infer

__all__ = ["LeftOut", "Network", "translate"]

LONGEST_LABEL = 200
OTHER_OPERATOR = "its operator is not one of those that are translated"
# Only the width of a type matters to a bound.
TYPES_BY_WIDTH = {
    "f64": "DOUBLE INT64 UINT64",
    "f32": "FLOAT",
    "f16": "FLOAT16",
    "bf16": "BFLOAT16",
    "i32": "INT32 UINT32",
    "i16": "INT16 UINT16",
    "i8": "INT8 UINT8",
}
STORAGE_TYPES = {getattr(onnx.TensorProto, x): ours for ours, names in TYPES_BY_WIDTH.items() for x in names.split()}


@dataclass(frozen=True)
class LeftOut:
    name: str
    op_type: str
    reason: str


@dataclass(frozen=True)
class Network:
    program: str
    dtype: str  # the commonest among its arrays
    nodes: dict[str, str]  # from each statement's label to its node's name
    left_out: list[LeftOut]
    notes: list[str]  # for the user: what was left out, and which sizes were assumed


def _load(model: Any) -> Any:
    """A copy that may be changed."""
    if isinstance(model, onnx.ModelProto):
        loaded, name = onnx.ModelProto(), "the model"
        loaded.CopyFrom(model)
    else:
        name = os.fsdecode(model)
        try:
            loaded = onnx.load(name, format="protobuf", load_external_data=False)
        except OSError as error:
            raise Error(f"cannot read {name}: {error.strerror}") from None
        except DecodeError:
            raise Error(f"{name} is not an ONNX model, or is cut short") from None
    if not loaded.HasField("graph"):
        raise Error(f"{name} is not an ONNX model: it has no graph")
    try:
        return onnx.inliner.inline_local_functions(loaded) if loaded.functions else loaded
    except (RuntimeError, onnx.checker.ValidationError) as error:
        raise Error(f"cannot inline the functions of {name}: {error}") from None


def _text(name: str | bytes) -> str:
    """Protobuf hands over a string that is not UTF-8 as bytes."""
    return name if isinstance(name, str) else name.decode(errors="replace")


def _label(node: Any, taken: Mapping[str, str]) -> str:
    stem = "_".join(re.findall("[A-Za-z0-9]+", _text(node.name)))[-LONGEST_LABEL:] or node.op_type
    label = stem if stem[0].isalpha() else f"{node.op_type}_{stem}"
    while label in taken:
        label += f"_{len(taken) + 1}"
    return label


def _declaration(name: str, operand: Operand, dtype: str) -> str:
    return f"array {reference(name, operand.shape)} {dtype}" + " pad 0" * operand.padded


def _statement(product: Product, factors: list[str], types: list[str], label: str, number: int) -> list[str]:
    """A node has arrays of its own, since the nodes between it and the last one are left out. A tensor that is two
    of its factors is one array, or the bound would count it twice."""
    if not isfinite(product.scale):
        raise Error(f"its alpha is {product.scale}")
    output = f"Y{number}"
    arrays = {output: _declaration(output, product.output, types[-1])}
    terms = [repr(product.scale)] * (product.scale != 1)
    for tensor, operand, dtype in zip(factors, product.operands, types):
        place = factors.index(tensor)
        if product.operands[place].shape != operand.shape:
            raise Error("one tensor is both its input and its weights")
        name = f"{'XW'[place]}{number}" if place < 2 else f"X{number}_{place}"
        arrays.setdefault(name, _declaration(name, operand, dtype))
        terms.append(reference(name, operand.subscripts))
    sizes = "; ".join(f"size {index} = {extent}" for index, extent in product.extents.items())
    written = reference(output, product.output.subscripts)
    return [sizes, "; ".join(arrays.values()), f"{label}: {written} = {' * '.join(terms)}"]


def _storage_types(tensors: list[Tensor]) -> list[str]:
    for tensor in tensors:
        if tensor.element_type not in STORAGE_TYPES:
            raise Error(f"ONNX's element type {tensor.element_type} has no counterpart; give a dtype")
    return [STORAGE_TYPES[tensor.element_type] for tensor in tensors]


def _translate_node(
    node: Any, tensors: Mapping[str, Tensor], dtype: str | None, label: str, number: int
) -> tuple[list[str], list[str]]:
    """Its lines, and its arrays' types."""
    if node.domain or node.op_type not in RULES:
        has_graph = any(attribute.HasField("g") for attribute in node.attribute)
        raise Error("its subgraphs are not read" if has_graph else OTHER_OPERATOR)
    rule, places = RULES[node.op_type]
    if not node.input or not node.output or (places and len(node.input) <= max(places)):
        raise Error("it lacks an input or an output")
    factors = [node.input[place] for place in places] if places else list(node.input)
    for name in factors:
        if name not in tensors:
            raise Error(f"the shape of {_text(name)!r} is not known")
    try:
        attributes = {attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in node.attribute}
        product = rule([tensors[name].shape for name in factors], attributes)
        typed = [*(tensors[name] for name in factors), tensors.get(node.output[0], tensors[factors[0]])]
        types = [dtype] * len(typed) if dtype else _storage_types(typed)
        lines = _statement(product, factors, types, label, number)
    except (TypeError, AttributeError):
        raise Error("an attribute has the wrong type") from None
    try:  # so that a node past one of the language's limits costs only itself
        Program(Source("\n".join(lines).encode()), Settings())
    except Error as error:
        raise Error(error._cause) from None
    return [f"# {node.op_type} {_text(node.name)[:LONGEST_LABEL]!a}", *lines, ""], types


def _notes(left_out: list[LeftOut], batches: list[str]) -> list[str]:
    notes = [f"{name!r} is 1, since no size was given for it" for name in batches]
    others = Counter(node.op_type for node in left_out if node.reason == OTHER_OPERATOR)
    if others:
        listed = (f"{count} {kind if kind.isidentifier() else ascii(kind)}" for kind, count in others.most_common())
        notes.append(f"left out {', '.join(listed)}")
    return notes + [
        f"left out {x.op_type!a} node {x.name!r}: {x.reason}" for x in left_out if x.reason != OTHER_OPERATOR
    ]


def _whole_sizes(sizes: Mapping[str, Any]) -> dict[str, int]:
    for name, size in sizes.items():
        if not hasattr(size, "__index__") or not 1 <= size <= 2**56:
            raise Error(f"the size {name!r} is a whole number from 1 to 2^56, not {size!r}")
    return {name: operator.index(size) for name, size in sizes.items()}


def translate(model: Any, sizes: Mapping[str, Any] | None = None, dtype: Any = None) -> Network:
    """One statement for each Conv, Gemm, MatMul and Einsum node of a path or a ModelProto, without its bias.

    `sizes` fixes symbolic dimensions by name, and `dtype` replaces the type of every array."""
    storage = None if dtype is None else type_name(dtype)
    if storage is not None and storage not in TYPES_BY_WIDTH:
        raise Error(f"dtype is one of {', '.join(TYPES_BY_WIDTH)}; not {storage!r}")
    loaded = _load(model)
    batches = fix_sizes(loaded.graph, _whole_sizes(sizes or {}))
    tensors = infer(loaded)
    lines, nodes, left_out, types = list[str](), dict[str, str](), list[LeftOut](), Counter[str]()
    for node in loaded.graph.node:
        label = _label(node, nodes) if node.op_type in RULES else ""
        try:
            statement, own_types = _translate_node(node, tensors, storage, label, len(nodes) + 1)
        except Error as error:
            kind = _text(node.op_type) if not node.domain else f"{_text(node.domain)}.{_text(node.op_type)}"
            left_out.append(LeftOut(_text(node.name), kind, str(error)))
            continue
        lines += statement
        nodes[label] = _text(node.name)
        types.update(own_types)
    notes = _notes(left_out, batches)
    if not nodes:
        raise Error("\n".join(["the model has no Conv, Gemm, MatMul or Einsum node that can be analysed", *notes]))
    return Network("\n".join(lines), types.most_common(1)[0][0], nodes, left_out, notes)
