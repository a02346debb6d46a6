"""A model that is trained many times, for a few hundred steps, on sentences that stay in memory.

If it has a transformer, that is frozen and reads each sentence once. A run then takes seconds.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import parametrize

from nertagger.bundle.spec import ModelSpec
from nertagger.crf.functional import kernel_for
from nertagger.crf.kernel import Potentials
from nertagger.crf.layer import transitions_of
from nertagger.evaluation.metrics import Metrics
from nertagger.features.batch import Batch, Dataset, shuffled_batches
from nertagger.kernels.arrays import Integers
from nertagger.model.accelerated import accelerate
from nertagger.model.bilstm_crf import BiLSTMEmitter
from nertagger.model.device import send
from nertagger.model.transformer import transformer_of
from nertagger.training.distill.labels import Passage, joined, sentences_in
from nertagger.training.distill.recipe import BATCH_SIZE
from nertagger.training.distributed import Distributed
from nertagger.training.epoch_data import WordDropout
from nertagger.training.job import Job
from nertagger.training.objective import Objective
from nertagger.training.optimizer import Adam, schedule

# How much of a tag's output weights is its own, beside what it shares with other tags.
_OWN_SHARE = 0.3
_SENTENCES_A_CALL = 256
_FEWEST_ENTITIES = 20


class Learner:
    def __init__(self, job: Job, device: torch.device) -> None:
        self._config = job.config
        self.spec = job.spec
        torch.manual_seed(job.config.seed)
        self.model = accelerate(job.initial_model(), device).eval()
        self.objective = Objective(job.config, job.spec.tagset, job.splits.train, None, device)
        self._transformer = transformer_of(self.model)
        self._sparse = not self._transformer and Distributed(device).suits_sparse_gradients
        self._trained = [weight for weight in self.model.parameters() if weight.requires_grad]
        self._initial = self.snapshot()
        self._random = np.random.default_rng(job.config.seed)

    def encoded(self, passages: Sequence[Passage]) -> Dataset:
        """Return the passages' sentences, with the states that each has in its passage."""
        featurizer = self.spec.featurizer
        sentences = featurizer.encode(sentences_in(passages))
        if self._transformer is None:
            return Dataset(sentences)
        whole = featurizer.encode(list(map(joined, passages)))
        self._transformer.fill_cache(whole, self._config.cache)
        return Dataset(replace(sentences, states=self._transformer.states(whole).numpy(force=True)))

    def snapshot(self) -> list[Tensor]:
        """Return a copy of the weights that training changes."""
        return [weight.detach().clone() for weight in self._trained]

    def fit(
        self,
        data: Dataset,
        ids: Integers,
        targets: Integers,
        steps: int,
        noise: float,
        start: Sequence[Tensor] | None = None,
    ) -> None:
        """Train on those sentences, anew or from a `snapshot`.

        `targets` are [chain, token of the data]. `noise` is the share of a transformer's states
        that is dropped, beside the model's own dropout. Without one, words are dropped as usual.
        """
        training = self._config.training
        for weight, value in zip(self._trained, start or self._initial, strict=True):
            weight.detach().copy_(value)
        with_noise = self._noise(data, noise)
        with self._sharing_weights() if self._transformer and not start else nullcontext():
            optimizer = Adam(self.model, training, sparse=self._sparse)
            self.model.train()
            for step, sentence_ids in enumerate(islice(self._batches(data, ids), steps)):
                batch, token_ids = data.batch(sentence_ids)
                potentials = self.model(with_noise(batch))
                loss = self.objective.loss(potentials, targets[:, token_ids].ravel())
                (loss / BATCH_SIZE).backward()
                optimizer.step(step, schedule(training.warmup, step, steps))
            self.model.eval()

    @torch.no_grad()
    def emissions(self, data: Dataset, ids: Integers) -> np.ndarray:
        """Return [chain, token, tag] for those sentences."""
        shape = self.spec.chains, -1, len(self.spec.tagset)
        parts = np.array_split(ids, math.ceil(len(ids) / _SENTENCES_A_CALL))
        scores = (self.model(data.batch(part)[0]).emissions for part in parts)
        return np.hstack([part.numpy(force=True).reshape(shape) for part in scores])

    def potentials(self, emissions: np.ndarray, lengths: Integers) -> Potentials:
        """Return one chain's emissions [token, tag] with the model's transitions."""
        on_device = send(emissions.astype(np.float32), self.model.temperature)
        return Potentials(
            on_device, np.arange(len(emissions)), lengths, transitions_of(self.model.crf)
        )

    @torch.no_grad()
    def decode(self, emissions: np.ndarray, lengths: Integers) -> Integers:
        """Return the best tags [chain, token] for emissions [chain, token, tag]."""
        paths = (kernel_for(self.potentials(chain, lengths)).viterbi() for chain in emissions)
        return np.stack([path.numpy(force=True) for path in paths]).astype(np.int64)

    def predict(self, data: Dataset, ids: Integers | None = None) -> Integers:
        """Return the best tags [chain, token] of those sentences, or of all."""
        lengths = data.whole.lengths
        ids = np.arange(len(lengths)) if ids is None else ids
        parts = np.array_split(ids, math.ceil(len(ids) / _SENTENCES_A_CALL))
        return np.hstack([self.decode(self.emissions(data, part), lengths[part]) for part in parts])

    def _noise(self, data: Dataset, rate: float) -> Callable[[Batch], Batch]:
        if self._transformer:
            return partial(_with_dropped_states, rate=rate)
        dropout = WordDropout(self._config.training, self.spec.featurizer, data.whole)
        return partial(dropout.apply, random=self._random)

    def _batches(self, data: Dataset, ids: Integers) -> Iterator[Integers]:
        lengths = data.whole.lengths[ids]
        while True:
            yield from (ids[part] for part in shuffled_batches(lengths, BATCH_SIZE, self._random))

    @contextmanager
    def _sharing_weights(self) -> Iterator[None]:
        assert isinstance(self.model.emitter, BiLSTMEmitter)
        output = self.model.emitter.output
        shared = _SharedByTags(self.spec, output.in_features).to(output.weight.device)
        parametrize.register_parametrization(output, "weight", shared)
        yield
        parametrize.remove_parametrizations(output, "weight")


