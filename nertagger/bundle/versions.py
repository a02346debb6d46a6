"""The versions of the saved format, and what a later one has to supply for an earlier one.

A key that changes what is learned or predicted is entered here when it is added, with the value
under which nertagger behaves as it did before. Old models and runs are read with that value.
"""

from pathlib import Path
from typing import Any

from nertagger.errors import UserError

FORMAT_VERSION = 3

# For each version, the config keys that it added, with the value that earlier versions imply.
ADDED_KEYS: dict[int, dict[str, Any]] = {
    2: {
        "data.merge_records": False,
        "data.nested": False,
        "data.labelled_types": None,
        "data.holdout_by": "sentence",
        "model.fold": False,
        "training.cases": ["upper"],
        "training.min_dev_entities": 0,
        "training.document_pass": False,
        "distillation.encoder": None,
        "distillation.tokens": None,
        "distillation.alter": False,
    },
    3: {
        "training.run_on": 0.0,
        "training.dev_margin": 0.0,
        "training.splice": 0.0,
        "distillation.self_training": 0,
        "distillation.context": 0,
    },
}


# Version 3 renamed these keys of a model's tokenizer.
_TOKENIZER_KEYS = {"joints": "infixes", "sigils": "prefixes", "unbroken": "forbidden_boundaries"}


def tokenizer_keys(saved: dict[str, Any]) -> dict[str, Any]:
    """Return the `tokenizer` of any version's model.json under today's keys."""
    return {"version": 1} | {_TOKENIZER_KEYS.get(key, key): value for key, value in saved.items()}


def implied_keys(version: int) -> dict[str, Any]:
    """Return the dotted config keys that this version lacks, with the values that it implies."""
    later = (keys for added, keys in ADDED_KEYS.items() if added > version)
    return {key: value for keys in later for key, value in keys.items()}


def check_version(version: Any, path: Path) -> None:
    if version > FORMAT_VERSION:
        raise UserError(
            f"{path}: saved in format version {version} by a newer nertagger; this one reads up "
            f"to version {FORMAT_VERSION}. Upgrade nertagger."
        )
