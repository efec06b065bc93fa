"""Writes a small .npz of each layout into a folder. Their checksums are 0, as the fuzz target's are."""

import sys
import zipfile

import numpy as np

SHAPE = {"shape": [2, 4], "data": [1.5, 2]}
LISTS = {"indices": [1, 0], "indptr": [0, 1, 2]}
ARCHIVES = {
    "one": {"x": [[1.0, 2]]},
    "two": {"A": np.arange(3, dtype=">i2"), "B": [True]},
    "csr": {"format": b"csr", **SHAPE, **LISTS},
    "csc": {"format": "csc", **SHAPE, **LISTS, "shape": [3, 2]},
    "bsr": {"format": b"bsr", **SHAPE, **LISTS, "data": np.ones((2, 1, 2))},
    "dia": {"format": b"dia", **SHAPE, "offsets": [-1, 2], "data": np.ones((2, 4))},
    "coo": {"format": b"coo", **SHAPE, "row": [0, 1], "col": [3, 3]},
    "coords": {**SHAPE, "coords": [[0, 1], [3, 3]], "fill_value": 0.0},
}

zipfile.crc32 = lambda *_: 0  # type: ignore[attr-defined]
for name, members in ARCHIVES.items():
    np.savez(f"{sys.argv[1]}/{name}", **members)
np.savez_compressed(f"{sys.argv[1]}/deflated", **ARCHIVES["csr"])
