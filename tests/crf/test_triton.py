"""What only the Triton kernel has: its widths, its compilation, and its self-check at first use."""

import os
import random
import subprocess
import sys
import warnings
from contextlib import contextmanager

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from nertagger import CRF
from nertagger.crf import functional
from nertagger.crf.functional import proven_kernel
from nertagger.crf.kernel import Potentials
from nertagger.crf.layer import transitions_of
from nertagger.crf.portable import PortableKernel
from tests.crf.devices import INTERPRETER, ON_A_CARD, needs_triton, triton_kernel
from tests.support import ROOT

DEVICES = [pytest.param("cpu", marks=INTERPRETER), pytest.param("cuda", marks=ON_A_CARD)]


@pytest.fixture(autouse=True)
def _no_self_check_is_remembered():
    proven_kernel.cache_clear()
    yield
    proven_kernel.cache_clear()


@pytest.fixture(params=DEVICES)
def device(request):
    return torch.device(request.param)


def unpadded(size, lengths, device, dtype=torch.float32):
    """Constrained scores with one row for each token, and a possible path through them."""
    torch.manual_seed(0)
    tags, allowed = torch.randint(size, (sum(lengths),)), torch.rand(size + 2, size + 2) > 0.3
    allowed[tags[:-1], tags[1:]] = allowed[-2, tags] = allowed[tags, -1] = True
    crf = CRF(size, allowed=allowed).to(device, dtype)
    emissions = (3 * torch.randn(len(tags), size)).to(device, dtype).requires_grad_()
    scores = Potentials(emissions, np.arange(len(tags)), np.array(lengths), transitions_of(crf))
    return scores, tags.numpy()


@torch.no_grad()
def answers(chosen, tags):
    likelihood = chosen.forward(tags)
    gradients = chosen.backward(torch.linspace(-0.5, 1, len(likelihood)).to(likelihood))
    alpha, marginals = chosen.posterior()
    return likelihood, *gradients, alpha.softmax(1), marginals, chosen.viterbi()


@pytest.mark.parametrize(
    ("size", "dtype", "tolerance"),
    [*((size, torch.float32, 1e-4) for size in (1, 16, 17, 64, 128)), (128, torch.float64, 1e-10)],
)
def test_every_width_equals_the_plain_kernel(device, size, dtype, tolerance):
    # Only a card has threads that could race, and it has time for a batch that would show it.
    lengths = [3, 1, 2] if device.type == "cpu" else [3, 1, 2, 16, 45, 130, 300] * 4
    scores, tags = unpadded(size, lengths, device, dtype)
    actual, expected = answers(triton_kernel(scores), tags), answers(PortableKernel(scores), tags)
    assert_close(actual, expected, rtol=tolerance, atol=10 * tolerance, check_dtype=False)
    assert_close(answers(triton_kernel(scores), tags), actual, rtol=0, atol=0)


@torch.no_grad()
def test_gradients_are_of_the_transitions_that_forward_saw(device):
    scores, tags = unpadded(3, [3], device)
    chosen = triton_kernel(scores)
    weights = torch.ones_like(chosen.forward(tags))
    expected = chosen.backward(weights)
    scores.transitions.between.normal_()
    assert_close(chosen.backward(weights), expected)


@needs_triton
@pytest.mark.parametrize("architecture", ["80", "90"])
def test_every_kernel_compiles_without_a_gpu(architecture, tmp_path):
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    cases = ["16:float64", "32:float32", "128:float32"]
    command = [sys.executable, "-m", "tests.crf.compile_kernels", architecture, *cases]
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.split() == ["forward", "backward", "viterbi"] * len(cases)


