"""Arrays of PyTorch and CuPy that lie on a CUDA device. DLPack says where; their own library has the stream, makes the
results, and converts what a kernel cannot read as it is."""

import ctypes
import gc
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import AbstractContextManager, suppress
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_uint8, c_uint16, c_uint64, c_void_p, py_object
from functools import cache
from importlib.util import find_spec
from math import inf, prod
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np

from . import _cache
from ._errors import BadType, Error, NoMemory
from ._stored_types import SMALL, STORED_TYPES

T = TypeVar("T")
TYPE_CODES = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}
NO_SYNCHRONIZATION = -1  # the run goes into the very stream that the array's library is using
TYPE_NAMES = {name: dtype.name for name, dtype in STORED_TYPES.items()} | {"bf16": "bfloat16"}


class _Tensor(ctypes.Structure):
    """DLTensor, with which a DLManagedTensor starts."""

    _fields_ = [
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    ]


_capsule_tensor = ctypes.PYFUNCTYPE(POINTER(_Tensor), py_object, c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))


class Home(ABC):
    """A library, on one of its devices. Types have NumPy's names."""

    def __init__(self, number: int) -> None:
        self.number, self.module = number, sys.modules[type(self).__name__.lower()]

    @abstractmethod
    def layout(self, value: Any) -> Hashable:
        """All that decides how an array is read, but for its numbers and its address. None for anything else."""

    @abstractmethod
    def address(self, array: Any) -> int: ...

    @abstractmethod
    def entered(self) -> AbstractContextManager[Any]: ...

    @abstractmethod
    def stream(self) -> int: ...

    @abstractmethod
    def wait(self) -> None:
        """For all that is in this thread's current stream."""

    @abstractmethod
    def allocated(self, shape: Sequence[int], type_name: str) -> Any: ...

    def empty(self, shape: Sequence[int], type_name: str) -> Any:
        lack: type[Exception] = getattr(self.module, "OutOfMemoryError", MemoryError)  # CuPy's is a MemoryError
        try:
            return self.allocated(shape, type_name)
        except lack:
            _cache.clear_cache()  # the library cannot free what idle plans hold
        return self.allocated(shape, type_name)

    @abstractmethod
    def copy(self, array: Any, type_name: str) -> Any:
        """In C order."""

    @abstractmethod
    def permuted(self, array: Any, axes: Sequence[int]) -> Any: ...

    @abstractmethod
    def release_unused(self) -> None:
        """Gives the driver the memory that the library keeps for later arrays."""

    def exportable(self, array: Any, name: str) -> Any:
        return array

    def note_change(self, array: Any) -> None:
        return


class Torch(Home):
    def layout(self, value: Any) -> Hashable:
        torch = self.module
        if (type(value) is not torch.Tensor and type(value) is not torch.nn.Parameter) or value.layout != torch.strided:
            return None
        is_lazy = value.is_conj() or value.is_neg() or (value.requires_grad and torch.is_grad_enabled())
        return None if is_lazy else (value.shape, value.stride(), value.dtype, value.device)

    def address(self, array: Any) -> int:
        return int(array.data_ptr())

    def entered(self) -> AbstractContextManager[Any]:
        context: AbstractContextManager[Any] = self.module.cuda.device(self.number)
        return context

    def stream(self) -> int:
        return int(self.module.cuda.current_stream(self.number).cuda_stream)

    def wait(self) -> None:
        self.module.cuda.current_stream(self.number).synchronize()

    def allocated(self, shape: Sequence[int], type_name: str) -> Any:
        return self.module.empty(shape, dtype=getattr(self.module, type_name), device=self.number)

    def copy(self, array: Any, type_name: str) -> Any:
        return array.to(getattr(self.module, type_name), copy=True, memory_format=self.module.contiguous_format)

    def permuted(self, array: Any, axes: Sequence[int]) -> Any:
        return array.permute(tuple(axes))

    def release_unused(self) -> None:
        self.module.cuda.empty_cache()

    def note_change(self, array: Any) -> None:
        """Autograd then refuses a backward pass that needs the old contents."""
        self.module.autograd.graph.increment_version(array)

    def exportable(self, array: Any, name: str) -> Any:
        if array.requires_grad and self.module.is_grad_enabled():
            raise BadType(f"{name} requires a gradient, which would be lost; use hbltile.torch, or detach it")
        if array.layout != self.module.strided:
            raise BadType(f"{name} is sparse, but a device takes dense arrays")
        return array.detach().resolve_conj().resolve_neg()


