"""The package's exceptions and warnings."""

import inspect
import warnings


class Error(ValueError):
    """Bad input or a failed run. `line` and `column` are its place in the program, from 1, or 0 if it has none."""

    __module__ = "hbltile"
    line = 0
    column = 0
    _cause = ""  # the library's message, without the place


class BadType(Error, TypeError):
    """Where NumPy raises a TypeError."""


class BadPath(Error, RuntimeError):
    """Where NumPy raises a RuntimeError."""


class BadAxis(Error, IndexError):
    """Where NumPy raises an IndexError."""


class NoMemory(Error, MemoryError):
    pass


def warn(message: str) -> None:
    """Blames the first caller outside the package."""
    frame, level = inspect.currentframe(), 1
    while frame and str(frame.f_globals.get("__package__")).partition(".")[0] == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, RuntimeWarning, stacklevel=level)
