"""Cross-validation: a model for each fold of train, which learns from all the other folds."""

import copy
import logging
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from random import Random
from statistics import mean, stdev
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from nertagger.bundle.storage import load_bundle
from nertagger.config.schema import Config
from nertagger.corpus.example import Example, types_of
from nertagger.corpus.findings import Findings
from nertagger.corpus.passages import cut
from nertagger.errors import UserError, count
from nertagger.evaluation.cases import Case, examine, place_of, suspects
from nertagger.evaluation.metrics import Metrics, score
from nertagger.evaluation.run_record import DataFingerprints
from nertagger.io.notebook import html_table
from nertagger.io.terminal import SCORE_TITLES, score_row
from nertagger.tagging.engine import Engine
from nertagger.tagging.loading import ModelFiles
from nertagger.text.spacing import join_tokens
from nertagger.text.spans import Span
from nertagger.text.tokenizer import Tokenizer
from nertagger.training.job import with_model_of
from nertagger.training.run import run
from nertagger.training.splits import (
    NOTHING_IN_MEMORY,
    InMemory,
    choose_tokenizer,
    groupings,
    make_splits,
    read_examples,
)

log = logging.getLogger(__name__)


MAX_FOLDS = 100
_CURVE = 0.25, 0.5, 1
_MISTAKES = 100


class Fold(NamedTuple):
    share: float
    """How much of the other folds its model learned from."""
    learned: int
    """The same in sentences, with those that were held out as dev."""
    held: list[Example]
    scores: Metrics
    engine: Engine


class CrossValidation:
    """Scores of models on the parts of their data that they did not learn from.

    Attributes:
        f1: The mean over the folds, as are the next two.
        precision: Its mean.
        recall: Its mean.
        f1_std: The standard deviation of F1 over the folds.
        folds: Each fold's scores, as `Scores.to_dict` has them.
        types: Each type's scores, over all folds.
        curve: With `curve`, the F1 from a quarter, a half and all of the data.
        mistakes: Likely label mistakes, the surest first.
    """

    def __init__(self, figures: dict[str, Any], cases: list[Case]) -> None:
        self._figures = figures
        self.cases = cases
        self.f1: float = figures["f1"]
        self.precision: float = figures["precision"]
        self.recall: float = figures["recall"]
        self.f1_std: float = figures["f1_std"]
        self.folds: list[Metrics] = figures["folds"]
        self.types: dict[str, Metrics] = figures["types"]
        self.curve: list[dict[str, float]] = figures.get("curve", [])
        self.mistakes: list[dict[str, Any]] = figures["mistakes"]

    def to_dict(self) -> dict[str, Any]:
        """Return all the figures, as `--json` prints them."""
        return copy.deepcopy(self._figures)

    def __repr__(self) -> str:
        folds = count(len(self.folds), "fold")
        return f"CrossValidation(f1={self.f1:.4f}, f1_std={self.f1_std:.4f}, {folds})"

    def _repr_html_(self) -> str:
        rows = [score_row(f"fold {number}", fold) for number, fold in enumerate(self.folds, 1)]
        rows += [score_row(name, figures) for name, figures in self.types.items()]
        return html_table(["", *SCORE_TITLES], rows)


def cross_validate(
    config: Config, folds: int, curve: bool, in_memory: InMemory = NOTHING_IN_MEMORY
) -> CrossValidation:
    if not 2 <= folds <= MAX_FOLDS:
        raise ValueError(f"folds must be from 2 to {MAX_FOLDS}, got {folds}")
    trained = train_folds(config, folds, _CURVE if curve else [1], in_memory)
    return CrossValidation(*summarise(trained, config.data.labelled_types))


def train_folds(
    config: Config,
    folds: int,
    shares: Sequence[float] = (1,),
    in_memory: InMemory = NOTHING_IN_MEMORY,
) -> Iterator[Fold]:
    """`data.test` is not read. Each run is made in a temporary folder, and `output` is unused."""
    data, tokenizer = config.data.model_copy(update={"test": None}), None
    config, findings = config.model_copy(update={"data": data}), Findings()
    model = config.model
    if config.training.start_from:
        origin, _ = load_bundle(config.training.start_from)
        model, tokenizer = with_model_of(origin, config).model, origin.tokenizer
    if data.weak:
        raise UserError(
            "crossval scores a model on data.train alone. Remove data.weak, or give the checked "
            "sentences to `train` as data.dev."
        )
    examples, _, dev, _ = read_examples(data, model, findings, in_memory)
    findings.log()
    tokenizer = tokenizer or choose_tokenizer(examples, model)
    if config.training.start_from:
        _check_unseen(config.training.start_from, tokenizer, examples)
    examples, keys = _grouped(examples, tokenizer, folds)
    fold_of = _assigned(keys, folds)
    for share in shares:
        for fold in range(folds):
            held = [e for e, key in zip(examples, keys, strict=True) if fold_of[key] == fold]
            train = _learned(examples, keys, held, share, tokenizer)
            if not types_of(train):
                raise UserError(
                    f"fold {fold + 1} would learn from no entity. Label more, or leave out --curve."
                )
            log.info(f"Fold {fold + 1} of {folds}, on {share:.0%} of the other folds.")
            splits = make_splits(data, tokenizer, train, dev, held, Findings())
            with TemporaryDirectory() as name, _without_each_epoch():
                of_fold = config.model_copy(update={"output": Path(name)})
                scores = run(of_fold, resume=False, overwrite=False, splits=splits, scratch=True)[
                    "test"
                ]
                engine = ModelFiles.read(of_fold.output).engine(config.device, config.threads)
            log.info(f"Its F1 is {100 * scores['f1']:.2f}.")
            yield Fold(share, len(train), held, scores, engine)


