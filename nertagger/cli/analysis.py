"""The commands that explain a model's errors and compare two models."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from nertagger.cli.options import Data, Json, Model, Overwrite, Running, reads_data, runs_model
from nertagger.cli.output import print_comparison

if TYPE_CHECKING:
    from nertagger.config.schema import ReadingOptions

log = logging.getLogger(__name__)


@reads_data
@runs_model
def report(
    options: "ReadingOptions",
    running: Running,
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
    from nertagger.report.page import page_output, write_report

    with page_output(output, overwrite) as page:
        write_report(model, file, page, train or [], options, running.load)
    log.info(f"Wrote {output}.")


@reads_data
@runs_model
def compare(
    options: "ReadingOptions",
    running: Running,
    a: Model,
    b: Model,
    file: Data,
    json: Json = False,
) -> None:
    """Say whether one model is really better than another."""
    from nertagger.report import comparison

    print_comparison(comparison.compare(a, b, file, options, running.load), json)
