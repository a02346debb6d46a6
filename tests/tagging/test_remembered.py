import json

import pytest

import nertagger
from tests.support import CONFIGS, write


def train(data, **options):
    keys = {"data": {"train": data, "dev": data, "test": None, **options}, "output": "run"}
    nertagger.train(CONFIGS / "hmm.yaml", keys)


def found(cli, file, *flags):
    types = json.loads(cli("evaluate", "run", file, "--json", *flags).out)["types"]
    return {name: figures["f1"] for name, figures in types.items()}


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("José B-X\nsang O\n".encode("latin-1"), {"encoding": "latin-1"}),
        ("Ada 1\nsang 0\n", {"label_names": "O,B-X"}),
        ("王0 B-X\n在0 O\n家1 O\n", {"strip_positions": True}),
        ("Ada B-OUTER B-X\nsang O O\n", {"columns": {"tag": 3}}),
    ],
    ids=["encoding", "label-names", "strip-positions", "columns"],
)
def test_a_run_s_data_is_read_as_the_run_read_it(cli, content, options):
    train(write("data", content), **options)
    assert found(cli, "data") == {"X": 1}


def test_a_file_that_needs_no_option_gets_none_and_flags_win(cli):
    train(
        write("data", "José 1\nB52 0\n".encode("latin-1")), encoding="latin-1", label_names="O,B-X"
    )
    assert found(cli, write("plain", "José B-É\nB52 O\n")).keys() == {"É", "X"}
    assert "É" in found(cli, write("numbered", "José 1\nB52 0\n"), "--label-names", "O,B-É")
    assert "Y" in found(cli, "data", "--label-names", "O,B-Y")
