"""What is in labelled data, and what is wrong with it."""

import copy
from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import median
from typing import Any

from nertagger.config.models import Unit
from nertagger.config.schema import ReadingOptions
from nertagger.corpus.data import Data, name_of, read_data
from nertagger.corpus.example import Example, Location, type_counts, types_of
from nertagger.corpus.findings import Findings, Kind, Severity
from nertagger.corpus.passages import tokenized, tokenizer_for, unreachable
from nertagger.errors import count, quote
from nertagger.io.limits import MAX_TOKENS
from nertagger.io.notebook import html_table, with_keywords
from nertagger.io.terminal import printable
from nertagger.text.spacing import written
from nertagger.text.spans import is_flat, longest_apart
from nertagger.text.tokenizer import Tokenizer

NO_ENTITY = Kind(
    "no-entity",
    Severity.SERIOUS,
    "Splits without any entity",
    "F1 will be zero. Was the right column, or the right export, read?",
)
MISSING_TYPE = Kind(
    "type-missing-from-train",
    Severity.SERIOUS,
    "Types that train lacks",
    "They will be scored as missed. Add examples to train, or mend the name.",
)
LOOKALIKE = Kind(
    "lookalike-types",
    Severity.SERIOUS,
    "Types that differ only in letter case",
    "They are learned as separate types. Spell them alike if they are one.",
)
TOO_LONG = Kind(
    "too-long",
    Severity.SERIOUS,
    f"Sentences over the limit of {MAX_TOKENS:,} tokens for training",
    "Put a blank line after each sentence.",
)
RARE_TYPE = Kind(
    "rare-type",
    Severity.WARNING,
    "Types with fewer than 10 examples in train",
    "They will hardly be learned. Label more, or mend the name.",
)
SHARED = Kind(
    "shared-sentence",
    Severity.WARNING,
    "Sentences that are also in an earlier split",
    "They flatter the score. Remove them from one side.",
)
CONFLICT = Kind(
    "conflicting-labels",
    Severity.NOTE,
    "Phrases labelled in conflicting ways",
    "Context may explain it. If it does not, label them alike.",
)

_LONGEST_PHRASE = 8


def check_splits(
    splits: Sequence[Sequence[Example]], findings: Findings, supplied: bool = False
) -> None:
    """The faults that spoil a run. The first split is the one to train on.

    `supplied` says that an earlier model supplies the types that it lacks.
    """
    known = type_counts(splits[0])
    spellings: dict[str, str] = {}
    earlier: dict[tuple[str, ...], Location] = {}
    for split in splits:
        if split and not types_of(split):
            findings.add(NO_ENTITY, split[0].location, count(len(split), "sentence"))
        firsts = {span.label: s.location for s in reversed(split) for span in s.spans}
        for label, location in sorted(firsts.items()):
            if (other := spellings.setdefault(label.casefold(), label)) != label:
                findings.add(LOOKALIKE, location, f"{quote(label)} and {quote(other)}")
            if not (known[label] or supplied):
                findings.add(MISSING_TYPE, location, quote(label))
            elif split is splits[0] and known[label] < 10:
                findings.add(RARE_TYPE, location, f"{quote(label)} has {known[label]}")
        for sentence in split:
            if split is splits[0] and len(sentence.tokens) > MAX_TOKENS:
                findings.add(TOO_LONG, sentence.location, count(len(sentence.tokens), "token"))
            if sentence.tokens in earlier:
                findings.add(SHARED, sentence.location, f"also at {earlier[sentence.tokens]}")
        earlier = {sentence.tokens: sentence.location for sentence in reversed(split)} | earlier


class DataCheck:
    """What is in labelled data, and what is wrong with it. `print` shows it in full.

    Attributes:
        unit: Whether a model of it reads by `word` or by `character`.
        files: For each split, its counts of `sentences`, `tokens`, `entities` and `types`.
        findings: The gravest first. Each has its `severity`, `what`, `advice`, `count` and `cases`.
    """

    def __init__(
        self, unit: Unit, files: list[dict[str, Any]], findings: list[dict[str, Any]]
    ) -> None:
        self.unit = unit
        self.files = files
        self.findings = findings

    def to_dict(self) -> dict[str, Any]:
        """Return all of it, as `--json` prints it."""
        return copy.deepcopy(vars(self))

    def __repr__(self) -> str:
        sentences = count(sum(file["sentences"] for file in self.files), "sentence")
        return f"DataCheck({sentences} by {self.unit}, {count(len(self.findings), 'finding')})"

    def __str__(self) -> str:
        lines = [repr(self)]
        lines += ["{}: {}: {:,}, first at {}. {}".format(*row) for row in self._finding_rows()]
        return printable("\n".join(lines), lines=True)

    def _repr_html_(self) -> str:
        labels = sorted({label for file in self.files for label in file["types"]})
        rows = [[key, *(f[key] for f in self.files)] for key in ("sentences", "tokens", "entities")]
        rows += [[label, *(f["types"].get(label, 0) for f in self.files)] for label in labels]
        counts = html_table(["", *(file["file"] for file in self.files)], rows)
        if not self.findings:
            return counts + "<p>Nothing is wrong with it.</p>"
        return counts + html_table(
            ["", "finding", "count", "first", "advice"], self._finding_rows()
        )

    def _finding_rows(self) -> Iterator[list[Any]]:
        for finding in self.findings:
            case = finding["cases"][0]
            first = f"{Location(case['file'], case['line'], case['record'])}: {case['detail']}"
            advice = with_keywords(finding["advice"])
            yield [finding["severity"], finding["what"], finding["count"], first, advice]


