"""The plans that were used last. Each step is one operation on a dict, so threads and forks need no lock."""

import itertools
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from . import _library, _native

MAX_PLANS = 512
MAX_BYTES = 256 << 20


@dataclass(slots=True)
class _Entry:
    plan: Any  # it has `held_bytes`
    last_use: int


_entries: dict[Hashable, _Entry] = {}
_clock = itertools.count()


def find(key: Hashable) -> Any:
    """None if it is not there."""
    entry = _entries.get(key)
    if entry is None:
        return None
    entry.last_use = next(_clock)
    return entry.plan


def store(key: Hashable, plan: object) -> None:
    """The new plan stays, whatever its size. The others share the limits."""
    others = sorted(_entries.copy().items(), key=lambda item: -item[1].last_use)
    held = 0
    for count, (old_key, entry) in enumerate(others, 1):
        if count >= MAX_PLANS or held + entry.plan.held_bytes > MAX_BYTES:
            _entries.pop(old_key, None)
        else:
            held += entry.plan.held_bytes
    _entries[key] = _Entry(plan, next(_clock))


def forget(owner: Hashable) -> None:
    """Frees the plans whose keys start with this."""
    for key in _entries.copy():
        if isinstance(key, tuple) and key[0] is owner:
            _entries.pop(key, None)


def clear_cache() -> None:
    """Frees the plans of `einsum` and of compiled programs, with their workspace. Kernels on disk stay."""
    _entries.clear()
    _native.forget()
    _native.release()
    _library.contraction_release()
