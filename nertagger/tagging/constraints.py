"""Constraints on the chain: a user's rules, and the places where no entity can be.

A rule's own entity keeps its exact offsets, even inside a token or across a sentence break.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence

import numpy as np

from nertagger.bundle.spec import ModelSpec
from nertagger.features.batch import ranges
from nertagger.kernels.arrays import Integers
from nertagger.kernels.chain import Booleans, Decoder
from nertagger.tagging.chunks import Texts
from nertagger.tagging.found import Found, Row, has_same_offsets, in_order, joined, nest, overlaps
from nertagger.text.batch import TokenBatch, edges_of
from nertagger.text.characters import EMOJI, Classifier, code_points, decoded, word_interiors
from nertagger.text.rules import Match
from nertagger.text.spacing import join_tokens, token_offsets, unmarked
from nertagger.text.spans import Span
from nertagger.text.splitting import Content
from nertagger.text.tags import TagSet

# Added to the emission of a tag that a rule forces. It outweighs any score of the model's, but is
# finite, so that some path is left where two rules clash.
_FORCE = 100.0
# Ruling one text out may bring up another, as `Mr Monday` does `Monday`.
_ROUNDS = 3
# A text's rank above these bits and an offset below them make one number that sorts as the pair.
_OFFSET_BITS = 40

_OTHER, _EMOJI = 1, 2
_classes = Classifier(lambda character: _EMOJI if EMOJI.match(character) else _OTHER)


def rule_entities(spec: ModelSpec, contents: Sequence[Content]) -> Found:
    """Return the entities that the model's rules make, in order."""
    assert spec.rules is not None
    texts = [content if isinstance(content, str) else join_tokens(content) for content in contents]
    rows: list[Row] = []
    for text_id, matches in sorted(spec.rules.find(texts).items()):
        if not isinstance(contents[text_id], str):
            matches = _over_tokens(matches, contents[text_id])
        rows += [(text_id, *span, 1.0, rule) for span, rule in matches]
    return Found.of(rows, spec.types)


def _over_tokens(matches: Sequence[Match], tokens: Sequence[str]) -> list[Match]:
    """Return the matches with offsets in tokens. Only a pattern may match a part of a token."""
    starts, ends = token_offsets(tokens)
    kept: list[Match] = []
    for (start, end, label), rule in matches:
        first = bisect_right(ends, start)
        stop = bisect_left(starts, end)
        is_aligned = starts[first] == start and ends[stop - 1] == end
        overlaps_last = bool(kept) and kept[-1].span.end > first
        if (is_aligned or rule == "patterns") and not overlaps_last:
            kept.append(Match(Span(first, stop, label), rule))
    return kept


def force_rule_entities(
    emissions: np.ndarray, batch: TokenBatch, entities: Found, spec: ModelSpec, decoder: Decoder
) -> None:
    """Force the tags of the rules' entities, or O for a type that the model lacks."""
    tagset = spec.tagset
    firsts, stops, label_ids = _token_spans(entities, batch)
    if not len(firsts):
        return
    if spec.nested:  # A name may lie inside a longer entity, which then stays.
        path = decoder.decode(emissions, batch.lengths).tags
        outer_firsts, outer_lasts = tagset.entities(path, batch.lengths)
        preceding = outer_firsts.searchsorted(firsts, "right")
        outer_starts = np.append(0, outer_firsts)[preceding]
        outer_ends = np.append(0, outer_lasts + 1)[preceding]
        is_outermost = (outer_ends < stops) | (outer_ends - outer_starts == stops - firsts)
        firsts = firsts[is_outermost]
        stops = stops[is_outermost]
        label_ids = label_ids[is_outermost]

    sentence_ends = batch.lengths.cumsum()
    is_edge = np.zeros(len(emissions) + 1, bool)
    is_edge[firsts] = is_edge[stops] = is_edge[sentence_ends] = is_edge[0] = True
    tokens = ranges(firsts, stops - firsts)
    positions = 2 * is_edge[tokens] + is_edge[tokens + 1]
    tags = np.array([_tags_by_position(label, tagset) for label in entities.labels])
    emissions[tokens, tags[label_ids.repeat(stops - firsts), positions]] += _FORCE

    # The token after an entity must not continue it.
    continuing_tags = np.flatnonzero([tag.role in "IE" for tag in tagset.tags])
    following = np.setdiff1d(stops, sentence_ends)
    emissions[np.ix_(following, continuing_tags)] -= _FORCE


def _token_spans(entities: Found, batch: TokenBatch) -> tuple[Integers, Integers, Integers]:
    """Return the first token, the stop and the label id of each entity that touches the batch."""
    # The batch's texts need not come in the order of their ids, so they are numbered anew.
    is_new_text = np.diff(batch.text_ids, prepend=-1) != 0
    text_ids = batch.text_ids[is_new_text]
    bases = np.arange(len(text_ids)) << _OFFSET_BITS
    token_bases = bases[is_new_text.cumsum() - 1].repeat(batch.lengths)

    lows = entities.text_ids.searchsorted(text_ids)
    highs = entities.text_ids.searchsorted(text_ids, "right")
    # A long text has most of its entities in other chunks.
    highs[-1] = lows[-1] + entities.starts[lows[-1] : highs[-1]].searchsorted(batch.ends[-1])
    lows[0] += entities.ends[lows[0] : highs[0]].searchsorted(batch.starts[0], "right")
    touching = entities[ranges(lows, highs - lows)]
    entity_bases = bases.repeat(highs - lows)
    firsts = (token_bases + batch.ends).searchsorted(entity_bases + touching.starts, "right")
    stops = (token_bases + batch.starts).searchsorted(entity_bases + touching.ends)
    return firsts, stops, touching.label_ids


