"""Writing labelled data: as records, or as columns."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, pairwise, product, zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from nertagger.config.schema import ReadingOptions
from nertagger.corpus.checks import word_tokenizer
from nertagger.corpus.findings import Findings, Kind, Severity
from nertagger.corpus.passages import tokenized
from nertagger.corpus.reading import Corpus, read_corpus
from nertagger.corpus.sentence import Example, Passage, Sentence
from nertagger.corpus.spelling import UNKNOWN_TAG
from nertagger.errors import UserError, quote
from nertagger.files import to_json
from nertagger.outputs import Output
from nertagger.text.joining import join_tokens, token_offsets
from nertagger.text.nesting import depth, layers
from nertagger.text.schemes import Scheme, write_tags
from nertagger.text.spans import Span
from nertagger.text.tokenizer import Tokenizer

RECORD_SUFFIXES = ".jsonl", ".ndjson"
COLUMN_SUFFIXES = ".conll", ".tsv"

MERGED = Kind(
    "merged",
    Severity.WARNING,
    "Touching entities of one type, which IO tags merge",
    "Any other --scheme keeps them apart.",
)


def convert(path: Path, out: Output, options: ReadingOptions, scheme: Scheme = "bio") -> Corpus:
    """Write records if `out` ends in .jsonl, and otherwise columns."""
    content = "columns or records (for an annotation tool, give --to)"
    out.check_suffix(content, *RECORD_SUFFIXES, *COLUMN_SUFFIXES)
    corpus = read_corpus([path], options)
    out.check()
    tokenizer = word_tokenizer(corpus.examples)
    if out.suffix in RECORD_SUFFIXES:
        out.write(to_json(_record(example, tokenizer)) + "\n" for example in corpus.examples)
        return corpus
    # Columns mark only the documents that their source marked.
    examples = (replace(e, document=0) if isinstance(e, Passage) else e for e in corpus.examples)
    sentences = list(tokenized(examples, tokenizer))
    _check_columns(sentences, scheme, corpus.findings)
    out.write(column_lines(sentences, scheme))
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


def _check_columns(sentences: Sequence[Sentence], scheme: Scheme, findings: Findings) -> None:
    """Columns have no escapes, so the only proof that they hold the data is to read them."""
    with TemporaryDirectory() as folder:
        trial = Path(folder, "columns")
        Output(trial).write(column_lines(sentences, scheme))
        try:
            again = read_corpus([trial], ReadingOptions(format="columns", nested=True)).examples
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
