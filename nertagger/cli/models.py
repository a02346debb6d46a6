"""The commands that make, score and export models."""

import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Exit, Option

from nertagger.cli.options import (
    ConfigFile,
    Data,
    InferenceOptions,
    Json,
    Model,
    Overrides,
    Overwrite,
    Threads,
    reads_data,
    runs_model,
    training_config,
)
from nertagger.cli.output import print_models, print_scores
from nertagger.errors import quote

if TYPE_CHECKING:
    from nertagger.config.schema import ReadingOptions

log = logging.getLogger(__name__)


def train(
    config: ConfigFile,
    overrides: Overrides = None,
    resume: Annotated[bool, Option("--resume", help="Carry on from the checkpoint.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier run.")] = False,
    device: Annotated[str | None, Option(help="In place of the config's device.")] = None,
    threads: Threads = None,
) -> None:
    """Train a model from a config."""
    settings = training_config(config, overrides, device, threads)
    from nertagger.training.folder import RunFolder
    from nertagger.training.run import run

    if os.environ.get("RANK", "0") != "0":  # Under torchrun, one process speaks for all.
        logging.getLogger("nertagger").setLevel(logging.ERROR)
    try:
        scores = run(settings, resume, overwrite)
    except KeyboardInterrupt:
        log.info(f"Interrupted. {RunFolder(settings.output).how_to_carry_on(overwrite)}")
        raise Exit(130) from None
    split = "test" if scores["test"] else "dev"
    if scores[split]:
        print_scores(scores[split], title=split)
    if "models" in scores:
        print_models(scores["models"], split)


@reads_data
@runs_model
def evaluate(
    options: "ReadingOptions",
    running: InferenceOptions,
    model: Model,
    file: Data,
    json: Json = False,
) -> None:
    """Score a model on labelled data."""
    from nertagger.corpus.example import types_of
    from nertagger.evaluation import scoring
    from nertagger.evaluation.fingerprints import DataFingerprints
    from nertagger.tagging.streaming import WRAPPED
    from nertagger.text.paragraphs import holds_wrapped

    engine = running.load(model)
    examples = scoring.read_for(model, engine, file, options)
    scoring.warn_if_trained_on(examples, file, DataFingerprints.read(model), engine)
    if running.newlines is None and holds_wrapped([example.content for example in examples]):
        log.warning(WRAPPED)
    if unknown := types_of(examples).difference(engine.spec.types):
        log.warning(
            f"{file} has types that the model lacks, so their entities count as missed: "
            f"{', '.join(map(quote, sorted(unknown)))}. The model has "
            f"{', '.join(map(quote, engine.spec.types))}. If these are other names for the same "
            "types, rename them in the file."
        )
    print_scores(scoring.evaluate(engine, examples), json)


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
    from nertagger.evaluation.files import score_files

    print_scores(score_files(gold, predicted, options), json)


@reads_data
@runs_model
def export(
    options: "ReadingOptions",
    running: InferenceOptions,
    model: Model,
    out: Annotated[Path, Argument(help="The folder to write.", show_default=False)],
    format: Annotated[
        Literal["bundle", "onnx"], Option(help="onnx runs without torch.", case_sensitive=False)
    ] = "bundle",
    quantize: Annotated[bool, Option("--quantize", help="Store ONNX weights as int8.")] = False,
    data: Annotated[Path | None, Option(help="Labelled data to score the export on.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a model to a self-contained folder."""
    from nertagger.export import folder

    folder.export(
        model, out, format, quantize, data, options, running.load, running.rules, overwrite
    )
