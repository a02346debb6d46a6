"""Reading labelled data: which files make a split, and which format each is in.

To add a format, write a module in `formats/` with two functions, and enter them in `FORMATS`.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from nertagger.config.schema import ReadingOptions
from nertagger.corpus.corpus import Corpus
from nertagger.corpus.example import Example
from nertagger.corpus.findings import Findings, Kind, Severity, Source
from nertagger.corpus.folders import sources_in, unpacked_name
from nertagger.corpus.formats.azure import azure_texts, is_azure, read_azure
from nertagger.corpus.formats.brat import is_brat, read_brat
from nertagger.corpus.formats.columns import read_columns
from nertagger.corpus.formats.containers import read_container
from nertagger.corpus.formats.shapes import read_items
from nertagger.corpus.formats.tables import read_pair
from nertagger.corpus.formats.xml_standoff import is_xml_standoff, read_xml
from nertagger.corpus.merging import merged
from nertagger.corpus.passages import make_passage
from nertagger.corpus.tags import too_many_types
from nertagger.errors import UserError, count
from nertagger.io.limits import MAX_DEPTH, MAX_TYPES
from nertagger.text.spans import depth

Recogniser = Callable[[Source], bool]
"""Whether a file is in the format. It sees every file, so it goes by `path` and `head()`."""
Reader = Callable[[Source], tuple[Sequence[Example], str]]
"""The file's examples, and a description of the format for `check` to print."""

FORMATS: list[tuple[Recogniser, Reader]] = [
    (is_brat, read_brat),
    (is_azure, read_azure),
    (is_xml_standoff, read_xml),
]
"""Tried in order. A file that none takes is read as records, or else as columns of tokens."""

LANGUAGE = Kind(
    "language-prefix", Severity.NOTE, "Files with a language before each token", "It is removed."
)
POSITIONS = Kind(
    "position-numbers",
    Severity.SERIOUS,
    "Files with a number glued to each character",
    "Raw text has none. Give --strip-positions, or data.strip_positions: true in a config.",
)
DOUBLE_SPACED = Kind(
    "one-token-sentences",
    Severity.SERIOUS,
    "Files in which every sentence is one token",
    "If there is an empty row after each token, remove them: an empty row ends a sentence.",
)
NO_SENTENCE_BREAKS = Kind(
    "no-sentence-breaks",
    Severity.WARNING,
    "Files that are one long sentence",
    "Put a blank line after each sentence, or name a column with --columns sentence=N.",
)
EMPTY_TOKEN = Kind(
    "empty-token",
    Severity.WARNING,
    "Sentences with an empty token",
    "It is kept, with its tag. Raw text has none, so fill it in or remove it.",
)

_LONG_SENTENCE = 300
_POSITION = re.compile(r"(.{1,8}?)[0-9]{1,3}", re.S)
_LANGUAGE = re.compile(r"[a-z]{2,6}(?:-[a-z]+)*:")


def read_corpus(
    paths: Sequence[Path],
    options: ReadingOptions,
    findings: Findings | None = None,
    *,
    inputs: Mapping[str, int | str] | None = None,
    training: bool = False,
    labelled: bool = True,
    tag_column: int = 0,
    merge: bool = True,
) -> Corpus:
    """Return the examples of files and folders as one split. See `Source` for the keywords.

    `tag_column` picks among a column file's columns of tags, if it has several. With `merge`, an
    annotation tool's records of one document become one.
    """
    corpus = Corpus(findings=findings or Findings())
    types: set[str] = set()
    times_named: Counter[Path] = Counter()
    for path in paths:
        before = len(corpus.examples)
        template = Source(
            path,
            options,
            corpus.findings,
            inputs=inputs or {},
            training=training,
            labelled=labelled,
        )
        for source, tags_file in sources_in(template):
            file = source.name or source.path
            source = replace(source, repeat=times_named[file])
            times_named[file] += 1
            with unpacked_name(source):
                examples, corpus.formats[file] = _read_file(source, tags_file, tag_column)
                corpus.examples += finish_examples(list(_counting_types(examples, types)), source)
            if not source.name and is_azure(source):
                corpus.formats |= dict.fromkeys(azure_texts(source), corpus.formats[file])
        if len(corpus.examples) == before:
            reasons = "".join(f" {kind.what}: {len(cases):,}." for kind, cases in corpus.findings)
            raise UserError(f"{path}: holds no sentences.{reasons}")
    return finish_corpus(corpus, options, merge)


def finish_corpus(corpus: Corpus, options: ReadingOptions, merge: bool) -> Corpus:
    """Return the corpus within the limits, with each raw text numbered as a document."""
    if merge:
        corpus.examples = list(merged(corpus.examples, corpus.findings, options.nested))
    check_limits(corpus.examples, options)
    corpus.examples = [
        example.replace(document=number) if not example.is_tokenized else example
        for number, example in enumerate(corpus.examples, 1)
    ]
    return corpus


