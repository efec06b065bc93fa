"""Seeded random C functions, each also as the trace of the elements that its statements touch."""

import random
from dataclasses import dataclass, field

EXTENT = 24  # of every axis; the loops stay within n + 2, for n up to MAX_N
MAX_N = 20
MATRICES, VECTORS, FLAT = ("A", "B", "C"), ("x", "y"), "f"
SCALARS = ("s", "t")
PARAMETERS = (
    f"int n, int m, double A[][{EXTENT}], double B[][{EXTENT}], double C[][{EXTENT}], double *x, double *y, double *f"
)


@dataclass
class Element:
    array: str
    subscripts: tuple = ()

    def __str__(self):
        if self.array == FLAT:
            return f"f[({self.subscripts[0]}) * m + {self.subscripts[1]}]"
        return self.array + "".join(f"[{x}]" for x in self.subscripts)

    def at(self, names):
        return self.array, *(eval(x, {}, names) for x in self.subscripts)


@dataclass
class Statement:
    target: Element
    sign: str
    value: str
    reads: list
    condition: str = ""

    def __str__(self):
        return (f"if ({self.condition}) " if self.condition else "") + f"{self.target} {self.sign} {self.value};"

    def trace(self, names):
        if not self.condition or eval(self.condition, {}, names):
            reads = self.reads + [self.target] * (self.sign != "=")
            yield [x.at(names) for x in reads], self.target.at(names)


@dataclass
class Loop:
    index: str
    first: str
    last: str
    step: int
    body: list = field(default_factory=list)

    def __str__(self):
        i, body = self.index, "\n".join(map(str, self.body))
        if self.step < 0:
            return f"for ({i} = {self.last}; {i} >= {self.first}; {i}--) {{\n{body}\n}}"
        return f"for ({i} = {self.first}; {i} <= {self.last}; {i} += {self.step}) {{\n{body}\n}}"

    def trace(self, names):
        values = range(eval(self.first, {}, names), eval(self.last, {}, names) + 1, abs(self.step))
        for value in values[:: 1 if self.step > 0 else -1]:
            for part in self.body:
                yield from part.trace({**names, self.index: value})


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)

    def chance(self, share):
        return self.random.random() < share

    def subscript(self, index):
        return self.random.choice([index] * 9 + [f"{index} + 1", f"{index} + 2", f"n - {index}", "1"])

    def element(self, indices, arrays):
        array = self.random.choice(arrays)
        rank = 1 if array in VECTORS else 2
        chosen = self.random.sample(indices, rank) if len(indices) >= rank else indices * rank
        return Element(array, tuple(map(self.subscript, chosen)))

    def statement(self, indices, target, sign, sources, scalar=None):
        reads = [self.element(indices, sources) for _ in range(2)] + [Element(scalar)] * bool(scalar)
        forms = ["{} * {} * 0.125", "0.5 * {} - {}", "{} / (2 + fabs({}))", "fmax({}, {})", "{} + 0.25 * {}"]
        value = self.random.choice(forms).format(*reads)
        if scalar:
            value = self.random.choice(["{0}", "{1} - 0.5 * {0}", "{0} * ({1})", "sin({0}) + {1}"]).format(
                scalar, value
            )
            reads = reads if value != scalar else reads[2:]
        if self.chance(0.05):
            value = f"{value} + {indices[-1]} * 0.01"
        condition = f"{indices[0]} {self.random.choice(['!=', '<', '>='])} {indices[-1]}" if self.chance(0.1) else ""
        return Statement(target, sign, value, reads, condition if len(indices) > 1 else "")

    def assignment(self, indices, targets, sources, scalar=None):
        sign = self.random.choice(["=", "+=", "+=", "-="])
        return self.statement(indices, self.element(indices, targets), sign, sources, scalar)

    def loop(self, outer):
        index, limits = "ijk"[len(outer)], ["n - 1"] * 4 + ["n", *outer]
        first = self.random.choice(["0"] * 4 + ["1", *outer])
        return Loop(index, first, self.random.choice(limits), self.random.choice([1] * 8 + [-1, -1, 2]))

    def accumulation(self, indices, targets, sources):
        scalar, inner = self.random.choice(SCALARS), self.loop(indices)
        start = self.element(indices, sources + targets)
        reads = [start] * self.chance(0.3)
        inner.body.append(self.statement([*indices, inner.index], Element(scalar), "+=", sources))
        once = [self.statement(indices, Element(scalar), self.random.choice(["=", "-="]), sources, scalar)]
        first = Statement(Element(scalar), "=", str(start) if reads else "0", reads)
        return [
            first,
            *once * self.chance(0.2),
            *[inner] * self.chance(0.8),
            self.assignment(indices, targets, sources, scalar),
        ]

    def nest(self, outer, targets, sources):
        loop = self.loop(outer)
        indices = [*outer, loop.index]
        for _ in range(self.random.choice([1, 1, 2])):
            if len(indices) < 3 and self.chance(0.25):
                loop.body += self.accumulation(indices, targets, sources)
            elif len(indices) < 3 and self.chance(0.65):
                loop.body.append(self.nest(indices, targets, sources))
            else:
                loop.body.append(self.assignment(indices, targets, sources))
        return loop

    def nests(self):
        """Most read what they do not write, since they would otherwise all be recurrences."""
        found = []
        for _ in range(self.random.choice([1, 2])):
            arrays = self.random.sample([*MATRICES, *VECTORS, FLAT], 6)
            found.append(self.nest([], arrays[:2], arrays[self.random.choice([0, 1, 2, 2, 2]) :]))
        return found


def function(name, nests):
    """It gives `t`, so that one scratch has a last value that matters."""
    body = "\n".join(map(str, nests))
    start = f"double {name}({PARAMETERS})\n{{\nint i, j, k;\ndouble s, t = 1;\n"
    return f"{start}#pragma scop\n{body}\n#pragma endscop\nreturn t;\n}}\n"


MIXED_PARAMETERS = "float *a, float *b, float *c, double *x, double *y, double *z, int k"


def mixed_value(rng, depth, leaves):
    """Of operations that IEEE 754 rounds correctly, so that there is one right answer."""
    if depth == 0:
        return rng.choice(leaves * 2 + ["0.1", "0.1f", "0.5", "3", "1e20f", "(i + 1)", "(k * 1.f)"])
    forms = ["({} + {})", "({} - {})", "({} * {})", "({} / (0.5f + fabsf({})))", "(float){}", "(double){}"] * 2
    forms += ["sqrt({})", "sqrtf({})", "fmax({}, {})", "fminf({}, {})", "({} < {} ? {} : 0.1f)", "({} >= {})"]
    return rng.choice(forms).format(*(mixed_value(rng, rng.randrange(depth), leaves) for _ in range(3)))


def mixed_statement(rng):
    leaves = rng.choice([["a[i]", "b[i]"], ["a[i]", "b[i]", "x[i]", "y[i]"]])
    scalar = f"{rng.choice(['float', 'double'])} t = {mixed_value(rng, 2, leaves)};"
    value = f"{mixed_value(rng, 3, [*leaves, 't'])} {rng.choice('+-*')} t"
    return f"{{ {scalar} {rng.choice('ccz')}[i] {rng.choice(['=', '=', '+=', '-=', '*='])} {value}; }}"