def _check_unseen(base: Path, tokenizer: Tokenizer, train: Sequence[Example]) -> None:
    seen = DataFingerprints.read(base) or DataFingerprints()
    if shared := seen.trained.intersection(seen.sentence_keys(train, tokenizer)):
        log.warning(
            f"{base} has learned from {count(len(shared), 'sentence')} of train, which flatters "
            "the folds' scores."
        )


@contextmanager
def _without_each_epoch() -> Iterator[None]:
    """Warnings stay, and so does the time that is left."""
    logger = logging.getLogger(__package__)
    level = logger.level
    logger.setLevel(logging.WARNING)
    try:
        yield
    finally:
        logger.setLevel(level)


def _grouped(
    examples: list[Example], tokenizer: Tokenizer, folds: int
) -> tuple[list[Example], Sequence[Hashable]]:
    """Raw text stays whole if there are documents enough, so it is scored as it will be tagged."""
    sentences = [part for example in examples for part in cut(example, tokenizer)]
    best, (*_, last) = next(groupings(examples)), groupings(sentences)
    for parts, (keys, what) in ((examples, best), (sentences, last)):
        if len({*keys}) >= folds:
            log.info(f"{count(len(sentences), 'sentence')} go into {folds} folds, in {what}.")
            return parts, keys
    raise UserError(f"data.train is too small for {folds} folds. Give fewer with --folds.")


def _assigned(keys: Sequence[Hashable], folds: int) -> dict[Hashable, int]:
    """The largest group first, each to the smallest fold. The run's seed has no part in it."""
    groups, sizes, fold_of = list(Counter(keys).items()), [0] * folds, {}
    Random(0).shuffle(groups)
    for key, size in sorted(groups, key=lambda group: -group[1]):
        fold_of[key] = fold = sizes.index(min(sizes))
        sizes[fold] += size
    return fold_of


def _learned(
    examples: list[Example],
    keys: Sequence[Hashable],
    held: list[Example],
    share: float,
    tokenizer: Tokenizer,
) -> list[Example]:
    """That share of the other groups' sentences, less any that the fold has too."""
    scored = {part.content for example in held for part in cut(example, tokenizer)}
    pairs = [
        (part, key)
        for example, key in zip(examples, keys, strict=True)
        for part in cut(example, tokenizer)
        if part.content not in scored
    ]
    groups = list(dict.fromkeys(key for _, key in pairs))
    Random(0).shuffle(groups)
    chosen = {*groups[: max(1, round(share * len(groups)))]}
    return [part for part, key in pairs if key in chosen]


def summarise(
    folds: Iterable["Fold"], types: Collection[str] | None
) -> tuple[dict[str, Any], list[Case]]:
    """The figures, and each sentence as a model that had not seen it read it."""
    by_share: dict[float, list[tuple[int, Metrics]]] = {}
    cases: list[Case] = []
    for fold in folds:
        by_share.setdefault(fold.share, []).append((fold.learned, fold.scores))
        if fold.share == 1:
            cases += examine(fold.engine, fold.held, types)
    cases.sort(key=lambda case: case.example.location)
    scores = [fold for _, fold in by_share[1]]
    pooled = score([case.gold for case in cases], [case.predicted for case in cases])
    result = _spread(scores) | {"folds": scores, "types": pooled["types"]}
    if len(by_share) > 1:
        result["curve"] = [
            {"share": share, "sentences": round(mean(learned for learned, _ in runs))}
            | _spread([fold for _, fold in runs])
            for share, runs in by_share.items()
        ]
    return result | {"mistakes": _mistakes(cases, [*pooled["types"]])}, cases


def _spread(scores: Sequence[Metrics]) -> dict[str, Any]:
    means = {name: mean(fold[name] for fold in scores) for name in ("precision", "recall", "f1")}
    return means | {"f1_std": stdev(fold["f1"] for fold in scores)}


def _mistakes(cases: Sequence[Case], types: Sequence[str]) -> list[dict[str, Any]]:
    mistakes = []
    for number, which in suspects(cases, types)[:_MISTAKES]:
        case, match = cases[number], cases[number].matches[which]
        gold, predicted = (
            [{"text": _text(case, span), "label": span.label} for span in side] for side in match
        )
        mistakes.append(
            {
                "file": case.example.location.file,
                "place": place_of(case, match),
                "text": _text(case, Span(case.start, case.end, "")).strip(),
                **{"kind": match.kind, "gold": gold, "predicted": predicted},
                "confidence": round(case.confidence(match), 6),
            }
        )
    return mistakes


def _text(case: Case, span: Span) -> str:
    part = case.example.content[span.start : span.end]
    return part if isinstance(part, str) else join_tokens(part)
