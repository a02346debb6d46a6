"""A bundle on disk: `model.json` and `model.safetensors`, in a folder."""

import json
from pathlib import Path
from typing import Any

from nertagger.bundle.blueprint import Blueprint
from nertagger.bundle.tensors import Arrays, digest, load_tensors, save_tensors
from nertagger.errors import UserError
from nertagger.files import to_json, write_file

FORMAT_VERSION = 1
DESCRIPTION, WEIGHTS = "model.json", "model.safetensors"

_ADVICE = "Copy or export the model again."


def save_bundle(folder: Path, blueprint: Blueprint, weights: Arrays) -> None:
    """Saving again with the same blueprint changes only the weights, and those in one step."""
    description = {"format_version": FORMAT_VERSION, **blueprint.to_json()}
    write_file(folder / DESCRIPTION, to_json(description) + "\n")
    save_tensors(folder / WEIGHTS, weights, digest(description))


def load_bundle(model: Path) -> tuple[Blueprint, Arrays]:
    """Open a bundle, or a run folder's best one."""
    folder = find_bundle(model)
    path = folder / DESCRIPTION
    try:
        description = json.loads(path.read_text("utf-8-sig"))
        check_version(description["format_version"], path)
    except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise UserError(f"{path}: damaged or missing ({error}). {_ADVICE}") from None
    weights, expected = load_tensors(folder / WEIGHTS, _ADVICE)
    if digest(description) != expected:
        raise UserError(f"{path}: damaged, or not the one saved with {WEIGHTS}. {_ADVICE}")
    return Blueprint.from_json(description), weights


def is_model(path: Path) -> bool:
    return any((folder / DESCRIPTION).exists() for folder in (path, path / "best"))


def find_bundle(model: Path) -> Path:
    for folder in (model, model / "best"):
        if (folder / DESCRIPTION).exists() or (folder / WEIGHTS).exists():
            return folder
    if (model / "config.yaml").exists():
        raise UserError(f"{model}: this run has saved no model yet. Let it train for an epoch.")
    problem = "not a model" if model.exists() else "no such folder"
    raise UserError(f"{model}: {problem}. Give a run folder, or a folder that `export` wrote.")


def check_version(version: Any, path: Path) -> None:
    if version > FORMAT_VERSION:
        raise UserError(
            f"{path}: saved in format version {version} by a newer nertagger; this one reads up "
            f"to version {FORMAT_VERSION}. Upgrade nertagger."
        )
