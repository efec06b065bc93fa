"""Options and programs, as the library's handles."""

import itertools
import operator
import os
from collections.abc import Mapping, Sequence
from ctypes import c_int64, c_size_t, c_void_p, string_at
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np

from . import _library
from ._errors import BadType, Error, NoMemory

ProgramArgument = str | os.PathLike[str]
MAX_BYTES_READ = 16 << 20  # past the longest program that the parser takes
CONTEXT_BYTES = 100  # of a long line, on each side of the caret
REPEATABLE_OPTIONS = {"keep", "later", "include", "define"}
STORAGE_TYPES = {"float64": "f64", "float32": "f32", "float16": "f16", "bfloat16": "bf16"}
STORAGE_TYPES |= {"complex128": "c128", "complex64": "c64"}
STORAGE_TYPES |= {"int64": "i64", "int32": "i32", "int16": "i16", "int8": "i8"}


@dataclass(frozen=True)
class Source:
    text: bytes = b""
    name: str = "<program>"

    def describe(self, diag: _library.Diag, kind: str) -> str:
        """As the command prints it."""
        message: str = diag.message.decode(errors="replace")
        if diag.line < 1 or not self.text:
            return message
        end = c_size_t()
        start = _library.source_line(self.text, len(self.text), diag.line, end)
        line, at = self.text[start : end.value], max(diag.column - 1, 0)
        before = line[max(at - CONTEXT_BYTES, 0) : at].decode(errors="replace").expandtabs(1)
        after = line[at : at + CONTEXT_BYTES].decode(errors="replace")
        return f"{self.name}:{diag.line}:{diag.column}: {kind}: {message}\n  {before}{after}\n  {' ' * len(before)}^"

    def failure(self, diag: _library.Diag) -> Error:
        error = (NoMemory if diag.status == _library.NO_MEMORY else Error)(self.describe(diag, "error"))
        if self.text:
            error.line, error.column = diag.line, diag.column
        error._cause = diag.message.decode(errors="replace")
        return error

    def call(self, function: Any, *arguments: object) -> None:
        """Calls one of the library's fallible functions."""
        diag = _library.Diag()
        if function(*arguments, diag):
            raise self.failure(diag)

    def ask(self, function: Any, *arguments: object) -> bytes:
        """Calls one that hands over a text."""
        answer = c_void_p()
        try:
            self.call(function, answer, *arguments)
            return string_at(answer)
        finally:
            _library.free(answer)


def is_path(program: object, ending: str) -> bool:
    if isinstance(program, os.PathLike):
        return os.fsdecode(program).endswith(ending)
    return isinstance(program, str) and program.endswith(ending) and not {"#", "\n"} & set(program)


def load_source(program: ProgramArgument) -> Source:
    if isinstance(program, os.PathLike) or is_path(program, ".hbl") or is_path(program, ".c"):
        name = os.fsdecode(program)
        try:
            with open(program, "rb") as file:
                return Source(file.read(MAX_BYTES_READ), name)
        except OSError as error:
            raise Error(f"cannot read {name}: {error.strerror}") from None
    if not isinstance(program, str):
        raise BadType(f"a program is its text or a path, not {type(program).__name__}")
    return Source(program.encode(errors="surrogatepass"))


def c_string(text: object) -> bytes:
    encoded = os.fsencode(text) if isinstance(text, os.PathLike) else str(text).encode(errors="surrogatepass")
    if b"\0" in encoded:
        raise Error(f"{text!r} holds a NUL character")
    return encoded


def type_name(dtype: Any) -> str:
    """The language's name for a NumPy type. A name of its own stays, although 'i8' is int64 to NumPy."""
    if isinstance(dtype, str):
        return STORAGE_TYPES.get(dtype, dtype)
    try:
        return type_name(np.dtype(dtype).name)
    except TypeError:
        return type_name(str(dtype))


def spell(value: object) -> object:
    """As on the command line."""
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, Mapping):
        return ",".join(f"{name}={number}" for name, number in value.items())
    return ",".join(map(str, value)) if isinstance(value, list | tuple | np.ndarray) else value


