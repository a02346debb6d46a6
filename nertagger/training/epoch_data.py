"""What a model is shown in each epoch."""

from collections.abc import Sequence
from dataclasses import replace
from random import Random

import numpy as np

from nertagger.bundle.spec import ModelSpec
from nertagger.config.schema import Config
from nertagger.corpus.example import Example, columns_of
from nertagger.features.attributes import UNKNOWN
from nertagger.features.batch import Batch, ranges
from nertagger.kernels.arrays import Integers
from nertagger.training.augmentation import Augmenter, lacking_stops, run_on
from nertagger.training.distill.labels import TeacherLabels
from nertagger.training.objective import Objective


class EpochData:
    """The gold sentences, altered anew each time, and the next of a teacher's in turn."""

    def __init__(
        self,
        config: Config,
        spec: ModelSpec,
        objective: Objective,
        gold: Sequence[Example],
        taught: TeacherLabels,
    ) -> None:
        featurizer, self._chains = spec.featurizer, spec.chains
        self._featurizer, self._objective, self._gold = featurizer, objective, gold
        self._config = config.training
        self._alters_taught = bool(config.distillation and config.distillation.alter)
        names = taught.names(objective.tagset) if self._alters_taught else ()
        splice = config.training.splice if spec.tokenizer.unit == "word" else 0
        self._augmenter = Augmenter(gold, config.training.cases, names, splice)
        self.plain = self._encode(gold)
        # A cached transformer has seen only the sentences as they are.
        cached = featurizer.subwords is not None and not config.model.pretrained.fine_tune
        self._hides = not config.model.counted
        self._stopless = lacking_stops(gold) if self._config.run_on else set()
        alters = self._config.swap or self._config.recase or self._stopless
        self._alters = self._hides and not cached and bool(alters)

        self._taught = taught.sentences
        self._lengths = np.array(list(map(len, self._taught)), np.int64)
        self._order = np.random.default_rng(config.seed).permutation(len(self._taught))
        share = config.distillation.per_epoch if config.distillation else 0
        self._taught_each_epoch = min(round(share * len(gold)), len(self._taught))
        self.size = len(gold) + self._taught_each_epoch

        # Hiding values now and then teaches the model what to do with unknown ones.
        rare, self._kept = self._config.rare_dropout, []
        seen = self._encode(gold, self._order)[0] if self._taught else self.plain[0]
        for row, vocabulary in zip(seen.attributes, featurizer.vocabularies.values(), strict=True):
            counts = np.bincount(row, minlength=len(vocabulary)).clip(1)
            self._kept.append((1 - self._config.word_dropout) * counts / (counts + rare))

    def epoch(self, number: int, random: np.random.Generator) -> tuple[Batch, Integers]:
        """All of that epoch's sentences, and their tokens' targets [chain, token]."""
        data, targets = self.plain
        if self._alters or self._taught:
            gold, turns, dice = self._gold, np.arange(self._taught_each_epoch), None
            if self._alters:
                rates, dice = (self._config.swap, self._config.recase), Random(random.random())
                gold = run_on(gold, self._stopless, self._config.run_on, dice)
                gold = [self._augmenter.altered(sentence, *rates, dice) for sentence in gold]
            taught = self._order.take(turns + number * len(turns), mode="wrap")
            data, targets = self._encode(gold, taught, dice if self._alters_taught else None)
        if self._hides:
            rows = zip(data.attributes, self._kept, strict=True)
            hidden = [
                np.where(random.random(len(row)) < kept[row], row, UNKNOWN) for row, kept in rows
            ]
            data = replace(data, attributes=np.stack(hidden))
        return data, targets

    def _encode(
        self, gold: Sequence[Example], taught: Integers | None = None, dice: Random | None = None
    ) -> tuple[Batch, Integers]:
        sentences: list[Sequence[str]] = [sentence.tokens for sentence in gold]
        targets = self._objective.targets(gold, self._chains)
        if taught is not None and len(taught):
            own = [self._taught[number] for number in taught]
            if dice:
                own = [self._augmenter.recased(s, self._config.recase, dice) for s in own]
            sentences += own
            firsts = self._objective.first_taught + self._lengths.cumsum() - self._lengths
            rows = ranges(firsts[taught], self._lengths[taught])
            chains = self._lengths.sum() * np.arange(self._chains)[:, None]
            targets = np.append(targets, chains + rows, 1)
        return self._featurizer.encode(sentences, columns_of(gold)), targets
