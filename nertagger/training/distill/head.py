"""A teacher's head: the BiLSTM-CRF over an encoder that no longer changes.

The encoder reads each sentence once, and a head then trains in seconds. That pays for two things.

Self-training (Xie et al. 2020, Noisy Student): a head labels some text, and a new head learns those
labels from states of which most are dropped. To agree, it has to use all the cues that go with the
few that train has shown. It sees each sentence alone and in its passage, and so learns to use both.

Cross-validation: where nothing is held out, a head for each fold of train says how good it is.
"""

import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from random import Random

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import parametrize

from nertagger.bundle.spec import ModelSpec
from nertagger.bundle.storage import Arrays
from nertagger.config.models import Unit
from nertagger.corpus.example import Example
from nertagger.crf.functional import kernel_for
from nertagger.evaluation.metrics import Metrics, count_errors, score
from nertagger.features.batch import Batch, Dataset, shuffled_batches
from nertagger.kernels.arrays import Integers
from nertagger.model.accelerated import accelerate
from nertagger.model.bilstm_crf import BiLSTMEmitter
from nertagger.model.building import weights_of
from nertagger.model.transformer import transformer_of
from nertagger.text.spans import Span
from nertagger.training.augmentation import CASES, Augmenter
from nertagger.training.distill.labels import (
    Passage,
    StandInDev,
    TeacherLabels,
    as_examples,
    joined,
    sentences_in,
    spans_on,
)
from nertagger.training.distill.recipe import BATCH_SIZE, FOLDS, augmented_copies
from nertagger.training.finishing import tune
from nertagger.training.job import Job
from nertagger.training.objective import Objective
from nertagger.training.optimizer import Adam, schedule

log = logging.getLogger(__name__)

# The share of the encoder's states that is dropped, beside the model's own dropout.
_NOISE, _SELF_TRAINING_NOISE = 0.25, 0.5
_SWAP, _SPLICE, _RECASE = 0.4, 0.3, 0.1
# How much of a tag's output weights is its own, beside what it shares with other tags.
_OWN_SHARE = 0.3
_SENTENCES_A_CALL = 256
_FEWEST_ENTITIES = 20


def train_head(
    job: Job, taught: TeacherLabels, self_training: int, device: torch.device
) -> tuple[ModelSpec, Arrays, Metrics | None]:
    """Return the finished teacher and, if there is no dev, its scores by cross-validation.

    The job's weights hold the encoder. `self_training` counts the tokens of the text to learn from.
    """
    head = _Head(job, _sample(taught.text, self_training), device)
    folds = None if job.splits.dev else head.cross_validate()
    log.info("Training the teacher's head.")
    head.learn(np.append(head.gold_ids, head.copy_ids), rounds=2)
    job = replace(job, spec=head.spec)
    if folds:
        paths = head.predict(head.encoded([(s,) for s in sentences_in(taught.held_out)]))
        examples = as_examples(taught.held_out, paths, job.spec.tagset, job.spec.tokenizer)
        job = replace(job, stand_in=StandInDev(examples, precision_of(folds)))
    spec = tune(job, head.model)
    return spec, weights_of(head.model), folds


def precision_of(folds: Metrics) -> float | None:
    """Return the precision to expect on new text, or None if the folds are too small to tell."""
    entities = folds["support"]
    if entities < _FEWEST_ENTITIES:
        return None
    return (folds["precision"] * entities + 1) / (entities + 2)  # Laplace's rule: never 1.


