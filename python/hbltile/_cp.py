"""The CP and Tucker decompositions of a dense or sparse tensor."""

import json
import os
import sys
from collections.abc import Callable, Sequence
from ctypes import c_int64, c_void_p
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _library, _threads
from ._analysis import Record, from_json
from ._arrays import COMPLEX_TYPES, F64, NUMPY_TYPES, converted, numeric_array, real_array
from ._errors import Error, warn
from ._library import address
from ._program import Options, Settings, Source, c_string, type_name
from ._sparse import Entries, entries_of, is_sparse
from ._spread import Spread, afterwards

Progress = Callable[[int, float], object]
Start = Sequence[ArrayLike | None] | str | os.PathLike[str] | None
Tensor = bytes | Entries | NDArray[Any]  # bytes are a path


class Model(Record):
    factors: list[NDArray[Any]]  # float64, or complex128 for a complex tensor
    fit: float
    fits: list[float]  # after each sweep
    sweeps: int
    converged: bool
    seconds_per_sweep: float


class Decomposition(Model):
    """The model is the sum over r of weights[r] times the outer product of the factors' columns r."""

    weights: NDArray[np.float64]


class Tucker(Model):
    """The model is the core, with each of its axes multiplied by that mode's factor."""

    core: NDArray[Any]  # of the factors' type


Kind = TypeVar("Kind", bound=Model)


def _integers(numbers: Sequence[int]) -> Any:
    return (c_int64 * len(numbers))(*numbers)


def _pointers(arrays: Sequence[NDArray[Any] | None]) -> Any:
    return (c_void_p * len(arrays))(*(None if array is None else address(array) for array in arrays))


def _dense_tensor(tensor: ArrayLike, dtype: Any) -> NDArray[Any]:
    array = numeric_array(tensor, "the tensor")
    types = COMPLEX_TYPES if array.dtype.kind == "c" else NUMPY_TYPES
    narrow, wide = types
    # The type is only that of the stored tensor, so the narrowest that is exact gives the same result.
    name = (narrow if np.can_cast(array.dtype, types[narrow]) else wide) if dtype is None else type_name(dtype)
    if name not in types:
        raise Error(f"a decomposition reads this tensor as {narrow} or {wide}, not {name}")
    return converted(array, types[name], "the tensor", "K")


def _values(entries: Entries) -> NDArray[Any]:
    return converted(entries.values, COMPLEX_TYPES["c128"] if entries.values.dtype.kind == "c" else F64, "the tensor")


def _open(handle: c_void_p, use: str, tensor: Tensor, options: Options) -> None:
    opener = _library.decompositions[use]
    if isinstance(tensor, bytes):
        Source().call(opener, handle, tensor, options.handle)
        return
    shape = (len(tensor.shape), _integers(tensor.shape))
    if isinstance(tensor, Entries):
        coordinates, values = np.empty((tensor.values.size, len(tensor.shape)), np.int64), _values(tensor)
        for axis, along in enumerate(tensor.coordinates):
            coordinates[:, axis] = along
        listed = (values.size, address(coordinates), address(values))
        Source().call(opener, handle, *shape, *listed, options.handle)
    else:
        Source().call(opener, handle, *shape, address(tensor), _integers(tensor.strides), options.handle)


def _check_start(start: list[NDArray[Any] | None], factors: list[NDArray[Any]]) -> None:
    if len(start) != len(factors):
        raise Error(f"init has {len(start)} factors, but the tensor has {len(factors)} modes")
    for mode, (given, factor) in enumerate(zip(start, factors)):
        if given is not None and given.shape != factor.shape:
            raise Error(f"init[{mode}] has the shape {given.shape}, but needs {factor.shape}")


def _run(
    handle: c_void_p, start: list[NDArray[Any] | None] | None, progress: Progress | None, kind: type[Kind]
) -> Kind:
    arrays, types = _library.numbered(_library.cp_array, handle), NUMPY_TYPES | COMPLEX_TYPES
    results = [np.empty(array.shape[: array.rank], types[array.dtype.decode()]) for array in arrays]
    if start is not None:
        _check_start(start, results[:-1])
        start = [None if x is None else converted(x, results[0].dtype, f"init[{k}]") for k, x in enumerate(start)]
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
    with afterwards():
        answer = Source().ask(_library.cp_run, handle, *buffers, _library.CpProgress(after_sweep), None)
        if raised:
            raise raised[0]
    last = {"core" if kind is Tucker else "weights": results[-1]}
    return kind(from_json(json.loads(answer)), **last, factors=results[:-1], fits=fits)


def _take(tensor: Any, options: dict[str, Any]) -> Tensor:
    if isinstance(tensor, str | os.PathLike):
        return c_string(tensor)
    if is_sparse(tensor):
        entries = entries_of(tensor, "the tensor")
        if entries.values.dtype.kind == "c":
            options["dtype"] = "c128"
        return entries
    dense = _dense_tensor(tensor, options.get("dtype"))
    options["dtype"] = dense.dtype
    return dense


def _checked_mask(mask: Any, shape: tuple[int, ...]) -> Entries | NDArray[Any]:
    marks: Entries | NDArray[Any] = entries_of(mask, "the mask") if is_sparse(mask) else real_array(mask, "the mask")
    values = marks.values if isinstance(marks, Entries) else marks
    if marks.shape != shape:
        raise Error(f"the mask has the shape {marks.shape}, but the tensor has {shape}")
    if values.dtype != np.bool_ and not ((values == 0) | (values == 1)).all():
        raise Error("the mask must be True or 1 where an entry is observed, and False or 0 elsewhere")
    if not values.any():
        raise Error("the mask leaves no entry of the tensor observed")
    return marks


