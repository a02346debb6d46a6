"""What a model is shown in each epoch."""

from collections.abc import Sequence
from dataclasses import replace
from random import Random

import numpy as np

from nertagger.bundle.spec import ModelSpec
from nertagger.config.schema import Config, TrainingConfig
from nertagger.corpus.example import Example, columns_of
from nertagger.features.attributes import UNKNOWN
from nertagger.features.batch import Batch, ranges
from nertagger.features.featurizer import Featurizer
from nertagger.kernels.arrays import Float64Array, Integers
from nertagger.training.augmentation import Augmenter, lacking_stops, run_on
from nertagger.training.distill.labels import TeacherLabels, sentences_in
from nertagger.training.objective import Objective


class WordDropout:
    """Hides some ids, and rare ones more often, which teaches a model to handle unknown ones."""

    def __init__(self, config: TrainingConfig, featurizer: Featurizer, data: Batch) -> None:
        self._keep_probabilities: list[Float64Array] = []  # [attribute][id]
        for ids, vocabulary in zip(data.attributes, featurizer.vocabularies.values(), strict=True):
            counts = np.bincount(ids, minlength=len(vocabulary)).clip(1)
            keep = (1 - config.word_dropout) * counts / (counts + config.rare_dropout)
            self._keep_probabilities.append(keep)

    def apply(self, data: Batch, random: np.random.Generator) -> Batch:
        attributes = [
            np.where(random.random(len(ids)) < keep[ids], ids, UNKNOWN)
            for ids, keep in zip(data.attributes, self._keep_probabilities, strict=True)
        ]
        return replace(data, attributes=np.stack(attributes))


class EpochData:
    """The gold sentences, augmented anew for each epoch, and the next share of a teacher's."""

    def __init__(
        self,
        config: Config,
        spec: ModelSpec,
        objective: Objective,
        gold: Sequence[Example],
        teacher_labels: TeacherLabels,
    ) -> None:
        training = config.training
        distillation = config.distillation
        self._config = training
        self._featurizer = spec.featurizer
        self._chains = spec.chains
        self._objective = objective
        self._gold = gold
        self.plain = self._encode(gold)
        """The gold sentences without augmentation or dropout, and their targets."""

        self._augments_taught = bool(distillation and distillation.alter)
        self._augmenter = Augmenter(
            gold,
            cases=training.cases,
            names=teacher_labels.names(objective.tagset) if self._augments_taught else (),
            splice=training.splice if spec.tokenizer.unit == "word" else 0,
        )
        self._stopless = lacking_stops(gold) if training.run_on else set()
        self._drops_words = not config.model.counted
        # A cached transformer has seen only the sentences as they are.
        is_cached = spec.featurizer.subwords is not None and not config.model.pretrained.fine_tune
        wants_augmentation = bool(training.swap or training.recase or self._stopless)
        self._augments = wants_augmentation and not config.model.counted and not is_cached

        # The sentences that a teacher has labelled.
        self._taught = teacher_labels.sentences
        self._taught_lengths = np.array(list(map(len, self._taught)), np.int64)
        held_out = len(sentences_in(teacher_labels.held_out))
        learned = np.arange(held_out, len(self._taught))
        self._taught_order = np.random.default_rng(config.seed).permutation(learned)
        share = distillation.per_epoch if distillation else 0
        self._taught_per_epoch = min(round(share * len(gold)), len(learned))
        self.size = len(gold) + self._taught_per_epoch
        """The number of sentences in an epoch."""

        all_data, _ = self._encode(gold, self._taught_order) if self._taught else self.plain
        self._word_dropout = WordDropout(training, spec.featurizer, all_data)

    def epoch(self, number: int, random: np.random.Generator) -> tuple[Batch, Integers]:
        """Return all of that epoch's sentences, and their targets [chain, token]."""
        data, targets = self.plain
        if self._augments or self._taught:
            gold = self._gold
            python_random = None
            if self._augments:
                python_random = Random(random.random())
                gold = self._augmented_gold(python_random)
            positions = np.arange(self._taught_per_epoch) + number * self._taught_per_epoch
            data, targets = self._encode(
                gold,
                taught_ids=self._taught_order.take(positions, mode="wrap"),
                random=python_random if self._augments_taught else None,
            )
        if self._drops_words:
            data = self._word_dropout.apply(data, random)
        return data, targets

    def _augmented_gold(self, random: Random) -> list[Example]:
        config = self._config
        return [
            self._augmenter.altered(sentence, config.swap, config.recase, random)
            for sentence in run_on(self._gold, self._stopless, config.run_on, random)
        ]

    def _encode(
        self,
        gold: Sequence[Example],
        taught_ids: Integers | None = None,
        random: Random | None = None,
    ) -> tuple[Batch, Integers]:
        """Return the gold sentences and those of the teacher's, and their targets [chain, token].

        With `random`, some of the teacher's sentences are put in another letter case.
        """
        sentences: list[Sequence[str]] = [sentence.tokens for sentence in gold]
        targets = self._objective.targets(gold, self._chains)
        if taught_ids is not None and len(taught_ids):
            taught = [self._taught[index] for index in taught_ids]
            if random:
                rate = self._config.recase
                taught = [self._augmenter.recased(tokens, rate, random) for tokens in taught]
            sentences += taught
            targets = np.append(targets, self._taught_targets(taught_ids), axis=1)
        return self._featurizer.encode(sentences, columns_of(gold)), targets

    def _taught_targets(self, taught_ids: Integers) -> Integers:
        """Return [chain, token]: the objective's rows of evidence for those sentences."""
        lengths = self._taught_lengths
        first_rows = self._objective.first_taught + lengths.cumsum() - lengths
        rows = ranges(first_rows[taught_ids], lengths[taught_ids])
        chain_offsets = lengths.sum() * np.arange(self._chains)[:, None]
        return chain_offsets + rows
