"""Fetching public corpora from their publishers' repositories."""

import logging
import sys
import tomllib
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory

from nertagger.errors import UserError, quote
from nertagger.io.outputs import Output

log = logging.getLogger(__name__)

GITHUB = "https://raw.githubusercontent.com"
_CONLL = (
    "CoNLL-2003 is licensed, so it cannot be downloaded. Put your own copy in data/conll2003/, as "
    "eng.train, eng.testa and eng.testb."
)


@dataclass(frozen=True)
class Publication:
    licence: str
    credit: str
    repository: str
    commit: str
    files: dict[str, str]
    """The SHA-256 of each path in the repository."""


def publications() -> dict[str, Publication]:
    table = tomllib.loads(files("nertagger.corpus").joinpath("sources.toml").read_text("utf-8"))
    return {name: Publication(**entry) for name, entry in table.items()}


def download(name: str, folder: Path, mirror: str = GITHUB, overwrite: bool = False) -> list[Path]:
    """Return the corpus's files in `folder/name`, after fetching those that are not there."""
    import pooch

    known = publications()
    name = name.lower()
    if name not in known:
        choices = f"there is no corpus {quote(name)}. Choose from: {', '.join(known)}."
        raise UserError(_CONLL if name.startswith("conll") else choices)
    corpus = known[name]
    fetched = []
    log.info(f"{name}, labelled by {corpus.credit}. Licence: {corpus.licence}.")
    pooch.get_logger().setLevel(logging.WARNING)
    for path, checksum in corpus.files.items():
        url = f"{mirror.rstrip('/')}/{corpus.repository}/{corpus.commit}/{path}"
        target = folder / name / Path(path).name
        fetched.append(target)
        if target.is_file() and pooch.file_hash(str(target)) == checksum:
            continue
        with Output(target, overwrite) as output, TemporaryDirectory() as scratch:
            output.check()
            try:
                copy = pooch.retrieve(url, checksum, path=scratch, progressbar=sys.stderr.isatty())
            except (OSError, ValueError) as error:
                raise UserError(f"{url} could not be fetched: {error}") from None
            with output.open() as stream:
                stream.write(Path(copy).read_bytes())
    return fetched


def how_to_get(path: Path) -> str | None:
    """Return advice for a missing file, if it belongs to a public corpus."""
    if path.parent.name == "conll2003":
        return _CONLL
    if path.parent.name in publications():
        return f"Fetch it with `nertagger download {path.parent.name}`."
    return None
