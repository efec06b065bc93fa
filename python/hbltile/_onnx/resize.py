"""Resize, an axis at a time, by tables of places and weights that are made before the run."""

from fractions import Fraction
from math import ceil, floor

import numpy as np

from .._errors import Error
from .indexing import gathered, interpolated
from .node import Node, rule
from .shapes import repeated
from .tensor import Data, Tensor, is_real
from .writer import Writer


def _targets(node: Node) -> dict[int, tuple[int, Fraction]]:
    """The new extent and the scale of each axis. An f32 scale stands for its shortest decimal, so 10 times 0.7 is 7."""
    x, shape = node[0], list(map(int, node[0].shape))
    axes = [x.axis(axis) for axis in node.get("axes", range(x.rank))]
    if given := node.numbers(1 if node.version < 11 else 2, "scales"):
        pairs = zip(axes, map(np.float32, given), strict=True)
        return {axis: (floor(np.float32(shape[axis]) * scale), Fraction(str(scale))) for axis, scale in pairs}

    sizes = dict(zip(axes, map(int, node.required(3)), strict=True))
    if (policy := node.get("keep_aspect_ratio_policy", "stretch")) == "stretch":
        return {axis: (size, Fraction(size, shape[axis])) for axis, size in sizes.items()}
    scale = (min if policy == "not_larger" else max)(Fraction(size, shape[axis]) for axis, size in sizes.items())
    return {axis: (floor(shape[axis] * scale + 0.5), scale) for axis in axes}


def _coordinates(node: Node, old: int, new: int, scale: Fraction) -> Data:
    """Where each new element lies among the old. Dividing last keeps whole numbers and halves exact."""
    mode = node.get("coordinate_transformation_mode", "half_pixel" if node.version >= 11 else "asymmetric")
    cells = np.arange(new, dtype=np.float64)
    if new == 1 and mode in ("align_corners", "pytorch_half_pixel"):
        return cells
    if mode == "align_corners":
        return cells * (old - 1) / (new - 1)
    if mode in ("asymmetric", "tf_half_pixel_for_nn"):
        return np.asarray((cells + 0.5 * (mode != "asymmetric")) * scale.denominator / scale.numerator)
    if mode not in ("half_pixel", "pytorch_half_pixel", "half_pixel_symmetric"):
        raise Error(f"its coordinate_transformation_mode is {mode!r}")
    shift = float((old - new / scale) / 2) if mode == "half_pixel_symmetric" else 0
    return (cells + 0.5) * scale.denominator / scale.numerator - 0.5 + shift


def _nearest(node: Node, coordinates: Data, scale: Fraction) -> Data:
    mode = node.get("nearest_mode", "round_prefer_floor" if node.version >= 11 else "floor" if scale >= 1 else "ceil")
    shift = {"round_prefer_floor": -0.5, "round_prefer_ceil": 0.5, "floor": 0, "ceil": 0}[mode]
    rounded = np.ceil if mode in ("round_prefer_floor", "ceil") else np.floor
    return np.asarray(rounded(coordinates + shift), np.int64)


def _taps(node: Node, coordinates: Data, old: int, scale: float) -> tuple[Data, Data]:
    """The places and weights of the triangle or of Keys's cubic, which antialiasing widens."""
    is_cubic, a = node.get("mode") == "cubic", node.get("cubic_coeff_a", -0.75)
    stretch = min(scale, 1) if node.get("antialias") else 1
    reach = ceil((1 + is_cubic) / stretch)
    places = np.floor(coordinates).astype(np.int64)[:, None] + np.arange(1 - reach, reach + 1)
    d = abs(places - coordinates[:, None]) * stretch
    if is_cubic:
        weights = np.where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, a * (d - 1) * (d - 2) ** 2 * (d < 2))
    else:
        weights = np.maximum(1 - d, 0)
    if node.get("exclude_outside"):
        weights *= (places >= 0) & (places < old)
    return places.clip(0, old - 1), weights / weights.sum(1, keepdims=True)


@rule("Resize", "Upsample")
def resize(w: Writer, node: Node) -> Tensor:
    x = node[0]
    for axis, (new, scale) in _targets(node).items():
        old = int(x.shape[axis])
        coordinates = _coordinates(node, old, new, scale)
        if np.array_equal(coordinates, np.arange(old)):
            continue
        if node.get("mode", "nearest") != "nearest":
            if not is_real(x.dtype):
                raise Error("it interpolates integers")
            places, weights = _taps(node, coordinates, old, float(scale))
            x = interpolated(w, x, axis, w.constant(places), w.constant(weights.astype(x.dtype)))
        elif np.array_equal(
            places := _nearest(node, coordinates, scale).clip(0, old - 1), np.arange(old).repeat(new // old)
        ):
            x = repeated(x, axis, new // old, each=True)
        else:
            x = gathered(w, x, w.constant(places), axis)
    return x
