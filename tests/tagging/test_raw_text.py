"""From spans in raw text to `predict`, and text with markup, emoji and neighbours."""

import json
from dataclasses import replace
from random import Random

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import nertagger
from nertagger.api import Settings
from nertagger.config.models import NeuralConfig
from nertagger.model.building import weights_of
from nertagger.tagging.loading import ModelFiles
from nertagger.text.markup import MARKUP
from nertagger.text.rules import Rules
from tests.notes import note, write_notes
from tests.tagging.runtime.test_agreement import random_model


def places(found):
    return [(entity.start, entity.end, entity.label) for entity in found]


def untrained(unit, rules=None, **keys):
    """A tagger that finds entities everywhere, so that any change in its input shows."""
    spec, model = random_model(NeuralConfig(hidden_size=5), unit)
    spec = replace(spec, tokenizer=replace(spec.tokenizer, **keys), rules=rules)
    return nertagger.Tagger(ModelFiles(spec, weights_of(model)), Settings("cpu", 1))


def test_a_model_finds_again_what_was_labelled(notes, cli):
    random = Random(1)
    texts, gold = zip(*(note(random) for _ in range(20)), strict=True)
    found = list(map(places, nertagger.load(notes).predict(texts)))
    right = sum(len({*a} & {*b}) for a, b in zip(found, gold, strict=True))
    f1 = 2 * right / (sum(map(len, found)) + sum(map(len, gold)))
    assert f1 > 0.95
    scores = json.loads(cli("evaluate", notes, write_notes("test.jsonl", 20, 1), "--json").out)
    assert scores["f1"] == pytest.approx(f1)


@pytest.mark.parametrize(
    "template",
    [
        "<p>{} left <b>{}</b>.</p>",
        "\x1b[1;31m{}\x1b[0m left&nbsp;{}.",
        "Go.\\n{} left {}.\\n",
        "{}%20left%20{}.",
        "_{}_ left \u200e{}\u200e.",
    ],
)
def test_markup_is_no_part_of_a_name(english, template):
    text = template.format("Ada", "Os\xadlo")
    (found,) = nertagger.load(english).predict([text])
    assert [(text[e.start : e.end], e.label) for e in found][-2:] == [
        ("Ada", "PER"),
        ("Os\xadlo", "LOC"),
    ]


def test_an_emoji_is_in_no_entity_unless_train_had_one():
    text = "Ada 😀 left 🇳🇴 Oslo❤️ 👩‍💻 ⭐ Bo"

    def covered(emoji_entities):
        (readings,) = untrained("word", emoji_entities=emoji_entities).n_best([text], 20)
        return {c for reading in readings for e in reading.entities for c in e.text}

    assert not "".join(covered(True)).isascii()
    assert covered(False) and "".join(covered(False)).isascii()


PIECES = [
    *" \n.!?,'\"()3a京。😀",
    "Ada",
    "ada",
    "Dr",
    "5",
    ". ",
    "<b>",
    "</b>",
    "<",
    "&amp",
    ";",
    "\r",
]
TEXTS = st.lists(st.lists(st.sampled_from(PIECES), max_size=8).map("".join), min_size=2, max_size=5)
SEAMS = "letters", "digits", "mixed"
TAGGERS = {
    "words": lambda: untrained("word", markup=MARKUP, emoji_entities=False),
    "fine": lambda: untrained("word", fine=True, markup=MARKUP, non_breaking=("<Xx>.", "<x>¶")),
    "characters": lambda: untrained("character", forbidden_boundaries=SEAMS),
    "rules": lambda: untrained("word", Rules({}, {"NAME": ["Ada", "3"]}, ["a"])),
    "version 1": lambda: untrained("word", version=1),
    "version 2": lambda: untrained("character", version=2, forbidden_boundaries=SEAMS),
}


@pytest.fixture(scope="module", params=TAGGERS)
def tagger(request):
    return TAGGERS[request.param]()


@pytest.mark.parametrize("newlines", ["break", "space"])
@given(texts=TEXTS)
@example(texts=["Ada left. and Bo won.", "so it is"])
@example(texts=["Ada 3.", "5 won"])
def test_a_text_s_entities_never_depend_on_another_text(tagger, newlines, texts):
    together = tagger.predict(texts, newlines=newlines)
    for text, found in zip(texts, together, strict=True):
        (alone,) = tagger.predict([text], newlines=newlines)
        assert places(found) == places(alone)
        confidences = [[entity.confidence for entity in side] for side in (found, alone)]
        np.testing.assert_allclose(*confidences, atol=1e-4)
