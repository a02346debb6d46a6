"""Reading labelled data: which files make a split, and which format each is in."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from nertagger.config.schema import ReadingOptions
from nertagger.corpus.download import how_to_get
from nertagger.corpus.findings import Findings, Kind, Severity
from nertagger.corpus.formats.brat import annotations_of, is_annotations, read_brat
from nertagger.corpus.formats.columns import read_columns
from nertagger.corpus.formats.json_files import read_json
from nertagger.corpus.merging import merged
from nertagger.corpus.numbered import LABEL_FILE
from nertagger.corpus.sentence import Example, Passage, Place, Sentence
from nertagger.corpus.source import Source
from nertagger.corpus.tagged import too_many_types
from nertagger.errors import UserError, count
from nertagger.files import open_input
from nertagger.limits import MAX_DEPTH, MAX_TYPES
from nertagger.text.nesting import depth

SKIPPED = Kind(
    "skipped-file", Severity.NOTE, "Files that hold no labelled data", "They are skipped."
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
UNBROKEN = Kind(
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
_JSON = re.compile(rb'[\s\[]*\{\s*"')
_NOT_DATA = re.compile(rf"(?i)(readme|licen[cs]e).*|.*\.(md|conf|ya?ml)|{LABEL_FILE}")
_PACKED = {b"PK\3\4": "an Excel workbook or a zip", b"\x1f\x8b": "a gzip", b"PAR1": "a Parquet"}


@dataclass
class Corpus:
    """One split."""

    examples: list[Example] = field(default_factory=list)
    findings: Findings = field(default_factory=Findings)
    formats: dict[Path, str] = field(default_factory=dict)
    """Each file that was read, and how."""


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
    """Read files and folders as one split. See `Source` for the keywords.

    `tag_column` picks among a column file's columns of tags, if it has several. With `merge`, an
    annotation tool's records of one document become one.
    """
    corpus, types = Corpus(findings=findings or Findings()), set[str]()
    named: Counter[Path] = Counter()
    for path in paths:
        before = len(corpus.examples)
        for file in _files(path, corpus.findings):
            source = Source(
                file, options, corpus.findings, inputs or {}, training, labelled, named[file]
            )
            named[file] += 1
            examples, corpus.formats[file] = _read_file(source, tag_column)
            corpus.examples += _finished(list(_counting_types(examples, types)), source)
        if len(corpus.examples) == before:
            reasons = "".join(f" {kind.what}: {len(cases):,}." for kind, cases in corpus.findings)
            raise UserError(f"{path}: holds no sentences.{reasons}")
    if merge:
        corpus.examples = list(merged(corpus.examples, corpus.findings, options.nested))
    for example in corpus.examples if options.nested else ():
        _check_depth(example)
    corpus.examples = [
        replace(example, document=number) if isinstance(example, Passage) else example
        for number, example in enumerate(corpus.examples, 1)
    ]
    return corpus


def _counting_types(examples: Iterable[Example], types: set[str]) -> Iterator[Example]:
    for example in examples:
        types.update(span.label for span in example.spans)
        if len(types) > MAX_TYPES:
            raise too_many_types(example.place)
        yield example


def _check_depth(example: Example) -> None:
    if depth(example.spans) > MAX_DEPTH:
        raise UserError(
            f"{example.place}: entities nest over the limit of {MAX_DEPTH} deep. Remove the inmost."
        )


def _files(path: Path, findings: Findings) -> Iterator[Path]:
    if not path.exists():
        raise UserError(f"{path}: no such file or folder. {how_to_get(path) or 'Check the path.'}")
    if not path.is_dir():
        yield annotations_of(path) or path
        return
    files = [
        file
        for file in sorted(path.rglob("*"))
        if file.is_file() and not any(part[0] == "." for part in file.relative_to(path).parts)
    ]
    brat = any(map(is_annotations, files))
    for file in files:
        if is_annotations(file) or not (
            brat or _NOT_DATA.fullmatch(file.name) or not file.stat().st_size
        ):
            yield file
        elif not annotations_of(file) and file.name != LABEL_FILE:
            findings.add(
                SKIPPED, Place(str(file), 1), "it has no .ann file" if brat else "not data"
            )


def _read_file(source: Source, tag_column: int) -> tuple[Iterable[Example], str]:
    name, suffix = source.options.format, source.path.suffix.lower()
    if name == "auto" and suffix != ".ann":
        with open_input(source.path) as stream:
            head = stream.read(4096) if source.path.is_file() else b""  # A pipe is read only once.
        for signature, kind in _PACKED.items():
            if head.startswith(signature):
                raise UserError(
                    f"{source.path}: this is {kind} file. Unpack it, or save it as CSV."
                )
        # Without the marks and the zeros of UTF-16, JSON opens alike in any encoding.
        if (
            not _JSON.match(head.translate(None, b"\0\xef\xbb\xbf\xfe\xff"))
            and "json" not in suffix
        ):
            name = "columns"
    if name == "columns":
        return read_columns(source, tag_column)
    if name == "brat" or (name == "auto" and suffix == ".ann"):
        return [read_brat(source)], "brat"
    return read_json(source)


def _finished(examples: Sequence[Example], source: Source) -> Sequence[Example]:
    """What holds for every format."""
    sentences = [example for example in examples if isinstance(example, Sentence)]
    if source.inputs and not all(isinstance(e, Sentence) and e.columns for e in examples):
        raise UserError(
            f"{source.path}: the model reads {', '.join(source.inputs)} beside each token, which "
            "this format does not have. Use a column file, or JSON tokens."
        )
    if len(sentences) > 2 and all(len(sentence.tokens) == 1 for sentence in sentences):
        source.findings.add(DOUBLE_SPACED, sentences[0].place, "and all after it")
    if len(examples) == len(sentences) == 1 and len(sentences[0].tokens) > _LONG_SENTENCE:
        source.findings.add(UNBROKEN, sentences[0].place, count(len(sentences[0].tokens), "token"))
    for sentence in sentences:
        if "" in sentence.tokens:
            source.findings.add(
                EMPTY_TOKEN, sentence.place, f"token {sentence.tokens.index('') + 1}"
            )
    if source.options.strip_positions:
        return [e if isinstance(e, Passage) else _without_positions(e) for e in examples]
    sample = [token for sentence in sentences[:100] for token in sentence.tokens]
    if len(sample) > 2 and all(map(_POSITION.fullmatch, sample)) and not "".join(sample).isascii():
        source.findings.add(POSITIONS, sentences[0].place, " ".join(sample[:4]))
    return examples


def _without_positions(sentence: Sentence) -> Sentence:
    matches = ((_POSITION.fullmatch(token), token) for token in sentence.tokens)
    return replace(sentence, tokens=tuple(match[1] if match else token for match, token in matches))
