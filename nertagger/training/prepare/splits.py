"""Reading and checking the data of a run, before any training."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from nertagger.bundle.tensors import digest
from nertagger.config.models import ModelConfig
from nertagger.config.schema import DataConfig
from nertagger.corpus.checks import check_splits, tokenizer_for
from nertagger.corpus.findings import Findings
from nertagger.corpus.passages import cut, in_units, unreachable
from nertagger.corpus.reading import read_corpus
from nertagger.corpus.sentence import Example, Sentence, types_of
from nertagger.errors import UserError, count
from nertagger.text import splitting
from nertagger.text.tokenizer import Tokenizer
from nertagger.training.prepare import holdout
from nertagger.training.prepare.chains import learnable

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Splits:
    tokenizer: Tokenizer
    train: list[Sentence]
    """In the model's units."""
    dev: list[Example]
    test: list[Example]
    held_out: str = ""
    """What dev is made of, if it was taken from train."""
    scored_types: Mapping[str, Collection[str]] = field(default_factory=dict)
    """For `dev` or `test`, if it was labelled for some types alone."""

    @property
    def dev_entities(self) -> int:
        return sum(len(example.spans) for example in self.dev)

    @property
    def final(self) -> list[Example]:
        """What a finished model is judged on."""
        return self.test or self.dev

    def tokens_in(self, examples: Sequence[Example]) -> int:
        contents = [example.content for example in examples]
        parts = splitting.splits(self.tokenizer, contents, range(len(contents)), "break")
        return sum(len(part.tokens) for part in parts)

    def fingerprints(self) -> dict[str, str]:
        """Checksums of the content, which moving a file or saving it anew leaves unchanged."""
        splits: dict[str, Sequence[Example]] = {
            "train": self.train,
            "dev": self.dev,
            "test": self.test,
        }
        return {name: digest(list(map(_substance, split))) for name, split in splits.items()}


def read_splits(data: DataConfig, model: ModelConfig, tokenizer: Tokenizer | None = None) -> Splits:
    findings = Findings()
    train, dev, test = read_examples(data, model, findings)
    splits = make_splits(
        data, tokenizer or choose_tokenizer(train, model), train, dev, test, findings
    )
    findings.log()
    if not data.dev:
        log.warning(
            f"No data.dev is given, so {count(len(splits.dev), 'sentence')} of train are held out "
            f"as dev, in {splits.held_out}."
        )
    return splits


def read_examples(data: DataConfig, model: ModelConfig, findings: Findings) -> list[list[Example]]:
    """Those of train, dev and test."""
    train, dev, test = (
        read_corpus(
            files or [],
            data,
            findings,
            inputs=model.columns,
            training=files is data.train,
            merge=data.merge_records,
        ).examples
        for files in (data.train, data.dev, data.test)
    )
    if not types_of(train):
        findings.log()
        raise UserError(
            f"{data.train[0]}: holds no entity, so there is nothing to learn. `nertagger check` "
            "shows how it is read."
        )
    return [train, dev, test]


def choose_tokenizer(train: Sequence[Example], model: ModelConfig) -> Tokenizer:
    return tokenizer_for(train, None if model.unit == "auto" else model.unit)


def make_splits(
    data: DataConfig,
    tokenizer: Tokenizer,
    train: list[Example],
    dev: list[Example],
    test: list[Example],
    findings: Findings,
) -> Splits:
    held = ""
    if not dev:
        parts = [part for example in train for part in cut(example, tokenizer)]
        if data.holdout_by == "document":
            (train, dev), held = holdout.by_document(parts, data.holdout)
        else:
            (train, dev), held = holdout.by_sentence(parts, data.holdout), "single sentences"
    sentences = list(in_units(train, tokenizer))
    unreachable(train, tokenizer, findings)
    if data.nested:
        sentences = learnable(sentences, findings)
    others = (list(in_units(split, tokenizer)) for split in (dev, test))
    check_splits([sentences, *others], findings, supplied=bool(data.labelled_types))
    return Splits(tokenizer, sentences, dev, test, held)


def _substance(example: Example) -> tuple[object, ...]:
    more = (example.unknown, example.columns) if isinstance(example, Sentence) else ()
    return example.content, example.spans, *more
