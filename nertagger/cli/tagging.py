"""The commands that put a model to work."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import nertagger
from nertagger.cli.options import (
    InferenceOptions,
    Model,
    OutputFile,
    Overwrite,
    SkipBad,
    To,
    check_skips_records,
    reads_data,
    runs_model,
    text_field,
    text_fields,
)
from nertagger.errors import UserError, needs_extra
from nertagger.io.files import STANDARD_STREAM, on_disk
from nertagger.io.limits import MAX_READINGS
from nertagger.io.outputs import Output

if TYPE_CHECKING:
    from nertagger.config.schema import ReadingOptions

Text = Annotated[
    Path,
    Argument(
        help="Raw text, a document a line, or with --columns text=FIELD, JSON, CSV or "
        "Parquet. By default, standard input.",
        show_default=False,
    ),
]


@reads_data
@runs_model
def predict(
    options: "ReadingOptions",
    inference: InferenceOptions,
    model: Model,
    file: Text = STANDARD_STREAM,
    output: OutputFile = STANDARD_STREAM,
    tokenized: Annotated[
        bool, Option("--tokenized", help="Read a token a row, and write columns for `score`.")
    ] = False,
    min_confidence: Annotated[
        float, Option(min=0, max=1, help="Leave out entities that are less probable.")
    ] = 0,
    n_best: Annotated[
        int | None,
        Option(min=1, max=MAX_READINGS, help="Add this many of each text's likeliest readings."),
    ] = None,
    json: Annotated[bool, Option("--json", help="Print JSON even to a terminal.")] = False,
    to: To = None,
    overwrite: Overwrite = False,
) -> None:
    """Tag raw text, or a field of each record of a table."""
    if n_best and (tokenized or options.columns):
        raise UserError("--n-best is for raw text. Leave it out, or --tokenized and --columns.")
    if to and (tokenized or n_best or json):
        raise UserError("--to writes a tool's file. Leave out --tokenized, --n-best and --json.")
    if tokenized and json:
        raise UserError("--tokenized writes columns. Leave out --json or --tokenized.")
    field = None if tokenized else _field_to_tag(options, for_tool=bool(to))
    from nertagger.tagging import streaming

    fields = [field] if field else []
    text = streaming.TextFile(file, options.encoding, inference.newlines, fields, options.skip_bad)
    with Output(output, overwrite) as out:
        engine = inference.load(model).engine
        if options.nested and not (engine.spec.nested or tokenized):
            raise UserError(f"{model} is flat. For --nested, train it with data.nested: true.")
        if tokenized:
            from nertagger.evaluation.run_record import RunRecord
            from nertagger.evaluation.scoring import tagged_columns

            out.check_suffix("columns", ".conll", ".tsv")
            with on_disk(file) as path:
                out.write(tagged_columns(RunRecord(model), engine, path, options, min_confidence))
        elif to:
            from nertagger.corpus.writing import format_for, write

            out.check(file)
            write(streaming.prelabelled(engine, text, min_confidence), out, format_for(out, to))
        elif field:
            key = str(options.columns.get("entities", "entities"))
            streaming.tag_table(engine, text, out, min_confidence, key)
        else:
            marked = out.is_terminal and not json
            streaming.tag_text(engine, text, out, min_confidence, n_best, marked)


def _field_to_tag(options: "ReadingOptions", for_tool: bool) -> str | None:
    """Return the field that --columns names, and refuse the flags that only tokens need."""
    if given := options.model_dump(
        exclude_defaults=True, exclude={"encoding", "nested", "columns", "skip_bad"}
    ):
        flag = "--" + next(iter(given)).replace("_", "-")
        raise UserError(f"raw text has no use for {flag}. Leave it out, or give --tokenized.")
    field = text_field(options.columns) if for_tool else text_field(options.columns, "entities")
    check_skips_records(options.skip_bad, bool(field))
    return field


@runs_model
def redact(
    inference: InferenceOptions,
    model: Model,
    file: Text = STANDARD_STREAM,
    output: OutputFile = STANDARD_STREAM,
    types: Annotated[str | None, Option(help="Only these, as in PER,LOC.")] = None,
    number: Annotated[
        bool, Option("--number", help="Give each name of a document one number, as in [PER_1].")
    ] = False,
    threshold: Annotated[
        float | None,
        Option(min=1e-6, max=1, help="Also hide each token that is so likely to be in an entity."),
    ] = None,
    columns: Annotated[
        list[str] | None, Option(help="The fields of records, as in text=subject,text=body.")
    ] = None,
    encoding: Annotated[str | None, Option(help="If not UTF-8: latin-1, gbk, ...")] = None,
    skip_bad: SkipBad = False,
    overwrite: Overwrite = False,
) -> None:
    """Replace each entity by its type, as [PER]. A model misses some names."""
    from nertagger.tagging.streaming import TextFile, redact_file

    fields = text_fields(columns or ())
    check_skips_records(skip_bad, bool(fields))
    text = TextFile(file, encoding, inference.newlines, fields, skip_bad)
    with Output(output, overwrite) as out:
        engine = inference.load(model).engine
        chosen = engine.spec.types if types is None else [name.strip() for name in types.split(",")]
        redact_file(engine, text, out, chosen, number, threshold)


@runs_model
def serve(
    inference: InferenceOptions,
    model: Model,
    host: Annotated[str, Option(help="0.0.0.0 opens it to other machines.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any that is free.")] = 8000,
    allow_host: Annotated[
        list[str] | None,
        Option(help="A name that a proxy on this machine is reached by. Repeat it for more."),
    ] = None,
) -> None:
    """Tag over HTTP. If NERTAGGER_TOKEN is set, requests must bear it."""
    with needs_extra("serve"):
        from nertagger.web.server import serve

    from nertagger.bundle.storage import digest, weights_digest

    engine = inference.load(model).engine
    rules = engine.spec.rules and engine.spec.rules.to_json()
    model_id = digest([weights_digest(model), rules, engine.newlines])
    serve(engine, model_id, host, port, os.environ.get("NERTAGGER_TOKEN"), allow_host or ())


def compile() -> None:
    """Compile the code that tags now, so that no later start waits for it."""
    nertagger.compile_kernels()
