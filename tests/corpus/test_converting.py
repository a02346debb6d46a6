import json
from pathlib import Path

import pytest
from hypothesis import given, strategies

from nertagger import UserError
from nertagger.text.tags import write_tags
from tests.corpus.files import write_records
from tests.corpus.generated import span_lists, texts
from tests.support import convert, read, write

WORDS = [
    "Mia",
    "#",
    "#x",
    ",",
    ";",
    '"',
    "O",
    "B-A",
    "1",
    "2",
    "a b",
    "word",
    "tag",
    "王",
    "😀",
    "|",
]


@strategies.composite
def sentences(draw, words):
    tokens = draw(strategies.lists(words, min_size=1, max_size=6))
    return tuple(tokens), draw(span_lists(len(tokens)))


def source(labelled):
    records = ({"tokens": t, "tags": write_tags(spans, len(t), "bio")} for t, spans in labelled)
    return write_records("in.jsonl", *records)


def read_back(path):
    return [(example.content, example.spans) for example in read(path).examples]


@given(strategies.lists(sentences(texts.filter(str.strip)), min_size=1, max_size=3))
def test_any_tokens_and_their_spans_survive_records(labelled):
    convert(source(labelled), "out.jsonl")
    assert read_back("out.jsonl") == labelled


@given(
    labelled=strategies.lists(sentences(strategies.sampled_from(WORDS)), min_size=1, max_size=3),
    scheme=strategies.sampled_from(["iob1", "bio", "iobes", "bilou", "bmes"]),
)
def test_spans_survive_columns(labelled, scheme):
    labelled = [(("Rain", "fell"), ()), *labelled]
    convert(source(labelled), "out.conll", scheme)
    assert read_back("out.conll") == labelled


@given(text=texts, data=strategies.data())
def test_offsets_give_the_entity_in_any_text(text, data):
    spans = data.draw(span_lists(len(text)))

    def units(offset):
        return len(text[:offset].encode("utf-16-le")) // 2

    triples = [[units(start), units(end), label] for start, end, label in spans]
    convert(
        write_records("in.jsonl", {"text": text, "label": triples}), "out.jsonl", offsets="utf-16"
    )
    expected = [(text[a:b].strip(), label) for a, b, label in spans if text[a:b].strip()]
    record = json.loads(Path("out.jsonl").read_bytes())
    assert [(e["text"], e["label"]) for e in record["entities"]] == expected
    assert all(text[e["start"] : e["end"]] == e["text"] for e in record["entities"])
    (given,) = read("in.jsonl", offsets="utf-16").examples
    assert read_back("out.jsonl") == [(given.content, given.spans)]


def test_documents_and_unknown_labels_survive_both_outputs():
    text = "Mia\tB-PER\nhm\t?\n\n-DOCSTART-\tO\n\nRain\tO\n\n"
    convert(write("a", text), "b.jsonl")
    convert("b.jsonl", "c")
    assert Path("c").read_text() == text


def test_io_tags_tell_of_the_entities_that_they_merge(caplog):
    convert(write("a", "Lyon B-A\nBrest B-A\n"), "b", "io")
    assert "which IO tags merge: 1," in caplog.text


@pytest.mark.parametrize("token", ["a\tb", "a\nb", "-DOCSTART-"])
def test_what_columns_cannot_hold_is_refused_and_nothing_is_written(token):
    path, out = source([(("Rain", "fell"), ()), ((token, "x"), ())]), write("out", "earlier")
    with pytest.raises(UserError, match="line 2: columns cannot hold"):
        convert(path, out)
    assert out.read_text() == "earlier" and {*Path().iterdir()} == {path, out}


@pytest.mark.parametrize(
    ("path", "out"), [("a", "a"), ("a", "link"), ("set", "set/b.ann"), ("set/b.ann", "set/b.txt")]
)
def test_the_input_is_never_overwritten(path, out):
    write("set/b.txt", "Mia")
    write("set/b.ann", "T1\tPER 0 3\tMia\n")
    Path("link").symlink_to(write("a", "Mia B-PER\n"))
    before = Path(out).read_bytes()
    with pytest.raises(UserError, match="part of the input"):
        convert(path, out)
    assert Path(out).read_bytes() == before
