"""Scoring a model by what `predict` gives, so that a score is what a user will get."""

import logging
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from nertagger.config.schema import DataConfig, ReadingOptions
from nertagger.corpus.corpus import Corpus
from nertagger.corpus.data import Data, paths_of, read_data
from nertagger.corpus.example import Example, types_of
from nertagger.corpus.formats.columns import SEVERAL_TAG_COLUMNS
from nertagger.corpus.reading import POSITIONS, read_corpus
from nertagger.corpus.writing import column_lines
from nertagger.errors import UserError, quote
from nertagger.evaluation.cases import predictions, sentences_with_spans, spans_of, texts_of
from nertagger.evaluation.metrics import count_errors, left_out_of, micro_f1, score
from nertagger.evaluation.run_record import DataFingerprints, RunRecord
from nertagger.evaluation.scores import Comparison, Scores
from nertagger.evaluation.significance import paired_test, tally
from nertagger.tagging.engine import Engine
from nertagger.text.entity import confident

log = logging.getLogger(__name__)

# This share of the sentences may be in train by chance, as headings and greetings are.
_BY_CHANCE = 0.25


def evaluate(
    engine: Engine, examples: Sequence[Example], types: Collection[str] | None = None
) -> Scores:
    """Return the model's scores. `types` are the only ones that were labelled, if not all."""
    if types is not None:
        examples = [
            example.replace(spans=tuple(span for span in example.spans if span.label in types))
            for example in examples
        ]
    found, ill_formed = predictions(engine, examples, types)
    gold = [example.spans for example in examples]
    predicted = list(map(spans_of, found))
    metrics = score(gold, predicted)
    metrics |= {"errors": count_errors(gold, predicted), "ill_formed": ill_formed}
    metrics |= left_out_of(examples)
    if engine.spec.rules:
        plain = evaluate(replace(engine, spec=replace(engine.spec, rules=None)), examples, types)
        metrics["without_rules"] = {
            "precision": plain.precision,
            "recall": plain.recall,
            "f1": plain.f1,
        }
    return Scores(metrics, examples, predicted)


def quick_f1(engine: Engine, examples: Sequence[Example]) -> float:
    """Return `evaluate`'s F1 alone, in a fraction of the time that seqeval takes to give it."""
    found, _ = predictions(engine, examples)
    return micro_f1([example.spans for example in examples], list(map(spans_of, found)))


def compare(
    engines: Sequence[Engine], inputs: Sequence[Sequence[Example]], names: Sequence[str]
) -> Comparison:
    """Return a paired test of two models. Each has the same examples, with the columns it reads."""
    found = [
        list(map(spans_of, predictions(engine, examples)[0]))
        for engine, examples in zip(engines, inputs, strict=True)
    ]
    rows = zip(inputs[0], *found, strict=True)
    sentences = [part.sides for row in rows for part in sentences_with_spans(*row)]
    if not sentences:
        raise UserError("the data holds no sentences.")
    gold, first, second = zip(*sentences, strict=True)
    test = paired_test(list(map(tally, gold, first)), list(map(tally, gold, second)))
    figures: dict[str, Any] = {
        "a": {"model": names[0], **score(gold, first)},
        "b": {"model": names[1], **score(gold, second)},
        **test._asdict(),
        "sentences": len(sentences),
    }
    return Comparison(figures | left_out_of(inputs[0]))


def warn_of_unknown_types(examples: Sequence[Example], name: str, engine: Engine) -> None:
    if unknown := types_of(examples).difference(engine.spec.types):
        log.warning(
            f"{name} has types that the model lacks, so their entities count as missed: "
            f"{', '.join(map(quote, sorted(unknown)))}. The model has "
            f"{', '.join(map(quote, engine.spec.types))}. If these are other names for the same "
            "types, rename them in the data."
        )


def warn_if_trained_on(
    examples: Sequence[Example], name: str, seen: DataFingerprints | None, engine: Engine
) -> float | None:
    """Return the share of the sentences that the model learned from, if it flatters a score."""
    share = seen.trained_share(examples, engine.spec.tokenizer) if seen else 0
    if share <= _BY_CHANCE:
        return None
    log.warning(
        f"The model was trained on {share:.0%} of the sentences of {name}, so its scores there "
        "are too high. For honest ones on training data, cross-validate."
    )
    return share


def tagged_columns(
    run: RunRecord, engine: Engine, path: Path, options: ReadingOptions, min_confidence: float
) -> Iterator[str]:
    """Return a column file's lines: the tokens of `path`, with the model's tags."""
    sentences = read_for(run, engine, path, options, labelled=False)
    if not all(sentence.is_tokenized for sentence in sentences):
        raise UserError(f"{path}: holds raw text, not tokens. Leave out --tokenized.")
    found = engine.tag(texts_of(sentences))
    tagged = map(Example.with_predictions, sentences, confident(found, min_confidence))
    return column_lines(list(tagged))


def read_for(
    run: RunRecord, engine: Engine, data: Data, flags: ReadingOptions, labelled: bool = True
) -> list[Example]:
    """Return the data's examples as the model needs them: nested if it is, and with its columns."""
    columns = engine.spec.config.columns
    if engine.spec.nested:
        flags = flags.model_copy(update={"nested": True})
    if paths := paths_of(data):

        def read(options: ReadingOptions) -> Corpus:
            return read_corpus(paths, options, inputs=columns, labelled=labelled)

        corpus = _read_as_run_did(read, run.data_config, paths[0], flags)
    else:
        corpus = read_data(data, flags, inputs=columns)
    corpus.findings.log()
    return corpus.examples


def _read_as_run_did(
    read: Callable[[ReadingOptions], Corpus],
    run: DataConfig | None,
    path: Path,
    flags: ReadingOptions,
) -> Corpus:
    """Read with the flags alone if that works. If not, the run supplies the options that they lack.

    A new file is often saved otherwise than the run's were, so those options are never forced on
    it. A pipe can be read only once.
    """
    if run is None or not (path.is_file() or path.is_dir()):
        return read(flags)
    given = flags.model_dump(exclude_defaults=True)
    of_run = run.model_dump(include=set(ReadingOptions.model_fields), exclude_defaults=True)
    remembered = {key: value for key, value in of_run.items() if key not in (*given, "skip_bad")}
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
    kinds = {kind for kind, _ in corpus.findings}
    if POSITIONS in kinds and "strip_positions" in remembered:
        return again(["strip_positions"])
    if SEVERAL_TAG_COLUMNS in kinds and "columns" in remembered and _is_named(path, run):
        return again(["columns"])
    return corpus


def _is_named(path: Path, data: DataConfig) -> bool:
    files = *data.train, *(data.weak or ()), *(data.dev or ()), *(data.test or ())
    return any(file.exists() and file.samefile(path) for file in files)
