"""Arrays from files, through the library's readers."""

import os
import pathlib
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from ctypes import POINTER, c_char_p, c_int, c_void_p
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from . import _library
from ._errors import BadType, Error
from ._program import Options, Settings, Source, c_string
from ._sparse import Entries, Handle, scipy_array
from ._stored_types import STORED_TYPES

Path = str | os.PathLike[str]

_open = _library.fallible("file_open_for", _library.Result, c_char_p, c_char_p, c_void_p)
_array = _library.declare("file_array", POINTER(_library.Array), c_void_p)
_read = _library.fallible("file_read", c_void_p, POINTER(_library.Array), c_void_p)
_close = _library.declare("file_close", None, c_void_p)
_set_files = _library.fallible("options_set_files", c_void_p, c_int, c_void_p, c_void_p)


@contextmanager
def _opened(path: Path, name: str | None, options: Options) -> Iterator[c_void_p]:
    file = c_void_p()
    Source().call(_open, file, c_string(pathlib.Path(path)), None if name is None else c_string(name), options.handle)
    try:
        yield file
    finally:
        _close(file)


def _contents(file: c_void_p) -> NDArray[Any] | Entries:
    described = _array(file)
    shape, dtype = tuple(described[0].shape[: described[0].rank]), STORED_TYPES[described[0].dtype.decode()]
    if not described[0].sparse:
        array = np.empty(shape, dtype)
        Source().call(_read, file, described, _library.address(array))
        return array

    handle, entries = Handle(described), Entries(shape, (), np.empty(0, dtype), True)
    Source().call(_read, file, described, handle.handle)
    handle.get(entries)
    return entries


def read_inputs(paths: Mapping[str, Path], index_base: int | None) -> dict[str, NDArray[Any] | Entries]:
    """The files of one call, which must agree on their index base."""
    options = Options(Settings(options={"index_base": index_base, "dtype": "f64"}))
    with ExitStack() as stack:
        files = {name: stack.enter_context(_opened(path, name, options)) for name, path in paths.items()}
        names, handles = (c_char_p * len(files))(*map(c_string, files)), (c_void_p * len(files))(*files.values())
        Source().call(_set_files, options.handle, len(files), names, handles)
        return {name: _contents(file) for name, file in files.items()}


def _load_stream(stream: IO[Any], name: str | None, index_base: int | None) -> Any:
    """The library reads a copy, since the object may have a buffer of its own, or no descriptor."""
    with open(os.memfd_create("hbltile"), "wb") as copy:
        if isinstance(stream.read(0), str):
            copy.write(stream.read().encode())
        else:
            shutil.copyfileobj(stream, copy)
        copy.flush()
        path = f"/proc/self/fd/{copy.fileno()}"
        try:
            return load(path, name, index_base=index_base)
        except Error as error:
            raise type(error)(str(error).replace(path, str(getattr(stream, "name", "the stream")))) from None


def load(file: Path | IO[Any], name: str | None = None, *, index_base: int | None = None) -> Any:
    """The array in a .npy, .npz, .tns, Matrix Market, CSV or Tensor Toolbox file, which may be gzipped.

    `file` is a path, perhaps of a pipe, or an open file. `name` chooses among the arrays of an .npz. A list of entries
    gives SciPy's `coo_array`."""
    if hasattr(file, "read"):
        return _load_stream(file, name, index_base)  # type: ignore[arg-type]
    if not isinstance(file, str | os.PathLike):
        raise BadType(f"load takes a path or an open file, not {type(file).__name__}")

    path = os.fsdecode(file)
    member = f"{path}:{name}" if name is not None and os.path.exists(path) else path
    with _opened(member, None, Options(Settings(options={"index_base": index_base}))) as opened:
        data = _contents(opened)
    return scipy_array(data, path) if isinstance(data, Entries) else data
