"""What a teacher hands to a student."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from nertagger.text.spans import Span, outer_first
from nertagger.text.tags import TagSet, find_spans
from nertagger.training.augmentation import Mention, mentions_of

Tokens = tuple[str, ...]

# The teacher is sure of a tag above this log probability.
_SURE = np.log(0.7)


class TeacherLabels(NamedTuple):
    sentences: Sequence[Tokens] = ()
    copies: int = 0
    """How many of the sentences, at the end, are augmented copies of train."""
    evidence: np.ndarray | None = None
    """[chain * token, tag]: log probabilities, once the teacher has given them."""

    @property
    def real(self) -> Sequence[Tokens]:
        return self.sentences[: len(self.sentences) - self.copies]

    def names(self, tagset: TagSet) -> Iterator[Mention]:
        """Yield the entities of the real sentences that the teacher is sure of, for swapping."""
        if self.evidence is None:
            return
        tokens = sum(map(len, self.sentences))
        evidence = self.evidence.reshape(-1, tokens, len(tagset))  # [chain, token, tag]
        paths = evidence.argmax(2).tolist()
        is_sure = evidence.max(2).min(0) > _SURE
        first = 0
        for sentence in self.real:
            stop = first + len(sentence)
            chains = [find_spans([tagset.tags[tag] for tag in path[first:stop]]) for path in paths]
            for (start, end, _), mention in mentions_of(sentence, _nested_spans(chains)):
                if is_sure[first + start : first + end].all():
                    yield mention
            first = stop


def _nested_spans(chains: Sequence[Sequence[Span]]) -> list[Span]:
    """Return, outer first, each chain's spans that lie inside a span of the chain before."""
    holders = chains[0]
    kept = set(holders)
    for spans in chains[1:]:
        holders = [
            span
            for span in spans
            if any(outer.start <= span.start and span.end <= outer.end for outer in holders)
        ]
        kept.update(holders)
    return sorted(kept, key=outer_first)
