"""Learning from labelled data where its tokens and sentences end."""

import logging
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, pairwise

import numpy as np
import regex

from nertagger.config.models import Unit
from nertagger.text import splitting
from nertagger.text.characters import EMOJI, UNSPACED
from nertagger.text.markup import MARKUP, plain_text
from nertagger.text.spacing import unmarked
from nertagger.text.spans import Span
from nertagger.text.tokenizer import Tokenizer, has_prefix, has_suffix

log = logging.getLogger(__name__)

_LabelledText = tuple[str, Sequence[Span]]

_INFIX = regex.compile(r"(?<=([\p{L}\p{M}\p{N}]))[\p{P}+](?=([\p{L}\p{N}]))")
_CLITIC = regex.compile(r"(?i)n?['’]\p{L}{1,2}|\p{L}{1,2}['’]")
_ABBREVIATION = regex.compile(r"\p{L}{1,6}\.")
# An affix is cut from every word that has it if spans show it on so many stems, and on at least
# this share of those words.
_MIN_STEMS = 2
_MIN_AFFIX_SHARE = 0.01
_MAX_AFFIX_LENGTH = 6
# No sentence ends in a context once spans cross this share of its breaks. A model of raw text
# learns to read on there, so that costs little. One of tokenised sentences never has to.
_MIN_CROSSED_IN_RAW = 0.01
_MIN_CROSSED_IN_TOKENISED = 0.5
# Edges of spans in markup are slips, up to this share of all spans, or a few among many.
_SLIP_SHARE = 0.001
_FEW_SLIPS = 2


def choose_unit(texts: Iterable[str]) -> Unit:
    """Return `character` if unspaced scripts make up a third of the letters, or else `word`."""
    counts = Counter(character for text in texts for character in set(text[:1000]))
    letters = sum(count for character, count in counts.items() if character.isalpha())
    unspaced = sum(count for character, count in counts.items() if UNSPACED.match(character))
    return "character" if 3 * unspaced >= letters > 0 else "word"


def learn_tokenizer(sentences: Sequence[Sequence[str]], unit: Unit) -> Tokenizer:
    """Return a tokenizer that splits words as a tokenised corpus does."""
    if unit == "character":
        return Tokenizer(unit)
    counts = Counter(token for sentence in sentences for token in sentence)
    return Tokenizer(
        unit,
        infixes=_learn_infixes(sentences, counts),
        prefixes=_learn_prefixes(counts),
        clitics=_learn_clitics(counts),
        abbreviations=_learn_abbreviations(counts),
    )


def _learn_infixes(sentences: Sequence[Sequence[str]], counts: Counter[str]) -> tuple[str, ...]:
    inside: Counter[str] = Counter()
    for token, count in counts.items():
        for match in _INFIX.finditer(token):
            inside[_infix(match[1], match[0], match[2])] += count
    apart: Counter[str] = Counter()
    for sentence in sentences:
        for left, mark, right in zip(sentence, sentence[1:], sentence[2:], strict=False):
            if len(mark) == 1 and not mark.isalnum() and left[-1:].isalnum() & right[:1].isalnum():
                apart[_infix(left[-1], mark, right[0])] += 1
    # Dashes and stops that stood between spaces count as apart too, so `inside` is favoured.
    infixes = {infix for infix in inside if 2 * inside[infix] > apart[infix]}
    infixes |= {infix for infix in Tokenizer.infixes if not apart[infix]}
    return tuple(sorted(infixes))


def _infix(left: str, mark: str, right: str) -> str:
    return f"{'0' if left.isnumeric() else 'a'}{mark}{'0' if right.isnumeric() else 'a'}"


def _learn_prefixes(counts: Counter[str]) -> str:
    """Return those of # and @ that the corpus mostly leaves on the front of a word."""
    prefixes = ""
    for mark in "#@":
        uses = sum(count for token, count in counts.items() if token.startswith(mark))
        if uses > 2 * counts[mark]:
            prefixes += mark
    return prefixes


def _learn_clitics(counts: Counter[str]) -> tuple[str, ...]:
    clitics = {
        token.lower().replace("’", "'")
        for token, count in counts.items()
        if count > 1 and _CLITIC.fullmatch(token)
    }
    return tuple(sorted(clitics))


def _learn_abbreviations(counts: Counter[str]) -> tuple[str, ...]:
    abbreviations = {
        token
        for token, count in counts.items()
        if _ABBREVIATION.fullmatch(token) and 2 * count >= counts[token[:-1]]
    }
    # A corpus that has none splits every stop off, and its model knows no word that ends in one.
    if not abbreviations:
        return ()
    # In another case they count too, unless that makes one a common word, as with No and Miss.
    lower_counts: Counter[str] = Counter()
    for token, count in counts.items():
        lower_counts[token.lower()] += count
    for token in list(abbreviations):
        if len(token) > 3 and lower_counts[token[:-1].lower()] < lower_counts[token.lower()]:
            abbreviations |= {token.lower(), token.upper()}
    abbreviations.update(Tokenizer.abbreviations)
    return tuple(sorted(abbreviations))


def learn_from_spans(tokenizer: Tokenizer, texts: Sequence[_LabelledText]) -> Tokenizer:
    """Return a tokenizer under which a model can find the spans of these texts again.

    A span's edge shows that a token ends there, and its inside that no sentence does.
    """
    markup = _markup_without_edges(texts)
    texts = [_as_plain_text(text, spans, markup) for text, spans in texts]
    if tokenizer.fine:
        tokenizer = _with_cuts(tokenizer, texts)
    return replace(
        tokenizer,
        non_breaking=_non_breaking(tokenizer, texts),
        markup=markup,
        emoji_entities=any(
            EMOJI.search(text, span.start, span.end) for text, spans in texts for span in spans
        ),
    )


