"""Reading and checking the data of a run, before any training."""

import logging
from collections import Counter
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from nertagger.bundle.storage import digest
from nertagger.config.models import ModelConfig
from nertagger.config.schema import DataConfig
from nertagger.corpus.checks import check_splits
from nertagger.corpus.data import Data, read_data
from nertagger.corpus.example import Example, documents_of, types_of
from nertagger.corpus.findings import Findings, Kind, Severity
from nertagger.corpus.passages import cut, in_units, tokenizer_for, unreachable
from nertagger.errors import UserError, count, quote
from nertagger.text import splitting
from nertagger.text.spacing import written
from nertagger.text.spans import Span, is_flat, layers, without_crossing
from nertagger.text.tokenizer import Tokenizer

log = logging.getLogger(__name__)

Sides = tuple[list[Example], list[Example]]

# Without documents, train is cut into this many runs of neighbours, which often share their names.
_RUNS = 100

# A chain for fewer of the entities would cost more time than it could ever gain in F1.
_LEAST_SHARE = 0.002

_ONE_SENTENCE = "data.train has one sentence, so none can be held out. Give data.dev."

CROSSING = Kind(
    "crossing",
    Severity.WARNING,
    "Spans of train that cross another",
    "The one that starts first is learned. Scores count both.",
)
TOO_DEEP = Kind(
    "too-deep",
    Severity.NOTE,
    f"Spans of train at a depth that has under {_LEAST_SHARE:.1%} of them",
    "They are not learned. Scores count them.",
)


class InMemory(NamedTuple):
    """Data that takes the place of a config's files."""

    train: Data | None = None
    dev: Data | None = None
    text: Sequence[str] = ()
    """Unlabelled, for a teacher."""


NOTHING_IN_MEMORY = InMemory()


@dataclass(frozen=True)
class DataSplits:
    tokenizer: Tokenizer
    train: list[Example]
    """In the model's units."""
    dev: list[Example]
    """Empty if nothing is held out."""
    test: list[Example]
    held_out: str = ""
    """What dev is made of, if it was taken from train."""
    scored_types: Mapping[str, Collection[str]] = field(default_factory=dict)
    """For `dev` or `test`, if it was labelled for some types alone."""
    text: Sequence[str] = ()
    """Unlabelled text for a teacher, beside that of the config's files."""

    @property
    def final(self) -> list[Example]:
        """What a finished model is judged on."""
        return self.test or self.dev

    def tokens_in(self, examples: Sequence[Example]) -> int:
        contents = [example.content for example in examples]
        parts = splitting.Splitter(self.tokenizer).tokenize_batches(contents)
        return sum(len(part.form_ids) for part in parts)

    def fingerprints(self) -> dict[str, str]:
        """Checksums of the content, which moving a file or saving it anew leaves unchanged."""
        splits: dict[str, Sequence[Example]] = {
            "train": self.train,
            "dev": self.dev,
            "test": self.test,
        }
        return {name: digest(list(map(_substance, split))) for name, split in splits.items()}


def read_splits(
    data: DataConfig,
    model: ModelConfig,
    tokenizer: Tokenizer | None = None,
    in_memory: InMemory = NOTHING_IN_MEMORY,
    whole_below: int = 0,
) -> DataSplits:
    """Read and check the data. Nothing is held out of fewer sentences than `whole_below`."""
    findings = Findings()
    train, dev, test = read_examples(data, model, findings, in_memory)
    tokenizer = tokenizer or choose_tokenizer(train, model)
    sentences = islice(in_units(train, tokenizer), whole_below)
    if len(list(sentences)) < whole_below:
        data = data.model_copy(update={"holdout": 0})
    splits = make_splits(data, tokenizer, train, dev, test, findings)
    findings.log()
    if splits.held_out:
        log.warning(
            f"No dev data is given, so part of train is held out as dev: "
            f"{count(len(splits.dev), 'sentence')}, in {splits.held_out}."
        )
    return replace(splits, text=in_memory.text)


def read_examples(
    data: DataConfig,
    model: ModelConfig,
    findings: Findings,
    in_memory: InMemory = NOTHING_IN_MEMORY,
) -> tuple[list[Example], list[Example], list[Example]]:
    """Return those of train, dev and test."""

    def read(name: str, given: Data | None) -> list[Example]:
        if given is None:
            return []
        corpus = read_data(
            given,
            data,
            findings,
            name=name,
            inputs=model.columns,
            training=name == "train",
            merge=data.merge_records,
        )
        return corpus.examples

    train = read("train", data.train if in_memory.train is None else in_memory.train)
    if not types_of(train):
        findings.log()
        raise UserError(
            f"{data.train[0] if in_memory.train is None else 'train'}: holds no entity, so there "
            "is nothing to learn. `check` shows how it is read."
        )
    dev = read("dev", data.dev if in_memory.dev is None else in_memory.dev)
    return train, dev, read("test", data.test)


