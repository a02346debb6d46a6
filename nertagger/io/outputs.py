"""Writing files so that they are whole or absent, and nothing else is touched."""

import bz2
import glob
import gzip
import lzma
import os
import secrets
import shutil
import stat
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import takewhile
from pathlib import Path
from typing import Any, BinaryIO, Self, cast

from nertagger.errors import UserError
from nertagger.io.files import STANDARD_STREAM, check_not_output, file_id, refusing_to_read
from nertagger.io.terminal import EscapingWriter

# Ends the name of whatever is still being written.
PARTIAL = ".nertagger-partial"
_TOKEN_BYTES = 6

# Suffixes that promise a format. Any other, such as .txt or .out, may hold any text.
TEXT_SUFFIXES = frozenset(
    {".conll", ".csv", ".htm", ".html", ".json", ".jsonl", ".ndjson", ".tsv", ".xml"}
    | {".yaml", ".yml"}
)
_BINARY_SUFFIXES = frozenset(
    {".7z", ".arrow", ".doc", ".docx", ".feather", ".ods", ".odt", ".parquet", ".pdf", ".pkl"}
    | {".pq", ".spacy", ".tar", ".tgz", ".xls", ".xlsx", ".zip", ".zst"}
)
_COMPRESSORS: dict[str, Callable[[BinaryIO], Any]] = {
    ".gz": lambda file: gzip.GzipFile("", "wb", fileobj=file),
    ".bz2": lambda file: bz2.BZ2File(file, "wb"),
    ".xz": lambda file: lzma.LZMAFile(file, "wb"),  # noqa: SIM115
}

_WEIGHT_SUFFIXES = ".safetensors", ".onnx"
_BESIDE_WEIGHTS = "model.json", "requirements.txt"
_BESIDE_BEST = "config.yaml", "metrics.jsonl", "scores.json"


class Output:
    """The file that a user has named for a result.

    Enter it before any input is read: until it is left, reading that file is refused, by whatever
    name or link. As in a shell, a link is followed, a pipe or a device is written into, and `-`
    is standard output.
    """

    def __init__(self, path: Path, overwrite: bool = False, synced: bool = True) -> None:
        """Waiting until each of many small files is `synced` to the disk would take longest."""
        self.path = path
        self._synced = synced
        self.overwrite = overwrite
        self._descriptor = _descriptor_of(path)
        self._compressor = _COMPRESSORS.get(path.suffix.lower())
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        file = self.path if self._descriptor is None else self._descriptor
        self._stack.enter_context(refusing_to_read(file_id(file)))
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @property
    def suffix(self) -> str:
        """The one that names the format, as `.jsonl` does in `data.JSONL.gz`."""
        return Path(self.path.stem if self._compressor else self.path).suffix.lower()

    @property
    def is_stream(self) -> bool:
        """Whether it is an open descriptor, a pipe or a device, and so cannot be replaced."""
        path = self.path
        is_special = path.exists() and not (path.is_file() or path.is_dir())
        return self._descriptor is not None or is_special

    @property
    def is_terminal(self) -> bool:
        return self._descriptor == 1 and sys.stdout.isatty()

    def check_suffix(self, content: str, *suffixes: str) -> None:
        """Refuse a name that promises another format than `content`, which has these suffixes."""
        if self.suffix in (TEXT_SUFFIXES | _BINARY_SUFFIXES).difference(suffixes):
            raise UserError(f"{self.path}: this would be {content}. End its name in {suffixes[0]}.")

    def check(self, *unread_inputs: Path) -> None:
        """Refuse what cannot be replaced. `open` does so too, so call this before long work."""
        for path in unread_inputs:
            check_not_output(path)
        if self.is_stream:
            return
        path = self.path
        target = Path(os.path.realpath(path))
        if target.is_dir() or target.is_symlink():
            raise UserError(f"{path} is a folder, or a link that leads to itself. Name a file.")
        if _is_part_of_model(target):
            raise UserError(f"{path} is part of a saved model or run. Choose another name.")
        if not target.exists():
            return
        if not target.stat().st_mode & stat.S_IWUSR:
            raise UserError(f"{path} is read-only. Choose another name.")
        if target.stat().st_size and not self.overwrite:
            raise UserError(f"{path} already exists. Choose another name, or give --overwrite.")

    @contextmanager
    def open(self, escape: bool = True) -> Iterator[BinaryIO]:
        """Yield a stream to fill. A file gets its content only if the block succeeds.

        With `escape`, control characters reach a terminal as text.
        """
        self.check()
        with self._open_plain() as stream:
            if self._compressor:
                with self._compressor(stream) as compressing:
                    yield compressing
            elif escape and stream.isatty():
                yield cast(BinaryIO, EscapingWriter(stream))
            else:
                yield stream

    def write(self, parts: Iterable[str]) -> None:
        """Write text as UTF-8, with an escape for each lone surrogate."""
        with self.open() as stream:
            stream.writelines(part.encode(errors="backslashreplace") for part in parts)

    @contextmanager
    def _open_plain(self) -> Iterator[BinaryIO]:
        if self._descriptor == 1:
            yield sys.stdout.buffer
        elif self._descriptor is not None:  # Opening its path again would empty a file.
            with _blaming(self.path), open(self._descriptor, "wb", closefd=False) as stream:
                yield stream
        elif self.is_stream:
            with _blaming(self.path), self.path.open("wb") as stream:
                yield stream
        else:
            with _replacing(Path(os.path.realpath(self.path)), self._synced) as stream:
                yield stream
                self.check()  # Someone may have saved a file of that name in the meantime.


