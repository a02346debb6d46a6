"""Reading and checking the data of a run, before any training."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nertagger.bundle.blueprint import Blueprint
from nertagger.bundle.tensors import digest
from nertagger.config.models import ModelConfig
from nertagger.config.schema import DataConfig
from nertagger.corpus.reading import read_corpus
from nertagger.corpus.sentence import Sentence, Span
from nertagger.corpus.tagset import TagSet
from nertagger.corpus.tokenizer import Tokenizer, choose_unit, learn_tokenizer
from nertagger.errors import UserError, count, quote
from nertagger.features.featurizer import Featurizer

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Splits:
    tokenizer: Tokenizer
    train: list[Sentence]
    """In the model's units."""
    dev: list[Sentence]
    test: list[Sentence]

    def fingerprints(self) -> dict[str, str]:
        """Checksums of the content, which moving a file or saving it anew leaves unchanged."""
        splits = {"train": self.train, "dev": self.dev, "test": self.test}
        return {
            name: digest([(s.tokens, s.spans) for s in split]) for name, split in splits.items()
        }

    def blueprint(self, config: ModelConfig) -> Blueprint:
        unit, tokens = self.tokenizer.unit, [sentence.tokens for sentence in self.train]
        featurizer = Featurizer.fit(tokens, config.attributes(unit), config.spells(unit))
        tagset = TagSet(sorted(_types(self.train)), config.scheme)
        return Blueprint(config, self.tokenizer, tagset, featurizer)


def read_splits(data: DataConfig, model: ModelConfig) -> Splits:
    corpora = [
        read_corpus(files or [], data, limited=files is data.train)
        for files in (data.train, data.dev, data.test)
    ]
    train, dev, test = (corpus.examples for corpus in corpora)
    if not _types(train):
        raise UserError(f"{data.train[0]}: holds no entity, so there is nothing to learn.")
    if not dev:
        train, dev = _hold_out(train, data.holdout)
    for name, split in (("dev", dev), ("test", test)):
        if unseen := _types(split) - _types(train):
            log.warning(
                f"Types in {name} but not in train will be scored as missed: "
                + ", ".join(map(quote, sorted(unseen)))
            )
    for corpus in corpora:
        corpus.findings.log()

    unit = choose_unit("".join(s.tokens) for s in train) if model.unit == "auto" else model.unit
    tokenizer = learn_tokenizer([sentence.tokens for sentence in train], unit)
    return Splits(tokenizer, [_in_units(sentence, tokenizer) for sentence in train], dev, test)


def _types(examples: Sequence[Sentence]) -> set[str]:
    return {span.label for example in examples for span in example.spans}


def _hold_out(examples: list[Sentence], share: float) -> tuple[list[Sentence], list[Sentence]]:
    """The same sentences are held out whatever the run's seed, so that runs can be compared."""
    if len(examples) < 2:
        raise UserError("data.train has one sentence, so none can be held out. Give data.dev.")
    size = min(max(1, round(share * len(examples))), len(examples) - 1)
    held = set(np.random.default_rng(0).permutation(len(examples))[:size].tolist())
    log.warning(f"No data.dev is given, so {count(size, 'sentence')} of train are held out as dev.")
    train = [example for number, example in enumerate(examples) if number not in held]
    return train, [examples[number] for number in sorted(held)]


def _in_units(sentence: Sentence, tokenizer: Tokenizer) -> Sentence:
    units, owners, _ = tokenizer.units(sentence.tokens)
    if len(units) == len(sentence.tokens):
        return sentence
    first = np.searchsorted(owners, range(len(sentence.tokens) + 1)).tolist()
    spans = tuple(Span(first[start], first[end], label) for start, end, label in sentence.spans)
    return replace(sentence, tokens=tuple(units), spans=spans)
