"""A node as its rule sees it, and the table of rules. They follow ONNX's operator schemas."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .._errors import Error
from .tensor import Data, Listed, Tensor
from .writer import Writer


class NotKnown(Error):
    """A rule needs the elements of a tensor that only the run computes."""

    def __init__(self, name: str) -> None:
        super().__init__(f"it needs the elements of {name!r} before the run, but they depend on the data")
        self.name = name


@dataclass(frozen=True)
class Node:
    op_type: str
    version: int  # of the model's operator set
    names: Sequence[str]  # of the inputs
    inputs: Sequence[Tensor | None]
    attributes: Mapping[str, Any]
    outputs: Sequence[str]  # empty for one that is not wanted

    def __getitem__(self, place: int) -> Tensor:
        if (tensor := self.optional(place)) is None:
            raise Error("it lacks an input")
        if isinstance(tensor, Listed):
            raise Error(f"{self.names[place]!r} is a sequence")
        return tensor

    def items(self, place: int) -> tuple[Tensor, ...]:
        if not isinstance(tensor := self.optional(place), Listed):
            raise Error("it lacks a sequence")
        return tensor.items

    def optional(self, place: int) -> Tensor | None:
        return self.inputs[place] if place < len(self.inputs) else None

    @property
    def all(self) -> list[Tensor]:
        return [self[place] for place in range(max(len(self.inputs), 1))]

    def wants(self, output: int) -> bool:
        return output < len(self.outputs) and bool(self.outputs[output])

    def get(self, name: str, default: Any = None) -> Any:
        return self.attributes.get(name, default)

    def data(self, place: int) -> Data:
        if (load := self[place].load) is None:
            raise NotKnown(self.names[place])
        return load()

    def numbers(self, place: int, attribute: str = "") -> list[Any] | None:
        """Those of an input, or of the attribute that older versions have in its place."""
        if attribute in self.attributes:
            return list(self.attributes[attribute])
        if (x := self.optional(place)) is None:
            return None
        return list((self.data(place) if x.extents is None else x.extents).ravel().tolist())

    def required(self, place: int, attribute: str = "") -> list[Any]:
        if (numbers := self.numbers(place, attribute)) is None:
            raise Error("it lacks an input")
        return numbers


Rule = Callable[[Writer, Node], Tensor | Sequence[Tensor]]
RULES: dict[str, Rule] = {}


def rule(*op_types: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(op_types, function))
        return function

    return register


def apply(w: Writer, op_type: str, inputs: Sequence[Tensor | None], count: int = 1, **attributes: Any) -> list[Tensor]:
    """The results of another rule, as in operator set 13."""
    results = RULES[op_type](w, Node(op_type, 13, [""] * len(inputs), inputs, attributes, ["y"] * count))
    return [results] if isinstance(results, Tensor) else list(results)
