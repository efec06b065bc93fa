"""torch.einsum, with its result made contiguous."""

from typing import Any

import torch

from ..work import Contraction, Work
from .base import Runner
from .numpy import EinsumSide, arrays


class Library(EinsumSide):
    out: Any = None
    answer: Any = None

    def version(self) -> str:
        return f"{torch.__version__}, on {'MKL' if torch.backends.mkl.is_available() else 'OpenBLAS'}"

    def runner(self, work: Work, method: str) -> Runner:
        assert isinstance(work, Contraction)
        a, b, self.out = map(torch.from_numpy, arrays(self, work))

        def run() -> None:
            self.answer = None  # so that its memory is used again
            self.answer = torch.einsum(work.einsum, a, b)
            if not self.answer.is_contiguous():  # einsum has no `out`; it pays for a copy only where it needs one
                self.answer = self.out.copy_(self.answer)

        return run

    def settle(self) -> None:
        self.out.copy_(self.answer)
