"""A file that is being read, and what is worth telling the user about its data."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

from nertagger.config.schema import ReadingOptions
from nertagger.corpus.example import Location
from nertagger.errors import UserError, quote
from nertagger.io.files import decoded, open_input

log = logging.getLogger(__name__)

HEAD_SIZE = 2**17


class Severity(IntEnum):
    NOTE = logging.INFO
    WARNING = logging.WARNING
    SERIOUS = logging.ERROR


class Kind(NamedTuple):
    """A kind of finding. `what` heads the count of its cases, and `advice` follows them."""

    name: str
    severity: Severity
    what: str
    advice: str


BAD_ITEM = Kind("bad-item", Severity.WARNING, "Items that cannot be read", "They are left out.")


class Case(NamedTuple):
    location: Location
    detail: str

    def __str__(self) -> str:
        return f"{self.location}: {self.detail}"


class Findings:
    """Every case of each kind of finding."""

    def __init__(self) -> None:
        self._cases: dict[Kind, list[Case]] = {}

    def add(self, kind: Kind, location: Location, detail: str) -> None:
        self._cases.setdefault(kind, []).append(Case(location, detail))

    def __iter__(self) -> Iterator[tuple[Kind, list[Case]]]:
        """Yield each kind with its cases, the most severe first."""
        return iter(sorted(self._cases.items(), key=lambda item: -item[0].severity))

    def log(self) -> None:
        for kind, cases in self:
            level = min(kind.severity, logging.WARNING)
            log.log(
                level,
                f"{kind.what}: {len(cases):,}, first at {str(cases[0]).removesuffix('.')}. "
                f"{kind.advice}",
            )
            if kind is BAD_ITEM:
                for case in cases[1:]:
                    log.warning(f"Also left out: {case}")


@dataclass(frozen=True)
class Source:
    """One file of labelled data, how to read it, and where to report what is found."""

    path: Path
    options: ReadingOptions
    findings: Findings
    inputs: Mapping[str, int | str] = field(default_factory=dict)
    """The further columns that a model reads, and where its training data had them."""
    training: bool = False
    """Whether a sentence that is too long to train on is refused."""
    labelled: bool = True
    """If not, tokens may come without tags."""
    repeat: int = 0
    """How often the split has named this file before. A file that is named twice counts twice."""
    name: Path | None = None
    """What the user calls it, if `path` is an unpacked copy."""

    def at(self, line: int, record: int = 0) -> Location:
        return Location(str(self.name or self.path), line, record)

    def opening(self) -> bytes:
        """Return the first bytes, to tell the format by. A pipe gives none, as it is read once."""
        with open_input(self.path) as stream:
            return stream.read(HEAD_SIZE) if self.path.is_file() else b""

    def head(self) -> str:
        """Return the `opening` as text."""
        return decoded(self.opening(), self.options.encoding) if self.path.is_file() else ""

    @contextmanager
    def item(self, location: Location) -> Iterator[None]:
        """Wrap the reading of one record or sentence. With `skip_bad`, a fault skips only that."""
        try:
            yield
        except UserError as error:
            if not self.options.skip_bad:
                raise UserError(f"{error} To leave such items out, give --skip-bad.") from None
            self.findings.add(BAD_ITEM, location, str(error).removeprefix(f"{location}: "))

    def without_columns(self) -> "Source":
        return replace(self, options=self.options.model_copy(update={"columns": {}}))

    def named(self, *roles: str) -> dict[str, int | str]:
        """Return the columns that the user named. One that is not among `roles` is refused."""
        known = *roles, *self.inputs
        for name in self.options.columns:
            if name not in known:
                raise UserError(
                    f"{self.path}: columns cannot name {quote(name)} here. For this format it can "
                    f"name: {', '.join(known) or 'nothing'}."
                )
        return {**self.inputs, **self.options.columns}
