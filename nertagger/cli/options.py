"""Arguments and options that several commands share."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from nertagger.errors import UserError, quote

Model = Annotated[Path, Argument(help="A run folder or an exported model.", show_default=False)]
Data = Annotated[Path, Argument(help="Labelled data: a file or a folder.", show_default=False)]
Device = Annotated[str, Option(help="auto, cpu, cuda or cuda:N.")]
Json = Annotated[bool, Option("--json", help="Print JSON, not a table.")]


def _reading_flags(
    encoding: Annotated[str | None, Option(help="If not UTF-8: latin-1, gbk, ...")] = None,
    format: Annotated[
        str,
        Option(help="columns, tokens, records, doccano, label-studio, prodigy, cluener or brat."),
    ] = "auto",
    columns: Annotated[
        str | None, Option(help="By number, header or JSON key, as in token=2,tag=NER.")
    ] = None,
    label_names: Annotated[
        str | None, Option(help="Names for tags that are numbers, as in O,B-PER,I-PER.")
    ] = None,
    strip_positions: Annotated[
        bool, Option("--strip-positions", help="Remove the number glued to each character.")
    ] = False,
) -> dict[str, Any]:
    pairs = [part.partition("=") for part in columns.split(",")] if columns else []
    if not all(role.strip() and where.strip() for role, _, where in pairs):
        raise UserError(f"--columns cannot be {quote(columns)}. Write it as token=1,tag=2.")
    return {
        "encoding": encoding,
        "format": format,
        "columns": {role.strip().lower(): where.strip() for role, _, where in pairs},
        "label_names": label_names,
        "strip_positions": strip_positions,
    }


def reads_data(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's `options` parameter by a flag for each of the `ReadingOptions`."""
    own, flags = inspect.signature(command), dict(inspect.signature(_reading_flags).parameters)
    for name in own.parameters.keys() & flags.keys():  # `export` has a --format of its own.
        flags[name] = flags[name].replace(name=f"data_{name}")

    @wraps(command)
    def with_flags(**arguments: Any) -> None:
        from nertagger.config.loading import reading_options

        values = _reading_flags(**{name: arguments.pop(flag.name) for name, flag in flags.items()})
        command(options=reading_options(values), **arguments)

    parameters = [*(p for p in own.parameters.values() if p.name != "options"), *flags.values()]
    with_flags.__signature__ = own.replace(parameters=parameters)  # type: ignore[attr-defined]
    with_flags.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return with_flags
