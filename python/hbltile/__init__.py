"""Communication lower bounds, tiles and tuned kernels for affine loop nests.

`einsum`, `tensordot`, `compile`, `cp` and `tucker` run on NumPy arrays; `bound`, `tile` and `sweep` analyse.
`hbltile.onnx`, `.torch` and `.pyscf` need those libraries, and are imported by name, as is `hbltile.mpi`.
"""

from . import _library
from ._analysis import Level, Nest, Record, bound, emit, polytope, show, sweep, tile
from ._cache import clear_cache
from ._compile import Compiled, compile
from ._cp import Decomposition, Tucker, cp, tucker
from ._einsum import einsum, einsum_path
from ._errors import Error
from ._load import load
from ._sparse import Sparse
from ._tensordot import tensordot, transpose

__version__: str = _library.version().decode()
__all__ = [
    "Compiled",
    "Decomposition",
    "Error",
    "Level",
    "Nest",
    "Record",
    "Sparse",
    "Tucker",
    "bound",
    "clear_cache",
    "compile",
    "cp",
    "einsum",
    "einsum_path",
    "emit",
    "load",
    "polytope",
    "show",
    "sweep",
    "tensordot",
    "tile",
    "transpose",
    "tucker",
]
