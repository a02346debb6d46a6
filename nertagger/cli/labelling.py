"""The commands that make labels, and choose what to label."""

import logging
import signal
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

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
    To,
    parse_columns,
    parse_types,
    runs_model,
    text_field,
)
from nertagger.errors import UserError, count
from nertagger.io.files import STANDARD_STREAM
from nertagger.io.outputs import Output

if TYPE_CHECKING:
    from nertagger.tagging.streaming import TextFile
    from nertagger.text.splitting import Newlines

log = logging.getLogger(__name__)

Columns = Annotated[str | None, Option(help="The field of records, as in text=body.")]
TextEnds = Annotated[
    Literal["break", "space"] | None,
    Option(help="With space, only an empty line ends a text.", case_sensitive=False),
]


def label(
    pool: Annotated[
        Path,
        Argument(help="Texts: one on each line, a table, a folder, or what prelabel wrote."),
    ],
    output: Annotated[
        Path, Option("--output", "-o", help="The .jsonl file of answers, to begin or to carry on.")
    ],
    types: Annotated[
        str | None,
        Option(help="As in PER,LOC. By default, those of the model, the rules and the pool."),
    ] = None,
    model: Annotated[Path | None, Option(help="A run folder or a bundle to start from.")] = None,
    rules: Annotated[Path | None, Option(help="A YAML file of names and patterns.")] = None,
    port: Port = 8000,
    host: Host = "127.0.0.1",
    allow_host: AllowHost = None,
    columns: Columns = None,
    encoding: Encoding = None,
    newlines: TextEnds = None,
    skip_bad: SkipBad = False,
) -> None:
    """Label texts in a browser, while a model learns from the answers."""
    field = text_field(parse_columns(columns))
    page = nertagger.label(
        pool,
        output,
        types=parse_types(types),
        model=model,
        rules=rules,
        port=port,
        host=host,
        allow_hosts=allow_host or (),
        columns={"text": field} if field else None,
        encoding=encoding,
        newlines=newlines,
        skip_bad=skip_bad,
    )
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    with suppress(SystemExit), page:  # SIGTERM is as good a way to finish as Ctrl-C.
        log.info("Open that in a browser. Each answer is saved at once. To finish, press Ctrl-C.")
        page.wait()


def prelabel(
    text: Annotated[
        list[Path], Argument(help="Unlabelled texts: one on each line, a table, or a folder.")
    ],
    output: OutputFile = STANDARD_STREAM,
    rules: Annotated[Path | None, Option(help="A YAML file of names and patterns.")] = None,
    llm: Annotated[
        str | None, Option(metavar="URL", help="An OpenAI-compatible API to send the text to.")
    ] = None,
    llm_model: Annotated[str | None, Option(metavar="NAME", help="The model to ask there.")] = None,
    types: Annotated[
        Path | None, Option(help="With --llm: YAML, with a type and its description on each line.")
    ] = None,
    examples: Annotated[
        Path | None, Option(help="With --llm: checked sentences. The most similar are shown.")
    ] = None,
    parallel: Annotated[int, Option(min=1, max=256, help="How many requests at a time.")] = 4,
    timeout: Annotated[float, Option(min=0.01, help="Seconds to wait for an answer.")] = 300,
    cache: Annotated[Path, Option(help="The folder that keeps answers.")] = Path("runs/.cache"),
    columns: Columns = None,
    encoding: Encoding = None,
    newlines: TextEnds = None,
    skip_bad: SkipBad = False,
    overwrite: Overwrite = False,
) -> None:
    """Make first labels from lists of names, or with a language model."""
    from nertagger.corpus.writing import format_for, write
    from nertagger.labelling.prelabel import Unfinished
    from nertagger.tagging.streaming import example_blocks

    files = [_pool(path, columns, encoding, newlines, skip_bad) for path in text]
    with Output(output, overwrite) as out:
        format = format_for(out, "records")
        out.check(*text, *filter(None, (rules, types, examples)))
        blocks = chain.from_iterable(map(example_blocks, files))
        try:
            labelled = nertagger.prelabel(
                chain.from_iterable(blocks),
                rules=rules,
                llm=llm,
                llm_model=llm_model,
                types=types,
                examples=examples,
                parallel=parallel,
                timeout=timeout,
                cache=cache,
            )
        except Unfinished as error:
            if error.labelled:
                write(error.labelled, out, format)
                log.info(f"Wrote what there is to {output}. To complete it, add --overwrite.")
            raise
        write(labelled, out, format)
    for file in files:
        file.unread.check()


def _pool(
    path: Path,
    columns: str | None,
    encoding: str | None,
    newlines: "Newlines | None",
    skip_bad: bool,
) -> "TextFile":
    from nertagger.tagging.streaming import pool_file

    return pool_file(path, encoding, newlines, text_field(parse_columns(columns)), skip_bad)


@runs_model
def suggest(
    inference: InferenceOptions,
    model: Model,
    pool: Annotated[
        Path, Argument(help="Unlabelled texts: one on each line, a table, or a folder.")
    ],
    number: Annotated[int, Option("--number", "-n", min=1, help="How many to choose.")] = 100,
    output: OutputFile = STANDARD_STREAM,
    to: To = None,
    columns: Columns = None,
    encoding: Encoding = None,
    train: Annotated[
        list[Path] | None,
        Option(help="Labelled data whose texts are left out, beside those that the run has seen."),
    ] = None,
    skip_bad: SkipBad = False,
    overwrite: Overwrite = False,
) -> None:
    """Choose the texts most worth labelling, and pre-label them."""
    from nertagger.corpus.writing import format_for, write
    from nertagger.tagging.streaming import example_blocks

    text = _pool(pool, columns, encoding, inference.newlines, skip_bad)
    with Output(output, overwrite) as out:
        format = format_for(out, to or "records")
        tagger = inference.load(model)
        out.check(pool)
        blocks = example_blocks(text)
        chosen = tagger.suggest(chain.from_iterable(blocks), number, train=train or None)
        if not chosen:
            raise UserError(f"{pool}: has no text that is not yet labelled.")
        write(chosen, out, format)
    short = " The pool has no more that are new and distinct." if len(chosen) < number else ""
    log.info(f"Chose {count(len(chosen), 'text')}, the most instructive first.{short}")
    text.unread.check()
