"""Scoring another system's output against the gold labels."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from typing import Any

from nertagger.config.schema import ReadingOptions
from nertagger.corpus.data import Data, paths_of, read_data
from nertagger.corpus.example import Example
from nertagger.corpus.findings import Findings, Kind, Severity, Source
from nertagger.corpus.formats.columns import SEVERAL_TAG_COLUMNS, ColumnFile
from nertagger.corpus.reading import Corpus, read_corpus
from nertagger.errors import UserError, count, quote
from nertagger.evaluation.metrics import left_out_of, scorable, score
from nertagger.evaluation.scores import Scores
from nertagger.io.files import on_disk
from nertagger.text.entity import Entity
from nertagger.text.spans import Span

DIFFERENT_TOKENS = Kind(
    "different-tokens",
    Severity.WARNING,
    "Sentences whose tokens differ from the gold file's",
    "They are scored by position.",
)
_SAME_ORDER = "Both must hold the same sentences in the same order."


def score_data(gold: Data, predicted: Data | None, options: ReadingOptions) -> Scores:
    """Return the scores of any system's output, which may be each text's list of entities.

    Without it, the gold file's last two columns of tags are the gold and the predicted ones. A
    file of predictions may be a pipe, and `-` is standard input.
    """
    findings = Findings()
    if predicted is None:
        if not (paths := paths_of(gold)):
            raise TypeError("score needs the predictions too: score(gold, predicted)")
        right, found = _read_both(Source(paths[0], options, findings))
    else:
        corpus = read_data(gold, options, findings, name="gold")
        right = _with_text(corpus)
        found = _with_text(_read_predictions(predicted, options, corpus))
    pairs = [_aligned(*pair) for pair in zip(right, found, strict=False)]
    if len(right) != len(found):
        raise UserError(
            f"{found[0].location.file} has {count(len(found), 'sentence')}, but "
            f"{right[0].location.file} has {len(right):,}. {_SAME_ORDER}"
        )
    _check_tokens(right, found, findings)
    findings.log()
    examples = [example for example, _ in pairs]
    spans = [spans for _, spans in pairs]
    metrics = score([example.spans for example in examples], spans) | left_out_of(right)
    return Scores(metrics, examples, spans)


def _read_predictions(predicted: Data, options: ReadingOptions, gold: Corpus) -> Corpus:
    if paths := paths_of(predicted):
        with on_disk(paths[0]) as path:
            corpus = _read_files([path, *paths[1:]], options, _with_text(gold))
    elif _are_entity_lists(predicted):
        found: Any = predicted
        if len(found) != len(gold):
            raise UserError(
                f"predicted has {count(len(found), 'list')} of entities, but gold has "
                f"{count(len(gold), 'text')}."
            )
        corpus = Corpus(list(map(Example.with_predictions, gold, found)))
    else:
        corpus = read_data(predicted, options, name="predicted")
    corpus.findings.log()
    return corpus


def _are_entity_lists(predicted: Data) -> bool:
    """Whether this is what `Tagger.predict` returns."""
    return isinstance(predicted, list) and all(
        isinstance(entities, list) and all(isinstance(entity, Entity) for entity in entities)
        for entities in predicted
    )


def _with_text(corpus: Corpus) -> list[Example]:
    """`predict` writes a record for a blank line too."""
    return [e for e in corpus.examples if e.is_tokenized or e.text.strip()]


def _read_files(paths: Sequence[Path], options: ReadingOptions, gold: Sequence[Example]) -> Corpus:
    """The options describe the gold file, and this one too unless `predict` wrote it.

    It did if it holds exactly the gold text when read without them.
    """
    if options != (bare := ReadingOptions(nested=options.nested)):
        with suppress(UserError):
            plain = read_corpus(paths, bare, tag_column=-1)
            # Among several columns of tags, the options choose.
            chosen = any(kind is SEVERAL_TAG_COLUMNS for kind, _ in plain.findings)
            if not chosen and [*map(_letters, _with_text(plain))] == [*map(_letters, gold)]:
                return plain
    return read_corpus(paths, options, tag_column=-1)


def _letters(example: Example) -> str:
    return "".join("".join(example.content).split())


def _read_both(source: Source) -> tuple[list[Example], list[Example]]:
    if source.options.nested:
        raise UserError(
            "--nested reads every column of tags as one side. Give two files: score GOLD PREDICTED."
        )
    table = ColumnFile(source)
    layout = table.layout
    columns = layout.tags[-2:] if len(layout.tags) > 1 else (layout.width - 2, layout.width - 1)
    if layout.token in columns or (len(layout.tags) < 2 and layout.style != "type"):
        raise UserError(
            f"{source.path}: a file scored alone needs two columns of tags, the gold and then the "
            "predicted. Otherwise give two files: score GOLD PREDICTED."
        )
    return table.read_two_sides(columns)


def _aligned(gold: Example, predicted: Example) -> tuple[Example, Sequence[Span]]:
    """Return the gold example and the predicted spans, counted in the same way."""
    tokenised = gold.is_tokenized and predicted.is_tokenized
    if gold.content == predicted.content or (
        tokenised and len(gold.content) == len(predicted.content)
    ):
        return gold, scorable(predicted.spans, gold)
    if _letters(gold) != _letters(predicted):
        problem = f"this text is not the gold one ({gold.location})"
        if tokenised:
            problem = (
                f"this sentence has {count(len(predicted.content), 'token')}, but the gold one "
                f"({gold.location}) has {len(gold.content)}"
            )
        raise UserError(f"{predicted.location}: {problem}. {_SAME_ORDER}")
    unknown = [Span(n, n + 1, "") for n in gold.unknown]
    hidden = {n for start, end, _ in _without_spaces(unknown, gold) for n in range(start, end)}
    theirs = _without_spaces(predicted.spans, predicted)
    squeezed = Example.unchecked(
        _letters(gold), tuple(_without_spaces(gold.spans, gold)), gold.location
    )
    squeezed = squeezed.replace(unknown=tuple(sorted(hidden)), unknown_types=gold.unknown_types)
    return squeezed, scorable(theirs, squeezed)


def _without_spaces(spans: Sequence[Span], example: Example) -> list[Span]:
    """Spans that count characters other than white space, which no tokenizer changes."""
    offsets = [0, *accumulate(len("".join(part.split())) for part in example.content)]
    counted = (Span(offsets[start], offsets[end], label) for start, end, label in spans)
    return [span for span in counted if span.start < span.end]


def _check_tokens(
    gold: Sequence[Example], predicted: Sequence[Example], findings: Findings
) -> None:
    """Some systems rewrite a few tokens. More than that means another text."""
    differences = []
    for ours, theirs in zip(gold, predicted, strict=True):
        if ours.is_tokenized and theirs.is_tokenized and len(ours.content) == len(theirs.content):
            pairs = zip(ours.content, theirs.content, strict=True)
            cases = [(theirs.location, f"{quote(b)} for {quote(a)}") for a, b in pairs if a != b]
            if cases:
                findings.add(DIFFERENT_TOKENS, *cases[0])
            differences += cases
    if 10 * len(differences) > sum(len(example.content) for example in gold):
        location, detail = differences[0]
        raise UserError(
            f"{location}: {detail}: the tokens are not the gold file's. Is this the right file?"
        )
