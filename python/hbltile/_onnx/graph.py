"""The walk over a model's nodes. Each is folded, written by its rule, or replaced by its definition."""

from collections import ChainMap
from collections.abc import Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import onnx

from .._errors import Error
from . import extents, folding, fused, recurrent, reductions, resize, sampling  # noqa: F401 (they register rules)
from .control import Graph
from .elementwise import numpy_type
from .model import Stored, described, text_of
from .node import RULES, Node, NotKnown
from .tensor import Array, Data, Listed, Shape, Tensor, whole
from .writer import Writer, stem_of

LONGEST_LABEL = 200
OTHER_OPERATOR = "hbltile does not have this operator"
# These have small operands and may have large results, or give a view that needs no elements.
NEVER_FOLDED = {"Constant", "ConstantOfShape", "Shape", "Size", "Identity", "Range"}
GROWING = {"Expand", "Tile"}


class NeedsInputs(Error):
    """The translation can go on once the elements of these inputs are given."""

    def __init__(self, message: str, names: frozenset[str]) -> None:
        super().__init__(message)
        self.names = names


@dataclass(frozen=True)
class LeftOut:
    name: str
    op_type: str
    reason: str


@dataclass(frozen=True)
class Scope:
    """A graph, one inside a node, or an operator's definition."""

    tensors: MutableMapping[str, Tensor]
    version: int
    # The model's inputs whose elements each tensor depends on.
    roots: MutableMapping[str, frozenset[str]]
    attributes: Mapping[str, Any] = field(default_factory=dict)  # of the node that a definition stands for
    is_nested: bool = False


def _kind(node: Any) -> str:
    op_type = text_of(node.op_type)
    return op_type if node.domain in ("", "ai.onnx") else f"{text_of(node.domain)}.{op_type}"


