import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import DEFAULT, SAMPLE, as_arguments, python, settings, write

TEST = SAMPLE / "en" / "test.conll"


@pytest.mark.parametrize("arguments", [["-c", "import nertagger"], ["-m", "nertagger", "--help"]])
def test_starting_does_not_load_torch(arguments):
    result = python("-X", "importtime", *arguments)
    assert result.returncode == 0 and "nertagger" in result.stderr
    assert "torch" not in result.stderr


def test_results_go_to_standard_output_and_a_log_holds_no_progress_bar(cli):
    result = cli("train", DEFAULT, *as_arguments(settings("run")))
    assert "micro" in result.out and "epoch" not in result.out
    assert "epoch  2/2" in result.err and "\r" not in result.err


def test_a_user_s_fault_is_one_message_that_a_terminal_cannot_obey(cli):
    result = cli("score", "\x1b[2Jabsent", status=2)
    assert result.err.startswith("error: \\x1b[2Jabsent") and result.err.count("\n") == 1


def test_predict_writes_a_record_for_each_line(cli, english):
    out = cli("predict", english, write("text", "Ada left Oslo.\r\n\na\u2028b")).out
    records = [json.loads(line) for line in out.splitlines()]
    assert [record["text"] for record in records] == ["Ada left Oslo.", "", "a\u2028b"]
    expected = {"start": 0, "end": 3, "label": "PER", "text": "Ada"}
    assert records[0]["entities"][0].items() >= expected.items()
    assert cli("predict", english, write("empty", "")).out == ""


def test_predict_answers_a_line_before_the_next_arrives(english):
    command = [sys.executable, "-m", "nertagger", "predict", english]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(b"Ada left Oslo.\n")
        process.stdin.flush()
        assert json.loads(process.stdout.readline())["text"] == "Ada left Oslo."
    assert process.returncode == 0


def test_a_flag_that_would_do_nothing_is_refused(cli, english):
    assert (
        "no use for --format" in cli("predict", english, TEST, "--format", "doccano", status=2).err
    )
    assert "--scheme" in cli("convert", TEST, "out.jsonl", "--scheme", "iobes", status=2).err


def test_train_takes_a_device_as_the_other_commands_do(cli):
    assert (
        "cuda:99"
        in cli("train", DEFAULT, f"data.train={TEST}", "--device", "cuda:99", status=2).err
    )


def test_export_takes_the_format_of_its_data_under_another_name(cli, english):
    Path("data.jsonl").write_text('{"text": "🎈 Ada", "label": [[1, 5, "PER"]]}', "utf-8")
    command = "export", english, "out", "--data", "data.jsonl", "--data-format"
    assert "in half" in cli(*command, "doccano", status=2).err
    assert "F1 on" in cli(*command, "records").err