class _Head:
    """The teacher, and its sentences with the encoder's states.

    Those are train, copies of train, the text a sentence at a time, and the text in its passages.
    """

    def __init__(self, job: Job, text: Sequence[Passage], device: torch.device) -> None:
        config = job.config
        self._config = config
        self._gold = job.splits.train
        frozen = job.spec.config.model_copy(update={"fine_tune": False, "tuned_layers": None})
        self.spec = replace(job.spec, config=frozen)
        torch.manual_seed(config.seed)
        encoder = {name: weight for name, weight in job.weights.items() if ".encoder." in name}
        blank = replace(job, spec=self.spec, weights=encoder, resumed=False)
        self.model = accelerate(blank.initial_model(), device).eval()
        self._trained = [weight for weight in self.model.parameters() if weight.requires_grad]
        self._initial = [weight.detach().clone() for weight in self._trained]
        self._objective = Objective(config, self.spec.tagset, self._gold, None, device)
        self._random = np.random.default_rng(config.seed)

        copies = _augmented(self._gold, self.spec.tokenizer.unit, config.seed)
        labelled = [*self._gold, *copies]
        sentences = sentences_in(text)
        alone = [(tokens,) for tokens in [*(example.tokens for example in labelled), *sentences]]
        self._data = self.encoded([*alone, *text])
        ids = np.arange(len(self._data.whole.lengths))
        cuts = np.cumsum([len(self._gold), len(copies), len(sentences)])
        self.gold_ids, self.copy_ids, self._alone_ids, self._in_context_ids = np.split(ids, cuts)
        self._gold_targets = self._objective.targets(labelled, self.spec.chains)

    def encoded(self, passages: Sequence[Passage]) -> Dataset:
        """Return the passages' sentences, with the states that each has in its passage."""
        featurizer = self.spec.featurizer
        transformer = transformer_of(self.model)
        assert transformer is not None
        whole = featurizer.encode(list(map(joined, passages)))
        transformer.fill_cache(whole, self._config.cache)
        states = transformer.states(whole).numpy(force=True)
        return Dataset(replace(featurizer.encode(sentences_in(passages)), states=states))

    def learn(self, labelled_ids: Integers, rounds: int) -> None:
        """Train a head on those sentences, and then a new one for each round of self-training."""
        steps = self._config.training.epochs or 1
        steps *= math.ceil(len(self._gold) / BATCH_SIZE)
        self._fit(labelled_ids, self._gold_targets, steps, _NOISE)
        if not len(self._alone_ids):
            return
        all_ids = np.concatenate([labelled_ids, self._alone_ids, self._in_context_ids])
        steps = max(steps, len(all_ids) // BATCH_SIZE)
        # The first head has seen no passage, and may be misled by one.
        for text_ids in [self._alone_ids, *[self._in_context_ids] * (rounds - 1)]:
            paths = self.predict(self._data, text_ids)
            targets = np.hstack([self._gold_targets, paths, paths])
            self._fit(all_ids, targets, steps, _SELF_TRAINING_NOISE)

    def cross_validate(self) -> Metrics:
        """Return the scores on train of heads that have each not seen a fold of it."""
        tagset = self.spec.tagset
        # Neighbours share their names, so they share a fold. Copies would bring it into the others.
        folds = np.array_split(self.gold_ids, min(FOLDS, len(self.gold_ids)))
        predicted: list[list[Span]] = []
        ill_formed = 0
        for number, fold in enumerate(folds, 1):
            log.info(f"Cross-validating the teacher's head: fold {number} of {len(folds)}.")
            self.learn(np.setdiff1d(self.gold_ids, fold), rounds=1)
            paths = self.predict(self._data, fold)
            lengths = self._data.whole.lengths[fold]
            predicted += (
                spans_on(part, tagset) for part in np.hsplit(paths, lengths.cumsum()[:-1])
            )
            for path in paths:
                firsts, lasts = tagset.entities(path, lengths)
                ill_formed += int(tagset.ill_formed(path[firsts], path[lasts]).sum())
        gold = [example.spans for example in self._gold]
        errors = count_errors(gold, predicted)
        more = {"errors": errors, "ill_formed": ill_formed, "folds": len(folds)}
        return score(gold, predicted) | more

    @torch.no_grad()
    def predict(self, data: Dataset, ids: Integers | None = None) -> Integers:
        """Return the best tags [chain, token] of those sentences, or of all."""
        ids = np.arange(len(data.whole.lengths)) if ids is None else ids
        paths = []
        for part in np.array_split(ids, math.ceil(len(ids) / _SENTENCES_A_CALL)):
            tags = kernel_for(self.model(data.batch(part)[0])).viterbi()
            paths.append(tags.numpy(force=True).reshape(self.spec.chains, -1))
        return np.hstack(paths).astype(np.int64)

    def _fit(self, ids: Integers, targets: Integers, steps: int, noise: float) -> None:
        """Train a new head on those sentences. `targets` are [chain, token of the data]."""
        for weight, initial in zip(self._trained, self._initial, strict=True):
            weight.detach().copy_(initial)
        assert isinstance(self.model.emitter, BiLSTMEmitter)
        output = self.model.emitter.output
        shared = _SharedByTags(self.spec, output.in_features).to(output.weight.device)
        parametrize.register_parametrization(output, "weight", shared)
        optimizer = Adam(self.model, self._config.training, sparse=False)
        self.model.train()
        for step, sentence_ids in enumerate(islice(self._batches(ids), steps)):
            batch, token_ids = self._data.batch(sentence_ids)
            potentials = self.model(self._with_dropout(batch, noise))
            loss = self._objective.loss(potentials, targets[:, token_ids].ravel())
            (loss / BATCH_SIZE).backward()
            optimizer.step(step, schedule(self._config.training.warmup, step, steps))
        self.model.eval()
        parametrize.remove_parametrizations(output, "weight")

    def _batches(self, ids: Integers) -> Iterator[Integers]:
        lengths = self._data.whole.lengths[ids]
        while True:
            yield from (ids[part] for part in shuffled_batches(lengths, BATCH_SIZE, self._random))

    @staticmethod
    def _with_dropout(batch: Batch, rate: float) -> Batch:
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


def _augmented(gold: Sequence[Example], unit: Unit, seed: int) -> list[Example]:
    """Return copies of a small train set, with names swapped and in other letter cases."""
    augmenter = Augmenter(gold, list(CASES), splice=_SPLICE if unit == "word" else 0)
    random = Random(seed)
    copies = range(augmented_copies(len(gold)))
    return [augmenter.altered(example, _SWAP, _RECASE, random) for _ in copies for example in gold]


def _sample(passages: Sequence[Passage], tokens: int) -> Sequence[Passage]:
    """Return evenly spaced passages with about so many tokens."""
    total = sum(map(len, sentences_in(passages)))
    size = min(round(len(passages) * tokens / max(total, 1)), len(passages))
    return [passages[number * len(passages) // size] for number in range(size)]