class Translation:
    def __init__(self, model: Stored, writer: Writer, shapes: Mapping[str, Shape], known: Mapping[str, Data]) -> None:
        self.model, self.w, graph = model, writer, model.proto.graph
        self.nodes: dict[str, str] = {}
        self.left_out: list[LeftOut] = []
        self._loose_ends: list[Tensor] = []  # what the nodes that are left out would read
        self._stated = {value.name: value for value in (*graph.value_info, *graph.output)}
        self._wanted = set(model.outputs)
        self._reserved = {name: writer.new_array(name, (1,), numpy_type(1)).name for name in model.outputs}

        self.inputs: dict[str, Array] = {}
        self.top = Scope({}, model.versions.get("", 1), {})
        self._add_weights(graph, self.top)
        for name, shape in shapes.items():
            dtype = model.inputs[name].dtype if name in model.inputs else self.top.tensors[name].dtype
            if name in known:
                self.top.tensors[name] = writer.constant(known[name].astype(dtype), name)
            else:
                self.inputs[name] = writer.new_array(name, shape, dtype)
                self.top.tensors[name], self.top.roots[name] = whole(self.inputs[name]), frozenset([name])
        self._sizes = {
            size: extent
            for name, x in model.inputs.items()
            for size, extent in zip(x.dimensions or (), shapes[name])
            if isinstance(size, str)
        }
        for node in graph.node:
            self._visit_or_note(node)

    def _weight(self, name: str, tensor: Any) -> Tensor:
        stored = tensor.values if isinstance(tensor, onnx.SparseTensorProto) else tensor
        if all(extent == 1 for extent in tensor.dims) and stored.data_location != onnx.TensorProto.EXTERNAL:
            return self.w.constant(self.model.data(tensor), name)
        if min(tensor.dims, default=0) < 0:
            raise Error(f"the weights {name!r} have a negative extent")
        array = self.w.new_array(
            name, tuple(tensor.dims), numpy_type(stored.data_type), lambda: self.model.data(tensor)
        )
        return whole(array)

    def _add_weights(self, graph: Any, scope: Scope) -> None:
        named = [(x.name, x) for x in graph.initializer] + [(x.values.name, x) for x in graph.sparse_initializer]
        for name, tensor in named:
            scope.tensors[text_of(name)] = self._weight(text_of(name), tensor)

    def _attributes(self, node: Any, scope: Scope) -> dict[str, Any]:
        found = {}
        for attribute in node.attribute:
            if attribute.ref_attr_name:
                if attribute.ref_attr_name in scope.attributes:
                    found[attribute.name] = scope.attributes[attribute.ref_attr_name]
            else:
                found[attribute.name] = attribute
        return found

    def _value(self, attribute: Any, scope: Scope) -> Any:
        value = onnx.helper.get_attribute_value(attribute)
        if isinstance(value, onnx.GraphProto):
            return Graph(partial(self._call, value, scope))
        if isinstance(value, onnx.TensorProto | onnx.SparseTensorProto):
            return self._weight(self.w.stem, value)
        if isinstance(value, list):
            return [text_of(x) if isinstance(x, bytes) else x for x in value]
        return text_of(value) if isinstance(value, bytes) else value

    def _resolved(self, node: Any, scope: Scope) -> Any:
        """With the attributes that it takes from its caller."""
        if not any(attribute.ref_attr_name for attribute in node.attribute):
            return node
        copy = onnx.helper.make_node(node.op_type, node.input, node.output, domain=node.domain)
        for name, attribute in self._attributes(node, scope).items():
            copy.attribute.add().CopyFrom(attribute)
            copy.attribute[-1].name = name
        return copy

    def _fold(self, proto: Any, node: Node, scope: Scope) -> list[Tensor] | None:
        kind, given = node.op_type, {name: x for name, x in zip(proto.input, node.inputs) if x}
        loads = {name: x.load for name, x in given.items() if x.load and (kind not in RULES or folding.is_small(x))}
        if kind in NEVER_FOLDED or "Sequence" in kind or len(loads) < len(given):
            return None
        if kind not in RULES and folding.definition(proto, node.inputs, scope.version):
            return None
        try:
            data = {name: load() for name, load in loads.items() if kind not in RULES or given[name].extents is None}
        except Error:  # an analysis does without the weights' files
            return None
        if kind in RULES and (made := extents.evaluate(self.w, node)):
            return [made]
        if kind in RULES and len(data) < len(given):
            return None
        if kind in GROWING and node[0].size * abs(node.data(1).prod(dtype=float)) > 1 << 16:
            return None
        results = folding.evaluate(proto, data, {**self.model.versions, "": scope.version})
        return None if results is None else [self.w.constant(x, self.w.stem) for x in results]

    def _call(self, graph: Any, outer: Scope, inputs: Sequence[Tensor]) -> list[Tensor]:
        scope = replace(outer, tensors=ChainMap({}, outer.tensors), roots=ChainMap({}, outer.roots), is_nested=True)
        self._add_weights(graph, scope)
        for value, x in zip(graph.input, inputs):
            name = text_of(value.name)
            scope.tensors[name], scope.roots[name] = x, frozenset(() if x.load else self.inputs)
        for node in graph.node:
            self._visit(node, scope)
        return [self._tensor(text_of(value.name), scope) for value in graph.output]

    def _tests_flags(self, node: Node, scope: Scope) -> bool:
        """Then each of their values gets a program of its own, in which the branches may differ in any way."""
        flags = [self.top.tensors[name] for name in scope.roots.get(node.names[0], ())]
        return bool(flags) and not self.w.for_analysis and all(x.size == 1 and x.dtype.kind == "b" for x in flags)

    def _expand(self, proto: Any, node: Node, scope: Scope) -> list[Tensor]:
        function = None if "." in node.op_type else folding.definition(proto, node.inputs, scope.version)
        if function is None:
            raise Error(OTHER_OPERATOR)
        schema = folding.schema_of(proto, scope.version)
        defaults = {name: x.default_value for name, x in schema.attributes.items() if x.default_value.name}
        version = next((x.version for x in function.opset_import if not x.domain), scope.version)
        inner = Scope({}, version, {}, defaults | {x.name: x for x in proto.attribute}, is_nested=True)
        for formal, name, tensor in zip(function.input, node.names, node.inputs):
            if tensor:
                inner.tensors[formal], inner.roots[formal] = tensor, scope.roots.get(name, frozenset())
        for each in function.node:
            each.input[:] = [x if x in inner.tensors or x not in function.input else "" for x in each.input]
            self._visit(each, inner)
        return [inner.tensors[name] if wanted else node[0] for name, wanted in zip(function.output, node.outputs)]

    def _tensor(self, name: str, scope: Scope) -> Tensor:
        if name not in scope.tensors:
            raise Error(f"the shape of {name!r} is not known" if self.left_out else f"no earlier node makes {name!r}")
        return scope.tensors[name]

    def _results(self, proto: Any, names: list[str], scope: Scope) -> Sequence[Tensor]:
        inputs = [self._tensor(name, scope) if name else None for name in names]
        attributes = {attribute.name: self._value(attribute, scope) for attribute in proto.attribute}
        node = Node(_kind(proto), scope.version, names, inputs, attributes, proto.output)
        if (folded := self._fold(proto, node, scope)) is not None:
            return folded
        if node.op_type == "If" and self._tests_flags(node, scope):
            raise NotKnown(names[0])
        results = RULES[node.op_type](self.w, node) if node.op_type in RULES else self._expand(proto, node, scope)
        return [results] if isinstance(results, Tensor) else results

    def _visit(self, proto: Any, scope: Scope) -> None:
        names, outputs = list(map(text_of, proto.input)), list(map(text_of, proto.output))
        self.w.makes_output = not scope.is_nested and not self._wanted.isdisjoint(outputs)
        try:
            results = self._results(self._resolved(proto, scope), names, scope)
        except NotKnown as error:
            roots = scope.roots.get(error.name, frozenset())
            flags = [f"{name}=1" for name in sorted(roots) if self.model.flags({name: 1})]
            hint = f"; give a value, as in {' '.join(flags)!r}" if 0 < len(flags) == len(roots) else ""
            raise NeedsInputs(f"{error}{hint}", roots) from None
        except Error as error:
            if scope.is_nested and type(error) is Error:
                raise Error(f"a {_kind(proto)!a} node inside it: {error}") from None
            raise
        except (TypeError, ValueError, LookupError, AttributeError, ArithmeticError) as error:
            raise Error(f"its inputs or attributes are not as ONNX defines them ({error})") from None

        if any(outputs[len(results) :]):
            raise Error(f"hbltile gives only {len(results)} of its outputs")
        roots = frozenset[str]().union(*(scope.roots.get(name, ()) for name in names))
        if any(attribute.HasField("g") for attribute in proto.attribute):  # its graphs read what they like
            roots = frozenset(self.inputs)
        for name, tensor in zip(outputs, results):
            scope.tensors[name], scope.roots[name] = tensor, frozenset() if tensor.load else roots

    def _visit_or_note(self, proto: Any) -> None:
        w, name, kind = self.w, text_of(proto.name), _kind(proto)
        label = stem_of(name, stem_of(kind, "node"), LONGEST_LABEL)
        while label in self.nodes:
            label += f"_{len(self.nodes) + 1}"
        w.label, w.stem, start = label, text_of(proto.output[0]) if proto.output else "", len(w.lines)
        try:
            self._visit(proto, self.top)
        except Error as error:
            if not w.for_analysis:
                message = f"cannot run the {kind!a} node {name or w.stem!r}: {error}"
                raise (
                    NeedsInputs(message, error.names) if isinstance(error, NeedsInputs) else Error(message)
                ) from None
            del w.lines[start:]
            self.left_out.append(LeftOut(name, kind, str(error)))
            self._stand_in(proto)
            return
        if len(w.lines) > start:
            w.lines.insert(start, f"# {kind!a} {name[:LONGEST_LABEL]!a}")
        if not w.label:
            self.nodes[label] = name

    def _stand_in(self, proto: Any) -> None:
        """What a node that is left out makes becomes an input of the program, and what it reads an output."""
        inputs = {name: self.top.tensors[name] for name in proto.input if name in self.top.tensors}
        self._loose_ends += inputs.values()
        inferred = folding.inferred_types(proto, inputs, self.model.proto, self.model.versions.get(proto.domain, 1))
        for name in [name for name in proto.output if name]:
            found = folding.static_type(inferred[name]) if name in inferred else None
            if found := found or self._stated_type(name):
                self.top.tensors[text_of(name)] = whole(self.w.new_array(text_of(name), *found))

    def _stated_type(self, name: str) -> tuple[Shape, Any] | None:
        try:
            stated = described(self._stated[name])
            shape = tuple(self._sizes[x] if isinstance(x, str) else x for x in stated.dimensions or ())
        except (Error, KeyError):
            return None
        return None if stated.dimensions is None or stated.unnamed else (shape, stated.dtype)

    def finish(self) -> tuple[str, dict[str, Array], list[Array]]:
        """The text, the array of each of the model's outputs, and all arrays."""
        w = self.w
        w.label, w.makes_output, outputs = "", True, dict[str, Array]()
        for name in self.model.outputs:
            if name in self.top.tensors or not w.for_analysis:
                outputs[name] = self._as_output(name, self._tensor(name, self.top), list(outputs.values()))

        ends = (x.source for x in self._loose_ends if isinstance(x.source, Array) and x.source in w.written)
        listed = list(dict.fromkeys([*outputs.values(), *ends]))
        if not listed:
            return "", {}, []
        names = {array.name: self._reserved[name] for name, array in outputs.items() if array.shape}
        text, arrays = w.text(listed, names)
        for array in outputs.values():
            array.name = names.get(array.name, array.name)
        return text, outputs, arrays

    def _as_output(self, name: str, x: Tensor, taken: list[Array]) -> Array:
        if isinstance(x, Listed):
            raise Error(f"the output {name!r} is a sequence, and hbltile gives only tensors")
        if isinstance(x.source, Array) and x.source in self.w.written and x.source not in taken and x.is_array():
            return x.source
        array = self.w.new_array(name, x.shape, x.dtype)
        if x.size:
            self.w.copy(x, whole(array))
        else:
            indices = {f"i{axis}": extent for axis, extent in enumerate(x.shape)}
            self.w.statement(f"{array.name}[{','.join(indices)}] = 0", indices)
        return array
