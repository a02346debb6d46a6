"""The compiled `Splitter`: Python sees each distinct word once, and never a token or a sentence."""

from itertools import chain, pairwise
from threading import Lock

import numpy as np
import regex

from nertagger.kernels import scanning
from nertagger.kernels.arrays import Codes, Integers
from nertagger.kernels.chain import Booleans
from nertagger.kernels.strings import Strings, StringTable, gather
from nertagger.text import splitting
from nertagger.text.batch import Forms, edges_of
from nertagger.text.characters import UNSPACED, Classifier, code_points, decoded
from nertagger.text.spacing import JOINED, NEW_LINE, unmarked
from nertagger.text.splitting import Newlines, Scanned, Splitter
from nertagger.text.tokenizer import SPELLING_MARKS, TITLES, Tokenizer

# A table of strings starts empty again once it has so many, or so many characters.
_CAPACITY = 2**16
_CHARACTERS = 2**20

_PATTERNS = {
    scanning.BLANK: r"\s",
    scanning.LINE: f"[{splitting.LINE_BREAKS}]",
    scanning.PARAGRAPH: f"[{splitting.PARAGRAPH_BREAKS}]",
    scanning.STOP: r"\p{STerm}",
    scanning.WIDE_STOP: f"[{splitting.WIDE_STOPS}]",
    scanning.POINT: "[.．]",
    scanning.CLOSER: splitting.CLOSER,
    scanning.LETTER: r"\p{L}",
    scanning.CAPITAL: r"\p{Lu}",
    scanning.SMALL: r"\p{Ll}",
    scanning.MARK: r"\p{M}",
    scanning.NUMBER: r"\p{N}",
    scanning.DIGIT: r"\d",
    scanning.UNSPACED: UNSPACED.pattern,
    scanning.SPELT: f"[{SPELLING_MARKS}]",
    scanning.BINDING: r"[.．\p{Grapheme_Cluster_Break=Prepend}]",
}
_TESTS = {flag: regex.compile(pattern).match for flag, pattern in _PATTERNS.items()} | {
    scanning.SPACE: str.isspace,
    scanning.LOWER: str.islower,
    scanning.UPPER: str.isupper,
    scanning.TITLE: lambda character: character.istitle() and not character.isupper(),
    scanning.IDEOGRAPH: lambda character: "\u4e00" <= character <= "\u9fa5",
}
_TITLES = scanning.packed(TITLES)


def _flags_of(character: str) -> int:
    return scanning.KNOWN + sum(flag for flag, test in _TESTS.items() if test(character))


_flags = Classifier(_flags_of, np.uint32)


class Scanner(Splitter):
    def __init__(self, tokenizer: Tokenizer) -> None:
        super().__init__(tokenizer)
        self._words = _Numbering()
        self._contexts = _Numbering()
        self._forms = _Numbering()
        # Without this, a text in Chinese would hardly ever repeat a word.
        self._cuts_ideographs = not UNSPACED.search("".join(tokenizer.clitics))
        # Most words are cut as all others of their pattern are, and Python sees only one of those.
        self._has_patterns = not (
            tokenizer.special_cases or tokenizer.joined_prefixes or tokenizer.joined_suffixes
        )

    def number(self, tokens: list[str]) -> tuple[Forms, Integers]:
        return self._forms.number(Strings(code_points("".join(tokens)), edges_of(tokens)))

    def scan(self, joined: str, text_starts: Integers, newlines: Newlines) -> Scanned | None:
        tokenizer = self.tokenizer
        codes = code_points(joined)
        flags = _flags.of_codes(codes)
        word_starts, word_ends = scanning.words(flags, self._cuts_ideographs)
        if not len(word_starts):
            return None
        if self._has_patterns:
            spellings = scanning.patterns(codes, flags, word_starts, word_ends)
        else:
            spellings = gather(codes, word_starts, word_ends)
        words, word_ids = self._words.number(spellings)
        starts, ends, marks = scanning.tokens(
            word_starts,
            word_ends,
            word_ids,
            edges=words.table.edges,
            cuts=words.derived("cuts", self._cuts),
            joined=ord(JOINED) if tokenizer.fine else 0,
        )
        reasons = scanning.sentence_starts(
            codes,
            flags,
            starts,
            ends,
            text_starts,
            _TITLES,
            version=tokenizer.version,
            fine=tokenizer.fine,
            stops_apart=tokenizer.fine or tokenizer.unit == "character",
            line_breaks=1 if newlines == "break" else 2,
        )
        firsts = reasons.nonzero()[0]
        if tokenizer.non_breaking:
            inner = firsts[reasons[firsts] < scanning.FIRST_OF_TEXT]
            if len(inner):
                joined_on = inner[~self._may_break(codes, flags, starts[inner])]
                if tokenizer.fine:
                    marks[joined_on[reasons[joined_on] & scanning.AFTER_LINE > 0]] = ord(NEW_LINE)
                reasons[joined_on] = 0
                firsts = reasons.nonzero()[0]
        return Scanned(
            *self._forms.number(gather(codes, starts, ends, marks)), starts, ends, firsts
        )

    def _cuts(self, words: list[str]) -> np.ndarray:
        """Return what begins at each character of these words."""
        tokens = list(chain.from_iterable(map(self.tokenizer.split_word, words)))
        written = unmarked(tokens) if self.tokenizer.fine else tokens
        edges = edges_of(written)
        cuts = np.zeros(edges[-1], np.uint8)
        cuts[edges[:-1]] = scanning.TOKEN
        if self.tokenizer.fine:
            is_marked = np.diff(edges_of(tokens) - edges) > 0
            cuts[edges[:-1][is_marked]] = scanning.JOINED_TOKEN
        return cuts

    def _may_break(self, codes: Codes, flags: Codes, offsets: Integers) -> Booleans:
        def judge(contexts: list[str]) -> Booleans:
            return np.array([self.may_break(context, len(context)) for context in contexts])

        starts = scanning.context_starts(codes, flags, offsets)
        contexts, ids = self._contexts.number(gather(codes, starts, offsets))
        return contexts.derived("may break", judge)[ids]


class _TabledForms(Forms):
    """Forms that are also in a hash table, under the same numbers."""

    def __init__(self, capacity: int, characters: int) -> None:
        super().__init__([], capacity)
        self.table = StringTable(capacity, characters)
        self._adding = Lock()

    def number(self, strings: Strings) -> Integers | None:
        """Return each string's number, or None if there is no room for the new ones."""
        table = self.table
        numbers, misses = table.find(strings, len(self.strings))
        if not misses:
            return numbers
        with self._adding:
            count, has_room = table.add(strings, len(self.strings), numbers)
            edges = table.edges[len(self.strings) : count + 1]
            text = decoded(table.codes[edges[0] : edges[-1]])
            self.strings += [
                text[start:end] for start, end in pairwise((edges - edges[0]).tolist())
            ]
        return numbers if has_room else None


class _Numbering:
    """Numbers distinct strings in bounded memory, for any number of threads."""

    def __init__(self) -> None:
        self._forms: _TabledForms | None = None

    def number(self, strings: Strings) -> tuple[_TabledForms, Integers]:
        forms = self._forms
        numbers = forms.number(strings) if forms else None
        if forms is None or numbers is None:  # Other threads may go on reading the full one.
            forms = _TabledForms(
                capacity=max(_CAPACITY, len(strings.edges)),
                characters=max(_CHARACTERS, len(strings.codes)),
            )
            numbers = forms.number(strings)
            assert numbers is not None
            self._forms = forms
        return forms, numbers
