"""The commands that fetch, inspect and rewrite labelled data."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

import nertagger
from nertagger.cli.options import Data, Json, OutputFile, Overwrite, To, keywords, reads_data
from nertagger.cli.output import print_table
from nertagger.errors import UserError, count
from nertagger.io.files import STANDARD_STREAM, to_json
from nertagger.io.outputs import Output
from nertagger.io.terminal import printable

if TYPE_CHECKING:
    from nertagger.config.schema import ReadingOptions

log = logging.getLogger(__name__)

_CASES_SHOWN = 5


@reads_data
def check(
    options: "ReadingOptions",
    files: Annotated[list[Path], Argument(help="Train first, then dev and test.")],
    json: Json = False,
    all: Annotated[bool, Option("--all", help="List every case of each finding.")] = False,
) -> None:
    """Say what is in labelled data, and what is wrong with it."""
    result = nertagger.check(*files, **keywords(options)).to_dict()
    if json:
        print(to_json(result, indent=2))
        return
    for file in result["files"]:
        print(printable(f"{file['file']}: {file['format']}"))
    print(f"It is modelled by {result['unit']}.\n")
    _print_counts(result["files"])
    for finding in result["findings"]:
        print(f"\n{finding['severity']}: {finding['what']}: {finding['count']:,}")
        for case in finding["cases"][: None if all else _CASES_SHOWN]:
            record = f", record {case['record']}" if case["record"] else ""
            print(printable(f"  {case['file']}, line {case['line']}{record}: {case['detail']}"))
        if not all and finding["count"] > _CASES_SHOWN:
            print("  ... (--all lists every case)")
        print(f"  {finding['advice']}")
    if not result["findings"]:
        print("\nNothing is wrong with it.")


def _print_counts(files: list[dict[str, Any]]) -> None:
    def row(key: str, style: str) -> list[str]:
        cells = (format(file[key], style) if key in file else "" for file in files)
        return [key.replace("_", " "), *cells]

    sizes = "sentences", "tokens", "median_length", "longest", "entities"
    nesting = [row("nested", ","), row("nested_share", ".1%")]
    labels = sorted({label for file in files for label in file["types"]})
    print_table(
        ["", *(Path(file["file"]).name for file in files)],
        [row(key, ",") for key in sizes] + (nesting if any(f["nested"] for f in files) else []),
        [[label, *(f"{file['types'].get(label, 0):,}" for file in files)] for label in labels],
        [row(key, ".1%") for key in ("unseen_words", "unseen_entities") if len(files) > 1]
        + ([row("reachable_share", ".2%")] if any("reachable_share" in f for f in files) else []),
    )


@reads_data
def convert(
    options: "ReadingOptions",
    file: Data,
    out: Annotated[Path, Argument(help="A .jsonl file for records; any other, or -, for columns.")],
    scheme: Annotated[
        Literal["io", "iob1", "bio", "iobes", "bilou", "bmes"] | None,
        Option(help="The tags of columns. By default, bio.", case_sensitive=False),
    ] = None,
    to: To = None,
    overwrite: Overwrite = False,
) -> None:
    """Rewrite labelled data as records, as columns, or for another tool."""
    from nertagger.corpus.writing import format_for

    with Output(out, overwrite) as output:
        format = format_for(output, to)
        if scheme and format != "columns":
            raise UserError("records hold spans, not tags. Leave out --scheme, or write columns.")
        corpus = nertagger.read(file, **keywords(options))
        corpus.write(out, format, scheme=scheme or "bio", overwrite=overwrite)
    entities = sum(len(example.spans) for example in corpus.examples)
    log.info(f"Wrote {count(entities, 'entity', 'entities')} to {out}.")


@reads_data
def init(
    options: "ReadingOptions",
    train: Annotated[
        Path | None, Argument(help="Labelled data. With --weak, it may be left out.")
    ] = None,
    dev: Annotated[Path | None, Argument(help="The data that chooses the best epoch.")] = None,
    test: Annotated[Path | None, Argument(help="The data for the final score.")] = None,
    weak: Annotated[
        Path | None, Option(help="Labels that may be wrong or incomplete, as from `prelabel`.")
    ] = None,
    output: OutputFile = STANDARD_STREAM,
    best: Annotated[
        bool, Option("--best", help="Train a teacher first, and then a fast student of it.")
    ] = False,
    text: Annotated[
        list[Path] | None,
        Option(help="With --best: a file or a folder of unlabelled text. Repeat it for more."),
    ] = None,
    encoder: Annotated[
        str | None, Option(help="With --best: a Hugging Face encoder, in place of our choice.")
    ] = None,
    minutes: Annotated[
        float | None, Option(help="With --best: the time to train for. By default, 30.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a commented config that suits the data."""
    if not best and (text or encoder or minutes is not None):
        raise UserError("--text, --encoder and --minutes plan a teacher and a student. Add --best.")
    if not (train or weak):
        raise UserError("give labelled data, as in `nertagger init train.conll`, or --weak FILE.")
    files = {"train": train, **({"weak": weak} if weak else {}), "dev": dev, "test": test}
    with Output(output, overwrite) as out:
        out.check_suffix("a config", ".yaml", ".yml")
        if out.suffix != output.suffix.lower():
            raise UserError(f"{output}: a config cannot be compressed. End its name in .yaml.")
        if best:
            from nertagger.training.distill.best import best_config

            out.check(*filter(None, files.values()), *text or ())
            config = best_config(files, options, text or [], encoder, minutes)
        else:
            from nertagger.training.starter import starter_config

            config = starter_config(files, options)
        out.write([config])


def download(
    name: Annotated[str, Argument(help="wnut17, bc5cdr, btc, uner-zh-gsdsimp, resume or weibo.")],
    to: Annotated[Path, Option(help="The folder that holds corpora.")] = Path("data"),
    mirror: Annotated[
        str | None, Option(help="A server to use in place of raw.githubusercontent.com.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Fetch a public corpus from its publisher."""
    from nertagger.corpus.download import GITHUB, download

    for path in download(name, to, mirror or GITHUB, overwrite):
        print(printable(str(path)))
