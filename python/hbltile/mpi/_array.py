"""A spread array, with the manners of NumPy's."""

import functools
import os
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from ctypes import c_void_p
from math import prod
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .._arrays import NUMBERS, numeric_array
from .._errors import BadType, Error
from .._program import Options, Settings, Source, c_string
from .._spread import Spread
from .._subscripts import Subscripts, parse
from . import _programs, _stored
from ._ranks import Ranks
from ._stored import SPARSE, Shape, Stored, element_type, extents, handles, made_by, shape_of, stored_as
from ._view import View, axes_of

P = ParamSpec("P")
T = TypeVar("T")

# Of the operands a and b, by the names of NumPy's ufuncs.
EXPRESSIONS = {
    **{name: f"{name}(a)" for name in ("exp", "log", "sqrt", "tanh", "sin", "cos")},
    **{name: f"{name}(a)" for name in ("log1p", "expm1", "tan", "sinh", "cosh", "floor")},
    **{"arctan": "atan(a)", "arctan2": "atan2(a, b)", "rint": "round(a)", "ceil": "-floor(-a)"},
    **{"add": "a + b", "subtract": "a - b", "multiply": "a * b", "divide": "a / b", "power": "a ^ b"},
    **{"negative": "-a", "positive": "a", "absolute": "abs(a)", "square": "a ^ 2", "reciprocal": "1 / a"},
    **{"maximum": "max(a, b)", "minimum": "min(a, b)", "equal": "(a == b)", "not_equal": "(a != b)"},
    **{"less": "(a < b)", "less_equal": "(a <= b)", "greater": "(a > b)", "greater_equal": "(a >= b)"},
    **{"fabs": "abs(a)", "conjugate": "conj(a)", "isnan": "(a != a)", "logical_not": "(a == 0)"},
    **{"logical_and": "(a != 0) * (b != 0)", "logical_or": "max((a != 0), (b != 0))"},
}
# The compiler turns these into products and roots if it sees them, which also keeps a sparse array sparse.
PLAIN_POWERS = {float(power): f"a ^ ({power})" for power in range(-2, 9)} | {0.5: "sqrt(a)"}
NUMPY_FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {}  # filled in by _numpy.py


def collective(method: Callable[Concatenate["Array", P], T]) -> Callable[Concatenate["Array", P], T]:
    @functools.wraps(method)
    def on_all_ranks(self: "Array", /, *arguments: P.args, **keywords: P.kwargs) -> T:
        with self.comm.together():
            return method(self, *arguments, **keywords)

    return on_all_ranks


@functools.cache
def _scalar_type(dtype: np.dtype[Any]) -> type:
    """NumPy's own, since every rank has it and may use it alone. It can be gathered, as a program's other outputs can."""
    base = dtype.type
    members = {"gather": lambda self: np.array(base(self)), "local_size": 1, "__module__": "hbltile.mpi"}
    return type(base.__name__, (base,), members)


def result_of(stored: Stored) -> Any:
    return Array(stored) if stored.shape else _scalar_type(stored.dtype)(stored.local()[0][()])


def operands(ranks: Ranks, values: Mapping[str, Any]) -> list[Stored]:
    return [x._own() if isinstance(x, Array) else _stored.spread_operand(ranks, x, name) for name, x in values.items()]


def numbered(values: Sequence[Any]) -> dict[str, Any]:
    return {f"operand {number}": value for number, value in enumerate(values)}


def apply(ranks: Ranks, expression: str, values: Sequence[Any]) -> Stored:
    given = operands(ranks, numbered(values))
    return made_by(ranks, _stored.apply, expression.encode(), len(given), handles(given))


def contract(ranks: Ranks, text: str, values: Sequence[Any], options: Mapping[str, Any]) -> Stored:
    """A transpose is read where it lies, through its subscripts."""
    orders = [
        x._view.permutation(x._stored.shape) if isinstance(x, Array) and x._base is not None else None for x in values
    ]
    if any(orders):
        s = parse(text, [np.shape(x) for x in values], may_sum_batch=True)
        inputs = [[term[axis] for axis in order] if order else term for term, order in zip(s.inputs, orders)]
        text = Subscripts(inputs, s.output, s.extents).text()
        values = [x._base if order else x for x, order in zip(values, orders)]
    given, chosen = operands(ranks, numbered(values)), Options(Settings(options=options))
    return made_by(ranks, _stored.einsum, c_string(text.replace(" ", "")), len(given), handles(given), chosen.handle)


