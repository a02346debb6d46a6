"""One file that is being read, with all that its reader needs to know."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from nertagger.config.schema import ReadingOptions
from nertagger.corpus.findings import BAD_ITEM, Findings
from nertagger.corpus.sentence import Place
from nertagger.errors import UserError, quote
from nertagger.files import decoded, open_input

HEAD_SIZE = 2**17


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
    name: Path | None = None
    """What the user calls it, if `path` is an unpacked copy."""

    def at(self, line: int, record: int = 0) -> Place:
        return Place(str(self.name or self.path), line, record)

    def opening(self) -> bytes:
        """The first bytes, to tell the format by. Empty for a pipe, which is read only once."""
        with open_input(self.path) as stream:
            return stream.read(HEAD_SIZE) if self.path.is_file() else b""

    def head(self) -> str:
        """The `opening` as text."""
        return decoded(self.opening(), self.options.encoding) if self.path.is_file() else ""

    @contextmanager
    def item(self, place: Place) -> Iterator[None]:
        """Around the reading of one record or sentence, which the user may have us skip."""
        try:
            yield
        except UserError as error:
            if not self.options.skip_bad:
                raise UserError(f"{error} To leave such items out, give --skip-bad.") from None
            self.findings.add(BAD_ITEM, place, str(error).removeprefix(f"{place}: "))

    def without_columns(self) -> "Source":
        return replace(self, options=self.options.model_copy(update={"columns": {}}))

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
