"""What a run folder tells about a model's training. An export tells nothing."""

import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from nertagger.bundle.seen import Seen
from nertagger.bundle.storage import run_folder
from nertagger.config.loading import load_config
from nertagger.config.schema import ReadingOptions
from nertagger.corpus.reading import read_corpus
from nertagger.errors import UserError
from nertagger.files import read_lines
from nertagger.text.tokenizer import Tokenizer

log = logging.getLogger(__name__)

_LAST_IS_KEPT = "small_dev", "keep_last"


class Epoch(NamedTuple):
    epoch: float
    loss: float
    dev_f1: float
    keep_last: bool = False
    margin: float = 0.0


class Learned(NamedTuple):
    seen: Seen | None = None
    files: Sequence[str] = ()
    """Those that were read to find it out, if the run's own record was not."""


def learned(model: Path, given: Sequence[Path], options: ReadingOptions) -> Learned:
    """From the `given` files, or else from the run's record, or else from the files it names."""
    if given:
        return _read(given, options)
    if seen := Seen.read(model):
        return Learned(seen)
    config = run_folder(model) / "config.yaml"
    left_out = "Recall on seen and unseen entities is left out; give --train for it."
    if not config.exists():
        log.info(f"{model} does not name its training data. {left_out}")
        return Learned()
    try:
        data = load_config(config).data
        found = _read(data.train, data)
    except UserError as error:
        log.warning(f"The run's training data cannot be read: {error} {left_out}")
        return Learned()
    log.warning(
        f"{model} keeps no record of its training data, so {data.train[0].resolve()} is taken for "
        "it. If that is another file, give --train."
    )
    return found


def _read(paths: Sequence[Path], options: ReadingOptions) -> Learned:
    examples = read_corpus(paths, options).examples
    files = dict.fromkeys(example.place.file for example in examples)
    return Learned(Seen.of(Tokenizer(), examples), [*files])


def history(model: Path) -> list[Epoch]:
    path = run_folder(model) / "metrics.jsonl"
    try:
        entries = [json.loads(line) for _, line in read_lines(path)] if path.exists() else []
        return [
            Epoch(
                float(e["epoch"]),
                float(e["loss"]),
                float(e["dev_f1"]),
                any(map(e.get, _LAST_IS_KEPT)),
                float(e.get("margin", 0.0)),
            )
            for e in entries
        ]
    except (UserError, ValueError, KeyError, TypeError):
        log.warning(f"{path}: damaged, so the learning curves are left out.")
        return []
