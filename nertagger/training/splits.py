"""Reading and checking the data of a run, before any training."""

import logging
from collections import Counter
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nertagger.bundle.storage import digest
from nertagger.config.models import ModelConfig
from nertagger.config.schema import DataConfig
from nertagger.corpus.checks import check_splits
from nertagger.corpus.data import Data, read_data
from nertagger.corpus.example import Example, documents_of, type_counts, types_of
from nertagger.corpus.findings import Findings, Kind, Severity
from nertagger.corpus.passages import cut, in_units, tokenizer_for, unreachable
from nertagger.errors import UserError, count, quote
from nertagger.text import splitting
from nertagger.text.spacing import dedup_key, written
from nertagger.text.spans import Span, is_flat, layers, without_crossing
from nertagger.text.tokenizer import Tokenizer

log = logging.getLogger(__name__)

Sides = tuple[list[Example], list[Example]]

# Without documents, train is cut into this many runs of neighbours, which often share their names.
_RUNS = 100

# A chain for fewer of the entities would cost more time than it could ever gain in F1.
_LEAST_SHARE = 0.002

FEWEST_TO_HOLD_OUT = 400
"""With a teacher's text or weak labels, fewer sentences of train are all learned."""
_MOST_WEAK_DEV = 300
# Chance does not explain that a type is absent where so many mentions are to be expected.
_MANY = 10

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
    weak: Data | None = None
    text: Sequence[str] = ()
    """Unlabelled, for a teacher."""


NOTHING_IN_MEMORY = InMemory()


@dataclass(frozen=True)
class DataSplits:
    tokenizer: Tokenizer
    train: list[Example]
    """In the model's units. It ends with the `weak` sentences, corrected or not yet."""
    dev: list[Example]
    """Empty if nothing is held out."""
    test: list[Example]
    held_out: str = ""
    """What dev is made of, if it was taken from train."""
    scored_types: Mapping[str, Collection[str]] = field(default_factory=dict)
    """For `dev` or `test`, if it was labelled for some types alone."""
    text: Sequence[str] = ()
    """Unlabelled text for a teacher, beside that of the config's files."""
    weak: Sequence[Example] = ()
    """The sentences of `data.weak` that are learned, with the labels that they came with."""
    is_dev_weak: bool = False
    """Whether dev is held out of `data.weak`, so that its scores are only agreement."""

    @property
    def checked(self) -> list[Example]:
        """The sentences of train whose labels are taken to be right."""
        return self.train[: len(self.train) - len(self.weak)]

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
            **({"weak": self.weak} if self.weak else {}),
            "train": self.checked,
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
    train, weak, dev, test = read_examples(data, model, findings, in_memory)
    tokenizer = tokenizer or choose_tokenizer([*train, *weak], model)
    if weak:
        splits = _weak_splits(data, tokenizer, train, weak, dev, test, findings)
    else:
        if _are_fewer(train, tokenizer, whole_below):
            data = data.model_copy(update={"holdout": 0})
        splits = make_splits(data, tokenizer, train, dev, test, findings)
    findings.log()
    if splits.is_dev_weak:
        log.info(f"{count(len(splits.dev), 'weak sentence')} are held out to watch the training.")
    elif splits.held_out:
        log.warning(
            f"No dev data is given, so part of train is held out as dev: "
            f"{count(len(splits.dev), 'sentence')}, in {splits.held_out}."
        )
    return replace(splits, text=in_memory.text)


def _are_fewer(examples: Sequence[Example], tokenizer: Tokenizer, sentences: int) -> bool:
    return len(list(islice(in_units(examples, tokenizer), sentences))) < sentences


def read_examples(
    data: DataConfig,
    model: ModelConfig,
    findings: Findings,
    in_memory: InMemory = NOTHING_IN_MEMORY,
) -> tuple[list[Example], list[Example], list[Example], list[Example]]:
    """Return those of train, weak, dev and test."""

    def read(name: str, files: list[Path] | None, given: Data | None = None) -> list[Example]:
        if not files and given is None:
            return []
        corpus = read_data(
            (files or []) if given is None else given,
            data,
            findings,
            name=name,
            inputs=model.columns,
            training=name in ("train", "weak"),
            merge=data.merge_records,
        )
        if name == ("weak" if data.weak else "train") and not types_of(corpus.examples):
            findings.log()
            raise UserError(
                f"{files[0] if files and given is None else name}: holds no entity, so there is "
                "nothing to learn. `check` shows how it is read."
            )
        return corpus.examples

    return (
        read("train", data.train, in_memory.train),
        read("weak", data.weak, in_memory.weak),
        read("dev", data.dev, in_memory.dev),
        read("test", data.test),
    )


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
        (train, dev), held = _held_out(_cut(train, tokenizer), data)
    sentences = list(in_units(train, tokenizer))
    if not dev and len(sentences) < 2:
        raise UserError(_ONE_SENTENCE)
    unreachable(train, tokenizer, findings)
    if data.nested:
        sentences = learnable(sentences, findings)
    others = (list(in_units(split, tokenizer)) for split in (dev, test))
    check_splits([sentences, *others], findings, supplied=bool(data.labelled_types))
    return DataSplits(tokenizer, sentences, dev, test, held)


