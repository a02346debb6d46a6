"""Constraints on the chain: a user's rules, and the places where no entity can be.

A rule's own entity keeps its exact offsets, even inside a token or across a sentence break.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from operator import attrgetter

import numpy as np

from nertagger.bundle.spec import ModelSpec
from nertagger.features.batch import ranges
from nertagger.kernels.arrays import Integers
from nertagger.kernels.chain import Booleans, Decoder
from nertagger.tagging.chunks import Texts
from nertagger.tagging.nested import nest
from nertagger.text.batch import TokenBatch
from nertagger.text.characters import EMOJI, Classifier, code_points, word_interiors
from nertagger.text.entity import Entity
from nertagger.text.rules import Match, Rules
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


def rule_entities(rules: Rules, contents: Sequence[Content]) -> dict[int, list[Entity]]:
    """Return the entities that the rules make, by text id."""
    texts = [content if isinstance(content, str) else join_tokens(content) for content in contents]
    found: dict[int, list[Entity]] = {}
    for text_id, matches in rules.find(texts).items():
        content = contents[text_id]
        if isinstance(content, str):
            found[text_id] = [
                Entity(start, end, label, content[start:end], 1.0, rule)
                for (start, end, label), rule in matches
            ]
        else:
            found[text_id] = _entities_over_tokens(matches, content)
    return found


def _entities_over_tokens(matches: Sequence[Match], tokens: Sequence[str]) -> list[Entity]:
    """Return the matches with offsets in tokens. Only a pattern may match a part of a token."""
    starts, ends = token_offsets(tokens)
    entities: list[Entity] = []
    for (start, end, label), rule in matches:
        first = bisect_right(ends, start)
        stop = bisect_left(starts, end)
        is_aligned = starts[first] == start and ends[stop - 1] == end
        overlaps = bool(entities) and entities[-1].end > first
        if (is_aligned or rule == "patterns") and not overlaps:
            entities.append(Entity(first, stop, label, join_tokens(tokens[first:stop]), 1.0, rule))
    return entities


def force_rule_entities(
    emissions: np.ndarray,
    batch: TokenBatch,
    entities: Mapping[int, Sequence[Entity]],
    spec: ModelSpec,
    decoder: Decoder,
) -> None:
    """Force the tags of the rules' entities, or O for a type that the model lacks."""
    tagset = spec.tagset
    firsts, stops, labels = _token_spans(entities, batch)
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
        labels = labels[is_outermost]

    sentence_ends = batch.lengths.cumsum()
    is_edge = np.zeros(len(emissions) + 1, bool)
    is_edge[firsts] = is_edge[stops] = is_edge[sentence_ends] = is_edge[0] = True
    tokens = ranges(firsts, stops - firsts)
    positions = 2 * is_edge[tokens] + is_edge[tokens + 1]
    tags_by_label = {label: _tags_by_position(label, tagset) for label in set(labels)}
    entity_tags = np.array([tags_by_label[label] for label in labels], np.int64).reshape(-1, 4)
    token_tags = entity_tags.repeat(stops - firsts, axis=0)  # [token, position]
    emissions[tokens, token_tags[np.arange(len(tokens)), positions]] += _FORCE

    # The token after an entity must not continue it.
    continuing_tags = np.flatnonzero([tag.role in "IE" for tag in tagset.tags])
    following = np.setdiff1d(stops, sentence_ends)
    emissions[np.ix_(following, continuing_tags)] -= _FORCE


def _token_spans(
    entities: Mapping[int, Sequence[Entity]], batch: TokenBatch
) -> tuple[Integers, Integers, np.ndarray]:
    """Return the first token, the stop and the label of each entity that touches the batch."""
    text_ids = batch.text_ids.tolist()
    # The batch's texts need not come in the order of their ids, so they are numbered anew.
    bases = {text_id: rank << _OFFSET_BITS for rank, text_id in enumerate(dict.fromkeys(text_ids))}
    token_bases = np.array([bases[text_id] for text_id in text_ids]).repeat(batch.lengths)

    rows, labels = [], []
    for text_id in bases.keys() & entities.keys():
        # A long text has most of its entities in other chunks.
        in_text = entities[text_id]
        low, high = 0, len(in_text)
        if text_id == text_ids[0]:
            low = bisect_right(in_text, batch.starts[0], key=attrgetter("end"))
        if text_id == text_ids[-1]:
            high = bisect_left(in_text, batch.ends[-1], key=attrgetter("start"))
        for entity in in_text[low:high]:
            rows.append((bases[text_id] + entity.start, bases[text_id] + entity.end))
            labels.append(entity.label)
    starts, ends = np.array(rows, np.int64).reshape(-1, 2).T
    firsts = (token_bases + batch.ends).searchsorted(starts, "right")
    stops = (token_bases + batch.starts).searchsorted(ends)
    return firsts, stops, np.array(labels, object)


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
        _, firsts, lasts, _ = decoder.mentions(emissions, batch.lengths, spec.tagset.reader)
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


def with_rules(found: list[Entity], from_rules: Sequence[Entity], spec: ModelSpec) -> list[Entity]:
    """Return the rules' entities, and those of the model's that do not clash with them."""
    if spec.rules and spec.rules.never:
        found = [entity for entity in found if not spec.rules.forbids(entity.text)]
    if not from_rules:
        return found
    if spec.nested:
        taken = {(entity.start, entity.end) for entity in from_rules}
        others = [entity for entity in found if (entity.start, entity.end) not in taken]
        return nest(list(from_rules), others)
    entities = list(from_rules)
    ends = [entity.end for entity in from_rules]
    for entity in found:
        following = bisect_right(ends, entity.start)
        if following == len(from_rules) or from_rules[following].start >= entity.end:
            entities.append(entity)
    return sorted(entities, key=attrgetter("start"))


def leave_out_emoji(emissions: np.ndarray, tokens: Sequence[str]) -> None:
    """Make every tag but O impossible for the tokens that hold an emoji."""
    joined = "".join(tokens)
    if joined.isascii():
        return
    offsets = np.flatnonzero(_classes(joined) == _EMOJI)
    if not len(offsets):
        return
    token_ends = np.fromiter(map(len, tokens), np.int64).cumsum()
    emissions[token_ends.searchsorted(offsets, "right"), 1:] = -np.inf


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
    text_ids = batch.text_ids.tolist()
    is_raw = np.array([isinstance(texts.contents[text_id], str) for text_id in text_ids])
    in_characters = is_raw | (ends[lasts] - starts[firsts] == lengths)
    previous = np.where(in_characters.repeat(lengths), np.roll(ends, 1), np.roll(starts, 1))
    touching = starts == previous
    touching[firsts] = False

    # Each token's first character, after a space if it touches none: `3. 5` has no decimal point.
    positions = np.arange(len(starts)) + (~touching).cumsum()
    codes = np.full(positions[-1] + 1, ord(" "), np.uint32)
    codes[positions] = code_points("".join([token[:1] or " " for token in unmarked(batch.tokens)]))
    initials = codes.tobytes().decode("utf-32-le", "surrogatepass")
    return word_interiors(initials, kinds)[positions]
