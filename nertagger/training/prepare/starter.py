"""A first config for a user's data."""

import json
import re
from collections.abc import Mapping
from pathlib import Path

from nertagger.config.schema import ReadingOptions
from nertagger.corpus.checks import survey
from nertagger.corpus.reading import POSITIONS
from nertagger.errors import count

_TEMPLATE = """\
# If this file is ner.yaml, run: nertagger train ner.yaml
# The model goes to runs/ and this file's name. Keys that are left out have their defaults.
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
_ABSENT = {
    "dev": "chooses the best epoch; without it, a tenth of train is held out",
    "test": "scored once, at the end",
}


def starter_config(splits: Mapping[str, Path | None], options: ReadingOptions) -> str:
    """Commented YAML for these `train`, `dev` and `test` files, which are read to make it."""
    paths = [path for path in splits.values() if path]
    found = survey(paths, options)
    if any(finding["kind"] == POSITIONS.name for finding in found["findings"]):
        options = options.model_copy(update={"strip_positions": True})
        found = survey(paths, options)

    lines, files = [], iter(found["files"])
    for name, path in splits.items():
        if path is None:
            lines.append(f"  # {name}: FILE  # {_ABSENT[name]}")
            continue
        file = next(files)
        sizes = count(file["sentences"], "sentence"), count(file["entities"], "entity", "entities")
        # A config would take a leading ~ for a home folder.
        location = str(path.absolute() if str(path).startswith("~") else path)
        lines += [f"  # {file['format']}: {', '.join(sizes)}", f"  {name}: {_yaml(location)}"]
    given = options.model_dump(exclude_defaults=True)
    lines += [f"  {key}: {_yaml(value)}" for key, value in given.items()]
    unit = found["unit"]
    return _TEMPLATE.format(data="\n".join(lines), unit=unit, encoder=_ENCODERS[unit])


def _yaml(value: object) -> str:
    """JSON is YAML too, once whatever is not printable is escaped."""
    if (
        isinstance(value, str)
        and re.fullmatch(r"[\w./][\w./-]*", value)
        and value.lower() != "null"
    ):
        return value
    text = json.dumps(value, ensure_ascii=False)
    return "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in text)
