"""The sentences that a teacher is to label: unlabelled text, and altered copies of train.

A word is worth more the likelier it is to lie in an entity, the commoner it is in the text, and the
less often train and the sentences chosen so far have it.
"""

import heapq
import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby, islice
from operator import itemgetter
from random import Random

import numpy as np
from tqdm import tqdm

from nertagger.bundle.spec import ModelSpec
from nertagger.config.models import Unit
from nertagger.config.schema import Config, ReadingOptions
from nertagger.corpus.example import Example, documents_of
from nertagger.corpus.reading import read_corpus
from nertagger.errors import UserError, count
from nertagger.features.attributes import Vocabulary, shapes, words
from nertagger.features.featurizer import flat
from nertagger.features.lexicon import CONTINUES
from nertagger.io.compressed import open_unpacked
from nertagger.io.documents import is_document_source, read_documents
from nertagger.io.files import line_blocks
from nertagger.io.limits import MAX_TOKENS
from nertagger.text import splitting
from nertagger.text.batch import by_sentence
from nertagger.text.spacing import dedup_key, join_tokens
from nertagger.text.splitting import Content
from nertagger.text.tokenizer import Tokenizer
from nertagger.training.augmentation import Augmenter, Scrambler
from nertagger.training.distill.labels import Passage, TeacherLabels, Tokens, joined, sentences_in
from nertagger.training.distill.recipe import DEV_TOKENS
from nertagger.training.splits import DataSplits

log = logging.getLogger(__name__)

# For each token that is wanted, this many characters of a larger text are drawn to choose from.
_POOL = {"word": 40, "character": 7}
# For each token of a passage, this many neighbouring characters are drawn together.
_RUN = {"word": 16, "character": 3}

_ROUNDS = 30
# Added to each sentence's length, or lists of bare names would win over names in their context.
_OVERHEAD = 12
# Any new word teaches a little, if only that it is no name.
_LEAST_WORTH = 0.03


def text_to_label(config: Config, spec: ModelSpec, splits: DataSplits) -> TeacherLabels:
    """Return the text and the copies of train: distinct sentences that neither dev nor test has."""
    settings, tokenizer = config.distillation, spec.tokenizer
    assert settings is not None
    run_size = _RUN[tokenizer.unit] * settings.context
    stream = _neighbouring(unlabelled(config, splits), run_size)
    pool = _POOL[tokenizer.unit] * (settings.tokens or 0)
    runs = _sample(stream, pool) if pool else list(stream)
    texts = list(chain.from_iterable(runs))
    parts = _sentences(texts, tokenizer)

    scored = [example.content for example in (*splits.dev, *splits.test)]
    raw = [content if isinstance(content, str) else join_tokens(content) for content in scored]
    held = set(map(dedup_key, chain(scored, *_sentences(raw, tokenizer))))
    kept, dropped = _without(held, texts, parts)
    passages = _passages(kept, map(len, runs), settings.context)
    if settings.tokens:
        by_tokens = {joined(passage): passage for passage in passages}
        chosen = most_instructive([*by_tokens], splits.train, tokenizer.unit, settings.tokens)
        passages = [by_tokens[tokens] for tokens in chosen]
        parts = [sentences_in(passages)]
    copies = _copies(spec, splits, chain.from_iterable(parts), settings.copies)
    altered, more = _without(held, copies, [[copy] for copy in copies])

    real = set(sentences_in(passages))
    distinct = dict.fromkeys(chain.from_iterable(altered))
    held_out, passages = ([], passages) if splits.dev else _hold_out(passages, splits.train)
    taught = TeacherLabels(held_out, passages, [(copy,) for copy in distinct if copy not in real])
    log.info(
        f"The teacher will label {count(len(taught.sentences), 'distinct sentence')}, with "
        f"{count(sum(map(len, taught.sentences)), 'token')}. Dropped "
        f"{count(dropped + more, 'sentence')} that dev or test has too."
    )
    if not taught.sentences:
        raise UserError("distillation: the teacher has no text. Give text, tokenized or copies.")
    return taught


