"""Other people's encoders get the pieces, the precision and the layers that they were made for."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file, save_file
from tokenizers import normalizers
from transformers import AutoModelForTokenClassification, AutoTokenizer

from nertagger import UserError
from nertagger.bundle.spec import ModelSpec
from nertagger.bundle.storage import load_bundle
from nertagger.features.batch import Dataset
from nertagger.features.featurizer import Featurizer
from nertagger.features.lexicon import Lexicon
from nertagger.io.files import to_json
from nertagger.model import pretrained, transformer
from nertagger.model.caching import Cache, identity
from nertagger.model.transformer import TransformerFeatures, pieces_of
from nertagger.text.tags import TagSet
from nertagger.training.distill import teacher
from tests.encoders import byte_level, sentence_piece, tiny_encoder
from tests.support import ROOT, python, rows_of, write

CPU = torch.device("cpu")
RELEASED = ROOT / "tests/fixtures/version-1/transformer"
SENTENCES = [["Ada", "left", "Oslo"], ["Oslo"], ["left", "Ada", "Ada"]]
LABELS = ["O", "B-PER", "I-PER"]


def saved(**features):
    """The JSON of a model with these features."""
    spec = replace(load_bundle(RELEASED)[0], featurizer=Featurizer(**features))
    return json.loads(to_json(spec.to_json()))


def saved_lexicon(folder, cutter):
    entries, _, normaliser = pretrained.encoder_table(str(tiny_encoder(folder, cutter)))
    return saved(lexicons={"vectors0": Lexicon.of(entries, 16, normaliser)})


def cut(description, words):
    lexicon = ModelSpec.from_json(description).featurizer.lexicons["vectors0"]
    return [
        [lexicon.words.entries[row - 1] for row in rows_of(lexicon, word) if row] for word in words
    ]


def own_pieces(cutter, words):
    """What the tokenizer gives, spelt as a lexicon's entries."""
    return [
        [
            piece[1:] if piece.startswith("\u2581") else " " + piece
            for piece in cutter.encode(word, add_special_tokens=False).tokens
        ]
        for word in words
    ]


@pytest.mark.parametrize("capitals", [[], ["X"]])
def test_static_vectors_keep_vowel_signs_and_joiners(tmp_path, capitals):
    pieces = ["_भ", "ार", "त", "_कु", "ल", "_ก", "ิน", "_ශ්", "\u200dර", "ී", "_한", "국"]
    cutter = sentence_piece(pieces + capitals)
    words = ["भारत", "कुल", "กิน", "ශ්\u200dරී", "한국"]
    assert cut(saved_lexicon(tmp_path, cutter), words) == own_pieces(cutter, words)


@pytest.mark.parametrize(
    "normalizer",
    [
        normalizers.Sequence([normalizers.Nmt(), normalizers.NFKC(), normalizers.Strip()]),
        normalizers.BertNormalizer(lowercase=True),
    ],
)
def test_static_vectors_follow_the_tokenizer_s_normaliser(tmp_path, normalizer):
    words = ["\uff21\uff42", "\ufb01x", "น้ำ", "Cafe\u0301", "caf\u00e9", "\uff76\uff9e", "b\u200bc"]
    characters = sorted({*normalizer.normalize_str(" ".join(words))} - {" "})
    cutter = sentence_piece([*characters, *(f"_{c}" for c in characters if c != "a")], normalizer)
    assert cut(saved_lexicon(tmp_path, cutter), words) == own_pieces(cutter, words)


def test_a_saved_normaliser_needs_no_tokenizer(tmp_path):
    description = saved_lexicon(tmp_path, sentence_piece(["_fix", "_z"], normalizers.NFKC()))
    (tmp_path / "model.json").write_text(json.dumps(description))
    script = (
        "import json, sys; sys.modules['tokenizers'] = sys.modules['transformers'] = None\n"
        "from nertagger.bundle.spec import ModelSpec\n"
        "spec = ModelSpec.from_json(json.load(open('model.json')))\n"
        "known = spec.featurizer.lexicons['vectors0']\n"
        "print(known.words.entries[known.rows(['\\ufb01x']).values[0] - 1])"
    )
    assert python("-c", script).stdout.split() == ["fix"]


