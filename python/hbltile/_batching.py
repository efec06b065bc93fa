"""One program for a whole batch, from that of a member. Its printed form subscripts every array in full, so each array
that differs among the members just gets a new first axis."""

import json
import re
from collections.abc import Collection
from dataclasses import replace

from ._analysis import ask
from ._errors import Error
from ._program import Settings, Source

ARRAY = re.compile(r"(?<![\w.])([A-Za-z_]\w*)(?![\w(:])(\[?)")
DECLARATION = re.compile(r"array (\w+)(?:\[([\d,]*)\])?(.*)")
STATEMENT = re.compile(r"(\w+: )?((\w+)(?:\[.*?\])? (?:[-+*]|max|min)?= .*)")
UNCHANGED = re.compile(r"#.*|(size|detach|output) .*|\}|(\w+: )?(reverse \w+( for \w+)?|for \w+|repeat \d+) \{|")
DERIVATIVE = re.compile(r"= (grad|vjp|jvp|hvp|jacobian|hessian)\(")
# What treats the axes of an array by their places, or could give each member another number of passes.
OBSTACLE = re.compile(r"= (inverse|solve|eigh|svd|qr)\(|\b(until|sparse|stored|(anti)?symmetric)\b")
WORDS = {"where", "and", "inf", "max", "min"}


def _printed(source: Source, settings: Settings, after: str) -> str:
    text: str = json.loads(ask("show", source, replace(settings, options={**settings.options, "after": after})))[
        "program"
    ]
    return text


def batched(source: Source, settings: Settings, inputs: Collection[str], index: str, size: int) -> tuple[str, set[str]]:
    """The text, and the arrays that have the new axis, if these inputs do. Raises Error if there is no such text."""
    text = _printed(source, settings, "idle-bases")
    if DERIVATIVE.search(text):
        if re.search(r"(?m)^\s*detach ", text):
            raise Error("written out, its derivatives would lose their `detach`, which later ones need")
        text = _printed(source, settings, "derivatives")
    lines = [line.strip() for line in text.splitlines()]
    has_axes = {found[1]: bool(found[2]) for line in lines if (found := DECLARATION.fullmatch(line))}
    statements = [STATEMENT.fullmatch(x) for x in lines if not UNCHANGED.fullmatch(x) and not DECLARATION.fullmatch(x)]
    if OBSTACLE.search(text) or not all(statements):
        raise Error("it has more than plain statements and blocks")
    has_axes |= {found[3]: found[2].startswith(f"{found[3]}[") for found in statements if found}

    def arrays_in(statement: str) -> set[str]:
        return {name for name, bracket in ARRAY.findall(statement) if has_axes.get(name, False) == bool(bracket)}

    uses, varying = [(found[3], arrays_in(found[2])) for found in statements if found], set(inputs)
    while more := {written for written, used in uses if used & varying} - varying:
        varying |= more
    indices = {word for line in lines if line.startswith("size ") for word in re.findall(r"\w+", line)}
    if not varying <= has_axes.keys() or any(not has_axes[name] for name in varying & (indices | WORDS)):
        raise Error("a scalar of it could be taken for something else")

    def subscripted(found: re.Match[str]) -> str:
        if found[1] not in varying or has_axes[found[1]] != bool(found[2]):
            return found[0]
        return f"{found[1]}[{index}{',' if found[2] else ']'}"

    def widened(line: str) -> str:
        if found := DECLARATION.fullmatch(line):
            shape = f"{size},{found[2]}" if found[2] else size
            return f"array {found[1]}[{shape}]{found[3]}" if found[1] in varying else line
        found = None if UNCHANGED.fullmatch(line) else STATEMENT.fullmatch(line)
        return (found[1] or "") + ARRAY.sub(subscripted, found[2]) if found else line

    return "\n".join([f"size {index} = {size}", *map(widened, lines)]), varying
