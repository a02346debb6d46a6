"""Finding the words, tokens and sentences of raw text, from its code points and their flags.

`text.splitting` defines all that is computed here, in plain Python.
"""

from collections.abc import Iterable

import numpy as np

from nertagger.kernels.arrays import Codes, Integers, require, require_indices, require_slices
from nertagger.kernels.compiling import compiled, helper
from nertagger.kernels.strings import Strings, check_slices

# A character's flags.
(
    KNOWN,
    SPACE,  # for `str.split`
    BLANK,  # for a pattern's \s
    LINE,
    PARAGRAPH,
    STOP,
    WIDE_STOP,
    POINT,
    CLOSER,
    LETTER,
    CAPITAL,
    SMALL,
    MARK,
    NUMBER,
    DIGIT,
    UNSPACED,
    LOWER,  # These three are for `str.islower` and `str.isupper`.
    UPPER,
    TITLE,
    IDEOGRAPH,
    BINDING,  # A word that has one is not cut between its ideographs.
    SPELT,  # The letters of a word that has one are kept in its pattern.
) = (1 << bit for bit in range(22))

# What begins at a character of a word.
NOTHING, TOKEN, JOINED_TOKEN = range(3)

# Why a token begins a sentence.
AFTER_LINE, AFTER_STOP, FIRST_OF_TEXT = 1, 2, 4

# What follows a run of stops.
_NO_END, _WIDE, _BEFORE_SMALL, _BEFORE_OTHER, _RUN_ON, _BEFORE_UNSPACED = range(6)
_CR, _LF, _SPACE, _FULL_STOP, _SLASH, _EXCLAMATION, _QUESTION = map(ord, "\r\n ./!?")
_ZERO, _SMALL_A, _CAPITAL_A = map(ord, "0aA")
_LONGEST_TITLE = 6


def packed(titles: Iterable[str]) -> Integers:
    """Return ASCII words of up to six letters as numbers, for `sentence_starts`."""
    return np.array([int.from_bytes(title.encode("ascii")) for title in titles], np.int64)


def words(flags: Codes, cuts_ideographs: bool) -> tuple[Integers, Integers]:
    """Return the starts and ends of what lies between white space, and maybe two ideographs."""
    require(flags, np.uint32, None)
    return _words(flags, cuts_ideographs)


def patterns(codes: Codes, flags: Codes, starts: Integers, ends: Integers) -> Strings:
    """Return the words with 0, a and A for the ASCII digits, small letters and capitals."""
    require_slices(codes, starts, ends)
    require(flags, np.uint32, len(codes))
    return Strings(*_patterns(codes, flags, starts, ends))


def tokens(
    starts: Integers,
    ends: Integers,
    numbers: Integers,
    edges: Integers,
    cuts: np.ndarray,
    joined: int,
) -> tuple[Integers, Integers, Codes]:
    """Return each token's start, end and mark, which is 0 or `joined`.

    Args:
        starts: [word]
        ends: [word]
        numbers: [word], its number among the distinct words.
        edges: [distinct word + 1], where each one's characters start in `cuts`.
        cuts: [character of a distinct word], what begins there.
        joined: The mark of a token that carries on a word.
    """
    require(cuts, np.uint8, None)
    require(edges, np.int64, None)
    require(starts, np.int64, len(numbers))
    require(ends, np.int64, len(numbers))
    require_indices(numbers, len(edges), None)
    return _tokens(starts, ends, numbers, edges, cuts, joined)


def sentence_starts(
    codes: Codes,
    flags: Codes,
    starts: Integers,
    ends: Integers,
    text_starts: Integers,
    titles: Integers,
    *,
    version: int,
    fine: bool,
    stops_apart: bool,
    line_breaks: int,
) -> np.ndarray:
    """Return [token]: the reasons why it begins a sentence, as bits.

    The texts are parted by one character. `line_breaks` is how many of them end a sentence.
    """
    require_slices(codes, starts, ends)
    require(flags, np.uint32, len(codes))
    require_indices(text_starts, len(codes) + 2, None)
    require(titles, np.int64, None)
    rules = version, fine, stops_apart, line_breaks
    return _sentence_starts(codes, flags, starts, ends, text_starts, titles, *rules)


def context_starts(codes: Codes, flags: Codes, offsets: Integers) -> Integers:
    """Return, for each offset, one before which `splitting.break_contexts` reads nothing."""
    require(codes, np.uint32, None)
    require(flags, np.uint32, len(codes))
    require_indices(offsets, len(codes), None)
    return _context_starts(codes, flags, offsets)


