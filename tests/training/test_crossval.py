import json
import re
from itertools import product
from pathlib import Path
from random import Random
from statistics import mean, stdev

import pytest

from nertagger.config.loading import load_config
from nertagger.corpus.example import Example, Location
from nertagger.corpus.writing import column_lines
from nertagger.text.spans import Span
from nertagger.training import crossval
from tests.support import DEFAULT, SAMPLE, as_arguments, settings, write

TRAIN = SAMPLE / "en" / "train.conll"


def arguments(train, **more):
    return DEFAULT, *as_arguments(settings("unused", {"data.train": train} | more))


def test_every_entity_is_scored_once_and_planted_mistakes_are_found(cli):
    names, towns = ("Ada", "Bo", "Cy", "Di", "Ed"), ("Oslo", "Rome", "Lima", "Baku", "Kyiv")
    rows = list(product(names, ("left", "saw", "likes"), towns, ("today", "again", "too")))
    Random(0).shuffle(rows)
    person, town, planted = Span(0, 1, "PER"), Span(2, 3, "LOC"), range(5, len(rows), 45)
    sentences = [
        Example.unchecked(row, (town,) if n in planted else (person, town), Location("", 0))
        for n, row in enumerate(rows)
    ]
    train = write("train.conll", "".join(column_lines(sentences)))
    flags = "--folds", "3", "--json", "--report", "page.html"
    own = arguments(train, **{"training.epochs": 4, "data.dev": "null"})
    result = json.loads(cli("crossval", *own, *flags).out)
    f1 = [fold["f1"] for fold in result["folds"]]
    assert len(f1) == 3 and (result["f1"], result["f1_std"]) == (mean(f1), stdev(f1))
    assert sum(fold["support"] for fold in result["folds"]) == sum(len(s.spans) for s in sentences)
    assert {m["place"] for m in result["mistakes"][:5]} == {f"line {5 * n + 1}" for n in planted}
    assert "Cross-validation of" in Path("page.html").read_text("utf-8")
    assert not Path("unused").exists()


def test_the_curve_rises_with_the_data(cli):
    out = cli("crossval", *arguments(TRAIN), "--folds", "2", "--curve").out
    rows = [line.split() for line in out.splitlines() if "±" in line][1:]
    sizes, f1 = ([float(row[column]) for row in rows] for column in (0, 1))
    assert sizes == pytest.approx([sizes[2] / 4, sizes[2] / 2, sizes[2]], rel=0.2) and f1[0] < f1[2]


@pytest.mark.parametrize("documents", [1, 7])
def test_no_fold_learns_from_its_own_documents_or_sentences(monkeypatch, documents):
    def record(book):
        text = " ".join(["Ada left.", *(f"Ada read page {n} of book {book}." for n in range(9))])
        return {"text": text, "label": [[*m.span(), "PER"] for m in re.finditer("Ada", text)]}

    rows = map(record, range(documents))
    train = write("train.jsonl", "\n".join(map(json.dumps, rows)))
    config = load_config(DEFAULT, settings("unused", {"data.train": train, "training.epochs": 1}))
    given, run = [], crossval.run
    monkeypatch.setattr(crossval, "run", lambda *a, **k: given.append(k["splits"]) or run(*a, **k))
    assert len(list(crossval.train_folds(config, 3))) == 3
    for splits in given:
        held = "".join(example.content for example in splits.test).replace(" ", "")
        assert not any("".join(sentence.tokens) in held for sentence in splits.train)
        books = [{example.document for example in side} for side in (splits.train, splits.test)]
        assert books[0].isdisjoint(books[1]) == (documents > 1)
    assert sum(len(e.spans) for splits in given for e in splits.test) == 10 * documents


def test_too_little_data_is_refused(cli):
    train = write("train.conll", "Ada B-PER\n\nOslo B-LOC\n")
    assert "too small for 5 folds" in cli("crossval", *arguments(train), status=2).err


def test_a_start_that_has_learned_from_train_gets_a_warning(cli, english):
    own = arguments(TRAIN, **{"training.start_from": english, "training.epochs": 1})
    assert "flatters the folds" in cli("crossval", *own, "--folds", "2").err
