"""No command removes or replaces what nertagger did not write."""

import json
import os
import shutil
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random

import pytest

from nertagger import UserError
from nertagger.outputs import replacing
from tests.support import DEFAULT, SAMPLE, train_tiny, write

DEV = SAMPLE / "en/dev.conll"
FEW = "Ada B-PER\nleft O\nOslo B-LOC\n\nBo B-PER\nsang O\n\n"
# The names that nertagger uses or has used, which tempt it, and some that it has no use for.
HARMLESS = [
    *(".lock", "notes.txt", "best/train.conll", "last/notes", "tensorboard/notes"),
    *("tensorboard/events.out.tfevents.1.host.2.0", ".config.yaml.partial", ".best.partial/notes"),
    *(".new.conll.partial", ".new.html.partial", ".new.partial/notes", "best/.model.json.partial"),
]
CLASHING = [
    *("config.yaml", "scores.json", "metrics.jsonl", "best", "last", ".nertagger-lock"),
    *("best/model.json", "best/model.safetensors", "last/checkpoint.safetensors", "model.json"),
]

posix = pytest.mark.skipif(os.name != "posix", reason="needs links, modes and FIFOs")


def state(path):
    mode = path.lstat().st_mode
    return mode, path.readlink() if stat.S_ISLNK(mode) else path.is_file() and path.read_bytes()


def litter(folder, random):
    """Random files and links, and what the links lead to."""
    made = []
    for name in random.sample(HARMLESS, 8) + random.sample(CLASHING, random.choice([0, 1, 1, 2])):
        path, kind = folder / name, random.choice(["file", "file", "link", "folder", "dangling"])
        if os.path.lexists(path) or any(
            os.path.lexists(p) and not p.is_dir() for p in path.parents
        ):
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        target = Path("elsewhere", str(len(made))).absolute()
        if kind != "dangling":
            file = {"file": path, "link": target, "folder": target / "inner"}[kind]
            write(file, random.choice([b"{}", b"epochs: 3\n", b"[1]\n", random.randbytes(30)]))
            file.chmod(random.choice([0o600, 0o640, 0o755]))
            made.append(file)
        if kind != "file":
            path.symlink_to(target)
            made.append(path)
    return {path: state(path) for path in made}


@posix
@pytest.mark.parametrize("seed", range(24))
def test_every_foreign_byte_and_mode_survives_every_command(seed, cli):
    data, random = write("data", FEW), Random(seed)

    def train(output):
        keys = f"data.train={data}", f"data.dev={data}", "model.kind=hmm", f"output={output}"
        return "train", DEFAULT, *keys

    cli(*train("model"))
    if seed % 2:
        shutil.copytree("model", "out")
    foreign = litter(Path("out"), random)
    commands = [
        *((*train("out"), *flags) for flags in ([], ["--resume"], ["--overwrite"])),
        *(("export", "model", out) for out in ("out", "out/new", "out/best")),
        ("convert", data, "out/new.conll"),
        ("report", "model", data, "-o", "out/new.html"),
        *(("init", data, "-o", out) for out in ("out/new.yaml", "out/notes.txt")),
    ]
    statuses = []
    for command in random.sample(commands, len(commands)):
        statuses.append(cli(*command, status=None).status)
        assert {path: state(path) for path in foreign} == foreign, command
    assert {*statuses} == {0, 2}


def test_overwriting_keeps_the_user_s_files_in_best_and_an_unrelated_lock():
    data, lock = write("run/best/train.conll", FEW), write("run/.lock", "mine")
    for _ in range(2):
        train_tiny("run", {"data.train": data}, overwrite=True)
    assert (data.read_text(), lock.read_text()) == (FEW, "mine")


def test_a_run_that_was_stopped_before_its_first_epoch_needs_no_lock_file_to_start_again(english):
    write("run/config.yaml", (english / "config.yaml").read_bytes())
    assert (train_tiny("run", resume=True) / "scores.json").exists()


def test_a_run_s_config_that_the_user_has_annotated_stays(caplog):
    config = train_tiny("run") / "config.yaml"
    write(config, edited := config.read_text() + "# Try a larger model next.\n")
    train_tiny("run", overwrite=True)
    assert config.read_text() == edited and "has been edited" in caplog.text


