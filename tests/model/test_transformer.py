import sys

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file

import nertagger
from nertagger import UserError
from nertagger.config.models import Pretrained
from nertagger.features.batch import Ragged
from nertagger.features.featurizer import Featurizer
from nertagger.features.lexicon import Lexicon
from nertagger.model.pretrained import encoder_table, load_pretrained
from nertagger.model.transformer import TransformerFeatures, over_pieces
from tests.support import SAMPLE, python, read, rows_of, train_tiny

FEW = {"data.train": SAMPLE / "en/dev.conll", "data.test": None}


def test_windows_give_every_piece_once_and_with_context(bert):
    _, subwords = load_pretrained(str(bert), "key")
    words = Ragged(np.array([1, 3] * 12), np.arange(100, 148))

    def run(ids, mask):
        assert ids.shape[1] <= 16
        return torch.stack([ids, ids.roll(2, 1), ids.roll(-2, 1)], 2)

    ids, before, after = over_pieces(run, words, np.array([2, 22]), subwords, torch.device("cpu")).T
    assert ids.tolist() == list(range(100, 148))
    assert (before[6:] == ids[6:] - 2).all() and (after[4:-2] == ids[4:-2] + 2).all()


@pytest.mark.parametrize("fine_tune", [False, True])
def test_a_transformer_travels_in_the_bundle_and_reads_any_sentence(bert, fine_tune, cli):
    run = train_tiny(
        "run",
        FEW | {"model.transformer": bert, "model.fine_tune": fine_tune, "training.epochs": 10},
    )
    name = "embeddings.word_embeddings.weight"
    saved = load_file(run / "best/model.safetensors")[f"emitter.transformer.encoder.{name}"]
    assert np.array_equal(saved, load_file(bert / "model.safetensors")[name]) != fine_tune
    assert bert.name not in (run / "best/model.json").read_text()

    tagger = nertagger.load(run)
    seen = [token for s in read(FEW["data.train"]).examples[:12] for token in s.tokens]
    texts = [["Ada", "\u200b", "", "left"], seen, ["Oslo"]]
    assert tagger.predict(texts) == [tagger.predict([text])[0] for text in texts] != [[], [], []]
    assert "Distil" in cli("export", run, "out", "--format", "onnx", status=2).err


def test_a_second_run_finds_the_features_in_the_cache(bert, monkeypatch):
    first = train_tiny("a", FEW | {"model.transformer": bert})
    monkeypatch.setattr(TransformerFeatures, "_encode", None)
    second = train_tiny("b", FEW | {"model.transformer": bert})
    assert (first / "scores.json").read_text() == (second / "scores.json").read_text()


def test_an_encoder_s_pieces_cover_unseen_words(bert):
    entries, table, _ = encoder_table(str(bert))
    lexicon = Lexicon.of(entries, table.shape[1])
    pieces = {
        word: [entries[row - 1] for row in rows_of(lexicon, word)]
        for word in ("OSLO", "Adaville-in")
    }
    assert pieces == {"OSLO": ["Oslo"], "Adaville-in": ["Ada", " ville", "-", "in"]}


def test_tagging_with_an_encoder_s_vectors_never_loads_it(bert):
    train_tiny("run", FEW | {"model.vectors": bert})
    script = "import nertagger, sys; nertagger.load('run').predict(['Ada']); print(*sys.modules)"
    assert {"nertagger", "transformers", "tokenizers"} & {*python("-c", script).stdout.split()} == {
        "nertagger"
    }


def test_a_missing_model_or_extra_says_what_to_do(monkeypatch):
    with pytest.raises(UserError, match=r"model\.transformer: .*'./absent'.*give its folder"):
        train_tiny("run", {"model.transformer": "./absent"})
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(UserError, match=r"pip install '\.\[transformers\]'"):
        train_tiny("run", {"model.vectors": "some/encoder"})


@pytest.mark.parametrize(("fine_tune", "dtype"), [(True, torch.bfloat16), (False, torch.float32)])
def test_only_a_fine_tuned_encoder_follows_the_trainer_s_autocast(bert, fine_tune, dtype):
    _, subwords = load_pretrained(str(bert), "")
    layer, seen = TransformerFeatures(subwords, Pretrained(fine_tune=fine_tune)), []
    linear = next(m for m in layer.encoder.modules() if isinstance(m, torch.nn.Linear))
    linear.register_forward_hook(lambda _, __, output: seen.append(output.dtype))
    with torch.autocast("cpu", torch.bfloat16):
        layer(Featurizer(subwords=subwords).encode([["Ada", "left"]]))
    assert seen == [dtype]
