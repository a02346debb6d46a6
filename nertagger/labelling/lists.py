"""First labels from rules: lists of names, and patterns.

No list is complete, and a model that is told that a missing name is O learns to miss names. So
whatever may be a name too is marked as not known.
"""

import logging
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import regex

from nertagger.corpus.example import Example, type_counts
from nertagger.errors import count, quote
from nertagger.features.attributes import shape
from nertagger.text.characters import cuts_word
from nertagger.text.names import Names
from nertagger.text.rules import Rules
from nertagger.text.spans import Span, longest_apart
from nertagger.text.splitting import Splitter
from nertagger.text.tokenizer import Tokenizer
from nertagger.text.tokenizer_rules import choose_unit

log = logging.getLogger(__name__)

# The label of a match that is not taken as an entity.
_UNSURE = ""
_SHORT_FORM = regex.compile(r"\s*\(\s*((?=[\w-]*\p{Lu})\p{L}[\w-]{1,9})\s*\)")
# A word is common once it makes up this share of the text, and occurs so often.
_COMMON_SHARE, _COMMON_COUNT = 0.0005, 5
_LONGEST_ACRONYM = 4
# A spelling is typical of names if so many matched words have it, and if words with it are matched
# so many times as often as others.
_FEWEST_WORDS, _TIMES_AS_OFTEN = 3, 3
_ENDING = 4
_SHOWN = 10


class _Word(NamedTuple):
    text_id: int
    start: int
    end: int
    form: str
    is_first: bool
    """Whether it opens a sentence, where a capital says little."""


def label_by_rules(examples: Sequence[Example], rules: Rules) -> list[Example]:
    """Return the texts with the rules' matches as entities, and likely other names as unknown."""
    if listed := Counter({label: len(names) for label, names in rules.always.items()}):
        log.info(f"The lists have {count(listed.total(), 'name')}: {_listed(listed)}.")
    texts = [example.text for example in examples]
    words = list(_words(texts))
    common = _common_words(words)
    matches = find_matches(texts, rules)
    _doubt_common_words(texts, matches, rules, common)
    _add_short_forms(texts, matches, rules, common)
    respelt = _add_inflected(texts, matches, rules, common)
    labelled = [with_matches(*pair) for pair in zip(examples, matches, strict=True)]

    unknown = [[*e.unknown_spans, *more] for e, more in zip(labelled, respelt, strict=True)]
    is_matched = _are_in(words, [example.spans for example in labelled])
    for word in _lookalikes(words, is_matched):
        if not rules.forbids(word.form):
            unknown[word.text_id].append(Span(word.start, word.end, _UNSURE))
    labelled = list(map(Example.with_unknown, labelled, unknown))
    _report(labelled, words, sum(is_matched))
    return labelled


def find_matches(texts: Sequence[str], rules: Rules) -> list[list[Span]]:
    """Return all matches in each text. Those of unsure names have no label."""
    matches: list[list[Span]] = [[] for _ in texts]
    for text_id, span in chain(rules.name_matches(texts), rules.pattern_matches(texts)):
        matches[text_id].append(span)
    for text_id, start, end, _ in Names(rules.unsure, rules.ignore_case).find(texts):
        if not rules.forbids(texts[text_id][start:end]):
            matches[text_id].append(Span(start, end, _UNSURE))
    return matches


def with_matches(example: Example, matches: Sequence[Span]) -> Example:
    """Return it with the longest matches as entities. What others cover is not known."""
    typed_first = sorted(matches, key=lambda span: span.label == _UNSURE)  # Of equals, it stays.
    spans = tuple(span for span in longest_apart(typed_first) if span.label != _UNSURE)
    return example.replace(spans=spans).with_unknown(matches)


def _words(texts: Sequence[str]) -> Iterator[_Word]:
    for batch in Splitter(Tokenizer(choose_unit(texts))).tokenize_batches(texts):
        firsts = set((batch.lengths.cumsum() - batch.lengths).tolist())
        text_ids = batch.text_ids.repeat(batch.lengths).tolist()
        rows = zip(
            text_ids, batch.starts.tolist(), batch.ends.tolist(), batch.tokens(), strict=True
        )
        for index, (text_id, start, end, form) in enumerate(rows):
            if any(map(str.isalpha, form)):
                yield _Word(text_id, start, end, form, index in firsts)


def _common_words(words: Sequence[_Word]) -> set[str]:
    """Return the frequent words that have no capital."""
    least = max(_COMMON_SHARE * len(words), _COMMON_COUNT)
    counts = Counter(word.form for word in words if word.form == word.form.lower())
    return {form for form, number in counts.items() if number >= least}


def _doubt_common_words(
    texts: Sequence[str], matches: list[list[Span]], rules: Rules, common: set[str]
) -> None:
    """Say which listed names are common words, and take the label from `no` as a match of `NO`."""
    listed = set(chain.from_iterable(rules.always.values()))
    acronyms = {name.lower() for name in listed if name.isupper() and len(name) <= _LONGEST_ACRONYM}
    acronyms -= listed
    doubted, frequent = Counter[str](), Counter[str]()
    for text, spans in zip(texts, matches, strict=True):
        for index, span in enumerate(spans):
            found = text[span.start : span.end]
            if span.label == _UNSURE or found.lower() not in common:
                continue
            if found.lower() in acronyms and found not in listed:
                spans[index] = span._replace(label=_UNSURE)
                doubted[found] += 1
            elif not found.isupper():
                frequent[found] += 1
    if doubted:
        log.warning(
            "These common words match only an acronym in another letter case, so they are marked "
            f"as not known: {_listed(doubted)}."
        )
    if frequent:
        log.warning(
            f"These listed names look like common words: {_listed(frequent)}. Put any that is no "
            "entity under `never`, or under `unsure` if it sometimes is."
        )


