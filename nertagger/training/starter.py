"""A first config for a user's data."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from nertagger.config.models import Unit
from nertagger.config.schema import ReadingOptions
from nertagger.corpus.checks import DataCheck, check_data
from nertagger.corpus.data import Data
from nertagger.corpus.reading import POSITIONS
from nertagger.errors import count

HEADER = """\
# If this file is ner.yaml, run: nertagger train ner.yaml
# The model goes to runs/ and this file's name. Keys that are left out have their defaults."""
_TEMPLATE = """\
{header}
# For a more accurate model, run `nertagger init` again with --best.
data:
{data}
model:
  unit: {unit}  # what the model reads at each step
  # vectors: {encoder}  # more accurate; needs the transformers extra
training:
  # By default a small corpus gets more epochs than a large one.
  # epochs: 30
"""
_ENCODERS = {"word": "google-bert/bert-base-cased", "character": "google-bert/bert-base-chinese"}
# Nesting is turned on where a flat model would lose more of the entities than this.
_MOST_LEFT_OUT = 0.02
_ABSENT = {
    "dev": "chooses the best epoch; without it, `holdout` of train does, by default a tenth",
    "test": "scored once, at the end",
}
_ABSENT_IF_WEAK = {
    "train": "checked sentences, which show how the weak labels err",
    "dev": "checked sentences for a real F1; without them, scores are agreement with weak labels",
}


def starter_config(splits: Mapping[str, Path | None], options: ReadingOptions) -> str:
    """Commented YAML for the files of a config's `data` keys, which are read to make it."""
    data, _, unit = data_section(splits, options)
    return _TEMPLATE.format(header=HEADER, data=data, unit=unit, encoder=_ENCODERS[unit])


def data_section(
    splits: Mapping[str, Path | None], options: ReadingOptions
) -> tuple[str, ReadingOptions, Unit]:
    """Its lines, the options that they give, and the unit that suits the files."""
    found, options = suited_options(
        [(name, path) for name, path in splits.items() if path], options
    )
    files = iter(found.files)
    absent = _ABSENT | _ABSENT_IF_WEAK if "weak" in splits else _ABSENT
    lines: list[str] = []
    for name, path in splits.items():
        if path is None:
            lines.append(f"  # {name}: FILE  # {absent[name]}")
            continue
        file = next(files)
        sizes = count(file["sentences"], "sentence"), count(file["entities"], "entity", "entities")
        lines.append(f"  # {file['format']}: {', '.join(sizes)}")
        lines.append(f"  {name}: {as_yaml(location(path))}")
    given = options.model_dump(exclude_defaults=True)
    lines += [f"  {key}: {as_yaml(value)}" for key, value in given.items()]
    return "\n".join(lines), options, found.unit


def suited_options(
    data: Sequence[tuple[str, Data]], options: ReadingOptions
) -> tuple[DataCheck, ReadingOptions]:
    """Return the data's check, and the options with any that the data plainly needs."""
    found = check_data(data, options)
    pairs = zip(data, found.files, strict=True)
    learned = [file for (name, _), file in pairs if name in ("train", "weak")]
    needed = {
        "strip_positions": any(finding["kind"] == POSITIONS.name for finding in found.findings),
        "nested": any(file["nested_share"] > _MOST_LEFT_OUT for file in learned),
    }
    if not any(needed.values()):
        return found, options
    options = options.model_copy(update={key: True for key in needed if needed[key]})
    return check_data(data, options), options


def location(path: Path) -> str:
    """A config would take a leading ~ for a home folder."""
    return str(path.absolute() if str(path).startswith("~") else path)


def as_yaml(value: object) -> str:
    """JSON is YAML too, once whatever is not printable is escaped."""
    if (
        isinstance(value, str)
        and re.fullmatch(r"[\w./][\w./-]*", value)
        and value.lower() != "null"
    ):
        return value
    text = json.dumps(value, ensure_ascii=False)
    return "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in text)
