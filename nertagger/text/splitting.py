"""From texts to sentences. Raw text is split at stops and line breaks, and given tokens are one.

No sentence is longer than `MAX_TOKENS`, and how a text is split never depends on the others.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import accumulate, chain, pairwise
from typing import Literal

import numpy as np
import regex

from nertagger.io.limits import MAX_TOKENS
from nertagger.kernels.arrays import Integers
from nertagger.text.batch import TokenBatch, by_sentence
from nertagger.text.characters import UNSPACED, Classifier
from nertagger.text.markup import PlainText, plain_text
from nertagger.text.spacing import NEW_LINE, unmarked
from nertagger.text.tokenizer import TITLES, Tokenizer, Tokens

Content = str | Sequence[str]
Newlines = Literal["break", "space"]

# So many characters, or given tokens, are split at a time.
_CHARACTERS = 2**15
_TOKENS = 2**13
# What follows can still change a sentence that ends this near the end of a part of a text.
_MARGIN = 256

_SPACE, _LINE, _PARAGRAPH, _PLAIN, _STOP = range(1, 6)
_IS_STOP = regex.compile(r"\p{STerm}")
_CLOSERS = r"""[\p{Pe}\p{Pf}"']*+"""
_WORD_BEFORE = regex.compile(r"(?r)[\p{Lu}\p{Ll}]{0,6}")
# A single letter, or one with a slash, as abbreviations such as `c/` have.
_INITIAL_BEFORE = regex.compile(r"(?r)(?<![\p{Lu}\p{Ll}]\p{M}{0,3})[\p{Lu}\p{Ll}]\p{M}{0,3}/?")
_BEFORE_BREAK = regex.compile(
    rf"(?r)(?P<word>{UNSPACED.pattern}|[\p{{L}}\p{{M}}--{UNSPACED.pattern}]{{1,24}}|\d{{1,24}})?"
    r" ?(?P<marks>[^\s\p{L}\p{M}\d]{0,3})(?P<space>\s*+)",
    regex.V1,
)
_NUMBER_NEXT = regex.compile(r"\s++\d")
_LINE_BREAK = regex.compile(r"\r\n|[\n\r\v\x85\u2028]")
_TITLES = {title.lower() for title in TITLES}


def _class_of(character: str) -> int:
    if character.isspace():
        if character in "\f\u2029":
            return _PARAGRAPH
        return _LINE if character in "\n\r\v\x85\u2028" else _SPACE
    return _STOP if _IS_STOP.match(character) else _PLAIN


_classes = Classifier(_class_of)


def sentences(tokenizer: Tokenizer, text: str, newlines: Newlines = "break") -> Iterator[Tokens]:
    """Yield the sentences of one text. `tokenize_batches` is faster for many."""
    for batch in tokenize_batches(tokenizer, [text], [0], newlines):
        tokens = by_sentence(batch.tokens, batch.lengths)
        starts = by_sentence(batch.starts.tolist(), batch.lengths)
        ends = by_sentence(batch.ends.tolist(), batch.lengths)
        yield from map(Tokens, tokens, starts, ends)


def tokenize_batches(
    tokenizer: Tokenizer, contents: Sequence[Content], order: Iterable[int], newlines: Newlines
) -> Iterator[TokenBatch]:
    """Yield the sentences of the texts whose ids are in `order`, some thousand tokens at a time."""
    for ids in _group_texts(contents, order):
        group = [contents[text_id] for text_id in ids]
        text_ids = np.array(ids)
        if not isinstance(group[0], str):
            yield _from_tokens(tokenizer, group, text_ids)
            continue
        plain = [plain_text(text, tokenizer.markup) for text in group]  # type: ignore[arg-type]
        texts = [text.text for text in plain]
        batches: Iterable[TokenBatch | None]
        if len(texts[0]) > _CHARACTERS:
            batches = _from_long_text(tokenizer, texts[0], text_ids, newlines)
        else:
            batches = [_from_texts(tokenizer, texts, text_ids, newlines)]
        edited = {text_id: text for text_id, text in zip(ids, plain, strict=True) if text.edits}
        for batch in filter(None, batches):
            yield _with_original_offsets(batch, edited)


def _group_texts(contents: Sequence[Content], order: Iterable[int]) -> Iterator[list[int]]:
    """Yield the ids of texts that fit one batch, or the id of one that is too long for any.

    A group is all raw text or all given tokens. Empty texts are left out.
    """
    group: list[int] = []
    group_is_raw = False
    room = 0
    for text_id in order:
        size = len(contents[text_id])
        if not size:
            continue
        is_raw = isinstance(contents[text_id], str)
        if size > room or is_raw != group_is_raw:
            if group:
                yield group
            group = []
            group_is_raw = is_raw
            room = _CHARACTERS if is_raw else _TOKENS
        group.append(text_id)
        room -= size
    if group:
        yield group


def _from_tokens(
    tokenizer: Tokenizer, given: Sequence[Sequence[str]], text_ids: Integers
) -> TokenBatch:
    tokens = list(chain.from_iterable(given))
    lengths = list(map(len, given))
    if tokenizer.splits_any(tokens):
        units = list(map(tokenizer.units, given))
        tokens = list(chain.from_iterable(sentence.tokens for sentence in units))
        lengths = [len(sentence.tokens) for sentence in units]
        starts = np.fromiter(chain.from_iterable(sentence.starts for sentence in units), np.int64)
    else:
        starts = np.arange(len(tokens))
        if len(lengths) > 1:
            starts -= (np.cumsum(lengths) - lengths).repeat(lengths)
    return _cut_long_sentences(TokenBatch(tokens, starts, starts + 1, np.array(lengths), text_ids))


def _from_long_text(
    tokenizer: Tokenizer, text: str, text_ids: Integers, newlines: Newlines
) -> Iterator[TokenBatch]:
    """Yield a batch for each window of the text. The next window rereads unfinished sentences."""
    offset = 0
    window = _CHARACTERS
    while offset < len(text):
        batch = _from_texts(tokenizer, [text[offset : offset + window]], text_ids, newlines)
        if batch is None:
            offset += window
            continue
        finished = len(batch.lengths)
        advance = window
        if offset + window < len(text):
            sentence_starts = batch.starts[batch.lengths.cumsum() - batch.lengths]
            finished = max(int(sentence_starts.searchsorted(window - _MARGIN)) - 1, 0)
            advance = int(sentence_starts[finished])
        if finished:
            batch = batch.part(0, finished)
            yield batch._replace(starts=batch.starts + offset, ends=batch.ends + offset)
        offset += advance
        window = _CHARACTERS if finished else 2 * window


def _from_texts(
    tokenizer: Tokenizer, texts: Sequence[str], text_ids: Integers, newlines: Newlines
) -> TokenBatch | None:
    """Return the sentences of raw texts, or None if they hold only white space."""
    joined = "\n".join(texts)
    tokens = tokenizer.tokens(joined)
    if not tokens:
        return None
    # The tokens hold every character but white space, in order.
    classes = _classes(joined.replace("\r\n", " \n"))
    written = unmarked(tokens) if tokenizer.fine else tokens
    sizes = np.fromiter(map(len, written), np.int64, len(tokens))
    starts = np.flatnonzero(classes >= _PLAIN)[sizes.cumsum() - sizes]
    text_starts = np.fromiter(accumulate((len(text) + 1 for text in texts), initial=0), np.int64)

    # Each of these marks the first token at or after some places as the first of a sentence.
    opens = np.zeros(len(tokens) + 1, bool)
    opens[starts.searchsorted(np.flatnonzero(classes == _PARAGRAPH))] = True
    line_starts = starts.searchsorted(np.flatnonzero(classes == _LINE))
    if newlines != "break":  # Only an empty line counts: two line breaks before one token.
        line_starts = line_starts[1:][line_starts[1:] == line_starts[:-1]]
    opens[line_starts] = True
    opens_line = opens.copy()
    stops = starts[classes[starts] == _STOP]
    sentence_ends = _sentence_ends(tokenizer, joined, texts, text_starts, stops)
    opens[starts.searchsorted(sentence_ends)] = True
    if tokenizer.non_breaking:
        candidates = np.flatnonzero(opens[:-1])
        opens[candidates] = _may_break(tokenizer, joined, starts[candidates].tolist())
    opens[starts.searchsorted(text_starts)] = True
    if tokenizer.fine:
        for index in np.flatnonzero(opens_line & ~opens).tolist():
            tokens[index] = NEW_LINE + tokens[index]

    edges = np.flatnonzero(opens)
    lengths = edges[1:] - edges[:-1]
    text_indices = text_starts.searchsorted(starts[edges[:-1]], "right") - 1
    starts -= text_starts[text_indices].repeat(lengths)
    batch = TokenBatch(tokens, starts, starts + sizes, lengths, text_ids[text_indices])
    return _cut_long_sentences(batch)


def _may_break(tokenizer: Tokenizer, text: str, offsets: Sequence[int]) -> list[bool]:
    non_breaking = tokenizer.non_breaking_set
    return [non_breaking.isdisjoint(break_contexts(text, offset)) for offset in offsets]


def break_contexts(text: str, offset: int) -> tuple[str, str]:
    """Return two descriptions of a sentence break at that offset: by its word and by its shape.

    After `Avda. ` they are `avda.` and `<Xx>.`. Each line break adds a `¶`, up to two.
    """
    match = _BEFORE_BREAK.match(text, 0, offset)
    assert match is not None
    word, ending, space = match.group("word", "marks", "space")
    if space not in ("", " "):
        is_paragraph = "\f" in space or "\u2029" in space
        ending += "¶" * (2 if is_paragraph else min(len(_LINE_BREAK.findall(space)), 2))
    word = word or ""
    return word.lower() + ending, f"<{_shape(word)}>{ending}"


def _shape(word: str) -> str:
    if not word:
        return ""
    if not word[0].isupper():
        return "0" if word.isdigit() else "x"
    if len(word) == 1:
        return "X"
    return "XX" if word.isupper() else "Xx"


@cache
def _ending_pattern(run_on: str) -> regex.Pattern[str]:
    """Return the pattern of a sentence's end, which takes in closing quotes and brackets.

    A run of stops is tried only from its first, since it would fail alike from each of the others.
    """
    return regex.compile(
        rf"(?P<wide>[。！？｡።]\p{{STerm}}*+{_CLOSERS})"
        rf"|(?<!\p{{STerm}})\p{{STerm}}++"
        rf"(?:{_CLOSERS}(?=\s++(?:(?P<small>\p{{Ll}})|.))|(?P<run_on>{run_on})"
        rf"|(?<=[!?]){_CLOSERS}(?P<unspaced>(?={UNSPACED.pattern})))"
    )


def _sentence_ends(
    tokenizer: Tokenizer, joined: str, texts: Sequence[str], text_starts: Integers, stops: Integers
) -> list[int]:
    """Return where sentences end in the joined texts, from where each text and stop begins."""
    text_indices = text_starts.searchsorted(stops, "right") - 1
    text_ends = text_starts[text_indices + 1] - 1
    # Each possible end: its first stop, its end, the pattern's group, and the index of its text.
    found: list[tuple[int, int, str | None, int]] = []
    pattern = _ending_pattern(tokenizer.run_on.pattern)
    done = 0
    for stop, index, end in zip(
        stops.tolist(), text_indices.tolist(), text_ends.tolist(), strict=True
    ):
        if stop >= done and (match := pattern.match(joined, stop, end)):
            done = match.end()
            found.append((stop, done, match.lastgroup, index))
    if tokenizer.version == 1:
        return [end for _, end, kind, _ in found if kind in (None, "wide")]

    # Some writers begin their sentences with small letters, whatever they do with names.
    before_small = Counter(
        index for stop, _, kind, index in found if kind == "small" and joined[stop] == "."
    )
    before_capital = Counter(index for _, _, kind, index in found if kind is None)
    open_in_lower_case = {
        index
        for index, count in before_small.items()
        if count > max(1, 1.5 * before_capital[index]) or texts[index].islower()
    }
    stops_apart = tokenizer.fine or tokenizer.unit == "character"
    in_capitals = cache(lambda index: texts[index].isupper())

    def ends_sentence(stop: int, end: int, kind: str | None, index: int) -> bool:
        if kind == "small" and index not in open_in_lower_case:
            return False
        if joined[stop] not in ".．":
            return True
        if tokenizer.fine and _NUMBER_NEXT.match(joined, end):  # As in `No. 5` and `km. 12`.
            return False
        # A title's or an initial's stop can be a token of its own, as in a model of characters.
        before = _WORD_BEFORE.match(joined, 0, stop)[0]  # type: ignore[index]
        if stops_apart and kind == "run_on":
            return False
        if stops_apart and len(before) < 2:
            is_initial = _INITIAL_BEFORE.match(joined, 0, stop) if tokenizer.version > 2 else before
            if is_initial:
                return False
        if index in open_in_lower_case or in_capitals(index):
            return before.lower() not in _TITLES and not (len(before) == 1 and before.islower())
        return before not in TITLES

    return [end for stop, end, kind, index in found if ends_sentence(stop, end, kind, index)]


def _with_original_offsets(batch: TokenBatch, edited: Mapping[int, PlainText]) -> TokenBatch:
    """Return the batch with offsets into the user's texts. `edited` has those that held markup."""
    if not edited:
        return batch
    starts, ends = batch.starts.copy(), batch.ends.copy()
    text_ids = batch.text_ids.repeat(batch.lengths)
    firsts = np.flatnonzero(np.diff(text_ids, prepend=-1)).tolist()
    for first, stop in pairwise([*firsts, len(text_ids)]):
        if text := edited.get(int(text_ids[first])):
            rows = slice(first, stop)
            starts[rows], ends[rows] = text.original_offsets(starts[rows], ends[rows])
    return batch._replace(starts=starts, ends=ends)


def _cut_long_sentences(batch: TokenBatch) -> TokenBatch:
    """Return the batch with each sentence of more than `MAX_TOKENS` cut into several."""
    if len(batch.tokens) <= MAX_TOKENS or batch.lengths.max() <= MAX_TOKENS:
        return batch
    counts = (batch.lengths + MAX_TOKENS - 1) // MAX_TOKENS
    lengths = np.full(counts.sum(), MAX_TOKENS)
    lengths[counts.cumsum() - 1] = (batch.lengths - 1) % MAX_TOKENS + 1
    return batch._replace(lengths=lengths, text_ids=batch.text_ids.repeat(counts))
