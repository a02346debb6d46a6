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
from nertagger.config.schema import ReadingOptions
from nertagger.export.folder import export

FIXTURES = Path("tests/fixtures").absolute()
TEXT = "Bo left New Oslo and we saw Lund."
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
        for name in ("tiny.yaml", "run/.nertagger-lock"):
            Path(name).unlink(missing_ok=True)
        expected = {}
        for name in ("run", "bundle", "onnx"):
            if name != "run":
                export(Path("run"), Path(name), name, False, None, ReadingOptions())
            (found,) = nertagger.load(name, "cpu").predict([TEXT])
            expected[name] = {
                "text": TEXT,
                "spans": [[entity.start, entity.end, entity.label] for entity in found],
                "confidences": [round(entity.confidence, 4) for entity in found],
            }
        Path("expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main()
