"""What a teacher hands to a student."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from nertagger.text.spans import Span, outer_first
from nertagger.text.tags import TagSet, find_spans
from nertagger.training.augmentation import Mention, mentions_of

Tokens = tuple[str, ...]

_SURE = np.log(0.7)


class TeacherLabels(NamedTuple):
    sentences: Sequence[Tokens] = ()
    copies: int = 0
    """So many of them, at the end, are altered copies of train."""
    evidence: np.ndarray | None = None
    """[chain * token, tag]: log probabilities, once the teacher has given them."""

    @property
    def real(self) -> Sequence[Tokens]:
        return self.sentences[: len(self.sentences) - self.copies]

    def names(self, tagset: TagSet) -> Iterator[Mention]:
        """Each entity of the real sentences that the teacher is sure of, with those inside it."""
        if self.evidence is None:
            return
        chains = self.evidence.reshape(-1, sum(map(len, self.sentences)), len(tagset))
        tags, sure, first = chains.argmax(2).tolist(), chains.max(2).min(0) > _SURE, 0
        for sentence in self.real:
            stop = first + len(sentence)
            found = [find_spans([tagset.tags[tag] for tag in own[first:stop]]) for own in tags]
            for (start, end, _), mention in mentions_of(sentence, _within_first(found)):
                if sure[first + start : first + end].all():
                    yield mention
            first = stop


def _within_first(chains: Sequence[Sequence[Span]]) -> list[Span]:
    """Each chain's spans that lie in one of the chain before, outer first."""
    kept = list(outer := chains[0])
    for spans in chains[1:]:
        outer = [s for s in spans if any(o.start <= s.start and s.end <= o.end for o in outer)]
        kept += outer
    return sorted({*kept}, key=outer_first)
