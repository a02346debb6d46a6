"""What each of the training keys does, on its own."""

import math
from random import Random

import numpy as np
import pytest
import torch
from torch import nn

from nertagger.config.schema import Config, TrainingConfig
from nertagger.corpus.example import Example, Location
from nertagger.crf.kernel import Potentials
from nertagger.crf.layer import CRF, transitions_of
from nertagger.features.attributes import UNKNOWN
from nertagger.text.spacing import JOINED
from nertagger.text.spans import Span
from nertagger.text.tags import TagSet
from nertagger.training.augmentation import Augmenter, lacking_stops, run_on
from nertagger.training.objective import Objective, miss_margin
from nertagger.training.optimizer import Adam
from tests.support import read, tiny_trainer, write

NOTHING_HIDDEN = {"training.word_dropout": 0, "training.rare_dropout": 0}


def sentence(text, *spans):
    return Example.unchecked(
        tuple(text.split()), tuple(Span(*span) for span in spans), Location("train", 1)
    )


def shown(text, overrides):
    """The share of each word among the tokens that an epoch shows. None is the unknown word."""
    data = write("data", text)
    trainer = tiny_trainer({"data.train": data, "data.dev": data} | overrides)
    words = trainer.epoch_data.epoch(1, np.random.default_rng(0))[0].attributes[0]
    entries = trainer.spec.featurizer.vocabularies["word"].entries
    names = {UNKNOWN: None, **dict(enumerate(entries, 1))}
    return {names[number]: count / len(words) for number, count in enumerate(np.bincount(words))}


@pytest.mark.parametrize(
    ("gold", "head_starts"), [(0, [0, 2, 2]), (1, [2 + 3, 0, 2])], ids=["outside", "entity"]
)
def test_the_margin_gives_each_wrong_tag_a_head_start(gold, head_starts):
    config = Config(data={"train": "x"}, training={"margin": 2, "miss_margin": 3})
    objective = Objective(config, TagSet(["X"], "bio"), [], None, torch.device("cpu"))
    crf = CRF(3).requires_grad_(False)
    for weight in crf.parameters():
        weight.zero_()
    potentials = Potentials(torch.zeros(1, 3), np.arange(1), np.array([1]), transitions_of(crf))
    expected = math.log(sum(map(math.exp, head_starts)))
    assert objective.loss(potentials, np.array([gold])).item() == pytest.approx(expected)


def test_an_entity_is_swapped_for_one_of_its_type_and_the_spans_follow():
    original = sentence("Ada left Oslo", (0, 1, "PER"), (2, 3, "LOC"))
    augmenter, random = Augmenter([original, sentence("Bo Lind", (0, 2, "PER"))]), Random(0)
    copies = [augmenter.altered(original, 0.6, 0, random) for _ in range(2000)]
    swapped = sentence("Bo Lind left Oslo", (0, 2, "PER"), (3, 4, "LOC"))
    assert {*copies} == {original, swapped}
    assert copies.count(swapped) / len(copies) == pytest.approx(0.6 / 2, abs=0.03)


def test_a_splice_joins_the_start_of_one_entity_to_the_end_of_another():
    original = sentence("Ada Berg left", (0, 2, "PER"))
    others = [sentence("Bo Lind", (0, 2, "PER")), sentence("New York", (0, 2, "LOC"))]
    augmenter, random = Augmenter([original, *others], splice=1), Random(0)
    copies = {augmenter.altered(original, 1, 0, random) for _ in range(200)}
    names = [
        f"{start} {end}"
        for start in ("Ada", "Ada Berg", "Bo", "Bo Lind")
        for end in ("Berg", "Lind")
    ]
    assert copies == {sentence(f"{name} left", (0, len(name.split()), "PER")) for name in names}


@pytest.mark.parametrize("swap", [0, 0.8])
def test_an_epoch_swaps_entities_as_often_as_the_config_says(swap):
    shares = shown("Ada B-PER\n\n" * 999 + "Bo B-PER\n", NOTHING_HIDDEN | {"training.swap": swap})
    assert shares["bo"] == pytest.approx(swap / 2, abs=0.04)


def test_word_dropout_hides_its_share_of_the_words():
    shares = shown("Ada B-PER\nran O\n\n" * 1000, NOTHING_HIDDEN | {"training.word_dropout": 0.3})
    assert shares[None] == pytest.approx(0.3, abs=0.03)


def test_a_word_that_was_seen_once_is_hidden_more_often():
    words = ("".join(chr(97 + int(digit)) for digit in str(n)) for n in range(1000))
    text = "".join(f"{word} O\nAda_ B-PER\n\n" for word in words)
    shares = shown(text, NOTHING_HIDDEN | {"training.rare_dropout": 3})
    assert shares[None] == pytest.approx(0.5 * 3 / (3 + 1), abs=0.03)
    assert shares["ada_"] == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize(("clip", "expected"), [(5, [3, 4]), (100, [30, 40]), (None, [30, 40])])
def test_the_gradient_is_clipped_to_its_largest_norm(clip, expected):
    model = nn.Linear(1, 1)
    optimizer = Adam(model, TrainingConfig(clip=clip), sparse=True)
    model.weight.grad, model.bias.grad = torch.tensor([[30.0]]), torch.tensor([40.0])
    optimizer.step(0, 1)
    # After one step, Adam's running mean is a tenth of the gradient that it was given.
    assert [10 * mean.item() for mean in optimizer.means.values()] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("names", "given", "expected"), [("aabbc", None, 0), ("abcde", None, 3), ("abcde", 0.5, 0.5)]
)
def test_the_miss_margin_follows_the_share_of_names_that_occur_once(names, given, expected):
    sentences = [
        Example.unchecked((name,), (Span(0, 1, "X"),), Location("data", 1)) for name in names
    ]
    assert miss_margin(TrainingConfig(miss_margin=given), sentences) == expected


def test_a_swapped_entity_takes_the_spacing_of_its_place():
    joined = Example.unchecked(("NHC", JOINED + "12"), (Span(1, 2, "ID"),), Location("train", 1))
    spaced = sentence("is 345", (1, 2, "ID"))
    augmenter, random = Augmenter([joined, spaced], ["upper"]), Random(0)
    seen = {augmenter.altered(s, 1, 0, random).tokens for s in [joined, spaced] * 20}
    assert seen == {("NHC", JOINED + "12"), ("NHC", JOINED + "345"), ("is", "12"), ("is", "345")}


def test_a_headline_runs_on_into_its_own_document_alone():
    rows = ["-DOCSTART- O", "OSLO B-LOC", "Bo B-PER\n. O", "End O", "-DOCSTART- O", "Li B-PER"]
    gold = read(write("data", "\n\n".join(rows))).examples
    first, *others = run_on(gold, lacking_stops(gold), 1, Random(0))
    assert first.tokens == ("OSLO", "Bo", ".")
    assert first.spans == (Span(0, 1, "LOC"), Span(1, 2, "PER"))
    assert others == gold[1:]
    assert run_on(gold, lacking_stops(gold), 0, Random(0)) == gold
