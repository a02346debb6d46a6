"""The loss, for labels that are known, partly known, or a teacher's.

Every token has one integer in each chain, its target, which picks a row of evidence about its tag.
First come the tags, then two rows for a token of unknown label, then a row for each set of types
that sentences were not labelled for, and then one row for each token that a teacher has labelled.
"""

import logging
import math
from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from nertagger.config.schema import Config, TrainingConfig
from nertagger.corpus.checks import mentions
from nertagger.corpus.example import Example
from nertagger.crf import functional
from nertagger.crf.kernel import Potentials
from nertagger.crf.layer import CRF, transitions_of
from nertagger.errors import UserError
from nertagger.kernels.arrays import Integers
from nertagger.model.device import send
from nertagger.text.spans import Span, layers
from nertagger.text.tags import OUTSIDE, TagSet, allowed_transitions

log = logging.getLogger(__name__)

_O = 0  # The number of the tag O.


class Objective:
    def __init__(
        self,
        config: Config,
        tagset: TagSet,
        sentences: Sequence[Example],
        teacher_evidence: np.ndarray | None,
        device: torch.device,
    ) -> None:
        """`teacher_evidence` [token, tag] holds a teacher's log probabilities."""
        size = len(tagset)
        self.tagset = tagset
        self.unknown = size
        self.unknown_after_known = self.unknown + 1
        type_sets = sorted({sentence.unknown_types for sentence in sentences} - {()})
        self._outside_but_for = {types: n for n, types in enumerate(type_sets, size + 2)}
        self.first_taught = size + 2 + len(type_sets)
        self._outside_is_unknown = config.data.unlabelled == "unknown"
        partial = self._outside_is_unknown or any(s.unknown or s.unknown_types for s in sentences)
        if partial and config.model.counted:
            raise UserError(
                "data.train has tokens of unknown label, which an HMM cannot use. Label them, or "
                "choose another model."
            )

        unknown_rows = [self.unknown, self.unknown_after_known]
        rows = np.zeros((self.first_taught, size), np.float32)
        rows[:size] = np.where(np.eye(size), 0, -np.inf)
        # A labelled span is whole, so what follows it does not carry it on.
        rows[self.unknown_after_known, [tag.role in "IE" for tag in tagset.tags]] = -np.inf
        for types, row in self._outside_but_for.items():
            rows[row, [tag != OUTSIDE and tag.label not in types for tag in tagset.tags]] = -np.inf
        margins = np.float32(config.training.margin) * np.isinf(rows)
        margins[unknown_rows] = 0
        margins[_O + 1 : size, _O] += miss_margin(config.training, sentences)
        if self._outside_is_unknown or _lacks_outside(sentences, config.data.labelled_share):
            # With nothing known to be O, tagging everything would cost nothing. So an entity among
            # unknown tokens pays the log probability that the labelling missed it.
            missed = math.log1p(-config.data.labelled_share)
            rows[unknown_rows] += [missed if tag.role in "BS" else 0 for tag in tagset.tags]
            margins[:] = 0
        if teacher_evidence is not None:
            rows = np.concatenate([rows, teacher_evidence])
        self._evidence = rows
        self._margins = margins if margins.any() and not config.model.counted else None
        self._legal_crf = _uniform_crf(tagset, device)

    def targets(self, sentences: Sequence[Example], chains: int) -> Integers:
        """Return [chain, token]: the row of evidence for each token of the sentences."""
        rows: list[list[int]] = [[] for _ in range(chains)]
        for sentence in sentences:
            by_depth = layers(sentence.spans, chains) if chains > 1 else [sentence.spans]
            for row, spans in zip(rows, by_depth, strict=True):
                row += self._targets(spans, sentence)
        return np.array(rows, np.int64)

    def _targets(self, spans: Sequence[Span], sentence: Example) -> list[int]:
        tags = self.tagset.encode(spans, len(sentence.tokens))
        unknown: Sequence[int] = sentence.unknown
        if self._outside_is_unknown:
            unknown = [index for index, tag in enumerate(tags) if tag == _O]
        if sentence.unknown_types:
            outside = self._outside_but_for[sentence.unknown_types]
            tags = [outside if tag == _O else tag for tag in tags]
        for index in unknown:
            after_known = index == 0 or tags[index - 1] < self.unknown
            tags[index] = self.unknown_after_known if after_known else self.unknown
        return tags

    def evidence(self, targets: Integers) -> np.ndarray:
        """Return [..., tag] for the targets, with minus infinity for each tag they rule out."""
        return self._evidence[targets]

    def loss(self, potentials: Potentials, targets: Integers) -> Tensor:
        """Return the negative log likelihood, summed over the sentences."""
        is_taught = targets >= self.first_taught
        if self._margins is not None:
            # Softmax-margin: wrong tags get a head start, so the right ones have to win by more.
            margins = self._margins.take(targets, 0, mode="clip")
            if is_taught.any():
                probabilities = np.exp(self.evidence(targets[is_taught]))
                by_tag = self._margins[: self.unknown]
                margins[is_taught] = np.einsum("ti,ij->tj", probabilities, by_tag)
            emissions = potentials.emissions + send(margins, potentials.emissions)
            potentials = potentials._replace(emissions=emissions)
        if targets.max() < self.unknown:
            return -functional.log_likelihood(potentials, targets).sum()

        evidence = send(self.evidence(targets), potentials.emissions)
        if not is_taught.any():
            return -functional.partial_log_likelihood(potentials, evidence).sum()
        if is_taught[targets >= self.unknown].all():
            return self._taught_loss(potentials, evidence)
        gold = _sentences_of(potentials, ~is_taught)
        taught_loss = self._taught_loss(_sentences_of(potentials, is_taught), evidence)
        return taught_loss - functional.partial_log_likelihood(gold, evidence).sum()

    def _taught_loss(self, potentials: Potentials, evidence: Tensor) -> Tensor:
        transitions = transitions_of(self._legal_crf)
        teacher = potentials._replace(emissions=evidence, transitions=transitions)
        return -functional.expected_log_likelihood(potentials, teacher)


