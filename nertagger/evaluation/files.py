"""Scoring another system's output against the gold labels."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

from nertagger.config.schema import ReadingOptions
from nertagger.corpus.example import Example
from nertagger.corpus.findings import Findings, Kind, Severity, Source
from nertagger.corpus.formats.columns import SEVERAL_TAG_COLUMNS, ColumnFile
from nertagger.corpus.reading import Corpus, read_corpus
from nertagger.errors import UserError, count, quote
from nertagger.evaluation.metrics import Metrics, left_out_of, scorable, score
from nertagger.io.files import on_disk
from nertagger.text.spans import Span

DIFFERENT_TOKENS = Kind(
    "different-tokens",
    Severity.WARNING,
    "Sentences whose tokens differ from the gold file's",
    "They are scored by position.",
)
_SAME_ORDER = "Both files must hold the same sentences in the same order."


def score_files(gold_file: Path, predicted_file: Path | None, options: ReadingOptions) -> Metrics:
    """With one file, its last two columns of tags are the gold and the predicted ones.

    The predictions may come from a pipe, and `-` is standard input.
    """
    findings = Findings()
    gold: Sequence[Example]
    predicted: Sequence[Example]
    if predicted_file is None:
        gold, predicted = _read_both(Source(gold_file, options, findings))
    else:
        gold = _with_text(read_corpus([gold_file], options, findings))
        with on_disk(predicted_file) as path:
            corpus = _read_predicted(path, options, gold)
        corpus.findings.log()
        predicted = _with_text(corpus)
    pairs = [_aligned(*pair) for pair in zip(gold, predicted, strict=False)]
    if len(gold) != len(predicted):
        raise UserError(
            f"{predicted_file} has {count(len(predicted), 'sentence')}, but {gold_file} has "
            f"{len(gold):,}. {_SAME_ORDER}"
        )
    _check_tokens(gold, predicted, findings)
    findings.log()
    return score([ours for ours, _ in pairs], [theirs for _, theirs in pairs]) | left_out_of(gold)


def _with_text(corpus: Corpus) -> list[Example]:
    """`predict` writes a record for a blank line too."""
    return [e for e in corpus.examples if e.is_tokenized or e.text.strip()]


def _read_predicted(path: Path, options: ReadingOptions, gold: Sequence[Example]) -> Corpus:
    """The options describe the gold file, and this one too unless `predict` wrote it.

    It did if it holds exactly the gold text when read without them.
    """
    if options != (bare := ReadingOptions(nested=options.nested)):
        with suppress(UserError):
            plain = read_corpus([path], bare, tag_column=-1)
            # Among several columns of tags, the options choose.
            chosen = any(kind is SEVERAL_TAG_COLUMNS for kind, _ in plain.findings)
            if not chosen and [*map(_letters, _with_text(plain))] == [*map(_letters, gold)]:
                return plain
    return read_corpus([path], options, tag_column=-1)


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


def _aligned(gold: Example, predicted: Example) -> tuple[Sequence[Span], Sequence[Span]]:
    """Both sides' spans, counted in the same way."""
    tokenised = gold.is_tokenized and predicted.is_tokenized
    if tokenised and len(gold.content) == len(predicted.content):
        return gold.spans, scorable(predicted.spans, gold)
    if _letters(gold) != _letters(predicted):
        problem = f"this text is not the gold one ({gold.location})"
        if tokenised:
            problem = (
                f"this sentence has {count(len(predicted.content), 'token')}, but the gold one "
                f"({gold.location}) has {len(gold.content)}"
            )
        raise UserError(f"{predicted.location}: {problem}. {_SAME_ORDER}")
    unknown = [Span(n, n + 1, "") for n in gold.unknown] if gold.is_tokenized else []
    hidden = {n for start, end, _ in _without_spaces(unknown, gold) for n in range(start, end)}
    theirs = _without_spaces(predicted.spans, predicted)
    return _without_spaces(gold.spans, gold), [
        span for span in theirs if hidden.isdisjoint(range(span.start, span.end))
    ]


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
