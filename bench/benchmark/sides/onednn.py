"""oneDNN 3, through its C API.

Methods for a matrix product: `sgemm`, and `matmul` (the primitive). For a convolution oneDNN chooses the filter's
layout, and the reorder to or from ours is part of the run; `untimed-reorders` leaves it out of the time, and
`reorder-all` lets oneDNN choose the activations' layouts too, at the cost of their reorders.
"""

import ctypes
from collections.abc import Sequence
from ctypes import byref, c_int, c_int64, c_size_t, c_void_p
from functools import partial
from math import prod

from ..install import ONEDNN
from ..work import Contraction, Convolution, Work
from .base import Runner, Side

# From dnnl_types.h and dnnl_common_types.h.
MAX_DIMS, CPU, IN_ORDER, F32, ANY_LAYOUT, FORWARD_TRAINING, DIRECT, ALLOCATE = 12, 1, 1, 3, 1, 64, 1, -1
ARGUMENTS = {"X": 1, "Y": 17, "W": 33, "dX": 129, "dY": 145, "dW": 161}  # a reorder goes from X to Y
QUERIES = {"X": 129, "dX": 130, "W": 131, "dW": 132, "Y": 133, "dY": 134}
PASS_ARRAYS = {"Y": ("X", "W", "Y"), "dX": ("dX", "W", "dY"), "dW": ("X", "dW", "dY")}


class Argument(ctypes.Structure):
    _fields_ = [("role", c_int), ("memory", c_void_p)]


def dims(values: Sequence[int]) -> "ctypes.Array[c_int64]":
    return (c_int64 * MAX_DIMS)(*values)


def strides_of(axes: str, extents: dict[str, int]) -> dict[str, int]:
    return {axis: prod(extents[inner] for inner in axes[i + 1 :]) for i, axis in enumerate(axes)}


def logical_shape(layer: Convolution, array: str) -> tuple[list[int], list[int]]:
    """Extents and strides in oneDNN's order of axes, where an activation's channels span the groups."""
    extents = layer.extents
    strides = strides_of(layer.axes[array], extents)
    if array == "W":
        order = ("gkc" if layer.groups > 1 else "kc") + layer.spatial("trs")
    else:
        order = "nc" + layer.spatial("dhw") if array == "X" else "nk" + layer.spatial("opq")
        extents |= {"c": layer.channels_in, "k": layer.channels_out}
    return [extents[axis] for axis in order], [strides[axis] for axis in order]


def in_sequence(steps: list[Runner]) -> Runner:
    def run() -> object:
        for step in steps:
            if status := step():
                return status
        return None

    return steps[0] if len(steps) == 1 else run