class CuPy(Home):
    def layout(self, value: Any) -> Hashable:
        is_array = type(value) is self.module.ndarray
        return (value.shape, value.strides, value.dtype, value.data.device_id) if is_array else None

    def address(self, array: Any) -> int:
        return int(array.data.ptr)

    def entered(self) -> AbstractContextManager[Any]:
        context: AbstractContextManager[Any] = self.module.cuda.Device(self.number)
        return context

    def stream(self) -> int:
        with self.entered():
            return int(self.module.cuda.get_current_stream().ptr)

    def wait(self) -> None:
        with self.entered():
            self.module.cuda.get_current_stream().synchronize()

    def allocated(self, shape: Sequence[int], type_name: str) -> Any:
        with self.entered():
            return self.module.empty(shape, self._known(type_name))

    def copy(self, array: Any, type_name: str) -> Any:
        with self.entered():
            return array.astype(self._known(type_name), order="C")

    def permuted(self, array: Any, axes: Sequence[int]) -> Any:
        return array.transpose(tuple(axes))

    def release_unused(self) -> None:
        with self.entered():
            self.module.get_default_memory_pool().free_all_blocks()

    @staticmethod
    def _known(type_name: str) -> str:
        if type_name == "bfloat16":
            raise BadType("the program has an input or output of bf16, which CuPy lacks")
        return type_name


def _library_of(value: object) -> type[Home] | None:
    """Arrays of other libraries have no stream that we know, so they come through NumPy, if they can."""
    if isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ())):
        return Torch if getattr(value, "is_cuda", False) else None
    return CuPy if isinstance(value, getattr(sys.modules.get("cupy"), "ndarray", ())) else None


def is_on_device(value: object) -> bool:
    return isinstance(value, DeviceArray) or _library_of(value) is not None


class DeviceArray:
    """As much of a NumPy array as planning asks for. Like PyTorch's on the processor, bfloat16 counts as float32."""

    def __init__(self, value: Any, name: str, home: Home | None = None) -> None:
        self.home = home or (Torch if _library_of(value) is Torch else CuPy)(int(value.__dlpack_device__()[1]))
        self.array = self.home.exportable(value, name)
        with self.home.entered():
            capsule = self.array.__dlpack__(stream=NO_SYNCHRONIZATION)  # it is only read, so it frees itself
        tensor = _capsule_tensor(capsule, b"dltensor").contents
        kind = TYPE_CODES.get(tensor.code)
        self.type_name = "bool" if kind == "bool" else f"{kind}{tensor.bits}"
        if tensor.lanes != 1 or not (self.type_name in TYPE_NAMES.values() or kind == "uint"):
            raise BadType(f"{name} is of type {value.dtype}, which hbltile does not take")

        self.dtype = np.dtype("float32" if kind == "bfloat" else self.type_name)
        self.address: int = (tensor.data or 0) + tensor.byte_offset
        self.ndim: int = tensor.ndim
        self.shape: tuple[int, ...] = tuple(tensor.shape[: self.ndim]) if self.ndim else ()
        self.nbytes: int = prod(self.shape) * tensor.bits // 8
        dense = tuple(prod(self.shape[axis + 1 :]) for axis in range(self.ndim))
        self.strides = tuple(tensor.strides[: self.ndim]) if tensor.strides else dense  # in elements
        self.is_dense = 0 in self.shape or all(n == 1 or x == y for n, x, y in zip(self.shape, self.strides, dense))

    def _like(self, array: Any) -> "DeviceArray":
        return DeviceArray(array, "an array", self.home)

    def copy(self) -> "DeviceArray":
        return self._like(self.home.copy(self.array, self.type_name))

    def item(self) -> Any:
        return self.array.item()

    def transpose(self, axes: Sequence[int]) -> "DeviceArray":
        return self if list(axes) == sorted(axes) else self._like(self.home.permuted(self.array, axes))

    def largest_integer(self) -> int:
        """As that of a NumPy array. For wide integers, the host waits for the device."""
        if self.dtype.itemsize <= 2 or 0 in self.shape:
            return SMALL
        return max(int(self.array.max()), -int(self.array.min()))

    def stored(self, wanted: str, name: str) -> "DeviceArray":
        """As an input of that type of the language. Floats are rounded to a narrower float, and nothing else changes."""
        type_name, dtype = TYPE_NAMES[wanted], STORED_TYPES["f32" if wanted == "bf16" else wanted]
        if type_name == self.type_name:
            return self if self.is_dense else self.copy()
        if self.dtype.kind == "c" and dtype.kind != "c":
            raise BadType(f"{name} is of type {self.type_name}, but must be real here")

        made = self.home.copy(self.array, type_name)
        if self.dtype.kind in "fc" and dtype.kind in "fc":
            if not np.can_cast(self.dtype, dtype) and ((abs(made) == inf) & (abs(self.array) != inf)).any():
                raise Error(f"{name} has a number that is too large for {type_name}")
        elif self.dtype.kind != "b":
            real = made.real if dtype.kind == "c" else made
            if ((self.home.copy(real, self.type_name) != self.array) | ((real < 0) != (self.array < 0))).any():
                raise Error(f"{name} is read as {type_name}, which cannot hold all its numbers")
        return self._like(made)


