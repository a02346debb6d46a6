import json

import pytest

from nertagger import UserError
from tests.corpus.files import contents, phrases, write_records
from tests.support import findings, read, write

TEXT, TOKENS, TAGS = "Mia left Lyon", ["Mia", "left", "Lyon"], ["B-PER", "O", "B-LOC"]
TRIPLES, ENTITIES = [[0, 3, "PER"], [9, 13, "LOC"]], [("Mia", "PER"), ("Lyon", "LOC")]
OBJECTS = [{"start": start, "end": end, "label": label} for start, end, label in TRIPLES]
REGIONS = [{"start": a, "end": b, "text": TEXT[a:b], "labels": [label]} for a, b, label in TRIPLES]


def annotation(regions, **fields):
    return {"result": [{"type": "labels", "value": region} for region in regions], **fields}


def task(*annotations):
    return {"id": 1, "data": {"source": "news", "body": TEXT}, "annotations": annotations}


RECORDS = [
    ("tokens", {"tokens": TOKENS, "ner_tags": TAGS, "tags": ["N", "V", "N"]}),
    ("tokens", {"tokens": TOKENS, "tags": TAGS}),
    ("tokens", {"text": TEXT, "tokens": TOKENS, "labels": TAGS}),
    ("records", {"text": TEXT, "entities": OBJECTS}),
    ("doccano", {"text": TEXT, "label": TRIPLES}),
    ("doccano", {"data": TEXT, "labels": TRIPLES[::-1]}),
    (
        "doccano",
        {
            "text": TEXT,
            "entities": [{"start_offset": a, "end_offset": b, "label": c} for a, b, c in TRIPLES],
        },
    ),
    ("label-studio", task(annotation(REGIONS))),
    ("label-studio", {"text": TEXT, "ner": REGIONS, "annotation_id": 1}),
    ("prodigy", {"text": TEXT, "spans": OBJECTS, "answer": "accept"}),
    ("cluener", {"text": TEXT, "label": {"PER": {"Mia": [[0, 2]]}, "LOC": {"Lyon": [[9, 12]]}}}),
]


@pytest.mark.parametrize(("name", "record"), RECORDS)
def test_each_format_is_recognised_as_lines_and_as_an_array(name, record):
    lines = f"\ufeff{json.dumps(record)}\r\n\r\n" * 2
    for text in (lines, json.dumps([record] * 2), json.dumps([record] * 2, indent=2)):
        corpus = read(path := write("data", text))
        copies = 1 if "answer" in record else 2  # Prodigy merges its records for one text.
        assert (contents(corpus), phrases(corpus)) == ([TEXT] * copies, ENTITIES * copies)
        assert corpus.formats[path].startswith(f"JSON {name}")


def test_a_first_record_without_entities_does_not_decide_the_format():
    records = {"text": "Rain", "label": []}, {"text": "🎈 Mia", "label": [[3, 6, "PER"]]}
    assert phrases(read(write_records("data", *records))) == [("Mia", "PER")]


def test_doccano_counts_an_emoji_twice_unless_told_otherwise():
    path = write_records("data", {"text": "🎈 Mia left", "label": [[3, 6, "PER"]]})
    assert (phrases(read(path)), findings(read(path))) == ([("Mia", "PER")], {"utf-16-offsets": 1})
    assert phrases(read(path, format="records")) == [("ia", "PER")]


def test_code_points_are_read_where_only_they_fit_and_suspected_where_words_cannot_show_it():
    corpus = read(write_records("data", {"text": "🎈 to Mia left", "label": [[5, 8, "PER"]]}))
    assert (phrases(corpus), findings(corpus)) == ([("Mia", "PER")], {"offset-rule": 1})
    for start, kind in enumerate(["code-point-offsets", "utf-16-offsets"], 3):
        record = {"text": "🎈好，王晓岚来了", "label": [[start, start + 3, "PER"]]}
        assert kind in findings(read(write_records("data", record)))
    with pytest.raises(UserError, match="cuts an emoji in half"):
        read(write_records("data", {"text": "🎈", "label": [[0, 1, "A"]]}), format="doccano")