def check_limits(examples: Iterable[Example], options: ReadingOptions) -> None:
    for example in _counting_types(examples, set()):
        if options.nested:
            _check_depth(example)


def _counting_types(examples: Iterable[Example], types: set[str]) -> Iterator[Example]:
    for example in examples:
        types.update(span.label for span in example.spans)
        if len(types) > MAX_TYPES:
            raise too_many_types(example.location)
        yield example


def _check_depth(example: Example) -> None:
    if depth(example.spans) > MAX_DEPTH:
        raise UserError(
            f"{example.location}: entities nest over the limit of {MAX_DEPTH} deep. Remove the "
            "inmost."
        )


def _read_file(
    source: Source, tags_file: Path | None, tag_column: int
) -> tuple[Iterable[Example], str]:
    """Return a file's examples, and a description of how they were read."""
    format = source.options.format
    if tags_file:
        items = read_pair(source, tags_file)
        return read_items(items, f"lines beside {tags_file.name}, as", source.without_columns())
    if format == "brat":
        return read_brat(source)
    if format == "auto":
        for recognises, read in FORMATS:
            if recognises(source):
                return read(source)
    if format != "columns" and (result := read_container(source)):
        return result
    return read_columns(source, tag_column)


def finish_examples(examples: Sequence[Example], source: Source) -> Sequence[Example]:
    """Return a file's examples after the checks and repairs that hold for every format."""
    sentences = [example for example in examples if example.is_tokenized]
    if source.inputs and not all(e.is_tokenized and e.columns for e in examples):
        raise UserError(
            f"{source.path}: the model reads {', '.join(source.inputs)} beside each token, which "
            "this format does not have. Use a column file, or JSON tokens."
        )
    if len(sentences) > 2 and all(len(sentence.tokens) == 1 for sentence in sentences):
        source.findings.add(DOUBLE_SPACED, sentences[0].location, "and all after it")
    if len(examples) == len(sentences) == 1 and len(sentences[0].tokens) > _LONG_SENTENCE:
        length = count(len(sentences[0].tokens), "token")
        source.findings.add(NO_SENTENCE_BREAKS, sentences[0].location, length)
    for sentence in sentences:
        if "" in sentence.tokens:
            number = sentence.tokens.index("") + 1
            source.findings.add(EMPTY_TOKEN, sentence.location, f"token {number}")
    if len(sentences) == len(examples) > 0:
        examples = sentences = _without_language(sentences, source)
        if source.labelled and _are_characters_of_text(sentences):
            return [_as_passage(sentence, source) for sentence in sentences]
    if source.options.strip_positions:
        return [_without_positions(e) if e.is_tokenized else e for e in examples]
    sample = [token for sentence in sentences[:100] for token in sentence.tokens]
    if len(sample) > 2 and all(map(_POSITION.fullmatch, sample)) and not "".join(sample).isascii():
        source.findings.add(POSITIONS, sentences[0].location, " ".join(sample[:4]))
    return examples


def _without_language(sentences: list[Example], source: Source) -> list[Example]:
    """Return the sentences without a prefix that every token has, as in WikiANN's `en:Oslo`."""
    match = _LANGUAGE.match(sentences[0].tokens[0])
    if not match or len(sentences[0].tokens) + len(sentences) < 4:
        return sentences
    if not all(token.startswith(match[0]) for s in sentences for token in s.tokens):
        return sentences
    source.findings.add(LANGUAGE, sentences[0].location, match[0])
    return [s.replace(content=tuple(t[match.end() :] for t in s.tokens)) for s in sentences]


def _are_characters_of_text(sentences: Sequence[Example]) -> bool:
    """Return whether the tokens are the characters of raw text, spaces included, as in KLUE."""
    if any(s.unknown or s.columns or {*map(len, s.tokens)} != {1} for s in sentences):
        return False
    return 10 * sum(s.tokens.count(" ") for s in sentences) > sum(len(s.tokens) for s in sentences)


def _as_passage(sentence: Example, source: Source) -> Example:
    """Return the characters as raw text. A space has a tag too, so spans are trimmed."""
    text = "".join(sentence.tokens)
    spans = [(span, sentence.location) for span in sentence.spans]
    passage = make_passage(text, spans, sentence.location, source.findings, source.options.nested)
    return passage.replace(left_out=sentence.left_out)


def _without_positions(sentence: Example) -> Example:
    matches = ((_POSITION.fullmatch(token), token) for token in sentence.tokens)
    return sentence.replace(content=tuple(match[1] if match else token for match, token in matches))
