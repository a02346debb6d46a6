"""The commands that put a model to work."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import nertagger
from nertagger.cli.options import (
    AllowHost,
    Encoding,
    Host,
    InferenceOptions,
    Model,
    OutputFile,
    Overwrite,
    Port,
    SkipBad,
    Threshold,
    To,
    Types,
    parse_types,
    reads_data,
    runs_model,
    text_field,
    text_fields,
)
from nertagger.errors import UserError, needs_extra, withholding_text
from nertagger.io.files import STANDARD_STREAM, on_disk
from nertagger.io.limits import MAX_READINGS
from nertagger.io.outputs import Output

if TYPE_CHECKING:
    from nertagger.config.schema import ReadingOptions

Text = Annotated[
    Path,
    Argument(
        help="Raw text, a document such as a PDF, or a folder of those. With --columns "
        "text=FIELD, JSON, CSV or Parquet. By default, standard input.",
        show_default=False,
    ),
]
OutputTree = Annotated[
    Path, Option("--output", "-o", help="A file or a folder. By default, standard output.")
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
    mentions: Annotated[
        bool, Option("--mentions", help="Write a table of each distinct entity, and where it is.")
    ] = False,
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
    if mentions and (tokenized or n_best or to):
        raise UserError("--mentions writes a table. Leave out --tokenized, --n-best and --to.")
    field = None if tokenized else _field_to_tag(options, for_tool=bool(to or mentions))
    from nertagger.tagging import streaming

    text = streaming.text_file(file, options.encoding, inference.newlines, field, options.skip_bad)
    if n_best and text.fields:
        raise UserError("--n-best is for a file of raw text. Leave it out.")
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
        elif mentions:
            out.check(file)
            streaming.write_mentions(engine, text, out, min_confidence, json)
        elif text.fields:
            key = str(options.columns.get("entities", "entities"))
            streaming.tag_table(engine, text, out, min_confidence, key)
        else:
            marked = out.is_terminal and not json
            streaming.tag_text(engine, text, out, min_confidence, n_best, marked)
    text.unread.check()


def _field_to_tag(options: "ReadingOptions", for_tool: bool) -> str | None:
    """Return the field that --columns names, and refuse the flags that only tokens need."""
    from nertagger.tagging.streaming import check_skips_records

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
    output: OutputTree = STANDARD_STREAM,
    types: Types = None,
    number: Annotated[
        bool, Option("--number", help="Number each distinct name of a document: [PER_1].")
    ] = False,
    threshold: Threshold = None,
    key: Annotated[
        Path | None, Option(help="Number names across all files, and keep them here for `restore`.")
    ] = None,
    audit: Annotated[
        Path | None, Option(help="Write where each replacement is, as JSON lines without its text.")
    ] = None,
    each_line: Annotated[
        bool, Option("--each-line", help="Take each line for a document, and write it at once.")
    ] = False,
    columns: Annotated[
        list[str] | None, Option(help="The fields of records, as in text=subject,text=body.")
    ] = None,
    encoding: Encoding = None,
    skip_bad: SkipBad = False,
    overwrite: Overwrite = False,
) -> None:
    """Replace what is likely a name by its type, as [PER]. A model misses some names."""
    from nertagger.tagging.streaming import check_skips_records

    fields = text_fields(columns or ())
    check_skips_records(skip_bad, bool(fields))
    # So that the model's files and the rules count as input too.
    with Output(output), Output(audit or output), Output(key or output), withholding_text():
        tagger = inference.load(model)
    tagger.redact_files(
        file,
        output,
        types=parse_types(types),
        number=number,
        threshold=threshold,
        key=key,
        audit=audit,
        fields=fields,
        each_line=each_line,
        encoding=encoding,
        skip_bad=skip_bad,
        overwrite=overwrite,
    )


def restore(
    key: Annotated[Path, Argument(help="The file of `redact --key`.", show_default=False)],
    file: Annotated[
        Path, Argument(help="A file or a folder. By default, standard input.", show_default=False)
    ] = STANDARD_STREAM,
    output: OutputTree = STANDARD_STREAM,
    encoding: Encoding = None,
    overwrite: Overwrite = False,
) -> None:
    """Put the names of a key back in place of their placeholders."""
    nertagger.restore_files(file, output, key, encoding=encoding, overwrite=overwrite)


@runs_model
def serve(
    inference: InferenceOptions,
    model: Model,
    host: Host = "127.0.0.1",
    port: Port = 8000,
    allow_host: AllowHost = None,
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