class Repeats(Generic[T]):
    """What was worked out for earlier calls on device arrays. To describe those anew takes longer than a small kernel."""

    MOST = 256

    def __init__(self) -> None:
        self._home: Home | None = None  # of the last call that was kept
        self._known: dict[Hashable, T] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Repeats, ()

    @property
    def are_kept(self) -> bool:
        return self._home is not None

    def find(self, detail: Hashable, arrays: Iterable[Any]) -> T | None:
        return self._known.get((detail, *map(self._home.layout, arrays))) if self._home else None

    def keep(self, home: Home, detail: Hashable, arrays: Iterable[Any], found: T) -> None:
        layouts = list(map(home.layout, arrays))
        if None not in layouts:
            self._known = {**(self._known if len(self._known) < self.MOST else {}), (detail, *layouts): found}
            self._home = home


def completed(data: T) -> T:
    """A constant is made in one thread's stream, and later read in any other, so the host waits for it once."""
    if isinstance(data, DeviceArray):
        data.home.wait()
    return data


def common_home(arrays: Iterable[object]) -> Home | None:
    homes = {(type(x.home), x.home.number): x.home for x in arrays if isinstance(x, DeviceArray)}
    if len(homes) > 1:
        places = " and ".join(f"{kind.__name__}'s cuda:{number}" for kind, number in homes)
        raise Error(f"the arrays are on {places}; a call takes those of one library and one device")
    return next(iter(homes.values()), None)


def device_for(asked: object, home: Home | None) -> str | None:
    """The library's option "device", or None for the processor."""
    name = None if asked is None else str(asked)
    if home is None:
        return None if name == "cpu" else name
    if name not in (None, "cuda", f"cuda:{home.number}"):
        raise Error(f"the arrays are on cuda:{home.number}, but the device is to be {name}")
    return f"cuda:{home.number}"


def making_room(work: Callable[[], T], home: Home | None) -> T:
    """Gives `work()`. Idle plans and the arrays' library may hold all of a device's memory without using it."""
    with suppress(NoMemory):
        return work()
    _cache.clear_cache()
    gc.collect()  # an exception's frames hold the kernel that failed
    if home:
        home.release_unused()
    return work()


@cache
def load_nvrtc_of_pip() -> None:
    """The library takes an NVRTC that the process has loaded, and pip's is on no path of the loader."""
    spec = find_spec("nvidia")
    for folder in (spec and spec.submodule_search_locations) or ():
        for path in sorted(Path(folder).glob("*/lib/libnvrtc.so.*")):
            with suppress(OSError):
                ctypes.CDLL(str(path))
