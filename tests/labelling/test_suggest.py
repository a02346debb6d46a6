import gzip
import json
import shutil
from math import log
from pathlib import Path

import pytest

import nertagger
from nertagger.corpus.example import Example
from nertagger.evaluation.run_record import DataFingerprints
from nertagger.labelling.suggest import suggest
from nertagger.tagging.chunks import Texts
from nertagger.text.spacing import join_tokens
from tests.support import SAMPLE, read, train_tiny, write

EASY, HARD = "Ada left Oslo.", "Qux Vorn Zed met Blip of Krang"


@pytest.fixture(scope="module")
def engine(english):
    return nertagger.load(english, "cpu", precision="float32").engine


def chosen(engine, texts, number):
    return [
        task.text
        for task in suggest(engine, [list(map(Example, texts))], number, DataFingerprints())
    ]


def sentences(split, language="en"):
    return [join_tokens(e.tokens) for e in read(SAMPLE / language / f"{split}.conll").examples]


def test_entropies_add_up_to_that_of_every_reading(engine, english):
    texts = [["Qux", "Vorn"], ["Zed"], ["of", "Krang"]]

    def work(split, emissions):
        return engine.backend.decoder.decode(emissions, split.lengths).posterior.entropies()

    [by_token] = engine.run(Texts(texts), work)
    readings = nertagger.load(english, precision="float32").n_best(texts, 100)
    expected = [-sum(p * log(p) for _, p in own) for own in readings]
    assert all(len(own) < 100 for own in readings)
    assert [sum(by_token[:2]), by_token[2], sum(by_token[3:])] == pytest.approx(expected, abs=1e-4)


def test_doubt_comes_first_and_length_is_no_merit(engine):
    long = " ".join(sentences("train")[:60]) + " " + HARD
    assert chosen(engine, [EASY, long, HARD], 1) == [HARD]


def test_copies_are_dropped_and_near_copies_wait(engine):
    other = "Mr Glorp saw Wibble"
    pool = [*(f"{HARD} {number}" for number in range(50)), HARD.lower() + " 0!", other, "", "..."]
    assert other in chosen(engine, pool, 2)
    assert len(chosen(engine, pool, 100)) == 51


def test_a_new_name_that_recurs_comes_before_one_that_does_not(engine):
    names = "Qux", "Vorn"
    for common, rare in (names, names[::-1]):
        recurring = [
            f"we met {common} {word} ."
            for word in ["at", "in", "on", "to", "by", "of", "and", "the", "a"]
        ]
        assert common in chosen(engine, [f"we met {rare} at .", *recurring], 1)[0]


def test_a_long_pool_is_narrowed_as_it_streams(engine, monkeypatch):
    names = [
        f"{a}{b}{c}" for a in "bcdfghjklmnpqrst" for b in "aeiouybcdfghj" for c in "bcdfghjklmnpq"
    ]
    pool = [f"it rained on the {name} all day , and we left ." for name in names]
    pool.insert(2500, HARD)
    from_whole_pool = chosen(engine, pool, 1)
    monkeypatch.setattr("nertagger.labelling.suggest._LEAST_WORDS", 1000)
    blocks = (list(map(Example, pool[n : n + 100])) for n in range(0, len(pool), 100))
    found = [task.text for task in suggest(engine, blocks, 3, DataFingerprints())]
    assert len(found) == 3 and found[:1] == from_whole_pool == [HARD]


def test_what_the_run_has_seen_is_left_out(cli, english):
    known = [*sentences("train"), *sentences("dev"), " ".join(sentences("train")[:2]).upper()]
    pool = write("pool.txt.gz", gzip.compress("\n".join([*known, HARD]).encode()))
    _, out, err = cli("suggest", english, pool, "-n", "5")
    assert json.loads(out)["text"] == HARD and "no more" in err
    shutil.copytree(english / "best", "export")
    assert "give --train" in cli("suggest", "export", pool).err
    out = cli("suggest", "export", pool, "-n", "999", "--train", SAMPLE / "en" / "train.conll").out
    assert not {json.loads(line)["text"] for line in out.splitlines()} & {*sentences("train")}
    assert "no text" in cli("suggest", english, write("old.txt", known[0]), status=2).err


def test_a_run_remembers_what_the_model_that_it_carries_on_has_seen(cli, english):
    files = {f"data.{name}": SAMPLE / "en" / "dev.conll" for name in ("train", "dev", "test")}
    run = train_tiny("next", files | {"training.start_from": english})
    assert "no text" in cli("suggest", run, write("old.txt", sentences("train")[0]), status=2).err


def test_records_are_chosen_with_their_fields_and_can_be_trained_on(cli, english):
    pool = write("pool.csv", f"id,Text\n1,{EASY}\n2,\n3,{HARD}\n")
    cli("suggest", english, pool, "-n", "2", "-o", "next.jsonl")
    lines = Path("next.jsonl").read_text().splitlines()
    assert [json.loads(line)["meta"] for line in lines] == [{"id": "3"}, {"id": "1"}]
    assert read("next.jsonl").examples[1].spans == ((0, 3, "PER"), (9, 13, "LOC"))


def test_characters_and_nested_models_are_ranked_too(chinese):
    known, new = sentences("train", "zh")[0], "欧阳锋赴喀什噶尔会晤鑫淼"
    assert chosen(nertagger.load(chinese).engine, [known, new], 1) == [new]
    nested = nertagger.load(
        train_tiny("nested", {"data.nested": True, "training.epochs": 8})
    ).engine
    assert chosen(nested, [EASY, HARD], 2) == [HARD, EASY]