def _markup_without_edges(texts: Sequence[_LabelledText]) -> tuple[str, ...]:
    """Return the kinds of markup that spans do not begin or end in. The others are read as text."""
    edges_inside: Counter[str] = Counter()
    for text, spans in texts:
        edits = plain_text(text).edits
        if not edits:
            continue
        edit_starts = [edit.start for edit in edits]
        for start, end, _ in spans:
            for offset in start, end - 1:
                edit = edits[bisect_right(edit_starts, offset) - 1]
                is_token = edit.replacement.strip() and start <= edit.start and edit.end <= end
                if edit.start <= offset < edit.end and not is_token:
                    edges_inside[edit.kind] += 1
    total = sum(len(spans) for _, spans in texts)
    max_slips = max(_SLIP_SHARE * total, min(_FEW_SLIPS, total // 20))
    for kind, edges in edges_inside.items():
        if edges > max_slips:
            log.warning(
                f"Spans begin or end inside markup of the kind {kind!r} {edges:,} times, so the "
                "model reads that kind as text. If those spans are slips, mend them."
            )
    return tuple(kind for kind in MARKUP if edges_inside[kind] <= max_slips)


def _as_plain_text(text: str, spans: Sequence[Span], markup: Sequence[str]) -> _LabelledText:
    plain = plain_text(text, markup)
    if not (plain.edits and spans):
        return plain.text, spans
    edges = plain.plain_offsets(np.array([span[:2] for span in spans])).tolist()
    pairs = zip(edges, spans, strict=True)
    return plain.text, [Span(start, end, span.label) for (start, end), span in pairs]


def _with_cuts(tokenizer: Tokenizer, texts: Sequence[_LabelledText]) -> Tokenizer:
    """Return a tokenizer that cuts where spans do: at an affix, or else in that token alone."""
    counts: Counter[str] = Counter()
    prefixes: defaultdict[str, list[str]] = defaultdict(list)
    suffixes: defaultdict[str, list[str]] = defaultdict(list)
    for text, spans in texts:
        sentences = list(splitting.sentences(tokenizer, text))
        tokens = unmarked(token for sentence in sentences for token in sentence.tokens)
        starts = [start for sentence in sentences for start in sentence.starts]
        counts.update(tokens)
        for token, cut in _cuts(tokens, starts, (span.start for span in spans)):
            prefixes[token[:cut]].append(token)
        for token, cut in _cuts(tokens, starts, (span.end for span in spans)):
            suffixes[token[cut:]].append(token)

    joined_prefixes = _affixes(prefixes, counts, has_prefix)
    joined_suffixes = _affixes(suffixes, counts, has_suffix)
    cuts: defaultdict[str, set[int]] = defaultdict(set)
    for prefix, tokens in prefixes.items():
        for token in tokens:
            if not (prefix in joined_prefixes and has_prefix(token, prefix)):
                cuts[token].add(len(prefix))
    for suffix, tokens in suffixes.items():
        for token in tokens:
            if not (suffix in joined_suffixes and has_suffix(token, suffix)):
                cuts[token].add(len(token) - len(suffix))
    special_cases = (
        " ".join(token[start:end] for start, end in pairwise([0, *sorted(offsets), len(token)]))
        for token, offsets in cuts.items()
    )
    return replace(
        tokenizer,
        joined_prefixes=joined_prefixes,
        joined_suffixes=joined_suffixes,
        special_cases=tuple(sorted(special_cases)),
    )


def _cuts(
    tokens: Sequence[str], starts: Sequence[int], edges: Iterable[int]
) -> Iterator[tuple[str, int]]:
    """Yield each token that has one of the edges inside it, and how far inside."""
    for edge in edges:
        index = bisect_right(starts, edge) - 1
        if index >= 0 and 0 < edge - starts[index] < len(tokens[index]):
            yield tokens[index], edge - starts[index]


def _affixes(
    cut_tokens: Mapping[str, Sequence[str]],
    counts: Counter[str],
    has_affix: Callable[[str, str], bool],
) -> tuple[str, ...]:
    """Return the affixes that spans leave out often enough. `cut_tokens` has where they do."""
    affixes = []
    for affix, tokens in cut_tokens.items():
        if len(set(tokens)) >= _MIN_STEMS and affix.isalpha() and len(affix) <= _MAX_AFFIX_LENGTH:
            uses = sum(count for token, count in counts.items() if has_affix(token, affix))
            if len(tokens) >= _MIN_AFFIX_SHARE * uses:
                affixes.append(affix)
    return tuple(sorted(affixes))


def _non_breaking(tokenizer: Tokenizer, texts: Sequence[_LabelledText]) -> tuple[str, ...]:
    """Return the contexts of the sentence breaks that spans cross, by shape where that recurs."""
    breaks: Counter[str] = Counter()
    crossed: defaultdict[str, list[str]] = defaultdict(list)
    for text, spans in texts:
        starts = [sentence.starts[0] for sentence in splitting.sentences(tokenizer, text)][1:]
        contexts = [splitting.break_contexts(text, start) for start in starts]
        breaks.update(chain.from_iterable(contexts))
        for start, end, _ in spans:
            for word, shape in contexts[bisect_right(starts, start) : bisect_left(starts, end)]:
                crossed[shape].append(word)

    min_share = _MIN_CROSSED_IN_RAW if tokenizer.fine else _MIN_CROSSED_IN_TOKENISED
    non_breaking = set()
    for shape, words in crossed.items():
        if len(set(words)) >= _MIN_STEMS and len(words) >= min_share * breaks[shape]:
            non_breaking.add(shape)
        else:
            for word, count in Counter(words).items():
                if count >= min_share * breaks[word]:
                    non_breaking.add(word)
    return tuple(sorted(non_breaking))
