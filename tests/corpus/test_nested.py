"""Spans that overlap, through readers and writers."""

import json
from itertools import combinations

import pytest
import yaml
from hypothesis import given, strategies

from nertagger import UserError
from nertagger.text import spans as nesting
from nertagger.text.spans import Span
from tests.corpus.files import phrases, write_records
from tests.corpus.generated import overlapping_spans
from tests.support import convert, findings, read, write

TEXT = "Bank of Oslo shut"
BOTH = [("Bank of Oslo", "ORG"), ("Oslo", "LOC")]
COLUMNS = "Bank B-ORG O\nof I-ORG O\nOslo I-ORG B-LOC\nshut O O\n\n"
MARKS = [{"start": 8, "end": 12, "label": "LOC"}, {"start": 0, "end": 12, "label": "ORG"}]
TAGS = {"ner_tags": ["B-ORG", "I-ORG", "I-ORG", "O"], "nested_ner_tags": ["O", "O", "B-LOC", "O"]}
REGIONS = [{"start": m["start"], "end": m["end"], "labels": [m["label"]]} for m in MARKS]
FILES = {
    "columns": COLUMNS,
    "tokens.jsonl": json.dumps({"tokens": TEXT.split(), **TAGS}),
    "records.jsonl": json.dumps({"text": TEXT, "entities": MARKS}),
    "doccano.jsonl": json.dumps({"id": 1, "text": TEXT, "label": [[*m.values()] for m in MARKS]}),
    "prodigy.jsonl": json.dumps({"text": TEXT, "spans": MARKS, "answer": "accept"}),
    "studio.json": json.dumps([{"text": TEXT, "annotation_id": 1, "label": REGIONS}]),
    "brat.ann": "T1\tLOC 8 12\tOslo\nT2\tORG 0 12\tBank of Oslo\n",
}


def crosses(a, b):
    return a.start < b.start < a.end < b.end or b.start < a.start < b.end < a.end


@given(overlapping_spans(9))
def test_layers_depth_and_inner_spans_follow_their_definitions(spans):
    most = max(sum(s.start <= token < s.end for s in spans) for token in range(9))
    layers = nesting.layers(spans)
    assert nesting.depth(spans) == len(layers) == most
    assert sorted(s for layer in layers for s in layer) == sorted(spans)
    assert all(a.end <= b.start for layer in layers for a, b in combinations(layer, 2))
    assert nesting.inner(spans) == {
        s
        for s in spans
        if any(o.start <= s.start and s.end <= o.end and o[:2] != s[:2] for o in spans)
    }
    kept = nesting.without_crossing(spans)
    assert not any(crosses(a, b) for a, b in combinations(kept, 2))
    assert all(any(crosses(s, other) for other in kept) for s in {*spans} - {*kept})


@pytest.mark.parametrize("name", FILES)
def test_every_reader_keeps_every_span_or_counts_what_it_leaves_out(name):
    write("brat.txt", TEXT)
    nested, flat = (read(write(name, FILES[name]), nested=flag) for flag in (True, False))
    assert phrases(nested) == BOTH and not findings(nested) and not nested.examples[0].left_out
    assert phrases(flat) == BOTH[:1]
    assert flat.examples[0].left_out == nested.examples[0].spans[1:]


@given(
    strategies.lists(overlapping_spans(7), min_size=1, max_size=3),
    strategies.sampled_from(["iob1", "bio", "iobes", "bilou", "bmes"]),
    strategies.booleans(),
)
def test_any_spans_come_back_from_each_writer_unchanged(sentences, scheme, raw):
    words = [f"word{letter}" for letter in "abcdefg"]
    records = [
        {
            "text": " ".join(words),
            "entities": [{"start": 6 * a, "end": 6 * b - 1, "label": t} for a, b, t in spans[::-1]],
        }
        | ({} if raw else {"tokens": words})
        for spans in sentences
    ]
    first = convert(write_records("in.jsonl", *records), "out.jsonl", nested=True)
    assert [e.spans for e in read("out.jsonl", nested=True).examples] == [
        e.spans for e in first.examples
    ]
    convert("out.jsonl", "out.conll", scheme, nested=True)
    assert [e.spans for e in read("out.conll", nested=True).examples] == sentences


def test_the_columns_may_come_in_any_order_or_be_named():
    text = "word inner other outer\nBank O B-X B-ORG\nof O O I-ORG\nOslo B-LOC O I-ORG\n"
    named = {"token": "word", "tag": "outer + inner"}
    assert phrases(read(write("a", text), nested=True, columns=named)) == BOTH
    assert len(phrases(read(write("a", text.partition("\n")[2]), nested=True))) == 3


def test_a_fault_in_a_column_that_is_not_read_stops_only_a_nested_reading():
    path = write("a", COLUMNS * 9 + "Ada B-PER B-X,B-Y\n")
    assert len(phrases(read(path))) == 10
    with pytest.raises(UserError, match="line 46"):
        read(path, nested=True)


def test_nesting_past_the_limit_is_refused():
    def file(depth):
        spans = [[0, end + 1, "X"] for end in range(depth)]
        return write_records("a.jsonl", {"text": "李" * 20, "label": spans})

    assert read(file(8), nested=True).examples[0].spans[0] == Span(0, 8, "X")
    with pytest.raises(UserError, match="line 1: entities nest over the limit of 8"):
        read(file(9), nested=True)


@pytest.mark.parametrize(("flat", "nested"), [(47, True), (48, False)])
def test_check_says_how_much_is_nested_and_init_turns_it_on_above_2_percent(cli, flat, nested):
    path = write("a", COLUMNS + "Ada B-PER O\nleft O O\n\n" * flat)
    (file,) = json.loads(cli("check", path, "--json").out)["files"]
    assert (file["nested"], file["nested_share"]) == (1, 1 / (flat + 2))
    assert "nested share" in cli("check", path).out
    assert yaml.safe_load(cli("init", path).out)["data"].get("nested", False) == nested