@compiled
def _words(flags: Codes, cuts_ideographs: bool) -> tuple[Integers, Integers]:
    starts = np.empty(len(flags), np.int64)
    ends = np.empty(len(flags), np.int64)
    count = end = 0
    while True:
        start = _skip(flags, end, len(flags), SPACE)
        if start == len(flags):
            return starts[:count], ends[:count]
        end = start
        seen = 0
        while end < len(flags) and not flags[end] & SPACE:
            seen |= flags[end]
            end += 1
        if cuts_ideographs and seen & (IDEOGRAPH | BINDING) == IDEOGRAPH:
            for index in range(start + 1, end):
                if flags[index - 1] & flags[index] & IDEOGRAPH:
                    starts[count] = start
                    ends[count] = start = index
                    count += 1
        starts[count] = start
        ends[count] = end
        count += 1


@compiled
def _patterns(
    codes: Codes, flags: Codes, starts: Integers, ends: Integers
) -> tuple[Codes, Integers]:
    check_slices(codes, starts, ends)
    edges = np.zeros(len(starts) + 1, np.int64)
    for word in range(len(starts)):
        edges[word + 1] = edges[word] + ends[word] - starts[word]
    written = np.empty(edges[-1], np.uint32)
    size = 0
    for word in range(len(starts)):
        seen = 0
        for index in range(starts[word], ends[word]):
            seen |= flags[index]
        replaced = DIGIT if seen & SPELT else DIGIT | SMALL | CAPITAL
        for index in range(starts[word], ends[word]):
            flag = flags[index] & replaced if codes[index] < 128 else 0
            letter = _SMALL_A if flag == SMALL else _CAPITAL_A
            written[size] = codes[index] if not flag else _ZERO if flag == DIGIT else letter
            size += 1
    return written, edges


@compiled
def _tokens(
    word_starts: Integers,
    word_ends: Integers,
    numbers: Integers,
    edges: Integers,
    cuts: np.ndarray,
    joined: int,
) -> tuple[Integers, Integers, Codes]:
    size = 0
    for word in range(len(numbers)):
        length = word_ends[word] - word_starts[word]
        if not (length > 0 and 0 <= edges[numbers[word]] <= len(cuts) - length):
            raise IndexError("expected cuts for every character of a word")
        size += length
    starts = np.empty(size, np.int64)
    ends = np.empty(size, np.int64)
    marks = np.empty(size, np.uint32)
    count = 0
    for word in range(len(numbers)):
        start = word_starts[word]
        first_cut = edges[numbers[word]]
        starts[count] = start
        marks[count] = joined if word and word_ends[word - 1] == start else 0
        for offset in range(1, word_ends[word] - start):
            if cuts[first_cut + offset] != NOTHING:
                ends[count] = start + offset
                count += 1
                starts[count] = start + offset
                marks[count] = joined if cuts[first_cut + offset] == JOINED_TOKEN else 0
        ends[count] = word_ends[word]
        count += 1
    return starts[:count], ends[:count], marks[:count]


@compiled
def _sentence_starts(
    codes: Codes,
    flags: Codes,
    starts: Integers,
    ends: Integers,
    text_starts: Integers,
    titles: Integers,
    version: int,
    fine: bool,
    stops_apart: bool,
    line_breaks: int,
) -> np.ndarray:
    check_slices(codes, starts, ends)
    reasons = np.zeros(len(starts), np.uint8)
    found = np.empty((len(starts), 3), np.int64)  # Each possible end: its token, end and kind.
    token = 0
    for text in range(len(text_starts) - 1):
        text_end = text_starts[text + 1] - 1
        first = token
        count = done = before_small = before_other = 0
        while token < len(starts) and starts[token] < text_end:
            start = starts[token]
            if token == first:
                reasons[token] = FIRST_OF_TEXT
            elif _breaks_line(codes, flags, ends[token - 1], start, line_breaks):
                reasons[token] = AFTER_LINE
            if flags[start] & STOP and start >= done:
                kind, end = _ending(codes, flags, start, text_end, version)
                if kind != _NO_END:
                    found[count, 0], found[count, 1], found[count, 2] = token, end, kind
                    count += 1
                    done = end
                    before_small += kind == _BEFORE_SMALL and codes[start] == _FULL_STOP
                    before_other += kind == _BEFORE_OTHER
            token += 1
        if not count:
            continue

        cases = 0
        for index in range(text_starts[text], text_end):
            cases |= flags[index] & (LOWER | UPPER | TITLE)
        opens_small = before_small > max(1, 1.5 * before_other)
        opens_small |= before_small > 0 and cases == LOWER
        ignores_case = opens_small or cases == UPPER
        for candidate in range(count):
            following, end, kind = found[candidate, 0], found[candidate, 1], found[candidate, 2]
            stop = starts[following]
            if version == 1:
                is_end = kind in (_BEFORE_OTHER, _WIDE)
            elif kind == _BEFORE_SMALL and not opens_small:
                is_end = False
            elif not flags[stop] & POINT:
                is_end = True
            elif (fine and _number_follows(flags, end)) or (stops_apart and kind == _RUN_ON):
                is_end = False
            else:
                word_start = _skip_back(flags, stop, _LONGEST_TITLE, CAPITAL | SMALL)
                size = stop - word_start
                is_initial = _follows_initial(codes, flags, stop) if version > 2 else size == 1
                is_end = not (
                    (stops_apart and size < 2 and is_initial)
                    or (ignores_case and size == 1 and flags[word_start] & LOWER != 0)
                    or _is_title(codes, word_start, stop, titles, ignores_case)
                )
            while following < token and starts[following] < end:
                following += 1
            if is_end and following < token:
                reasons[following] |= AFTER_STOP
    return reasons


