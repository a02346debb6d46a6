"""The whole job from Python, with no file."""

import dataclasses
import json
import logging
import pickle
from itertools import count, islice
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from safetensors.numpy import load_file

import nertagger
from nertagger import Entity, Example, UserError
from nertagger.io.notebook import with_keywords
from nertagger.training.distill import planning
from tests.support import DEFAULT, SAMPLE, TINY, python, write

TRAIN, TEST = SAMPLE / "en/train.conll", SAMPLE / "en/test.conll"
QUICK = {"epochs": 2, "overrides": TINY | {"threads": 1}}
PAIRS = [("😀 Ada left Oslo.", [(2, 5, "PER"), (11, 15, "LOC")]), ("It rained.", [])]
RECORDS = [
    {
        "text": text,
        "entities": [dict(zip(("start", "end", "label"), s, strict=True)) for s in spans],
    }
    for text, spans in PAIRS
]


def pairs_of(data):
    return [(e.text, [(x.start, x.end, x.label) for x in e.entities]) for e in nertagger.read(data)]


def weights(folder):
    arrays = load_file(next(Path(folder).rglob("model.safetensors")))
    return {name: array.tobytes() for name, array in arrays.items()}


@pytest.fixture(scope="module")
def tagger(english):
    return nertagger.load(english)


@pytest.mark.parametrize(
    "data",
    [
        PAIRS,
        RECORDS,
        [Example(*pair) for pair in PAIRS],
        [Example(record["text"], record["entities"]) for record in RECORDS],
        [(text, {"entities": spans}) for text, spans in PAIRS],
        [(text, [Entity(*s, text[s[0] : s[1]], 0.5) for s in spans]) for text, spans in PAIRS],
        [(text, [(np.int64(a), np.int32(b), np.str_(t)) for a, b, t in s]) for text, s in PAIRS],
        [Example(*PAIRS[0]), RECORDS[1]],
    ],
)
def test_every_shape_in_memory_gives_the_same_corpus(data):
    assert pairs_of(data) == pairs_of(iter(data)) == PAIRS


def test_tables_give_it_too():
    pandas, pyarrow = pytest.importorskip("pandas"), pytest.importorskip("pyarrow")
    table = pyarrow.Table.from_pylist(RECORDS)
    assert pairs_of(pandas.DataFrame(RECORDS)) == pairs_of(table) == PAIRS
    assert pairs_of(table.to_pandas()) == PAIRS  # Its cells are arrays.
    named = pandas.DataFrame(PAIRS, columns=["body", "marks"])
    assert len(nertagger.read(named, columns={"text": "body", "spans": "marks"})[0].entities) == 2


def test_a_dataset_s_numbered_tags_get_the_names_in_its_features():
    class Dataset(list):
        pass

    data = Dataset([{"tokens": ["Ada", "Lind", "left"], "ner_tags": [1, 2, 0]}])
    data.features = {
        "ner_tags": SimpleNamespace(feature=SimpleNamespace(names=["O", "B-P", "I-P"]))
    }
    assert pairs_of(data) == [("Ada Lind left", [(0, 8, "P")])]


def test_tokens_and_tags_make_an_example():
    example = Example.from_tokens(["New", "York", "is", "big"], ["B-LOC", "E-LOC", "O", "?"])
    assert (example.entities[0].text, example.unknown) == ("New York", (3,))
    with pytest.raises(UserError, match="2 tokens, but 1 tags"):
        Example.from_tokens(["a", "b"], ["O"])


@pytest.mark.parametrize("span", [(0, 9, "A"), (2, 1, "A"), (0, 1, 7), (0.5, 1, "A"), "Ada", {}])
def test_a_span_that_is_not_in_its_text_is_refused(span):
    with pytest.raises(UserError, match="span"):
        Example("Ada", [span])


def test_examples_with_one_key_are_one_document():
    corpus = nertagger.read([Example("a", document=key) for key in ("x", None, "x", 0, None, 0)])
    assert [example.document for example in corpus] == [1, 2, 1, 3, 4, 3]