class OutputFolder:
    """The folder that a user has named for a copy of another's tree."""

    def __init__(self, path: Path, source: Path, overwrite: bool) -> None:
        self._path = path
        self._source = source
        self._real_source = Path(os.path.realpath(source))
        self._overwrite = overwrite
        if Output(path).is_stream or path.is_file():
            raise UserError(f"{source} is a folder, so -o has to name a folder too.")
        if is_inside(path, source) or is_inside(source, path):
            raise UserError(f"{path} is part of the input, or holds it. Choose another folder.")
        if path.is_dir() and any(path.iterdir()) and not overwrite:
            raise UserError(f"{path} is not empty. Choose another folder, or give --overwrite.")
        self._earlier = {file: file_id(file) for file in path.rglob("*") if file.is_file()}

    def earlier_files(self) -> list[Path]:
        """Return the files that were there before, and have not been replaced."""
        return sorted(file for file, old in self._earlier.items() if file_id(file) == old)

    def output_for(self, file: Path, added_suffix: str = "") -> Output:
        """Return the output that stands for a file of the source."""
        target = self._path / f"{file.relative_to(self._source)}{added_suffix}"
        if self._overwrite:  # A link may lead from one tree into the other.
            real = Path(os.path.realpath(target))
            if real.is_relative_to(self._real_source) or real == Path(os.path.realpath(file)):
                raise UserError(f"{target} is part of the input, so it cannot be the output.")
        return Output(target, self._overwrite, synced=False)


def is_inside(path: Path, folder: Path) -> bool:
    """Whether the path is the folder or lies in it, once links are followed."""
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))


def write_file(path: Path, content: bytes | str) -> None:
    """Replace a file of nertagger's own in one step. A name that a user gave needs `Output`."""
    with _replacing(path) as stream:
        stream.write(content.encode() if isinstance(content, str) else content)


@contextmanager
def partial_beside(path: Path) -> Iterator[Path]:
    """Yield a free name beside `path`. When the block ends, whatever still has it is removed."""
    partial = path.with_name(f".{path.name[:40]}.{secrets.token_hex(_TOKEN_BYTES)}{PARTIAL}")
    missing = list(takewhile(lambda parent: not parent.exists(), path.parents))
    try:
        with _blaming(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            yield partial
    except UserError as error:
        raise UserError(str(error).replace(str(partial), str(path))) from None
    finally:
        _remove(partial)
        with suppress(OSError):  # They stay if anything has been put into them.
            for parent in missing:
                parent.rmdir()


def remove_partials(folder: Path, name: str | None = None) -> None:
    """Remove what a killed process was writing in a folder, or only in place of one name."""
    stem = glob.escape(name[:40]) if name else "*"
    for partial in folder.glob(f".{stem}.{'?' * 2 * _TOKEN_BYTES}{PARTIAL}"):
        _remove(partial)


def _remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()


def replace_together(moves: Iterable[tuple[Path, Path]], stale: Iterable[Path] = ()) -> None:
    """Remove the `stale` files, and move each source onto its target, with the latter's mode.

    Once begun, this is finished even after a signal, since half of a model is worse than either.
    """
    moves, stale = list(moves), list(stale)

    def finish() -> None:
        for file in stale:
            file.unlink(missing_ok=True)
        for source, target in moves:
            if source.exists():
                target.parent.mkdir(exist_ok=True)
                if target.exists():
                    shutil.copymode(target, source)
                source.replace(target)

    try:
        finish()
    except (KeyboardInterrupt, SystemExit):
        finish()
        raise


@contextmanager
def _replacing(path: Path, synced: bool = True) -> Iterator[BinaryIO]:
    with partial_beside(path) as partial:
        with partial.open("xb") as stream:
            if path.exists():
                shutil.copymode(path, partial)
            yield stream
            stream.flush()
            if synced:
                os.fsync(stream.fileno())
        partial.replace(path)


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    """Name the output in a system error. One in reading has become a `UserError` by now."""
    try:
        yield
    except OSError as error:
        raise UserError(f"{path}: cannot be written: {error.strerror or error}.") from None


def _descriptor_of(path: Path) -> int | None:
    """Return N for `/dev/fd/N` or a link to it, such as `/dev/stdout`, and 1 for `-`."""
    if path == STANDARD_STREAM:
        return 1
    for _ in range(8):
        if path.name.isdecimal() and os.path.realpath(path.parent) == os.path.realpath("/dev/fd"):
            return int(path.name)
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


def _is_part_of_model(path: Path) -> bool:
    if path.suffix.lower() in _WEIGHT_SUFFIXES:
        return True
    folder, name = path.parent, path.name.lower()
    if name in _BESIDE_WEIGHTS:
        return any((folder / f"model{suffix}").exists() for suffix in _WEIGHT_SUFFIXES)
    return name in _BESIDE_BEST and (folder / "best" / "model.json").exists()
