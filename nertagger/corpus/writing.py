"""Writing examples in any format: as records, as columns, or for another tool."""

import logging
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import chain, pairwise, product, zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, get_args

from nertagger.config.schema import ReadingOptions
from nertagger.corpus.example import UNKNOWN_TAG, Example
from nertagger.corpus.findings import Findings, Kind, Severity, Source
from nertagger.corpus.formats.annotation_tools import docbin_bytes, doccano_lines
from nertagger.corpus.formats.columns import read_columns
from nertagger.corpus.formats.label_studio import label_studio_lines
from nertagger.corpus.passages import tokenized, word_tokenizer
from nertagger.corpus.serialising import meta_of, record_json
from nertagger.errors import UserError, count, quote
from nertagger.io.files import safe_json
from nertagger.io.outputs import Output
from nertagger.text.spacing import join_tokens
from nertagger.text.spans import depth, layers
from nertagger.text.tags import Scheme, write_tags
from nertagger.text.tokenizer import Tokenizer

log = logging.getLogger(__name__)

OutputFormat = Literal["records", "columns", "label-studio", "doccano", "docbin"]
# What each is called in a message, and its suffixes.
_FORMATS = {
    "records": ("JSON lines", ".jsonl", ".ndjson"),
    "columns": ("columns", ".conll", ".tsv"),
    "label-studio": ("a file for label-studio", ".json"),
    "doccano": ("a file for doccano", ".jsonl"),
    "docbin": ("a file for docbin", ".spacy"),
}

MERGED = Kind(
    "merged",
    Severity.WARNING,
    "Touching entities of one type, which IO tags merge",
    "Any other --scheme keeps them apart.",
)


def format_for(output: Output, format: OutputFormat | None) -> OutputFormat:
    """Return the format to write, which the suffix says by default. Refuse a suffix of another."""
    if format is None:
        content = "records, or columns as in .conll (for an annotation tool, give --to)"
        output.check_suffix(content, *_FORMATS["records"][1:], *_FORMATS["columns"][1:])
        return "records" if output.suffix in _FORMATS["records"][1:] else "columns"
    if format not in _FORMATS:
        raise ValueError(
            f"format must be one of {', '.join(get_args(OutputFormat))}, got {format!r}"
        )
    content, *suffixes = _FORMATS[format]
    output.check_suffix(content, *suffixes)
    return format


def write(
    examples: Iterable[Example], output: Output, format: OutputFormat, scheme: Scheme = "bio"
) -> None:
    """Write the examples whole or not at all. A model's predictions are streamed."""
    output.check()
    if format != "records" and isinstance(examples, Sequence):
        _warn_of_unknown_types(examples, format)
    if format == "columns":
        output.write(_checked_columns(list(examples), scheme))
    elif format == "records":
        output.write(_record_lines(examples))
    elif format == "docbin":
        with output.open() as stream:
            stream.write(docbin_bytes(examples))
    else:
        lines = label_studio_lines if format == "label-studio" else doccano_lines
        output.write(lines(_warning_of_unknown(examples, format)))
    suffix = _FORMATS[format][1]
    if (
        format not in ("records", "columns")
        and output.path.suffix != suffix
        and not output.is_stream
    ):
        log.warning(f"{output.path}: to import it as {format}, end its name in {suffix}.")


def _warn_of_unknown_types(examples: Sequence[Example], format: OutputFormat) -> None:
    if incomplete := [example.unknown_types for example in examples if example.unknown_types]:
        log.warning(
            f"{count(len(incomplete), 'text was', 'texts were')} not labelled for "
            f"{quote(sorted(set().union(*incomplete)))}. In {_FORMATS[format][0]}, they will count "
            "as having no such entity. Only records keep the difference."
        )


def _warning_of_unknown(examples: Iterable[Example], tool: str) -> Iterator[Example]:
    unknown = 0
    for example in examples:
        unknown += len(example.unknown_spans)
        yield example
    if unknown:
        log.warning(f"{tool} has no unknown label, so {count(unknown, 'token')} will count as O.")


