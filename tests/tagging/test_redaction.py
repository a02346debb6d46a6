import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import nertagger
from tests.support import write

PARTS = ["Ada", "Oslo", "Maria Berg", "left", "met", ".", "😀", "é", "北京", "\u200b", "\x00", ""]
GAPS = [" ", " ", " ", "", "\t", "\r\n", "\n\n", "\xa0", "  "]
TEXTS = st.lists(st.tuples(st.sampled_from(PARTS), st.sampled_from(GAPS))).map(
    lambda pairs: "".join(map("".join, pairs))
)


@pytest.fixture(scope="module")
def tagger(english):
    return nertagger.load(english)


@given(TEXTS)
def test_each_found_entity_goes_and_nothing_else_changes(tagger, text):
    expected = text
    for entity in reversed(tagger.predict([text])[0]):
        expected = f"{expected[: entity.start]}[{entity.label}]{expected[entity.end :]}"
    assert tagger.redact([text]) == [expected]


@given(TEXTS)
def test_a_threshold_only_ever_hides_more(tagger, text):
    def left(**options):
        return re.sub(r"\[[A-Z]+\]", "", tagger.redact([text], **options)[0])

    letters = iter(left())
    assert all(letter in letters for letter in left(threshold=0.01))


def test_a_low_threshold_hides_what_the_best_path_leaves(tagger):
    text = ["They saw quux there."]
    assert "quux" in tagger.redact(text)[0] and "quux" not in tagger.redact(text, threshold=1e-6)[0]


def test_one_name_keeps_one_number_in_a_document(tagger):
    texts = ["Ada left Oslo. Maria Berg left Oslo. Ada left Oslo.", "Maria Berg left Oslo."]
    assert tagger.redact(texts, types=["PER"], number=True) == [
        "[PER_1] left Oslo. [PER_2] left Oslo. [PER_1] left Oslo.",
        "[PER_1] left Oslo.",
    ]


@pytest.mark.parametrize("newlines", ["break", "space"])
@pytest.mark.parametrize("encoding", ["utf-8", "latin-1", "utf-16"])
def test_a_file_keeps_every_other_byte(english, cli, newlines, encoding):
    text = "Ada left Oslo.  \r\n\r\n\tit is é.\n\n\nAda left Oslo."
    text = "\ufeff" + text if encoding == "utf-8" else text
    flags = "--newlines", newlines, *(("--encoding", encoding) if encoding != "utf-8" else ())
    cli(
        "redact",
        english,
        write("in.txt", text.encode(encoding)),
        "-o",
        out := write("o", ""),
        *flags,
    )
    assert out.read_bytes() == text.replace("Ada", "[PER]").replace("Oslo", "[LOC]").encode(
        encoding
    )


def test_records_keep_the_spelling_of_their_other_fields(english, cli):
    line = '{"n":1.50, "who" :"Ada","body": "Ada left Oslo.", "more": {"body": "Ada"}}\n'
    out = cli("redact", english, write("in.jsonl", line), "--columns", "text=body").out
    assert out == line.replace("Ada left Oslo.", "[PER] left [LOC].")


def test_a_type_that_the_model_lacks_is_refused(english, cli):
    err = cli("redact", english, write("in.txt", "Ada"), "--types", "PERSON", status=2).err
    assert "no type 'PERSON'" in err and "PER" in err


def test_the_tags_inside_an_entity_stay_without_their_attributes(english):
    tagger = nertagger.load(english, rules={"patterns": {"ID": ["Zed.*Yor"]}})
    (text,) = tagger.redact(['<p>Zed <a href="/zed">X<Bo> Yor</a></p>'], types=["ID"])
    assert text == "<p>[ID]<a></a></p>"
