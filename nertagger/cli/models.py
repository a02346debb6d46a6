"""The commands that make, run and score models."""

import logging
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Exit, Option

from nertagger.cli.options import Data, Json, Model, Running, Threads, reads_data, runs_model
from nertagger.cli.output import print_models, print_scores
from nertagger.cli.predictions import WRAPPED, documents_in, marked, records, tagged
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
    threads: Threads = None,
) -> None:
    """Train a model from a config."""
    from nertagger.config.loading import load_config, parse_overrides

    flags = {"device": device, "threads": threads}
    values = parse_overrides(overrides or []) | {key: flag for key, flag in flags.items() if flag}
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
    if "models" in scores:
        print_models(scores["models"], split)


@reads_data
@runs_model
def evaluate(
    options: "ReadingOptions", running: Running, model: Model, file: Data, json: Json = False
) -> None:
    """Score a model on labelled data."""
    from nertagger.inference import evaluation
    from nertagger.text.wrapping import holds_wrapped

    engine = running.load(model)
    examples = evaluation.read_for(model, engine, file, options)
    if running.newlines is None and holds_wrapped([example.content for example in examples]):
        log.warning(WRAPPED)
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
@runs_model
def predict(
    options: "ReadingOptions",
    running: Running,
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
) -> None:
    """Tag raw text: a JSON record for each line, or on a terminal the marked text."""
    source = file or STANDARD_STREAM
    if tokenized:
        from nertagger.inference.evaluation import tagged_columns

        if n_best:
            raise UserError("columns hold one reading. Leave out --n-best or --tokenized.")
        if json:
            raise UserError("--tokenized writes columns. Leave out --json or --tokenized.")
        engine = running.load(model)
        with on_disk(source) as path:
            sys.stdout.writelines(tagged_columns(model, engine, path, options, min_confidence))
        return
    if given := options.model_dump(exclude_defaults=True, exclude={"encoding", "nested"}):
        flag = "--" + next(iter(given)).replace("_", "-")
        raise UserError(f"raw text has no use for {flag}. Leave it out, or give --tokenized.")
    with open_input(source) as stream:
        name = "standard input" if source == STANDARD_STREAM else str(source)
        blocks = line_blocks(stream, name, options.encoding, lone_cr=False)
        texts = documents_in(blocks, name, running.newlines)
        form = marked if sys.stdout.isatty() and not json else records
        # A pipe's lines are answered as they come, without waiting for the next.
        ahead = stream.seekable()
        engine = running.load(model)
        if options.nested and not engine.spec.nested:
            raise UserError(f"{model} is flat. For --nested, train it with data.nested: true.")
        for output in tagged(engine, texts, form, min_confidence, n_best, ahead):
            sys.stdout.write(output)
            sys.stdout.flush()


@reads_data
@runs_model
def export(
    options: "ReadingOptions",
    running: Running,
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

    folder.export(model, out, format, quantize, data, options, running.load)
