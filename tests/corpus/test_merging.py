"""Exports that hold several records for one document, or spans that are not the tool's own."""

from pathlib import Path

import pytest

from nertagger.corpus.example import Example
from tests.corpus.files import contents, phrases, write_records
from tests.support import findings, read

TEXTS = ["Una saw New Bern.", "Tom rests.", "It rains."]
UNA, BERN, NEW_BERN, TOM = [0, 3, "PER"], [12, 16, "LOC"], [8, 16, "LOC"], [0, 3, "PER"]


def user(name, *labels):
    Path("export").mkdir(exist_ok=True)
    records = (
        {"id": number, "text": text, "label": label, "Comments": []}
        for number, (text, label) in enumerate(zip(TEXTS, labels, strict=True))
    )
    return write_records(f"export/{name}.jsonl", *records)


def task(*spans, **more):
    marks = [dict(zip(("start", "end", "label"), span, strict=True)) for span in spans]
    return {"text": TEXTS[0], "spans": marks, "answer": "accept"} | more


@pytest.mark.parametrize("format", ["auto", "doccano", "records"])
@pytest.mark.parametrize("as_folder", [True, False])
def test_a_document_in_each_users_file_counts_once(as_folder, format):
    files = user("admin", [], [], []), user("bo", [UNA], [], []), user("cy", [UNA], [TOM], [])
    corpus = read(*(["export"] if as_folder else files), format=format)
    assert contents(corpus) == TEXTS
    assert phrases(corpus) == [("Una", "PER"), ("Tom", "PER")]
    assert {type(example) for example in corpus.examples} == {Example}
    unlabelled = {} if format == "records" else {"no-spans": 1}
    assert findings(corpus) == {"merged-records": 6} | unlabelled


def test_users_who_differ_are_joined_and_reported():
    user("bo", [UNA, BERN], [TOM], [])
    user("cy", [NEW_BERN], [[0, 3, "ORG"]], [])
    corpus = read("export")
    assert phrases(corpus) == [("Una", "PER"), ("New Bern", "LOC"), ("Tom", "PER")]
    assert (findings(corpus)["differing-records"], findings(corpus)["overlap"]) == (2, 2)


@pytest.mark.parametrize(
    "pair",
    [
        [{"id": number, "text": TEXTS[0], "label": [UNA]} for number in (1, 2)],
        [{"id": 1, "text": text, "label": [UNA]} for text in TEXTS[:2]],
        [{"text": TEXTS[0], "label": [UNA]}] * 2,
        [{"text": TEXTS[0], "spans": task(UNA)["spans"]}] * 2,
        [{"id": 1, "text": TEXTS[0], "entities": task(UNA)["spans"]}] * 2,
    ],
)
def test_other_repeats_stay_apart(pair):
    assert len(read(write_records("a.jsonl", *pair)).examples) == 2


def test_a_file_that_is_named_twice_counts_twice():
    file = user("bo", [UNA], [], [])
    assert contents(read(file, file)) == TEXTS * 2


@pytest.mark.parametrize("comments", [{}, {"Comments": []}])
@pytest.mark.parametrize("stale", [[BERN], task(BERN)["spans"]])
def test_spans_in_doccanos_metadata_are_not_gold(stale, comments):
    records = (
        {"id": number, "text": TEXTS[0], "entities": stale, "label": label} | comments
        for number, label in enumerate([[], [UNA]])
    )
    corpus = read(write_records("a.jsonl", *records))
    assert phrases(corpus) == [("Una", "PER")]
    assert findings(corpus) == {"spans-in-metadata": 2, "no-spans": 1}


def test_a_project_with_relations_has_its_spans_under_entities():
    own = [{"id": 7, "start_offset": 0, "end_offset": 3, "label": "PER"}]
    record = {"id": 1, "text": TEXTS[0], "label": [BERN], "entities": own, "relations": []}
    assert phrases(read(write_records("a.jsonl", record))) == [("Una", "PER")]


def test_a_prodigy_file_that_was_relabelled_in_doccano_is_doccanos():
    record = {"id": 1} | task(BERN) | {"label": [UNA], "Comments": []}
    assert phrases(read(write_records("a.jsonl", record))) == [("Una", "PER")]


def test_prodigys_accepted_records_for_one_text_are_merged():
    first = write_records("a.jsonl", task(UNA), task([4, 7, "X"], answer="reject"), task(UNA))
    corpus = read(first, write_records("b.jsonl", task(NEW_BERN), task()))
    assert contents(corpus) == TEXTS[:1]
    assert phrases(corpus) == [("Una", "PER"), ("New Bern", "LOC")]
    assert findings(corpus) == {"merged-records": 3, "differing-records": 1, "not-accepted": 1}
