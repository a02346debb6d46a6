"""Rules as constraints on the chain, so that the model reads the words around them in their light.

A rule's own entity keeps its exact offsets, even inside a token or across a sentence break.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from operator import attrgetter

import numpy as np

from nertagger.bundle.spec import ModelSpec
from nertagger.chain.decoder import Decoder
from nertagger.chain.posterior import Integers
from nertagger.features.batch import ranges
from nertagger.inference.entity import Entity, RuleEntity
from nertagger.inference.nested import nest
from nertagger.text.joining import join_tokens, token_offsets
from nertagger.text.rules import Rules
from nertagger.text.spans import Span
from nertagger.text.split import Split
from nertagger.text.splitting import Content
from nertagger.text.tagset import TagSet

# Added to the emission of a tag that a rule demands. It outweighs any score of the model's, but is
# finite, so that some path is left where two demands clash.
_DEMAND = 100.0
# Ruling one text out may bring up another, as `Mr Monday` does `Monday`.
_ROUNDS = 3


def rule_entities(rules: Rules, contents: Sequence[Content]) -> dict[int, list[Entity]]:
    texts = [content if isinstance(content, str) else join_tokens(content) for content in contents]
    found: dict[int, list[Entity]] = {}
    for owner, matches in rules.find(texts).items():
        content, own = contents[owner], found.setdefault(owner, [])
        if isinstance(content, str):
            own += (
                RuleEntity(*span, content[span[0] : span[1]], 1.0, rule) for span, rule in matches
            )
            continue
        starts, ends = token_offsets(content)
        for (start, end, label), rule in matches:
            first, stop = bisect_right(ends, start), bisect_left(starts, end)
            whole = (starts[first], ends[stop - 1]) == (start, end)
            if (whole or rule == "patterns") and not (own and own[-1].end > first):
                own.append(
                    RuleEntity(first, stop, label, join_tokens(content[first:stop]), 1.0, rule)
                )
    return found


def demand(
    emissions: np.ndarray,
    split: Split,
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


def forbid(
    emissions: np.ndarray,
    split: Split,
    contents: Sequence[Content],
    spec: ModelSpec,
    decoder: Decoder,
) -> None:
    """Demand O wherever the best path has an entity that the rules say is none."""
    assert spec.rules is not None
    owners = split.owners.repeat(split.lengths)
    for _ in range(_ROUNDS):
        _, firsts, lasts, _ = decoder.mentions(emissions, split.lengths, spec.tagset.reader)
        places = (c.tolist() for c in (owners[firsts], split.starts[firsts], split.ends[lasts]))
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
    ruled: Mapping[int, Sequence[Entity]], split: Split
) -> tuple[Integers, Integers, np.ndarray]:
    """For each of the rules' entities that touches these sentences: its tokens, and its type."""
    numbers = {owner: number for number, owner in enumerate(dict.fromkeys(split.owners.tolist()))}
    # On this scale, each text's offsets come after those of the text before it.
    bases = np.array([numbers[n] for n in split.owners.tolist()]).repeat(split.lengths) << 40
    starts, ends = bases + split.starts, bases + split.ends
    first, last, rows, labels = split.owners[0], split.owners[-1], [], []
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
