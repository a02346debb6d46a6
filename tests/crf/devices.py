"""The two places where the Triton kernel runs: a card, and Triton's interpreter on the CPU."""

import os
import sys
from importlib.util import find_spec

import pytest
import torch

# Triton chooses between its compiler and its interpreter once, as it is imported.
if not torch.cuda.is_available() and "triton" not in sys.modules:
    os.environ.setdefault("TRITON_INTERPRET", "1")
_interpreting = os.environ.get("TRITON_INTERPRET") == "1"

needs_triton = pytest.mark.skipif(find_spec("triton") is None, reason="needs Triton")
ON_A_CARD = [pytest.mark.cuda, needs_triton]
INTERPRETER = [
    needs_triton,
    pytest.mark.skipif(not _interpreting, reason="needs TRITON_INTERPRET=1"),
    # The interpreter computes with NumPy, which remarks on log(0) and on NaN.
    pytest.mark.filterwarnings("ignore:.* encountered:RuntimeWarning"),
]


def triton_kernel(scores):
    """`CudaKernel` without its self-check, so that a fault cannot hide behind the fallback."""
    from nertagger.crf.cuda import CudaKernel

    return CudaKernel(scores)
