import numpy as np
import pytest
import torch
from torch.testing import assert_close

import nertagger
from nertagger import UserError
from nertagger.features.batch import Dataset
from nertagger.features.gazetteer import Gazetteer
from tests.support import CONFIGS, read, tiny_trainer, write

FEATURE_CRF = {"model": {"kind": "feature-crf", "window": 1, "l2": 0.3}}


@pytest.fixture
def trainer():
    trainer = tiny_trainer(FEATURE_CRF | {"training.recase": 0}, base={})
    torch.nn.init.normal_(trainer.model.emitter.window.table.weight)
    return trainer


def test_a_score_sums_the_weights_of_the_features_in_the_window(trainer):
    emitter, (batch, _) = (
        trainer.model.emitter,
        Dataset(trainer.epoch_data.plain[0]).batch(np.arange(2)),
    )
    blocks, first = emitter.window.blocks(), batch.lengths[0]

    def weights(token, offset):
        return sum(
            block[value, offset]
            for block, value in zip(blocks, batch.attributes[:, token], strict=True)
        )

    scores = emitter(batch)
    assert_close(scores[1], weights(0, 0) + weights(1, 1) + weights(2, 2))
    assert_close(scores[first], weights(first, 1) + weights(first + 1, 2))


def test_the_batches_penalties_add_up_to_l2(trainer):
    emitter, dataset = trainer.model.emitter, Dataset(trainer.epoch_data.plain[0])
    parts = np.array_split(np.arange(len(dataset.whole.lengths)), 7)
    total = sum(emitter.penalty(dataset.batch(part)[0]) for part in parts)
    expected = 0.3 * sum(block[1:].square().sum() for block in emitter.window.blocks())
    assert_close(total, expected, rtol=1e-4, atol=0)


def test_a_gazetteer_marks_every_match():
    gazetteer = Gazetteer.of(["new york", "york", "new york city hall"])
    assert gazetteer.roles(["in", "new", "york", "city"]) == ["", "B", "ES", ""]


def names(count, start=0):
    return [f"w{chr(97 + n % 26)}{chr(97 + n // 26)}" for n in range(start, start + count)]


def train(data, overrides):
    overrides = {
        "data": {"train": data, "dev": data, "test": None},
        "training.epochs": 15,
    } | overrides
    nertagger.train(CONFIGS / "feature-crf.yaml", overrides)
    return nertagger.load("runs/feature-crf")


def test_a_name_that_only_the_gazetteer_knows_is_found():
    listed = names(60)[::2]
    rows = (f"see O\n{name} {'B-X' if name in listed else 'O'}\n\n" for name in names(60))
    write("list", "\n".join([*listed, "", "ZZZ"]))
    tagger = train(write("data", "".join(rows)), {"model.gazetteers": ["list"]})
    assert [len(found) for found in tagger.predict(["see zzz", "see yyy"])] == [1, 0]


def test_further_columns_are_read_everywhere_and_raw_text_is_refused(cli):
    rows = (
        f"see VB O\n{name} {'NNP B-X' if n % 2 else 'NN O'}\n\n" for n, name in enumerate(names(60))
    )
    tagger = train(write("data", "".join(rows)), {"model.columns": {"pos": 2}})
    texts = [[("see", "VB"), ("zzz", pos)] for pos in ("NNP", "NN")]
    assert [[entity.text for entity in found] for found in tagger.predict(texts)] == [["zzz"], []]
    out = cli("predict", "runs/feature-crf", write("new", "see VB\nzzz NNP\n"), "--tokenized").out
    assert read(write("out", out)).examples[0].spans == ((1, 2, "X"),)
    assert "100.00" in cli("evaluate", "runs/feature-crf", "data").out
    with pytest.raises(UserError, match="reads pos beside each token"):
        tagger.predict(["see zzz"])
