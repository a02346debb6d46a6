"""The static vectors of a spaCy pipeline. Only its vocabulary is opened: none of its code runs."""

import re
from collections.abc import Container
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from nertagger.errors import UserError, needs_extra
from nertagger.features.vectors import Table

_PACKAGE_NAME = re.compile(r"[a-z]{2,3}_\w+_(sm|md|lg|trf)")


def find_vocabulary(source: str) -> Path | None:
    """The `vocab` folder of the pipeline that `source` names, as a package or a folder."""
    folder = Path(source).expanduser()
    if not folder.exists() and source.isidentifier():
        if (package := find_spec(source)) and package.origin:
            folder = Path(package.origin).parent
        elif _PACKAGE_NAME.fullmatch(source):
            raise UserError(
                f"model.vectors: spaCy's {source} is not installed. Run `python -m spacy download "
                f"{source}`, or give its folder."
            )
    # A package holds its pipeline in a folder that is named for the version.
    for vocabulary in (folder, folder / "vocab", *sorted(folder.glob("*/vocab"))):
        if (vocabulary / "strings.json").is_file():
            return vocabulary
    return None


def read_spacy_vectors(
    vocabulary: Path, limit: int, needed: Container[str]
) -> tuple[list[str], list[int], Table]:
    """The `limit` commonest words and any whose lower case is `needed`, their rows, and the table.

    spaCy lists the words by frequency, and many may share a row.
    """
    with needs_extra("spacy"):
        from spacy.vocab import Vocab

    try:
        vocab = Vocab().from_disk(vocabulary, exclude=["lookups"])
    except (OSError, ValueError, EOFError) as error:
        raise UserError(f"{vocabulary}: spaCy cannot read it ({error}). Fetch it again.") from None
    kept = {}
    for number, (key, row) in enumerate(vocab.vectors.key2row.items()):
        if key not in vocab.strings:
            continue
        word = vocab.strings[key]
        if word.split() == [word] and (number < limit or word.lower() in needed):
            kept[word] = row
    if not kept:
        raise UserError(
            f"{vocabulary}: holds no word vectors. spaCy's small and transformer pipelines have "
            "none, and floret's are not read. Choose one whose name ends in _md or _lg."
        )
    numbers = {row: number for number, row in enumerate(dict.fromkeys(kept.values()))}
    table = np.asarray(vocab.vectors.data, np.float32)[list(numbers)]
    return list(kept), [numbers[row] for row in kept.values()], table
