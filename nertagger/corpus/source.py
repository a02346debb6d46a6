"""One file that is being read, with all that its reader needs to know."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from nertagger.config.schema import ReadingOptions
from nertagger.corpus.findings import Findings
from nertagger.corpus.sentence import Place
from nertagger.errors import UserError, quote


@dataclass(frozen=True)
class Source:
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

    def at(self, line: int, record: int = 0) -> Place:
        return Place(str(self.path), line, record)

    def named(self, *roles: str) -> dict[str, int | str]:
        """Where the user said that things are, for a format that has these `roles`."""
        known = *roles, *self.inputs
        for name in self.options.columns:
            if name not in known:
                raise UserError(
                    f"{self.path}: columns cannot name {quote(name)} here. For this format it can "
                    f"name: {', '.join(known) or 'nothing'}."
                )
        return {**self.inputs, **self.options.columns}
