"""`prelabel` from rules, the keys that it brings to a rules file, and unknown stretches of text."""

import json
from pathlib import Path

import pytest

import nertagger
from nertagger import Example, UserError
from nertagger.corpus.passages import cut, in_units
from nertagger.text.rules import read_rules
from nertagger.text.tokenizer import Tokenizer
from tests.support import write


def marks(example):
    """The entities, and then each stretch that is not known."""
    unknown = [(example.text[start:end], "?") for start, end, _ in example.unknown_spans]
    return [(entity.text, entity.label) for entity in example.entities] + unknown


def prelabelled(*texts, **rules):
    return list(map(marks, nertagger.prelabel(texts, rules=rules)))


def test_a_name_matches_however_it_is_spaced_around_punctuation():
    names = {"X": ["L - dopa", "Parkinson's disease", "( R)-alpha", "no ra"]}
    assert prelabelled("L-dopa, Parkinson ' s disease, (R) - alpha, nora", always=names) == [
        [("L-dopa", "X"), ("Parkinson ' s disease", "X"), ("(R) - alpha", "X")]
    ]


def test_letter_case_counts_unless_it_is_ignored_and_then_the_exact_name_wins():
    always = {"LOC": ["İzmir", "Tarn"], "ORG": ["TARN"]}
    text = "İİ İZMİR, TARN and Tarn"
    assert prelabelled(text, always=always) == [[("TARN", "ORG"), ("Tarn", "LOC"), ("İZMİR", "?")]]
    assert prelabelled(text, always=always, ignore_case=True) == [
        [("İZMİR", "LOC"), ("TARN", "ORG"), ("Tarn", "LOC")]
    ]


def test_an_export_keeps_ignoring_case(english):
    rules = {"always": {"DRUG": ["aspirin"]}, "never": ["Aspirin"], "ignore_case": True}
    nertagger.load(english, rules=rules).save("out")
    found = nertagger.load("out")("Aspirin or ASPIRIN").entities
    assert [entity.text for entity in found if entity.label == "DRUG"] == ["ASPIRIN"]


def test_an_unsure_name_is_not_known_even_around_a_listed_one():
    rules = {"always": {"X": ["failure", "rash"]}, "unsure": ["heart failure", "rash", "gout"]}
    assert prelabelled("a heart failure, a rash, gout", **rules) == [
        [("rash", "X"), ("heart failure", "?"), ("gout", "?")]
    ]


def test_what_is_spelt_like_the_listed_names_is_not_known():
    texts = [
        f"The vet met {name} by the old mill on a wet day." for name in ("Ada", "Bo", "Cy", "Dov")
    ]
    found = prelabelled(*texts, "The mill is shut on Mondays", always={"PER": ["Ada", "Bo", "Cy"]})
    assert found[2:] == [[("Cy", "PER")], [("Dov", "?")], [("Mondays", "?")]]
    rules = {"always": {"PER": ["Ada", "Bo", "Cy"]}, "never": ["Dov"]}
    assert prelabelled(*texts, **rules)[3] == []


def test_a_part_of_a_listed_name_is_not_known():
    assert prelabelled(
        "ada lovelace sang", "so did lovelace", always={"PER": ["ada lovelace"]}
    ) == [
        [("ada lovelace", "PER")],
        [("lovelace", "?")],
    ]


def test_an_abbreviation_that_the_text_defines_has_its_name_s_type():
    texts = "at tarn mills (TM) and tarn mills (UK)", "then TM and UK shut"
    assert prelabelled(*texts, always={"ORG": ["tarn mills"]})[1] == [("TM", "ORG")]


def test_common_words_are_named_and_an_acronym_does_not_label_them(cli):
    rules = write("rules.yaml", "ignore_case: true\nalways: {X: [NO, will]}")
    result = cli("prelabel", write("in.txt", "no NO will\n" * 6), "--rules", rules)
    record = json.loads(result.out.splitlines()[0])
    assert [entity["text"] for entity in record["entities"]] == ["NO", "will"]
    assert record["unknown"] == [[0, 2]] and record["meta"] == {"prelabel": "matched by rules"}
    assert "common words: 'will' (6)" in result.err and "not known: 'no' (6)" in result.err
    assert "Matched 12 entities in 6 of 6 texts" in result.err


@pytest.mark.parametrize(
    "table",
    [
        "PER\tAda\nLOC\tOslo, Norway\nPER\tBo\n",
        "Ada\tPER\nOslo, Norway\tLOC\nBo\tper\nAda\tPER\n",
        '\ufeffName,Type\r\nAda,PER\r\n,\r\n"Oslo, Norway",LOC\r\n Bo , PER\r\n',
        'name,kind\nAda,PER\n"Oslo,\nNorway",LOC\nBo,ＰＥＲ\n',
        "label\ttype\nAda\tPER\nOslo, Norway\tLOC\nBo\tPER\n",
        "Our names\n\nid;LABEL;text\n1;PER;Ada\n2;LOC;Oslo, Norway\n3;PER;Bo\n",
    ],
)
def test_a_table_of_types_and_names_is_read_as_users_save_it(table):
    always = read_rules({"always": str(write("names.txt", table))}).always
    assert always == {"LOC": ["Oslo, Norway"], "PER": ["Ada", "Bo"]}