def _with_dropped_states(batch: Batch, rate: float) -> Batch:
    states = functional.dropout(torch.from_numpy(batch.states).float(), rate)
    return replace(batch, states=states.numpy())


class _SharedByTags(nn.Module):
    """Makes each tag's output weights a sum of parts, which tags share.

    A hundred sentences may not show `E-ORG` once, but they show many ORGs and many ends. The sum is
    what is saved, so the model is an ordinary one.
    """

    parts_of_tag: Tensor  # [chain * tag, chain * part]: 1 where the tag has the part

    def __init__(self, spec: ModelSpec, size: int) -> None:
        super().__init__()
        tags = spec.tagset.tags
        by_type = [[tag.label == label for tag in tags] for label in ("", *spec.tagset.types)]
        roles = *"OBIES", "BS", "ES", "BIES"
        by_role = [[tag.role in group for tag in tags] for group in roles]
        parts = torch.tensor(by_type + by_role, dtype=torch.float32).T
        self.register_buffer("parts_of_tag", torch.block_diag(*[parts] * spec.chains))
        self.weight = nn.Linear(size, self.parts_of_tag.shape[1]).weight

    def forward(self, own: Tensor) -> Tensor:
        return _OWN_SHARE * own + self.parts_of_tag @ self.weight


def precision_of(folds: Metrics) -> float | None:
    """Return the precision to expect on new text, or None if the folds are too small to tell."""
    entities = folds["support"]
    if entities < _FEWEST_ENTITIES:
        return None
    return (folds["precision"] * entities + 1) / (entities + 2)  # Laplace's rule: never 1.
