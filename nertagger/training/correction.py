"""Correcting weak labels, which are wrong or incomplete, before a model is trained on them.

A model learns what labels have in common before it learns their errors (Arpit et al. 2017). So one
is trained briefly on them and labels their sentences anew, and a second does the same with those.

With checked sentences, each model is then fine-tuned on those (Zhu et al. 2023), and shows how the
weak labels err (Dawid and Skene 1979). A weak label counts for as much as it says about the right
one, so useless labels count for nothing.

Without any, the model decides where it cannot learn the weak labels, and they decide where it can.
"""

import logging
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import torch
from scipy.special import logit

from nertagger.corpus.example import Example, type_counts
from nertagger.corpus.passages import in_units
from nertagger.crf.functional import posterior
from nertagger.errors import count, quote
from nertagger.evaluation.metrics import Metrics, scorable, score
from nertagger.kernels.arrays import Integers
from nertagger.text.spans import Span, outer_first, overlaps_any
from nertagger.text.tags import TagSet
from nertagger.training.distill.labels import StandInDev, as_examples, spans_by_sentence
from nertagger.training.distill.recipe import (
    CORRECTION_ROUNDS,
    FOLDS,
    augmented,
    checked_steps,
    corrector_config,
    weak_steps,
)
from nertagger.training.distributed import Distributed
from nertagger.training.job import Job, assemble
from nertagger.training.learner import Learner, precision_of

log = logging.getLogger(__name__)

_WEAK_NOISE, _CHECKED_NOISE = 0.5, 0.25
# With more, the estimate starts to take the weak labels' own habits for the truth.
_EM_ITERATIONS = 2
# The log odds of lying in an entity, among which the threshold between names and words is sought.
_THRESHOLDS = np.linspace(-2, 1, 13)
# A weak label's head start in log odds, from the F1 at which the first model agrees with them all.
_AGREEMENTS, _HEAD_STARTS = (0.85, 0.95), (0, 4)
# A brief training does not learn a type from fewer weak mentions, or from fewer checked ones.
_FEWEST_WEAK, _FEWEST_CHECKED = 50, 10
# Fine-tuning on fewer checked entities spoils more than it mends.
_FEWEST_TO_CORRECT_BY = 30

Labels = list[tuple[Span, ...]]
"""The entities of each sentence."""


def corrected(job: Job, distributed: Distributed) -> Job:
    """Return the job with its weak labels corrected. The first process does that for all."""
    splits = job.splits
    if not splits.weak:
        return job
    result = None if distributed.rank else _correct(job, distributed.device)
    labels, stand_in = distributed.broadcast_object(result)
    pairs = zip(splits.weak, labels, strict=True)
    sentences = [
        sentence.replace(spans=spans, unknown=(), unknown_types=()) for sentence, spans in pairs
    ]
    splits = replace(splits, train=[*splits.checked, *sentences])
    return replace(job, splits=splits, stand_in=stand_in)


def _correct(job: Job, device: torch.device) -> tuple[Labels, StandInDev | None]:
    splits = job.splits
    log.info(f"Correcting the weak labels of {count(len(splits.weak), 'sentence')}.")
    words_alone = [sentence.replace(columns=()) for sentence in splits.train]
    own_job = assemble(corrector_config(job.config), splits=replace(splits, train=words_alone))
    checked = splits.checked
    if checked and sum(len(sentence.spans) for sentence in checked) < _FEWEST_TO_CORRECT_BY:
        log.info(
            f"data.train has under {_FEWEST_TO_CORRECT_BY} entities, too few to show how the weak "
            "labels err. It is only learned beside them."
        )
        checked = []
    corrector = _Corrector(own_job, checked, device)

    corrector.learn_weak()
    folds = None
    if splits.is_dev_weak and len(checked) >= FOLDS:
        folds = corrector.cross_validate()
        log.info(
            "Cross-validated on the checked sentences, the model that corrects them has an F1 of "
            f"{100 * folds['f1']:.2f}."
        )
    paths = corrector.relabel()
    for _ in range(CORRECTION_ROUNDS - 1):
        corrector.learn_weak(paths)
        paths = corrector.relabel()

    labels = spans_by_sentence(paths, corrector.lengths, own_job.spec.tagset)
    types = _uncorrected_types(splits.weak, checked, labels)
    pairs = zip(splits.weak, labels, strict=True)
    labels = [_overruled(spans, sentence.spans, types) for sentence, spans in pairs]
    _log_changes(splits.weak, labels)
    if not splits.is_dev_weak:
        return labels, None
    precision = precision_of(folds) if folds else None
    return labels, StandInDev(corrector.labelled(splits.dev), precision)


