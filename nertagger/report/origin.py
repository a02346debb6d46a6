"""What a run folder tells about a model's training. An export tells nothing."""

import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from nertagger.bundle.storage import run_folder
from nertagger.config.loading import load_config
from nertagger.config.schema import ReadingOptions
from nertagger.corpus.reading import read_corpus
from nertagger.corpus.sentence import Example
from nertagger.errors import UserError
from nertagger.files import read_lines

log = logging.getLogger(__name__)

_LAST_IS_KEPT = "small_dev", "keep_last"


class Epoch(NamedTuple):
    epoch: float
    loss: float
    dev_f1: float
    keep_last: bool = False


def training_data(model: Path, given: Sequence[Path], options: ReadingOptions) -> list[Example]:
    """The `given` files, or else those that the run names, if they can still be read."""
    if given:
        return read_corpus(given, options).examples
    config = run_folder(model) / "config.yaml"
    left_out = "Recall on seen and unseen entities is left out; give --train for it."
    if not config.exists():
        log.info(f"{model} does not name its training data. {left_out}")
        return []
    try:
        data = load_config(config).data
        return read_corpus(data.train, data).examples
    except UserError as error:
        log.warning(f"The run's training data cannot be read: {error} {left_out}")
        return []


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
            )
            for e in entries
        ]
    except (UserError, ValueError, KeyError, TypeError):
        log.warning(f"{path}: damaged, so the learning curves are left out.")
        return []
