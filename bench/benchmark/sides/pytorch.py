"""torch.einsum, with its result made contiguous; and whole programs."""

from typing import Any

import torch

from ..fused import Fused
from ..programs import DmrgProduct, Program, TrainingStep
from ..work import Contraction
from .base import Runner
from .numpy import ArraySide, arrays
from .pytorch_fused import fused_computation
from .pytorch_programs import Computation, dmrg_product, gauss_newton_product, training_step


class Library(ArraySide):
    answer: Any = None

    def version(self) -> str:
        return f"{torch.__version__}, on {'MKL' if torch.backends.mkl.is_available() else 'OpenBLAS'}"

    def contraction(self, work: Contraction) -> Runner:
        a, b, out = map(torch.from_numpy, arrays(self, work))

        def run() -> None:
            self.answer = None  # so that its memory is used again
            self.answer = torch.einsum(work.einsum, a, b)
            if not self.answer.is_contiguous():  # einsum has no `out`; it pays for a copy only where it needs one
                self.answer = out.copy_(self.answer)

        self.deliver = lambda: out.copy_(self.answer)
        return run

    def computation(self, work: Program, given: dict[str, Any], method: str) -> Computation:
        tensors = {name: torch.from_numpy(array) for name, array in given.items()}
        if isinstance(work, Fused):
            return fused_computation(work, tensors, method == "compile")
        if isinstance(work, TrainingStep):
            return training_step(work, tensors, method == "channels-last")
        return dmrg_product(tensors) if isinstance(work, DmrgProduct) else gauss_newton_product(tensors)
