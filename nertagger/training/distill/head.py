"""A teacher's head: the BiLSTM-CRF over an encoder that no longer changes.

The encoder reads each sentence once, and a head then trains in seconds. That pays for two things.

Self-training (Xie et al. 2020, Noisy Student): a head labels some text, and a new head learns those
labels from states of which most are dropped. To agree, it has to use all the cues that go with the
few that train has shown. It sees each sentence alone and in its passage, and so learns to use both.

Cross-validation: where nothing is held out, a head for each fold of train says how good it is.
"""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from nertagger.bundle.spec import ModelSpec
from nertagger.bundle.storage import Arrays
from nertagger.evaluation.metrics import Metrics, count_errors, scorable, score
from nertagger.kernels.arrays import Integers
from nertagger.model.building import weights_of
from nertagger.text.spans import Span
from nertagger.training.distill.labels import (
    Passage,
    StandInDev,
    TeacherLabels,
    as_examples,
    sentences_in,
    spans_by_sentence,
)
from nertagger.training.distill.recipe import BATCH_SIZE, FOLDS, augmented
from nertagger.training.finishing import tune
from nertagger.training.job import Job
from nertagger.training.learner import Learner, precision_of

log = logging.getLogger(__name__)

# The share of the encoder's states that is dropped, beside the model's own dropout.
_NOISE, _SELF_TRAINING_NOISE = 0.25, 0.5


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


class _Head(Learner):
    """The teacher, and its sentences with the encoder's states.

    Those are train, copies of train, the text a sentence at a time, and the text in its passages.
    """

    def __init__(self, job: Job, text: Sequence[Passage], device: torch.device) -> None:
        config = job.config
        self._gold = job.splits.train
        frozen = job.spec.config.model_copy(update={"fine_tune": False, "tuned_layers": None})
        spec = replace(job.spec, config=frozen)
        encoder = {name: weight for name, weight in job.weights.items() if ".encoder." in name}
        super().__init__(replace(job, spec=spec, weights=encoder, resumed=False), device)

        copies = augmented(self._gold, self.spec.tokenizer.unit, config.seed)
        labelled = [*self._gold, *copies]
        sentences = sentences_in(text)
        alone = [(tokens,) for tokens in [*(example.tokens for example in labelled), *sentences]]
        self._data = self.encoded([*alone, *text])
        ids = np.arange(len(self._data.whole.lengths))
        cuts = np.cumsum([len(self._gold), len(copies), len(sentences)])
        self.gold_ids, self.copy_ids, self._alone_ids, self._in_context_ids = np.split(ids, cuts)
        self._gold_targets = self.objective.targets(labelled, self.spec.chains)

    def learn(self, labelled_ids: Integers, rounds: int) -> None:
        """Train a head on those sentences, and then a new one for each round of self-training."""
        steps = self._config.training.epochs or 1
        steps *= math.ceil(len(self._gold) / BATCH_SIZE)
        self.fit(self._data, labelled_ids, self._gold_targets, steps, _NOISE)
        if not len(self._alone_ids):
            return
        all_ids = np.concatenate([labelled_ids, self._alone_ids, self._in_context_ids])
        steps = max(steps, len(all_ids) // BATCH_SIZE)
        # The first head has seen no passage, and may be misled by one.
        for text_ids in [self._alone_ids, *[self._in_context_ids] * (rounds - 1)]:
            paths = self.predict(self._data, text_ids)
            targets = np.hstack([self._gold_targets, paths, paths])
            self.fit(self._data, all_ids, targets, steps, _SELF_TRAINING_NOISE)

    def cross_validate(self) -> Metrics:
        """Return the scores on train of heads that have each not seen a fold of it."""
        tagset = self.spec.tagset
        # Neighbours share their names, so they share a fold. Copies would bring it into the others.
        folds = np.array_split(self.gold_ids, min(FOLDS, len(self.gold_ids)))
        predicted: list[tuple[Span, ...]] = []
        ill_formed = 0
        for number, fold in enumerate(folds, 1):
            log.info(f"Cross-validating the teacher's head: fold {number} of {len(folds)}.")
            self.learn(np.setdiff1d(self.gold_ids, fold), rounds=1)
            paths = self.predict(self._data, fold)
            lengths = self._data.whole.lengths[fold]
            predicted += spans_by_sentence(paths, lengths, tagset)
            for path in paths:
                firsts, lasts = tagset.entities(path, lengths)
                ill_formed += int(tagset.ill_formed(path[firsts], path[lasts]).sum())
        gold = [example.spans for example in self._gold]
        scored = list(map(scorable, predicted, self._gold))
        errors = count_errors(gold, scored)
        more = {"errors": errors, "ill_formed": ill_formed, "folds": len(folds)}
        return score(gold, scored) | more


def _sample(passages: Sequence[Passage], tokens: int) -> Sequence[Passage]:
    """Return evenly spaced passages with about so many tokens."""
    total = sum(map(len, sentences_in(passages)))
    size = min(round(len(passages) * tokens / max(total, 1)), len(passages))
    return [passages[number * len(passages) // size] for number in range(size)]
