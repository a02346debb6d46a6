"""Scoring a model by what `predict` gives, so that a score is what a user will get."""

import logging
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from nertagger.bundle.storage import run_folder
from nertagger.config.loading import load_config
from nertagger.config.schema import DataConfig, ReadingOptions
from nertagger.corpus.example import Example, documents_of
from nertagger.corpus.formats.columns import SEVERAL_TAG_COLUMNS
from nertagger.corpus.reading import POSITIONS, Corpus, read_corpus
from nertagger.corpus.writing import column_lines
from nertagger.errors import UserError
from nertagger.evaluation.fingerprints import DataFingerprints
from nertagger.evaluation.metrics import (
    Metrics,
    count_errors,
    left_out_of,
    micro_f1,
    scorable,
    score,
)
from nertagger.tagging.chunks import Texts
from nertagger.tagging.engine import Engine
from nertagger.text.entity import Entity
from nertagger.text.spans import Span

log = logging.getLogger(__name__)

# This share of the sentences may be in train by chance, as headings and greetings are.
_BY_CHANCE = 0.25


def read_for(
    model: Path, engine: Engine, path: Path, flags: ReadingOptions, labelled: bool = True
) -> list[Example]:
    """The examples of a file or folder, with the columns that the model reads."""

    def read(options: ReadingOptions) -> Corpus:
        columns = engine.spec.config.columns
        return read_corpus([path], options, inputs=columns, labelled=labelled)

    if engine.spec.nested:
        flags = flags.model_copy(update={"nested": True})
    corpus = read_as_run_did(read, model, path, flags)
    corpus.findings.log()
    return corpus.examples


def warn_if_trained_on(
    examples: Sequence[Example], path: Path, seen: DataFingerprints | None, engine: Engine
) -> float | None:
    """Return the share of the sentences that the model learned from, if it flatters a score."""
    share = seen.trained_share(examples, engine.spec.tokenizer) if seen else 0
    if share <= _BY_CHANCE:
        return None
    log.warning(
        f"The model was trained on {share:.0%} of the sentences of {path}, so its scores there "
        "are too high. For honest ones on training data, run `crossval`."
    )
    return share


def texts_of(examples: Sequence[Example]) -> Texts:
    columns = [example.columns if example.is_tokenized else () for example in examples]
    return Texts([example.content for example in examples], columns, documents_of(examples))


def predictions(
    engine: Engine, examples: Sequence[Example], types: Collection[str] | None = None
) -> tuple[list[list[Entity]], int]:
    """The entities that can be judged in each example, and how many had ill-formed tags.

    `types` are the only ones that the examples were labelled for, if not all.
    """
    found, ill_formed = engine.tag(texts_of(examples))
    if types is not None:
        found = [[entity for entity in own if entity.label in types] for own in found]
    return list(map(scorable, found, examples)), ill_formed


def spans_of(entities: Sequence[Entity]) -> list[Span]:
    return [Span(entity.start, entity.end, entity.label) for entity in entities]


def evaluate(
    engine: Engine, examples: Sequence[Example], types: Collection[str] | None = None
) -> Metrics:
    found, ill_formed = predictions(engine, examples, types)
    gold = [[s for s in e.spans if types is None or s.label in types] for e in examples]
    sides = gold, list(map(spans_of, found))
    faults = {"errors": count_errors(*sides), "ill_formed": ill_formed}
    scores = score(*sides) | faults | left_out_of(examples)
    if engine.spec.rules:
        plain = evaluate(replace(engine, spec=replace(engine.spec, rules=None)), examples)
        scores["without_rules"] = {name: plain[name] for name in ("precision", "recall", "f1")}
    return scores


def quick_f1(engine: Engine, examples: Sequence[Example]) -> float:
    """`evaluate`'s F1 alone, in a fraction of the time that seqeval takes to give it."""
    found, _ = predictions(engine, examples)
    return micro_f1([example.spans for example in examples], list(map(spans_of, found)))


def tagged_columns(
    model: Path, engine: Engine, path: Path, options: ReadingOptions, least: float
) -> Iterator[str]:
    """A column file's lines: the tokens of `path`, with entities of at `least` that confidence."""
    examples = read_for(model, engine, path, options, labelled=False)
    sentences = [example for example in examples if example.is_tokenized]
    if len(sentences) < len(examples):
        raise UserError(f"{path}: holds raw text, not tokens. Leave out --tokenized.")
    found, _ = engine.tag(texts_of(sentences))
    spans = (spans_of([e for e in entities if e.confidence >= least]) for entities in found)
    pairs = zip(sentences, spans, strict=True)
    return column_lines([s.replace(spans=tuple(spans), unknown=()) for s, spans in pairs])


def read_as_run_did(
    read: Callable[[ReadingOptions], Corpus], model: Path, path: Path, flags: ReadingOptions
) -> Corpus:
    """Read with the flags alone if that works. If not, the run supplies the options that they lack.

    A new file is often saved otherwise than the run's were, so those options are never forced on
    it. A pipe can be read only once.
    """
    run = _data_of(model)
    if run is None or not (path.is_file() or path.is_dir()):
        return read(flags)
    given = flags.model_dump(exclude_defaults=True)
    own = run.model_dump(include=set(ReadingOptions.model_fields), exclude_defaults=True)
    remembered = {key: value for key, value in own.items() if key not in (*given, "skip_bad")}
    if not remembered:
        return read(flags)

    def again(keys: list[str]) -> Corpus:
        corpus = read(flags.model_copy(update={key: remembered[key] for key in keys}))
        log.info(f"{path} is read with the run's {', '.join(f'data.{key}' for key in keys)}.")
        return corpus

    try:
        corpus = read(flags)
    except UserError:
        # The encoding comes last, as UTF-8 is read as Latin-1 without any error.
        others = [key for key in remembered if key != "encoding"]
        for keys in filter(None, (others, list(remembered))):
            with suppress(UserError):
                return again(keys)
        raise
    doubts = {kind for kind, _ in corpus.findings}
    if POSITIONS in doubts and "strip_positions" in remembered:
        return again(["strip_positions"])
    if SEVERAL_TAG_COLUMNS in doubts and "columns" in remembered and _is_named(path, run):
        return again(["columns"])
    return corpus


def _data_of(model: Path) -> DataConfig | None:
    try:
        return load_config(run_folder(model) / "config.yaml").data
    except UserError:
        return None  # An export has no config.


def _is_named(path: Path, data: DataConfig) -> bool:
    files = *data.train, *(data.dev or ()), *(data.test or ())
    return any(file.exists() and file.samefile(path) for file in files)
