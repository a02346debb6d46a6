"""No command removes or replaces what nertagger did not write."""

import bz2
import gzip
import io
import json
import lzma
import os
import shutil
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random
from unittest.mock import Mock

import pytest

from nertagger import UserError
from nertagger.io.outputs import Output
from nertagger.training.history import TensorBoardLogger
from nertagger.training.trainer import Trainer
from tests.support import DEFAULT, ROOT, SAMPLE, as_arguments, settings, train_tiny, write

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
def test_a_model_s_files_are_spared(cli, english, name):
    shutil.copytree(english, "run")
    command = ["init", DEV, "-o"] if name == "config.yaml" else ["convert", DEV]
    assert "part of a saved model" in cli(*command, f"run/{name}", "--overwrite", status=2).err
    assert Path("run", name).read_bytes() == (english / name).read_bytes()


@posix
@pytest.mark.parametrize(("command", "opening"), [("convert", "Ada\t"), ("report", "<!doctype")])
def test_links_modes_and_pipes_stay_what_they_are(cli, english, command, opening):
    data = write("data", FEW)
    arguments = ["convert", data] if command == "convert" else ["report", english, data, "-o"]
    write("private", "old").chmod(0o600)
    suffix = ".html" if command == "report" else ".conll"
    Path(f"link{suffix}").symlink_to("private")
    cli(*arguments, f"link{suffix}", "--overwrite")
    written = Path("private").read_text()
    assert written.lower().startswith(opening.lower())
    assert Path(f"link{suffix}").is_symlink()
    assert stat.S_IMODE(Path("private").stat().st_mode) == 0o600

    os.mkfifo("pipe")
    with ThreadPoolExecutor(1) as reader:
        received = reader.submit(Path("pipe").read_text)
        cli(*arguments, "pipe")
    assert received.result() == written and Path("pipe").is_fifo()
    assert cli(*arguments, "-").out == written and not Path("-").exists()


def test_two_writers_of_one_file_do_not_share_their_unfinished_copy():
    with Output(Path("out"), overwrite=True).open() as first:
        first.write(b"first")
        Output(Path("out")).write(["second"])
    assert [path.read_text() for path in Path().iterdir()] == ["first"]


def test_a_file_that_is_saved_while_a_command_runs_is_not_replaced():
    with pytest.raises(UserError, match="already exists"), Output(Path("out")).open():
        write("out", "mine")
    assert [path.read_text() for path in Path().iterdir()] == ["mine"]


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


def run_in_shell(command, *arguments):
    """`$0` is the command line's own name."""
    command = command.replace("$0", '"$0" -m nertagger')
    return subprocess.run(["sh", "-c", command, sys.executable, *arguments], capture_output=True)


@posix
def test_an_open_descriptor_is_appended_to_unless_it_is_the_input():
    write("data", FEW)
    log = write("log", "kept\n")
    commands = "$0 convert data /dev/fd/1 >> log && $0 convert data /dev/fd/3 3>> log"
    assert b"part of the input" in run_in_shell(f"{commands} && $0 convert data - >> data").stderr
    assert log.read_text() == "kept\n" + 2 * FEW.replace(" ", "\t")
    assert Path("data").read_text() == FEW


@posix
def test_sigterm_leaves_no_copy_of_a_piped_input(english):
    Path("temporary").mkdir()
    command = [sys.executable, "-m", "nertagger", "redact", english, "--columns", "text=text"]
    variables = os.environ | {"TMPDIR": str(Path("temporary").absolute())}
    with subprocess.Popen([*command, "-o", "o.csv"], stdin=subprocess.PIPE, env=variables) as child:
        child.stdin.write(b'{"text": "Ada left Oslo."}\n' * 20_000)  # More than a pipe holds.
        child.stdin.flush()
        assert any(path.is_file() for path in Path("temporary").rglob("*"))
        child.terminate()
        assert child.wait(60) == 143
    assert list(Path().rglob("*")) == [Path("temporary")]


@pytest.mark.parametrize("packing", [gzip, bz2, lzma], ids=["gz", "bz2", "xz"])
def test_a_name_that_says_compressed_is_compressed(cli, english, packing, request):
    suffix, text = request.node.callspec.id, write("text", "Ada left Oslo.\n")
    cli("convert", DEV, "plain.jsonl")
    cli("convert", DEV, f"dev.JSONL.{suffix}")
    assert packing.decompress(Path(f"dev.JSONL.{suffix}").read_bytes()) == (
        Path("plain.jsonl").read_bytes()
    )
    cli("predict", english, text, "-o", f"x.{suffix}")
    written = packing.decompress(Path(f"x.{suffix}").read_bytes())
    assert written.decode() == cli("predict", english, text).out