def _tags_by_position(label: str, tagset: TagSet) -> list[int]:
    """Return the tags of an entity's inner token, its last, its first, and its only one."""
    if label not in tagset.types:
        return [0] * 4
    first, inner, last, only = tagset.encode([Span(0, 3, label), Span(3, 4, label)], 4)
    return [inner, last, first, only]


def forbid_listed_texts(
    emissions: np.ndarray,
    batch: TokenBatch,
    contents: Sequence[Content],
    spec: ModelSpec,
    decoder: Decoder,
) -> None:
    """Force O wherever the best path has an entity whose text is under the rules' `never`."""
    assert spec.rules is not None
    text_ids = batch.text_ids.repeat(batch.lengths)
    for _ in range(_ROUNDS):
        _, firsts, lasts, _ = decoder.spans(emissions, batch.lengths, spec.tagset.reader)
        offsets = zip(
            text_ids[firsts].tolist(),
            batch.starts[firsts].tolist(),
            batch.ends[lasts].tolist(),
            strict=True,
        )
        parts = (contents[text_id][start:end] for text_id, start, end in offsets)
        texts = (part if isinstance(part, str) else join_tokens(part) for part in parts)
        is_forbidden = list(map(spec.rules.forbids, texts))
        if not any(is_forbidden):
            return
        lengths = lasts + 1 - firsts
        emissions[ranges(firsts[is_forbidden], lengths[is_forbidden]), 0] += _FORCE


def with_rules(
    found: Found, from_rules: Found, contents: Sequence[Content], spec: ModelSpec
) -> Found:
    """Return the rules' entities, and those of the model's that do not clash with them."""
    if spec.rules and spec.rules.never:
        found = found[~np.fromiter(map(spec.rules.forbids, found.covered(contents)), bool)]
    if spec.nested:
        return nest(from_rules, found[~has_same_offsets(found, from_rules)])
    return in_order(joined([from_rules, found[~overlaps(found, from_rules)]]))


def leave_out_emoji(emissions: np.ndarray, batch: TokenBatch) -> None:
    """Make every tag but O impossible for the tokens that hold an emoji."""
    tokens = batch.forms.derived("emoji", _have_emoji)[batch.form_ids].nonzero()[0]
    if len(tokens):
        emissions[tokens, 1:] = -np.inf


def _have_emoji(forms: Sequence[str]) -> Booleans:
    have_emoji = np.zeros(len(forms), bool)
    text = "".join(forms)
    if not text.isascii():
        offsets = np.flatnonzero(_classes(text) == _EMOJI)
        have_emoji[edges_of(forms)[1:].searchsorted(offsets, "right")] = True
    return have_emoji


def keep_words_whole(
    emissions: np.ndarray, batch: TokenBatch, texts: Texts, spec: ModelSpec, decoder: Decoder
) -> None:
    """Make impossible every path that begins or ends an entity at a forbidden boundary."""
    is_joined = _joined_to_previous(batch, texts, spec.tokenizer.forbidden_boundaries)
    if not is_joined.any():
        return
    roles = np.array([tag.role for tag in spec.tagset.tags])
    tokens = np.flatnonzero(is_joined)
    emissions[np.ix_(tokens, np.isin(roles, ["B", "S"]))] = -np.inf
    emissions[np.ix_(tokens - 1, np.isin(roles, ["E", "S"]))] = -np.inf
    if spec.config.scheme == "iobes" and spec.config.constraints and spec.config.chained:
        return

    # In any other chain, O or another type can follow I. So each word gets its likeliest type.
    kinds = spec.tagset.kinds
    word_ids = (~is_joined).cumsum() - 1
    marginals = decoder.marginals(emissions, batch.lengths)
    _, first_tags = np.unique(kinds, return_index=True)
    by_kind = np.add.reduceat(marginals, first_tags, axis=1)
    best_kinds = np.add.reduceat(by_kind, np.flatnonzero(~is_joined)).argmax(1)
    in_word = is_joined | np.append(is_joined[1:], False)
    emissions[in_word[:, None] & (kinds != best_kinds[word_ids, None])] = -np.inf


def _joined_to_previous(batch: TokenBatch, texts: Texts, kinds: tuple[str, ...]) -> Booleans:
    """Return [token]: whether a word interior of one of these kinds lies before the token."""
    starts, ends = batch.starts, batch.ends
    lengths = batch.lengths
    firsts = lengths.cumsum() - lengths
    lasts = firsts + lengths - 1
    # The characters of a given word touch each other. Given characters touch their neighbours.
    contents = map(texts.contents.__getitem__, batch.text_ids.tolist())
    is_raw = np.fromiter(map(str.__instancecheck__, contents), bool)
    in_characters = is_raw | (ends[lasts] - starts[firsts] == lengths)
    previous = np.where(in_characters.repeat(lengths), np.roll(ends, 1), np.roll(starts, 1))
    touching = starts == previous
    touching[firsts] = False

    # Each token's first character, after a space if it touches none: `3. 5` has no decimal point.
    positions = np.arange(len(starts)) + (~touching).cumsum()
    codes = np.full(positions[-1] + 1, ord(" "), np.uint32)
    codes[positions] = batch.forms.derived("initial", _initials)[batch.form_ids]
    return word_interiors(decoded(codes), kinds)[positions]


def _initials(forms: Sequence[str]) -> np.ndarray:
    return code_points("".join([form[:1] or " " for form in unmarked(forms)]))
