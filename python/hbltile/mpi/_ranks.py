"""Communicators, and how a failure on one rank reaches the others."""

import atexit
import importlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import POINTER, c_char_p, c_int, c_void_p
from typing import Any

from .. import _library
from .._errors import BadType, warn
from .._program import Source
from .._spread import TOLD, afterwards

_join = _library.fallible("mpi_comm", _library.Result, POINTER(c_int))
_stop = _library.declare("mpi_stop", c_int)
_rank = _library.declare("comm_rank", c_int, c_void_p)
_size = _library.declare("comm_size", c_int, c_void_p)
_notice = _library.declare("comm_notice", c_char_p, c_void_p)
_fail = _library.declare("comm_fail", None, c_void_p, c_char_p)

NO_SOURCE = Source()


class Ranks:
    """The library's duplicate of a communicator."""

    def __init__(self, handle: c_void_p) -> None:
        self.handle = handle
        self.rank: int = _rank(handle)
        self.size: int = _size(handle)

    def __repr__(self) -> str:
        return f"<rank {self.rank} of {self.size}>"

    def call(self, function: Any, *arguments: object, source: Source = NO_SOURCE) -> None:
        """Calls a function that fails on all ranks or on none."""
        with afterwards():
            source.call(function, *arguments)
            if notice := _notice(self.handle):
                warn(notice.decode(errors="replace"))

    @contextmanager
    def together(self) -> Iterator[None]:
        """As Spread._together."""
        try:
            yield
        except Exception as error:
            if not hasattr(error, TOLD):
                _fail(self.handle, f"{type(error).__name__}: {error}".encode(errors="replace"))
                setattr(error, TOLD, True)
            raise


_joined: dict[int | None, Ranks] = {}
_process = os.getpid()


def ranks_of(comm: Any) -> Ranks:
    if isinstance(comm, Ranks):
        return comm
    if comm is not None and not hasattr(comm, "py2f"):
        raise BadType(f"comm is a communicator of mpi4py, or that of a spread array; not {type(comm).__name__}")
    handle = c_void_p()
    Source().call(_join, handle, None if comm is None else c_int(comm.py2f()))
    return _joined.setdefault(handle.value, Ranks(handle))


@atexit.register
def _leave() -> None:
    """To shut MPI down is to wait for the other ranks, which after an uncaught exception may be waiting for this one
    in calls of their own. A process that ends without that makes the launcher end them all."""
    if os.getpid() != _process:
        return
    failed = hasattr(sys, "last_value") and not hasattr(sys, "ps1")
    if failed or _stop():
        mpi = sys.modules.get("mpi4py.MPI")
        if mpi and mpi.Is_initialized() and not mpi.Is_finalized() and mpi.COMM_WORLD.size > 1:
            importlib.import_module("mpi4py.run").set_abort_status(1)
