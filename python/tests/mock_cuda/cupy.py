"""Stands in for CuPy, on the driver of mock_cuda.h. NumPy does the arithmetic, and makes the DLPack capsules."""

import ctypes
import operator
import threading
from contextlib import contextmanager
from ctypes import byref, c_int, c_int64, c_size_t, c_uint64, c_void_p
from types import SimpleNamespace

import numpy as np

driver = ctypes.CDLL("libcuda.so.1")
assert driver.cuInit(0) == 0
COUNTS = "uploads downloads copies launches synchronizations waits compilations buffers modules events"


class Mock(ctypes.Structure):
    _fields_ = [(name, c_int64) for name in f"{COUNTS} stream free_bytes launch_error is_capturing".split()]


mock = Mock.in_dll(driver, "mock")
state = threading.local()
get_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, ctypes.c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))


@contextmanager
def setting(name, value):
    before = getattr(state, name, 0)
    setattr(state, name, value)
    try:
        yield
    finally:
        setattr(state, name, before)


waited = []  # the streams for which the host has


def get_current_stream():
    handle = getattr(state, "stream", 0)
    return SimpleNamespace(ptr=handle, synchronize=lambda: waited.append(handle))


cuda = SimpleNamespace(
    Device=lambda number: setting("device", number),
    ExternalStream=lambda handle: setting("stream", handle),
    get_current_stream=get_current_stream,
)


pooled = []  # arrays that stand for the free blocks of CuPy's pool


def get_default_memory_pool():
    return SimpleNamespace(free_all_blocks=pooled.clear)


def call(device, name, *arguments):
    context = c_void_p()
    driver.cuDevicePrimaryCtxRetain(byref(context), device)
    driver.cuCtxPushCurrent_v2(context)
    code = driver[name](*arguments)
    driver.cuCtxPopCurrent_v2(byref(context))
    assert code == 0, name


class Memory:
    """`shadow` is as large, on the host."""

    def __init__(self, size):
        self.shadow, self.address = np.zeros(max(size, 1), np.uint8), c_uint64()
        self.device = getattr(state, "device", 0)
        self.arguments = c_void_p(self.shadow.ctypes.data), c_size_t(self.shadow.size), None
        call(self.device, "cuMemAlloc_v2", byref(self.address), self.arguments[1])

    def __del__(self):
        if call:
            call(self.device, "cuMemFree_v2", self.address)


class ndarray:
    """`view` has its layout, in the memory's shadow."""

    def __init__(self, memory, view):
        self.memory, self.view, self.shape, self.dtype = memory, view, view.shape, view.dtype
        address = memory.address.value + view.ctypes.data - memory.shadow.ctypes.data
        self.strides, self.data = view.strides, SimpleNamespace(ptr=address, device_id=memory.device)

    def get(self):
        host, *rest = self.memory.arguments
        call(self.memory.device, "cuMemcpyDtoHAsync_v2", host, self.memory.address, *rest)
        return self.view.copy()

    def __setitem__(self, where, value):
        values = value.get() if isinstance(value, ndarray) else value
        self.get()
        self.view[where] = values
        call(self.memory.device, "cuMemcpyHtoDAsync_v2", self.memory.address, *self.memory.arguments)

    def __getitem__(self, where):
        return ndarray(self.memory, self.view[where])

    def transpose(self, axes):
        return ndarray(self.memory, self.view.transpose(axes))

    def astype(self, dtype, order):
        with np.errstate(all="ignore"):
            return asarray(self.get().astype(dtype, order))

    def __dlpack_device__(self):
        return 2, self.memory.device

    def __dlpack__(self, stream):
        assert stream == -1 and self.memory.device == getattr(state, "device", 0)
        capsule = self.view.__dlpack__()
        tensor = get_pointer(capsule, b"dltensor")
        c_uint64.from_address(tensor).value += self.memory.address.value - self.memory.shadow.ctypes.data
        c_int.from_address(tensor + 8).value, c_int.from_address(tensor + 12).value = self.__dlpack_device__()
        return capsule


def on_host(function):
    return lambda *arrays: function(*(x.get() if isinstance(x, ndarray) else x for x in arrays))


ndarray.max, ndarray.min, ndarray.__abs__ = map(on_host, (np.max, np.min, abs))
ndarray.__ne__, ndarray.__lt__ = map(on_host, (operator.ne, operator.lt))


def empty(shape, dtype):
    size = np.empty(shape, dtype).nbytes
    memory = Memory(size)
    return ndarray(memory, memory.shadow[:size].view(dtype).reshape(shape))


def asarray(values):
    array = empty(values.shape, values.dtype)
    array[...] = values
    return array
