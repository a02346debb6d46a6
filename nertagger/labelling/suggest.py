"""The texts that are most worth labelling: those the model is least sure of, token for token.

A text is worth the exact entropy of the CRF's paths over it, divided by its length. Texts are then
taken one at a time, and each makes its words and its near-copies worth less.
"""

import heapq
import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from nertagger.config.schema import ReadingOptions
from nertagger.corpus.data import Data, paths_of
from nertagger.corpus.example import Example
from nertagger.evaluation.run_record import DataFingerprints, RunRecord
from nertagger.evaluation.scoring import read_for
from nertagger.kernels.arrays import Float64Array
from nertagger.tagging.chunks import Texts
from nertagger.tagging.engine import Engine
from nertagger.text.batch import TokenBatch, concatenate
from nertagger.text.spacing import dedup_key

log = logging.getLogger(__name__)

# Taking up a text costs as much as this many more tokens. It keeps lone words from the top.
OVERHEAD = 5
# What is left of the doubt about a word, once a text with it has been chosen.
DISCOUNT = 0.5
# The pool is narrowed, whenever it has doubled, to this many texts for each that is wanted.
_KEPT, _LEAST_KEPT = 3, 1000
_DIGIT = re.compile(r"\d")


class _Candidate(NamedTuple):
    example: Example
    entropies: dict[str, float]
    """Each word's entropy, for each token of the text."""
    pairs: frozenset[int]
    """The hashes of its neighbouring words."""

    def acquisition_score(self, words: Counter[str], pairs: set[int]) -> float:
        """Once texts with those words and pairs have been chosen."""
        novelty = len(self.pairs - pairs) / len(self.pairs)
        return novelty * sum(
            entropy * DISCOUNT ** words[word] for word, entropy in self.entropies.items()
        )


def already_labelled(run: RunRecord, engine: Engine, train: Data | None) -> DataFingerprints:
    """Return what the model's run has seen, with any further labelled data."""
    if run.fingerprints is None and train is None:
        log.warning(
            f"{run.name} keeps no record of its training data, so texts from that may be chosen. "
            "To leave them out, give --train."
        )
    seen = run.fingerprints or DataFingerprints()
    if train is None:
        return seen
    paths = paths_of(train)
    parts: Sequence[Data] = paths if paths else [train]  # Each file may be saved in its own way.
    examples = [e for part in parts for e in read_for(run, engine, part, ReadingOptions())]
    return seen.plus(engine.spec.tokenizer, examples)


def suggest(
    engine: Engine, pool: Iterable[list[Example]], wanted: int, seen: DataFingerprints
) -> list[Example]:
    """The best first. Memory grows with the number `wanted`, and not with the pool."""
    room, floor = max(_KEPT * wanted, _LEAST_KEPT), 0.0
    kept: dict[str, _Candidate] = {}
    for examples in pool:
        for candidate in _candidates(engine, examples, floor, seen):
            kept.setdefault(dedup_key(candidate.example.text), candidate)
        if len(kept) >= 2 * room:
            best, floor = _best([*kept.values()], room)
            kept = {dedup_key(candidate.example.text): candidate for candidate in best}
    return [candidate.example for candidate in _best([*kept.values()], wanted)[0]]


def _best(candidates: Sequence[_Candidate], wanted: int) -> tuple[list[_Candidate], float]:
    """And what the last was worth. Worth only falls, so the top of the heap alone is renewed."""
    words, pairs, chosen, worth = Counter[str](), set[int](), list[_Candidate](), 0.0
    heap = sorted(
        (-candidate.acquisition_score(words, pairs), n) for n, candidate in enumerate(candidates)
    )
    while heap and len(chosen) < wanted:
        candidate = candidates[number := heapq.heappop(heap)[1]]
        worth = candidate.acquisition_score(words, pairs)
        if heap and worth < -heap[0][0]:
            heapq.heappush(heap, (-worth, number))
            continue
        chosen.append(candidate)
        words.update(candidate.entropies.keys())
        pairs |= candidate.pairs
    return chosen, worth


def _candidates(
    engine: Engine, examples: list[Example], floor: float, seen: DataFingerprints
) -> Iterator[_Candidate]:
    """Those that could be worth `floor`, and have a sentence that is not yet labelled."""

    def work(batch: TokenBatch, emissions: np.ndarray) -> tuple[TokenBatch, Float64Array]:
        return batch, engine.backend.decoder.decode(emissions, batch.lengths).posterior.entropies()

    if not (parts := list(engine.run(Texts([example.text for example in examples]), work))):
        return
    chains = engine.spec.chains
    batch = concatenate([batch for batch, _ in parts[::chains]])
    by_chain = [np.concatenate([values for _, values in parts[n::chains]]) for n in range(chains)]
    text_ids = batch.text_ids.repeat(batch.lengths)
    entropies = np.sum(by_chain, 0) / (np.bincount(text_ids) + OVERHEAD)[text_ids]
    all_tokens = batch.tokens()
    edges = np.append(0, batch.lengths.cumsum())
    for text_id in np.flatnonzero(np.bincount(text_ids, entropies) >= floor).tolist():
        first, stop = batch.text_ids.searchsorted([text_id, text_id + 1])
        sentences = [slice(*pair) for pair in pairwise(edges[first : stop + 1].tolist())]
        new = [s for s in sentences if not seen.is_labelled(all_tokens[s])]
        if (
            new
            and dedup_key(examples[text_id].text)
            and not seen.is_labelled(examples[text_id].text)
        ):
            tokens = [token for sentence in new for token in all_tokens[sentence]]
            of_tokens = np.concatenate([entropies[sentence] for sentence in new]).tolist()
            yield _candidate(examples[text_id], tokens, of_tokens, engine.spec.tokenizer.unit)


def _candidate(
    example: Example, tokens: list[str], entropies: list[float], unit: str
) -> _Candidate:
    """Where tokens are characters, each with the next stands for a word."""
    words = [_DIGIT.sub("0", token.casefold()) for token in tokens]
    if unit == "character":
        words = list(map("".join, pairwise([*words, ""])))
    by_word = dict.fromkeys(words, 0.0)
    for word, entropy in zip(words, entropies, strict=True):
        by_word[word] += entropy
    return _Candidate(example, by_word, frozenset(map(hash, pairwise(["", *words]))))
