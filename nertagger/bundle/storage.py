"""A model on disk: `model.json` beside `model.safetensors` in a bundle, or beside `model.onnx`."""

import hashlib
import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from nertagger.bundle.spec import ModelSpec, Tuning
from nertagger.bundle.versions import check_version
from nertagger.errors import UserError
from nertagger.io.files import check_not_output, open_input, to_json
from nertagger.io.outputs import write_file

Arrays = dict[str, np.ndarray]

DESCRIPTION = "model.json"
WEIGHTS = "model.safetensors"
GRAPH = "model.onnx"

_ADVICE = "Copy or export the model again."


def save_tensors(path: Path, arrays: Arrays, note: Any) -> None:
    """Write the arrays as safetensors, with `note` as JSON and a checksum of both."""
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    # One key only: safetensors writes several in any order, and equal files should be identical.
    header = json.dumps({"note": note, "sha256": digest(note, arrays)})
    write_file(path, save(arrays, {"nertagger": header}))


def load_tensors(path: Path, advice: str) -> tuple[Arrays, Any]:
    """Return what `save_tensors` wrote. `advice` ends the message if the file is damaged."""
    check_not_output(path)
    try:
        with safe_open(path, "numpy") as file:
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            header = json.loads(file.metadata()["nertagger"])
        if header["sha256"] != digest(header["note"], arrays):
            raise ValueError("its checksum is wrong")
    except (OSError, SafetensorError, ValueError, KeyError, TypeError) as error:
        raise UserError(f"{path}: damaged or missing ({error}). {advice}") from None
    return arrays, header["note"]


def digest(value: Any, arrays: Arrays | None = None) -> str:
    """Return a checksum of a JSON value and any arrays, whatever their file's formatting."""
    checksum = hashlib.sha256(json.dumps(value).encode())
    for name, array in sorted((arrays or {}).items()):
        checksum.update(f"{name} {array.dtype} {array.shape}".encode())
        checksum.update(array.data)
    return checksum.hexdigest()


def without_words(spec: ModelSpec, weights: Arrays) -> ModelSpec:
    """Return the spec with hashes for its words.

    A new salt comes from the weights, so each model has its own, and a run can be repeated exactly.
    """
    return spec.hashed(int(digest("salt", weights)[:16], 16) if spec.salt is None else spec.salt)


def save_bundle(folder: Path, spec: ModelSpec, weights: Arrays) -> None:
    description = without_words(spec, weights).to_json()
    write_file(folder / DESCRIPTION, to_json(description) + "\n")
    save_tensors(folder / WEIGHTS, weights, _note(description, spec.tuning))


def save_weights(folder: Path, weights: Arrays, tuning: Tuning) -> None:
    """Replace a bundle's weights in one step. Its description stays, in whichever version it is."""
    save_tensors(folder / WEIGHTS, weights, _note(_read_description(folder), tuning))


def load_bundle(model: Path) -> tuple[ModelSpec, Arrays]:
    """Return the spec and the weights of a bundle, or of a run folder's best one."""
    if is_graph(model):
        raise UserError(f"{model} is an ONNX export. Give the run folder or bundle it came from.")
    folder = find_bundle(model)
    description = _read_description(folder)
    weights, note = load_tensors(folder / WEIGHTS, _ADVICE)
    if isinstance(note, str):  # Version 1.
        note = {"description": note, "tuning": {}}
    if digest(description) != note["description"]:
        raise UserError(
            f"{folder / DESCRIPTION}: damaged, or not the one saved with {WEIGHTS}. {_ADVICE}"
        )
    return ModelSpec.from_json(description, Tuning(**note["tuning"])), weights


def save_graph(folder: Path, spec: ModelSpec, graph: bytes) -> None:
    """Write an ONNX graph and its model.json, which holds a checksum of both."""
    spec = without_words(spec, {"graph": np.frombuffer(graph, np.uint8)})
    description = {
        "tags": spec.tagset.names,
        "attributes": list(spec.featurizer.vocabularies),
        "columns": list(spec.config.columns),
        **spec.to_json(),
        "tuning": asdict(replace(spec.tuning, input_rms=None)),
    }
    description["checksum"] = _graph_checksum(description, graph)
    write_file(folder / DESCRIPTION, to_json(description) + "\n")
    write_file(folder / GRAPH, graph)


def load_graph(folder: Path) -> tuple[ModelSpec, bytes]:
    """Return the spec and the serialised graph of an ONNX export."""
    description = _read_description(folder)
    with open_input(folder / GRAPH) as file:
        graph = file.read()
    checksum = description.pop("checksum", None)
    if checksum != _graph_checksum(description, graph):
        raise UserError(f"{folder}: {GRAPH} or {DESCRIPTION} is damaged. {_ADVICE}")
    return ModelSpec.from_json(description, Tuning(**description.get("tuning", {}))), graph


def weights_digest(model: Path) -> str:
    """Return a checksum of the file that holds a model's weights."""
    path = model / GRAPH if is_graph(model) else find_bundle(model) / WEIGHTS
    with open_input(path) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_graph(model: Path) -> bool:
    """Return whether the folder is an ONNX export, and not a run that also holds one."""
    return (model / GRAPH).exists() and not (model / "best" / DESCRIPTION).exists()


def is_model(path: Path) -> bool:
    return any((folder / DESCRIPTION).exists() for folder in (path, path / "best"))


def find_bundle(model: Path) -> Path:
    """Return the folder with the model's files: a run's `best/`, or else `model` itself."""
    for folder in (model / "best", model):
        if (folder / DESCRIPTION).exists() or (folder / WEIGHTS).exists():
            return folder
    if (model / "config.yaml").exists():
        raise UserError(f"{model}: this run has saved no model yet. Let it train for an epoch.")
    problem = "not a model" if model.exists() else "no such folder"
    raise UserError(f"{model}: {problem}. Give a run folder, or a folder that `export` wrote.")


def run_folder(model: Path) -> Path:
    """Return the run's folder, given that or its `best/`."""
    return model.parent if model.name == "best" and not (model / "best").exists() else model


def _note(description: dict[str, Any], tuning: Tuning) -> dict[str, Any]:
    return {"description": digest(description), "tuning": asdict(tuning)}


def _graph_checksum(description: dict[str, Any], graph: bytes) -> str:
    return digest([description, hashlib.sha256(graph).hexdigest()])


def _read_description(folder: Path) -> dict[str, Any]:
    path = folder / DESCRIPTION
    try:
        check_not_output(path)
        description = json.loads(path.read_text("utf-8-sig"))
        check_version(description["format_version"], path)
    except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise UserError(f"{path}: damaged or missing ({error}). {_ADVICE}") from None
    return description