@pytest.mark.parametrize("shape", ["pairs", "tokens"])
def test_fit_and_train_give_the_same_weights_and_fit_leaves_no_file(shape):
    corpus = nertagger.read(TRAIN)[:60]
    if shape == "pairs":
        data = pairs_of(corpus)
        file = write(
            "data", "".join(json.dumps({"text": t, "entities": s}) + "\n" for t, s in data)
        )
    else:
        data, file = corpus, Path("data")
        corpus.write(file)
    fitted = nertagger.fit(data, seed=3, **QUICK)
    assert list(Path().iterdir()) == [file]
    fitted.save("saved")
    keys = QUICK["overrides"] | {"data.train": file, "seed": 3, "training.epochs": 2}
    nertagger.train(DEFAULT, keys | {"output": "run"})
    assert weights("saved") == weights("run/best")
    assert nertagger.load("saved").evaluate(TEST).f1 == fitted.evaluate(TEST).f1
    assert not fitted.suggest([example.text for example in corpus])  # It remembers them.


def test_fit_takes_the_options_that_its_messages_advise():
    rows = [{"body": text, "my_marks": spans} for text, spans in PAIRS]
    columns = {"text": "body", "spans": "my_marks"}
    tagger = nertagger.fit(rows, rows, columns=columns, overrides={"model.kind": "hmm"})
    assert tagger.labels == ("LOC", "PER")


def test_a_pair_s_offsets_count_code_points_even_where_no_word_tells():
    (example,) = nertagger.read([("😀我在北京工作", [(3, 5, "LOC")])])
    assert example.entities[0].text == "北京"


def test_fit_keeps_a_run_where_it_is_asked_to_and_replaces_none_unasked():
    data = nertagger.read(TRAIN)[:20]
    nertagger.fit(data, data, output="run", **QUICK)
    assert Path("run/scores.json").exists()
    with pytest.raises(UserError, match="with overwrite=True"):
        nertagger.fit(data, output="run", **QUICK)


def test_fit_plans_a_teacher_and_a_student_from_texts_in_memory(bert, monkeypatch, caplog):
    monkeypatch.setattr(planning, "_SECONDS", 0)
    keys = {"distillation.encoder": bert, "distillation.teacher_epochs": 1, "model.vector_dim": 8}
    texts = [example.text for example in nertagger.read(TEST)[:30]]
    data = nertagger.read(TRAIN)[:20]
    keys |= {"distillation.copies": 0, "threads": 1, "cache": "cache"}
    nertagger.fit(data, best=True, text=texts, minutes=1, epochs=1, output="run", overrides=keys)
    assert Path("run/teacher/model.json").exists() and "teacher will label" in caplog.text
    with pytest.raises(UserError, match="Add best=True"):
        nertagger.fit(data, text=texts)


def test_fit_shows_its_progress_with_no_logging_set_up():
    data = [("Ada left.", [(0, 3, "P")]), ("Bo sang.", [(0, 2, "P")])]
    program = f"import nertagger; nertagger.fit({data}, epochs=1)"
    assert "epoch  1/1" in python("-c", program, check=True).stderr


def test_messages_name_keywords_in_python_and_flags_in_a_shell(cli, caplog):
    latin = write("latin", "Åse B-PER\n".encode("latin-1"))
    with pytest.raises(UserError, match="with encoding=,") as refusal:
        nertagger.read(latin)
    assert "--" not in str(refusal.value)
    with caplog.at_level(logging.WARNING):
        nertagger.read([("Oslo Bank", [(0, 9, "ORG"), (0, 4, "LOC")])])
    assert "data, record 1" in caplog.text and "give nested=True" in caplog.text
    assert "with --encoding," in cli("convert", latin, "-", status=2).err
    assert (
        with_keywords("'a --nested b': give --ends inclusive")
        == "'a --nested b': give ends='inclusive'"
    )


def test_a_wrong_call_says_what_to_call():
    with pytest.raises(TypeError, match=r"nertagger\.fit"):
        nertagger.train(PAIRS)
    with pytest.raises(TypeError, match="'train'"):
        nertagger.read({"train": PAIRS})
    with pytest.raises(TypeError, match="second argument is dev"):
        nertagger.fit(*zip(*PAIRS, strict=True))
    with pytest.raises(TypeError, match="overrides"):
        nertagger.fit(PAIRS, lr=0.1)
    with pytest.raises(UserError, match="in a list"):
        nertagger.read([("Ada left.", (0, 3, "PER"))])
    with pytest.raises(UserError, match="count from 1"):
        nertagger.read([("Mia flew to Lyon.", [(1, 4, "PER"), (13, 17, "LOC")])] * 3)
    with pytest.raises(TypeError, match="encoding"):
        nertagger.read(PAIRS, encodng="gbk")


