"""The report: one HTML file that loads nothing, and in which a user's text is only ever text."""

import logging
import os
from base64 import b64encode
from collections.abc import Sequence
from hashlib import sha256
from html import escape
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from nertagger import __version__
from nertagger.config.schema import ReadingOptions
from nertagger.corpus.data import Data, name_of, read_data
from nertagger.errors import UserError, count
from nertagger.evaluation import redaction
from nertagger.evaluation.cases import Case, examine, place_of, suspects
from nertagger.evaluation.metrics import count_errors
from nertagger.evaluation.run_record import DataFingerprints, Epoch, RunRecord
from nertagger.evaluation.scoring import read_for, warn_if_trained_on
from nertagger.io.notebook import as_path, naming_keywords
from nertagger.io.outputs import Output
from nertagger.tagging.engine import Engine
from nertagger.tagging.redaction.finding import Finder
from nertagger.text.tokenizer import Tokenizer
from nertagger.training.history import kept_epoch
from nertagger.web import figures
from nertagger.web.figures import Chart, axis, chart, listing

log = logging.getLogger(__name__)

_SUSPECTS = 100
_SCRIPTS = "sentence", "search", "report"
_FOOTER = b"\n<footer>Written by nertagger "


class Report:
    """A page that shows where and why a model errs. A notebook shows it in place.

    Attributes:
        html: The whole page. It holds the text of the data, and loads nothing.
    """

    def __init__(self, html: str, f1: float) -> None:
        self.html = html
        self._f1 = f1

    @naming_keywords()
    def write(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write it to a file that ends in `.html`. An earlier report needs no `overwrite`."""
        page_output(as_path(path), overwrite).write([self.html])

    def __repr__(self) -> str:
        return f"Report(f1={self._f1:.4f}, {len(self.html) // 1000:,} kB of HTML)"

    def _repr_html_(self) -> str:
        style = "width: 100%; height: 720px; border: 0"
        page = escape(self.html.encode(errors="backslashreplace").decode())
        attributes = f'title="Report" sandbox="allow-scripts" style="{style}"'
        return f'<iframe {attributes} srcdoc="{page}"></iframe>'


def model_report(
    engine: Engine,
    finder: Finder,
    run: RunRecord,
    data: Data,
    train: Data | None,
    options: ReadingOptions,
) -> Report:
    """Without `train`, the run says what the model learned from."""
    name = name_of(data)
    examples = read_for(run, engine, data, options)
    seen, train_files = _learned_from(run, train, options)
    cases = examine(engine, examples)
    if not cases:
        raise UserError(f"{name}: holds no sentences.")
    panels = _panels(cases, engine.spec.tagset.types, seen)
    return _rendered(
        model=run.name,
        file=name,
        train=train_files,
        trained=warn_if_trained_on(examples, name, seen, engine),
        left_out=sum(len(example.left_out) for example in examples),
        redaction=None if engine.spec.config.columns else redaction.figures(finder, examples),
        learning=_learning(run.history),
        transitions=figures.transitions(engine, panels["scores"]),
        **panels,
    )


def folds_report(config: Path, cases: Sequence[Case]) -> Report:
    """Return the report of the out-of-fold predictions, which no one model made."""
    names = [*dict.fromkeys(case.example.location.file for case in cases)]
    panels = _panels(cases, [*{span.label for case in cases for span in case.gold}], None)
    nothing = dict.fromkeys(
        ("train", "trained", "left_out", "redaction", "learning", "transitions")
    )
    file = names[0] + (f" and {count(len(names) - 1, 'other file')}" if names[1:] else "")
    return _rendered(model=f"Cross-validation of {config}", file=file, **nothing, **panels)


def _learned_from(
    run: RunRecord, train: Data | None, options: ReadingOptions
) -> tuple[DataFingerprints | None, list[str]]:
    """Return what the model has seen, and the files that had to be read to find that out."""
    if train is not None:
        return _fingerprints(train, options)
    if run.fingerprints:
        return run.fingerprints, []
    left_out = "Recall on seen and unseen entities is left out; give --train for it."
    if not (config := run.data_config):
        log.info(f"{run.name} does not name its training data. {left_out}")
        return None, []
    try:
        found = _fingerprints(config.train, config)
    except UserError as error:
        log.warning(f"The run's training data cannot be read: {error} {left_out}")
        return None, []
    log.warning(
        f"{run.name} keeps no record of its training data, so {config.train[0].resolve()} is taken "
        "for it. If that is another file, give --train."
    )
    return found


def _fingerprints(train: Data, options: ReadingOptions) -> tuple[DataFingerprints, list[str]]:
    examples = read_data(train, options, name="train").examples
    names = dict.fromkeys(example.location.file for example in examples)
    return DataFingerprints().plus(Tokenizer(), examples), list(names)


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
    doubted = [
        (number, which, place_of(cases[number], cases[number].matches[which]))
        for number, which in suspects(cases, known)[:_SUSPECTS]
    ]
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


def _rendered(**values: Any) -> Report:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    environment.filters |= {"counted": count, "digest": _digest, "thousands": "{:,}".format}
    style = _joined("static/theme.css", "templates/report.css")
    script = _joined("static/drawing.js", *(f"templates/{name}.js" for name in _SCRIPTS))
    template = environment.get_template("report.html")
    page = template.render(style=style, script=script, version=__version__, **values)
    return Report(page, values["scores"]["f1"])


def _joined(*names: str) -> str:
    return "\n".join((files(__package__) / name).read_text("utf-8") for name in names)


def _digest(source: str) -> str:
    """How a Content-Security-Policy names the one script or style sheet that it allows."""
    return "sha256-" + b64encode(sha256(source.encode()).digest()).decode()
