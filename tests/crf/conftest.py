import pytest
import torch
from hypothesis import settings

from nertagger.crf import functional
from nertagger.crf.cpu import CpuKernel
from nertagger.crf.portable import PortableKernel
from tests.crf.devices import INTERPRETER, ON_A_CARD, triton_kernel

KERNELS = {
    "cpu": (CpuKernel, "cpu", []),
    "portable": (PortableKernel, "cpu", []),
    "portable-cuda": (PortableKernel, "cuda", [pytest.mark.cuda]),
    "triton-interpreter": (triton_kernel, "cpu", INTERPRETER),
    "triton-cuda": (triton_kernel, "cuda", ON_A_CARD),
}


@pytest.fixture(params=[pytest.param(name, marks=marks) for name, (*_, marks) in KERNELS.items()])
def each_kernel(request, monkeypatch):
    """Run a test on every kernel, with tensors made on that kernel's device. Gives its name."""
    chosen, device, _ = KERNELS[request.param]
    monkeypatch.setattr(functional, "choose_kernel", lambda emissions: chosen)
    if request.param == "triton-interpreter" and request.node.get_closest_marker("hypothesis"):
        # Hypothesis has no public way to vary a test's settings by parameter.
        fewer = settings(max_examples=8)
        monkeypatch.setattr(request.function, "_hypothesis_internal_use_settings", fewer)
    with torch.device(device):
        torch.manual_seed(0)
        yield request.param
