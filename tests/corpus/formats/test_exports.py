"""What Argilla, Azure, i2b2, MAE and UIMA write."""

import json
import shutil

import pytest

from nertagger import UserError
from tests.corpus.files import contents, phrases, write_records
from tests.support import findings, read, write

TEXT, FOUND = "Ada left Oslo", [("Ada", "PER"), ("Oslo", "LOC")]
SPANS = [{"label": "PER", "start": 0, "end": 3}, {"label": "LOC", "start": 9, "end": 13}]


def argilla_1(text, spans, done):
    status = "Validated" if done else "Default"
    return {"text": text, "prediction": SPANS, "annotation": spans, "status": status}


def argilla_tuples(text, spans, done):
    spans = spans and [list(span.values()) for span in spans]
    return {"text": text, "tokens": text.split(), "annotation": spans, "annotation_agent": None}


def argilla_2(text, spans, done):
    responses = {"names": [{"value": spans}], "mood": [{"value": "calm"}]} if done else {}
    status = "completed" if done else "pending"
    return {"id": "1", "fields": {"note": text}, "responses": responses, "status": status}


def argilla_flat(text, spans, done):
    return {
        "id": "1",
        "status": "completed" if done else "pending",
        "text": text,
        "names.responses": [spans or []],
        "names.responses.status": ["submitted" if done else "draft"],
        "names.suggestion": SPANS,
    }


@pytest.mark.parametrize("record", [argilla_1, argilla_tuples, argilla_2, argilla_flat])
def test_argilla_s_pending_records_are_left_out(record):
    records = record("Mia went home", None, False), record("Rain", [], True)
    corpus = read(write_records("a.jsonl", *records, record(TEXT, SPANS, True)))
    assert (contents(corpus), phrases(corpus)) == (["Rain", TEXT], FOUND)
    assert findings(corpus) == {"unannotated": 1}


def test_argilla_s_discarded_records_are_left_out():
    record = argilla_1(TEXT, SPANS, True)
    corpus = read(write_records("a.jsonl", record | {"status": "Discarded"}, record))
    assert (phrases(corpus), findings(corpus)) == (FOUND, {"not-accepted": 1})


def test_argilla_s_records_in_csv():
    rows = f"text,annotation,status\nMia left,,Default\n{TEXT},\"[('PER', 0, 3)]\",Validated\n"
    corpus = read(write("a.csv", rows))
    assert (phrases(corpus), findings(corpus)) == (FOUND[:1], {"unannotated": 1})


def test_argilla_s_differing_responses_are_put_together():
    responses = {"names": [{"value": SPANS[:1]}, {"value": SPANS}]}
    corpus = read(write_records("a.jsonl", argilla_2(TEXT, [], True) | {"responses": responses}))
    assert (phrases(corpus), findings(corpus)) == (FOUND, {"differing-records": 1})


def azure(location="a.txt"):
    labels = [
        {"category": "PER", "offset": 4, "length": 3},
        {"category": "LOC", "offset": 13, "length": 4},
    ]
    regions = [{"regionOffset": 0, "regionLength": 17, "labels": labels}]
    documents = [{"location": location, "entities": regions}]
    write("set/a.txt", f"🎈\r\n{TEXT}")
    return write("set/labels.json", json.dumps({"assets": {"documents": documents}}))


def test_azure_s_labels_are_read_with_their_texts():
    for path in azure(), "set", shutil.make_archive("set", "zip", "set"):
        assert phrases(read(path)) == FOUND


@pytest.mark.parametrize("location", ["b.txt", "../set/a.txt"])
def test_azure_s_texts_must_be_in_the_folder(location):
    with pytest.raises(UserError, match=r"Azure labels file names .* not in its folder"):
        read(azure(location))


def test_azure_s_texts_are_never_replaced(cli):
    cli("convert", azure(), "set/a.txt", status=2)
    assert phrases(read("set")) == FOUND


