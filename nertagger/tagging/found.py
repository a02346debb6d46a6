"""Entities as arrays: joining, nesting and filtering them, and making objects of them last."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from nertagger.kernels.arrays import Float64Array, Integers
from nertagger.kernels.chain import Booleans
from nertagger.text.entity import Entity, SpanArrays
from nertagger.text.spacing import join_tokens
from nertagger.text.splitting import Content

RULES = None, "always", "patterns"
"""What made an entity, by its `rule_id`."""

Row = tuple[int, int, int, str, float, str | None]
"""An entity's text id, start, end, label, confidence and rule."""


@dataclass(slots=True)
class Found:
    """The fields of `SpanArrays`, and what made each entity. A text's entities are in order."""

    text_ids: Integers
    starts: Integers
    ends: Integers
    label_ids: Integers
    confidences: Float64Array
    rule_ids: Integers
    ill_formed: Booleans
    """Whether its first and last tags are such as the scheme never writes."""
    labels: tuple[str, ...]

    @classmethod
    def of(cls, rows: Iterable[Row], labels: Sequence[str]) -> "Found":
        """Any label that is not among `labels` is put after them."""
        text_ids, starts, ends, names, confidences, rules = [*zip(*rows, strict=True)] or [()] * 6
        numbers = {label: number for number, label in enumerate(dict.fromkeys([*labels, *names]))}
        return cls(
            text_ids=np.array(text_ids, np.int64),
            starts=np.array(starts, np.int64),
            ends=np.array(ends, np.int64),
            label_ids=np.fromiter(map(numbers.__getitem__, names), np.int64),
            confidences=np.array(confidences, np.float64),
            rule_ids=np.fromiter(map(RULES.index, rules), np.int64),
            ill_formed=np.zeros(len(starts), bool),
            labels=tuple(numbers),
        )

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, index: Integers | Booleans | slice) -> "Found":
        return Found(*(array[index] for array in self._arrays()), self.labels)  # type: ignore[call-arg,arg-type]

    def arrays(self) -> SpanArrays:
        return SpanArrays(self.text_ids, self.starts, self.ends, self.label_ids, self.confidences)

    def confident(self, min_confidence: float) -> "Found":
        return self[self.confidences >= min_confidence] if min_confidence else self

    def covered(self, contents: Sequence[Content]) -> list[str]:
        """Return the text of each entity."""
        offsets = zip(self.text_ids.tolist(), self.starts.tolist(), self.ends.tolist(), strict=True)
        parts = [contents[text_id][start:end] for text_id, start, end in offsets]
        return [part if isinstance(part, str) else join_tokens(part) for part in parts]

    def entities(self, contents: Sequence[Content]) -> list[Entity]:
        if not len(self):
            return []
        return list(
            map(
                Entity,
                self.starts.tolist(),
                self.ends.tolist(),
                map(self.labels.__getitem__, self.label_ids.tolist()),
                self.covered(contents),
                self.confidences.tolist(),
                map(RULES.__getitem__, self.rule_ids.tolist()),
            )
        )

    def _arrays(self) -> tuple[np.ndarray, ...]:
        return *self.arrays(), self.rule_ids, self.ill_formed


def joined(parts: Sequence[Found]) -> Found:
    """Return the parts one after another. The labels of each begin those of the longest."""
    if len(parts) == 1:
        return parts[0]
    columns = zip(*(part._arrays() for part in parts), strict=True)
    labels = max((part.labels for part in parts), key=len)
    return Found(*map(np.concatenate, columns), labels)  # type: ignore[call-arg,arg-type]


def by_text(parts: Iterable[Found], contents: Sequence[Content]) -> list[list[Entity]]:
    """Return each text's entities as objects."""
    entities: list[list[Entity]] = [[] for _ in contents]
    for part in parts:
        for text_id, entity in zip(part.text_ids.tolist(), part.entities(contents), strict=True):
            entities[text_id].append(entity)
    return entities


def apart(found: Found, earlier: Found | None = None) -> Found:
    """Return a chain's entities, but of those that share a given token only the first.

    `earlier` are those that come just before them.
    """
    if earlier is not None:
        return apart(joined([earlier[-1:], found]))[1:]
    if len(found) < 2:
        return found
    overlapping = (found.starts[1:] < found.ends[:-1]).nonzero()[0]
    if len(overlapping):
        overlapping = overlapping[found.text_ids[overlapping] == found.text_ids[overlapping + 1]]
    if not len(overlapping):
        return found
    is_kept = np.ones(len(found), bool)
    last_kept = 0
    for index in (overlapping + 1).tolist():
        if is_kept[index - 1]:
            last_kept = index - 1
        is_kept[index] = found.starts[index] >= found.ends[last_kept]
    return found[is_kept]


def in_order(found: Found) -> Found:
    """Return them by text, by start, the longer first, and by type. Equal ones keep their order."""
    ranks = np.argsort(np.argsort(np.array(found.labels, object)))
    return found[np.lexsort((ranks[found.label_ids], -found.ends, found.starts, found.text_ids))]


def nest(outermost: Found, *deeper: Found) -> Found:
    """Return the entities of all chains, outer first.

    An entity that repeats or crosses one of an earlier chain is dropped.
    """
    if not any(deeper):
        return outermost
    chains = [outermost]
    for found in deeper:
        for earlier in chains:
            found = found[~_crosses(found, earlier)]
        chains.append(found)
    whole = in_order(joined(chains))
    spans = np.stack([whole.text_ids, whole.starts, whole.ends, whole.label_ids])
    return whole[np.flatnonzero(np.diff(spans, prepend=-1).any(0))]


def overlaps(found: Found, others: Found) -> Booleans:
    """Return whether each entity overlaps one of the others, which do not overlap each other."""
    starts, ends, other_starts, other_ends = _on_one_line(found, others)
    return other_starts[other_ends.searchsorted(starts, "right")] < ends


def has_same_offsets(found: Found, others: Found) -> Booleans:
    """Return whether each entity is just where one of the others is, which do not overlap."""
    starts, ends, other_starts, other_ends = _on_one_line(found, others)
    nearest = other_starts.searchsorted(starts)
    return (other_starts[nearest] == starts) & (other_ends[nearest] == ends)


def _crosses(found: Found, others: Found) -> Booleans:
    starts, ends, other_starts, other_ends = _on_one_line(found, others)
    crosses = np.zeros(len(found), bool)
    for edges in starts, ends:
        before = other_starts.searchsorted(edges) - 1
        is_inside = (other_starts[before] <= starts) & (ends <= other_ends[before])
        crosses |= (before >= 0) & (edges < other_ends[before]) & ~is_inside
    return crosses


def _on_one_line(found: Found, others: Found) -> tuple[Integers, Integers, Integers, Integers]:
    """Return the starts and ends of both as if all texts were one.

    Those of the others are sorted, and end in one that lies beyond all the rest.
    """
    stride = max(found.ends.max(initial=0), others.ends.max(initial=0)) + 1
    offsets = found.text_ids * stride
    other_offsets = others.text_ids * stride
    beyond = np.iinfo(np.int64).max
    other_starts = np.append(np.sort(other_offsets + others.starts), beyond)
    other_ends = np.append(np.sort(other_offsets + others.ends), beyond)
    return offsets + found.starts, offsets + found.ends, other_starts, other_ends