def _observed(tensor: Entries | NDArray[Any], marks: Entries | NDArray[Any]) -> Entries | NDArray[Any]:
    """An array with NaN in the other cells, or else the marked cells as entries."""
    if isinstance(marks, Entries):
        cells = np.unique(np.column_stack(marks.coordinates)[marks.values != 0], axis=0)
    elif isinstance(tensor, Entries) or np.logical_and(marks, np.isnan(tensor)).any():  # which the library refuses
        cells = np.argwhere(marks)
    else:
        return np.where(marks, tensor, tensor.dtype.type(np.nan))
    if not isinstance(tensor, Entries):
        return Entries(tensor.shape, tuple(cells.T), tensor[tuple(cells.T)])

    # Repeated entries add up, so those that are marked can stand beside a 0 for each mark.
    listed = np.column_stack(tensor.coordinates)
    numbers = np.unique(np.vstack([cells, listed]), axis=0, return_inverse=True)[1].ravel()
    kept = np.isin(numbers[len(cells) :], numbers[: len(cells)])
    values = np.concatenate([np.zeros(len(cells)), _values(tensor)[kept]])
    return Entries(tensor.shape, tuple(np.vstack([cells, listed[kept]]).T), values)


def _settle(use: str, init: Start, options: dict[str, Any]) -> tuple[list[NDArray[Any] | None] | None, Options]:
    start = None
    if isinstance(init, str | os.PathLike):
        options["init"] = init
    elif init is not None:
        start = [None if x is None else numeric_array(x, f"init[{mode}]") for mode, x in enumerate(init)]
    chosen = Options(Settings(options=options), takes_sizes=False)
    chosen.check(use)
    return start, chosen


def _with_warnings(model: Kind) -> Kind:
    for notice in model.notices:
        warn(notice)
    return model


def _decompose_spread(
    kind: type[Kind], tensor: Spread, mask: Any, init: Start, progress: Progress | None, options: dict[str, Any]
) -> Kind:
    """On the caller's thread, which is the one that may call MPI."""
    verb, handle = "tucker" if kind is Tucker else "cp", c_void_p()
    try:
        with tensor._together():
            start, chosen = _settle(f"{verb}_from_sparse", init, options)
            tensor._open(handle, verb, mask, chosen)
            model = _run(handle, start, progress, kind)
    finally:
        _library.cp_free(handle)
    return _with_warnings(model)


def _decompose(
    kind: type[Kind], tensor: Tensor, init: Start, progress: Progress | None, options: dict[str, Any]
) -> Kind:
    use = "tucker" if kind is Tucker else "cp"
    if not isinstance(tensor, bytes):
        use += "_from_sparse" if isinstance(tensor, Entries) else "_from_dense"
    start, chosen = _settle(use, init, options)

    def work() -> Kind:
        handle = c_void_p()
        try:
            with _threads.no_fork():
                _open(handle, use, tensor, chosen)
            return _run(handle, start, progress, kind)
        finally:
            _library.cp_free(handle)

    return _with_warnings(_threads.call_aside(work))


def cp(
    tensor: Any,
    rank: int,
    *,
    mask: Any = None,
    init: Start = None,
    progress: Progress | None = None,
    **options: Any,
) -> Decomposition:
    """A sum of `rank` outer products that is near a dense, sparse or spread array, or the tensor in a file.

    A float32 or float64 array is not copied, even if transposed. `mask` is True where an entry is observed; or it is
    "stored", "nan" or a path, as for the command. A masked array of NumPy's brings its own. `init` is a factor or None
    for each mode, or a folder. `progress(sweep, fit)` follows each sweep, perhaps on another thread, and ends the run
    by returning True. The options are those of `hbltile cp`: `nonnegative`, `loss`, `sweeps`, `tol`, `ridge`, `seed`,
    `memory`, `threads`, `out` and, for a file, `index_base`."""
    if isinstance(mask, os.PathLike):
        mask = os.path.join(os.curdir, mask)  # so that it is a file, whatever its name
    if isinstance(tensor, Spread):
        named, marks = (mask, None) if isinstance(mask, str) else (None, mask)
        return _decompose_spread(Decomposition, tensor, marks, init, progress, options | {"rank": rank, "mask": named})

    masked = sys.modules.get("numpy.ma")
    if masked and mask is None and masked.is_masked(tensor):
        tensor, mask = tensor.data, ~tensor.mask
    data = _take(tensor, options)

    if mask is not None and not isinstance(mask, str):
        if isinstance(data, bytes):
            raise Error('the mask of a file is "stored", "nan" or a path; for another, load the file first')
        data = _observed(data, _checked_mask(mask, data.shape))
        mask = "stored" if isinstance(data, Entries) else "nan"
        if isinstance(data, Entries) and data.values.dtype.kind == "c":
            options["dtype"] = "c128"  # which the library refuses beside a mask
        elif mask == "stored":
            options.pop("dtype", None)
    return _decompose(Decomposition, data, init, progress, options | {"rank": rank, "mask": mask})


def tucker(
    tensor: Any, ranks: Sequence[int], *, init: Start = None, progress: Progress | None = None, **options: Any
) -> Tucker:
    """A core of the shape `ranks`, and a factor with orthonormal columns for each mode, whose product is near the
    tensor. The other arguments are as for `cp`; the options are `sweeps`, `tol`, `seed`, `threads`, `out` and, for a
    file, `index_base`."""
    if isinstance(tensor, Spread):
        return _decompose_spread(Tucker, tensor, None, init, progress, options | {"ranks": ranks})
    data = _take(tensor, options)
    return _decompose(Tucker, data, init, progress, options | {"ranks": ranks})
