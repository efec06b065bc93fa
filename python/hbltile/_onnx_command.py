"""The translator that the command starts for an ONNX model. src/cli/files/onnx_file.c says what they exchange."""

import json
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from ._errors import Error


def _translate(path: str, verb: str, dtype: str | None, archive: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    from .onnx import _checked, _to_run, translate  # isort: skip (it says if the onnx library is missing)
    from ._load import load
    from ._onnx.model import Stored

    sizes = {name: int(size) if size.isdecimal() else size for name, size in settings["size"].items()}
    if verb != "run" and not settings["--in"]:
        network, arrays = translate(path, sizes, dtype, to_run=verb == "emit"), {}
    else:
        model = Stored(path)
        given = {name: load("/dev/stdin" if file == "-" else file) for name, file in settings["--in"].items()}
        given = {name: _checked(model, name, array) for name, array in given.items()}
        for name in model.inputs.keys() - given.keys() - model.flags(sizes).keys() if settings["--out"] else ():
            raise Error(f"the input {name!r} has no file; add --in {name}=FILE.npy")
        shapes = {name: array.shape for name, array in given.items()}
        network = _to_run(model, sizes, shapes, dtype, set(), given.__getitem__)
        arrays = {own: given[name] for name, own in network.inputs.items() if name in given}
    for name in settings["--out"].keys() - network.outputs.keys():
        raise Error(f"the model has no output {name!r}; it has {', '.join(map(repr, network.outputs))}")

    weights = network.weights() if verb == "run" else {}
    with open(archive, "wb") as file:
        np.savez(file, **{f"of_{name}": x for name, x in (arrays | weights).items()})  # type: ignore[arg-type, unused-ignore]
    for note in network.notes:
        print(f"hbltile: note: {note}", file=sys.stderr)
    names = {"--in": network.inputs, "--out": network.outputs}
    return {"program": network.program, "dtype": network.dtype, "weights": list(weights), **names}


def print_translation(path: str, verb: str, dtype: str, archive: str, *words: str) -> None:
    settings: dict[str, dict[str, str]] = {"size": {}, "--in": {}, "--out": {}}
    for kind, name, value in zip(words[::3], words[1::3], words[2::3]):
        settings[kind][name] = value
    try:
        json.dump(_translate(path, verb, dtype or None, archive, settings), sys.stdout)
    except (Error, ImportError) as error:
        raise SystemExit(f"hbltile: error: {error}") from None
