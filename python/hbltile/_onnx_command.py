"""The translator that the command starts for an ONNX model. src/cli/files/onnx_file.c says what they exchange."""

import sys

from ._errors import Error


def print_translation(path: str, dtype: str, *names_and_sizes: str) -> None:
    sizes = [int(size) if size.isdecimal() else size for size in names_and_sizes[1::2]]
    try:
        from .onnx import translate

        network = translate(path, dict(zip(names_and_sizes[::2], sizes)), dtype or None)
    except (Error, ImportError) as error:
        raise SystemExit(f"hbltile: error: {error}") from None

    for note in network.notes:
        print(f"hbltile: note: {note}", file=sys.stderr)
    print(network.dtype, network.program, sep="\n")
