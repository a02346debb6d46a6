"""Arguments and options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from nertagger.errors import UserError, quote

if TYPE_CHECKING:
    from nertagger.config.schema import ReadingOptions

Model = Annotated[Path, Argument(help="A run folder or an exported model.", show_default=False)]
Device = Annotated[str, Option(help="auto, cpu, cuda or cuda:N.")]
Json = Annotated[bool, Option("--json", help="Print JSON, not a table.")]
Encoding = Annotated[str | None, Option(help="The encoding, if not UTF-8: latin-1, gbk, ...")]
Columns = Annotated[
    str | None, Option(help="Columns by number or header, as in token=2,tag=NER,sentence=1.")
]


def reading_options(encoding: str | None, columns: str | None) -> "ReadingOptions":
    from nertagger.config.schema import ReadingOptions

    pairs = [part.partition("=") for part in columns.split(",")] if columns else []
    if not all(role.strip() and where.strip() for role, _, where in pairs):
        raise UserError(f"--columns cannot be {quote(columns)}. Write it as token=1,tag=2.")
    named: dict[str, int | str] = {role.strip().lower(): where.strip() for role, _, where in pairs}
    return ReadingOptions(encoding=encoding, columns=named)