@pytest.mark.parametrize("flags", [{}, {"overwrite": True}, {"resume": True}])
def test_training_into_an_export_is_refused(english, flags):
    shutil.copytree(english / "best", "bundle")
    with pytest.raises(UserError, match="opened as an exported model"):
        train_tiny("bundle", **flags)


def test_a_teacher_is_not_overwritten_by_its_student(english):
    shutil.copytree(english, "run")
    with pytest.raises(UserError, match="would be lost"):
        train_tiny("run", {"distillation.teacher": "run"}, overwrite=True)


@pytest.mark.parametrize("name", ["best/model.safetensors", "config.yaml", "metrics.jsonl"])
def test_convert_spares_a_model_s_files(cli, english, name):
    shutil.copytree(english, "run")
    assert "part of a saved model" in cli("convert", DEV, f"run/{name}", status=2).err
    assert Path("run", name).read_bytes() == (english / name).read_bytes()


@posix
@pytest.mark.parametrize(("command", "opening"), [("convert", "Ada\t"), ("report", "<!doctype")])
def test_links_modes_and_pipes_stay_what_they_are(cli, english, command, opening):
    data = write("data", FEW)
    arguments = ["convert", data] if command == "convert" else ["report", english, data, "-o"]
    write("private", "old").chmod(0o600)
    Path("link.html").symlink_to("private")
    cli(*arguments, "link.html")
    written = Path("private").read_text()
    assert written.lower().startswith(opening.lower())
    assert Path("link.html").is_symlink() and stat.S_IMODE(Path("private").stat().st_mode) == 0o600

    os.mkfifo("pipe.html")
    with ThreadPoolExecutor(1) as reader:
        received = reader.submit(Path("pipe.html").read_text)
        cli(*arguments, "pipe.html")
    assert received.result() == written and Path("pipe.html").is_fifo()
    assert cli(*arguments, "-").out == written and not Path("-").exists()


def test_two_writers_of_one_file_do_not_share_their_unfinished_copy():
    with replacing(Path("out")) as first:
        first.write_text("first")
        with replacing(Path("out")) as second:
            second.write_text("second")
    assert [path.read_text() for path in Path().iterdir()] == ["first"]


def test_init_writes_a_new_file_in_utf_8_and_replaces_none(cli):
    data = write("données", FEW)
    cli("init", data, "-o", "ner.yaml")
    assert Path("ner.yaml").read_text("utf-8") == cli("init", data).out
    assert "already exists" in cli("init", DEV, "-o", "ner.yaml", status=2).err


@pytest.mark.parametrize("encoding", ["utf-8-sig", "gbk"])
def test_every_line_before_a_bad_byte_is_tagged(cli, english, encoding):
    text = write("text", ("京 and so on\n" * 3000).encode(encoding) + b"a \xff\nmore\n")
    flags = ["--encoding", "gbk"] if encoding == "gbk" else []
    result = cli("predict", english, text, *flags, status=2)
    assert len(result.out.splitlines()) == 3000 and "line 3001" in result.err


def test_a_lone_carriage_return_is_part_of_its_line(cli, english):
    out = cli("predict", english, write("text", "a\rb\r\nc\n")).out
    assert [json.loads(line)["text"] for line in out.splitlines()] == ["a\rb", "c"]


@posix
@pytest.mark.parametrize("redirection", [">&-", ">/dev/full"])
def test_a_standard_output_that_takes_nothing_is_one_message(english, redirection):
    if redirection == ">/dev/full" and not Path("/dev/full").exists():
        pytest.skip("needs /dev/full")
    command = f'"$0" -m nertagger predict "$1" {redirection}'
    done = subprocess.run(
        ["sh", "-c", command, sys.executable, english], input=b"Ada\n", capture_output=True
    )
    assert done.returncode == 2 and b"Traceback" not in done.stderr
    assert done.stderr.splitlines()[-1].startswith(b"error: [Errno")


def test_standard_input_is_read_without_a_path_to_it(cli, english, monkeypatch):
    opened, real = [], Path.open
    monkeypatch.setattr(Path, "open", lambda *a, **k: opened.append(str(a[0])) or real(*a, **k))
    saved = os.dup(0)
    try:
        for command in (("predict", english, "--tokenized"), ("score", write("gold", FEW), "-")):
            with write("piped", FEW).open("rb") as piped:
                os.dup2(piped.fileno(), 0)
            assert "PER" in cli(*command).out
    finally:
        os.dup2(saved, 0)
        os.close(saved)
    assert "/dev/stdin" not in opened