def matmul_subscripts(a: Any, b: Any) -> str:
    left, right = np.shape(a), np.shape(b)
    if not left or not right or left[-1] != right[-min(2, len(right))]:
        raise Error(f"the shapes {left} and {right} have no matrix product")
    rows, columns = "i" * (len(left) > 1), "j" * (len(right) > 1)
    return f"...{rows}k,...k{columns}->...{rows}{columns}"


class Array(NDArrayOperatorsMixin, Spread):
    """An array of which each rank holds a part. All ranks call each method, in one order; attributes and views need
    no other rank. `hbltile.mpi.array`, `zeros` and `load` make one."""

    __module__ = "hbltile.mpi"

    def __init__(self, held: "Stored | Array", view: View | None = None) -> None:
        self._held = held
        self._view = view or View.whole(held.shape)
        self._originals: list[weakref.ref[Array]] = []  # those with which NumPy would share its memory

    @property
    def _base(self) -> "Array | None":
        return self._held if isinstance(self._held, Array) else None

    @property
    def _owner(self) -> "Array":
        return self._held if isinstance(self._held, Array) else self

    @property
    def _stored(self) -> Stored:
        return self._held._stored if isinstance(self._held, Array) else self._held

    def _own(self) -> Stored:
        """Of a view, a copy."""
        if self._view == View.whole(self._stored.shape):
            return self._stored
        return made_by(self.comm, _stored.select, self._stored.handle, *self._view.arguments())

    def _seen_as(self, view: View) -> "Array":
        return Array(self._owner, view)

    def _standing_for_view(self, copy: Any) -> Any:
        if isinstance(copy, Array):
            copy._originals = [weakref.ref(self._owner), *(x for x in self._owner._originals if x() is not None)]
        return copy

    @property
    def _is_writeable(self) -> bool:
        """Not while a script that was written for NumPy could expect another array to change with it."""
        return all(original() is None for original in self._owner._originals)

    def _check_writeable(self) -> None:
        if not self._is_writeable:
            raise Error(
                "reshape, ravel, real and imag give a copy of a spread array, so this would not change the original; "
                "assign to the original, or change a copy() of this one"
            )

    @property
    def comm(self) -> Ranks:
        """It has this process's `rank` and the `size`, and serves as `comm=`."""
        return self._stored.ranks

    @property
    def shape(self) -> Shape:
        return self._view.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._stored.dtype

    @property
    def storage(self) -> str:
        """Empty if it is dense, else "sparse" or the symmetries as a program declares them. A view has its base's."""
        return self._stored.storage

    @property
    def local_size(self) -> int:
        """The elements that this rank stores. A view of a sparse or symmetric array counts those of its base."""
        if self._base is None or self.storage:
            return self._stored.local_size
        return self._view.count_among(self._stored.local()[1])

    @property
    def nnz(self) -> int:
        """The entries of a sparse array, on all ranks together."""
        if self.storage != SPARSE or self._base is not None:
            raise AttributeError("only a sparse array counts its entries, and of a view only its copy()")
        return int(self._stored.described[0].entries)

    def local(self) -> tuple[NDArray[Any], tuple[slice, ...]]:
        """This rank's part of a dense array, to read or change, and its slices of the whole. Not collective."""
        if self._base is not None:
            raise Error("a view has no local part of its own; take that of its copy()")
        part, places = self._stored.local()
        self._stored.is_lent = True
        part.flags.writeable = self._is_writeable
        return part, tuple(slice(along.start, along.stop, along.step) for along in places)

    def __repr__(self) -> str:
        storage = f" {self.storage}" * bool(self.storage)
        return f"<hbltile.mpi.Array {self.dtype}{list(self.shape)}{storage} on {self.comm.size} ranks>"

    def __len__(self) -> int:
        if not self.shape:
            raise BadType("a scalar has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[k] for k in range(len(self)))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        raise BadType("a spread array is on several ranks; to have it whole, call its gather() on all of them")

    def __reduce__(self) -> Any:
        raise BadType("a spread array cannot be pickled; use its save() or gather()")

    @collective
    def item(self) -> Any:
        if self.size != 1:
            raise Error(f"an array of {self.size} elements is not one number")
        return self.read([[0] * self.ndim]).item()

    def __bool__(self) -> bool:
        return bool(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __float__(self) -> float:
        return float(self.item())

    @collective
    def gather(self) -> Any:
        """The whole array, on every rank: NumPy's, or if it is sparse SciPy's."""
        return self._own().gather()

    @collective
    def read(self, coordinates: ArrayLike) -> NDArray[Any]:
        """The elements that have these rows of coordinates. Each rank may ask for others, or for none."""
        return self._stored.read(self._view.stored_coordinates(coordinates))

    @collective
    def write(self, coordinates: ArrayLike, values: ArrayLike, *, add: bool = False) -> None:
        """Each rank may write other elements, or none. Of several values for one, the last of the highest rank stays;
        with `add`, all are added to it."""
        self._check_writeable()
        places, numbers = self._view.stored_coordinates(coordinates), numeric_array(values, "the values")
        if numbers.shape not in ((), (len(places),)):
            raise Error(f"there are {len(places)} elements to write, but the values have the shape {numbers.shape}")
        self._stored.write(places, np.broadcast_to(numbers, len(places)), add)

    @collective
    def save(self, path: str | os.PathLike[str]) -> None:
        """As the command's `--out`. Each rank writes its part."""
        own = self._own()
        self.comm.call(_stored.save, own.handle, c_string(path))

    @collective
    def astype(self, dtype: DTypeLike) -> "Array":
        own = self._own()
        return Array(stored_as(own, element_type(dtype), own.storage))

    @collective
    def copy(self) -> "Array":
        own = self._own()
        return Array(stored_as(own, own.dtype, own.storage) if own is self._stored else own)

    __copy__ = copy

    def __deepcopy__(self, memo: object) -> "Array":
        return self.copy()

    @collective
    def reshape(self, *shape: Any) -> "Array":
        """A copy, which cannot be changed while this array exists. One extent may be -1."""
        wanted = shape_of(shape[0] if len(shape) == 1 else shape)
        if wanted.count(-1) == 1 and (known := -prod(wanted)) > 0 and self.size % known == 0:
            wanted = tuple(self.size // known if extent == -1 else extent for extent in wanted)
        if prod(wanted) != self.size or min(wanted, default=0) < 0:
            raise Error(f"{self.size} elements cannot take the shape {wanted}")
        own = self._own()
        made = Array(made_by(self.comm, _stored.reshape, own.handle, *extents(wanted)))
        self._standing_for_view(made)
        return made

    def ravel(self) -> "Array":
        return self.reshape(-1)

    def flatten(self) -> "Array":
        flat = self.ravel()
        flat._originals.clear()
        return flat

    def conj(self) -> Any:
        return np.conjugate(self)

    conjugate = conj

    @collective
    def _part(self, name: str) -> Any:
        return self._standing_for_view(result_of(apply(self.comm, f"{name}(a)", [self])))

    @property
    def real(self) -> Any:
        """Of a complex array a copy, which all ranks take together."""
        return self._part("real") if self.dtype.kind == "c" else self

    @property
    def imag(self) -> Any:
        return self._part("imag")

    def dot(self, other: Any) -> Any:
        return np.dot(self, other)

    def transpose(self, *axes: Any) -> "Array":
        return self._seen_as(self._view.transposed(axes[0] if len(axes) == 1 else axes or None))

    @property
    def T(self) -> "Array":  # noqa: N802
        return self.transpose()

    def swapaxes(self, first: int, second: int) -> "Array":
        order, (i,), (j,) = list(range(self.ndim)), axes_of(first, self.ndim), axes_of(second, self.ndim)
        order[i], order[j] = j, i
        return self.transpose(order)

    def __getitem__(self, key: Any) -> Any:
        """A view; or one element, which all ranks read together."""
        view = self._seen_as(self._view.indexed(key))
        return view if view.shape else _scalar_type(self.dtype)(view.item())

    @collective
    def __setitem__(self, key: Any, value: Any) -> None:
        target = self._seen_as(self._view.indexed(key))
        if isinstance(value, Array) and value._stored is self._stored and value._view == target._view:
            return  # as Python asks after `a[key] += b`
        target._assign(operands(self.comm, {"the value": value})[0])

    def _assign(self, value: Stored) -> None:
        self._check_writeable()
        self.comm.call(_stored.assign, self._stored.handle, *self._view.arguments(), value.handle)

    def _replace(self, result: Stored) -> "Array":
        """A whole sparse or symmetric array takes the result's storage too."""
        self._check_writeable()
        takes_over = self.storage or not (result.storage or self._stored.is_lent)
        if self._base is None and takes_over and result.shape == self.shape:
            self._held = result if result.dtype == self.dtype else stored_as(result, self.dtype, result.storage)
        elif len(result.shape) > self.ndim:
            raise Error(f"the result has the shape {result.shape}, but its place has {self.shape}")
        else:
            self._assign(result)
        return self

    @collective
    def _reduce(self, operation: str, axis: Any, keepdims: bool) -> Any:
        axes = range(self.ndim) if axis is None else axes_of(axis, self.ndim)
        own = self._own()
        result = made_by(self.comm, _stored.reduce, operation.encode(), own.handle, sum(1 << k for k in axes))
        kept = [1 if k in axes else extent for k, extent in enumerate(self.shape)]
        return Array(result).reshape(kept) if keepdims else result_of(result)

    def sum(self, axis: Any = None, *, keepdims: bool = False) -> Any:
        return self._reduce("+", axis, keepdims)

    def prod(self, axis: Any = None, *, keepdims: bool = False) -> Any:
        return self._reduce("*", axis, keepdims)

    def max(self, axis: Any = None, *, keepdims: bool = False) -> Any:
        return self._reduce("max", axis, keepdims)

    def min(self, axis: Any = None, *, keepdims: bool = False) -> Any:
        return self._reduce("min", axis, keepdims)

    def mean(self, axis: Any = None, *, keepdims: bool = False) -> Any:
        total = self.sum(axis, keepdims=keepdims)
        mean = total / (self.size if axis is None else prod(self.shape[k] for k in axes_of(axis, self.ndim)))
        return mean if isinstance(mean, Array) else type(total)(mean)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, /, *values: Any, **others: Any) -> Any:
        name, out = ufunc.__name__, others.pop("out", None)
        with self.comm.together():
            if method != "__call__" or others or (name not in EXPRESSIONS and name != "matmul"):
                asked = f"{name}.{method}" if method != "__call__" else " with ".join([name, *others])
                raise BadType(f"spread arrays have no numpy.{asked}; write it as a program, or use gather()")
            if out and not isinstance(out[0], Array):
                raise BadType("a result that is spread cannot go into a NumPy array; use its gather()")

            if name == "matmul":
                result = contract(self.comm, matmul_subscripts(*values), values, {})
            elif name == "power" and type(values[1]) in NUMBERS and values[1] in PLAIN_POWERS:
                result = apply(self.comm, PLAIN_POWERS[values[1]], values[:1])
            else:
                result = apply(self.comm, EXPRESSIONS[name], values)
            return out[0]._replace(result) if out else result_of(result)

    def __array_function__(self, function: Any, types: object, arguments: Any, keywords: Any) -> Any:
        return NUMPY_FUNCTIONS[function](*arguments, **keywords) if function in NUMPY_FUNCTIONS else NotImplemented

    @collective
    def _einsum(self, text: str, values: Sequence[Any], out: Any, options: Mapping[str, Any]) -> Any:
        if out is not None and not isinstance(out, Array):
            raise BadType("a result that is spread cannot go into a NumPy array; use its gather()")
        result = contract(self.comm, text, values, options)
        if out is not None and out.shape != result.shape:
            raise Error(f"the result has the shape {result.shape}, but out has {out.shape}")
        return result_of(result) if out is None else out._replace(result)

    @collective
    def _run(self, source: Source, settings: Settings, inputs: Mapping[str, Any]) -> dict[str, Any]:
        given = operands(self.comm, {f"'{name}'": value for name, value in inputs.items()})
        outputs = _programs.run(self.comm, source, settings, dict(zip(inputs, given)))
        return {name: result_of(stored) for name, stored in outputs.items()}

    def _open(self, handle: c_void_p, verb: str, mask: Any, options: Options) -> None:
        given = operands(self.comm, {"the tensor": self} | ({} if mask is None else {"the mask": mask}))
        masks = [None if mask is None else given[1].handle] * (verb == "cp")
        self.comm.call(_stored.decompositions[verb], handle, given[0].handle, *masks, options.handle)

    def _together(self) -> AbstractContextManager[None]:
        return self.comm.together()