def _add_inflected(
    texts: Sequence[str], matches: list[list[Span]], rules: Rules, common: set[str]
) -> list[list[Span]]:
    """Add the names that have an ending joined to them, as in Korean. Return other spellings."""
    listed = set(chain.from_iterable(rules.always.values())).difference(rules.ambiguous)
    respelt: list[list[Span]] = [[] for _ in texts]
    for text_id, span in rules.loose_name_matches(texts):
        text = texts[text_id]
        found = text[span.start : span.end]
        if found in listed and cuts_word(text, span.end):
            matches[text_id].append(span)
        elif found.lower() not in common and not rules.forbids(found):
            respelt[text_id].append(span)
    return respelt


def _add_short_forms(
    texts: Sequence[str], matches: list[list[Span]], rules: Rules, common: set[str]
) -> None:
    """Add the matches of abbreviations that the texts define, as in `Tarn Mills (TM)`."""
    labels_of: defaultdict[str, set[str]] = defaultdict(set)
    for text, spans in zip(texts, matches, strict=True):
        for start, end, label in longest_apart(spans):
            short = _SHORT_FORM.match(text, end)
            if short and _abbreviates(short[1], text[start:end]) and not rules.forbids(short[1]):
                labels_of[short[1]].add(label)
    short_forms = list(labels_of)
    labelled = Counter[str]()
    for text_id, start, end, index in Names(short_forms).find(texts):
        short_form = short_forms[index]
        label, *other_labels = labels_of[short_form]
        if other_labels or short_form.lower() in common:
            label = _UNSURE
        else:
            labelled[short_form] += 1
        matches[text_id].append(Span(start, end, label))
    if labelled:
        log.info(
            f"The texts define abbreviations of listed names: {_listed(labelled)}. They are "
            "labelled everywhere, unless you put them under `never`."
        )


def _abbreviates(short: str, name: str) -> bool:
    """Whether the name begins as it does, and has its letters in order (Schwartz, Hearst 2003)."""
    letters = iter(name.lower())
    is_in_order = all(letter in letters for letter in short.lower() if letter.isalnum())
    return is_in_order and short[0].lower() == name[0].lower() and len(short) < len(name)


def _lookalikes(words: Sequence[_Word], is_matched: Sequence[bool]) -> Iterator[_Word]:
    """Yield the unmatched words that elsewhere are mostly in entities, or are spelt like those."""
    uses = Counter(word.form for word in words)
    matched = Counter(word.form for word, flag in zip(words, is_matched, strict=True) if flag)
    named = {form for form, number in matched.items() if 2 * number >= uses[form]}
    # A capital at the start of a sentence counts only for a word that is never without it.
    forms = {word.form for word in words if not word.is_first or word.form.lower() not in uses}
    typical = _typical_spellings(forms, named)
    likely = {form for form in forms if not typical.isdisjoint(_spellings(form))}
    for word, flag in zip(words, is_matched, strict=True):
        is_capitalised_word = word.is_first and word.form.lower() in uses and word.form.istitle()
        if not flag and (word.form in named or (word.form in likely and not is_capitalised_word)):
            yield word


def _spellings(form: str) -> list[Hashable]:
    return [("shape", shape(form)), *([("end", form[-_ENDING:])] if len(form) > _ENDING else [])]


def _typical_spellings(forms: set[str], named: set[str]) -> set[Hashable]:
    """Return the shapes and endings that the named forms have far more often than the others."""
    named = named & forms
    totals = Counter(chain.from_iterable(map(_spellings, forms)))
    typical = set()
    for spelling, number in Counter(chain.from_iterable(map(_spellings, named))).items():
        other_rate = (len(named) - number + 1) / (len(forms) - totals[spelling] + 1)
        if number >= _FEWEST_WORDS and number / totals[spelling] >= _TIMES_AS_OFTEN * other_rate:
            typical.add(spelling)
    return typical


def _are_in(words: Sequence[_Word], spans: Sequence[Sequence[Span]]) -> list[bool]:
    """Return whether each word begins in one of its text's spans."""
    covered = [{n for start, end, _ in of_text for n in range(start, end)} for of_text in spans]
    return [word.start in covered[word.text_id] for word in words]


def _report(examples: Sequence[Example], words: Sequence[_Word], matched: int) -> None:
    by_type = type_counts(examples)
    if not by_type:
        log.warning(
            "No name or pattern matches. Names match in their own letter case, unless the rules "
            "say `ignore_case: true`."
        )
        return
    unknown = sum(_are_in(words, [example.unknown_spans for example in examples]))
    log.info(
        f"Matched {count(by_type.total(), 'entity', 'entities')} in "
        f"{sum(bool(example.spans) for example in examples):,} of {count(len(examples), 'text')}: "
        f"{_listed(by_type)}. They cover {matched / max(len(words), 1):.1%} of the words, and "
        f"{unknown / max(len(words), 1):.1%} more are marked as not known."
    )


def _listed(counts: Counter[str]) -> str:
    shown = ", ".join(f"{quote(key)} ({number:,})" for key, number in counts.most_common(_SHOWN))
    return shown + (f", and {len(counts) - _SHOWN:,} more" if len(counts) > _SHOWN else "")
