"""Every command that writes, against each way of losing a user's bytes."""

import os
import shutil
import signal
import tempfile
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import pytest
import typer

from nertagger.cli import app
from tests.support import SAMPLE, serving, write

resource = pytest.importorskip("resource", reason="needs links, signals and limits")

MODEL = ["model/best/model.json", "model/best/model.safetensors"]
RULES = ["rules.yaml", "towns.txt"]
PAIR = ["pair/words.txt", "pair/labels.txt"]
BRAT = ["brat/a.txt", "brat/a.ann"]


class Case(NamedTuple):
    command: str
    """With `{}` in place of the output."""
    output: str
    inputs: list[str]
    """`-` is standard input, which is text.txt."""


CASES = [
    Case("convert pair {}", "out.conll", PAIR),
    Case("convert brat {}", "out.jsonl.gz", BRAT),
    Case("convert fold {} --to doccano", "out.jsonl", ["fold/a.conll"]),
    Case("init pair fold -o {}", "out.yaml", [*PAIR, "fold/a.conll"]),
    Case("download tiny --mirror MIRROR --to {}", "out", []),
    Case("train ner.yaml output={} training.start_from=model", "out", ["model", "model/best"]),
    Case("export model {} --rules rules.yaml", "out", ["model", "model/best"]),
    Case("export bundle {}", "out", ["bundle"]),
    Case("report model fold --train brat -o {}", "out.html", [*MODEL, *BRAT, "fold/a.conll"]),
    Case("crossval ner.yaml --folds 2 --report {}", "out.html", ["ner.yaml", "fold/a.conll"]),
    Case(
        "prelabel text.txt brat --rules rules.yaml -o {}", "out.jsonl", [*RULES, *BRAT, "text.txt"]
    ),
    Case("suggest model text.txt --train brat -o {}", "out.jsonl", [*MODEL, *BRAT, "text.txt"]),
    Case("predict model --rules rules.yaml -o {}", "out.jsonl", [*MODEL, *RULES, "-"]),
    Case("predict model fold --tokenized -o {}", "out.conll", ["fold/a.conll"]),
    Case("predict model table.csv --columns text=body -o {}", "out.csv", ["table.csv"]),
    Case("predict model text.txt --to label-studio -o {}", "out.json", ["text.txt"]),
    Case("redact model --rules rules.yaml -o {}", "out.txt", [*MODEL, *RULES, "-"]),
    Case("redact model table.csv --columns text=body -o {}", "out.csv", ["table.csv"]),
    Case("redact model text.txt --audit {}", "out.jsonl", [*MODEL, "text.txt"]),
    Case("predict model brat -o {}", "out.jsonl", BRAT),
    Case("predict model brat --mentions -o {}", "out.csv", BRAT),
    Case("restore key.jsonl text.txt -o {}", "out.txt", ["key.jsonl", "text.txt"]),
]
WRITE_NOTHING = [
    "check fold",
    "evaluate model fold",
    "compare model bundle fold",
    "score fold/a.conll fold/a.conll",
]
every_case = pytest.mark.parametrize("case", CASES, ids=[case.command for case in CASES])


