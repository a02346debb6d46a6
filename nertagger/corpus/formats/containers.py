"""What holds a file's items, whatever their shape. A file of columns has none."""

import ast
import json
import re
import warnings
import zlib
from collections.abc import Iterator
from itertools import chain
from typing import Any

import yaml

from nertagger.corpus.findings import HEAD_SIZE, Source
from nertagger.corpus.formats import inline, standoff, tables
from nertagger.corpus.formats.columns import holds_columns
from nertagger.corpus.formats.fields import NOT_A_LITERAL, Item, literal
from nertagger.corpus.formats.layout import looks_like_comment
from nertagger.errors import UserError, needs_extra
from nertagger.io.compressed import MAX_UNPACKED, too_large
from nertagger.io.files import MAX_LINE, decoded, open_input, read_lines, read_text
from nertagger.io.json_stream import read_json
from nertagger.io.parquet import damaged, read_parquet

_DEEPEST = 50
_JSON = re.compile(r'\s*+(?=[\[{])[\s\[]*+(?:\{\s*+"|"[^\t\n]*"\s*,|null\s*,)')
# After any comments and a name: a list of tuples, or any brackets and then a single quote.
_PYTHON = re.compile(
    r"(?:\s*+(?:#|import |from \S+ import ).*+)*+\s*+(?:\w+ *= *)?"
    r"""(?:\[[\s\[]*+\(\s*+\[?|(?=[\[{(])[\s\[{(]++(?='))u?['"][^\t\n]"""
)
_UIMA_JSON = re.compile(r'\s*+\{\s*+"(?:%TYPES|%FEATURE_STRUCTURES|%HEADER|_context|_views)"')
_PACKED = {
    b"PK\3\4": "a workbook or a zip. End its name in .xlsx or .zip, or save it as CSV",
    b"\xd0\xcf\x11\xe0": "an older Excel or Word file. Save it as .xlsx or as CSV",
    b"\x1f\x8b": "a gzip file. End its name in .gz, or unpack it",
}


def items_of(source: Source) -> tuple[Iterator[Item], str] | None:
    """The items, and what the container is called. The surest signs are tried first."""
    suffix, format = source.path.suffix.lower(), source.options.format
    opening = source.opening()
    if opening.startswith(b"PAR1"):
        return _parquet(source), "Parquet"
    if suffix == ".spacy":
        return _docbin(source), "DocBin"
    if suffix in (".yml", ".yaml"):
        return _yaml(source), "YAML"
    for signature, advice in _PACKED.items():
        if opening.startswith(signature):
            raise UserError(f"{source.path}: this is {advice}.")
    head = decoded(opening, source.options.encoding)
    lines = head.splitlines()[: -1 if len(opening) == HEAD_SIZE and "\n" in head else None]
    if _UIMA_JSON.match(head):
        raise UserError(f"{source.path}: this is UIMA's JSON. Export it as XMI or WebAnno TSV 3.")
    if _JSON.match(head) or ("json" in suffix and not _PYTHON.match(head)):
        return _json(source), "JSON"
    if found := standoff.items_of(lines, source):
        return found
    if format == "auto" and not inline.has_tagged_words(lines) and holds_columns(lines, source):
        return None
    if suffix == ".py" or _PYTHON.match(head):
        return _python(source), "Python"
    if table := tables.find_table(lines, source):
        return tables.read_table(table, source), "TSV" if table.dialect.separator == "\t" else "CSV"
    if format == "inline" or inline.notation_of([s for s in lines if not looks_like_comment(s)]):
        return _lines(source), "lines"
    if suffix == ".xml" or head.lstrip().startswith("<?xml"):
        raise UserError(
            f"{source.path}: this XML is in no known layout. Those that are read have a TEXT and "
            "its TAGS, are UIMA XMI, or have marks in the text as in <PER>Mia</PER>."
        )
    return None if format == "auto" else (_json(source), "JSON")


def _json(source: Source) -> Iterator[Item]:
    with open_input(source.path) as stream:
        batches = read_json(stream, str(source.name or source.path), source.options.encoding)
        for item in chain.from_iterable(batches):
            location = source.at(item.line, item.record)
            if item.fault is None:
                yield item.value, location
                continue
            with source.item(location):
                raise UserError(item.fault.message)


def _lines(source: Source) -> Iterator[Item]:
    """Rasa's Markdown has its sentences in lists, under headings that name an intent."""
    markdown = ""
    for number, line in read_lines(source.path, source.options.encoding):
        if heading := re.match(r"## *(intent|synonym|regex|lookup):", line):
            markdown = heading[1]
        elif line.strip() and markdown in ("", "intent"):
            yield line.strip().lstrip("-*+").lstrip() if markdown else line, source.at(number)


def _whole(source: Source) -> str:
    if source.path.stat().st_size > MAX_LINE:
        raise UserError(f"{source.path}: over the limit of 16 MB for its kind. Use JSON lines.")
    return read_text(source.path, source.options.encoding).removeprefix("\ufeff")