def choose_tokenizer(train: Sequence[Example], model: ModelConfig) -> Tokenizer:
    return tokenizer_for(train, None if model.unit == "auto" else model.unit)


def make_splits(
    data: DataConfig,
    tokenizer: Tokenizer,
    train: list[Example],
    dev: list[Example],
    test: list[Example],
    findings: Findings,
) -> DataSplits:
    held = ""
    if not dev and data.holdout:
        parts = [part for example in train for part in cut(example, tokenizer)]
        if data.holdout_by == "document":
            (train, dev), held = by_document(parts, data.holdout)
        else:
            (train, dev), held = by_sentence(parts, data.holdout), "single sentences"
    sentences = list(in_units(train, tokenizer))
    if not dev and len(sentences) < 2:
        raise UserError(_ONE_SENTENCE)
    unreachable(train, tokenizer, findings)
    if data.nested:
        sentences = learnable(sentences, findings)
    others = (list(in_units(split, tokenizer)) for split in (dev, test))
    check_splits([sentences, *others], findings, supplied=bool(data.labelled_types))
    return DataSplits(tokenizer, sentences, dev, test, held)


def _substance(example: Example) -> tuple[object, ...]:
    more = (example.unknown, example.columns) if example.is_tokenized or example.unknown else ()
    return example.content, example.spans, *more


def by_document(sentences: list[Example], share: float) -> tuple[Sides, str]:
    """Train and dev, and what dev is made of. Dev leaves out the sentences that train has too."""
    for keys, what in groupings(sentences):
        held, pairs = _chosen(keys, share), list(zip(sentences, keys, strict=True))
        train = [sentence for sentence, key in pairs if key not in held]
        seen = {sentence.content for sentence in train}
        dev = [sentence for sentence, key in pairs if key in held and sentence.content not in seen]
        if any(sentence.spans for sentence in dev) and any(sentence.spans for sentence in train):
            return (train, dev), what
    return by_sentence(sentences, share), "single sentences"


def groupings(sentences: Sequence[Example]) -> Iterator[tuple[Sequence[Hashable], str]]:
    """Keys that keep related sentences together, the best way first, each with its name."""
    documents = documents_of(sentences)
    if not all(isinstance(key, int) for key in documents):
        yield documents, "whole documents"
    yield [n * _RUNS // len(sentences) for n in range(len(sentences))], "runs of neighbours"


def by_sentence(sentences: list[Example], share: float) -> Sides:
    """Each sentence is held out with all its repeats."""
    distinct = list(dict.fromkeys(example.content for example in sentences))
    if len(distinct) < 2:
        raise UserError(_ONE_SENTENCE)
    size = min(max(1, round(share * len(distinct))), len(distinct) - 1)
    held = {distinct[n] for n in np.random.default_rng(0).permutation(len(distinct))[:size]}
    train = [example for example in sentences if example.content not in held]
    return train, [example for example in sentences if example.content in held]


def _chosen(keys: Sequence[Hashable], share: float) -> set[Hashable]:
    """Groups that make up about that share. If each is too large, the smallest, up to a half."""
    sizes, wanted = list(Counter(keys).items()), share * len(keys)
    held, total = set(), 0
    for number in np.random.default_rng(0).permutation(len(sizes)):
        key, size = sizes[number]
        if abs(total + size - wanted) < abs(total - wanted):
            held.add(key)
            total += size
    key, size = min(sizes, key=lambda pair: pair[1])
    return held or ({key} if size <= len(keys) / 2 else set())


def chains_for(sentences: Sequence[Example]) -> int:
    """One for each depth that is worth it, and at least two."""
    sizes = Counter[int]()
    for sentence in sentences:
        sizes.update(dict(enumerate(map(len, layers(without_crossing(sentence.spans))), 1)))
    return max([2, *(depth for depth in sizes if sizes[depth] >= _LEAST_SHARE * sizes.total())])


def learnable(sentences: Sequence[Example], findings: Findings) -> list[Example]:
    """Without the spans that cross another, or that lie deeper than the last chain."""
    chains = chains_for(sentences)
    return [s if is_flat(s.spans) else _learnable(s, chains, findings) for s in sentences]


def _learnable(sentence: Example, chains: int, findings: Findings) -> Example:
    nested = without_crossing(sentence.spans)
    deep: set[Span] = set().union(*layers(nested)[chains:])
    for kind, spans in ((CROSSING, {*sentence.spans} - {*nested}), (TOO_DEEP, deep)):
        for start, end, label in sorted(spans):
            phrase = quote(written(sentence.tokens[start:end]))
            findings.add(kind, sentence.location, f"{phrase} as {quote(label)}")
    return sentence.replace(spans=tuple(span for span in nested if span not in deep))
