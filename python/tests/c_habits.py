"""Seeded random C in the styles that people write: any kind of loop, stepped pointers, calls, branches, structures."""

import random

EXTENT, LENGTH = 16, 1 << 14  # of an axis, and of each flat array; n is at most 12
HEADING = """#include <assert.h>
#include <math.h>
#include <stdlib.h>
#include <stddef.h>
struct body { double x; float mass; int kind; double v[2]; };
double table[64], gain = 0.5;
int tally[64];
static double sample(const double *x, int n, int at) { at -= 1; if (at < 0 || at >= n) return 0; return x[at]; }
static void scale(int n, double *x, double by) { if (n < 3) return; while (n--) *x++ *= by; }
static double dot(int n, const double *x, const double *y)
{ double s = 0; for (int i = 0; i < n; i++) s += x[i] * y[i]; return gain * s; }
static void order(double x, double y, double *low) { if (x > y) { *low = y; return; } *low = x; }
static double checked(const double *x, int n, int at) { assert(at <= n); return x[at]; }
static double bent(double x, int how)
{ switch (how) { case 0: case 4: return -x; case 16: x *= 2; default: if (x > 0) break; x += 1; } return x; }
static void push(struct body *b, double by) { b->x += by; b->v[1] -= by * b->mass; }
"""
PARAMETERS = (
    "int n, int m, double *a, double *b, double *c, int *k, int *cells, struct body *s, "
    f"double u[][{EXTENT}][{EXTENT}], double ***g, double ***h"
)