@contextmanager
def inference_under_autocast(device):
    with torch.inference_mode(), torch.autocast(device.type, torch.bfloat16):
        yield


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("context", [torch.device, inference_under_autocast])
def test_the_self_check_passes_and_draws_none_of_the_caller_s_numbers(device, context, dtype):
    def states():
        theirs = torch.cuda if device.type == "cuda" else torch
        return theirs.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()

    before = states()
    with context(device):
        assert proven_kernel(device, dtype, 5).__name__ == "CudaKernel"
    assert states() == before


def test_the_self_check_can_run_inside_autograd(device, monkeypatch):
    monkeypatch.setattr(functional, "choose_kernel", lambda e: proven_kernel(device, e.dtype, 3))
    scores, tags = unpadded(3, [2], device)
    (actual,) = torch.autograd.grad(functional.log_likelihood(scores, tags).sum(), scores.emissions)
    assert proven_kernel(device, torch.float32, 3).__name__ == "CudaKernel"
    assert_close(actual, -2 * answers(PortableKernel(scores), tags)[1].float())


@pytest.mark.parametrize("method", ["forward", "backward", "viterbi"])
def test_a_wrong_answer_warns_once_and_falls_back(device, monkeypatch, method):
    from nertagger.crf.cuda import CudaKernel

    right = getattr(CudaKernel, method)

    def wrong(*arguments):
        answer = right(*arguments)
        answer[-1].add_(1)
        return answer

    monkeypatch.setattr(CudaKernel, method, wrong)
    with pytest.warns(RuntimeWarning, match=rf"(?s)plain kernel.*{method}") as caught:
        assert {proven_kernel(device, torch.float32, 3) for _ in range(2)} == {PortableKernel}
    assert sum("plain kernel" in str(warning.message) for warning in caught) == 1


def test_a_failure_to_compile_falls_back_but_a_full_card_does_not(device, monkeypatch):
    errors = iter([torch.OutOfMemoryError(), RuntimeError("Failed to find C compiler")])

    def fail(*arguments):
        raise next(errors)

    monkeypatch.setattr("nertagger.crf.cuda.CudaKernel._launch", fail)
    with pytest.raises(torch.OutOfMemoryError):
        proven_kernel(device, torch.float32, 3)
    with pytest.warns(RuntimeWarning, match="plain kernel.*C compiler"):
        assert proven_kernel(device, torch.float32, 3) is PortableKernel


@pytest.mark.filterwarnings("error:The CRF's Triton kernel")
def test_past_128_tags_the_plain_kernel_serves_quietly(device):
    assert proven_kernel(device, torch.float32, 128).__name__ == "CudaKernel"
    assert proven_kernel(device, torch.float32, 129) is PortableKernel


@pytest.mark.filterwarnings("error")
def test_without_triton_the_plain_kernel_serves_quietly(monkeypatch):
    monkeypatch.setitem(sys.modules, "triton", None)
    assert proven_kernel(torch.device("cuda"), torch.float32, 3) is PortableKernel


@pytest.mark.cuda
@needs_triton
def test_likelihoods_and_their_gradients_never_wait_for_the_card():
    scores, tags = unpadded(17, [4, 1, 7], "cuda")

    def learn():
        functional.log_likelihood(scores, tags).sum().backward()
        functional.partial_log_likelihood(
            scores, torch.zeros_like(scores.emissions)
        ).sum().backward()
        functional.expected_log_likelihood(scores, scores).backward()

    learn()  # The self-check waits.
    with warnings.catch_warnings(action="ignore"):  # torch calls this mode a prototype.
        torch.cuda.set_sync_debug_mode("error")
    try:
        learn()
    finally:
        torch.cuda.set_sync_debug_mode("default")


@needs_triton
@pytest.mark.cuda
@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_it_runs_on_the_emissions_card_whichever_is_current():
    scores, tags = unpadded(17, [4, 1, 7], "cuda:1")
    with torch.cuda.device(0):
        actual = answers(triton_kernel(scores), tags)
    expected = answers(PortableKernel(scores), tags)
    assert_close(actual, expected, rtol=1e-4, atol=1e-4, check_dtype=False)