@pytest.mark.parametrize(
    "command",
    [
        "convert data out.parquet",
        "convert data out.zip",
        "convert data out.csv.gz",
        "convert data out.jsonl --to label-studio",
        "init data -o out.json",
        "predict MODEL data -o out.json",
        "predict MODEL data --tokenized -o out.jsonl",
        "redact MODEL data -o out.pdf",
        "redact MODEL data -o out.csv",
        "suggest MODEL data -o out.xlsx",
    ],
)
def test_a_name_that_promises_another_format_is_refused(cli, english, command):
    write("data", FEW)
    arguments = [english if part == "MODEL" else part for part in command.split()]
    assert "End its name in" in cli(*arguments, status=2).err
    assert list(Path().iterdir()) == [Path("data")]


@pytest.mark.skipif(not Path("/proc/self/mem").exists(), reason="needs a file that fails to read")
def test_a_failed_read_names_the_input_and_leaves_no_folder(cli, english):
    result = cli("predict", english, "/proc/self/mem", "-o", "new/o.jsonl", status=2)
    assert "/proc/self/mem: cannot be read" in result.err and not list(Path().iterdir())


def test_a_report_replaces_its_own_page_and_an_empty_file_needs_no_flag(cli, english):
    write("report.html", "")
    for data in (DEV, write("data", FEW)):
        cli("report", english, data)
    assert "Bo" in Path("report.html").read_text()


def test_a_new_export_takes_the_place_of_another_kind_and_spares_other_files(cli, english):
    shutil.copytree(ROOT / "tests/fixtures/version-2/onnx", "out")
    write("out/README.md", "mine")
    cli("export", english, "out", "--overwrite")
    assert sorted(os.listdir("out")) == ["README.md", "model.json", "model.safetensors"]  # noqa: PTH208


@posix
@pytest.mark.parametrize(
    "command",
    [
        "predict MODEL table.csv --columns text=body",
        "predict MODEL data --tokenized",
        "redact MODEL table.csv --columns text=body",
        "redact MODEL data --types EMAIL",
        "convert data -",
    ],
)
def test_escape_codes_reach_a_terminal_as_text(cli, english, monkeypatch, command):
    write("table.csv", "id,body\n\x1b[2J,Ada left.\n")
    write("data", FEW.replace("left", "\x1b[2J"))
    arguments = [english if part == "MODEL" else part for part in command.split()]
    screen = io.BytesIO()
    screen.isatty = lambda: True
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(screen))
    cli(*arguments)
    assert b"\\x1b[2J" in screen.getvalue() and b"\x1b" not in screen.getvalue()


def test_a_run_that_overwrites_another_can_be_stopped_and_resumed(english, monkeypatch):
    shutil.copytree(english, "run")
    old = {path: state(path) for path in Path("run").rglob("*") if path.is_file()}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(TensorBoardLogger, "add", Mock(side_effect=KeyboardInterrupt))
        train_tiny("run", {"seed": 5}, overwrite=True)
    assert {path: state(path) for path in old} == old
    train_tiny("run", {"seed": 5}, resume=True)
    train_tiny("straight", {"seed": 5})
    for name in ("best/model.safetensors", "best/model.json", "scores.json"):
        assert Path("run", name).read_bytes() == Path("straight", name).read_bytes()
    assert "seed: 5" in Path("run/config.yaml").read_text()
    assert [path.name for path in Path("run/last").iterdir()] == ["checkpoint.safetensors"]


def test_a_hash_in_a_path_is_no_comment_of_the_user_s(caplog):
    data = {"data.train": write("batch #2/train.conll", FEW), "model.kind": "neural"}
    train_tiny("run", data)
    train_tiny("run", data | {"seed": 5}, overwrite=True)
    assert "seed: 5" in Path("run/config.yaml").read_text() and "edited" not in caplog.text


def test_an_overwrite_that_is_stopped_in_its_first_epoch_does_not_advise_resuming_the_old_run(
    cli, english, monkeypatch
):
    shutil.copytree(english, "run")
    monkeypatch.setattr(Trainer, "train_epoch", Mock(side_effect=KeyboardInterrupt))
    message = cli("train", DEFAULT, *as_arguments(settings("run")), "--overwrite", status=130).err
    assert "the same command again" in message and not Path("run/last/next").exists()
