"""Files that annotation tools import, each by its own rule for offsets."""

import logging
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

from nertagger.config.schema import ReadingOptions
from nertagger.corpus.converting import RECORD_SUFFIXES
from nertagger.corpus.reading import Corpus, read_corpus
from nertagger.errors import UserError, count, needs_extra, quote
from nertagger.files import safe_json, to_json
from nertagger.inference.records import record_json
from nertagger.labelling import label_studio
from nertagger.labelling.tasks import Task, from_example
from nertagger.outputs import Output
from nertagger.text.splitting import sentences
from nertagger.text.tokenizer import Tokenizer

log = logging.getLogger(__name__)

Tool = Literal["records", "label-studio", "doccano", "docbin"]
# Each tool knows its files by their suffix.
_SUFFIXES = {"label-studio": ".json", "doccano": ".jsonl", "docbin": ".spacy"}
_ASTRAL = re.compile("[\U00010000-\U0010ffff]")


def check_name(out: Output, tool: Tool) -> None:
    if tool == "records":
        out.check_suffix("JSON lines", *RECORD_SUFFIXES)
        return
    out.check_suffix(f"a file for {tool}", _SUFFIXES[tool])
    if out.path.suffix != _SUFFIXES[tool] and not out.is_stream:
        log.warning(f"{out.path}: to import it as {tool}, end its name in {_SUFFIXES[tool]}.")


def write_tasks(tasks: Iterable[Task], out: Output, tool: Tool, predicted: bool = True) -> None:
    """Label Studio keeps what a model has `predicted` apart from what people have labelled."""
    if tool == "docbin":
        parts: Iterable[bytes] = _docbin(tasks)
    elif tool == "label-studio":
        parts = map(str.encode, _label_studio(tasks, predicted))
    else:
        parts = map(str.encode, _doccano(tasks) if tool == "doccano" else map(_record, tasks))
    with out.open() as stream:
        stream.writelines(parts)


def convert_to(path: Path, out: Output, options: ReadingOptions, tool: Tool) -> Corpus:
    check_name(out, tool)
    corpus = read_corpus([path], options)
    tasks = list(map(from_example, corpus.examples))
    if tool != "docbin" and (unknown := sum(len(task.unknown) for task in tasks)):
        log.warning(f"{tool} has no unknown label, so {count(unknown, 'token')} will count as O.")
    write_tasks(tasks, out, tool, predicted=False)
    return corpus


def _record(task: Task) -> str:
    more = "".join(f", {to_json(key)}: {to_json(value)}" for key, value in task.meta.items())
    return f"{safe_json(record_json(task.text, task.entities))[:-1]}{more}}}\n"


def _label_studio(tasks: Iterable[Task], predicted: bool) -> Iterator[str]:
    """One JSON array, with a task on each line."""
    interface = label_studio.Interface()
    yield "["
    for number, task in enumerate(tasks):
        labels: dict[str, Any] = (
            {"predictions": [label_studio.prediction(task.entities, interface, "nertagger")]}
            if predicted
            else {"annotations": [label_studio.annotation(task.entities, interface)]}
        )
        record = {"data": {interface.field: task.text} | task.meta} | labels
        yield (",\n" if number else "\n") + to_json(record)
    yield "\n]\n"


def _doccano(tasks: Iterable[Task]) -> Iterator[str]:
    """Its page counts as JavaScript does, in UTF-16 units."""
    empty = 0
    for task in tasks:
        if not task.text.strip():
            empty += 1
            continue
        doubled = [match.start() for match in _ASTRAL.finditer(task.text)]
        spans = [
            [*(offset + bisect_left(doubled, offset) for offset in (e.start, e.end)), e.label]
            for e in task.entities
        ]
        yield to_json({"text": task.text, "label": spans} | task.meta) + "\n"
    if empty:
        log.warning(f"doccano refuses an empty text, so {count(empty, 'is', 'are')} left out.")


def _docbin(tasks: Iterable[Task]) -> Iterator[bytes]:
    """`doc.ents` cannot overlap. `doc.spans["sc"]`, which spancat learns from, has them all."""
    with needs_extra("spacy"):
        from spacy.tokens import Doc, DocBin
        from spacy.util import filter_spans
        from spacy.vocab import Vocab

    docs, vocab = DocBin(store_user_data=True), Vocab()
    for task in tasks:
        try:
            doc = Doc(vocab, *_words(task), user_data=task.meta)
            spans: list[Any] = [doc.char_span(e.start, e.end, e.label) for e in task.entities]
            unknown = {*task.unknown}
            missing = [doc[token.i : token.i + 1] for token in doc if token.idx in unknown]
            doc.set_ents(filter_spans(spans), missing=missing)
            if doc.has_annotation("ENT_IOB"):  # Otherwise no token's label is known.
                doc.spans["sc"] = spans
            docs.add(doc)
        except (UnicodeError, OverflowError) as error:
            raise UserError(
                f"spaCy cannot hold the record of {quote(task.text)}: {error}."
            ) from None
    yield docs.to_bytes()


def _words(task: Task) -> tuple[list[str], list[bool]]:
    """spaCy's tokens, cut at each entity's edges, and whether one space follows each."""
    text, words, spaces = task.text, list[str](), list[bool]()
    edges = task.edges or [n for s in sentences(Tokenizer(), text) for n in (*s.starts, *s.ends)]
    cuts = {0, len(text), *edges, *(n for e in task.entities for n in (e.start, e.end))}
    for start, end in pairwise(sorted(cuts)):
        if text[start] == " " and words and not (spaces[-1] or words[-1].isspace()):
            spaces[-1], start = True, start + 1
        if start < end:
            words.append(text[start:end])
            spaces.append(False)
    return words, spaces
