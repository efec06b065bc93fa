"""The CP decomposition of a dense or sparse tensor."""

import json
import os
from collections.abc import Callable, Sequence
from ctypes import c_int64, c_void_p
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _library, _threads
from ._analysis import Record, from_json
from ._arrays import F64, NUMPY_TYPES, converted, real_array
from ._errors import Error, warn
from ._library import address
from ._program import Options, Settings, Source, c_string, type_name
from ._sparse import Entries, entries_of, is_sparse

Progress = Callable[[int, float], object]


class Decomposition(Record):
    """The tensor is near the sum over r of weights[r] times the outer product of the factors' columns r."""

    weights: NDArray[np.float64]
    factors: list[NDArray[np.float64]]
    fit: float
    fits: list[float]  # after each sweep
    sweeps: int
    converged: bool
    seconds_per_sweep: float


def _integers(numbers: Sequence[int]) -> Any:
    return (c_int64 * len(numbers))(*numbers)


def _pointers(arrays: Sequence[NDArray[Any] | None]) -> Any:
    return (c_void_p * len(arrays))(*(None if array is None else address(array) for array in arrays))


def _dense_tensor(tensor: ArrayLike, dtype: Any) -> NDArray[Any]:
    array = real_array(tensor, "the tensor")
    # The type is only that of the stored tensor, so the narrowest that is exact gives the same result.
    name = ("f32" if np.can_cast(array.dtype, np.float32) else "f64") if dtype is None else type_name(dtype)
    if name not in NUMPY_TYPES:
        raise Error(f"cp reads a tensor as f32 or f64, not {name}")
    return converted(array, NUMPY_TYPES[name], "the tensor", "K")


def _factor(factor: ArrayLike, name: str) -> NDArray[Any]:
    return converted(real_array(factor, name), F64, name)


def _open(handle: c_void_p, tensor: bytes | Entries | NDArray[Any], options: Options) -> None:
    if isinstance(tensor, bytes):
        Source().call(_library.cp_open, handle, tensor, options.handle)
        return
    shape = (len(tensor.shape), _integers(tensor.shape))
    if isinstance(tensor, Entries):
        coordinates, values = (
            np.empty((tensor.values.size, len(tensor.shape)), np.int64),
            converted(tensor.values, F64, "the tensor"),
        )
        for axis, along in enumerate(tensor.coordinates):
            coordinates[:, axis] = along
        listed = (values.size, address(coordinates), address(values))
        Source().call(_library.cp_from_sparse, handle, *shape, *listed, options.handle)
    else:
        Source().call(
            _library.cp_from_dense, handle, *shape, address(tensor), _integers(tensor.strides), options.handle
        )


def _check_start(start: list[NDArray[Any] | None], factors: list[NDArray[Any]]) -> None:
    if len(start) != len(factors):
        raise Error(f"init has {len(start)} factors, but the tensor has {len(factors)} modes")
    for mode, (given, factor) in enumerate(zip(start, factors)):
        if given is not None and given.shape != factor.shape:
            raise Error(f"init[{mode}] has the shape {given.shape}, but needs {factor.shape}")


def _run(handle: c_void_p, start: list[NDArray[Any] | None] | None, progress: Progress | None) -> Decomposition:
    results = [np.empty(array.shape[: array.rank]) for array in _library.numbered(_library.cp_array, handle)]
    if start is not None:
        _check_start(start, results[:-1])
    fits: list[float] = []
    raised: list[BaseException] = []

    def after_sweep(context: object, sweep: int, fit: float, seconds: float) -> bool:
        fits.append(fit)
        try:
            return bool(progress and progress(sweep, fit))
        except BaseException as error:  # it cannot pass through C
            raised.append(error)
            return True

    buffers = _pointers(start) if start else None, _pointers(results)
    answer = Source().ask(_library.cp_run, handle, *buffers, _library.CpProgress(after_sweep), None)
    if raised:
        raise raised[0]
    return Decomposition(from_json(json.loads(answer)), weights=results[-1], factors=results[:-1], fits=fits)


def cp(
    tensor: Any,
    rank: int,
    *,
    init: Sequence[ArrayLike | None] | str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Decomposition:
    """Alternating least squares on an array, a sparse array, or the path of a .npy or .tns file.

    A float32 or float64 array is not copied, even if transposed. `init` is a factor or None for each mode, or a
    folder. `progress(sweep, fit)` follows each sweep, perhaps on another thread, and ends the run by returning True.
    The options are those of `hbltile cp`: `sweeps`, `tol`, `ridge`, `seed`, `memory`, `threads`, `out` and,
    for a .tns file, `index_base`."""
    options["rank"] = rank
    data: bytes | Entries | NDArray[Any]
    if isinstance(tensor, str | os.PathLike):
        data, use = c_string(tensor), "cp"
    elif is_sparse(tensor):
        data, use = entries_of(tensor, "the tensor"), "cp_from_sparse"
    else:
        dense = _dense_tensor(tensor, options.get("dtype"))
        data, use, options["dtype"] = dense, "cp_from_dense", dense.dtype
    start = None
    if isinstance(init, str | os.PathLike):
        options["init"] = init
    elif init is not None:
        start = [None if x is None else _factor(x, f"init[{mode}]") for mode, x in enumerate(init)]
    chosen = Options(Settings(options=options), takes_sizes=False)
    chosen.check(use)

    def work() -> Decomposition:
        handle = c_void_p()
        try:
            with _threads.no_fork():
                _open(handle, data, chosen)
            return _run(handle, start, progress)
        finally:
            _library.cp_free(handle)

    decomposition = _threads.call_aside(work)
    for notice in decomposition.notices:
        warn(notice)
    return decomposition