def check_data(data: Sequence[tuple[str, Data]], options: ReadingOptions) -> DataCheck:
    """Return all that `check` reports. Each split has a name, and the first is train."""
    findings = Findings()
    names = [name_of(split, name) for name, split in data]
    corpora = [read_data(split, options, findings, name=name) for name, split in data]
    tokenizer = tokenizer_for(corpora[0].examples)
    splits = [list(tokenized(corpus.examples, tokenizer)) for corpus in corpora]
    reach = [_reach(corpus.examples, tokenizer, findings) for corpus in corpora]
    check_splits(splits, findings)
    for split in splits:
        _find_conflicts(split, findings)
    files = []
    for name, corpus, split, reachable in zip(names, corpora, splits, reach, strict=True):
        file = {"file": name, "format": "; ".join(dict.fromkeys(corpus.formats.values()))}
        novelty = {} if split is splits[0] else _novelty(split, splits[0])
        files.append(file | _counts(split) | _nesting(corpus.examples) | reachable | novelty)
    return DataCheck(tokenizer.unit, files, [_described(kind, cases) for kind, cases in findings])


def _described(kind: Kind, cases: Sequence[tuple[Location, str]]) -> dict[str, Any]:
    return {
        "kind": kind.name,
        "severity": kind.severity.name.lower(),
        "what": kind.what,
        "advice": kind.advice,
        "count": len(cases),
        "cases": [location._asdict() | {"detail": detail} for location, detail in cases],
    }


def mentions(sentences: Sequence[Example]) -> Iterator[tuple[str, ...]]:
    return (s.tokens[start:end] for s in sentences for start, end, _ in s.spans)


def _counts(split: Sequence[Example]) -> dict[str, Any]:
    lengths = [len(sentence.tokens) for sentence in split]
    types = type_counts(split)
    return {
        "sentences": len(split),
        "tokens": sum(lengths),
        "entities": types.total(),
        "types": dict(sorted(types.items())),
        "median_length": round(median(lengths or [0])),
        "longest": max(lengths, default=0),
    }


def _nesting(examples: Sequence[Example]) -> dict[str, Any]:
    """Of all spans, whether or not they were read: how many a flat model cannot have."""
    spans = [(*example.spans, *example.left_out) for example in examples]
    nested = sum(len(every) - len(longest_apart(every)) for every in spans if not is_flat(every))
    return {"nested": nested, "nested_share": nested / max(sum(map(len, spans)), 1)}


def _reach(
    examples: Sequence[Example], tokenizer: Tokenizer, findings: Findings
) -> dict[str, float]:
    """Of raw text's spans, the share that `predict` could return. Given tokens hide no span."""
    spans = sum(len(example.spans) for example in examples if not example.is_tokenized)
    if not spans:
        return {}
    return {"reachable_share": 1 - unreachable(examples, tokenizer, findings) / spans}


def _novelty(split: Sequence[Example], train: Sequence[Example]) -> dict[str, float]:
    words, phrases = {token for s in train for token in s.tokens}, set(mentions(train))
    unseen = {
        "unseen_words": [token not in words for s in split for token in s.tokens],
        "unseen_entities": [phrase not in phrases for phrase in mentions(split)],
    }
    return {name: sum(flags) / max(len(flags), 1) for name, flags in unseen.items()}


def _find_conflicts(split: Sequence[Example], findings: Findings) -> None:
    """Phrases with several types, or that are mostly an entity and sometimes left unlabelled."""
    uses: defaultdict[tuple[str, ...], dict[str, list[Location]]] = defaultdict(dict)
    for sentence in split:
        for start, end, label in sentence.spans:
            uses[sentence.tokens[start:end]].setdefault(label, []).append(sentence.location)
    openers = {phrase[0] for phrase in uses}
    for sentence in split:
        tokens = sentence.tokens
        taken = {*sentence.unknown}.union(*(range(*span[:2]) for span in sentence.spans))
        for start in (index for index, token in enumerate(tokens) if token in openers):
            for last in range(start, min(start + _LONGEST_PHRASE, len(tokens))):
                if last in taken:
                    break
                phrase = tokens[start : last + 1]
                if phrase in uses and uses[phrase].keys().isdisjoint(sentence.unknown_types):
                    uses[phrase].setdefault("", []).append(sentence.location)
    for phrase, by_label in sorted(uses.items(), key=lambda use: -sum(map(len, use[1].values()))):
        ranked = sorted(by_label.items(), key=lambda item: (-len(item[1]), not item[0]))
        if not ranked[0][0]:  # A common word that is now and then a name.
            del ranked[0]
        if len(ranked) > 1:
            tally = ", ".join(f"{label or 'unlabelled'} {len(at)}" for label, at in ranked)
            findings.add(CONFLICT, ranked[-1][1][0], f"{quote(written(phrase))}: {tally}")
