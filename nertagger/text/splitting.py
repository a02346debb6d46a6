"""From texts to sentences. Raw text is split at stops and line breaks, and given tokens are one.

No sentence is longer than `MAX_TOKENS`, and how a text is split never depends on the others.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import accumulate, chain, groupby
from typing import Literal, NamedTuple

import numpy as np
import regex

from nertagger.io.limits import MAX_TOKENS
from nertagger.kernels.arrays import Integers
from nertagger.text.batch import Forms, TokenBatch, by_sentence, each_its_own, edges_of
from nertagger.text.characters import UNSPACED, Classifier
from nertagger.text.markup import PlainText, plain_texts
from nertagger.text.spacing import NEW_LINE, unmarked
from nertagger.text.tokenizer import TITLES, Tokenizer, Tokens

Content = str | Sequence[str]
Newlines = Literal["break", "space"]

# A longer text is split a window of so many characters at a time.
_CHARACTERS = 2**15
CHARACTERS_A_TOKEN = 6
# What follows can still change a sentence that ends this near the end of a part of a text.
_MARGIN = 256

LINE_BREAKS = "\n\r\v\x85\u2028"
PARAGRAPH_BREAKS = "\f\u2029"
WIDE_STOPS = "。！？｡።"
CLOSER = r"""[\p{Pe}\p{Pf}"']"""

_SPACE, _LINE, _PARAGRAPH, _PLAIN, _STOP = range(1, 6)
_IS_STOP = regex.compile(r"\p{STerm}")
_CLOSERS = f"{CLOSER}*+"
_WORD_BEFORE = regex.compile(r"(?r)[\p{Lu}\p{Ll}]{0,6}")
# A single letter, or one with a slash, as abbreviations such as `c/` have.
_INITIAL_BEFORE = regex.compile(r"(?r)(?<![\p{Lu}\p{Ll}]\p{M}{0,3})[\p{Lu}\p{Ll}]\p{M}{0,3}/?")
_BEFORE_BREAK = regex.compile(
    rf"(?r)(?P<word>{UNSPACED.pattern}|[\p{{L}}\p{{M}}--{UNSPACED.pattern}]{{1,24}}|\d{{1,24}})?"
    r" ?(?P<marks>[^\s\p{L}\p{M}\d]{0,3})(?P<space>\s*+)",
    regex.V1,
)
_NUMBER_NEXT = regex.compile(r"\s++\d")
_LINE_BREAK = regex.compile(f"\r\n|[{LINE_BREAKS}]")
_TITLES = {title.lower() for title in TITLES}


def _class_of(character: str) -> int:
    if character.isspace():
        if character in PARAGRAPH_BREAKS:
            return _PARAGRAPH
        return _LINE if character in LINE_BREAKS else _SPACE
    return _STOP if _IS_STOP.match(character) else _PLAIN


_classes = Classifier(_class_of)


class Scanned(NamedTuple):
    """The tokens of some joined texts, with offsets into the whole."""

    forms: Forms
    form_ids: Integers
    starts: Integers
    ends: Integers
    firsts: Integers  # [sentence]: its first token


def sentences(tokenizer: Tokenizer, text: str, newlines: Newlines = "break") -> Iterator[Tokens]:
    """Yield the sentences of one text. A `Splitter` is faster for many."""
    for batch in Splitter(tokenizer).tokenize_batches([text], newlines=newlines):
        tokens = by_sentence(batch.tokens(), batch.lengths)
        starts = by_sentence(batch.starts.tolist(), batch.lengths)
        ends = by_sentence(batch.ends.tolist(), batch.lengths)
        yield from map(Tokens, tokens, starts, ends)


class Splitter:
    """Turns texts into batches. The runtime has `scan` and `number` compiled."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer = tokenizer

    def tokenize_batches(
        self,
        contents: Sequence[Content],
        order: Integers | None = None,
        newlines: Newlines = "break",
        tokens: int = 2**13,
    ) -> Iterator[TokenBatch]:
        """Yield the texts' sentences, about so many `tokens` at a time. `order` lists text ids."""
        if order is None:
            order = np.arange(len(contents))
        else:
            contents = list(map(contents.__getitem__, order.tolist()))
        first = 0
        for group in _groups(contents, tokens):
            text_ids = order[first : first + len(group)]
            first += len(group)
            if isinstance(group[0], str):
                yield from self._from_raw(group, text_ids, newlines)  # type: ignore[arg-type]
            elif any(group):
                yield self._from_tokens(group, text_ids)

    def number(self, tokens: list[str]) -> tuple[Forms, Integers]:
        """Return forms that hold these tokens, and each token's number among them."""
        return each_its_own(tokens)

    def scan(self, joined: str, text_starts: Integers, newlines: Newlines) -> Scanned | None:
        """Return the tokens of texts that are joined by line breaks, or None if they have none."""
        tokenizer = self.tokenizer
        tokens = tokenizer.tokens(joined)
        if not tokens:
            return None
        # The tokens hold every character but white space, in order.
        classes = _classes(joined.replace("\r\n", " \n"))
        edges = edges_of(unmarked(tokens) if tokenizer.fine else tokens)
        starts = np.flatnonzero(classes >= _PLAIN)[edges[:-1]]

        # Each of these marks the first token at or after some places as the first of a sentence.
        opens = np.zeros(len(tokens) + 1, bool)
        opens[starts.searchsorted(np.flatnonzero(classes == _PARAGRAPH))] = True
        line_starts = starts.searchsorted(np.flatnonzero(classes == _LINE))
        if newlines != "break":  # Only an empty line counts: two line breaks before one token.
            line_starts = line_starts[1:][line_starts[1:] == line_starts[:-1]]
        opens[line_starts] = True
        opens_line = opens.copy()
        stops = starts[classes[starts] == _STOP]
        opens[starts.searchsorted(_sentence_ends(tokenizer, joined, text_starts, stops))] = True
        if tokenizer.non_breaking:
            candidates = np.flatnonzero(opens[:-1])
            opens[candidates] = [self.may_break(joined, n) for n in starts[candidates].tolist()]
        opens[starts.searchsorted(text_starts)] = True
        if tokenizer.fine:
            for index in np.flatnonzero(opens_line & ~opens).tolist():
                tokens[index] = NEW_LINE + tokens[index]
        ends = starts + np.diff(edges)
        return Scanned(*self.number(tokens), starts, ends, np.flatnonzero(opens[:-1]))

    def may_break(self, text: str, offset: int) -> bool:
        """Whether the tokenizer has not learned that no sentence ends in such a place."""
        return not any(map(self.tokenizer.is_non_breaking, break_contexts(text, offset)))

    def _from_tokens(self, given: Sequence[Sequence[str]], text_ids: Integers) -> TokenBatch:
        if not all(given):
            text_ids = text_ids[list(map(bool, given))]
            given = list(filter(None, given))
        tokens = list(chain.from_iterable(given))
        if self.tokenizer.splits_any(tokens):
            units = list(map(self.tokenizer.units, given))
            given = [sentence.tokens for sentence in units]
            tokens = list(chain.from_iterable(given))
            starts = np.fromiter(chain.from_iterable(unit.starts for unit in units), np.int64)
            lengths = np.fromiter(map(len, given), np.int64)
        else:
            starts = np.arange(len(tokens))
            lengths = np.array(list(map(len, given)), np.int64)
            if len(lengths) > 1:
                starts -= (lengths.cumsum() - lengths).repeat(lengths)
        batch = TokenBatch(*self.number(tokens), starts, starts + 1, lengths, text_ids)
        return _cut_long_sentences(batch)

    def _from_raw(
        self, texts: Sequence[str], text_ids: Integers, newlines: Newlines
    ) -> Iterator[TokenBatch]:
        edited = plain_texts(texts, self.tokenizer.markup)
        if edited:
            texts = list(texts)
            for index, plain in edited.items():
                texts[index] = plain.text
            edited = {int(text_ids[index]): plain for index, plain in edited.items()}
        batches: Iterable[TokenBatch | None]
        if len(texts[0]) > _CHARACTERS:
            batches = self._from_long_text(texts[0], text_ids, newlines)
        else:
            batches = [self._from_texts(texts, text_ids, newlines)]
        for batch in filter(None, batches):
            yield _with_original_offsets(batch, edited)

    def _from_long_text(
        self, text: str, text_ids: Integers, newlines: Newlines
    ) -> Iterator[TokenBatch]:
        """Yield a batch for each window of the text. The next rereads unfinished sentences."""
        offset = 0
        window = _CHARACTERS
        while offset < len(text):
            batch = self._from_texts([text[offset : offset + window]], text_ids, newlines)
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
        self, texts: Sequence[str], text_ids: Integers, newlines: Newlines
    ) -> TokenBatch | None:
        """Return the sentences of plain texts, or None if they hold only white space."""
        text_starts = edges_of(texts) + np.arange(len(texts) + 1)
        scanned = self.scan("\n".join(texts), text_starts, newlines)
        if scanned is None:
            return None
        forms, form_ids, starts, ends, firsts = scanned
        lengths = np.concatenate([firsts[1:], [len(starts)]]) - firsts
        text_indices = text_starts.searchsorted(starts[firsts], "right") - 1
        offsets = text_starts[text_indices].repeat(lengths)
        batch = TokenBatch(
            forms, form_ids, starts - offsets, ends - offsets, lengths, text_ids[text_indices]
        )
        return _cut_long_sentences(batch)


