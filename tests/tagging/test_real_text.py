"""Text as people write it: in any case and width, wrapped, and with Latin words among Chinese."""

import json
import textwrap
import unicodedata
from dataclasses import replace

import numpy as np
import pytest

import nertagger
from nertagger.api import Settings
from nertagger.config.models import NeuralConfig
from nertagger.model.building import weights_of
from nertagger.tagging.loading import ModelFiles
from nertagger.tagging.streaming import _unless_wrapped
from nertagger.text.characters import learn_forbidden_boundaries
from nertagger.text.paragraphs import looks_wrapped
from nertagger.text.spans import Span
from tests.support import SAMPLE, read, tiny_trainer, write
from tests.tagging.runtime.test_agreement import random_model

SENTENCES = [" ".join(s.tokens) for s in read(SAMPLE / "en/test.conll").examples]
PROSE = " ".join(sentence for sentence in SENTENCES if sentence.endswith("."))
WRAPPED = textwrap.fill(PROSE, 72, break_on_hyphens=False)
WIDE = {code: code + 0xFEE0 for code in range(128) if chr(code).isalnum()}


def places(found):
    return [(entity.start, entity.end, entity.label) for entity in found]


def test_each_epoch_has_sentences_in_every_case_and_knows_their_letters():
    data = write("data", "Мы O\nвидим O\nМоскву B-LOC\n\n" * 400)
    overrides = {"data.train": data, "data.dev": data, "training.word_dropout": 0}
    trainer = tiny_trainer(overrides | {"training.rare_dropout": 0})
    batch, _ = trainer.epoch_data.epoch(1, np.random.default_rng(0))
    featurizer = trainer.spec.featurizer
    (row,), shapes = featurizer.rows(["shape"]), ["", *featurizer.vocabularies["shape"].entries]
    seen = [" ".join(shapes[n] for n in ids) for ids in batch.attributes[row].reshape(-1, 3)]
    assert all(15 < seen.count(case) < 55 for case in ("x x x", "X X X", "Xx Xx Xx"))
    assert "Ы" in featurizer.alphabet.entries


@pytest.mark.parametrize("language", ["english", "chinese"])
def test_width_and_the_form_of_accents_change_no_entity(language, request):
    tagger = nertagger.load(request.getfixturevalue(language))
    text = "Ada left Oslo in 1999 for Malmö" if language == "english" else "他2015年在北京IBM工作。"
    plain, wide, apart = tagger.predict(
        [text, text.translate(WIDE), unicodedata.normalize("NFD", text)]
    )
    assert places(plain) == places(wide) != []
    assert [e.text for e in wide] == [e.text.translate(WIDE) for e in plain]
    for other in (wide, apart):
        assert [e.confidence for e in other] == pytest.approx([e.confidence for e in plain])


def test_wrapped_text_is_tagged_as_if_it_were_not(english, caplog):
    tagger = nertagger.load(english)
    whole, wrapped = tagger.predict([PROSE, WRAPPED], newlines="space")
    assert places(whole) == places(wrapped) and any("\n" in entity.text for entity in wrapped)
    assert places(tagger.predict([WRAPPED], newlines="break")[0]) != places(whole)
    assert not caplog.text
    assert tagger.predict([WRAPPED]) == tagger.predict([WRAPPED])
    assert caplog.text.count("looks wrapped") == 1


def test_empty_lines_part_the_documents_of_a_file(english, cli):
    file = write("text", f"\n{WRAPPED}\n \n\nAda left\r\nOslo.")
    done = cli("predict", english, file, "--newlines", "space")
    records = list(map(json.loads, done.out.splitlines()))
    assert [record["text"] for record in records] == [WRAPPED, "Ada left\nOslo."]
    assert [entity["start"] for entity in records[1]["entities"]] == [0, 9]
    assert "wrapped" not in done.err + cli("predict", english, file, "--newlines", "break").err
    assert cli("predict", english, file).err.count("--newlines space") == 1


def test_a_bad_byte_loses_no_paragraph_before_it(english, cli):
    file = write("text", b"Ada left.\n\nBo\nleft.\n\xff")
    done = cli("predict", english, file, "--newlines", "space", status=2)
    assert [json.loads(line)["text"] for line in done.out.splitlines()] == [
        "Ada left.",
        "Bo\nleft.",
    ]


def test_evaluate_reads_across_line_breaks_too(english, cli):
    (found,) = nertagger.load(english).predict([PROSE])
    spans = [{"start": e.start, "end": e.end, "label": e.label} for e in found]
    gold = write("gold.jsonl", json.dumps({"text": WRAPPED, "entities": spans}))
    assert (
        json.loads(cli("evaluate", english, gold, "--json", "--newlines", "space").out)["f1"] == 1
    )
    assert "looks wrapped" in cli("evaluate", english, gold).err


@pytest.mark.parametrize(
    "lines", [SENTENCES, ["London", "Berlin", "Oslo."], [s.rstrip(" .") for s in SENTENCES] + ["."]]
)
def test_a_text_on_each_line_does_not_look_wrapped(lines):
    assert not looks_wrapped(lines)


@pytest.mark.parametrize(
    "keys", [{}, {"scheme": "bio"}, {"constraints": False}, {"output": "softmax"}], ids=str
)
def test_no_entity_begins_or_ends_inside_a_latin_word_or_a_number(keys):
    spec, model = random_model(NeuralConfig(hidden_size=5, **keys), "character")
    text, edges = "北iPhone 15京Ada3.5北.ＩＢＭ", {0, 1, 7, 8, 10, 11, 17, 18, 19, 22}

    def used(boundaries, content):
        changed = replace(spec, tokenizer=replace(spec.tokenizer, forbidden_boundaries=boundaries))
        tagger = nertagger.Tagger(ModelFiles(changed, weights_of(model)), Settings("cpu", 1))
        (found,), (readings,) = tagger.predict([content]), tagger.n_best([content], 30)
        entities = [*found, *(entity for reading in readings for entity in reading.entities)]
        return {edge for entity in entities for edge in (entity.start, entity.end)}

    assert used((), text) - edges
    for content in (text, list(text)):
        assert set() < used(("letters", "digits", "mixed"), content) <= edges


def test_a_seam_that_the_training_data_breaks_stays_open():
    whole, broken = [("在IBM2015年", [Span(1, end, "ORG")]) for end in (8, 4)]
    assert learn_forbidden_boundaries([whole] * 99 + [broken]) == ("letters", "digits", "mixed")
    assert learn_forbidden_boundaries([whole, broken] * 9) == ("letters", "digits")


def test_a_chinese_model_keeps_words_whole(chinese):
    assert "letters" in nertagger.load(chinese).engine.spec.tokenizer.forbidden_boundaries


def test_wide_characters_take_two_columns():
    assert looks_wrapped(textwrap.wrap("他住在北京的一个小区里面" * 20 + "。", 34))


def test_lines_that_arrive_one_at_a_time_get_the_warning_too(caplog):
    lines = [[line] for line in WRAPPED.splitlines()]
    assert list(_unless_wrapped(iter(lines))) == lines
    assert caplog.text.count("looks wrapped") == 1