def test_doccano_documents_without_spans_are_kept_and_counted():
    records = {"text": "Mia left", "label": [[0, 3, "PER"]]}, {"text": "Rain", "label": []}
    corpus = read(write_records("data", *records))
    assert (len(corpus.examples), findings(corpus)) == (2, {"no-spans": 1})


@pytest.mark.parametrize("start", [2, 3])
def test_a_span_s_own_text_shows_how_offsets_count(start):
    region = {"start": start, "end": start + 3, "text": "Mia", "labels": ["PER"]}
    path = write_records("data", {"text": "🎈 Mia left", "label": [region]})
    assert phrases(read(path)) == [("Mia", "PER")]


def test_numbered_tags_take_their_names_from_the_option_or_the_file_beside():
    path = write_records("set/data.json", {"tokens": TOKENS, "ner_tags": [2, 0, 1]})
    with pytest.raises(UserError, match=r"tags are numbers.*--label-names"):
        read(path)
    with pytest.raises(UserError, match="tag '2' is not among the 2 label names"):
        read(path, label_names="O,B-LOC")
    assert phrases(read(path, label_names="O,B-LOC,B-PER")) == ENTITIES
    for names in (["O", "B-LOC", "B-PER"], {"B-PER": 2, "O": 0, "B-LOC": 1}):
        write("set/label.json", json.dumps(names))
        assert phrases(read("set")) == ENTITIES


def test_keys_can_be_named():
    path = write_records("data", {"words": TOKENS, "bio": TAGS})
    assert phrases(read(path, columns={"token": "words", "tag": "bio"})) == ENTITIES


def test_label_studio_reads_one_finished_annotation_and_tells_of_the_rest():
    truth = annotation(REGIONS, id=1, ground_truth=True)
    truth["result"].append({"type": "choices", "value": {"choices": ["news"]}})
    cancelled = annotation([], id=3, was_cancelled=True)
    corpus = read(write_records("data", task(truth, annotation([], id=2), cancelled), task()))
    assert (contents(corpus), phrases(corpus)) == ([TEXT], ENTITIES)
    assert findings(corpus) == {"several-annotations": 1, "unannotated": 1, "other-results": 1}


@pytest.mark.parametrize("order", [1, -1])
def test_json_min_gives_a_task_s_newest_annotation_in_any_order(order):
    old, new = ({"id": 1, "text": TEXT, "annotation_id": n, "ner": REGIONS[:n]} for n in (1, 2))
    other = {"id": 1, "text": "Rain", "annotation_id": 1}
    corpus = read(write_records("data", *[old, new][::order], other))
    assert (contents(corpus), phrases(corpus)) == ([TEXT, "Rain"], ENTITIES)


def test_prodigy_keeps_accepted_records_only():
    accepted, rejected = {"text": "Rain", "answer": "accept"}, {"text": TEXT, "answer": "reject"}
    corpus = read(write_records("data", accepted, rejected | {"spans": OBJECTS}))
    assert (contents(corpus), findings(corpus)) == (["Rain"], {"not-accepted": 1})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"text": "a", "label": []}\n{"text": "a",}', "line 2: not valid JSON"),
        ('[{"text": "a", "label": []}', "cut short"),
        ('{"text": "Mia", "label": [[0, 9, "A"]]}', "does not fit its text of 3"),
        ('{"text": "Mia", "label": [[0, 2, "A", "Ada"]]}', "the text there is 'Mi'"),
        ('{"text": "Mia", "label": [[0, 3, " "]]}', "has no type"),
        ('{"text": "Mia"}', "found no labels"),
        ('{"body": "Mia", "label": []}', "--columns text=KEY"),
        ('{"tokens": ["a", "b"], "tags": ["O"]}', "2 tokens, but 1 under 'tags'"),
        ('{"text": "\\ud83d", "label": []}', "text: input should be a valid string"),
        ('{"text": ' + "[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: value[-25:],
)
def test_faults_are_named(text, message):
    with pytest.raises(UserError, match=message):
        read(write("data.json", text))
