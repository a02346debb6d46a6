"""The commands that make, score and export models."""

import gc
import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Exit, Option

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
    Threshold,
    Types,
    config_overrides,
    keywords,
    parse_types,
    reads_data,
    runs_model,
)
from nertagger.cli.output import print_agreement, print_models, print_redaction, print_scores
from nertagger.errors import UserError
from nertagger.io.files import file_id, refusing_to_read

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
    keys = config_overrides(overrides, device, threads)
    # torch and a corpus are millions of objects that last, and each search for garbage visits all.
    gc.set_threshold(100_000)
    if os.environ.get("RANK", "0") != "0":  # Under torchrun, one process speaks for all.
        logging.getLogger("nertagger").setLevel(logging.ERROR)
    try:
        scores = nertagger.train(config, keys, resume=resume, overwrite=overwrite)
    except KeyboardInterrupt:
        from nertagger.config.loading import load_config
        from nertagger.training.folder import RunFolder

        folder = RunFolder(load_config(config, keys).output)
        log.info(f"Interrupted. {folder.how_to_carry_on(overwrite)}")
        raise Exit(130) from None
    split = "test" if scores["test"] else "dev"
    if not scores[split]:
        return
    if scores[split].get("weak"):
        print_agreement(scores[split])
    else:
        title = "teacher, on folds" if "folds" in scores[split] else split
        print_scores(scores[split], title=title)
    if "models" in scores:
        print_models(scores["models"], split)


@reads_data
@runs_model
def evaluate(
    options: "ReadingOptions",
    inference: InferenceOptions,
    model: Model,
    file: Data,
    json: Json = False,
    redaction: Annotated[
        bool, Option("--redaction", help="Score what `redact` hides, at several thresholds.")
    ] = False,
    types: Types = None,
    threshold: Threshold = None,
) -> None:
    """Score a model on labelled data."""
    if not redaction and (types or threshold):
        raise UserError("--types and --threshold say what is to be hidden. Add --redaction.")
    tagger = inference.load(model)
    if redaction:
        chosen = parse_types(types)
        figures = tagger.evaluate_redaction(
            file, types=chosen, threshold=threshold, **keywords(options)
        )
        print_redaction(figures, json)
    else:
        print_scores(tagger.evaluate(file, **keywords(options)).to_dict(), json)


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
    print_scores(nertagger.score(gold, predicted, **keywords(options)).to_dict(), json)


@reads_data
@runs_model
def export(
    options: "ReadingOptions",
    inference: InferenceOptions,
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
    from nertagger.bundle.storage import find_bundle
    from nertagger.evaluation.run_record import RunRecord
    from nertagger.evaluation.scoring import quick_f1, read_for

    with refusing_to_read(*map(file_id, out.glob("*"))):
        tagger = inference.load(model)
        examples = read_for(RunRecord(model), tagger.engine, data, options) if data else []
    tagger.save(out, format=format, quantize=quantize, overwrite=overwrite)
    source = f", from {_megabytes(find_bundle(model))}" if format == "onnx" else ""
    log.info(f"Wrote {out}: {_megabytes(out)}{source}.")
    if data:
        before = quick_f1(tagger.engine, examples)
        after = quick_f1(inference.load(out).engine, examples)
        log.info(
            f"F1 on {data}: {100 * before:.2f} before, {100 * after:.2f} after "
            f"({100 * (after - before):+.2f})."
        )
    elif quantize:
        log.info("To see what int8 costs in F1, give labelled data with --data FILE.")


def _megabytes(folder: Path) -> str:
    return f"{sum(file.stat().st_size for file in folder.iterdir() if file.is_file()) / 1e6:.2f} MB"