@dataclass(frozen=True)
class Settings:
    sizes: Mapping[str, float] = field(default_factory=dict)
    shapes: Mapping[str, Sequence[int]] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)
    entries: Mapping[str, int] = field(default_factory=dict)  # of the shapes that are sparse
    types: Mapping[str, str] = field(default_factory=dict)  # of the inputs that differ from `dtype`


def _is_option(name: str) -> bool:
    return c_string(name) in itertools.takewhile(bool, map(_library.option_name, itertools.count()))


class Options:
    _free = _library.options_free  # the module may be gone by the time that __del__ runs

    def __init__(self, settings: Settings, takes_sizes: bool = True) -> None:
        self.handle, self._takes_sizes = c_void_p(), takes_sizes
        Source().call(_library.options_new, self.handle)
        for name, value in settings.options.items():
            if name in REPEATABLE_OPTIONS and isinstance(value, list | tuple):
                for item in value:
                    self._set(name, item)
            elif value is not None:
                self._set(
                    name.replace("_", "-"), type_name(value) if name in ("dtype", "accumulator") else spell(value)
                )
        for name, size in settings.sizes.items():
            Source().call(_library.options_set_size, self.handle, c_string(name), c_string(size))
        for name, shape in settings.shapes.items():
            self._set_shape(name, shape, settings.entries.get(name))
        for name, dtype in settings.types.items():
            Source().call(_library.options_set_type, self.handle, c_string(name), c_string(dtype))

    def check(self, use: str) -> None:
        """Refuses an option that would do nothing."""
        Source().call(_library.options_check, self.handle, use.encode())

    def _set(self, name: str, value: object) -> None:
        try:
            Source().call(_library.options_set, self.handle, c_string(name), c_string(value))
        except Error as error:
            if self._takes_sizes and isinstance(value, Real) and not _is_option(name):
                raise Error(f"{error}; an extent or a const goes in sizes={{{name!r}: {value}}}") from None
            raise

    def _set_shape(self, name: str, shape: Sequence[int], entries: int | None) -> None:
        try:  # ctypes would wrap a huge extent round, and the library refuses these ends of the range
            extents = [min(max(operator.index(extent), -1), 2**62) for extent in shape]
        except TypeError:
            raise BadType(f"the shape of '{name}' is not a sequence of whole numbers") from None
        listed = (c_int64 * len(extents))(*extents)
        if entries is None:
            Source().call(_library.options_set_shape, self.handle, c_string(name), len(extents), listed)
        else:
            Source().call(_library.options_set_sparse_shape, self.handle, c_string(name), len(extents), listed, entries)

    def __del__(self) -> None:
        self._free(self.handle)


@dataclass(frozen=True)
class ArrayInfo:
    name: str
    dtype: str
    shape: tuple[int, ...]
    optional: bool
    assigned: bool
    entries: int | None  # that a sparse array is expected to have


class Program:
    _free = _library.program_free

    def __init__(self, source: Source, settings: Settings, use: str | None = None) -> None:
        self.handle = c_void_p()
        self.source, self.options = source, Options(settings)
        if use:
            self.options.check(use)
        source.call(_library.program_parse, self.handle, source.text, len(source.text), self.options.handle)
        self.inputs, self.outputs = self._arrays(_library.program_input), self._arrays(_library.program_output)
        self.warnings = [
            source.describe(diag, "warning") for diag in _library.numbered(_library.program_warning, self.handle)
        ]

    def _arrays(self, function: Any) -> list[ArrayInfo]:
        return [
            ArrayInfo(
                a.name.decode(),
                a.dtype.decode(),
                tuple(a.shape[: a.rank]),
                bool(a.optional),
                bool(a.assigned),
                a.entries if a.sparse else None,
            )
            for a in _library.numbered(function, self.handle)
        ]

    def __del__(self) -> None:
        self._free(self.handle)
