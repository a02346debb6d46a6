"""A name that is plain in one sentence of a document is found in the others."""

import json
from pathlib import Path
from random import Random

import pytest

import nertagger
from nertagger.bundle.storage import load_bundle
from nertagger.corpus.example import Example
from nertagger.tagging import documents
from nertagger.tagging.chunks import Texts, chunks
from nertagger.text.splitting import Splitter
from nertagger.text.tokenizer import Tokenizer
from nertagger.training.finishing import _fit_document_weight
from tests.support import DEFAULT, settings, write

PLAIN = {"PER": "ask mr {} now .", "LOC": "fly to {} now ."}
VAGUE = "we like {} ."


def corpus(count, seed, marked=True):
    """Each document has a new name, whose type only its first sentence shows."""
    random, rows = Random(seed), []
    for _ in range(count):
        name, label = "".join(random.choices("bdgkmaeiou", k=7)), random.choice(list(PLAIN))
        rows += ["-DOCSTART- O", ""] if marked else []
        for template in (PLAIN[label], VAGUE):
            rows += [f"{name} B-{label}" if t == "{}" else f"{t} O" for t in template.split()] + [
                ""
            ]
    return "\n".join(rows)


def train(folder, marked=True, **overrides):
    files = {
        f"data.{n}": write(folder / n, corpus(120, n, marked)) for n in ("train", "dev", "test")
    }
    options = files | {"model.kind": "feature-crf", "training.swap": 0, "training.epochs": 4}
    options |= {"training.learning_rate": 0.05, "model.l2": 1}
    return nertagger.train(DEFAULT, settings(folder / "run", options | overrides, base={}))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    train(folder := tmp_path_factory.mktemp("documents"))
    return folder / "run"


@pytest.fixture(scope="module", params=["run", "bundle", "onnx"])
def tagger(run, request):
    if request.param != "run":
        nertagger.load(run).save(run.with_name(request.param), format=request.param)
    return nertagger.load(run.with_name(request.param), "cpu")


def tokens(template, name="zorp"):
    return template.format(name).split()


def labels(found):
    return [[entity.label for entity in entities] for entities in found]


def test_dev_turns_the_pass_on_and_scores_use_it(run, cli):
    scores = json.loads((run / "scores.json").read_text())["test"]
    assert scores["f1"] > 0.97
    assert json.loads(cli("evaluate", run, run.with_name("test"), "--json").out) == scores
    unmarked = write("unmarked", corpus(120, "test", marked=False))
    assert json.loads(cli("evaluate", run, unmarked, "--json").out)["f1"] < 0.85


def test_when_told_so_it_stays_off():
    assert train(Path(), **{"training.document_pass": False})["test"]["f1"] < 0.85
    assert load_bundle(Path("run"))[0].tuning.document_weight == 0


def test_a_model_whose_data_marks_no_documents_still_uses_them(cli):
    assert train(Path(), marked=False)["test"]["f1"] < 0.85
    marked = write("marked", corpus(120, "test"))
    assert json.loads(cli("evaluate", "run", marked, "--json").out)["f1"] > 0.9


def test_it_is_turned_off_where_dev_shows_harm(tagger):
    def in_one_document(*pairs):
        return [
            Example.from_tokens(
                words := tokens(template),
                [f"B-{label}" if word == "zorp" else "O" for word in words],
                document=1,
            )
            for template, label in pairs
        ]

    (guess,) = labels(tagger.predict([tokens(VAGUE)]))[0]
    other = "LOC" if guess == "PER" else "PER"
    for truth, is_on in ((guess, False), (other, True)):
        dev = in_one_document(*[(PLAIN[other], other)] * 20, *[(VAGUE, truth)] * 5)
        assert bool(_fit_document_weight(tagger.engine, dev)) == is_on


def test_equal_keys_make_a_document_wherever_they_stand(tagger):
    texts = [tokens(VAGUE), tokens(PLAIN["LOC"]), tokens(PLAIN["PER"], "ZORP"), tokens(VAGUE)]
    found = tagger.predict(texts, documents=["a", 7, "a", 7])
    assert labels(found) == [["PER"], ["LOC"], ["PER"], ["LOC"]]
    alone = tagger.predict(texts)
    assert alone[0] == alone[3] and alone == tagger.predict(texts, documents=range(4))
    assert alone == tagger.predict(texts, documents=[None] * 4)


def test_a_string_is_a_document_and_no_other_reaches_it(tagger):
    texts = [f"{VAGUE} {plain}".format("zorp", "zorp") for plain in PLAIN.values()]
    found = tagger.predict(texts * 700)
    assert labels(found) == [["PER", "PER"], ["LOC", "LOC"]] * 700
    (alone,) = tagger.predict(texts[:1])
    assert [e.confidence for e in found[-2]] == pytest.approx(
        [e.confidence for e in alone], abs=1e-5
    )


def test_the_first_reading_is_the_prediction(tagger):
    texts = [tokens(t) for t in (VAGUE, PLAIN["PER"], VAGUE, PLAIN["LOC"])]
    readings = tagger.n_best(texts, 3, documents=[0, 0, 1, 1])
    assert [best[0].entities for best in readings] == tagger.predict(texts, documents=[0, 0, 1, 1])


def test_a_long_document_is_pooled_a_section_at_a_time(tagger, monkeypatch):
    monkeypatch.setattr(documents, "_SECTION_TOKENS", 9)
    texts = [tokens(t) for t in (VAGUE, PLAIN["PER"], VAGUE, PLAIN["LOC"])]
    assert labels(tagger.predict(texts, documents=[0] * 4)) == [["PER"], ["PER"], ["LOC"], ["LOC"]]


def test_chunks_are_bounded_and_hold_every_sentence_once():
    texts = Texts(["Ab cd. " * 20_000, "", ["x"] * 7, "Ef."])
    cut = list(chunks(texts, Splitter(Tokenizer()), "break", 1000, 100))
    assert max(len(chunk.batch.form_ids) for chunk in cut) < 1100
    assert [n for chunk in cut for n in chunk.batch.text_ids] == [0] * 20_000 + [2, 3]
    assert cut[1].sections[:3].tolist() == [0, 33, 66]


@pytest.mark.parametrize("keys", [[0], "ab", {0, 1}, 7, [[1], [1]]])
def test_keys_that_do_not_fit_are_refused(run, keys):
    with pytest.raises((TypeError, ValueError), match="documents"):
        nertagger.load(run).predict([["a"], ["b"]], documents=keys)