@helper
def _breaks_line(codes: Codes, flags: Codes, start: int, end: int, line_breaks: int) -> bool:
    """Whether the white space before the token at `end` has a new paragraph, or so many lines."""
    lines = 0
    for index in range(start, end):
        if flags[index] & PARAGRAPH:
            return True
        if flags[index] & LINE and not (codes[index] == _CR and codes[index + 1] == _LF):
            lines += 1
    return lines >= line_breaks


@helper
def _ending(codes: Codes, flags: Codes, start: int, limit: int, version: int) -> tuple[int, int]:
    """Return what follows the stops from `start` on, and where a sentence would end there."""
    is_wide = flags[start] & WIDE_STOP
    if not is_wide and start and flags[start - 1] & STOP:
        return _NO_END, start
    stops_end = _skip(flags, start, limit, STOP)
    end = _skip(flags, stops_end, limit, CLOSER)
    if is_wide:
        return _WIDE, end
    following = _skip(flags, end, limit, BLANK)
    if end < following < limit:
        return _BEFORE_SMALL if flags[following] & SMALL else _BEFORE_OTHER, end
    if _runs_on(flags, stops_end, limit, 3 if version > 2 else 0):
        return _RUN_ON, stops_end
    last = codes[stops_end - 1]
    if last in (_EXCLAMATION, _QUESTION) and end < limit and flags[end] & UNSPACED:
        return _BEFORE_UNSPACED, end
    return _NO_END, start


@helper
def _runs_on(flags: Codes, offset: int, limit: int, marks: int) -> bool:
    """Whether it is as in `London.Peter`. A letter may bear `marks`; with 0, marks are letters."""
    if not (flags[offset - 1] & POINT and offset < limit and flags[offset] & CAPITAL):
        return False
    second = _skip(flags, offset + 1, min(offset + 1 + marks, limit), MARK)
    if second == limit or not flags[second] & SMALL:
        return False
    letters = LETTER | NUMBER if marks else LETTER | NUMBER | MARK
    before = offset - 1
    for _ in range(2):
        before = _skip_back(flags, before, marks, MARK) - 1
        if before < 0 or not flags[before] & letters:
            return False
    return True


@helper
def _number_follows(flags: Codes, offset: int) -> bool:
    following = _skip(flags, offset, len(flags), BLANK)
    return offset < following < len(flags) and flags[following] & DIGIT != 0


@helper
def _follows_initial(codes: Codes, flags: Codes, offset: int) -> bool:
    """Whether a single letter stands before the offset, with any marks and maybe a slash."""
    if offset and codes[offset - 1] == _SLASH:
        offset -= 1
    letter = _skip_back(flags, offset, 3, MARK) - 1
    if letter < 0 or not flags[letter] & (CAPITAL | SMALL):
        return False
    before = _skip_back(flags, letter, 3, MARK) - 1
    return before < 0 or not flags[before] & (CAPITAL | SMALL)


@helper
def _is_title(codes: Codes, start: int, end: int, titles: Integers, ignores_case: bool) -> bool:
    word = 0
    for index in range(start, end):
        if codes[index] > 127:
            return False
        word = word << 8 | codes[index]
    case_bits = 0x202020202020 if ignores_case else 0
    is_title = False
    for title in titles:
        is_title |= title | case_bits == word | case_bits
    return is_title


@compiled
def _context_starts(codes: Codes, flags: Codes, offsets: Integers) -> Integers:
    starts = np.empty(len(offsets), np.int64)
    for item, offset in enumerate(offsets):
        marks_end = start = _skip_back(flags, offset, offset, BLANK)
        while start > max(marks_end - 3, 0) and not flags[start - 1] & (
            BLANK | LETTER | MARK | DIGIT
        ):
            start -= 1
        if start and codes[start - 1] == _SPACE:
            start -= 1
        if start and flags[start - 1] & UNSPACED:
            starts[item] = start - 1
        else:
            starts[item] = _skip_back(flags, start, 24, LETTER | MARK | DIGIT)
    return starts


@helper
def _skip(flags: Codes, offset: int, limit: int, any_of: int) -> int:
    """Return the first offset from this one on whose character has none of the flags."""
    while offset < limit and flags[offset] & any_of:
        offset += 1
    return offset


@helper
def _skip_back(flags: Codes, offset: int, most: int, any_of: int) -> int:
    """Return the start of the run of at most `most` such characters that ends at the offset."""
    limit = max(offset - most, 0)
    while offset > limit and flags[offset - 1] & any_of:
        offset -= 1
    return offset
