"""What a teacher hands to a student."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from nertagger.text.schemes import find_spans
from nertagger.text.tagset import TagSet

Tokens = tuple[str, ...]

_SURE = np.log(0.7)


class TeacherLabels(NamedTuple):
    sentences: Sequence[Tokens] = ()
    copies: int = 0
    """So many of them, at the end, are altered copies of train."""
    evidence: np.ndarray | None = None
    """[token, tag]: log probabilities, once the teacher has given them."""

    @property
    def real(self) -> Sequence[Tokens]:
        return self.sentences[: len(self.sentences) - self.copies]

    def names(self, tagset: TagSet) -> Iterator[tuple[Tokens, str]]:
        """Each entity of the real sentences that the teacher is sure of, and its type."""
        if self.evidence is None:
            return
        tags, sure, first = self.evidence.argmax(1).tolist(), self.evidence.max(1) > _SURE, 0
        for sentence in self.real:
            own = [tagset.tags[tag] for tag in tags[first : first + len(sentence)]]
            for start, end, label in find_spans(own):
                if sure[first + start : first + end].all():
                    yield sentence[start:end], label
            first += len(sentence)
