"""Arguments and options that several commands share."""

import gc
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple

from typer import Argument, Option

from nertagger.errors import UserError, quote

if TYPE_CHECKING:
    from nertagger.api import Tagger
    from nertagger.config.schema import ReadingOptions

Model = Annotated[Path, Argument(help="A run folder or an exported model.", show_default=False)]
Data = Annotated[Path, Argument(help="Labelled data: a file or a folder.", show_default=False)]
Threads = Annotated[int | None, Option(min=1, max=1024, help="How many CPU threads to use.")]
OutputFile = Annotated[
    Path, Option("--output", "-o", help="The file to write. By default, standard output.")
]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace the output if it exists, but never an input.")
]
SkipBad = Annotated[
    bool, Option("--skip-bad", help="Leave out, and list, the items that cannot be read.")
]
Encoding = Annotated[str | None, Option(help="If not UTF-8: latin-1, gbk, ...")]
Json = Annotated[bool, Option("--json", help="Print JSON, not a table.")]
To = Annotated[
    Literal["label-studio", "doccano", "docbin"] | None,
    Option(help="Write a file that this tool imports.", case_sensitive=False),
]
Types = Annotated[str | None, Option(help="Hide only these, as in PER,EMAIL.")]
Threshold = Annotated[
    float | None,
    Option(
        min=1e-6,
        max=1,
        help="Hide each token that is so likely to be in an entity. By default, as training chose.",
    ),
]
Host = Annotated[str, Option(help="0.0.0.0 opens it to other machines.")]
Port = Annotated[int, Option(min=0, max=65535, help="0 takes any that is free.")]
AllowHost = Annotated[
    list[str] | None,
    Option(help="A name that a proxy on this machine is reached by. Repeat it for more."),
]
ConfigFile = Annotated[Path, Argument(help="A YAML config.", show_default=False)]
Overrides = Annotated[
    list[str] | None, Argument(metavar="[KEY=VALUE]...", help="As in training.epochs=3.")
]
Command = Callable[..., None]


def _reading_flags(
    encoding: Encoding = None,
    format: Annotated[
        str,
        Option(help="columns, tokens, records, inline, doccano, label-studio, prodigy, brat, ..."),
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
    nested: Annotated[
        bool, Option("--nested", help="Keep spans that overlap, and read every column of tags.")
    ] = False,
    offsets: Annotated[
        str, Option(help="What offsets count: code-points, utf-16, bytes or tokens.")
    ] = "auto",
    ends: Annotated[str, Option(help="Whether ends are exclusive or inclusive.")] = "auto",
    skip_bad: SkipBad = False,
) -> "ReadingOptions":
    from nertagger.config.loading import reading_options

    flags = {
        "encoding": encoding,
        "format": format,
        "columns": parse_columns(columns),
        "label_names": label_names,
        "strip_positions": strip_positions,
        "nested": nested,
        "offsets": offsets,
        "ends": ends,
        "skip_bad": skip_bad,
    }
    return reading_options(flags)


def keywords(options: "ReadingOptions") -> dict[str, Any]:
    """Return the reading flags that were given, as the API takes them."""
    return options.model_dump(exclude_defaults=True)


def parse_columns(columns: str | None) -> dict[str, int | str]:
    pairs = [part.partition("=") for part in columns.split(",")] if columns else []
    if not all(role.strip() and where.strip() for role, _, where in pairs):
        raise UserError(
            f"--columns cannot be {quote(columns)}. Write it as token=1,tag=2 or as text=FIELD."
        )
    named = [(role.strip().lower(), where.strip()) for role, _, where in pairs]
    if len(dict(named)) < len({*named}):
        raise UserError(f"--columns cannot be {quote(columns)}. Give each role one field.")
    return dict(named)


def parse_types(types: str | None) -> list[str] | None:
    return None if types is None else [name.strip() for name in types.split(",")]


def text_fields(flags: Sequence[str]) -> list[str]:
    """Of any number of `text=FIELD`, in one flag or in several."""
    pairs = (parse_columns(pair) for flag in flags for pair in flag.split(","))
    return [field for pair in pairs if (field := text_field(pair))]


def text_field(columns: Mapping[str, int | str], *others: str) -> str | None:
    if columns and ("text" not in columns or columns.keys() - {"text", *others}):
        raise UserError(
            f"--columns cannot name {quote([*columns])} here. Name a table's field with "
            "--columns text=FIELD" + (", or give --tokenized." if others else ".")
        )
    return str(columns["text"]) if columns else None


def config_overrides(
    arguments: list[str] | None, device: str | None, threads: int | None
) -> dict[str, Any]:
    from nertagger.config.loading import parse_overrides

    flags = {key: flag for key, flag in {"device": device, "threads": threads}.items() if flag}
    return parse_overrides(arguments or []) | flags


def _inference_flags(
    device: Annotated[str, Option(help="auto, cpu, cuda or cuda:N.")] = "auto",
    precision: Annotated[
        Literal["auto", "int8", "float32"],
        Option(help="auto takes int8 where it cost little on dev.", case_sensitive=False),
    ] = "auto",
    threads: Threads = None,
    newlines: Annotated[
        Literal["break", "space"] | None,
        Option(
            help="Whether one line break ends a sentence (break, the default) or is a space.",
            case_sensitive=False,
        ),
    ] = None,
    rules: Annotated[
        Path | None, Option(help="A YAML file of patterns, and of names to find or to leave.")
    ] = None,
) -> "InferenceOptions":
    return InferenceOptions(device, precision, threads, newlines, rules)


class InferenceOptions(NamedTuple):
    """How a model is to be run."""

    device: str
    precision: Literal["auto", "int8", "float32"]
    threads: int | None
    newlines: Literal["break", "space"] | None
    rules: Path | None

    def load(self, model: Path) -> "Tagger":
        with _without_collecting():
            from nertagger.api import load

            return load(model, **self._asdict())


@contextmanager
def _without_collecting() -> Iterator[None]:
    """Modules and models live as long as the command, so searching them for garbage is wasted."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _in_place_of(parameter: str, make: Callable[..., Any]) -> Callable[[Command], Command]:
    """A decorator that replaces a command's parameter by the flags from which `make` makes it."""

    def decorate(command: Command) -> Command:
        signature, flags = inspect.signature(command), dict(inspect.signature(make).parameters)
        for name in (
            signature.parameters.keys() & flags.keys()
        ):  # `export` has a --format of its own.
            flags[name] = flags[name].replace(name=f"data_{name}")

        @wraps(command)
        def with_flags(**arguments: Any) -> None:
            made = make(**{name: arguments.pop(flag.name) for name, flag in flags.items()})
            command(**{parameter: made}, **arguments)

        parameters = [
            *(p for p in signature.parameters.values() if p.name != parameter),
            *flags.values(),
        ]
        with_flags.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        with_flags.__annotations__ = {p.name: p.annotation for p in parameters}
        return with_flags

    return decorate


reads_data = _in_place_of("options", _reading_flags)
runs_model = _in_place_of("inference", _inference_flags)
