"""From data and a few keywords to the config that `init` would write, and to a run."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from nertagger.bundle.storage import load_bundle
from nertagger.config.loading import flatten, make_config
from nertagger.config.schema import Config, ReadingOptions
from nertagger.corpus.data import Data, paths_of
from nertagger.corpus.formats.inline import notation_of
from nertagger.errors import UserError, quote
from nertagger.io.notebook import as_path
from nertagger.training.distill.best import best_recipe
from nertagger.training.folder import RunFolder
from nertagger.training.job import with_model_of
from nertagger.training.run import run
from nertagger.training.splits import FEWEST_TO_HOLD_OUT, DataSplits, InMemory, read_splits
from nertagger.training.starter import suited_options

Text = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
"""A file or a folder of text, a list of those, or the texts themselves."""

# A run's config.yaml has this in place of a file.
_IN_MEMORY = "(in memory)"
_ARGUMENT_KEYS = {"data.train", "data.weak", "data.dev", "output"}
# With any of these, the user has decided whether part of train is held out.
_HOLDOUT_KEYS = {"data.holdout", "data.labelled_types", "distillation.tuned_layers"}


def reading_keys(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the config's keys for the keywords that say how data is read."""
    if unknown := options.keys() - ReadingOptions.model_fields.keys():
        raise TypeError(
            f"there is no keyword {min(unknown)!r}. A config's keys go in overrides, as in "
            "overrides={'training.learning_rate': 0.001}."
        )
    return flatten(options, "data.")


def config_for(
    splits: Mapping[str, Data | None],
    settings: Mapping[str, Any],
    overrides: Mapping[str, Any] | None,
) -> tuple[Config, InMemory]:
    """Return the config that suits `train`, `weak` and `dev`, and what of them is not in files."""
    settings = dict(settings)
    in_memory: dict[str, Any] = {}
    for name, data in splits.items():
        if paths := paths_of(data):
            settings[f"data.{name}"] = paths
        elif data is not None:
            settings[f"data.{name}"] = _IN_MEMORY
            in_memory[name] = list(data) if isinstance(data, Iterator) else data
    if _are_plain_texts(in_memory.get("train")) and "dev" in in_memory:
        raise TypeError(
            "fit's second argument is dev data, not labels. Give texts and spans together, as a "
            "DataFrame or as zip(texts, spans)."
        )
    overrides = flatten(overrides or {}, keep_empty=True)
    if given := min(overrides.keys() & _ARGUMENT_KEYS, default=None):
        raise UserError(f"overrides cannot hold {given}. Give it as the argument of that name.")
    config = make_config(settings, overrides, "settings")
    options = ReadingOptions(**config.data.model_dump(include=set(ReadingOptions.model_fields)))
    data_of = {**splits, **in_memory}
    learned = [(name, data_of[name]) for name in ("train", "weak") if splits.get(name) is not None]
    _, options = suited_options(learned, options)
    settings |= {
        f"data.{key}": value
        for key, value in options.model_dump(exclude_defaults=True).items()
        if key in ("nested", "strip_positions")
    }
    return make_config(settings, overrides, "settings"), InMemory(**in_memory)


def fit(
    data: Mapping[str, Data | None],
    settings: Mapping[str, Any],
    overrides: Mapping[str, Any] | None,
    *,
    best: bool,
    text: Text | None,
    minutes: float | None,
    overwrite: bool,
    scratch: bool,
) -> Config:
    """Train into the run folder that the `settings` name, and return the run's config."""
    overrides = flatten(overrides or {}, keep_empty=True)
    # A config is valid with this key only once it has its teacher, so the plan writes the key.
    learns_all = best and overrides.get("data.holdout") == 0
    if learns_all:
        del overrides["data.holdout"]
    config, in_memory = config_for(data, settings, overrides)
    if not best and (minutes is not None or (text is not None and not config.distillation)):
        raise UserError("--text and --minutes plan a teacher and a student. Add --best.")
    RunFolder(config.output).check(resume=False, overwrite=overwrite)
    given = flatten(config.model_dump(exclude_unset=True))
    text_files, texts = _files_or_texts(text)
    plans_holdout = best and (text_files or texts) and _HOLDOUT_KEYS.isdisjoint(given)
    whole_below = sys.maxsize if learns_all else FEWEST_TO_HOLD_OUT if plans_holdout else 0
    splits = read_fit_splits(config, in_memory._replace(text=texts), whole_below)
    planned: dict[str, Any] = {"distillation.text": text_files} if text_files else {}
    if best:
        encoder = config.distillation.encoder if config.distillation else None
        planned |= best_recipe(config, splits, text_files, encoder, minutes).settings()
    config = make_config(planned, given, "settings")
    run(config, resume=False, overwrite=overwrite, splits=splits, scratch=scratch)
    return config


def _are_plain_texts(data: Any) -> bool:
    """Return whether these are strings without any marks of entities inside them."""
    if data is None or hasattr(data, "columns") or isinstance(data, Mapping):
        return False
    texts = list(islice(data, 200))
    return all(isinstance(text, str) for text in texts) and not notation_of(texts)


def read_fit_splits(config: Config, in_memory: InMemory, whole_below: int) -> DataSplits:
    if not config.training.start_from:
        return read_splits(config.data, config.model, None, in_memory, whole_below)
    origin, _ = load_bundle(config.training.start_from)
    model = with_model_of(origin, config).model
    return read_splits(config.data, model, origin.tokenizer, in_memory, whole_below)


def _files_or_texts(text: Text | None) -> tuple[list[Path], list[str]]:
    if text is None:
        return [], []
    items = [text] if isinstance(text, str | os.PathLike) else list(text)
    if isinstance(text, str) or all(isinstance(i, os.PathLike) or _is_path(i) for i in items):
        return [as_path(item) for item in items], []
    texts = [item for item in items if isinstance(item, str)]
    if len(texts) < len(items):
        other = next(item for item in items if not isinstance(item, str))
        raise TypeError(
            f"text is a file, or a list of files or of strings, but holds {quote(other)}"
        )
    return [], texts


def _is_path(item: object) -> bool:
    """Unlike pathlib's, this takes a name of any length."""
    return isinstance(item, str) and os.path.exists(item)  # noqa: PTH110
