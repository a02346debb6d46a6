"""Files that hold records of any shape: JSON, YAML, Python, CSV, Parquet, DocBin and others."""

import ast
import json
import re
import warnings
import zlib
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import yaml

from nertagger.corpus.example import Example
from nertagger.corpus.findings import HEAD_SIZE, Source
from nertagger.corpus.formats import inline, standoff, tables
from nertagger.corpus.formats.columns import holds_columns
from nertagger.corpus.formats.fields import NOT_A_LITERAL, Item, literal
from nertagger.corpus.formats.layout import looks_like_comment
from nertagger.corpus.formats.shapes import read_items
from nertagger.errors import UserError, needs_extra
from nertagger.io.compressed import MAX_UNPACKED, too_large
from nertagger.io.files import MAX_LINE, decoded, open_input, read_lines, read_text
from nertagger.io.json_stream import read_json
from nertagger.io.parquet import damaged, read_parquet

_MAX_YAML_DEPTH = 50
_JSON = re.compile(r'\s*+(?=[\[{])[\s\[]*+(?:\{\s*+"|"[^\t\n]*"\s*,|null\s*,)')
# After any comments and a name: a list of tuples, or any brackets and then a single quote.
_PYTHON = re.compile(
    r"(?:\s*+(?:#|import |from \S+ import ).*+)*+\s*+(?:\w+ *= *)?"
    r"""(?:\[[\s\[]*+\(\s*+\[?|(?=[\[{(])[\s\[{(]++(?='))u?['"][^\t\n]"""
)
_UIMA_JSON = re.compile(r'\s*+\{\s*+"(?:%TYPES|%FEATURE_STRUCTURES|%HEADER|_context|_views)"')
_BINARY_SIGNATURES = {
    b"PK\3\4": "a workbook or a zip. End its name in .xlsx or .zip, or save it as CSV",
    b"\xd0\xcf\x11\xe0": "an older Excel or Word file. Save it as .xlsx or as CSV",
    b"\x1f\x8b": "a gzip file. End its name in .gz, or unpack it",
}


def read_container(source: Source) -> tuple[Sequence[Example], str] | None:
    """Return the examples and a description of the format, or None for a file of columns."""
    found = _items_of(source)
    if found is None:
        return None
    items, container = found
    if container == standoff.WEBANNO:  # Its reader has already used the columns that were named.
        source = source.without_columns()
    return read_items(items, container, source)


def _items_of(source: Source) -> tuple[Iterator[Item], str] | None:
    """Return the items, and the container's name. The surest signs are tried first."""
    suffix = source.path.suffix.lower()
    format = source.options.format
    opening = source.opening()
    if opening.startswith(b"PAR1"):
        return _parquet(source), "Parquet"
    if suffix == ".spacy":
        return _docbin(source), "DocBin"
    if suffix in (".yml", ".yaml"):
        return _yaml(source), "YAML"
    for signature, advice in _BINARY_SIGNATURES.items():
        if opening.startswith(signature):
            raise UserError(f"{source.path}: this is {advice}.")
    head = decoded(opening, source.options.encoding)
    lines = head.splitlines()
    if len(opening) == HEAD_SIZE and "\n" in head:
        lines.pop()  # It may be cut short.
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
    """Yield each line of text. Of Rasa's Markdown, yield the list items under each intent."""
    section = ""
    for number, line in read_lines(source.path, source.options.encoding):
        if heading := re.match(r"## *(intent|synonym|regex|lookup):", line):
            section = heading[1]
        elif line.strip() and section in ("", "intent"):
            yield line.strip().lstrip("-*+").lstrip() if section else line, source.at(number)


def _whole_text(source: Source) -> str:
    if source.path.stat().st_size > MAX_LINE:
        raise UserError(f"{source.path}: over the limit of 16 MB for its kind. Use JSON lines.")
    return read_text(source.path, source.options.encoding).removeprefix("\ufeff")