def _sentences_of(potentials: Potentials, is_wanted: np.ndarray) -> Potentials:
    """Return the sentences whose tokens are wanted."""
    lengths = potentials.lengths
    first_tokens = lengths.cumsum() - lengths
    return potentials._replace(
        rows=potentials.rows[is_wanted], lengths=lengths[is_wanted[first_tokens]]
    )


def _uniform_crf(tagset: TagSet, device: torch.device) -> CRF:
    """Return a frozen CRF that scores every legal transition 0, to go with a teacher's evidence."""
    crf = CRF(len(tagset), allowed=allowed_transitions(tagset.names, tagset.scheme)).to(device)
    for weight in crf.requires_grad_(False).parameters():
        weight.zero_()
    return crf


def miss_margin(config: TrainingConfig, sentences: Sequence[Example]) -> float:
    """Return the extra margin for tagging a token of an entity as O.

    A model misses names that it has not seen, so it is pushed harder where most will be new. The
    share of mentions whose name occurs once is Good and Turing's estimate of how many will be.
    """
    if config.miss_margin is not None:
        return config.miss_margin
    counts = Counter(mentions(sentences))
    new_share = sum(count == 1 for count in counts.values()) / max(counts.total(), 1)
    return config.margin * float(np.interp(new_share, [0.45, 0.8], [0, 1.5]))


def _lacks_outside(sentences: Sequence[Example], share: float) -> bool:
    """Whether most tokens are of unknown label, and fewer are known to be O than in entities."""
    unknown = sum(len(sentence.unknown) for sentence in sentences)
    outermost = (span for sentence in sentences for span in layers(sentence.spans, 1)[0])
    inside = sum(span.end - span.start for span in outermost)
    outside = sum(len(sentence.tokens) for sentence in sentences) - unknown - inside
    lacking = outside < min(inside, unknown)
    if lacking:
        log.warning(
            f"Few tokens of train are known to be O, so the model is kept from tagging everything "
            f"by assuming that {share:.0%} of the entities are labelled (data.labelled_share)."
        )
    return lacking
