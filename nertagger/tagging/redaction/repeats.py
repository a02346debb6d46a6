"""A name that is hidden once is hidden throughout its document, with its surname and initials."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Literal

import regex

from nertagger.tagging.redaction.finding import Finder
from nertagger.tagging.redaction.hits import REPEAT, Hit, Hits, Views
from nertagger.text.markup import plain_text
from nertagger.text.names import MAX_NAME, Names, crosses_a_stop, folded, other_orders
from nertagger.text.tokenizer import TITLES

Case = Literal["any", "capitalised", "capitals", "reordered"]

# A word that the model knows, and that a document has so many times as often in lower case as it
# was found, is an ordinary one. Or one slip in an archive would hide every `said`.
_ORDINARY = 20
_LEAST_LIKELY = 0.1

_PERSON_TYPE = regex.compile(
    r"(?i)(?<![a-z])(?:per|pers|person[ae]?|(?:first|last|full|given|sur)?_?name|nombre|nome?|naam"
    r"|patient|doctor|staff|author)(?![a-z])|人名|姓名"
)
_WORD = regex.compile(r"[\p{L}\p{M}\p{Cf}'’]++")
_INITIAL = r"\p{Lu}\p{M}?\p{Ll}?\."
_INITIALS_BEFORE = regex.compile(
    rf"(?r)(?<![\p{{LC}}\d])(?:(?!(?:{'|'.join(TITLES)})\.){_INITIAL}[ \xa0-]?){{1,4}}"
)
_INITIALS_AFTER = regex.compile(
    r",?[ \xa0](?:\p{Lu}\p{M}?\.[ \xa0-]?){0,3}\p{Lu}\p{M}?(?:\.|(?<=\..))(?![\p{LC}\d])"
)
_MID_SENTENCE = regex.compile(r"(?r)[\p{L}\d,;(] ?")


def hits_in(
    finder: Finder, texts: Sequence[str], documents: Sequence[Hashable] | None = None
) -> tuple[list[list[Hit]], "Repeats"]:
    """Return all that is to be hidden in each text, and the names of their documents."""
    documents = range(len(texts)) if documents is None else documents
    views = Views(texts)
    found = finder.find(views, documents)
    repeats = Repeats(finder)
    for document, text, hits in zip(documents, texts, found, strict=True):
        repeats.add(document, text, hits)
    return repeats.completed(views, documents, found), repeats


class Repeats:
    """The names that were found in some documents, each of which has a key."""

    def __init__(self, finder: Finder) -> None:
        self._finder = finder
        # The label and the certainty, by folded name, and then by document and letter case.
        self._names: dict[str, dict[tuple[Hashable, Case], tuple[str, float]]] = defaultdict(dict)
        self._index: tuple[list[str], Names] | None = None
        self._times_found = Counter[tuple[Hashable, str]]()
        self._lower_case: defaultdict[Hashable, Counter[str]] = defaultdict(Counter)

    def add(self, document: Hashable, text: str, hits: Iterable[Hit]) -> None:
        self._index = None
        if len(text) > 4 * _ORDINARY:
            self._lower_case[document].update(filter(str.isalpha, text.split()))
        for start, end, label, certainty in dict.fromkeys(hits):
            if end - start > MAX_NAME or certainty < _LEAST_LIKELY:
                continue
            is_weak = certainty < REPEAT
            found = label, min(certainty, REPEAT)
            for name, case in _spellings(text[start:end], label, is_weak):
                self._times_found[document, name] += 1
                cases = self._names[name]
                if cases.get((document, case), ("", 0))[1] < found[1]:
                    cases[document, case] = found

    def completed(
        self, views: Views, documents: Sequence[Hashable], found: Sequence[Sequence[Hit]]
    ) -> list[list[Hit]]:
        """Return each text's hits, with the other mentions of the names and with initials."""
        texts = views.strings[: len(found)]
        keys = [documents[text_id] for text_id in views.text_ids]
        completed = list(map(list, found))
        mentions = views.search(lambda strings: self._mentions(strings, keys))
        for text_id, hit in self._finder.allowed(texts, mentions):
            completed[text_id].append(hit)
        for text, hits in zip(texts, completed, strict=True):
            hits += list(_with_initials(text, hits))
        return completed

    def mentions(self, texts: Sequence[str], documents: Sequence[Hashable]) -> list[list[Hit]]:
        """Return where texts that the model does not read have a name of their document."""
        return self.completed(Views(texts), documents, [[] for _ in texts])

    def _mentions(self, texts: Sequence[str], documents: Sequence[Hashable]) -> Hits:
        if self._index is None:
            self._index = list(self._names), Names(list(self._names))
        names, index = self._index
        for text_id, start, end, name_id in index.find_loosely(texts):
            text = texts[text_id]
            document = documents[text_id]
            name = names[name_id]
            cases = self._names[name]
            found = cases.get((document, "any"))
            if text[start].isupper() and not (found and found[1] == REPEAT):
                initials = text[start:end].isupper() and cases.get((document, "capitals"))
                found = initials or cases.get((document, "capitalised")) or found
            if not found and not crosses_a_stop(text[start:end]):
                found = cases.get((document, "reordered"))
            if not found:
                continue
            if not self._is_ordinary(document, name) or _is_capital_mid_sentence(text, start):
                yield text_id, Hit(start, end, *found)

    def _is_ordinary(self, document: Hashable, name: str) -> bool:
        times = self._lower_case[document][name]
        return times >= _ORDINARY * self._times_found[document, name] and self._finder.knows(name)