class _Corrector:
    """A model, and the sentences that it learns from: weak ones, checked ones, and their copies."""

    def __init__(self, job: Job, checked: Sequence[Example], device: torch.device) -> None:
        self._checked = checked
        self._learner = Learner(job, device)
        self._tagset = job.spec.tagset
        weak = job.splits.weak
        copies = augmented(checked, job.spec.tokenizer.unit, job.config.seed) if checked else []
        sentences = [*weak, *checked, *copies]
        self._data = self._learner.encoded([(sentence.tokens,) for sentence in sentences])
        cuts = np.cumsum([len(weak), len(checked)])
        self._weak_ids, self._checked_ids, self._copy_ids = np.split(
            np.arange(len(sentences)), cuts
        )
        self.lengths = self._data.whole.lengths[self._weak_ids]
        self._targets = self._learner.objective.targets(sentences, job.spec.chains)
        self._weak_targets = self._targets[:, : self.lengths.sum()].copy()
        self._after_weak = self._learner.snapshot()
        self._head_starts: dict[int, float] = {}  # By depth, from the first model.

    def learn_weak(self, paths: Integers | None = None) -> None:
        """Train a new model on the weak sentences: with their own labels, or with these tags."""
        if paths is not None:
            self._targets[:, : self.lengths.sum()] = paths
        steps = weak_steps(len(self._weak_ids))
        self._learner.fit(self._data, self._weak_ids, self._targets, steps, _WEAK_NOISE)
        self._after_weak = self._learner.snapshot()

    def _learn_checked(self, ids: Integers) -> None:
        steps = checked_steps(len(self._checked_ids))
        self._learner.fit(self._data, ids, self._targets, steps, _CHECKED_NOISE, self._after_weak)

    def cross_validate(self) -> Metrics:
        """Return the scores on the checked sentences, of models that have each not seen a fold."""
        predicted: Labels = []
        for fold in np.array_split(self._checked_ids, FOLDS):
            self._learn_checked(np.setdiff1d(self._checked_ids, fold))
            paths = self._learner.predict(self._data, fold)
            predicted += spans_by_sentence(paths, self._data.whole.lengths[fold], self._tagset)
        gold = [sentence.spans for sentence in self._checked]
        return score(gold, list(map(scorable, predicted, self._checked)))

    def relabel(self) -> Integers:
        """Return the tags [chain, token] of the weak sentences, by the model and their labels."""
        evidence = self._assumed_evidence
        if len(self._checked_ids):
            self._learn_checked(np.append(self._checked_ids, self._copy_ids))
            evidence = self._learned_evidence
        emissions = self._learner.emissions(self._data, self._weak_ids)
        for depth, chain in enumerate(emissions):
            chain += evidence(chain, depth)
        return self._learner.decode(emissions, self.lengths)

    def labelled(self, examples: Sequence[Example]) -> list[Example]:
        """Return the examples' sentences with the model's entities."""
        spec = self._learner.spec
        sentences = list(in_units(examples, spec.tokenizer))
        passages = [(sentence.tokens,) for sentence in sentences]
        paths = self._learner.predict(self._learner.encoded(passages))
        pairs = zip(
            as_examples(passages, paths, spec.tagset, spec.tokenizer), sentences, strict=True
        )
        return [example.replace(columns=sentence.columns) for example, sentence in pairs]

    def _learned_evidence(self, emissions: np.ndarray, depth: int) -> np.ndarray:
        """Return [token, tag]: the log probability of each weak label if that tag is right."""
        targets = self._weak_targets[depth]
        evidence = np.zeros_like(emissions)
        for _ in range(_EM_ITERATIONS):
            evidence = log_confusion(targets, self._marginals(emissions + evidence), self._tagset)
        return evidence

    def _assumed_evidence(self, emissions: np.ndarray, depth: int) -> np.ndarray:
        """Return [token, tag]: what moves the threshold, and gives the weak labels their start."""
        targets = self._weak_targets[depth]
        if depth not in self._head_starts:
            [predicted] = self._learner.decode(emissions[None], self.lengths)
            is_known = targets < len(self._tagset)
            agreement = _token_f1(targets[is_known], predicted[is_known])
            self._head_starts[depth] = np.interp(agreement, _AGREEMENTS, _HEAD_STARTS)
        threshold = natural_threshold(self._marginals(emissions))
        opens_entity = np.array([tag.role in "BS" for tag in self._tagset.tags])
        is_ruled_out = np.isinf(self._learner.objective.evidence(targets))
        return -threshold * opens_entity - self._head_starts[depth] * is_ruled_out

    def _marginals(self, emissions: np.ndarray) -> np.ndarray:
        return posterior(self._learner.potentials(emissions, self.lengths)).marginals