def _cut(examples: Sequence[Example], tokenizer: Tokenizer) -> list[Example]:
    return [part for example in examples for part in cut(example, tokenizer)]


def _held_out(sentences: list[Example], data: DataConfig) -> tuple[Sides, str]:
    if data.holdout_by == "document":
        return by_document(sentences, data.holdout)
    return by_sentence(sentences, data.holdout), "single sentences"


def _weak_splits(
    data: DataConfig,
    tokenizer: Tokenizer,
    checked: list[Example],
    weak: list[Example],
    dev: list[Example],
    test: list[Example],
    findings: Findings,
) -> DataSplits:
    """Without dev, checked sentences are held out if there are many, and else weak ones."""
    known = {dedup_key(part.content) for part in _cut([*checked, *dev, *test], tokenizer)}
    sentences = _cut(weak, tokenizer)
    weak = [sentence for sentence in sentences if dedup_key(sentence.content) not in known]
    if len(weak) < len(sentences):
        repeats = count(len(sentences) - len(weak), "weak sentence")
        log.info(f"Left out {repeats} that train, dev or test has too.")
    weak = _without_foreign_types(weak, _cut(checked, tokenizer))
    if len({sentence.content for sentence in weak}) < 3 or not types_of(weak):
        raise UserError(
            "data.weak has no entity, or under three sentences, beside what train, dev and test "
            "have. Give more, or remove data.weak."
        )

    held = ""
    is_dev_weak = not dev and _are_fewer(checked, tokenizer, FEWEST_TO_HOLD_OUT)
    if is_dev_weak:
        weak, dev = by_sentence(weak, min(data.holdout, _MOST_WEAK_DEV / len(weak)))
    elif not dev:
        (checked, dev), held = _held_out(_cut(checked, tokenizer), data)
    whole = data.model_copy(update={"holdout": 0})
    gold_dev = [] if is_dev_weak else dev  # The checks' advice on dev is about its scores.
    splits = make_splits(whole, tokenizer, [*checked, *weak], gold_dev, test, findings)
    weak = splits.train[len(list(in_units(checked, tokenizer))) :]
    return replace(splits, dev=dev, held_out=held, weak=weak, is_dev_weak=is_dev_weak)


def _without_foreign_types(weak: list[Example], checked: Sequence[Example]) -> list[Example]:
    """Return the weak sentences without the types that checked ones would have, if they were right.

    Where such an entity stood, the label is not known.
    """
    counts = type_counts(weak)
    checked_types = types_of(checked).union(*(sentence.unknown_types for sentence in checked))
    if counts and checked_types and checked_types.isdisjoint(counts):
        raise UserError(
            f"data.weak has the types {quote(sorted(counts))}, but data.train has "
            f"{quote(sorted(checked_types))}. Give a type the same name in both."
        )
    share = min(len(checked) / max(len(weak), 1), 1)
    foreign = {label for label in counts if share * counts[label] >= _MANY} - checked_types
    if not foreign:
        return weak
    log.warning(
        f"The types {quote(sorted(foreign))} are common in data.weak, but data.train has none, so "
        "they are not learned. To keep one, label it in data.train too, under the same name."
    )

    def without(sentence: Example) -> Example:
        kept = tuple(span for span in sentence.spans if span.label not in foreign)
        unknown = [(index, index + 1) for index in sentence.unknown]
        return sentence.replace(spans=kept).with_unknown([*unknown, *sentence.spans])

    return list(map(without, weak))


def _substance(example: Example) -> tuple[object, ...]:
    more = (example.unknown, example.columns) if example.is_tokenized or example.unknown else ()
    return example.content, example.spans, *more, *example.unknown_types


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
