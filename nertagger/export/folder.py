"""Writing a model to a folder of its own, as a bundle or as an ONNX graph."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib.metadata import requires
from pathlib import Path
from typing import Literal

from nertagger.bundle.spec import ModelSpec
from nertagger.bundle.storage import (
    DESCRIPTION,
    GRAPH,
    WEIGHTS,
    Arrays,
    load_graph,
    save_bundle,
    save_graph,
)
from nertagger.errors import UserError, needs_extra
from nertagger.io.outputs import partial_beside, replace_together, write_file
from nertagger.tagging.loading import ModelFiles, decoder_for

Format = Literal["bundle", "onnx"]
_REQUIREMENTS = "requirements.txt"
_FOR_TRAINING = {"filelock", "llvmlite", "numba", "pooch", "scipy", "torch"}


def export(files: ModelFiles, out: Path, format: Format, quantize: bool, overwrite: bool) -> None:
    """Write `out` whole or not at all. It must be new or empty, or with `overwrite` an export."""
    if quantize and format != "onnx":
        raise UserError("--quantize needs --format onnx.")
    if isinstance(files.content, bytes):
        raise UserError("this model is an ONNX export. Give the run folder or bundle it came from.")
    with _export_folder(out, overwrite) as partial:
        if format == "onnx":
            _save_onnx(partial, files.spec, files.content, quantize)
        else:
            save_bundle(partial, files.spec, files.content)


@contextmanager
def _export_folder(out: Path, overwrite: bool) -> Iterator[Path]:
    """Yield an empty folder. If the block succeeds, its files take the place of those in `out`."""
    earlier = _earlier_export(out, overwrite)
    with partial_beside(out.resolve()) as partial:
        partial.mkdir()
        yield partial
        if not out.exists():
            partial.replace(out)
            return
        for file in partial.iterdir():
            if os.path.lexists(target := out / file.name) and target not in earlier:
                raise UserError(f"{target} is no part of an export. Move it away first.")
        stale = [file for file in earlier if not (partial / file.name).exists()]
        replace_together([(file, out / file.name) for file in partial.iterdir()], stale)


def _earlier_export(out: Path, overwrite: bool) -> list[Path]:
    """Return the files that a new export replaces. Any others in the folder are the user's."""
    if not os.path.lexists(out) or (out.is_dir() and not any(out.iterdir())):
        return []
    has_weights = (out / WEIGHTS).exists() or (out / GRAPH).exists()
    folder = out.resolve()
    in_run = folder.name in ("best", "teacher") and (folder.parent / "metrics.jsonl").exists()
    if in_run or not (has_weights and (out / DESCRIPTION).exists()):
        raise UserError(f"{out} already exists, and is not an export. Choose a new folder.")
    if not overwrite:
        raise UserError(f"{out} already exists. Choose a new folder, or give --overwrite.")
    names = [GRAPH, _REQUIREMENTS] if (out / GRAPH).exists() else [WEIGHTS]
    return [out / name for name in (DESCRIPTION, *names)]


def _save_onnx(folder: Path, spec: ModelSpec, weights: Arrays, quantize: bool) -> None:
    if spec.featurizer.subwords:
        raise UserError(
            "a model with a transformer inside cannot be exported to ONNX. Distil it into a small "
            "one, by naming it as distillation.teacher in a config, and export that."
        )
    with needs_extra("onnx"):
        from nertagger.export.onnx import check_export, to_onnx
        from nertagger.model.building import load_model
        from nertagger.tagging.torch_backend import TorchBackend

    model = load_model(spec, weights)
    spec = replace(spec, tuning=replace(spec.tuning, temperature=float(model.temperature)))
    save_graph(folder, spec, to_onnx(spec, model, quantize).SerializeToString())
    write_file(folder / _REQUIREMENTS, _requirements())
    source = TorchBackend(spec, model, decoder_for(spec, weights), threads=1)
    check_export(spec, source, load_graph(folder)[1], quantize)


def _requirements() -> str:
    lines = ["# pip install --no-deps PATH_TO_NERTAGGER && pip install -r requirements.txt"]
    for line in requires("nertagger") or ():
        requirement, _, marker = line.partition(";")
        name = re.split(r"[^\w-]", requirement)[0]
        if name == "onnxruntime":
            lines.append(requirement.strip())
        elif "extra" not in marker and name not in _FOR_TRAINING:
            lines.append(line)
    return "\n".join(dict.fromkeys(lines)) + "\n"
