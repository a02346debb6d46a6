"""The commands that make, run and score models."""

import gc
import logging
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Exit, Option

from nertagger.cli.options import Data, Device, Json, Model, reads_data
from nertagger.cli.output import print_marked, print_records, print_scores
from nertagger.errors import UserError
from nertagger.files import STANDARD_STREAM, line_blocks, on_disk, open_input
from nertagger.limits import MAX_READINGS

if TYPE_CHECKING:
    from nertagger.config.schema import ReadingOptions

log = logging.getLogger(__name__)


def train(
    config: Annotated[Path, Argument(help="A YAML config.", show_default=False)],
    overrides: Annotated[
        list[str] | None, Argument(metavar="[KEY=VALUE]...", help="As in training.epochs=3.")
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Carry on from the checkpoint.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier run.")] = False,
    device: Annotated[str | None, Option(help="In place of the config's device.")] = None,
) -> None:
    """Train a model from a config."""
    from nertagger.config.loading import load_config, parse_overrides

    values = parse_overrides(overrides or []) | ({"device": device} if device else {})
    settings = load_config(config, values)
    from nertagger.training.run import run

    if os.environ.get("RANK", "0") != "0":  # Under torchrun, one process speaks for all.
        logging.getLogger("nertagger").setLevel(logging.ERROR)
    try:
        scores = run(settings, resume, overwrite)
    except KeyboardInterrupt:
        log.info("Interrupted. To carry on, run the same command with --resume.")
        raise Exit(130) from None
    split = "test" if scores["test"] else "dev"
    if scores[split]:
        print_scores(scores[split], title=split)


@reads_data
def evaluate(
    options: "ReadingOptions", model: Model, file: Data, json: Json = False, device: Device = "auto"
) -> None:
    """Score a model on labelled data."""
    from nertagger.inference import evaluation
    from nertagger.inference.tagger import load_engine

    engine = load_engine(model, device)
    examples = evaluation.read_for(model, engine, file, options)
    print_scores(evaluation.evaluate(engine, examples), json)


@reads_data
def score(
    options: "ReadingOptions",
    gold: Annotated[Path, Argument(help="The right labels.", show_default=False)],
    predicted: Annotated[
        Path | None, Argument(help="A system's labels. Without it, GOLD's last two columns.")
    ] = None,
    json: Json = False,
) -> None:
    """Score any system's output."""
    from nertagger.scoring.files import score_files

    print_scores(score_files(gold, predicted, options), json)


@reads_data
def predict(
    options: "ReadingOptions",
    model: Model,
    file: Annotated[
        Path | None, Argument(help="Raw text, a document a line. By default, standard input.")
    ] = None,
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
    device: Device = "auto",
) -> None:
    """Tag raw text: a JSON record for each line, or on a terminal the marked text."""
    from nertagger.inference.tagger import Tagger, load_engine

    source = file or STANDARD_STREAM
    if tokenized:
        from nertagger.inference.evaluation import tagged_columns

        if n_best:
            raise UserError("columns hold one reading. Leave out --n-best or --tokenized.")
        if json:
            raise UserError("--tokenized writes columns. Leave out --json or --tokenized.")
        engine = load_engine(model, device)
        with on_disk(source) as path:
            sys.stdout.writelines(tagged_columns(model, engine, path, options, min_confidence))
        return
    if given := options.model_dump(exclude_defaults=True, exclude={"encoding"}):
        flag = "--" + next(iter(given)).replace("_", "-")
        raise UserError(f"raw text has no use for {flag}. Leave it out, or give --tokenized.")
    with open_input(source) as stream:
        tagger = Tagger(load_engine(model, device))
        gc.freeze()  # Or each full collection walks all of torch's objects again.
        name = "standard input" if source == STANDARD_STREAM else str(source)
        for lines in line_blocks(stream, name, options.encoding, lone_cr=False):
            found = tagger.predict(lines, min_confidence=min_confidence)
            readings = tagger.n_best(lines, n_best) if n_best else None
            if json or not sys.stdout.isatty():
                print_records(lines, found, readings)
            else:
                print_marked(lines, found, readings, tagger.labels)


@reads_data
def export(
    options: "ReadingOptions",
    model: Model,
    out: Annotated[Path, Argument(help="The folder to write.", show_default=False)],
    format: Annotated[
        Literal["bundle", "onnx"], Option(help="onnx runs without torch.", case_sensitive=False)
    ] = "bundle",
    quantize: Annotated[bool, Option("--quantize", help="Store ONNX weights as int8.")] = False,
    data: Annotated[Path | None, Option(help="Labelled data to score the export on.")] = None,
) -> None:
    """Write a model to a self-contained folder."""
    from nertagger.export import folder

    folder.export(model, out, format, quantize, data, options)
