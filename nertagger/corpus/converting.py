"""Writing labelled data: as records, or as columns."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, pairwise, product, zip_longest
from pathlib import Path
from typing import Any

from nertagger.config.schema import ReadingOptions
from nertagger.corpus.checks import word_tokenizer
from nertagger.corpus.findings import Findings, Kind, Severity
from nertagger.corpus.formats.brat import is_annotations, text_of
from nertagger.corpus.numbered import LABEL_FILE
from nertagger.corpus.passages import tokenized
from nertagger.corpus.reading import Corpus, read_corpus
from nertagger.corpus.sentence import Example, Passage, Sentence
from nertagger.corpus.spelling import UNKNOWN_TAG
from nertagger.errors import UserError, quote
from nertagger.files import to_json
from nertagger.outputs import check_not_input, named_output
from nertagger.text.joining import join_tokens, token_offsets
from nertagger.text.nesting import depth, layers
from nertagger.text.schemes import Scheme, write_tags
from nertagger.text.spans import Span
from nertagger.text.tokenizer import Tokenizer

MERGED = Kind(
    "merged",
    Severity.WARNING,
    "Touching entities of one type, which IO tags merge",
    "Any other --scheme keeps them apart.",
)


def convert(path: Path, out: Path, options: ReadingOptions, scheme: Scheme = "bio") -> Corpus:
    """Write `out` whole or not at all: records if it ends in .jsonl, and otherwise columns."""
    if out.suffix.lower() in (".csv", ".xlsx", ".json") or out.is_dir():
        raise UserError(
            f"{out}: give a .jsonl file for records, or one such as .conll for columns. For an "
            "annotation tool, give --to."
        )
    corpus = read_to_convert(path, out, options)
    tokenizer, findings = word_tokenizer(corpus.examples), corpus.findings
    with named_output(out) as partial, partial.open("w", encoding="utf-8", newline="\n") as stream:
        if out.suffix.lower() == ".jsonl":
            records = (_record(example, tokenizer) for example in corpus.examples)
            stream.writelines(to_json(record) + "\n" for record in records)
        else:
            # Columns mark only the documents that their source marked.
            examples = (
                replace(e, document=0) if isinstance(e, Passage) else e for e in corpus.examples
            )
            sentences = list(tokenized(examples, tokenizer))
            stream.writelines(column_lines(sentences, scheme))
            stream.flush()
            _check_columns(partial, sentences, scheme, findings)
    return corpus


def read_to_convert(path: Path, out: Path, options: ReadingOptions) -> Corpus:
    """Refuse an `out` that would replace any file of the data."""
    corpus = read_corpus([path], options)
    texts = [text_of(file) for file in corpus.formats if is_annotations(file)]
    inputs = [path, *corpus.formats, *texts, path.with_name(LABEL_FILE) if path.name else path]
    check_not_input(out, *inputs)
    return corpus


def column_lines(sentences: Sequence[Sentence], scheme: Scheme = "bio") -> Iterator[str]:
    """With a column of tags for each layer of spans, the outermost first."""
    document, width = 0, max([1, *(depth(sentence.spans) for sentence in sentences)])
    for sentence in sentences:
        if sentence.document != document:
            document = sentence.document
            yield "-DOCSTART-" + "\tO" * width + "\n\n"
        own = layers(sentence.spans, width)
        columns = [write_tags(spans, len(sentence.tokens), scheme) for spans in own]
        for tags, index in product(columns, sentence.unknown):
            tags[index] = UNKNOWN_TAG
        yield from ("\t".join(row) + "\n" for row in zip(sentence.tokens, *columns, strict=True))
        yield "\n"


def _record(example: Example, tokenizer: Tokenizer) -> dict[str, Any]:
    more: dict[str, Any]
    if isinstance(example, Passage):
        text, spans = example.content, list(example.spans)
        tokens = [token for s in tokenized([example], tokenizer) for token in s.tokens]
        # Its spans have steered these tokens, so a reader must not score on them.
        more = {"raw": True}
    else:
        text, tokens = join_tokens(example.tokens), list(example.tokens)
        starts, ends = token_offsets(tokens)
        spans = [Span(starts[start], ends[end - 1], label) for start, end, label in example.spans]
        more = {"document": example.document, "unknown": example.unknown}
    entities = [span._asdict() | {"text": text[span.start : span.end]} for span in spans]
    record = {"text": text, "entities": entities, "tokens": tokens}
    return record | {key: value for key, value in more.items() if value}


def _check_columns(
    path: Path, sentences: Sequence[Sentence], scheme: Scheme, findings: Findings
) -> None:
    """Columns have no escapes, so the only proof that they hold the data is to read them."""
    try:
        again = read_corpus([path], ReadingOptions(format="columns", nested=True)).examples
    except UserError:
        again = []
    odd = (s for s in sentences if {"\t", "\n", "\r"} & {*"".join(s.tokens)})
    lost = (
        ours
        for ours, read in zip_longest(sentences, again[: len(sentences)])
        if not read or read.content != ours.tokens or (scheme != "io" and read.spans != ours.spans)
    )
    if sentence := next(odd, None) or next(lost, None):
        raise UserError(
            f"{sentence.place}: columns cannot hold the tokens or types of "
            f"{quote(' '.join(sentence.tokens))}. Convert to .jsonl instead."
        )
    for sentence in sentences if scheme == "io" else ():
        for left, right in chain.from_iterable(map(pairwise, layers(sentence.spans))):
            if (left.end, left.label) == (right.start, right.label):
                phrase = join_tokens(sentence.tokens[left.start : right.end])
                findings.add(MERGED, sentence.place, quote(phrase))
