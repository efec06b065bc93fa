"""The command on an ONNX model: it gets the model's program on its standard input."""

import os
import sys
import tempfile

from ._errors import Error

VERBS_WITHOUT_TYPES = {"polytope"}


def _option_value(arguments: list[str], name: str) -> str | None:
    for word, following in zip(arguments, [*arguments[1:], None]):
        if word.partition("=")[0] == name:
            return following if word == name else word.partition("=")[2]
    return None


def _is_size(word: str, before: str) -> bool:
    """As opposed to an option, or to the value of one."""
    return (
        "=" in word
        and not word.startswith("-")
        and before not in ("--in", "--out", "--tile", "--multiple-of", "--grid", "--title", "-o")
    )


def _translate(arguments: list[str]) -> list[str]:
    from .onnx import translate

    path = next(word for word in arguments if word.endswith(".onnx"))
    sizes: dict[str, int | str] = {}
    kept = []
    for word, before in zip(arguments, ["", *arguments]):
        if word != path and _is_size(word, before):
            names, _, size = word.rpartition("=")
            sizes |= dict.fromkeys(names.split(","), int(size) if size.isdecimal() else size)
        else:
            kept.append("-" if word == path else word)
    dtype = _option_value(arguments, "--dtype")
    network = translate(path, sizes, dtype)
    for note in network.notes:
        print(f"hbltile: note: {note}", file=sys.stderr, flush=True)
    with tempfile.TemporaryFile() as program:
        program.write(network.program.encode())
        program.seek(0)
        os.dup2(program.fileno(), 0)
    if arguments[0] == "report" and _option_value(arguments, "--title") is None:
        kept.insert(1, f"--title={os.path.basename(path)}")
    if dtype or arguments[0] in VERBS_WITHOUT_TYPES:
        return kept
    return [kept[0], "--dtype", network.dtype, *kept[1:]]  # for capacities in words


def translate_arguments(arguments: list[str]) -> list[str]:
    try:
        return _translate(arguments)
    except (Error, ImportError) as error:
        raise SystemExit(f"hbltile: error: {error}") from None
