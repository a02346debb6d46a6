"""What `--to` writes."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nertagger.corpus import writing
from nertagger.corpus.example import Example
from nertagger.io.outputs import Output
from tests.support import SAMPLE, entities, findings, read, write

FILES = {"label-studio": "out.json", "doccano": "out.jsonl", "docbin": "out.spacy"}
WORDS = st.sampled_from(["Ada", "é", "😀", "👩‍🔬", "北京", "𠮷", '"', "a.b", "=1"])
GAPS = st.sampled_from([" ", "  ", "\r\n", "\n", "\t", " \r\n\r\n", "\u2028"])


@st.composite
def tasks(draw):
    text, edges = draw(st.sampled_from(["", " ", "\r\n"])), []
    for word in draw(st.lists(WORDS, min_size=1, max_size=6)):
        edges.append((len(text), len(text) + len(word)))
        text += word + draw(GAPS)
    pairs = st.tuples(*[st.sampled_from(edges)] * 2).map(sorted)
    spans = draw(st.lists(st.tuples(pairs, st.sampled_from(["A", "地"])), max_size=4))
    spans = {(first[0], last[1], label) for (first, last), label in spans}
    return Example(text, spans)


@pytest.mark.parametrize("tool", FILES)
@given(st.lists(tasks(), min_size=1, max_size=3), st.booleans())
def test_what_is_written_reads_back_to_the_same_spans(tool, written, predicted):
    if predicted:
        written = [example.with_predictions(example.entities) for example in written]
    writing.write(written, Output(Path(FILES[tool]), overwrite=True), tool)
    assert [(e.content, {*e.spans}) for e in read(FILES[tool], nested=True).examples] == [
        (task.text, {(e.start, e.end, e.label) for e in task.entities}) for task in written
    ]


def test_doccano_counts_an_emoji_twice_and_label_studio_once(cli):
    record = {"text": "😀\r\nAda", "entities": [{"start": 3, "end": 6, "label": "PER"}]}
    data = write("data.jsonl", json.dumps(record))
    assert json.loads(cli("convert", data, "-", "--to", "doccano").out)["label"] == [[4, 7, "PER"]]
    [task] = json.loads(cli("convert", data, "-", "--to", "label-studio").out)
    [region] = task["annotations"][0]["result"]
    assert region["value"] == {"start": 3, "end": 6, "text": "Ada", "labels": ["PER"]}


@pytest.mark.parametrize("tool", FILES)
def test_columns_are_converted_with_every_entity(cli, tool):
    cli("convert", source := SAMPLE / "en" / "dev.conll", FILES[tool], "--to", tool)
    again = [(e.content[a:b], t) for e in read(FILES[tool]).examples for a, b, t in e.spans]
    assert again == entities(read(source))


def test_only_a_docbin_keeps_an_unknown_label(cli):
    data = write("data.conll", "Ada B-PER\nleft ?\nOslo O\n")
    assert "1 token will count as O" in cli("convert", data, "a.jsonl", "--to", "doccano").err
    cli("convert", data, "a.spacy", "--to", "docbin")
    assert read("a.spacy").examples[0].unknown == (1,)


def test_predictions_are_read_only_where_nobody_has_labelled(cli, english):
    text = write("in.txt", "Ada left Oslo.\nAda left.\n")
    cli("predict", english, text, "--to", "label-studio", "-o", "tasks.json")
    assert findings(read("tasks.json")) == {"predictions-only": 2}
    done, waiting = json.loads(Path("tasks.json").read_text())
    corpus = read(
        write("done.json", json.dumps([done | {"annotations": [{"result": []}]}, waiting]))
    )
    assert findings(corpus) == {"unannotated": 1} and entities(corpus) == []


def test_a_record_s_other_fields_go_with_it_and_cannot_be_taken_for_labels(cli, english):
    rows = '{"id": 7, "label": "spam", "body": "Ada left Oslo.", "x": NaN}\n{"id": 8, "body": null}'
    arguments = "predict", english, write("in.jsonl", rows), "--columns", "text=body"
    _, out, err = cli(*arguments, "--to", "doccano")
    assert "1 is left out" in err and json.loads(out) == {
        "text": "Ada left Oslo.",
        "label": [[0, 3, "PER"], [9, 13, "LOC"]],
        "meta": {"id": 7, "label": "spam", "x": None},
    }
    assert "end its name in .spacy" in cli(*arguments, "--to", "docbin", "-o", "out.bin").err
    assert "Leave out" in cli(*arguments, "--to", "docbin", "--tokenized", status=2).err


def test_a_docbin_has_every_entity_in_the_group_that_spancat_learns_from(cli):
    spacy = pytest.importorskip("spacy")
    records = [
        ("Oslo Bank", [[0, 9, "ORG"], [0, 4, "LOC"]]),
        ("Bo sang", [[0, 2, "PER"]]),
        ("No", []),
    ]
    lines = [json.dumps({"text": text, "entities": spans}) for text, spans in records]
    cli("convert", write("a.jsonl", "\n".join(lines)), "a.spacy", "--to", "docbin", "--nested")
    docs = spacy.tokens.DocBin().from_disk("a.spacy").get_docs(spacy.vocab.Vocab())
    assert [[s.text for s in doc.spans["sc"]] for doc in docs] == [
        ["Oslo Bank", "Oslo"],
        ["Bo"],
        [],
    ]
