"""What is worth telling a user about their data: changes made in reading it, and faults in it."""

import logging
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from nertagger.corpus.sentence import Place

log = logging.getLogger(__name__)


class Severity(IntEnum):
    NOTE = logging.INFO
    WARNING = logging.WARNING
    SERIOUS = logging.ERROR


class Kind(NamedTuple):
    name: str
    severity: Severity
    what: str
    advice: str


BAD_ITEM = Kind("bad-item", Severity.WARNING, "Items that cannot be read", "They are left out.")


class Case(NamedTuple):
    place: Place
    detail: str

    def __str__(self) -> str:
        return f"{self.place}: {self.detail}"


class Findings:
    """Every case of each kind of finding."""

    def __init__(self) -> None:
        self._cases: dict[Kind, list[Case]] = {}

    def add(self, kind: Kind, place: Place, detail: str) -> None:
        self._cases.setdefault(kind, []).append(Case(place, detail))

    def __iter__(self) -> Iterator[tuple[Kind, list[Case]]]:
        """The gravest kinds first."""
        return iter(sorted(self._cases.items(), key=lambda item: -item[0].severity))

    def log(self) -> None:
        for kind, cases in self:
            level = min(kind.severity, logging.WARNING)
            log.log(level, f"{kind.what}: {len(cases):,}, first at {cases[0]}. {kind.advice}")
            for case in cases[1:] if kind is BAD_ITEM else ():
                log.warning(f"Also left out: {case}")
