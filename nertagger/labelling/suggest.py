"""The texts that are most worth labelling: those the model is least sure of, token for token.

A text is worth the exact entropy of the CRF's paths over it, divided by its length. Texts are then
taken one at a time, and each makes its words and its near-copies worth less.

Doubt alone picks oddities that never come again, and words that annotators disagree on. So a word
counts for more where the pool has it often, and for less where the model has often been shown it.
"""

import heapq
import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from nertagger.bundle.spec import ModelSpec
from nertagger.config.schema import ReadingOptions
from nertagger.corpus.data import Data, paths_of
from nertagger.corpus.example import Example
from nertagger.evaluation.run_record import DataFingerprints, RunRecord
from nertagger.evaluation.scoring import read_for
from nertagger.features.attributes import OF_SENTENCE, UNKNOWN, Vocabulary, words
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
# A model of few labels is sure where it misses a name, and has too little dev to be calibrated on.
_TEMPERATURE = 2.0
# The pool is narrowed, whenever it has doubled, to this many texts for each that is wanted,
_KEPT = 3
# but to no fewer than have this many words, which show the words that recur.
_LEAST_WORDS = 100_000


class _Candidate(NamedTuple):
    example: Example
    entropies: dict[str, float]
    """Each word's entropy, for each token of the text."""
    pairs: frozenset[int]
    """The hashes of its neighbouring words."""

    def acquisition_score(self, chosen_words: Counter[str], pairs: set[int]) -> float:
        """Return its worth, once texts with those words and pairs have been chosen."""
        novelty = len(self.pairs - pairs) / len(self.pairs)
        return novelty * sum(
            entropy * DISCOUNT ** chosen_words[word] for word, entropy in self.entropies.items()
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
    """Return the texts to label, the best first. Memory does not grow with the pool."""
    floor = 0.0
    kept: dict[str, _Candidate] = {}
    kept_words = 0
    for examples in pool:
        for candidate in _candidates(engine, examples, floor, seen):
            if kept.setdefault(dedup_key(candidate.example.text), candidate) is candidate:
                kept_words += len(candidate.entropies)
        if len(kept) >= 2 * _KEPT * wanted and kept_words >= 2 * _LEAST_WORDS:
            best, floor = _best([*kept.values()], len(kept) // 2)
            kept = {dedup_key(candidate.example.text): candidate for candidate in best}
            kept_words = sum(len(candidate.entropies) for candidate in best)
    best, _ = _best(_weighted([*kept.values()], engine.spec), wanted)
    return [candidate.example for candidate in best]


def _weighted(candidates: Sequence[_Candidate], spec: ModelSpec) -> list[_Candidate]:
    """Return them with each word's entropy times how much a label would teach about the word."""
    texts_with = Counter(word for candidate in candidates for word in candidate.entropies)
    attribute = "bigram" if spec.tokenizer.unit == "character" else "word"
    vocabulary = spec.featurizer.vocabularies.get(attribute, Vocabulary())
    counts = np.array([*texts_with.values()])
    is_known = vocabulary.number(texts_with) != UNKNOWN
    # A model keeps no counts. By Heaps' law, the square of the share of the words that it knows is
    # about the size of its training data against these texts.
    relative_size = (is_known.sum() / max(len(is_known), 1)) ** 2
    times_shown = is_known * (1 + relative_size * counts)
    weights = dict(zip(texts_with, (np.sqrt(counts) / (1 + times_shown)).tolist(), strict=True))
    return [
        candidate._replace(
            entropies={word: weights[word] * value for word, value in candidate.entropies.items()}
        )
        for candidate in candidates
    ]


def _best(candidates: Sequence[_Candidate], wanted: int) -> tuple[list[_Candidate], float]:
    """Return the best candidates, and what the last of them was worth.

    Worth only falls with each choice, so the top of the heap alone has to be scored again.
    """
    chosen: list[_Candidate] = []
    chosen_words = Counter[str]()
    pairs: set[int] = set()
    worth = 0.0
    heap = sorted(
        (-candidate.acquisition_score(chosen_words, pairs), number)
        for number, candidate in enumerate(candidates)
    )
    while heap and len(chosen) < wanted:
        _, number = heapq.heappop(heap)
        candidate = candidates[number]
        worth = candidate.acquisition_score(chosen_words, pairs)
        if heap and worth < -heap[0][0]:
            heapq.heappush(heap, (-worth, number))
            continue
        chosen.append(candidate)
        chosen_words.update(candidate.entropies.keys())
        pairs |= candidate.pairs
    return chosen, worth


def _candidates(
    engine: Engine, examples: list[Example], floor: float, seen: DataFingerprints
) -> Iterator[_Candidate]:
    """Those that could be worth `floor`, and have a sentence that is not yet labelled."""

    decoder = engine.backend.decoder.at(_TEMPERATURE)

    def work(batch: TokenBatch, emissions: np.ndarray) -> tuple[TokenBatch, Float64Array]:
        return batch, decoder.decode(emissions, batch.lengths).posterior.entropies()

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
            yield _candidate(examples[text_id], tokens, of_tokens, engine.spec)


def _candidate(
    example: Example, tokens: list[str], entropies: list[float], spec: ModelSpec
) -> _Candidate:
    """Where tokens are characters, each with the next stands for a word."""
    forms = words(spec.featurizer.fold(tokens))
    if spec.tokenizer.unit == "character":
        forms = OF_SENTENCE["bigram"](forms)
    by_word = dict.fromkeys(forms, 0.0)
    for word, entropy in zip(forms, entropies, strict=True):
        by_word[word] += entropy
    return _Candidate(example, by_word, frozenset(map(hash, pairwise(["", *forms]))))