def test_version_1_keeps_its_features(tmp_path):
    description = saved_lexicon(tmp_path / "vectors", sentence_piece(["_fi"], normalizers.NFKC()))
    assert cut(description, ["\ufb01"]) == [["fi"]]
    del description["lexicons"]["vectors0"]["normaliser"]
    assert cut(description, ["\ufb01"]) == [[]]

    cutter = byte_level()
    folder = tiny_encoder(tmp_path / "encoder", cutter)
    description = saved(subwords=pretrained.load_pretrained(str(folder), "key")[1])
    del description["subwords"]["spaces"]
    batch = ModelSpec.from_json(description).featurizer.encode([["Ada", "left"]])
    assert pieces_of(batch).values.tolist() == cutter.encode(" Ada left").ids[1:-1]


@pytest.mark.parametrize("prefix_space", [False, True])
def test_an_encoder_reads_the_pieces_of_running_text(tmp_path, prefix_space):
    cutter = byte_level(prefix_space)
    _, subwords = pretrained.load_pretrained(
        str(tiny_encoder(tmp_path, cutter, "modernbert")), "key"
    )
    data = ModelSpec.from_json(saved(subwords=subwords)).featurizer.encode(SENTENCES)
    batch, _ = Dataset(data).batch(np.array([2, 1]))
    expected = [cutter.encode(" ".join(SENTENCES[n])).ids[1:-1] for n in (2, 1)]
    assert pieces_of(batch).values.tolist() == expected[0] + expected[1]


def taught(folder, monkeypatch, bf16=False):
    """The model that a teacher ran on one sentence, and the pieces that it gave it."""
    calls = []

    def record(module, arguments):
        if type(module).__name__.endswith("ForTokenClassification"):
            calls.append((module, arguments[0][0].tolist()))

    monkeypatch.setattr(teacher, "has_bf16", lambda device: bf16)
    with torch.nn.modules.module.register_module_forward_pre_hook(record):
        labeller = teacher.Teacher(str(folder), "word", folder / "cache", CPU)
        labeller.evidence([(tuple(SENTENCES[0]),)], TagSet(["PER"], "iobes"))
    _, call = calls  # The first only tries the model out.
    return call


@pytest.mark.parametrize("prefix_space", [False, True])
def test_a_teacher_reads_the_pieces_of_a_list_of_words(tmp_path, monkeypatch, prefix_space):
    folder = tiny_encoder(tmp_path, byte_level(prefix_space), "modernbert", LABELS)
    expected = AutoTokenizer.from_pretrained(folder)(SENTENCES[0], is_split_into_words=True)
    assert taught(folder, monkeypatch)[1] == expected["input_ids"]


def test_a_roberta_teacher_always_reads_a_space_before_a_word(tmp_path, monkeypatch):
    cutter = byte_level()
    folder = tiny_encoder(tmp_path, cutter, "roberta", LABELS)
    assert taught(folder, monkeypatch)[1] == cutter.encode(" Ada left Oslo").ids


def test_a_teacher_in_bf16_keeps_its_rotary_frequencies(tmp_path, monkeypatch):
    folder = tiny_encoder(tmp_path, byte_level(), "modernbert", LABELS)
    expected = dict(AutoModelForTokenClassification.from_pretrained(folder).named_buffers())
    assert any("inv_freq" in name for name in expected)
    model, _ = taught(folder, monkeypatch, bf16=True)
    torch.testing.assert_close(dict(model.named_buffers()), expected, rtol=0, atol=0)


@pytest.mark.parametrize("bf16", [False, True])
def test_a_teacher_ignores_the_cache_of_version_1(tmp_path, monkeypatch, bf16):
    folder = tiny_encoder(tmp_path, byte_level(), "modernbert", LABELS)
    key = identity(AutoModelForTokenClassification.from_pretrained(folder), bf16)
    stale = Cache(folder / "cache", f"teacher-{key}")
    stale.put([to_json(SENTENCES[0]).encode()], [np.ones((3, 3), np.float16)])
    assert taught(folder, monkeypatch, bf16)


