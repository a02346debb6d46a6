"""The back end that tags with a torch network."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import torch

from nertagger.bundle.blueprint import Blueprint
from nertagger.bundle.tensors import Arrays
from nertagger.crf.kernel import kernel_for, posterior_of
from nertagger.crf.posterior import Floats, Posterior
from nertagger.crf.scores import Scores, Transitions
from nertagger.features.batch import Batch, Integers
from nertagger.model.device import choose_device
from nertagger.model.network import Network, load_network
from nertagger.model.transformer import holds_transformer

# A batch's tokens times its tags stay under this, which bounds its memory.
_MOST_SCORES = 2**20


class TorchBackend:
    def __init__(self, network: Network) -> None:
        self.network, on_cpu = network, network.temperature.is_cpu
        self.batch_tokens = min(8192 if on_cpu else 65_536, _MOST_SCORES // network.crf.num_tags)
        self._side_by_side = on_cpu and not holds_transformer(network)

    @classmethod
    def load(cls, blueprint: Blueprint, weights: Arrays, device: str) -> "TorchBackend":
        return cls(load_network(blueprint, weights, choose_device(device)))

    @torch.inference_mode()
    def decode(self, batch: Batch) -> tuple[Integers, Posterior]:
        return self.read(self.network(batch))

    @torch.inference_mode()
    def read(self, scores: Scores) -> tuple[Integers, Posterior]:
        """The best path is found before the temperature is applied, so it cannot depend on it."""
        tags, temperature = kernel_for(scores).viterbi(), self.network.temperature
        *weights, forbidden = scores.transitions
        start, between, end = (weight / temperature for weight in weights)
        transitions = Transitions(start, between, end, forbidden)
        scores = scores._replace(emissions=scores.emissions / temperature, transitions=transitions)
        return tags.numpy(force=True), posterior_of(kernel_for(scores), scores)

    @torch.inference_mode()
    def log_partition(self, batch: Batch) -> Floats:
        return -kernel_for(self.network(batch)).forward(None).numpy(force=True)

    @contextmanager
    def pool(self, threads: int) -> Iterator[ThreadPoolExecutor]:
        """Small operations gain little from threads, so whole batches run side by side."""
        workers, each = (threads, 1) if self._side_by_side else (1, threads)
        callers = torch.get_num_threads()
        try:
            with ThreadPoolExecutor(workers, initializer=_use_threads, initargs=(each,)) as pool:
                yield pool
        finally:
            torch.set_num_threads(callers)  # A worker's count is also the default for new threads.


def _use_threads(number: int) -> None:
    torch.get_num_threads()  # A thread's first use of torch would reset its count.
    torch.set_num_threads(number)
