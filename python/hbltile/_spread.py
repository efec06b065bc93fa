"""What the rest of the package knows of spread arrays, without importing `hbltile.mpi`."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from ctypes import c_void_p
from typing import Any

from ._program import Options, Settings, Source

TOLD = "_needs_no_telling"  # marks an exception that leaves no other rank waiting


class Spread:
    @abstractmethod
    def _together(self) -> AbstractContextManager[None]:
        """Surrounds the way to a collective call. If this rank does not get there, the others' call fails."""

    @abstractmethod
    def _einsum(self, text: str, values: Sequence[Any], out: Any, options: Mapping[str, Any]) -> Any: ...

    @abstractmethod
    def _run(self, source: Source, settings: Settings, inputs: Mapping[str, Any]) -> dict[str, Any]: ...

    @abstractmethod
    def _open(self, handle: c_void_p, verb: str, mask: Any, options: Options) -> None:
        """For a decomposition."""


def first_spread(values: Iterable[object]) -> Spread | None:
    for value in values:
        if isinstance(value, Spread):
            return value
    return None


@contextmanager
def afterwards() -> Iterator[None]:
    """Surrounds the last collective call of an operation and what follows it, where no rank waits for this one."""
    try:
        yield
    except Exception as error:
        setattr(error, TOLD, True)
        raise