@pytest.mark.parametrize("kind", ["bert", "albert", "squeezebert", "layoutlm", "modernbert"])
def test_every_weight_of_a_fine_tuned_encoder_gets_a_gradient(tmp_path, kind):
    """DistributedDataParallel refuses a model in which one does not."""
    _, subwords = pretrained.load_pretrained(str(tiny_encoder(tmp_path, byte_level(), kind)), "key")
    config = load_bundle(RELEASED)[0].config.pretrained.model_copy(update={"fine_tune": True})
    features = TransformerFeatures(subwords, config)
    features(Featurizer(subwords=subwords).encode(SENTENCES)).sum().backward()
    assert [name for name, weight in features.named_parameters() if weight.grad is None] == []
    assert not any("pooler" in name for name in features.state_dict())


def without(folder, *patterns):
    for pattern in patterns:
        for file in folder.glob(pattern):
            file.unlink()


def without_a_weight(folder):
    weights = load_file(folder / "model.safetensors")
    del weights["encoder.layer.1.output.dense.weight"]
    save_file(weights, folder / "model.safetensors", {"format": "pt"})


def with_sentencepiece_s_file_alone(folder):
    without(folder, "*token*")
    write(folder / "sentencepiece.bpe.model", b"\n\x0e\n\x05<unk>")


@pytest.mark.parametrize(
    ("kind", "damage", "message"),
    [
        ("bert", lambda folder: without(folder, "*token*"), "tokenizer"),
        ("xlm-roberta", lambda folder: without(folder, "*token*"), "tokenizer"),
        ("xlm-roberta", with_sentencepiece_s_file_alone, "pip install sentencepiece"),
        ("bert", without_a_weight, "1 weight .* encoder.layer.1.output.dense.weight"),
        ("bert", lambda folder: write(folder / "model.safetensors", b"cut"), "the weights of"),
        ("bert", lambda folder: without(folder, "config.json"), "save_pretrained"),
        ("canine", lambda _: None, "is a canine model"),
    ],
)
def test_an_encoder_that_loads_only_in_part_is_refused_by_name(tmp_path, kind, damage, message):
    damage(folder := tiny_encoder(tmp_path / "mine", byte_level(), kind))
    with pytest.raises(UserError, match=message) as refusal:
        pretrained.load_pretrained(str(folder), "key")
    assert "mine" in str(refusal.value) and "network" not in str(refusal.value)


def test_an_encoder_without_a_head_is_no_teacher(bert):
    with pytest.raises(UserError, match="classifier"):
        pretrained.load_classifier(str(bert), "key")


@pytest.mark.parametrize(
    ("kind", "bf16"), [("deberta", True), ("longformer", False), ("xlnet", False)]
)
def test_unusual_architectures_run_with_fewer_layers(tmp_path, monkeypatch, kind, bf16):
    monkeypatch.setattr(transformer, "has_bf16", lambda device: True)
    folder = tiny_encoder(tmp_path, byte_level(), kind)
    _, subwords = pretrained.load_pretrained(str(folder), "key", layers=1)
    config = load_bundle(RELEASED)[0].config.pretrained.model_copy(
        update={"transformer_bf16": bf16}
    )
    features = TransformerFeatures(subwords, config)(
        Featurizer(subwords=subwords).encode(SENTENCES)
    )
    assert len(features) == 7 and features.isfinite().all()


def test_characters_get_the_pieces_of_their_running_text(tmp_path):
    cutter = sentence_piece(["_", "_東京", "東", "京", "に", "行く", "行", "く"])
    _, subwords = pretrained.load_pretrained(str(tiny_encoder(tmp_path, cutter)), "key")
    subwords = pretrained.for_unit(subwords, "character")
    texts = "東京に行く", "行く\ud800"
    batch = ModelSpec.from_json(saved(subwords=subwords)).featurizer.encode(list(map(list, texts)))
    pieces = pieces_of(batch)
    assert list(map(cutter.id_to_token, pieces.values)) == [
        "▁東京",
        "に",
        "行く",
        "▁",
        "行く",
        "[UNK]",
    ]
    assert pieces.lengths.tolist() == [1, 0, 1, 1, 0, 2, 0, 1]
    config = load_bundle(RELEASED)[0].config.pretrained
    features = TransformerFeatures(subwords, config).eval()(batch)
    alike = [torch.allclose(features[n], features[n + 1], atol=1e-5) for n in range(4)]
    assert alike == [True, False, False, True]
