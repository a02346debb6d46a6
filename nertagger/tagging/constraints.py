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
from nertagger.text.rules import Rules
from nertagger.text.spacing import join_tokens, token_offsets, unmarked
from nertagger.text.spans import Span
from nertagger.text.splitting import Content
from nertagger.text.tags import TagSet

# Added to the emission of a tag that a rule demands. It outweighs any score of the model's, but is
# finite, so that some path is left where two demands clash.
_DEMAND = 100.0
# Ruling one text out may bring up another, as `Mr Monday` does `Monday`.
_ROUNDS = 3

_OTHER, _EMOJI = 1, 2
_classes = Classifier(lambda character: _EMOJI if EMOJI.match(character) else _OTHER)


def rule_entities(rules: Rules, contents: Sequence[Content]) -> dict[int, list[Entity]]:
    texts = [content if isinstance(content, str) else join_tokens(content) for content in contents]
    found: dict[int, list[Entity]] = {}
    for owner, matches in rules.find(texts).items():
        content, own = contents[owner], found.setdefault(owner, [])
        if isinstance(content, str):
            own += (Entity(*span, content[span[0] : span[1]], 1.0, rule) for span, rule in matches)
            continue
        starts, ends = token_offsets(content)
        for (start, end, label), rule in matches:
            first, stop = bisect_right(ends, start), bisect_left(starts, end)
            whole = (starts[first], ends[stop - 1]) == (start, end)
            if (whole or rule == "patterns") and not (own and own[-1].end > first):
                own.append(Entity(first, stop, label, join_tokens(content[first:stop]), 1.0, rule))
    return found


def force_rule_entities(
    emissions: np.ndarray,
    split: TokenBatch,
    ruled: Mapping[int, Sequence[Entity]],
    spec: ModelSpec,
    decoder: Decoder,
) -> None:
    """Give the tokens of the rules' entities their tags, or O for a type that the model lacks."""
    firsts, stops, labels = _tokens_of(ruled, split)
    if not len(firsts):
        return
    if spec.nested:  # A name may lie inside a longer entity, which then stays.
        path = decoder.decode(emissions, split.lengths).tags
        outer_firsts, outer_lasts = spec.tagset.entities(path, split.lengths)
        around = outer_firsts.searchsorted(firsts, "right")
        starts, ends = np.append(0, outer_firsts)[around], np.append(0, outer_lasts + 1)[around]
        free = (ends < stops) | (ends - starts == stops - firsts)
        firsts, stops, labels = firsts[free], stops[free], labels[free]
    edges = np.zeros(len(emissions) + 1, bool)
    edges[firsts] = edges[stops] = edges[split.lengths.cumsum()] = edges[0] = True
    tokens, tagset = ranges(firsts, stops - firsts), spec.tagset
    tags = {label: _tags_of(label, tagset) for label in {*labels}}
    table = np.array([tags[label] for label in labels], np.int64).reshape(-1, 4)
    places = 2 * edges[tokens] + edges[tokens + 1]
    emissions[tokens, table.repeat(stops - firsts, 0)[np.arange(len(tokens)), places]] += _DEMAND
    carries_on = np.flatnonzero([tag.role in "IE" for tag in tagset.tags])
    following = np.setdiff1d(stops, split.lengths.cumsum())
    emissions[np.ix_(following, carries_on)] -= _DEMAND


def forbid_listed_texts(
    emissions: np.ndarray,
    split: TokenBatch,
    contents: Sequence[Content],
    spec: ModelSpec,
    decoder: Decoder,
) -> None:
    """Demand O wherever the best path has an entity that the rules say is none."""
    assert spec.rules is not None
    text_ids = split.text_ids.repeat(split.lengths)
    for _ in range(_ROUNDS):
        _, firsts, lasts, _ = decoder.mentions(emissions, split.lengths, spec.tagset.reader)
        places = (c.tolist() for c in (text_ids[firsts], split.starts[firsts], split.ends[lasts]))
        parts = (contents[owner][start:end] for owner, start, end in zip(*places, strict=True))
        wrong = [spec.rules.forbids(p if isinstance(p, str) else join_tokens(p)) for p in parts]
        if not any(wrong):
            return
        emissions[ranges(firsts[wrong], (lasts + 1 - firsts)[wrong]), 0] += _DEMAND


def with_rules(found: list[Entity], ruled: Sequence[Entity], spec: ModelSpec) -> list[Entity]:
    """The model's entities give way to the rules', unless it is nested and they fit together."""
    if spec.rules and spec.rules.never:
        found = [entity for entity in found if not spec.rules.forbids(entity.text)]
    if not ruled:
        return found
    if spec.nested:
        taken = {(entity.start, entity.end) for entity in ruled}
        return nest(list(ruled), [e for e in found if (e.start, e.end) not in taken])
    ends = [entity.end for entity in ruled]
    apart = (
        entity
        for entity in found
        if (n := bisect_right(ends, entity.start)) == len(ruled) or ruled[n].start >= entity.end
    )
    return sorted([*ruled, *apart], key=attrgetter("start"))


