"""Entities that are given as strings, without offsets."""

import pytest

from nertagger import UserError
from tests.corpus.files import write_records
from tests.support import findings, read


def read_strings(text, *entities, **options):
    spans = [{"text": string, "type": label} for string, label in entities]
    return read(write_records("a.jsonl", {"text": text, "entities": spans}), **options)


@pytest.mark.parametrize(
    ("text", "entities", "spans"),
    [
        ("Annual Ann", [("Ann", "P")], [(7, 10, "P")]),
        ("Oslo Bank, Oslo", [("Oslo", "L"), ("Oslo Bank", "O")], [(0, 9, "O"), (11, 15, "L")]),
        ("Paris in Paris", [("Paris", "P"), ("Paris", "L")], [(0, 5, "P"), (9, 14, "L")]),
        ("Will will go", [("Will", "P")], [(0, 4, "P")]),
        ("Mr O’NEIL\r\nJR", [(" O'Neil Jr", "P")], [(3, 13, "P")]),
        ("a Jose\u0301", [("José", "P")], [(2, 7, "P")]),
        ("🎈 Straße in Oslo", [("Oslo", "L")], [(12, 16, "L")]),
        ("我在北京住", [("北京", "L")], [(2, 4, "L")]),
        ("서울에 간다", [("서울", "L")], [(0, 2, "L")]),
        ("1945 B12 45 B", [("45", "A"), ("B", "V")], [(9, 11, "A"), (12, 13, "V")]),
        ("aged 45years", [(45, "A")], [(5, 7, "A")]),
    ],
)
def test_each_string_is_found_where_it_is_meant(text, entities, spans):
    corpus = read_strings(text, *entities)
    assert (list(corpus.examples[0].spans), findings(corpus)) == (spans, {})


def test_a_string_that_is_listed_once_marks_every_occurrence():
    corpus = read_strings("Ada met Ada", ("Ada", "P"))
    assert corpus.examples[0].spans == ((0, 3, "P"), (8, 11, "P"))
    assert findings(corpus) == {"repeated-string": 1}


def test_a_string_that_occurs_only_inside_another_is_nested():
    corpus = read_strings("Oslo Bank", ("Oslo", "L"), ("Oslo Bank", "O"), nested=True)
    assert corpus.examples[0].spans == ((0, 9, "O"), (0, 4, "L"))


@pytest.mark.parametrize(
    ("text", "entities", "message"),
    [
        ("Ada left", [("Mia", "P")], "'Mia' is not among the words.*--skip-bad"),
        ("Annual fee", [("Ann", "P")], "'Ann' is not among the words"),
        ("Ada, Ada, Ada", [("Ada", "P"), ("Ada", "L")], "has it 3 times"),
    ],
)
def test_a_string_that_cannot_be_placed_is_refused(text, entities, message):
    with pytest.raises(UserError, match=f"line 1: .*{message}"):
        read_strings(text, *entities)


def test_offsets_under_unknown_names_are_not_passed_over():
    span = {"text": "Ada", "type": "P", "von": 8, "bis": 11}
    with pytest.raises(UserError, match="--columns start=KEY"):
        read(write_records("a.jsonl", {"text": "Ada met Ada", "entities": [span]}))


def test_a_span_with_only_one_offset_is_refused():
    span = {"text": "Ada", "type": "P", "start": None, "end": 3}
    with pytest.raises(UserError, match="'start' is empty"):
        read(write_records("a.jsonl", {"text": "Ada met Ada", "entities": [span]}))


def test_strings_are_found_among_tokens():
    record = {"tokens": ["Hi", "Ada", "Holm"], "entities": [["Ada Holm", "P"]]}
    assert read(write_records("a.jsonl", record)).examples[0].spans == ((1, 3, "P"),)
