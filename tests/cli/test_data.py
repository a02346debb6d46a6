import json
from pathlib import Path

import pytest

from nertagger.config.loading import load_config
from tests.corpus.files import write_records
from tests.support import SAMPLE, TINY, as_arguments, write

TRAIN = "Mia B-PER\nleft O\nLyon B-LOC\n\nLyon B-ORG\nwon O\n\nMia B-PER\nHolm I-PER\n"
DEV = "Lyon B-ORG\nwon O\n\nBo I-per\nleft O\n"


def test_check_counts_each_split(cli):
    report = json.loads(cli("check", write("train", TRAIN), write("dev", DEV), "--json").out)
    train, dev = report["files"]
    assert train == {
        "nested": 0,
        "nested_share": 0,
        "file": "train",
        "format": "columns separated by spaces (token 1, tag 2), BIO tags",
        "sentences": 3,
        "tokens": 7,
        "entities": 4,
        "types": {"LOC": 1, "ORG": 1, "PER": 2},
        "median_length": 2,
        "longest": 3,
    }
    assert (dev["unseen_words"], dev["unseen_entities"]) == (1 / 4, 1 / 2)


def test_check_gives_each_fault_its_file_and_line(cli):
    paths = write("train", TRAIN), write("dev", DEV), write("test", "Rain O\nfell O\n")
    report = json.loads(cli("check", *paths, "--json").out)
    places = {f["kind"]: (f["cases"][0]["file"], f["cases"][0]["line"]) for f in report["findings"]}
    assert places == {
        "ill-formed": ("dev", 4),
        "lookalike-types": ("dev", 4),
        "type-missing-from-train": ("dev", 4),
        "shared-sentence": ("dev", 1),
        "no-entity": ("test", 1),
        "rare-type": ("train", 1),
        "conflicting-labels": ("train", 5),
    }
    assert report["findings"][0]["severity"] == "serious"


def test_check_lists_every_case_on_request(cli):
    path = write_records("data", *[{"text": "Mia left", "label": [[0, 4, "PER"]]}] * 9)
    assert "line 9" not in cli("check", path).out
    assert "data, line 9: 'Mia '" in cli("check", path, "--all").out


def test_check_prints_nothing_that_a_terminal_would_obey(cli):
    out = cli("check", write("\x1b[2J", "\x1b[1m B-[red]\x1b[2J\nleft O\n")).out
    assert "\x1b" not in out and "[red]\\x1b[2J" in out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--columns", "2"], "token=1,tag=2"),
        (["--columns", "tag=9"], "from 1 to 2"),
        (["--columns", "label=2"], "token, tag, sentence"),
        (["--format", "xml"], "--format cannot be 'xml'"),
        (["--encoding", "klingon"], "unknown encoding"),
    ],
)
def test_a_wrong_option_is_named(cli, flags, message):
    assert message in cli("check", write("train", TRAIN), *flags, status=2).err


def test_convert_writes_records_and_columns(cli):
    cli("convert", write("a", "Mia B-PER\nHolm I-PER\nleft O\n"), "b.jsonl")
    assert json.loads(Path("b.jsonl").read_text()) == {
        "text": "Mia Holm left",
        "entities": [{"start": 0, "end": 8, "label": "PER", "text": "Mia Holm"}],
        "tokens": ["Mia", "Holm", "left"],
    }
    cli("convert", "b.jsonl", "c", "--scheme", "BILOU")
    assert Path("c").read_text() == "Mia\tB-PER\nHolm\tL-PER\nleft\tO\n\n"


@pytest.mark.parametrize(
    "name", ["a.conll", "my data: #1 [x].txt", "null", "1e3", "~x", "数据😀", 'a"\\\n\x85{b}']
)
def test_init_writes_a_config_for_any_path(cli, name):
    config = load_config(write("ner.yaml", cli("init", write(name, TRAIN)).out))
    assert config.data.train[0].samefile(name) and config.data.dev is None


def test_init_keeps_the_options_and_finds_what_the_data_needs(cli):
    path = write("a", "王0 1\n芳1 2\n来0 0\n".encode("gbk"))
    flags = "--encoding", "gbk", "--label-names", "O,B-PER,I-PER", "--columns", "token=1,tag=2"
    config = load_config(write("ner.yaml", cli("init", path, path, path, *flags).out))
    data = config.data
    assert (data.dev, data.test, data.encoding) == ([path], [path], "gbk")
    assert (data.label_names, data.columns) == (["O", "B-PER", "I-PER"], {"token": "1", "tag": "2"})
    assert data.strip_positions and config.model.unit == "character"


def test_init_train_and_predict_need_no_other_step(cli):
    records = ({"text": f"Mia left at {n}.", "label": [[0, 4, "PER"]]} for n in range(20))
    config = write("ner.yaml", cli("init", write_records("export.jsonl", *records)).out)
    cli("train", config, "training.epochs=1", "device=cpu", "threads=1", *as_arguments(TINY))
    assert json.loads(cli("predict", "runs/ner", write("text", "Mia left.")).out)["text"]


def test_train_refuses_data_without_an_entity(cli):
    config = write("ner.yaml", cli("init", write("a", "Rain O\nfell O\n")).out)
    assert "holds no entity" in cli("train", config, status=2).err


def test_tagged_tokens_score_as_evaluate_scores_them(cli, english):
    gold = SAMPLE / "en" / "test.conll"
    tagged = write("tagged", cli("predict", english, gold, "--tokenized").out)
    scores = json.loads(cli("score", gold, tagged, "--json").out)
    assert scores["f1"] > 0
    assert scores.items() <= json.loads(cli("evaluate", english, gold, "--json").out).items()
