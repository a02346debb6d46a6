"""Reading labelled data as a run read its own."""

import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from nertagger.bundle.storage import run_folder
from nertagger.config.loading import load_config
from nertagger.config.schema import DataConfig, ReadingOptions
from nertagger.corpus.formats.columns import SEVERAL_TAG_COLUMNS
from nertagger.corpus.reading import POSITIONS, Corpus
from nertagger.errors import UserError

log = logging.getLogger(__name__)


def read_as_run_did(
    read: Callable[[ReadingOptions], Corpus], model: Path, path: Path, flags: ReadingOptions
) -> Corpus:
    """Read with the flags alone if that works. If not, the run supplies the options that they lack.

    A new file is often saved otherwise than the run's were, so those options are never forced on
    it. A pipe can be read only once.
    """
    run = _data_of(model)
    if run is None or not (path.is_file() or path.is_dir()):
        return read(flags)
    given = flags.model_dump(exclude_defaults=True)
    own = run.model_dump(include=set(ReadingOptions.model_fields), exclude_defaults=True)
    remembered = {key: value for key, value in own.items() if key not in (*given, "skip_bad")}
    if not remembered:
        return read(flags)

    def again(keys: list[str]) -> Corpus:
        corpus = read(flags.model_copy(update={key: remembered[key] for key in keys}))
        log.info(f"{path} is read with the run's {', '.join(f'data.{key}' for key in keys)}.")
        return corpus

    try:
        corpus = read(flags)
    except UserError:
        # The encoding comes last, as UTF-8 is read as Latin-1 without any error.
        others = [key for key in remembered if key != "encoding"]
        for keys in filter(None, (others, list(remembered))):
            with suppress(UserError):
                return again(keys)
        raise
    doubts = {kind for kind, _ in corpus.findings}
    if POSITIONS in doubts and "strip_positions" in remembered:
        return again(["strip_positions"])
    if SEVERAL_TAG_COLUMNS in doubts and "columns" in remembered and _is_named(path, run):
        return again(["columns"])
    return corpus


def _data_of(model: Path) -> DataConfig | None:
    try:
        return load_config(run_folder(model) / "config.yaml").data
    except UserError:
        return None  # An export has no config.


def _is_named(path: Path, data: DataConfig) -> bool:
    files = *data.train, *(data.dev or ()), *(data.test or ())
    return any(file.exists() and file.samefile(path) for file in files)
