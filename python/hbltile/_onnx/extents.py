"""The arithmetic that exporters write on shapes. It is done here, and not by the `onnx` library, since its integers may
be traced, and since most models then do without that library's evaluator, which is slow to import."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from math import prod
from typing import Any

import numpy as np

from .elementwise import BOOL, numpy_type
from .node import RULES, Node
from .shapes import runs_of
from .tensor import Data, Tensor, plain_axes
from .writer import Writer

RESHAPING = ("Reshape", "Flatten", "Squeeze", "Unsqueeze")
ARITHMETIC: dict[str, Callable[..., Any]] = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply}
ARITHMETIC |= {"Max": np.maximum, "Min": np.minimum}
DIVISIONS: dict[str, Callable[..., Any]] = {"Div": np.floor_divide, "Mod": np.remainder}
TESTS: dict[str, Callable[..., Any]] = {"Equal": np.equal, "Less": np.less, "Greater": np.greater}
TESTS |= {"LessOrEqual": np.less_equal, "GreaterOrEqual": np.greater_equal}


def _elements(w: Writer, node: Node, x: list[Data]) -> Any:
    kind = node.op_type
    if kind in RESHAPING:
        stand_in = Tensor(plain_axes(x[0].shape), node[0].dtype, "0")
        made = RULES[kind](w, replace(node, inputs=[stand_in, *node.inputs[1:]]))
        return x[0].reshape(made.shape) if isinstance(made, Tensor) else None
    if kind == "Gather":
        return x[0].take(node.data(1), node.get("axis", 0))
    if kind == "Slice" and all(each.extents is None for each in node.all[1:]):
        picks = [(axis, start + step * np.arange(count)) for axis, start, count, step in runs_of(node)]
        return reduce(lambda data, pick: data.take(pick[1], pick[0]), picks, x[0])
    if kind == "Concat":
        return np.concatenate(x, node.get("axis", 1))
    if kind == "Where":
        return np.where(*x)
    if kind == "Cast":
        return x[0] if node.get("to") in (6, 7) and (abs(x[0]) < np.array(2**31)).all() else None  # int32 or int64
    if kind == "ReduceProd" and x[0].ndim == 1 and not node.get("noop_with_empty_axes"):
        return np.array(prod(x[0].tolist()), object).reshape([1] * node.get("keepdims", 1))
    if kind in DIVISIONS:
        return DIVISIONS[kind](*x) if np.all(x[0] >= 0) and np.all(x[1] > 0) else None
    operation = ARITHMETIC.get(kind) or TESTS.get(kind)
    return reduce(operation, x) if operation and "axis" not in node.attributes else None


def evaluate(w: Writer, node: Node) -> Tensor | None:
    """Of a node whose inputs are all small constants. None if it is no such arithmetic."""
    if not all(x and x.load and x.dtype.kind in "ib" for x in node.inputs) or not node.inputs:
        return None
    elements = _elements(w, node, [node.data(k) if x.extents is None else x.extents for k, x in enumerate(node.all)])
    if elements is None:
        return None
    dtype = node[1 if node.op_type == "Where" else 0].dtype
    dtype = BOOL if node.op_type in TESTS else numpy_type(node.get("to")) if node.op_type == "Cast" else dtype
    return w.integers(np.asarray(elements), dtype)
