"""A safetensors file with a JSON note and a checksum, which safetensors itself lacks."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from nertagger.errors import UserError
from nertagger.files import check_not_output
from nertagger.outputs import write_file

Arrays = dict[str, np.ndarray]


def save_tensors(path: Path, arrays: Arrays, note: Any) -> None:
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    # One key only: safetensors writes several in any order, and equal files should be identical.
    header = json.dumps({"note": note, "sha256": digest(note, arrays)})
    write_file(path, save(arrays, {"nertagger": header}))


def load_tensors(path: Path, advice: str) -> tuple[Arrays, Any]:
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
    """A checksum of JSON-like content, and of any arrays, that does not depend on formatting."""
    checksum = hashlib.sha256(json.dumps(value).encode())
    for name, array in sorted((arrays or {}).items()):
        checksum.update(f"{name} {array.dtype} {array.shape}".encode())
        checksum.update(array.data)
    return checksum.hexdigest()
