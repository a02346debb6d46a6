"""Compile the Triton kernels without a GPU, for an architecture and any number of TAGS:TYPE.

    python -m tests.crf.compile_kernels 90 17:float32 128:float64

The arguments' types come from the launches that `CudaKernel` asks for.
"""

import sys

import numpy as np
import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.runtime.jit import mangle_type

from nertagger import CRF
from nertagger.crf.cuda import WARPS, CudaKernel


class Compiling(CudaKernel):
    def __init__(self, scores, architecture):
        super().__init__(scores)
        self.target = GPUTarget("cuda", architecture, 32)

    def _launch(self, program, *arguments):
        types = [*map(mangle_type, (*self.indices, *arguments)), "i32", "constexpr"]
        signature = dict(zip(program.arg_names, types, strict=True))
        source = ASTSource(program, signature, {"BLOCK": self.block})
        compiled = triton.compile(source, self.target, {"num_warps": WARPS[self.block]})
        assert compiled.asm["cubin"]
        # A launch fails if it asks for more than the card has, and every card has this much.
        assert compiled.metadata.shared <= 48 * 1024, compiled.metadata.shared
        print(compiled.name)


if __name__ == "__main__":
    for size, dtype in (case.split(":") for case in sys.argv[2:]):
        emissions = torch.zeros(1, 1, int(size), dtype=getattr(torch, dtype))
        kernel = Compiling(CRF(int(size))._potentials(emissions, None), int(sys.argv[1]))
        kernel.backward(kernel.forward(np.zeros(1, np.int64)))
        kernel.viterbi()
