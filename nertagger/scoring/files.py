"""Scoring another system's output against the gold labels."""

from collections.abc import Sequence
from pathlib import Path

from nertagger.config.schema import ReadingOptions
from nertagger.corpus.findings import Findings, Kind, Severity
from nertagger.corpus.formats.columns import ColumnFile
from nertagger.corpus.reading import read_corpus
from nertagger.corpus.sentence import Sentence
from nertagger.corpus.tagged import decode_tags
from nertagger.errors import UserError, count, quote
from nertagger.files import read_lines
from nertagger.scoring.scores import Scores, score

DIFFERENT_TOKENS = Kind(
    "different-tokens",
    Severity.WARNING,
    "Sentences whose tokens differ from the gold file's",
    "They are scored by position.",
)


def score_files(gold_file: Path, predicted_file: Path | None, options: ReadingOptions) -> Scores:
    """With one file, its last two columns of tags are the gold and the predicted ones."""
    if predicted_file is None:
        gold, predicted = _read_both(gold_file, options)
    else:
        corpora = [read_corpus([file], options) for file in (gold_file, predicted_file)]
        for corpus in corpora:
            corpus.findings.log()
        gold, predicted = (corpus.examples for corpus in corpora)
        _check_alignment(gold, predicted)
    return score([example.spans for example in gold], [example.spans for example in predicted])


def _read_both(path: Path, options: ReadingOptions) -> tuple[list[Sentence], list[Sentence]]:
    findings = Findings()
    table = ColumnFile(read_lines(path, options.encoding), str(path), options.columns, findings)
    width = table.layout.width
    columns = table.layout.tags[-2:] if len(table.layout.tags) > 1 else (width - 2, width - 1)
    if table.layout.token in columns or (
        len(table.layout.tags) < 2 and table.layout.style != "type"
    ):
        raise UserError(
            f"{path}: a file scored alone needs two columns of tags, the gold and then the "
            "predicted. Otherwise give two files: score GOLD PREDICTED."
        )
    groups = list(table.groups())
    gold, predicted = (
        decode_tags((table.tagged(*group, column) for group in groups), str(path), findings)[0]
        for column in columns
    )
    findings.log()
    return gold, predicted


def _check_alignment(gold: Sequence[Sentence], predicted: Sequence[Sentence]) -> None:
    findings, differing = Findings(), 0
    for ours, theirs in zip(gold, predicted, strict=False):
        if len(ours.tokens) != len(theirs.tokens):
            raise UserError(
                f"{theirs.place}: this sentence has {count(len(theirs.tokens), 'token')}, but the "
                f"gold one ({ours.place}) has {len(ours.tokens)}. Both files must hold the same "
                "sentences in the same order."
            )
        pairs = [(a, b) for a, b in zip(ours.tokens, theirs.tokens, strict=True) if a != b]
        if pairs:
            differing += len(pairs)
            findings.add(
                DIFFERENT_TOKENS, theirs.place, "{} for {}".format(*map(quote, pairs[0][::-1]))
            )
    if len(gold) != len(predicted):
        raise UserError(
            f"{predicted[0].place.file} has {count(len(predicted), 'sentence')}, but "
            f"{gold[0].place.file} has {len(gold):,}. Both must hold the same sentences."
        )
    # Some systems rewrite a few tokens. More than that means another text.
    if 10 * differing > sum(len(sentence.tokens) for sentence in gold):
        case = next(iter(findings))[1][0]
        raise UserError(f"{case}: the tokens are not the gold file's. Is this the right file?")
    findings.log()
