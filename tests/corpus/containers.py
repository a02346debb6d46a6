"""Writing labelled documents in every shape and container, as other tools do."""

import bz2
import csv
import gzip
import io
import json
import lzma
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import yaml

from nertagger.text.tags import write_tags
from tests.support import write


def _tags(tokens, spans):
    return write_tags(spans, len(tokens), "bio")


def _characters(tokens, spans):
    for start, end, label in spans:
        first, name = len(" ".join([*tokens[:start], ""])), " ".join(tokens[start:end])
        yield first, first + len(name), label, name


def _inline(tokens, spans, form):
    words = list(tokens)
    for start, end, label in reversed(spans):
        words[start:end] = [form.format(" ".join(words[start:end]), label)]
    return {"text": " ".join(words)}


NAMES = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]
SHAPES = {
    "lists": lambda t, s: {"tokens": t, "ner_tags": _tags(t, s)},
    "lists under other names": lambda t, s: {"Words": t, "NER": _tags(t, s)},
    "lists in cells": lambda t, s: {"tokens": repr(t), "labels": json.dumps(_tags(t, s))},
    "numpy's lists": lambda t, s: {
        key: f"[{' '.join(map(repr, cells))}]"
        for key, cells in (("tokens", t), ("tags", _tags(t, s)))
    },
    "two strings": lambda t, s: {"sentence": " ".join(t), "labels": " ".join(_tags(t, s))},
    "numbers": lambda t, s: {"tokens": t, "tags": list(map(NAMES.index, _tags(t, s)))},
    "a row for each token": lambda t, s: {
        "tokens": [{"orth": w, "ner": tag} for w, tag in zip(t, _tags(t, s), strict=True)]
    },
    "character spans": lambda t, s: {
        "text": " ".join(t),
        "entities": [{"start": a, "end": b, "label": x} for a, b, x, _ in _characters(t, s)],
    },
    "inclusive spans with their text": lambda t, s: {
        "content": " ".join(t),
        "ents": [
            {"start_idx": a, "end_idx": b - 1, "type": x, "entity": name}
            for a, b, x, name in _characters(t, s)
        ],
    },
    "token spans": lambda t, s: {
        "tokens": t,
        "entities": [{"start": a, "end": b, "type": x} for a, b, x in s],
    },
    "inclusive token triples": lambda t, s: {
        "tokenized_text": t,
        "ner": json.dumps([[a, b - 1, x] for a, b, x in s]),
    },
    "ENAMEX": lambda t, s: _inline(t, s, '<ENAMEX TYPE="{1}">{0}</ENAMEX>'),
    "OpenNLP": lambda t, s: _inline(t, s, "<START:{1}> {0} <END>"),
    "Rasa": lambda t, s: _inline(t, s, "[{0}]({1})"),
    "word/TAG": lambda t, s: {"text": " ".join(map("{}/{}".format, t, _tags(t, s)))},
}


def _table(records, separator):
    stream = io.StringIO()
    writer = csv.writer(stream, delimiter=separator)
    writer.writerow(["id", *records[0]])
    writer.writerows([number, *record.values()] for number, record in enumerate(records))
    return stream.getvalue()


def _parquet(records):
    stream = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(records), stream)
    return stream.getvalue()


CONTAINERS = {
    "a.json": lambda records: json.dumps(records, indent=1, ensure_ascii=False),
    "wrapped.json": lambda records: json.dumps({"version": 2, "examples": records}),
    "a.jsonl": lambda records: "\n".join(map(json.dumps, records)),
    "a.yml": lambda records: yaml.safe_dump(json.loads(json.dumps(records)), allow_unicode=True),
    "a.csv": lambda records: _table(records, ","),
    "semicolons.csv": lambda records: _table(records, ";"),
    "a.tsv": lambda records: _table(records, "\t"),
    "a.parquet": _parquet,
    "literal.txt": lambda records: f"TRAIN_DATA = {records!r}\n",
}


def zipped(**files):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return stream.getvalue()


PACKINGS = {
    "": bytes,
    ".gz": gzip.compress,
    ".bz2": bz2.compress,
    ".xz": lzma.compress,
    ".zip": None,
}


def saved(documents, shape, container, packing=""):
    content = CONTAINERS[container]([SHAPES[shape](*document) for document in documents])
    content = content.encode() if isinstance(content, str) else content
    packed = zipped(**{container: content}) if packing == ".zip" else PACKINGS[packing](content)
    return write(container + packing, packed)