def _yaml(source: Source) -> Iterator[Item]:
    """Every scalar is read as a string, so that the words `no` and `1.0` stay as they are."""
    text, depth = _whole(source), 0
    try:
        for event in yaml.parse(text, yaml.BaseLoader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > _DEEPEST or isinstance(event, yaml.AliasEvent):
                raise yaml.YAMLError(f"an alias, or over {_DEEPEST} levels{event.start_mark}")
        loader = yaml.BaseLoader("")
        for root in yaml.compose_all(text, yaml.BaseLoader):
            for node in root.value if isinstance(root, yaml.SequenceNode) else [root]:
                yield loader.construct_document(node), source.at(node.start_mark.line + 1)
    except yaml.YAMLError as error:
        reason = " ".join(str(error).replace('in "<unicode string>",', "at").split())
        raise UserError(f"{source.path}: cannot be read as YAML: {reason[:200]}") from None


def _python(source: Source) -> Iterator[Item]:
    """One list, with or without a name, or a literal on each line."""
    location = source.at(1)
    try:
        with warnings.catch_warnings(action="ignore"):
            statements = ast.parse(_whole(source).lstrip(" ")).body
        statements = [s for s in statements if not isinstance(s, ast.Import | ast.ImportFrom)]
        for statement in statements:
            location = source.at(statement.lineno)
            alone = isinstance(statement, ast.Assign) and len(statements) == 1
            if not (alone or isinstance(statement, ast.Expr)):
                raise ValueError("there is code, or more than one list")
            value: Any = statement.value  # type: ignore[attr-defined]
            is_list = isinstance(value, ast.List) and len(statements) == 1
            for number, node in enumerate(value.elts if is_list else [value], 1):
                location = source.at(node.lineno, number if is_list else 0)
                yield literal(node), location
    except NOT_A_LITERAL as error:
        if isinstance(error, SyntaxError):
            location = source.at(error.lineno or 1)
        reason = (
            error.msg if isinstance(error, SyntaxError) else str(error).partition(" on line")[0]
        )
        raise UserError(
            f"{location}: not a plain Python literal ({reason}). It is never run."
        ) from None


def _parquet(source: Source) -> Iterator[Item]:
    number = 0
    try:
        for batch in read_parquet(source.path, kept_in_memory=True):
            names = {} if source.options.label_names else _class_names(batch.schema.metadata or {})
            for row in batch.to_pylist():
                for key in names.keys() & row.keys():
                    row[key] = [names[key].get(tag, tag) for tag in row[key] or ()]
                number += 1
                yield row, source.at(number)
    except (ValueError, TypeError, AttributeError, OverflowError) as error:
        raise damaged(source.path, error) from None


def _class_names(metadata: dict[bytes, bytes]) -> dict[str, dict[int, str]]:
    """For each column of numbered tags, the names that Hugging Face's `datasets` has stored."""
    features = json.loads(metadata.get(b"huggingface", b"{}")).get("info", {}).get("features", {})
    inner = {k: f[0] if isinstance(f, list) else f.get("feature", {}) for k, f in features.items()}
    return {key: dict(enumerate(own["names"])) for key, own in inner.items() if "names" in own}


def _docbin(source: Source) -> Iterator[Item]:
    with needs_extra("spacy"):
        from spacy.tokens import DocBin
        from spacy.vocab import Vocab

    try:
        packed = source.path.read_bytes()
        unpacker, rest, size = zlib.decompressobj(), packed, 0
        while rest and size <= MAX_UNPACKED:
            size, rest = size + len(unpacker.decompress(rest, 2**20)), unpacker.unconsumed_tail
        if size > MAX_UNPACKED:
            raise too_large(source.path)
        for number, doc in enumerate(DocBin().from_bytes(packed).get_docs(Vocab()), 1):
            yield _document(doc), source.at(number)
    except (zlib.error, ValueError, KeyError, TypeError, IndexError) as error:
        raise UserError(f"{source.path}: a damaged DocBin, or none at all ({error}).") from None


def _document(doc: Any) -> dict[str, Any]:
    """Its entities, and those of its span groups. Only tokens can say that a label is unknown."""
    groups = (
        doc.spans.values() if not doc.ents and "sc" not in doc.spans else [doc.spans.get("sc", ())]
    )
    spans = {(s.start, s.end, s.label_): s for own in (doc.ents, *groups) for s in own}
    marks = [[span.start_char, span.end_char, span.label_, span.text] for span in spans.values()]
    # A doc of span groups alone has no word on any token. One that has `ents` may lack some.
    groups_alone = doc.spans and not doc.has_annotation("ENT_IOB")
    if groups_alone or doc.has_annotation("ENT_IOB", require_complete=True):
        return {"text": doc.text, "entities": marks}
    tokens, unknown = [t.text for t in doc], [t.i for t in doc if not t.ent_iob]
    return standoff.record_of(tokens, spans) | {"unknown": unknown}
