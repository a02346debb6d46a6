"""How much redaction hides of labelled data, and the threshold that training chooses by it."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import regex

from nertagger.corpus.example import Example, documents_of
from nertagger.features.batch import ranges
from nertagger.tagging.redaction.finding import Finder
from nertagger.tagging.redaction.hits import merged
from nertagger.tagging.redaction.repeats import hits_in
from nertagger.text.batch import edges_of
from nertagger.text.characters import UNSPACED, Classifier
from nertagger.text.spans import Span, shifted

_SHOWN_THRESHOLDS = 1.0, 0.5, 0.2, 0.1, 0.05, 0.02, 0.01, 0.005
_CANDIDATES = [float(f"{value:.2g}") for value in np.geomspace(0.2, 0.002, 41)]
# Training takes the highest threshold that misses at most this share of dev's spans,
_MOST_MISSED = 0.0025
# but none that hides more than this share of its other words.
_MOST_OVER_HIDDEN = 0.0175
_FEWEST_WORDS = 500

_WORD = regex.compile(rf"[\p{{L}}\p{{M}}\p{{N}}--{UNSPACED.pattern}]++|\p{{L}}", regex.V1)
_is_space = Classifier(lambda character: 1 + character.isspace())


class Outcome(NamedTuple):
    threshold: float
    hidden: float
    """The share of the spans of which nothing but white space is left."""
    clean_documents: float
    """The share of the documents in which that holds for every span."""
    over_hidden: float
    """The share of the other words of which anything is hidden."""


def figures(
    finder: Finder, examples: Sequence[Example], types: Collection[str] | None = None
) -> dict[str, Any] | None:
    """Return the outcome at the finder's threshold and at others, or None if there is no span."""
    thresholds = sorted({finder.threshold, *_SHOWN_THRESHOLDS}, reverse=True)
    trade = _Trade(finder.at(thresholds[-1]), examples, types)
    if not trade.spans:
        return None
    outcomes = {threshold: trade.at(threshold)._asdict() for threshold in thresholds}
    return outcomes[finder.threshold] | {
        "spans": trade.spans,
        "documents": trade.documents,
        "plain_words": trade.plain_words,
        "thresholds": list(outcomes.values()),
    }


def choose_threshold(
    finder: Finder, dev: Sequence[Example], is_complete: bool = True
) -> Outcome | None:
    """Return the outcome at the threshold for a model to store, or None if dev is too small.

    Unless dev's labels are complete, it cannot show that little is missed, and only what is hidden
    beside its spans sets the threshold.
    """
    trade = _Trade(finder.at(_CANDIDATES[-1]), dev, None)
    if not trade.spans or trade.plain_words < _FEWEST_WORDS:
        return None

    def is_low_enough(threshold: float) -> bool:
        outcome = trade.at(threshold)
        # One more miss is counted, since a small dev set has none by luck.
        missed = 1 - outcome.hidden + 1 / trade.spans
        return (is_complete and missed <= _MOST_MISSED) or outcome.over_hidden > _MOST_OVER_HIDDEN

    index = bisect_left(_CANDIDATES, True, hi=len(_CANDIDATES) - 1, key=is_low_enough)
    outcome = trade.at(_CANDIDATES[index])
    if index and outcome.over_hidden > _MOST_OVER_HIDDEN:
        return trade.at(_CANDIDATES[index - 1])
    return outcome


class _Trade:
    """What is hidden of the examples at the finder's threshold, or at any higher one."""

    def __init__(self, finder: Finder, examples: Sequence[Example], types: Collection[str] | None):
        """With `types`, the gold spans of any other count neither as names nor as plain words."""
        self._texts, spans, unknown = _documents(examples)
        self._hits, _ = hits_in(finder, self._texts)
        self._offsets = (edges_of(self._texts) + np.arange(len(self._texts) + 1)).tolist()
        joined = "\n".join(self._texts)
        self._is_visible = _is_space(joined) == 1

        wanted = [[s for s in gold if types is None or s.label in types] for gold in spans]
        self._spans = self._in_joined(wanted)
        self._document_ids = np.arange(len(wanted)).repeat(list(map(len, wanted)))
        words = np.array([match.span() for match in _WORD.finditer(joined)], int).reshape(-1, 2)
        labelled = self._covered(spans) | self._covered(unknown)
        self._plain_words = words[_counts(labelled, words) == 0]
        self.spans = len(self._spans)
        self.documents = len(self._texts)
        self.plain_words = len(self._plain_words)

    def at(self, threshold: float) -> Outcome:
        is_hidden = self._covered(
            [
                merged(text, (hit for hit in hits if hit.certainty >= threshold))
                for text, hits in zip(self._texts, self._hits, strict=True)
            ]
        )
        is_left = _counts(self._is_visible & ~is_hidden, self._spans) > 0
        leaking = len(set(self._document_ids[is_left].tolist()))
        over_hidden = np.count_nonzero(_counts(is_hidden, self._plain_words))
        return Outcome(
            threshold,
            hidden=1 - int(is_left.sum()) / max(self.spans, 1),
            clean_documents=1 - leaking / max(self.documents, 1),
            over_hidden=int(over_hidden) / max(self.plain_words, 1),
        )

    def _in_joined(self, spans: Sequence[Sequence[Any]]) -> np.ndarray:
        """Return [span, 2]: the starts and ends of each text's spans in the joined texts."""
        pairs = [
            (offset + span[0], offset + span[1])
            for offset, of_text in zip(self._offsets, spans, strict=False)
            for span in of_text
        ]
        return np.array(pairs, int).reshape(-1, 2)

    def _covered(self, spans: Sequence[Sequence[Any]]) -> np.ndarray:
        starts, ends = self._in_joined(spans).T
        is_covered = np.zeros(len(self._is_visible), bool)
        is_covered[ranges(starts, ends - starts)] = True
        return is_covered


def _counts(flags: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """Return how many of each span's characters are flagged."""
    totals = np.append(0, flags.cumsum())
    return totals[spans[:, 1]] - totals[spans[:, 0]]


def _documents(examples: Sequence[Example]) -> tuple[list[str], list[list[Span]], list[list[Span]]]:
    """Return each document as raw text, its gold spans, and where its labels are not known."""
    grouped: defaultdict[Hashable, list[Example]] = defaultdict(list)
    for key, example in zip(documents_of(examples), examples, strict=True):
        grouped[key].append(example)
    texts, all_spans, all_unknown = [], [], []
    for group in grouped.values():
        spans: list[Span] = []
        unknown: list[Span] = []
        offset = 0
        for example in group:
            spans += shifted(example.in_text([*example.spans, *example.left_out]), offset)
            unknown += shifted(example.unknown_spans, offset)
            if example.unknown_types:  # Any of its words may be a name.
                unknown.append(Span(offset, offset + len(example.text), ""))
            offset += len(example.text) + 2
        texts.append("\n\n".join(example.text for example in group))
        all_spans.append(spans)
        all_unknown.append(unknown)
    return texts, all_spans, all_unknown
