"""The commands that explain a model's errors, compare models, and say what to label next."""

import logging
from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import nertagger
from nertagger.cli.options import (
    ConfigFile,
    Data,
    Encoding,
    InferenceOptions,
    Json,
    Model,
    OutputFile,
    Overrides,
    Overwrite,
    SkipBad,
    Threads,
    To,
    check_skips_records,
    config_overrides,
    keywords,
    parse_columns,
    reads_data,
    runs_model,
    text_field,
)
from nertagger.cli.output import SCORE_TITLES, print_comparison, print_table, score_row
from nertagger.errors import UserError, count
from nertagger.io.files import STANDARD_STREAM, to_json
from nertagger.io.outputs import Output
from nertagger.io.terminal import printable

if TYPE_CHECKING:
    from nertagger.config.schema import ReadingOptions

log = logging.getLogger(__name__)

_MISTAKES_SHOWN = 10


@reads_data
@runs_model
def report(
    options: "ReadingOptions",
    inference: InferenceOptions,
    model: Model,
    file: Data,
    output: Annotated[Path, Option("--output", "-o", help="The page to write.")] = Path(
        "report.html"
    ),
    train: Annotated[
        list[Path] | None,
        Option(help="The data that the model learned from. By default, what its run names."),
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write an HTML page that shows where and why a model errs."""
    with Output(output):  # So that the model's own files count as input too.
        tagger = inference.load(model)
        tagger.report(file, output, train=train or None, overwrite=overwrite, **keywords(options))
    log.info(f"Wrote {output}.")


@reads_data
@runs_model
def compare(
    options: "ReadingOptions",
    inference: InferenceOptions,
    a: Model,
    b: Model,
    file: Data,
    json: Json = False,
) -> None:
    """Say whether one model is really better than another."""
    result = nertagger.compare(inference.load(a), inference.load(b), file, **keywords(options))
    print_comparison(result.to_dict(), json)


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
    columns: Annotated[str | None, Option(help="The field of records, as in text=body.")] = None,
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
    from nertagger.io.tables import kind_of
    from nertagger.tagging.streaming import example_blocks, text_file

    field = text_field(parse_columns(columns)) or ("text" if kind_of(pool) else None)
    check_skips_records(skip_bad, bool(field))
    with Output(output, overwrite) as out:
        format = format_for(out, to or "records")
        tagger = inference.load(model)
        out.check(pool)
        text = text_file(pool, encoding, inference.newlines, field, skip_bad)
        blocks = example_blocks(text)
        chosen = tagger.suggest(chain.from_iterable(blocks), number, train=train or None)
        if not chosen:
            raise UserError(f"{pool}: has no text that is not yet labelled.")
        write(chosen, out, format)
    short = " The pool has no more that are new and distinct." if len(chosen) < number else ""
    log.info(f"Chose {count(len(chosen), 'text')}, the most instructive first.{short}")
    text.unread.check()


def crossval(
    config: ConfigFile,
    overrides: Overrides = None,
    folds: Annotated[int, Option(min=2, max=100, help="How many parts to cut train into.")] = 5,
    curve: Annotated[
        bool, Option("--curve", help="Also train on a quarter and on half of the data.")
    ] = False,
    report: Annotated[
        Path | None, Option(help="An HTML page to write, of the out-of-fold predictions.")
    ] = None,
    json: Json = False,
    device: Annotated[str | None, Option(help="In place of the config's device.")] = None,
    threads: Threads = None,
    overwrite: Overwrite = False,
) -> None:
    """Score a config on its own training data, and find likely label mistakes."""
    from nertagger.config.loading import load_config
    from nertagger.web.report import folds_report, page_output

    with page_output(report, overwrite) if report else nullcontext() as page:
        settings = load_config(config, config_overrides(overrides, device, threads))
        from nertagger.training.crossval import cross_validate

        if page:
            page.check(*settings.data.train)
        result = cross_validate(settings, folds, curve)
        if json:
            print(to_json(result.to_dict(), indent=2))
        else:
            _print_folds(result.to_dict())
        if page:
            page.write([folds_report(config, result.cases).html])
            log.info(f"Wrote {report}.")


def _print_folds(result: dict[str, Any]) -> None:
    def spread(scores: dict[str, Any]) -> str:
        return f"{100 * scores['f1']:.2f} ± {100 * scores['f1_std']:.2f}"

    print_table(
        ["", *SCORE_TITLES],
        [score_row(f"fold {number}", fold) for number, fold in enumerate(result["folds"], 1)],
        [score_row(name, figures) for name, figures in result["types"].items()],
    )
    print(f"\nF1 is {spread(result)}: the mean and standard deviation over the folds.")
    if curve := result.get("curve"):
        print()
        print_table(["sentences", "F1"], [[f"{p['sentences']:,}", spread(p)] for p in curve])
        gain = 100 * (curve[-1]["f1"] - curve[-2]["f1"])
        print(f"\nThe last doubling changed F1 by {gain:+z.2f}. The next will likely bring less.")
    if result["mistakes"]:
        print("\nLikely label mistakes, the surest first. --report and --json list more.")
    for mistake in result["mistakes"][:_MISTAKES_SHOWN]:
        gold, predicted = (
            " ".join(f"[{span['text']}|{span['label']}]" for span in mistake[side]) or "nothing"
            for side in ("gold", "predicted")
        )
        where = f"{mistake['file']}, {mistake['place']}"
        print(printable(f"  {where}: labelled {gold}, but read as {predicted}"))
