"""Reading labelled files."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from nertagger.config.schema import ReadingOptions
from nertagger.corpus.findings import Findings
from nertagger.corpus.formats.columns import ColumnFile
from nertagger.corpus.sentence import MAX_TYPES, Sentence
from nertagger.corpus.tagged import decode_tags, too_many_types
from nertagger.files import read_lines


@dataclass
class Corpus:
    examples: list[Sentence] = field(default_factory=list)
    findings: Findings = field(default_factory=Findings)


def read_corpus(paths: Sequence[Path], options: ReadingOptions, limited: bool = False) -> Corpus:
    """Read files as one split. `limited` refuses a sentence that is too long to train on."""
    corpus = Corpus()
    for path in paths:
        lines = read_lines(path, options.encoding)
        table = ColumnFile(lines, str(path), options.columns, corpus.findings)
        table.choose_tags(0)
        corpus.examples += decode_tags(table.sentences(limited), str(path), corpus.findings)[0]
    types: set[str] = set()
    for example in corpus.examples:
        types.update(span.label for span in example.spans)
        if len(types) > MAX_TYPES:
            raise too_many_types(example.place)
    return corpus
