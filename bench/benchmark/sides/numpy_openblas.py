"""NumPy's side again, in the environment where it runs on OpenBLAS."""

from .numpy import Library

__all__ = ["Library"]