def column_lines(sentences: Sequence[Example], scheme: Scheme = "bio") -> Iterator[str]:
    """With a column of tags for each layer of spans, the outermost first."""
    document: Hashable = 0
    width = max([1, *(depth(sentence.spans) for sentence in sentences)])
    for sentence in sentences:
        if sentence.document != document:
            document = sentence.document
            yield "-DOCSTART-" + "\tO" * width + "\n\n"
        by_depth = layers(sentence.spans, width)
        columns = [write_tags(spans, len(sentence.tokens), scheme) for spans in by_depth]
        for tags, index in product(columns, sentence.unknown):
            tags[index] = UNKNOWN_TAG
        yield from ("\t".join(row) + "\n" for row in zip(sentence.tokens, *columns, strict=True))
        yield "\n"


def _record_lines(examples: Iterable[Example]) -> Iterator[str]:
    """Labelled examples come as a sequence, and keep their tokens. Predictions may be a stream."""
    tokenizer = word_tokenizer(examples) if isinstance(examples, Sequence) else Tokenizer()
    for example in examples:
        is_predicted = example.predicted is not None
        # The spans of a text with `meta` were made for it here, as by `prelabel`.
        is_bare = is_predicted or (example.meta and not example.is_tokenized)
        more = {} if is_bare else _token_fields(example, tokenizer)
        if example.unknown and not example.is_tokenized:
            more["unknown"] = [span[:2] for span in example.unknown_spans]
        if example.unknown_types:
            more["unknown_types"] = example.unknown_types
        more |= meta_of(example)
        yield (
            safe_json(record_json(example.text, example.entities, None, more, is_predicted)) + "\n"
        )


def _token_fields(example: Example, tokenizer: Tokenizer) -> dict[str, Any]:
    if not example.is_tokenized:
        tokens = [token for part in tokenized([example], tokenizer) for token in part.tokens]
        # Its spans have steered these tokens, so a reader must not score on them.
        return {"tokens": tokens, "raw": True}
    more = {"document": example.document, "unknown": example.unknown}
    return {"tokens": example.tokens} | {key: value for key, value in more.items() if value}


def _checked_columns(examples: Sequence[Example], scheme: Scheme) -> Iterator[str]:
    """Columns have no escapes, so the only proof that they hold the data is to read them back."""
    tokenizer = word_tokenizer(examples)
    # They mark only the documents that their source marked.
    unmarked = (e if e.is_tokenized else e.replace(document=0) for e in examples)
    sentences = list(tokenized(unmarked, tokenizer))
    with TemporaryDirectory() as folder:
        trial = Path(folder, "columns")
        Output(trial).write(column_lines(sentences, scheme))
        try:
            again, _ = read_columns(Source(trial, ReadingOptions(nested=True), Findings()))
        except UserError:
            again = []
    for ours, read in zip_longest(sentences, again[: len(sentences)]):
        is_same = (
            read and read.content == ours.content and (scheme == "io" or read.spans == ours.spans)
        )
        if not is_same or {"\t", "\n", "\r"} & {*"".join(ours.tokens)}:
            raise _unfit(sentences, ours)
    if scheme == "io":
        _warn_of_touching(sentences)
    return column_lines(sentences, scheme)


def _unfit(sentences: Sequence[Example], first_lost: Example) -> UserError:
    """A token that holds a separator spoils the whole file, so it is the one to name."""
    odd = (s for s in sentences if {"\t", "\n", "\r"} & {*"".join(s.tokens)})
    sentence = next(odd, first_lost)
    return UserError(
        f"{sentence.location}: columns cannot hold the tokens or types of "
        f"{quote(' '.join(sentence.tokens))}. Convert to .jsonl instead."
    )


def _warn_of_touching(sentences: Sequence[Example]) -> None:
    findings = Findings()
    for sentence in sentences:
        for left, right in chain.from_iterable(map(pairwise, layers(sentence.spans))):
            if (left.end, left.label) == (right.start, right.label):
                phrase = join_tokens(sentence.tokens[left.start : right.end])
                findings.add(MERGED, sentence.location, quote(phrase))
    findings.log()
