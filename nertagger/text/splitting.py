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
_CHARACTERS, _TOKENS = 2**15, 2**13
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
    for split in tokenize_batches(tokenizer, [text], [0], newlines):
        columns = split.tokens, split.starts.tolist(), split.ends.tolist()
        yield from map(Tokens, *(by_sentence(column, split.lengths) for column in columns))


def tokenize_batches(
    tokenizer: Tokenizer, contents: Sequence[Content], order: Iterable[int], newlines: Newlines
) -> Iterator[TokenBatch]:
    """The sentences of the texts whose numbers are in `order`, some thousand tokens at a time."""
    for numbers in _batches(contents, order):
        batch, text_ids = [contents[number] for number in numbers], np.array(numbers)
        if not isinstance(batch[0], str):
            yield _of_tokens(tokenizer, batch, text_ids)
            continue
        plain = [plain_text(text, tokenizer.markup) for text in batch]  # type: ignore[arg-type]
        texts = [text.text for text in plain]
        if len(texts[0]) > _CHARACTERS:
            parts: Iterable[TokenBatch | None] = _of_long_text(
                tokenizer, texts[0], text_ids, newlines
            )
        else:
            parts = [_of_texts(tokenizer, texts, text_ids, newlines)]
        edited = {n: text for n, text in zip(numbers, plain, strict=True) if text.edits}
        for split in filter(None, parts):
            yield _with_original_offsets(split, edited)


def break_contexts(text: str, offset: int) -> tuple[str, str]:
    """Describe a sentence break before that offset: by the word before it, and by its shape.

    After `Avda. ` they are `avda.` and `<Xx>.`. Each line break adds a `¶`, up to two.
    """
    match = _BEFORE_BREAK.match(text, 0, offset)
    assert match is not None
    word, ending, space = match.group("word", "marks", "space")
    if space not in ("", " "):
        is_paragraph = "\f" in space or "\u2029" in space
        ending += "¶" * (2 if is_paragraph else min(len(_LINE_BREAK.findall(space)), 2))
    word = word or ""
    if word[:1].isupper():
        shape = "X" if len(word) == 1 else "XX" if word.isupper() else "Xx"
    else:
        shape = "0" if word.isdigit() else "x" if word else ""
    return word.lower() + ending, f"<{shape}>{ending}"


def _with_original_offsets(split: TokenBatch, edited: Mapping[int, PlainText]) -> TokenBatch:
    """`edited` has the texts that held markup, by their numbers."""
    if not edited:
        return split
    starts, ends = split.starts.copy(), split.ends.copy()
    text_ids = split.text_ids.repeat(split.lengths)
    firsts = np.flatnonzero(np.diff(text_ids, prepend=-1)).tolist()
    for first, stop in pairwise([*firsts, len(text_ids)]):
        if text := edited.get(int(text_ids[first])):
            rows = slice(first, stop)
            starts[rows], ends[rows] = text.original_offsets(starts[rows], ends[rows])
    return split._replace(starts=starts, ends=ends)


def _batches(contents: Sequence[Content], order: Iterable[int]) -> Iterator[list[int]]:
    """Texts of one kind that fit a batch, or one that is too long for any. None is empty."""
    numbers: list[int] = []
    room, of_raw = 0, False
    for number in order:
        size, raw = len(contents[number]), isinstance(contents[number], str)
        if not size:
            continue
        if size > room or raw != of_raw:
            if numbers:
                yield numbers
            numbers, room, of_raw = [], _CHARACTERS if raw else _TOKENS, raw
        numbers.append(number)
        room -= size
    if numbers:
        yield numbers


def _of_tokens(
    tokenizer: Tokenizer, batch: Sequence[Sequence[str]], text_ids: Integers
) -> TokenBatch:
    tokens, lengths = list(chain.from_iterable(batch)), list(map(len, batch))
    if tokenizer.splits_any(tokens):
        units = list(map(tokenizer.units, batch))
        tokens = list(chain.from_iterable(own.tokens for own in units))
        lengths = [len(own.tokens) for own in units]
        starts = np.fromiter(chain.from_iterable(own.starts for own in units), np.int64)
    else:
        starts = np.arange(len(tokens))
        if len(lengths) > 1:
            starts -= (np.cumsum(lengths) - lengths).repeat(lengths)
    return _limited(TokenBatch(tokens, starts, starts + 1, np.array(lengths), text_ids))


def _of_long_text(
    tokenizer: Tokenizer, text: str, text_ids: Integers, newlines: Newlines
) -> Iterator[TokenBatch]:
    """A part at a time. Each begins with the sentences that the one before could not finish."""
    done, size = 0, _CHARACTERS
    while done < len(text):
        split = _of_texts(tokenizer, [text[done : done + size]], text_ids, newlines)
        if split is None:
            done += size
            continue
        whole, following = len(split.lengths), size
        if done + size < len(text):
            openings = split.starts[split.lengths.cumsum() - split.lengths]
            whole = max(int(openings.searchsorted(size - _MARGIN)) - 1, 0)
            following = int(openings[whole])
        if whole:
            split = split.part(0, whole)
            yield split._replace(starts=split.starts + done, ends=split.ends + done)
        done, size = done + following, _CHARACTERS if whole else 2 * size


