"""The commands that put a model to work."""

import os
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from nertagger.cli.labelling import tasks_in
from nertagger.cli.options import (
    Model,
    Output,
    Running,
    SkipBad,
    To,
    check_holds_json_lines,
    check_skips_records,
    reads_data,
    runs_model,
    text_field,
    text_fields,
)
from nertagger.cli.output import printable
from nertagger.compressed import open_unpacked
from nertagger.errors import UserError, needs_extra
from nertagger.files import STANDARD_STREAM, on_disk
from nertagger.limits import MAX_READINGS
from nertagger.outputs import check_not_input, output_stream

if TYPE_CHECKING:
    from nertagger.config.schema import ReadingOptions
    from nertagger.inference.chunks import Texts
    from nertagger.inference.engine import Engine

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
    running: Running,
    model: Model,
    file: Text = STANDARD_STREAM,
    output: Output = STANDARD_STREAM,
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
) -> None:
    """Tag raw text, or a field of each record of a table."""
    check_not_input(output, file, running.rules)
    if n_best and (tokenized or options.columns):
        raise UserError("--n-best is for raw text. Leave it out, or --tokenized and --columns.")
    if to and (tokenized or n_best or json):
        raise UserError("--to writes a tool's file. Leave out --tokenized, --n-best and --json.")
    if tokenized:
        from nertagger.inference.evaluation import tagged_columns

        if json:
            raise UserError("--tokenized writes columns. Leave out --json or --tokenized.")
        engine = running.load(model)
        with on_disk(file) as path, output_stream(output) as stream:
            lines = tagged_columns(model, engine, path, options, min_confidence)
            stream.writelines(line.encode(errors="backslashreplace") for line in lines)
        return
    if given := options.model_dump(
        exclude_defaults=True, exclude={"encoding", "nested", "columns", "skip_bad"}
    ):
        flag = "--" + next(iter(given)).replace("_", "-")
        raise UserError(f"raw text has no use for {flag}. Leave it out, or give --tokenized.")
    field = text_field(options.columns) if to else text_field(options.columns, "entities")
    check_skips_records(options.skip_bad, bool(field))
    engine = running.load(model)
    if options.nested and not engine.spec.nested:
        raise UserError(f"{model} is flat. For --nested, train it with data.nested: true.")
    if to:
        from nertagger.labelling.tasks import prelabelled
        from nertagger.labelling.writing import write_tasks

        tasks = tasks_in(file, field, options.encoding, running.newlines, options.skip_bad)
        write_tasks(prelabelled(engine, tasks, min_confidence), output, to)
        return
    if field:
        from nertagger.inference.entity import confident
        from nertagger.tables.reading import TableOptions
        from nertagger.tables.rewriting import rewrite

        added, alone = str(options.columns.get("entities", "entities")), replace(engine, threads=1)

        def work(texts: "Texts") -> Any:
            return confident(alone.tag(texts)[0], min_confidence)

        table = TableOptions([field], options.encoding, options.skip_bad)
        rewrite(file, output, table, added, work, engine.threads)
        return
    from nertagger.cli import predictions

    check_holds_json_lines(output)
    tag = partial(predictions.tagged, min_confidence, n_best)
    on_terminal = output == STANDARD_STREAM and sys.stdout.isatty() and not json
    form = predictions.marked if on_terminal else predictions.records
    with open_unpacked(file) as source, output_stream(output) as stream:
        blocks = predictions.raw_documents(source, file, options.encoding, running.newlines)
        # A pipe's lines are answered as they come, without waiting for the next.
        ahead = source.seekable() and not n_best
        for text in predictions.for_each_block(
            lambda *both: form(tag(*both)), engine, blocks, ahead
        ):
            stream.write(text.encode(errors="backslashreplace"))
            stream.flush()


@runs_model
def redact(
    running: Running,
    model: Model,
    file: Text = STANDARD_STREAM,
    output: Output = STANDARD_STREAM,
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
) -> None:
    """Replace each entity by its type, as [PER]. A model misses some names."""
    check_not_input(output, file, running.rules)
    fields = text_fields(columns or ())
    check_skips_records(skip_bad, bool(fields))
    engine = running.load(model)
    from nertagger.cli import predictions
    from nertagger.inference.chunks import Texts
    from nertagger.inference.redaction import check_types, redacted

    chosen = engine.spec.types if types is None else [name.strip() for name in types.split(",")]
    check_types(engine, chosen)

    def work(engine: "Engine", texts: Texts) -> list[str]:
        return redacted(engine, texts, chosen, number, threshold)

    if fields:
        from nertagger.tables.reading import TableOptions
        from nertagger.tables.rewriting import rewrite

        alone = partial(work, replace(engine, threads=1))
        table = TableOptions(fields, encoding, skip_bad, every_item=True)
        rewrite(file, output, table, None, alone, engine.threads)
        return
    on_terminal = output == STANDARD_STREAM and sys.stdout.isatty()
    with open_unpacked(file) as source, output_stream(output) as stream:
        blocks = predictions.raw_documents(source, file, encoding, running.newlines, exact=True)
        done = predictions.for_each_block(
            lambda own, texts: work(own, Texts(texts)), engine, blocks, source.seekable()
        )
        texts: Iterator[str] = map("".join, done)
        if on_terminal:
            texts, encoding = (printable(text, lines=True) for text in texts), None
        for part in predictions.encoded(texts, encoding):
            stream.write(part)
            stream.flush()


@runs_model
def serve(
    running: Running,
    model: Model,
    host: Annotated[str, Option(help="0.0.0.0 opens it to other machines.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any that is free.")] = 8000,
) -> None:
    """Tag over HTTP. If NERTAGGER_TOKEN is set, requests must bear it."""
    with needs_extra("serve"):
        from nertagger.integrations.server import serve

    serve(running.load(model), host, port, os.environ.get("NERTAGGER_TOKEN") or None)