def with_tags(tags, text=TEXT):
    return f"<task>\n<TEXT><![CDATA[{text}]]></TEXT>\n<TAGS>{tags}</TAGS>\n</task>"


I2B2 = (
    '<NAME start="0" end="3" text="Ada" TYPE="PER"/><LOC start="9" end="13" text="Oslo" TYPE=""/>'
)
MAE = '<PER spans="0~3" text="Ada"/><LOC spans="9~13"/><MOOD spans="-1~-1"/><LINK fromID="P0"/>'


def xmi(annotations, text="🎈&#10;Ada left Oslo"):
    return (
        '<?xml version="1.1" encoding="UTF-8"?><xmi:XMI xmlns:xmi="http://www.omg.org/XMI" '
        'xmlns:cas="http:///uima/cas.ecore" xmlns:custom="http:///webanno/custom.ecore" '
        'xmlns:ner="http:///de/tudarmstadt/ukp/dkpro/core/api/ner/type.ecore">'
        f'{annotations}<cas:Sofa xmi:id="1" sofaString="{text}"/></xmi:XMI>'
    )


XMI = xmi(
    '<ner:NamedEntity sofa="1" begin="3" end="6" value="PER"/>'
    '<ner:NamedEntity sofa="1" begin="7" end="11"/>'
    '<ner:Location sofa="1" begin="12" end="16" value="LOC"/>'
)
XML = {
    "i2b2": (with_tags(I2B2), {}),
    "mae": (with_tags(MAE), {"not-entities": 2}),
    "between": (f"<a><TEXT>{TEXT}</TEXT><META/><TAGS>{I2B2}</TAGS></a>", {}),
    "wrapped": (f"<all>{with_tags(I2B2)}{with_tags('', 'Rain')}</all>", {}),
    "counted-crlf": (
        with_tags(I2B2.replace('"9"', '"10"').replace("13", "14"), "Ada left\r\nOslo"),
        {"offset-rule": 1},
    ),
    "latin-1": (
        f"<?xml version='1.0' encoding='ISO-8859-1'?>{with_tags(I2B2, TEXT + ' å')}".encode("l1"),
        {},
    ),
    "xmi": (XMI, {"no-type": 1, "utf-16-offsets": 2}),
}


@pytest.mark.parametrize("name", XML)
def test_xml_with_spans_apart_from_the_text(name):
    content, reported = XML[name]
    corpus = read(write("a.xml", content))
    assert (phrases(corpus), findings(corpus)) == (FOUND, reported)


def test_a_tag_s_offsets_under_other_names_have_to_be_named():
    path = write("a.xml", with_tags('<PER from="0" to="3"/>'))
    with pytest.raises(UserError, match="start=KEY,end=KEY"):
        read(path)
    assert phrases(read(path, columns={"start": "from", "end": "to"})) == FOUND[:1]


def test_a_type_system_beside_xmi_is_skipped():
    write("set/TypeSystem.xml", "<typeSystemDescription/>")
    assert phrases(read(write("set/a.xmi", XMI).parent)) == FOUND


def test_a_custom_uima_layer_has_to_be_named():
    path = write("a.xmi", xmi('<custom:Name sofa="1" end="3" kind="PER"/>', TEXT))
    with pytest.raises(UserError, match=r"UIMA.*\['Name'\].*spans=LAYER"):
        read(path)
    with pytest.raises(UserError, match=r"no feature 'value'.*kind"):
        read(path, columns={"spans": "Name"})
    assert phrases(read(path, columns={"spans": "Name", "type": "kind"})) == FOUND[:1]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (with_tags(I2B2)[:-3], r"not well-formed XML .*line 4"),
        (with_tags(I2B2, "Mia left Oslo"), "should be 'Ada'"),
        (with_tags('<PER start="x" end="3"/>'), "start: input should be a valid integer"),
        ('{"%TYPES": {}, "%FEATURE_STRUCTURES": []}', "UIMA's JSON"),
    ],
)
def test_faults_are_named(content, message):
    with pytest.raises(UserError, match=message):
        read(write("a", content))