def _of_texts(
    tokenizer: Tokenizer, texts: Sequence[str], text_ids: Integers, newlines: Newlines
) -> TokenBatch | None:
    whole = "\n".join(texts)
    tokens = tokenizer.tokens(whole)
    if not tokens:
        return None
    # The tokens hold every character but white space, in order.
    classes = _classes(whole.replace("\r\n", " \n"))
    written = unmarked(tokens) if tokenizer.fine else tokens
    sizes = np.fromiter(map(len, written), np.int64, len(tokens))
    starts = np.flatnonzero(classes >= _PLAIN)[sizes.cumsum() - sizes]
    offsets = np.fromiter(accumulate((len(text) + 1 for text in texts), initial=0), np.int64)

    # Each of these marks the first token at or after some places as the first of a sentence.
    opens = np.zeros(len(tokens) + 1, bool)
    opens[starts.searchsorted(np.flatnonzero(classes == _PARAGRAPH))] = True
    lines = starts.searchsorted(np.flatnonzero(classes == _LINE))
    opens[lines if newlines == "break" else lines[1:][lines[1:] == lines[:-1]]] = True
    opens_line = opens.copy()
    stops = starts[classes[starts] == _STOP]
    opens[starts.searchsorted(_endings(tokenizer, whole, texts, offsets, stops))] = True
    if tokenizer.non_breaking:
        candidates = np.flatnonzero(opens[:-1])
        opens[candidates] = _may_break(tokenizer, whole, starts[candidates].tolist())
    opens[starts.searchsorted(offsets)] = True
    if tokenizer.fine:
        for index in np.flatnonzero(opens_line & ~opens).tolist():
            tokens[index] = NEW_LINE + tokens[index]

    edges = np.flatnonzero(opens)
    lengths, sources = edges[1:] - edges[:-1], offsets.searchsorted(starts[edges[:-1]], "right") - 1
    starts -= offsets[sources].repeat(lengths)
    return _limited(TokenBatch(tokens, starts, starts + sizes, lengths, text_ids[sources]))


def _may_break(tokenizer: Tokenizer, text: str, offsets: Sequence[int]) -> list[bool]:
    non_breaking = tokenizer.non_breaking_set
    return [non_breaking.isdisjoint(break_contexts(text, offset)) for offset in offsets]


@cache
def _ending(run_on: str) -> regex.Pattern[str]:
    """Return the pattern of a sentence's end, which takes in closing quotes and brackets.

    A run of stops is tried only from its first, since it would fail alike from each of the others.
    """
    return regex.compile(
        rf"(?P<wide>[。！？｡።]\p{{STerm}}*+{_CLOSERS})"
        rf"|(?<!\p{{STerm}})\p{{STerm}}++"
        rf"(?:{_CLOSERS}(?=\s++(?:(?P<small>\p{{Ll}})|.))|(?P<run_on>{run_on})"
        rf"|(?<=[!?]){_CLOSERS}(?P<unspaced>(?={UNSPACED.pattern})))"
    )


def _endings(
    tokenizer: Tokenizer, whole: str, texts: Sequence[str], offsets: Integers, stops: Integers
) -> list[int]:
    """Where sentences end in the joined texts, given where each text and each stop begins."""
    sources = offsets.searchsorted(stops, "right") - 1
    text_ends = offsets[sources + 1] - 1
    found: list[tuple[int, int, str | None, int]] = []
    ending = _ending(tokenizer.run_on.pattern)
    done = 0
    for place, source, end in zip(
        stops.tolist(), sources.tolist(), text_ends.tolist(), strict=True
    ):
        if place >= done and (match := ending.match(whole, place, end)):
            found.append((place, done := match.end(), match.lastgroup, source))
    if tokenizer.version == 1:
        return [end for _, end, kind, _ in found if kind in (None, "wide")]

    # Some writers begin their sentences with small letters, whatever they do with names.
    smalls = Counter(
        source for at, _, kind, source in found if kind == "small" and whole[at] == "."
    )
    capitals = Counter(source for _, _, kind, source in found if kind is None)
    small_openings = {
        n for n, count in smalls.items() if count > max(1, 1.5 * capitals[n]) or texts[n].islower()
    }
    stops_apart = tokenizer.fine or tokenizer.unit == "character"
    in_capitals = cache(lambda source: texts[source].isupper())

    def ends(place: int, end: int, kind: str | None, source: int) -> bool:
        if kind == "small" and source not in small_openings:
            return False
        if whole[place] not in ".．":
            return True
        if tokenizer.fine and _NUMBER_NEXT.match(whole, end):  # As in `No. 5` and `km. 12`.
            return False
        # A title's or an initial's stop can be a token of its own, as in a model of characters.
        before = _WORD_BEFORE.match(whole, 0, place)[0]  # type: ignore[index]
        if stops_apart and kind == "run_on":
            return False
        if stops_apart and len(before) < 2:
            is_initial = _INITIAL_BEFORE.match(whole, 0, place) if tokenizer.version > 2 else before
            if is_initial:
                return False
        if source in small_openings or in_capitals(source):
            return before.lower() not in _TITLES and not (len(before) == 1 and before.islower())
        return before not in TITLES

    return [end for place, end, kind, source in found if ends(place, end, kind, source)]


def _limited(split: TokenBatch) -> TokenBatch:
    """An endless sentence is cut into several."""
    if len(split.tokens) <= MAX_TOKENS or split.lengths.max() <= MAX_TOKENS:
        return split
    counts = -(-split.lengths // MAX_TOKENS)
    lengths = np.full(counts.sum(), MAX_TOKENS)
    lengths[counts.cumsum() - 1] = (split.lengths - 1) % MAX_TOKENS + 1
    return split._replace(lengths=lengths, text_ids=split.text_ids.repeat(counts))