class Library(Side):
    def __init__(self, target: str) -> None:
        self.dnnl = ctypes.CDLL(str(ONEDNN))  # first, so that it gets the OpenMP runtime that it was built with
        super().__init__(target)
        self.dnnl.dnnl_version.restype = ctypes.POINTER(c_int)
        self.dnnl.dnnl_primitive_desc_query_md.restype = c_void_p
        self.engine = self.create("engine_create", CPU, c_size_t(0))
        self.stream = self.create("stream_create", self.engine, IN_ORDER)
        self.cleanups.clear()  # those two stay
        self.afterwards: list[Runner] = []

    def version(self) -> str:
        return ".".join(map(str, self.dnnl.dnnl_version()[:3])) + ", OpenMP"

    def create(self, function: str, *arguments: object) -> c_void_p:
        handle = c_void_p()
        if status := self.dnnl[f"dnnl_{function}"](byref(handle), *arguments):
            raise RuntimeError(f"dnnl_{function} failed with status {status}")
        kind = "primitive_desc" if "primitive_desc" in function else function.split("_create")[0]
        self.cleanups.append(partial(self.dnnl[f"dnnl_{kind}_destroy"], handle))
        return handle

    def layout(self, extents: list[int], strides: list[int] | None) -> c_void_p:
        if strides is None:
            return self.create("memory_desc_create_with_tag", len(extents), dims(extents), F32, ANY_LAYOUT)
        return self.create("memory_desc_create_with_strides", len(extents), dims(extents), F32, dims(strides))

    def memory(self, layout: c_void_p, address: int) -> c_void_p:
        return self.create("memory_create", layout, self.engine, c_void_p(address))

    def step(self, description: c_void_p, memories: dict[str, c_void_p]) -> Runner:
        """On the OpenMP runtime, a primitive has finished when the call returns."""
        arguments = (Argument * len(memories))(*(Argument(ARGUMENTS[name], at) for name, at in memories.items()))
        primitive = self.create("primitive_create", description)
        return partial(self.dnnl.dnnl_primitive_execute, primitive, self.stream, len(memories), arguments)

    def reorder(self, source: tuple[c_void_p, c_void_p], destination: tuple[c_void_p, c_void_p]) -> Runner:
        """Each end is a layout and its memory."""
        ends = (source[0], self.engine, destination[0], self.engine)
        return self.step(
            self.create("reorder_primitive_desc_create", *ends, None), {"X": source[1], "Y": destination[1]}
        )

    def matmul(self, work: Contraction) -> Runner:
        out = work.subscripts[2]
        (summed,) = set(work.sizes) - set(out)
        layouts = [
            self.layout([work.sizes[x] for x in order], [strides_of(axes, work.sizes)[x] for x in order])
            for axes, order in zip(work.subscripts, (out[0] + summed, summed + out[1], out))
        ]
        description = self.create("matmul_primitive_desc_create", self.engine, *layouts[:2], None, layouts[2], None)
        return self.step(description, dict(zip("XWY", map(self.memory, layouts, self.operands(work)))))

    def describe_pass(self, layer: Convolution, x: c_void_p, w: c_void_p, y: c_void_p) -> c_void_p:
        rank = len(layer.image)
        geometry = [dims([value] * rank) for value in (layer.stride, 0, layer.pad, layer.pad)]

        def describe(direction: str, *arguments: object) -> c_void_p:
            return self.create(f"convolution_{direction}_primitive_desc_create", self.engine, *arguments, None)

        forward = describe("forward", FORWARD_TRAINING, DIRECT, x, w, None, y, *geometry)
        if layer.output == "dX":
            return describe("backward_data", DIRECT, x, w, y, *geometry, forward)
        if layer.output == "dW":
            return describe("backward_weights", DIRECT, x, w, None, y, *geometry, forward)
        return forward

    def convolution(self, layer: Convolution, method: str) -> Runner:
        shapes = [logical_shape(layer, array) for array in "XWY"]
        ours = [self.layout(*shape) for shape in shapes]
        free = "XWY" if method == "reorder-all" else "W"
        asked = [self.layout(shape[0], None) if x in free else own for x, shape, own in zip("XWY", shapes, ours)]
        description = self.describe_pass(layer, *asked)
        before, after, memories = [], [], {}
        for name, own in zip(PASS_ARRAYS[layer.output], ours):
            is_output = name == layer.output
            address = self.output(layer) if is_output else self.input(name, layer.elements(name), layer.dtype)
            memories[name] = given = self.memory(own, address)
            chosen = c_void_p(self.dnnl.dnnl_primitive_desc_query_md(description, QUERIES[name], 0))
            if self.dnnl.dnnl_memory_desc_equal(chosen, own):
                continue
            memories[name] = self.memory(chosen, ALLOCATE)
            if is_output:
                after.append(self.reorder((chosen, memories[name]), (own, given)))
            else:
                before.append(self.reorder((own, given), (chosen, memories[name])))
        convolve = self.step(description, memories)
        if method != "untimed-reorders":
            return in_sequence([*before, convolve, *after])
        in_sequence(before)()
        self.afterwards = after
        return convolve

    def runner(self, work: Work, method: str) -> Runner:
        self.afterwards = []
        if isinstance(work, Convolution):
            return self.convolution(work, method)
        assert isinstance(work, Contraction)
        return self.matmul(work) if method == "matmul" else self.gemm(self.dnnl, "dnnl_sgemm", work)

    def settle(self) -> None:
        in_sequence(self.afterwards)()
