"""Save a tiny run, bundle and ONNX export in today's format version, and what each one finds.

    python -m scripts.save_fixtures

Run it only while that version is unreleased. The fixtures of a released one are never rewritten.
"""

import json
import shutil
from contextlib import chdir
from pathlib import Path

import nertagger
from nertagger.bundle.versions import FORMAT_VERSION

FIXTURES = Path("tests/fixtures").absolute()
TEXT = "Bo left New Oslo and we saw Lund."
# For a model of raw text. It learns to read on after `Avda.`, and to cut off the ending `de`.
RAW = [
    {"text": "NHC123 is at Avda. Sol.", "entities": [[3, 6, "ID"], [13, 22, "LOC"]]},
    {"text": "Bo left Lundde.", "entities": [[0, 2, "PER"], [8, 12, "LOC"]]},
    {"text": "Li left Oslode.", "entities": [[0, 2, "PER"], [8, 12, "LOC"]]},
]
RAW_TEXT = "<p>NHC123 is at <b>Avda.&nbsp;Sol</b>. Bo left Oslode.</p>"
CONFIG = """\
output: run
device: cpu
threads: 1
data: {train: en.conll, dev: en.conll}
model: {hidden_size: 4, word_dim: 4, character_dim: 4, character_filters: 4, dropout: 0,
  input_dropout: 0}
training: {epochs: 12, patience: null, batch_size: 1, learning_rate: 0.05, rare_dropout: 0, swap: 0}
"""


def main() -> None:
    folder = FIXTURES / f"version-{FORMAT_VERSION}"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    shutil.copy(FIXTURES / "version-1" / "en.conll", folder)
    with chdir(folder):
        Path("tiny.yaml").write_text(CONFIG)
        nertagger.train("tiny.yaml")
        Path("raw.jsonl").write_text("\n".join(map(json.dumps, RAW)))
        raw = {"output": "raw-run", "data.train": "raw.jsonl", "data.dev": "raw.jsonl"}
        nertagger.train("tiny.yaml", raw | {"training.epochs": 30})
        shutil.move("raw-run/best", "raw")
        shutil.rmtree("raw-run")
        for name in ("tiny.yaml", "raw.jsonl", "run/.nertagger-lock"):
            Path(name).unlink(missing_ok=True)
        expected = {}
        for name in ("bundle", "onnx"):
            nertagger.load(Path("run")).save(Path(name), format=name)
        for name, text in {"run": TEXT, "bundle": TEXT, "onnx": TEXT, "raw": RAW_TEXT}.items():
            (found,) = nertagger.load(name, "cpu").predict([text])
            expected[name] = {
                "text": text,
                "spans": [[entity.start, entity.end, entity.label] for entity in found],
                "confidences": [round(entity.confidence, 4) for entity in found],
            }
        Path("expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main()
