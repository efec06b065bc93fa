"""Compiled programs on spread arrays. The library keeps their plans."""

import itertools
from collections.abc import Mapping
from ctypes import POINTER, byref, c_char_p, c_void_p

from .. import _library
from .._program import Options, Settings, Source, c_string
from ._ranks import Ranks
from ._stored import Stored, handles, program_free, program_new, program_run

PROGRAMS_KEPT = 256


class _Program:
    _free = program_free

    def __init__(self, source: Source, settings: Settings) -> None:
        self.handle = c_void_p()
        self.options = Options(settings)
        source.call(program_new, self.handle, source.text, len(source.text), self.options.handle)

    def __del__(self) -> None:
        self._free(self.handle)


_programs: dict[tuple[Source, str], _Program] = {}  # the one that was used last comes last


def run(ranks: Ranks, source: Source, settings: Settings, inputs: Mapping[str, Stored]) -> dict[str, Stored]:
    key = (source, repr(settings))
    program = _programs[key] = _programs.pop(key) if key in _programs else _Program(source, settings)
    if len(_programs) > PROGRAMS_KEPT:
        del _programs[next(iter(_programs))]

    names, outputs = (c_char_p * len(inputs))(*map(c_string, inputs)), POINTER(c_void_p)()
    given = (len(inputs), names, handles(list(inputs.values())))
    ranks.call(program_run, byref(outputs), program.handle, ranks.handle, *given, source=source)
    made = [Stored(ranks, c_void_p(x)) for x in itertools.takewhile(bool, map(outputs.__getitem__, itertools.count()))]
    _library.free(outputs)
    return {stored.described[0].name.decode(): stored for stored in made}
