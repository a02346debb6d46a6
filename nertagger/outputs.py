"""Writing files so that they are whole or absent, and nothing else is touched."""

import os
import secrets
import shutil
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

from nertagger.errors import UserError
from nertagger.files import STANDARD_STREAM

# Ends the name of whatever is still being written.
PARTIAL = ".nertagger-partial"

_WEIGHT_SUFFIXES = ".safetensors", ".onnx"
_BESIDE_WEIGHTS = "model.json", "requirements.txt"
_BESIDE_BEST = "config.yaml", "metrics.jsonl", "scores.json"


@contextmanager
def replacing(path: Path, folder: bool = False) -> Iterator[Path]:
    """Yield an empty file or folder to fill; it becomes `path` only if the block succeeds.

    It has the permissions of what it replaces. A folder replaces only an empty one.
    """
    partial = path.with_name(f".{path.name[:40]}.{secrets.token_hex(6)}{PARTIAL}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if folder:
            partial.mkdir()
        else:
            partial.touch(exist_ok=False)
        if path.exists():
            shutil.copymode(path, partial)
        yield partial
        if folder and path.exists():
            path.rmdir()  # Windows renames nothing onto a folder.
        partial.replace(path)
    except OSError as error:
        raise UserError(f"{path}: cannot be written: {error.strerror}.") from None
    finally:
        if partial.is_dir():
            shutil.rmtree(partial)
        elif partial.exists():
            partial.unlink()


def write_file(path: Path, content: bytes | str) -> None:
    """Replace a file in one step, once its content is on the disk."""
    with replacing(path) as partial, partial.open("wb") as stream:
        stream.write(content.encode() if isinstance(content, str) else content)
        stream.flush()
        os.fsync(stream.fileno())


@contextmanager
def named_output(path: Path) -> Iterator[Path]:
    """Yield a file to fill; if the block succeeds, its content goes where the user asked for it.

    As in a shell, a link is followed, a pipe or a device is written into, and `-` is standard
    output. A file of a saved model is refused.
    """
    if is_stream(path):
        with TemporaryDirectory() as folder:
            yield (whole := Path(folder, "output"))
            _pour(whole, path)
        return
    target = Path(os.path.realpath(path))
    if target.is_dir() or target.is_symlink():
        raise UserError(f"{path} is a folder, or a link that leads to itself. Name a file.")
    if _is_part_of_model(target):
        raise UserError(f"{path} is part of a saved model or run. Choose another name.")
    if target.exists() and not target.stat().st_mode & stat.S_IWUSR:
        raise UserError(f"{path} is read-only. Choose another name.")
    with replacing(target) as partial:
        yield partial


@contextmanager
def output_stream(path: Path) -> Iterator[BinaryIO]:
    """As `named_output`, but standard output gets each part as it is written."""
    if _is_standard_output(path):
        yield sys.stdout.buffer
        return
    with named_output(path) as partial, partial.open("wb") as stream:
        yield stream


def check_not_input(path: Path, *inputs: Path | None) -> None:
    if path.is_file() and any(own and own.is_file() and path.samefile(own) for own in inputs):
        raise UserError(f"{path} is part of the input. Choose another name.")


def is_stream(path: Path) -> bool:
    """Whether the path is standard output, a pipe or a device, and so cannot be replaced."""
    return _is_standard_output(path) or (path.exists() and not (path.is_file() or path.is_dir()))


def _is_standard_output(path: Path) -> bool:
    return path == STANDARD_STREAM or (path.is_symlink() and path.name == "stdout")


def _pour(source: Path, path: Path) -> None:
    with source.open("rb") as content:
        if _is_standard_output(path):
            shutil.copyfileobj(content, sys.stdout.buffer)
        else:
            with path.open("wb") as stream:
                shutil.copyfileobj(content, stream)


def _is_part_of_model(path: Path) -> bool:
    if path.suffix.lower() in _WEIGHT_SUFFIXES:
        return True
    folder, name = path.parent, path.name.lower()
    if name in _BESIDE_WEIGHTS:
        return any((folder / f"model{suffix}").exists() for suffix in _WEIGHT_SUFFIXES)
    return name in _BESIDE_BEST and (folder / "best" / "model.json").exists()