class Habits:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.labels = 0

    def pick(self, *choices):
        return self.random.choice(choices)

    def loop(self, i, body):
        """The index stays from 0 to below 12."""
        self.labels += 1
        n = self.pick("n", "n", "n", "cells[1]", "n - 1")
        return self.pick(
            *[f"for (int {i} = 0; {i} < {n}; {i}++) {{ {body} }}"] * 5,
            f"label{self.labels}: for ({i} = 0; {i} < {n}; ++{i}) {{ {body} }}",
            f"for ({i} = {n}; {i}-- > 0;) {{ {body} }}",
            f"for ({i} = {n} - 1; {i} >= 0; {i} -= 2, tap++) {{ {body} }}",
            f"for (unsigned char {i} = 1; {i} < {n}; {i}++) {{ {body} }}",
            f"{i} = 0; while ({i} < {n}) {{ {{ {body.replace('continue', '')} }} {i} += {self.pick(1, 1, 3)}; }}",
            f"{i} = 0; do {{ {body} }} while (++{i} < {n});",
            f"{i} = n; while ({i}--) {{ {body} }}",
            f"for ({i} = 0; {i} < 12; {i}++) {{ if ({i} >= {n}) break; {body} }}",
            f"for (const double *at = b, *end = b + n; at < end; at++) {{ int {i} = at - b; {body} }}",
            f"\n#pragma omp parallel num_threads(1)\n{{\n#pragma omp for\nfor (int {i} = 0; {i} < n; {i}++) {{ {body} }} }}",
        )

    def subscript(self, indices):
        i = self.pick(*indices)
        odd = [f"({i} > 0 ? {i} - 1 : 0)", f"({i} + 1) % (n + 1)", f"({i} + 11) % 12", f"{i} / 2", f"{i} % 3"]
        return self.pick(*[i] * 10, f"{i} + 1", *odd, f"({i} & 1)", f"{i} + ({i} < n - 1)")

    def element(self, indices, flat):
        x, y = self.subscript(indices), self.subscript(indices)
        inner, outer = indices[-1], indices[0]
        plain = [f"{flat}[{x}]", f"{flat}[({x}) * m + {y}]", f"{flat}[{outer} * m + {inner}]"]
        level, rows = (0, "g") if flat != "c" else (1, "h")
        own = [f"u[{level}][{outer}][{y}]", f"s[{x}].{self.pick('x', 'mass', 'v[1]')}"]
        own += [f"{rows}[{outer}][{inner}][{indices[len(indices) // 2]} + 1]", f"table[k[{inner}]]"]
        stepped = [f"{flat}[tap]", "*p++"] if flat != "c" else ["c[tap++]", "*q++"]
        return self.pick(*plain, *plain, *self.features(own), *self.features(stepped))

    def features(self, choices):
        return [x for x in choices if self.random.random() < self.oddness]

    def value(self, indices):
        x, y = self.element(indices, "a"), self.element(indices, self.pick("b", "b", "b", "c")).replace("++", "")
        i = self.pick(*indices)
        if "++" in x:
            y = f"b[{i}]"
        odd = [f"sample(a, n, {i}) + {y}", f"dot(n, a + {i}, b)", f"{x} + tap", f"k[{i}] * {y}"]
        odd += [f"checked(a, n, {i})", f"bent({y}, {self.pick('m', f'k[{i}]', i)})"]
        return self.pick(f"0.5 * {x} - {y}", f"{x} * {y} * 0.25", f"fmax({x}, {y})", *self.features(odd))

    def assignment(self, indices, value=None):
        value = value or self.value(indices)
        target = self.element(indices, "c")
        if "++" in target and ("tap" in value or "*q" in value):
            target = f"c[{indices[-1]}]"
        return f"{target} {self.pick('=', '+=', '+=', '-=')} {value};"

    def statement(self, indices):
        i, x, y = indices[-1], f"a[{indices[-1]}]", f"c[{indices[0]} * m + {indices[-1]}]"
        one, other = self.assignment(indices), self.assignment(indices, "e")
        odd = [
            f"if ({x} > 0) {{ double e = exp(-{x}); {y} = e; }} else {{ double e = {x} * {x}; {y} = 1 - e; }}",
            f"if ({self.pick(x, y)} > 0.1) {{ double e = b[{i}]; {other} {one} }} else {y} = 0.25;",
            f"if ({i} == 2 || {x} < -0.5) {{ {one} continue; }}",
            f"{{ double e; order({x}, b[{i}], &e); {other} }}",
            f"scale({self.pick('n', i)}, c + {indices[0]} * m, 0.75);",
            f"push({self.pick(f's + {i}', f'&s[{indices[0]}]')}, {x});",
            self.pick(f"tally[{i}] += k[{indices[0]}] * k[{i}] - n;", f"if (k[{i}] > tally[40]) tally[40] = k[{i}];"),
            f"{{ int t = k[{i}] * 3; tally[{i} + 16] = t > 9 ? t : -t; }}",
            f"for (int z = k[{i}]; z < 9; z++) {y} += b[z];",
            f"for (int z = 0; z < n; z++) {{ {y} += b[z]; {self.pick('', 'tap++;')} if (b[z] > {x}) break; {y} *= 0.5; }}",
            f"{{ int z = k[{i}]; while (z > 0 && b[z] < {x}) z--; {y} += z; }}",
            f"for (int z = 1; z < n; z *= 2) {y} -= b[z];",
            f'if (m == 4) {{ {y} = atof("2"); tap++; }}',
            f"switch ({self.pick(i, 'm', f'k[{i}]')}) {{ case 1: {y} += 1; case 4: {y} *= 2; break; case 16: {one} }}",
            f"if ({x} > 0) for (int z = 0; z < n; z++) c[{i} * m + z] += b[z];",
            self.pick("tap += 2;", "p += m;", "q++;", f"tap = {i} + 3;", f"if ({i} > 2) tap++;", "p = a + 1;"),
        ]
        return self.pick(one, one, one, *self.features(odd))

    def nest(self, indices):
        indices = [*indices, "ijl"[len(indices)]]
        parts = [self.statement(indices) for _ in range(self.pick(0, 0, 1))]
        deeper = self.random.random() < (0.8, 0.2, 0)[len(indices) - 1]
        parts.insert(self.pick(0, 1), self.nest(indices) if deeper else self.statement(indices))
        return self.loop(indices[-1], " ".join(parts))

    def in_time(self):
        """Time levels, or a recurrence that skewing frees."""
        now, then = self.pick(("t % 2", "(t + 1) % 2"), ("t & 1", "1 - (t & 1)"), ("t % 3", "(t + 1) % 3"), ("0", "0"))
        offsets = [(self.pick(-1, 0, 1), self.pick(-1, 0, 1)) for _ in range(3)]
        terms = " + ".join(f"u[{now}][i + {x}][j + {y}]" for x, y in offsets)
        return self.pick(
            f"for (int t = {self.pick(0, 1)}; t < {self.pick('n', 'n - 1')}; t++) for (i = 1; i < n; i++) "
            f"for (j = 1; j < n; j++) {{ double e = {terms}; u[{then}][i][j] = e / 3; }}",
            f"for (i = 0; i < n; i++) for (j = {self.pick(0, 'i')}; j < n; j++) {{ "
            f"for (l = 0; l < {self.pick('i', 'j')}; l++) c[i * 16 + j] -= "
            f"0.125 * {self.pick('a', 'c')}[i * 16 + l] * c[{self.pick('l * 16 + j', 'j * 16 + l')}]; "
            f"c[i * 16 + j] /= 2 + fabs(c[j * 17]); }}",
        )

    def function(self, name):
        """It gives where its counters and pointers end, unless they are to be dead."""
        self.oddness = self.pick(0.1, 0.25, 0.5)
        body = "\n".join(
            self.in_time() if self.random.random() < 0.2 else self.nest([]) for _ in range(self.pick(1, 2))
        )
        if self.random.random() < 0.15:
            body = f"for (int turn = 0; turn < 2; turn++) {{ srand(turn); n -= turn; {body} }}"
        result = self.pick("0", "tap + 1e4 * (p - a) + 1e8 * (q - c)", "i + 100 * j + tap")
        start = "int i = 0, j = 0, l = 0, tap = 0; const double *p = a; double *q = c + 200;"
        return f"double {name}({PARAMETERS})\n{{\n{start}\n{body}\nreturn {result};\n}}\n"