def unlabelled(config: Config, splits: DataSplits) -> Iterator[Content]:
    """Yield each text that the teacher may label, and an empty one between documents."""
    settings, encoding = config.distillation, config.data.encoding
    assert settings is not None
    yield from splits.text
    for path in settings.text:
        yield ""
        if is_document_source(path):
            for _, text in read_documents(path, encoding):
                yield from filter(None, text.replace("\r\n", "\n").split("\n"))
                yield ""
            continue
        with open_unpacked(path) as stream:
            lines = chain.from_iterable(line_blocks(stream, str(path), encoding))
            yield from tqdm(lines, "Reading", unit="line", leave=False, disable=None)
    corpus = read_corpus(settings.tokenized, ReadingOptions(encoding=encoding), labelled=False)
    examples = corpus.examples
    for _, document in groupby(zip(documents_of(examples), examples, strict=True), itemgetter(0)):
        yield ""
        yield from (example.content for _, example in document)


def _neighbouring(texts: Iterable[Content], size: int) -> Iterator[list[Content]]:
    """Yield runs of texts of one document. A run ends once it has `size` characters."""
    run: list[Content] = []
    length = 0
    for text in chain(texts, [""]):
        if text:
            run.append(text)
            length += _characters(text)
        if run and (not text or length >= size):
            yield run
            run = []
            length = 0


def _characters(text: Content) -> int:
    return len(text) if isinstance(text, str) else sum(map(len, text))


def _sample(runs: Iterable[list[Content]], size: int) -> list[list[Content]]:
    """Return runs of about so many characters in all, drawn evenly from a stream, in order."""
    kept: list[tuple[float, int, int, list[Content]]] = []
    random, total = Random(0), 0
    for number, run in enumerate(runs):
        length = sum(map(_characters, run))
        heapq.heappush(kept, (random.random(), number, length, run))
        total += length
        while total - kept[0][2] >= size:
            total -= heapq.heappop(kept)[2]
    return [run for *_, run in sorted(kept, key=itemgetter(1))]


def _sentences(texts: Sequence[Content], tokenizer: Tokenizer) -> list[list[Tokens]]:
    """Those of each text."""
    parts: list[list[Tokens]] = [[] for _ in texts]
    for batch in splitting.Splitter(tokenizer).tokenize_batches(texts):
        sentences = by_sentence(batch.tokens(), batch.lengths)
        for text_id, tokens in zip(batch.text_ids.tolist(), sentences, strict=True):
            parts[text_id].append(tuple(tokens))
    return parts


def _without(
    held: set[str], texts: Sequence[Content], parts: Sequence[Sequence[Tokens]]
) -> tuple[list[list[Tokens]], int]:
    """Return each text's sentences that are not held, alone or as a text, and how many are."""
    kept = [
        []
        if dedup_key(text[:MAX_TOKENS]) in held
        else [sentence for sentence in sentences if dedup_key(sentence) not in held]
        for text, sentences in zip(texts, parts, strict=True)
    ]
    return kept, sum(map(len, parts)) - sum(map(len, kept))


def _passages(parts: Iterable[list[Tokens]], run_sizes: Iterable[int], size: int) -> list[Passage]:
    """Cut each run of texts into passages of one sentence or up to `size` tokens, less repeats."""
    parts = iter(parts)
    passages: list[list[Tokens]] = []
    seen = set()
    for run_size in run_sizes:
        room = 0
        for sentence in chain.from_iterable(islice(parts, run_size)):
            if sentence in seen:
                continue
            seen.add(sentence)
            if len(sentence) > room:
                passages.append([])
                room = size
            passages[-1].append(sentence)
            room -= len(sentence)
    return list(map(tuple, passages))