@pytest.fixture
def run(cli, english, mirror, monkeypatch):
    """Run a command among the user's files, with a temporary folder that the test can see."""
    shutil.copytree(english, "model")
    shutil.copytree(english / "best", "bundle")
    sentences = (SAMPLE / "en/dev.conll").read_text().split("\n\n")
    write("fold/a.conll", "\n\n".join(sentences[:12]) + "\n")
    write("pair/words.txt", "Ada left Oslo\nBo sang\n" * 9)
    write("pair/labels.txt", "B-PER O B-LOC\nB-PER O\n" * 9)
    write("brat/a.txt", "Ada left Oslo.\n")
    write("brat/a.ann", "T1\tPER 0 3\tAda\n")
    write("text.txt", "Bo flew from Bergen to Lima, and then went home by sea.\n" * 9)
    write("table.csv", "id,body\n" + "1,Ada left Oslo.\n" * 9)
    write("key.jsonl", '{"placeholder": "[PER_1]", "text": "Ada"}\n')
    write("towns.txt", "Bergen\n")
    write("rules.yaml", "always:\n  LOC: towns.txt\n")
    write("ner.yaml", "data: {train: fold/a.conll}\ntraining: {epochs: 1}\nthreads: 1\n")
    Path("temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(Path("temporary").absolute()))

    def run(command, output="", *flags, status=0):
        arguments = command.format(output).replace("MIRROR", mirror).split()
        saved = os.dup(0)
        try:
            with Path("text.txt").open("rb") as piped:
                os.dup2(piped.fileno(), 0)
            return cli(*arguments, *flags, status=status)
        finally:
            os.dup2(saved, 0)
            os.close(saved)

    return run


def snapshot():
    """Every file and folder, but for the empty folder that torch makes for its compiler."""
    paths = (path for path in Path().rglob("*") if not path.name.startswith("torchinductor"))
    return {path: path.is_file() and path.read_bytes() for path in paths}


def make_existing(case):
    """Put something of the user's where the output goes, and return one file of it."""
    name = case.command.split()[0]
    if name == "download":
        return write(f"{case.output}/tiny/train.conll", "mine")
    if name == "train":
        return shutil.copytree("model", Path(case.output)) / "best/model.safetensors"
    if name == "export":
        shutil.copytree(Path(__file__).parent.parent / "fixtures/version-1/bundle", case.output)
        return Path(case.output, "model.safetensors")
    return write(case.output, "mine")


@contextmanager
def full_disk(_):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (32, before[1]))
    try:
        yield 2
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@contextmanager
def terminated(monkeypatch):
    """The signal comes when the first file is all but finished."""
    monkeypatch.setattr(os, "fsync", lambda _: signal.raise_signal(signal.SIGTERM))
    yield 128 + signal.SIGTERM


def test_no_command_escapes_these_tests():
    commands = typer.main.get_command(app).commands
    writers = {case.command.split()[0] for case in CASES}
    others = {command.split()[0] for command in WRITE_NOTHING} | {"serve", "compile"}
    others.add("label")  # It replaces no file but its own, as tests/web/test_labelling.py shows.
    assert writers | others == commands.keys()
    assert writers == {n for n, c in commands.items() if "overwrite" in [p.name for p in c.params]}


def test_the_other_commands_write_nothing(run):
    pytest.importorskip("fastapi")
    before = snapshot()
    for command in WRITE_NOTHING:
        run(command)
    with serving("model"):
        assert snapshot() == before


@every_case
def test_an_input_is_never_the_output(run, case):
    """A link gives each input a name that suits the output."""
    for name in case.inputs:
        link = Path(case.output)
        link.symlink_to("text.txt" if name == "-" else name)
        before = snapshot()
        message = run(case.command, link, "--overwrite", status=2).err
        causes = "part of the input", "part of a saved model", "not an export", "would be lost"
        assert any(cause in message for cause in (*causes, "opened as an exported model")), name
        assert snapshot() == before
        link.unlink()


@every_case
def test_what_exists_is_replaced_only_with_overwrite(run, case):
    file = make_existing(case)
    before = snapshot()
    assert "--overwrite" in run(case.command, case.output, status=2).err
    assert snapshot() == before
    run(case.command, case.output, "--overwrite")
    after = snapshot()
    assert after[file] != before[file]
    changed = {path for path in before.keys() | after.keys() if before.get(path) != after.get(path)}
    assert {path.parts[0] for path in changed} == {case.output}


@every_case
@pytest.mark.parametrize("failure", [full_disk, terminated])
def test_a_command_that_fails_leaves_all_as_it_was(run, case, failure, monkeypatch):
    make_existing(case)
    before = snapshot()
    with failure(monkeypatch) as status:
        run(case.command, case.output, "--overwrite", status=status)
    assert snapshot() == before
