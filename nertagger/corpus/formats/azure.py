"""The labels file of Azure's custom named entity recognition, which names a file for each text."""

import re
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel, ValidationError

from nertagger.corpus.example import Example
from nertagger.corpus.findings import Source
from nertagger.corpus.formats.fields import Text
from nertagger.corpus.formats.marks import Mark
from nertagger.corpus.formats.offsets import MarkedText, OffsetRule
from nertagger.corpus.formats.records import examples_of
from nertagger.errors import UserError, quote
from nertagger.io.files import read_text

_SIGN = re.compile(
    r'"region(?:Offset|Start)"\s*:|"projectKind"\s*:\s*"CustomEntityRecognition"', re.I
)


class _Label(BaseModel):
    category: Text
    offset: int
    length: int


class _Region(BaseModel):
    labels: list[_Label] = []


class _Document(BaseModel):
    location: Text
    entities: list[_Region] = []


class _Assets(BaseModel):
    documents: list[_Document]


class _Project(BaseModel):
    assets: _Assets


def is_azure(source: Source) -> bool:
    return source.path.suffix.lower() == ".json" and bool(_SIGN.search(source.head()))


def azure_texts(source: Source) -> list[Path]:
    """Return the text files that a labels file names."""
    return [source.path.parent / document.location for document in _documents(source)]


def read_azure(source: Source) -> tuple[list[Example], str]:
    source.named()  # This refuses any named column.
    texts = list(_texts(source))
    examples, rule = examples_of(
        texts, OffsetRule("utf-16"), source, doubtful_if_empty=source.labelled
    )
    return examples, f"Azure labels; {rule}"


def _texts(source: Source) -> Iterator[MarkedText]:
    for number, document in enumerate(_documents(source), 1):
        location = source.at(1, number)
        name = Path(document.location)
        file = source.path.parent / name
        with source.item(location):
            if name.is_absolute() or ".." in name.parts or not file.is_file():
                raise UserError(
                    f"{location}: this Azure labels file names the text "
                    f"{quote(document.location)}, which is not in its folder. Copy the texts there "
                    "from the storage container."
                )
            marks = [
                Mark(start=label.offset, end=label.offset + label.length, label=label.category)
                for region in document.entities
                for label in region.labels
            ]
            yield MarkedText(read_text(file, source.options.encoding), marks, location)


def _documents(source: Source) -> list[_Document]:
    try:
        content = read_text(source.path, source.options.encoding).removeprefix("\ufeff")
        return _Project.model_validate_json(content).assets.documents
    except ValidationError as error:
        fault = error.errors()[0]
        where = ".".join(map(str, fault["loc"])) or "the file"
        raise UserError(
            f"{source.path}: not an Azure labels file of version 2022-05-01 or later ({where}: "
            f"{fault['msg'].lower()}). Export the project again."
        ) from None
