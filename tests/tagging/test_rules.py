"""Patterns, names to find and names to leave."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import nertagger
from nertagger.text.names import Names
from tests.support import SAMPLE, write

EMAIL = r"[\w.+-]+@[\w-]+\.[\w.]+"
RULES = f"patterns: {{EMAIL: '{EMAIL}'}}\nalways:\n  ORG: [Tarn Mills]\nnever: [Oslo]\n"


def found(model, text, **rules):
    tagger = nertagger.load(model, rules=rules or None)
    return [(entity.text, entity.label, entity.rule) for entity in tagger.predict([text])[0]]


def test_a_pattern_brings_a_type_that_the_model_lacks(english):
    assert found(english, "Ada left Oslo. a.b@mill.no", patterns={"EMAIL": EMAIL}) == [
        ("Ada", "PER", None),
        ("Oslo", "LOC", None),
        ("a.b@mill.no", "EMAIL", "patterns"),
    ]
    assert "EMAIL" in nertagger.load(english, rules={"patterns": {"EMAIL": EMAIL}}).labels


def test_a_pattern_keeps_its_offsets_inside_a_token(english):
    assert ("1234", "ID", "patterns") in found(english, "see ref1234x", patterns={"ID": [r"\d+"]})


def test_a_listed_name_overrules_the_model_and_a_forbidden_one_is_left(english):
    assert found(english, "Ada left Oslo.", always={"ORG": ["Oslo"]}, never=["Ada"]) == [
        ("Oslo", "ORG", "always")
    ]


def test_rules_constrain_the_chain_and_do_not_just_replace_its_entities(english):
    """The model reads both words as one name. Once the first is taken, the second is read anew."""
    text = "Maria Berg left Oslo."
    assert found(english, text)[0] == ("Maria Berg", "PER", None)
    assert found(english, text, always={"X": ["Maria"]})[1][0] == "Berg"


def test_rules_apply_to_tokens_and_to_chinese(english, chinese):
    tagger = nertagger.load(english, rules={"always": {"X": ["left Oslo"]}})
    assert [(e.start, e.end) for e in tagger.predict([["Ada", "left", "Oslo"]])[0]][-1] == (1, 3)
    assert ("很好", "X", "always") in found(chinese, "今天很好啊。", always={"X": ["很好"]})


WORDS = st.lists(st.sampled_from(["a", "b", "ab", "A", "é", "-"]), min_size=1, max_size=3)


@given(st.lists(WORDS.map(" ".join), min_size=1, unique=True), st.lists(WORDS, max_size=6))
def test_names_are_found_wherever_a_plain_search_finds_their_words(names, parts):
    text = "\n ".join(map(" ".join, parts))
    words = list(re.finditer(r"\S+", text))
    expected = {
        (first.start(), last.end(), names.index(name))
        for n, first in enumerate(words)
        for last in words[n:]
        if (name := " ".join(text[first.start() : last.end()].split())) in names
    }
    assert sorted(found[1:] for found in Names(names).find([text])) == sorted(expected)


def test_a_name_is_found_once_wherever_it_lies_in_a_long_text():
    text = "xTarn Mills, Tarn Mills, " * 9000
    starts = sorted(start for _, start, _, _ in Names(["Tarn Mills"]).find([text]))
    assert starts == list(range(13, len(text), 25))


def test_a_file_of_names_is_found_beside_the_rules(english, cli):
    write("own/names.txt", "\ufeffTarn Mills\r\n\r\n  left   Oslo \r\n")
    rules = write("own/rules.yaml", "always: {ORG: names.txt}")
    out = cli("predict", english, write("in.txt", "Ada left Oslo."), "--rules", rules).out
    assert json.loads(out)["entities"][1] == {
        **{"start": 4, "end": 13, "label": "ORG", "text": "left Oslo"},
        **{"confidence": 1.0, "rule": "always"},
    }


@pytest.mark.parametrize("format", ["bundle", "onnx"])
def test_an_export_keeps_its_rules_until_others_replace_them(english, cli, format):
    cli("export", english, "out", "--format", format, "--rules", write("rules.yaml", RULES))
    assert found("out", "Ada left Oslo for Tarn Mills.") == [
        ("Ada", "PER", None),
        ("Tarn Mills", "ORG", "always"),
    ]
    assert found("out", "Ada left Oslo.", never=["Ada"]) == [("Oslo", "LOC", None)]


def test_evaluate_shows_what_the_rules_gain(english, cli):
    data = write("data.conll", "Ada B-PER\nleft O\nOslo B-ORG\n. O\n")
    rules = write("rules.yaml", "always: {ORG: [Oslo]}")
    scores = json.loads(cli("evaluate", english, data, "--rules", rules, "--json").out)
    assert (scores["f1"], scores["without_rules"]["f1"]) == (1, 0.5)
    assert "50.00" in cli("evaluate", english, data, "--rules", rules).out
    cli("report", english, SAMPLE / "en" / "dev.conll", "--rules", write("more.yaml", RULES))


def test_a_pattern_that_backtracks_without_end_is_stopped_and_named(english):
    with pytest.raises(nertagger.UserError, match=r"\(a\|aa\)\+\$.* for SLOW was stopped"):
        found(english, "a" * 200 + "!", patterns={"SLOW": "(a|aa)+$"})


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ("patterns: {A: '('}", "for A is not valid"),
        (r'patterns: {A: "\bx"}', "single quotes"),
        ("allways: {A: [x]}", "allways is no key"),
        ("always: [x]", "always cannot be"),
        ("always: {A: Tarn Mills}", "put it in [brackets]"),
        ("always: {A: [x], B: [x]}", "under B and elsewhere"),
        ("always: {A: [x]}\nnever: [x]", "under A and elsewhere"),
        (f"never: [{'x' * 201}]", "200 characters"),
    ],
)
def test_bad_rules_are_refused_with_their_cause(english, cli, rules, message):
    text, path = write("in.txt", "x"), write("rules.yaml", rules)
    assert message in cli("predict", english, text, "--rules", path, status=2).err


def test_names_that_yaml_would_read_as_other_things_stay_names(english):
    names = ["No", "007", "1.10", "null", "2020-01-01"]
    path = write("rules.yaml", f"always: {{NO: [{', '.join(names)}]}}")
    entities = nertagger.load(english, rules=path).predict([" ".join(names)])[0]
    assert [e.text for e in entities if e.label == "NO"] == names


def test_a_type_that_differs_from_the_model_s_by_case_gets_a_warning(english, cli):
    rules = write("rules.yaml", "always: {per: [Oslo]}")
    assert "model's PER" in cli("predict", english, write("in.txt", "x"), "--rules", rules).err