def test_a_type_that_is_spelt_like_a_title_makes_no_header():
    for table in ("Abba\tBAND\nBlur\tBAND\nMotown\tLABEL\n", "CLASS,a\nCLASS,b\nTAG,c\n"):
        always = read_rules({"always": str(write("names.csv", table))}).always
        assert sum(map(len, always.values())) == 3


def test_files_of_names_give_way_to_the_rules_own_and_what_they_share_is_unsure():
    files = {
        "PER": str(write("a.txt", "Paris\nWill\nBo\nAda")),
        "LOC": str(write("b.txt", "Paris")),
    }
    rules = {"always": files | {"ORG": ["Bo"]}, "unsure": ["will"], "ignore_case": True}
    assert prelabelled("Ada, Bo, Will, Paris", **rules) == [
        [("Ada", "PER"), ("Bo", "ORG"), ("Will", "?"), ("Paris", "?")]
    ]


def test_a_name_in_another_form_is_never_taught_as_outside():
    assert prelabelled("서울에서 산다.", always={"LOC": ["서울"]}) == [[("서울", "LOC")]]
    assert prelabelled("Mu\u0308ller in STRASSE", always={"X": ["Müller", "Straße"]}) == [
        [("Mu\u0308ller", "?"), ("STRASSE", "?")]
    ]


def test_an_abbreviation_that_is_a_common_word_is_not_known():
    texts = "insulin (IN) in a pen", "IN bed", *["in a day"] * 5
    assert prelabelled(*texts, always={"DRUG": ["insulin"]})[1] == [("IN", "?")]


def test_a_name_of_two_types_is_left_to_the_model_but_always_redacted(english):
    table = write("names.tsv", "A\tjordan\nB\tjordan\nA\twill\nA\tada\n")
    nertagger.load(english, rules={"always": str(table), "never": ["will"]}).save("out")
    tagger, text = nertagger.load("out"), "ada will see jordan"
    assert [entity.text for entity in tagger(text).entities if entity.rule] == ["ada"]
    assert tagger.redact([text], types=["B"]) == ["ada will see [B]"]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("Ada\nBo\n", "lacks a type or a name"),
        ("PER,Ada\nLOC,Oslo, Norway\n", "quotes around a name"),
        ("type,a,b\nPER,Ada,Bo\n", "call one column `name`"),
        ("", "not a table"),
    ],
)
def test_a_table_that_could_be_misread_is_refused(table, message):
    with pytest.raises(UserError, match=message):
        read_rules({"always": str(write("names.csv", table))})


def test_a_source_of_labels_and_some_text_are_needed(cli):
    text, rules = write("in.txt", "Ada left.\n"), write("rules.yaml", "never: [Ada]")
    assert "give --rules, or --llm" in cli("prelabel", text, status=2).err
    assert "labels nothing" in cli("prelabel", text, "--rules", rules, status=2).err
    assert "no text" in cli("prelabel", write("empty.txt", "\n \n"), "--rules", rules, status=2).err


def test_what_is_not_known_reaches_training_and_is_not_scored(cli):
    rules = write("rules.yaml", "always: {PER: [Ada]}\nunsure: [Bo Li]")
    pool = write("in.csv", "id,text\n7,😀 Ada left. She met Bo Li there.\n")
    cli("prelabel", pool, "--rules", rules, "-o", "first.jsonl")
    assert json.loads(Path("first.jsonl").read_text())["meta"]["id"] == "7"
    [example] = nertagger.read("first.jsonl")
    assert list(map(marks, cut(example, Tokenizer()))) == [[("Ada", "PER")], [("Bo Li", "?")]]
    assert [sentence.unknown for sentence in in_units([example], Tokenizer())] == [(), (2, 3)]

    predicted = Example(example.text, [(2, 5, "PER"), (20, 25, "PER")])
    assert nertagger.score([example], [predicted]).precision == 1
    cli("convert", "first.jsonl", "again.jsonl")
    cli("convert", "again.jsonl", "first.conll")
    assert "Bo\t?\nLi\t?\nthere\tO" in Path("first.conll").read_text()


def test_an_unknown_stretch_outside_the_text_is_refused():
    with pytest.raises(UserError, match=r"\[2, 9\] does not lie in the text"):
        nertagger.read([{"text": "Ada", "entities": [], "unknown": [[2, 9]]}])


def test_a_file_of_names_in_another_encoding_is_refused_with_its_line():
    Path("names.tsv").write_bytes("LOC\tOslo\nLOC\tKöln\n".encode("latin-1"))
    with pytest.raises(UserError, match=r"names\.tsv, line 2: a file of names must be UTF-8"):
        nertagger.prelabel(["In Köln."], rules={"always": "names.tsv"})