def _tokens_of(
    ruled: Mapping[int, Sequence[Entity]], split: TokenBatch
) -> tuple[Integers, Integers, np.ndarray]:
    """For each of the rules' entities that touches these sentences: its tokens, and its type."""
    numbers = {owner: number for number, owner in enumerate(dict.fromkeys(split.text_ids.tolist()))}
    # On this scale, each text's offsets come after those of the text before it.
    bases = np.array([numbers[n] for n in split.text_ids.tolist()]).repeat(split.lengths) << 40
    starts, ends = bases + split.starts, bases + split.ends
    first, last, rows, labels = split.text_ids[0], split.text_ids[-1], [], []
    for owner in numbers.keys() & ruled.keys():
        own = ruled[owner]  # A long text has most of them in other chunks.
        low = bisect_right(own, split.starts[0], key=attrgetter("end")) if owner == first else 0
        high = bisect_left(own, split.ends[-1], key=attrgetter("start")) if owner == last else None
        rows += [
            ((numbers[owner] << 40) + e.start, (numbers[owner] << 40) + e.end)
            for e in own[low:high]
        ]
        labels += [entity.label for entity in own[low:high]]
    offsets = np.array(rows, np.int64).reshape(-1, 2)
    firsts, stops = ends.searchsorted(offsets[:, 0], "right"), starts.searchsorted(offsets[:, 1])
    return firsts, stops, np.array(labels, object)


def _tags_of(label: str, tagset: TagSet) -> list[int]:
    """Of a token that is an entity's inner one, its last, its first, or its only one."""
    if label not in tagset.types:
        return [0] * 4
    first, inner, last, only = tagset.encode([Span(0, 3, label), Span(3, 4, label)], 4)
    return [inner, last, first, only]


def leave_out_emoji(emissions: np.ndarray, tokens: Sequence[str]) -> None:
    """Make every tag but O impossible for the tokens that hold an emoji."""
    joined = "".join(tokens)
    if joined.isascii() or not len(offsets := np.flatnonzero(_classes(joined) == _EMOJI)):
        return
    token_ends = np.fromiter(map(len, tokens), np.int64).cumsum()
    emissions[token_ends.searchsorted(offsets, "right"), 1:] = -np.inf


def keep_words_whole(
    emissions: np.ndarray, split: TokenBatch, texts: Texts, spec: ModelSpec, decoder: Decoder
) -> None:
    """Make impossible every path that has an entity's edge at one of the unbroken seams."""
    bound = _bound(split, texts, spec.tokenizer.forbidden_boundaries)
    if not bound.any():
        return
    roles, tokens = np.array([tag.role for tag in spec.tagset.tags]), np.flatnonzero(bound)
    emissions[np.ix_(tokens, np.isin(roles, ["B", "S"]))] = -np.inf
    emissions[np.ix_(tokens - 1, np.isin(roles, ["E", "S"]))] = -np.inf
    if spec.config.scheme == "iobes" and spec.config.constraints and spec.config.chained:
        return

    # In any other chain, O or another type can follow I. So each word is held to its likeliest.
    kinds, words = spec.tagset.kinds, (~bound).cumsum() - 1
    marginals = decoder.marginals(emissions, split.lengths)
    by_kind = np.add.reduceat(marginals, np.unique(kinds, return_index=True)[1], 1)
    likeliest = np.add.reduceat(by_kind, np.flatnonzero(~bound)).argmax(1)
    in_word = bound | np.append(bound[1:], False)
    emissions[in_word[:, None] & (kinds != likeliest[words, None])] = -np.inf


def _bound(split: TokenBatch, texts: Texts, kinds: tuple[str, ...]) -> Booleans:
    """[token]: whether such a seam lies between it and the token before."""
    starts, ends, lengths = split.starts, split.ends, split.lengths
    firsts, lasts = lengths.cumsum() - lengths, lengths.cumsum() - 1
    # The characters of a given word touch each other. Given characters touch their neighbours.
    raw = np.array([isinstance(texts.contents[owner], str) for owner in split.text_ids.tolist()])
    in_characters = raw | (ends[lasts] - starts[firsts] == lengths)
    previous = np.where(in_characters.repeat(lengths), np.roll(ends, 1), np.roll(starts, 1))
    touching = starts == previous
    touching[firsts] = False
    # Each token's first character, after a space if it touches none: `3. 5` has no decimal point.
    positions = np.arange(len(starts)) + (~touching).cumsum()
    codes = np.full(positions[-1] + 1, ord(" "), np.uint32)
    codes[positions] = code_points("".join([token[:1] or " " for token in unmarked(split.tokens)]))
    return word_interiors(codes.tobytes().decode("utf-32-le", "surrogatepass"), kinds)[positions]
