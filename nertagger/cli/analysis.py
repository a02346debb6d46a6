"""The commands that explain a model's errors, compare models, and cross-validate."""

import logging
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import nertagger
from nertagger.cli.options import (
    ConfigFile,
    Data,
    InferenceOptions,
    Json,
    Model,
    Overrides,
    Overwrite,
    Threads,
    config_overrides,
    keywords,
    reads_data,
    runs_model,
)
from nertagger.cli.output import SCORE_TITLES, print_comparison, print_table, score_row
from nertagger.io.files import to_json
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