def _groups(contents: Sequence[Content], tokens: int) -> Iterator[Sequence[Content]]:
    """Yield runs of texts that fit one batch, or one that is too long for any.

    A group is all raw text or all given tokens.
    """
    if len(contents) == 1:
        yield contents
        return
    for is_raw, run in groupby(contents, str.__instancecheck__):
        texts = list(run)
        ends = list(accumulate(map(len, texts), initial=0))
        room = CHARACTERS_A_TOKEN * tokens if is_raw else tokens
        if is_raw and max(map(len, texts)) > _CHARACTERS:
            room = min(room, _CHARACTERS)
        first = 0
        while first < len(texts):
            stop = max(bisect_right(ends, ends[first] + room) - 1, first + 1)
            yield texts[first:stop]
            first = stop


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
        rf"(?P<wide>[{WIDE_STOPS}]\p{{STerm}}*+{_CLOSERS})"
        rf"|(?<!\p{{STerm}})\p{{STerm}}++"
        rf"(?:{_CLOSERS}(?=\s++(?:(?P<small>\p{{Ll}})|.))|(?P<run_on>{run_on})"
        rf"|(?<=[!?]){_CLOSERS}(?P<unspaced>(?={UNSPACED.pattern})))"
    )


def _sentence_ends(
    tokenizer: Tokenizer, joined: str, text_starts: Integers, stops: Integers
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

    def text(index: int) -> str:
        return joined[text_starts[index] : text_starts[index + 1] - 1]

    # Some writers begin their sentences with small letters, whatever they do with names.
    before_small = Counter(
        index for stop, _, kind, index in found if kind == "small" and joined[stop] == "."
    )
    before_capital = Counter(index for _, _, kind, index in found if kind is None)
    open_in_lower_case = {
        index
        for index, count in before_small.items()
        if count > max(1, 1.5 * before_capital[index]) or text(index).islower()
    }
    stops_apart = tokenizer.fine or tokenizer.unit == "character"
    in_capitals = cache(lambda index: text(index).isupper())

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
    firsts = np.flatnonzero(np.diff(text_ids, prepend=-1))
    stops = np.append(firsts[1:], len(text_ids))
    for run in np.flatnonzero(np.isin(text_ids[firsts], list(edited))).tolist():
        rows = slice(firsts[run], stops[run])
        text = edited[int(text_ids[rows.start])]
        starts[rows], ends[rows] = text.original_offsets(starts[rows], ends[rows])
    return batch._replace(starts=starts, ends=ends)


def _cut_long_sentences(batch: TokenBatch) -> TokenBatch:
    """Return the batch with each sentence of more than `MAX_TOKENS` cut into several."""
    if len(batch.form_ids) <= MAX_TOKENS or batch.lengths.max() <= MAX_TOKENS:
        return batch
    counts = (batch.lengths + MAX_TOKENS - 1) // MAX_TOKENS
    lengths = np.full(counts.sum(), MAX_TOKENS)
    lengths[counts.cumsum() - 1] = (batch.lengths - 1) % MAX_TOKENS + 1
    return batch._replace(lengths=lengths, text_ids=batch.text_ids.repeat(counts))