def _hold_out(
    passages: list[Passage], train: Sequence[Example]
) -> tuple[list[Passage], list[Passage]]:
    """Return up to a tenth of the passages, to stand in for dev, and the others."""
    step = max(sum(map(len, sentences_in(passages))) // DEV_TOKENS, 10)
    learned = {sentence.tokens for sentence in train}
    unseen = (tuple(s for s in passage if s not in learned) for passage in passages[::step])
    held_out = list(filter(None, unseen))
    if len(passages) < 2 or not held_out:
        raise UserError(
            "data.holdout is 0, so part of the teacher's text has to stand in for dev, but there "
            "is too little that train lacks. Give more under distillation.text, or remove "
            "data.holdout."
        )
    return held_out, [passage for n, passage in enumerate(passages) if n % step]


def _copies(
    spec: ModelSpec, splits: DataSplits, text: Iterable[Tokens], copies: int
) -> list[Tokens]:
    """The same for every seed, so that runs share the teacher's cached labels."""
    if not copies:
        return []
    words = [token for sentence in splits.train for token in sentence.tokens]
    words += chain.from_iterable(text)
    for lexicon in spec.featurizer.lexicons.values():
        entries = (entry for entry in lexicon.words.entries if not entry.startswith(CONTINUES))
        words += (entry for entry in entries if len(spec.tokenizer.units([entry]).tokens) == 1)
    augmenter, scrambler, random = Augmenter(splits.train), Scrambler(words), Random(0)
    return [
        scrambler.scrambled(augmenter.altered(sentence, 0.5, 0, random), random)
        for _ in range(copies)
        for sentence in splits.train
    ]


def most_instructive(
    pool: list[Tokens], train: Sequence[Example], unit: Unit, tokens: int
) -> list[Tokens]:
    """Sentences of at most that many tokens in all, the best first."""
    if sum(map(len, pool)) <= tokens:
        return pool
    text, lengths = flat([*pool, *(sentence.tokens for sentence in train)])
    forms = Vocabulary(form for form, _ in Counter(text).most_common())
    known = Vocabulary(dict.fromkeys(lowered := words(forms.entries)))
    items = known.number(lowered)[forms.number(text) - 1]
    usual = dict(zip(reversed(lowered), reversed(forms.entries), strict=True))
    worth = _entity_rates([usual[word] for word in known.entries], train)[items - 1] + _LEAST_WORTH
    if unit == "character":  # Characters soon run out, and it is their pairs that are new.
        worth = np.sqrt(worth * np.roll(worth, 1))
        items = np.unique(items * len(known) + np.roll(items, 1), return_inverse=True)[1]
    worth *= np.bincount(items)[items] ** 0.25

    starts, taken = lengths.cumsum() - lengths, np.arange(len(lengths)) >= len(pool)
    chosen, room = [], tokens
    for rounds_left in range(_ROUNDS, 0, -1):
        seen = np.bincount(items, taken.repeat(lengths))
        gains = np.add.reduceat(worth / (1 + seen[items]), starts) / (lengths + _OVERHEAD)
        order = (-gains).argsort(kind="stable")
        order = order[~taken[order] & (lengths[order] <= room)]
        best = order[: max(lengths[order].cumsum().searchsorted(room // rounds_left, "right"), 1)]
        taken[best], room = True, room - int(lengths[best].sum())
        chosen += best.tolist()
    return [pool[number] for number in chosen]


def _entity_rates(forms: Sequence[str], train: Sequence[Example]) -> np.ndarray:
    """How often each lies in an entity, smoothed towards train's rare words of its shape."""
    tokens = [token for sentence in train for token in sentence.tokens]
    inside = [t for s in train for start, end, _ in s.spans for t in s.tokens[start:end]]
    uses, named = Counter(words(tokens)), Counter(words(inside))
    rare, rare_named = (
        Counter(s for s, word in zip(shapes(side), words(side), strict=True) if uses[word] <= 2)
        for side in (tokens, inside)
    )
    return np.array(
        [
            (named[word] + rare_named[shape] / (rare[shape] + 1)) / (uses[word] + 1)
            for word, shape in zip(words(forms), shapes(forms), strict=True)
        ]
    )
