"""A saved model lists no word of its training text."""

import json
from pathlib import Path

import pytest

import nertagger
from nertagger.features.attributes import Vocabulary
from nertagger.kernels.hashing import salted_hash
from tests.support import ROOT, train_tiny, write

NAMES = "Zyqwar", "Vuxolt", "Kwezibo"
TEXT = "Zyqwar. Vuxolt met KwezibosYard at noon."
TOKENS = "Zyqwar. B-PER\nVuxolt I-PER\nmet O\nKwezibo B-PER\n. O\n\n" * 30
# Its spans teach a sentence break that is none, and a cut inside a word.
RAW = (json.dumps({"text": TEXT, "entities": [[0, 14, "PER"], [19, 26, "PER"]]}) + "\n") * 30


def assert_no_names(folder, names=NAMES):
    for file in filter(Path.is_file, Path(folder).rglob("*")):
        content = file.read_bytes().lower()
        for name in map(str.lower, names):
            assert f'"{name[:4]}'.encode() not in content and name.encode() not in content, file


def description(folder):
    return json.loads(Path(folder, "model.json").read_text("utf-8"))


@pytest.mark.parametrize(
    ("name", "data"), [("a.conll", TOKENS), ("a.jsonl", RAW)], ids=["tokens", "raw"]
)
def test_no_file_of_a_run_or_an_export_holds_a_name(name, data):
    resources = {
        "model.gazetteers": write("names.txt", "Zyqwar Vuxolt\n"),
        "model.vectors": write("v.txt", "Kwezibo 1 0\nVuxolt 0 1\nmet 1 1\n").resolve(),
    }
    files = {"data.train": write(name, data), "data.dev": name, "data.test": None}
    tagger = nertagger.load(train_tiny("run", files | resources | {"training.epochs": 12}))
    tokenizer = description("run/best")["tokenizer"]
    assert (tokenizer["special_cases"] and tokenizer["non_breaking"]) or tokenizer["abbreviations"]
    assert tagger(TEXT).entities[0].text == "Zyqwar. Vuxolt"
    assert_no_names("run")
    for format in "bundle", "onnx":
        tagger.save(format, format=format)
        assert_no_names(format)
        assert nertagger.load(format)(TEXT).entities == tagger(TEXT).entities


def test_each_model_has_its_own_salt_and_a_guess_can_be_tested():
    data = {"data.train": write("a.conll", TOKENS), "data.dev": "a.conll", "data.test": None}
    first, second = (
        description(train_tiny(f"run{seed}", data | {"seed": seed}) / "best") for seed in (1, 2)
    )
    assert set(first["vocabularies"]["word"]).isdisjoint(second["vocabularies"]["word"])
    assert f"{salted_hash('vuxolt', int(first['salt'], 16)):016x}" in first["vocabularies"]["word"]


@pytest.mark.parametrize("version", [1, 2])
def test_exporting_an_old_model_hashes_its_words_and_changes_nothing_else(version):
    old = ROOT / f"tests/fixtures/version-{version}/bundle"
    assert "oslo" in description(old)["vocabularies"]["word"]
    nertagger.load(old).save("new")
    assert_no_names("new", ["oslo"])
    for precision in "float32", "int8":
        before, after = (
            nertagger.load(model, precision=precision)("Bo left New Oslo and we saw Lund.").entities
            for model in (old, "new")
        )
        assert list(map(dict, before)) == list(map(dict, after)) != []


def test_the_order_of_a_vocabulary_tells_nothing_of_the_order_of_the_text():
    text = "aa王晓峰Жуков"
    entries = Vocabulary().plus(text).entries
    assert entries == Vocabulary().plus(reversed(text)).entries and entries[0] == "a"
