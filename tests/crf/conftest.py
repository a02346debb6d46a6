import pytest
import torch

from nertagger.crf import kernel
from nertagger.crf.cpu import CpuKernel
from nertagger.crf.portable import PortableKernel

KERNELS = [
    pytest.param((CpuKernel, "cpu"), id="cpu"),
    pytest.param((PortableKernel, "cpu"), id="portable"),
    pytest.param((PortableKernel, "cuda"), id="portable-cuda", marks=pytest.mark.cuda),
]


@pytest.fixture(params=KERNELS)
def each_kernel(request, monkeypatch):
    """Run a test on every kernel, with tensors made on that kernel's device."""
    chosen, device = request.param
    monkeypatch.setattr(kernel, "choose_kernel", lambda emissions: chosen)
    with torch.device(device):
        torch.manual_seed(0)
        yield
