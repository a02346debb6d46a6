"""A sequence of examples, with what was noticed in reading them."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import overload

from nertagger.corpus.example import Example, types_of
from nertagger.corpus.findings import Findings
from nertagger.corpus.writing import OutputFormat, format_for, write
from nertagger.errors import count, quote
from nertagger.io.notebook import as_path, naming_keywords
from nertagger.io.outputs import Output
from nertagger.text.entity import marked_html
from nertagger.text.tags import Scheme

_SHOWN_EXAMPLES, _SHOWN_CHARACTERS = 5, 1000


@dataclass(repr=False, eq=False)
class Corpus(Sequence[Example]):
    """A sequence of examples. Get one from `nertagger.read`. It can be sliced and added to."""

    examples: list[Example] = field(default_factory=list)
    findings: Findings = field(default_factory=Findings)
    formats: dict[Path, str] = field(default_factory=dict)
    """Each file that was read, and how."""

    @property
    def labels(self) -> tuple[str, ...]:
        """The entity types that it has, in alphabetical order."""
        return tuple(sorted(types_of(self.examples)))

    @naming_keywords()
    def write(
        self,
        path: str | os.PathLike[str],
        format: OutputFormat | None = None,
        *,
        scheme: Scheme = "bio",
        overwrite: bool = False,
    ) -> None:
        """Write it to a file, whole or not at all.

        Args:
            path: The file. It cannot be one that the corpus was read from.
            format: `records`, `columns`, `label-studio`, `doccano` or `docbin`. By default, records
                if the name ends in `.jsonl`, and otherwise columns.
            scheme: The tags of columns: `bio`, `iobes`, `bilou`, `bmes`, `iob1` or `io`.
            overwrite: Replace the file if it exists.
        """
        with Output(as_path(path), overwrite) as output:
            format = format_for(output, format)
            output.check(*self.formats)
            write(self.examples, output, format, scheme)

    def __len__(self) -> int:
        return len(self.examples)

    def __iter__(self) -> Iterator[Example]:
        return iter(self.examples)

    @overload
    def __getitem__(self, index: int) -> Example: ...
    @overload
    def __getitem__(self, index: slice) -> "Corpus": ...
    def __getitem__(self, index: int | slice) -> "Example | Corpus":
        if isinstance(index, slice):
            return Corpus(self.examples[index], formats=self.formats)
        return self.examples[index]

    def __add__(self, other: Iterable[Example]) -> "Corpus":
        formats = other.formats if isinstance(other, Corpus) else {}
        return Corpus([*self.examples, *other], formats=self.formats | formats)

    def __repr__(self) -> str:
        entities = count(sum(len(example.spans) for example in self), "entity", "entities")
        return f"Corpus({count(len(self), 'example')}, {entities}, {quote(list(self.labels), 80)})"

    def _repr_html_(self) -> str:
        parts = [marked_html(repr(self), [])]
        for example in self.examples[:_SHOWN_EXAMPLES]:
            text = example.text[:_SHOWN_CHARACTERS]
            entities = [entity for entity in example.entities if entity.end <= len(text)]
            parts.append(marked_html(text + "…" * (len(example.text) > len(text)), entities))
        return "".join(parts)