def _yaml(source: Source) -> Iterator[Item]:
    """Yield the items. Every scalar is a string, so that the words `no` and `1.0` are kept."""
    text = _whole_text(source)
    depth = 0
    try:
        for event in yaml.parse(text, yaml.BaseLoader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > _MAX_YAML_DEPTH or isinstance(event, yaml.AliasEvent):
                raise yaml.YAMLError(
                    f"an alias, or over {_MAX_YAML_DEPTH} levels{event.start_mark}"
                )
        loader = yaml.BaseLoader("")
        for root in yaml.compose_all(text, yaml.BaseLoader):
            nodes = root.value if isinstance(root, yaml.SequenceNode) else [root]
            for node in nodes:
                yield loader.construct_document(node), source.at(node.start_mark.line + 1)
    except yaml.YAMLError as error:
        reason = " ".join(str(error).replace('in "<unicode string>",', "at").split())
        raise UserError(f"{source.path}: cannot be read as YAML: {reason[:200]}") from None


def _python(source: Source) -> Iterator[Item]:
    """Yield the items of one list, with or without a name, or the literal on each line."""
    location = source.at(1)
    try:
        with warnings.catch_warnings(action="ignore"):
            statements = ast.parse(_whole_text(source).lstrip(" ")).body
        statements = [s for s in statements if not isinstance(s, ast.Import | ast.ImportFrom)]
        for statement in statements:
            location = source.at(statement.lineno)
            alone = isinstance(statement, ast.Assign) and len(statements) == 1
            if not (alone or isinstance(statement, ast.Expr)):
                raise ValueError("there is code, or more than one list")
            value: Any = statement.value  # type: ignore[attr-defined]
            is_list = isinstance(value, ast.List) and len(statements) == 1
            nodes = value.elts if is_list else [value]
            for number, node in enumerate(nodes, 1):
                location = source.at(node.lineno, number if is_list else 0)
                yield literal(node), location
    except NOT_A_LITERAL as error:
        reason = str(error).partition(" on line")[0]
        if isinstance(error, SyntaxError):
            location = source.at(error.lineno or 1)
            reason = error.msg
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
    """Return the names that Hugging Face `datasets` stored for each column of numbered tags."""
    features = json.loads(metadata.get(b"huggingface", b"{}")).get("info", {}).get("features", {})
    names = {}
    for column, feature in features.items():
        item = feature[0] if isinstance(feature, list) else feature.get("feature", {})
        if "names" in item:
            names[column] = dict(enumerate(item["names"]))
    return names


def _docbin(source: Source) -> Iterator[Item]:
    with needs_extra("spacy"):
        from spacy.tokens import DocBin
        from spacy.vocab import Vocab

    try:
        packed = source.path.read_bytes()
        unpacker = zlib.decompressobj()
        rest = packed
        size = 0
        while rest and size <= MAX_UNPACKED:
            size += len(unpacker.decompress(rest, 2**20))
            rest = unpacker.unconsumed_tail
        if size > MAX_UNPACKED:
            raise too_large(source.path)
        for number, doc in enumerate(DocBin().from_bytes(packed).get_docs(Vocab()), 1):
            yield _document(doc), source.at(number)
    except (zlib.error, ValueError, KeyError, TypeError, IndexError) as error:
        raise UserError(f"{source.path}: a damaged DocBin, or none at all ({error}).") from None


def _document(doc: Any) -> dict[str, Any]:
    """Return a spaCy Doc as a record. It is one of tokens if some token's label is unknown."""
    if doc.ents or "sc" in doc.spans:
        groups = [doc.ents, doc.spans.get("sc", ())]
    else:
        groups = list(doc.spans.values())
    spans = {(span.start, span.end, span.label_): span for group in groups for span in group}
    marks = [[span.start_char, span.end_char, span.label_, span.text] for span in spans.values()]
    # A doc of span groups alone says nothing of any token. One that has `ents` may lack some.
    groups_alone = doc.spans and not doc.has_annotation("ENT_IOB")
    if groups_alone or doc.has_annotation("ENT_IOB", require_complete=True):
        return {"text": doc.text, "entities": marks}
    tokens = [token.text for token in doc]
    unknown = [token.i for token in doc if not token.ent_iob]
    return standoff.record_of(tokens, spans) | {"unknown": unknown}
