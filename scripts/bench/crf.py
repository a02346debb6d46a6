"""The CRF layer beside pytorch-crf."""

import random
from collections.abc import Sequence
from functools import partial

import torch
import torchcrf
from torch import Tensor, nn

from nertagger import CRF
from nertagger.cli.output import print_table
from scripts.bench.timing import interleaved
from scripts.results import record

Case = tuple[Tensor, Tensor, Tensor]


def compare_crfs(lengths: Sequence[int], device: torch.device) -> None:
    rows = []
    for size in (17, 73):
        cases = [_case(random.sample(lengths, 32), size, device) for _ in range(20)]
        layers = {"ours": CRF(size, True).to(device), "theirs": torchcrf.CRF(size, True).to(device)}
        for name, job in (("loss", _learn), ("decode", _decode)):
            seconds = interleaved({k: partial(job, crf, cases) for k, crf in layers.items()}, 9)
            milliseconds = {side: 1000 * seconds[side] / len(cases) for side in layers}
            times = (f"{value:.2f}" for value in milliseconds.values())
            ratio = seconds["theirs"] / seconds["ours"]
            rows.append([f"{name}, {size} tags", *times, f"{ratio:.1f}"])
            record(f"crf/{device.type}/{name}-{size}", **milliseconds, ratio=ratio)
    print_table(["CRF, ms a batch", "nertagger", "pytorch-crf", "ratio"], rows)


def _case(lengths: list[int], size: int, device: torch.device) -> Case:
    mask = (torch.arange(max(lengths)) < torch.tensor(lengths).unsqueeze(1)).to(device)
    emissions = torch.randn(*mask.shape, size, device=device, requires_grad=True)
    return emissions, torch.randint(size, mask.shape, device=device), mask


def _learn(crf: nn.Module, cases: list[Case]) -> None:
    for emissions, tags, mask in cases:
        crf(emissions, tags, mask).backward()


@torch.no_grad()
def _decode(crf: nn.Module, cases: list[Case]) -> None:
    for emissions, _, mask in cases:
        crf.decode(emissions, mask)
