"""Suites that measure themselves. Each has GROUP, cases() and measure(case, threads), which may give None."""

import re
from collections.abc import Collection
from types import ModuleType
from typing import Any

from . import cp, fits, drop_in, mpi, networks, plans, polybench, schedules, solvers, sparse, symmetry

SUITES: dict[str, ModuleType] = {
    suite.GROUP: suite
    for suite in (networks, solvers, cp, fits, sparse, polybench, symmetry, mpi, plans, schedules, drop_in)
}


def select(suites: Collection[str] = SUITES, pattern: str = "") -> list[tuple[ModuleType, Any]]:
    """A case has a `key`, and prints as its command."""
    wanted = (suite for name, suite in SUITES.items() if name in suites)
    return [(suite, case) for suite in wanted for case in suite.cases() if re.search(pattern, case.key)]