def _is_capital_mid_sentence(text: str, offset: int) -> bool:
    return text[offset].isupper() and _MID_SENTENCE.match(text, 0, offset) is not None


@lru_cache(2**14)
def _spellings(covered: str, label: str, is_weak: bool) -> list[tuple[str, Case]]:
    """Return the folded names that stand for the same, with the letter case that each needs."""
    text = plain_text(covered).text
    name = folded(text)
    words = _WORD.findall(text)
    capitalised = [folded(word) for word in words if word[0].isupper() and word not in TITLES]
    spellings: list[tuple[str, Case]]
    if is_weak:
        spellings = [(word, "capitalised") for word in capitalised if len(word) > 2]
    elif _PERSON_TYPE.search(label):
        parts = capitalised if any(map(str.isupper, text)) else list(map(folded, words))
        spellings = [(name, "any")]
        spellings += [(order, "reordered") for order in other_orders(name)]
        spellings += [(part, "any" if len(part) > 2 else "capitalised") for part in parts]
        if len(parts) > 1:
            initials = [part[:1] for part in parts]
            spellings += [(" ".join(initials), "capitals"), ("".join(initials), "capitals")]
    else:  # A model may well have taken a person for something else.
        is_short = len(name) < 3 and text.isupper()
        spellings = [(name, "capitals" if is_short else "any")]
        if 1 < len(words) == len(capitalised) < 4 and len(capitalised[-1]) > 2:
            spellings.append((capitalised[-1], "capitalised"))
    return [pair for pair in dict.fromkeys(spellings) if 1 < len(pair[0]) <= MAX_NAME]


def _with_initials(text: str, hits: Iterable[Hit]) -> Iterator[Hit]:
    """Yield each name that has initials beside it, as in `Th. Torvik` or `Torvik, M.K.`"""
    for start, end, label, certainty in hits:
        if not text[start].isupper():
            continue
        stop_before = "." in text[max(start - 2, 0) : start]
        if stop_before and (before := _INITIALS_BEFORE.match(text, 0, start)):
            yield Hit(before.start(), end, label, min(certainty, REPEAT))
        if "." in text[end + 2 : end + 5] and (after := _INITIALS_AFTER.match(text, end)):
            yield Hit(start, after.end(), label, min(certainty, REPEAT))
