"""The report: one HTML file that loads nothing, and in which a user's text is only ever text."""

import json
import logging
from base64 import b64encode
from collections.abc import Callable, Sequence
from hashlib import sha256
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from nertagger import __version__
from nertagger.bundle.storage import run_folder
from nertagger.config.loading import load_config
from nertagger.config.schema import ReadingOptions
from nertagger.corpus.reading import read_corpus
from nertagger.errors import UserError, count
from nertagger.evaluation.cases import Case, examine, suspects
from nertagger.evaluation.fingerprints import DataFingerprints
from nertagger.evaluation.metrics import count_errors
from nertagger.evaluation.scoring import read_for, warn_if_trained_on
from nertagger.io.files import read_lines
from nertagger.io.outputs import Output
from nertagger.tagging.engine import Engine
from nertagger.text.tokenizer import Tokenizer
from nertagger.training.history import kept_epoch
from nertagger.web import figures
from nertagger.web.figures import Chart, axis, chart, listing

log = logging.getLogger(__name__)

_LAST_IS_KEPT = "small_dev", "keep_last"

_SUSPECTS = 100
_FOOTER = b"\n<footer>Written by nertagger "


class Epoch(NamedTuple):
    epoch: float
    loss: float
    dev_f1: float
    keep_last: bool = False
    margin: float = 0.0


class Learned(NamedTuple):
    seen: DataFingerprints | None = None
    files: Sequence[str] = ()
    """Those that were read to find it out, if the run's own record was not."""


def learned(model: Path, given: Sequence[Path], options: ReadingOptions) -> Learned:
    """From the `given` files, or else from the run's record, or else from the files it names."""
    if given:
        return _read(given, options)
    if seen := DataFingerprints.read(model):
        return Learned(seen)
    config = run_folder(model) / "config.yaml"
    left_out = "Recall on seen and unseen entities is left out; give --train for it."
    if not config.exists():
        log.info(f"{model} does not name its training data. {left_out}")
        return Learned()
    try:
        data = load_config(config).data
        found = _read(data.train, data)
    except UserError as error:
        log.warning(f"The run's training data cannot be read: {error} {left_out}")
        return Learned()
    log.warning(
        f"{model} keeps no record of its training data, so {data.train[0].resolve()} is taken for "
        "it. If that is another file, give --train."
    )
    return found


def _read(paths: Sequence[Path], options: ReadingOptions) -> Learned:
    examples = read_corpus(paths, options).examples
    files = dict.fromkeys(example.location.file for example in examples)
    return Learned(DataFingerprints.of(Tokenizer(), examples), [*files])


def history(model: Path) -> list[Epoch]:
    path = run_folder(model) / "metrics.jsonl"
    try:
        entries = [json.loads(line) for _, line in read_lines(path)] if path.exists() else []
        return [
            Epoch(
                float(e["epoch"]),
                float(e["loss"]),
                float(e["dev_f1"]),
                any(map(e.get, _LAST_IS_KEPT)),
                float(e.get("margin", 0.0)),
            )
            for e in entries
        ]
    except (UserError, ValueError, KeyError, TypeError):
        log.warning(f"{path}: damaged, so the learning curves are left out.")
        return []


def write_report(
    model: Path,
    file: Path,
    out: Output,
    train: Sequence[Path],
    options: ReadingOptions,
    load: Callable[[Path], Engine],
) -> None:
    """Write `out` whole or not at all. Without `train`, a run folder says what it learned from."""
    engine = load(model)
    examples = read_for(model, engine, file, options)
    seen, read = learned(model, train, options)
    out.check()
    cases = examine(engine, examples)
    if not cases:
        raise UserError(f"{file}: holds no sentences.")
    trained = warn_if_trained_on(examples, file, seen, engine)
    panels = _panels(cases, engine.spec.tagset.types, seen)
    _write(
        out,
        model=str(model),
        file=str(file),
        train=read,
        trained=trained,
        left_out=sum(len(example.left_out) for example in examples),
        learning=_learning(history(model)),
        transitions=figures.transitions(engine, panels["scores"]),
        **panels,
    )


def write_folds_report(config: Path, cases: Sequence[Case], out: Output) -> None:
    """Of the out-of-fold predictions, which no one model made."""
    names = [*dict.fromkeys(case.example.location.file for case in cases)]
    panels = _panels(cases, [*{span.label for case in cases for span in case.gold}], None)
    nothing = dict.fromkeys(("train", "trained", "left_out", "learning", "transitions"))
    file = names[0] + (f" and {count(len(names) - 1, 'other file')}" if names[1:] else "")
    _write(out, model=f"Cross-validation of {config}", file=file, **nothing, **panels)


def page_output(path: Path, overwrite: bool) -> Output:
    """Return the output for a page, which may replace an earlier one unasked."""
    output = Output(path, overwrite)
    if path.is_dir() or not (output.suffix in (".html", ".htm") or output.is_stream):
        raise UserError(f"{path}: give a file that ends in .html, such as report.html.")
    if path.is_file() and not output.is_stream and _FOOTER in path.read_bytes():
        output.overwrite = True
    return output


def _panels(
    cases: Sequence[Case], known: Sequence[str], seen: DataFingerprints | None
) -> dict[str, Any]:
    scores, points = figures.type_scores(cases, seen), figures.thresholds(cases)
    rows = [scores, *scores["types"].values()]
    lows = [row["intervals"]["f1"][0] for row in rows if row["intervals"]["f1"]]
    curves = {
        "precision": [100 * point.precision for point in points],
        "recall": [100 * point.recall for point in points],
        "F1": [100 * point.f1 for point in points],
    }
    doubted = suspects(cases, known)[:_SUSPECTS]
    return {
        "scores": scores,
        "scale": axis([100 * low for low in lows] + [100], 1),
        "errors": count_errors([case.gold for case in cases], [case.predicted for case in cases]),
        "confusion": figures.confusion(cases),
        "points": points,
        "curves": chart([point.threshold for point in points], curves, axis([0, 1], 0.1)),
        "data": listing(cases, list(scores["types"])) | {"suspects": doubted, "points": points},
    }


def _learning(history: Sequence[Epoch]) -> dict[str, Any] | None:
    if not history:
        return None
    epochs = [entry.epoch for entry in history]

    def curve(name: str, values: list[float]) -> Chart:
        return chart(epochs, {name: values}, axis([0, *epochs], 1))

    return {
        "loss": curve("loss", [entry.loss for entry in history]),
        "f1": curve("F1", [100 * entry.dev_f1 for entry in history]),
        "best": history[kept_epoch([entry._asdict() for entry in history])],
        "epochs": len(history),
    }


def _write(out: Output, **values: Any) -> None:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    environment.filters |= {"counted": count, "digest": _digest, "thousands": "{:,}".format}
    style, *scripts = (
        (files(__package__) / "templates" / name).read_text("utf-8")
        for name in ("page.css", "sentence.js", "search.js", "page.js")
    )
    script = "\n".join(scripts)
    template = environment.get_template("page.html")
    page = template.render(style=style, script=script, version=__version__, **values)
    out.write([page])


def _digest(source: str) -> str:
    """How a Content-Security-Policy names the one script or style sheet that it allows."""
    return "sha256-" + b64encode(sha256(source.encode()).digest()).decode()
