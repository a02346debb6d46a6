"""Tools that are slow to install or to start. The examples are those of the manual."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import nertagger
from tests.support import ROOT, ask, python, serving, write

pytestmark = pytest.mark.integration

TEXTS = ["Ada left Oslo.", None, "", "😀 Ada left Oslo."]


def run_example(heading, english):
    """Gives what the example under that heading prints."""
    page = (ROOT / "docs" / "integrations.md").read_text("utf-8")
    code = re.search(rf"## {heading}\n.*?```python\n(.*?)```", page, re.S)[1]
    shutil.copytree(english, "runs/ner")
    return python(write("example.py", code), check=True).stdout


@pytest.mark.parametrize("heading", ["Spark", "Dask"])
def test_a_job_tags_a_parquet_file_in_other_processes(english, heading, monkeypatch):
    import pyarrow as pa
    from pyarrow import parquet

    monkeypatch.setenv("PYSPARK_PYTHON", sys.executable)
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    parquet.write_table(pa.table({"id": range(4), "body": TEXTS}), "tickets.parquet")
    run_example(heading, english)
    rows = parquet.read_table("tagged").sort_by("id").to_pylist()
    found = [[nertagger.Entity(**entity) for entity in row["entities"]] for row in rows]
    assert found == nertagger.load(english).predict([text or "" for text in TEXTS]) and found[0]


def test_presidio_gets_the_confidence_as_the_score(english):
    ada = nertagger.load(english).predict(["Ada left Oslo."])[0][0]
    lines = run_example("Presidio", english).splitlines()
    assert f"PERSON 0 3 {ada.confidence:.4f}" in lines and len(lines) == 2


def test_label_studio_s_sdk_accepts_what_is_written_for_it(english, cli):
    from label_studio_sdk.label_interface import LabelInterface

    labels = '<Label value="PER"/><Label value="LOC"/>'
    config = (
        f'<Labels name="label" toName="text">{labels}</Labels><Text name="text" value="$text"/>'
    )
    interface = LabelInterface(f"<View>{config}</View>")
    out = cli("predict", english, write("in.txt", TEXTS[3]), "--to", "label-studio").out
    [task] = json.loads(out)
    [prediction] = task["predictions"]
    assert interface.validate_task({"data": task["data"]})
    assert interface.validate_prediction(prediction)
    prediction["result"][0]["value"]["labels"] = ["other"]
    assert not interface.validate_prediction(prediction)


def test_the_slim_wheel_tags_and_serves_without_torch(english):
    def run(*command):
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", "wheels", ROOT / "slim")
    run(sys.executable, "-m", "venv", "slim")
    run("slim/bin/pip", "install", f"{next(Path('wheels').iterdir())}[serve]")
    assert not re.search(r"(?m)^(torch|scikit|scipy)", run("slim/bin/pip", "freeze"))
    command, text = "slim/bin/nertagger", write("in.txt", TEXTS[0])
    assert run(command, "redact", english, text) == "[PER] left [LOC]."
    with serving(english, [command]) as (_, port):
        [record] = ask(port, "/tag", {"texts": TEXTS[:1]})[1]["records"]
    assert record == json.loads(run(command, "predict", english, text)) and record["entities"]
    refused = subprocess.run([command, "init", text], capture_output=True, text=True)
    assert refused.returncode == 2 and "Traceback" not in refused.stderr