def test_one_text_a_stream_and_arrays_agree_with_predict(tagger):
    texts = ["Ada left Oslo.", "", "Then Bo Lind joined Norvik."]
    expected = tagger.predict(texts)
    assert [tagger(text).entities for text in texts] == expected != [[], [], []]
    endless = (texts[n % 3] for n in count())
    assert [document.entities for document in islice(tagger.pipe(endless), 3)] == expected
    text_ids, starts, ends, label_ids, _ = tagger.predict_arrays(texts)
    labels = np.array(tagger.labels)[label_ids]
    assert list(zip(text_ids, starts, ends, labels, strict=True)) == [
        (n, e.start, e.end, e.label) for n, entities in enumerate(expected) for e in entities
    ]
    assert tagger.predict_arrays([]).starts.shape == (0,)


def test_entities_go_into_json_pandas_and_parquet_and_cannot_be_changed():
    pandas = pytest.importorskip("pandas")
    pytest.importorskip("pyarrow")
    entity = Entity(0, 3, "PER", "Ada", 0.5)
    fields = {"start": 0, "end": 3, "label": "PER", "text": "Ada", "confidence": 0.5}
    assert (
        json.loads(json.dumps(entity)) == entity.to_dict() == dataclasses.asdict(entity) == fields
    )
    assert pandas.DataFrame([entity]).to_dict("records") == [fields]
    pandas.DataFrame({"entities": [[entity], []]}).to_parquet("found.parquet")
    assert list(pandas.read_parquet("found.parquet")["entities"][0]) == [fields]
    assert {pickle.loads(pickle.dumps(entity))} == {Entity(0, 3, "PER", "Ada", 0.6)}
    with pytest.raises(TypeError):
        entity["start"] = 1
    with pytest.raises(AttributeError):
        entity.start = 1


def test_evaluate_score_and_the_command_agree(tagger, english, cli):
    corpus = nertagger.read(TEST)
    scores = tagger.evaluate(corpus)
    assert scores.to_dict() == json.loads(cli("evaluate", english, TEST, "--json").out)
    again = nertagger.score(corpus, tagger.predict([example.tokens for example in corpus]))
    assert (again.f1, again.errors) == (scores.f1, scores.errors)


def test_scores_list_their_mistakes():
    scores = nertagger.score(PAIRS, [(PAIRS[0][0], [(2, 5, "PER"), (11, 15, "ORG")]), PAIRS[1]])
    assert (scores.f1, scores.types["PER"]["f1"], scores.errors["wrong_type"]) == (0.5, 1, 1)
    (mistake,) = scores.mistakes
    assert (mistake["gold"], mistake["predicted"]) == ("[Oslo|LOC]", "[Oslo|ORG]")


def test_a_model_does_not_differ_from_itself(tagger, english):
    result = nertagger.compare(tagger, english, nertagger.read(TEST))
    assert (result.difference, result.p_value) == (0, 1)


def test_cross_validation_needs_no_file():
    result = nertagger.cross_validate(
        nertagger.read(TRAIN)[:80], folds=2, overrides={"model.kind": "hmm"}
    )
    assert result.f1 == pytest.approx(np.mean([fold["f1"] for fold in result.folds])) and result.f1
    assert not list(Path().iterdir())


def test_suggestions_are_a_corpus_that_keeps_the_model_s_confidences(tagger):
    chosen = tagger.suggest(iter(["Zork Quux met Ada in Oslo.", "It is."]), 1)
    assert chosen[0].entities == tagger(chosen[0].text).entities
    chosen.write("next.json", "label-studio")
    assert json.loads(Path("next.json").read_text())[0]["predictions"][0]["score"] < 1


def test_a_corpus_never_replaces_the_file_that_it_came_from():
    corpus = nertagger.read(write("a.conll", "Ada B-PER\n"))
    with pytest.raises(UserError, match="part of the input"):
        corpus[:1].write("a.conll", overwrite=True)


def test_a_notebook_shows_results_briefly_and_a_user_s_text_as_text(tagger, browser):
    hostile = "<img src=x onerror=alert(1)> Ada left Oslo."
    data = [Example(hostile, [(29, 32, "<i>")])]
    results = [tagger(hostile), nertagger.read(data), tagger.evaluate(data), nertagger.check(data)]
    assert all(len(repr(result)) < 200 for result in [*results, tagger, tagger.report(data)])
    page = browser.new_page()
    page.set_content("".join(r._repr_html_() for r in [*results, tagger.report(data, "r.html")]))
    assert (
        not page.locator("img, i").count() and "Ada <i>" in page.locator("mark").all_inner_texts()
    )
    page.frame_locator("iframe").get_by_text("onerror").first.wait_for()
    assert Path("r.html").exists()
    page.close()