def _token_f1(tags: Integers, others: Integers) -> float:
    """The tag O is 0, and does not count."""
    shared = np.count_nonzero(tags[tags == others])
    return 2 * int(shared) / max(int(np.count_nonzero(tags) + np.count_nonzero(others)), 1)


def log_confusion(targets: Integers, marginals: np.ndarray, tagset: TagSet) -> np.ndarray:
    """Return log P(weak label | right tag) [token, tag], from the right tags' marginals.

    `targets` [token] are the weak labels, as `Objective` numbers them. A label inside a weak entity
    is given that the entity goes on, so a name's type counts once, however long the name is.
    """
    roles = np.array([tag.role for tag in tagset.tags] + ["?", "?"])
    is_inner = np.isin(roles, ["I", "E"])
    outcomes = np.arange(len(roles))
    for role in "IE?":
        outcomes[roles == role] = (roles == role).argmax()
    observed = outcomes.take(targets, mode="clip")  # All further targets are partly unknown.

    counts = np.zeros((len(roles), len(tagset)))
    np.add.at(counts, observed, marginals)
    totals = counts.sum(1, keepdims=True) + 1e-9
    for group in (is_inner, ~is_inner):
        # One more token is spread as all are, so a tag that is seldom seen gets no evidence.
        counts[group] += totals[group] / totals[group].sum()
        counts[group] /= counts[group].sum(0)
    return np.log(counts[observed]).astype(np.float32)


def natural_threshold(marginals: np.ndarray) -> float:
    """Return the log odds of lying in an entity that the fewest tokens are near.

    Names and plain words lie on either side of that gap. It is below 0 if the labels often miss a
    name, and above 0 if they often take a word for one.
    """
    log_odds = -logit(marginals[:, 0].clip(1e-6, 1 - 1e-6))
    densities = [np.exp(-0.5 * (log_odds - threshold) ** 2).sum() for threshold in _THRESHOLDS]
    return float(_THRESHOLDS[np.argmin(densities)])


def _uncorrected_types(
    weak: Sequence[Example], checked: Sequence[Example], labels: Labels
) -> set[str]:
    """Return the types that the model has seen too seldom to overrule their weak labels."""
    in_weak = type_counts(weak)
    in_checked = type_counts(checked)
    found = {span.label for spans in labels for span in spans}
    unchecked = {label for label in in_weak if checked and not in_checked[label]}
    rare = {
        label
        for label in in_weak.keys() - unchecked
        if label not in found
        or (in_weak[label] < _FEWEST_WEAK and in_checked[label] < _FEWEST_CHECKED)
    }
    for types, reason in ((unchecked, "no checked sentence has them"), (rare, "they are too rare")):
        if types:
            log.info(f"No weak label of the types {quote(sorted(types))} is changed, as {reason}.")
    return unchecked | rare


def _overruled(
    spans: Sequence[Span], weak: Sequence[Span], types: Collection[str]
) -> tuple[Span, ...]:
    """Return the spans, with the weak ones in their place wherever a weak one has those types."""
    kept = [span for span in weak if span.label in types]
    kept = [span for span in weak if overlaps_any(span, kept)]  # With those nested around them.
    others = [span for span in spans if not overlaps_any(span, kept)]
    return tuple(sorted([*kept, *others], key=outer_first))


def _log_changes(weak: Sequence[Example], labels: Labels) -> None:
    before = sum(len(sentence.spans) for sentence in weak)
    pairs = zip(weak, labels, strict=True)
    kept = sum(len({*sentence.spans} & {*spans}) for sentence, spans in pairs)
    log.info(
        f"Of {count(before, 'weak entity', 'weak entities')}, {before - kept:,} are changed or "
        f"removed. There are now {sum(map(len, labels)):,}."
    )
