"""The report: one HTML file that loads nothing, and in which a user's text is only ever text."""

from base64 import b64encode
from collections.abc import Callable, Sequence
from hashlib import sha256
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from nertagger import __version__
from nertagger.config.schema import ReadingOptions
from nertagger.corpus.sentence import Example
from nertagger.errors import UserError, count
from nertagger.inference.engine import Engine
from nertagger.inference.evaluation import read_for
from nertagger.outputs import check_not_input, is_stream, named_output
from nertagger.report import origin, tables
from nertagger.report.cases import Case, examine, suspects
from nertagger.report.charts import Chart, axis, chart
from nertagger.report.listing import listing
from nertagger.scoring.kinds import count_errors
from nertagger.training.saving.progress import kept_epoch

_SUSPECTS = 100


def write_report(
    model: Path,
    file: Path,
    out: Path,
    train: Sequence[Path],
    options: ReadingOptions,
    load: Callable[[Path], Engine],
) -> None:
    """Write `out` whole or not at all. Without `train`, a run folder says what it learned from."""
    # The suffix keeps the page off the model's files, and off those that go with the data.
    if out.is_dir() or not (out.suffix.lower() in (".html", ".htm") or is_stream(out)):
        raise UserError(f"{out}: give a file that ends in .html, as in -o report.html.")
    engine = load(model)
    examples = read_for(model, engine, file, options)
    learned = origin.training_data(model, train, options)
    check_not_input(out, *map(Path, {example.place.file for example in (*examples, *learned)}))
    cases = examine(engine, examples)
    if not cases:
        raise UserError(f"{file}: holds no sentences.")
    page = _render(
        model=str(model),
        file=str(file),
        train=list(dict.fromkeys(example.place.file for example in learned)),
        left_out=sum(len(example.left_out) for example in examples),
        learning=_learning(origin.history(model)),
        **_panels(engine, cases, learned),
    )
    # A file name that is not UTF-8 arrives with surrogates, which cannot be encoded.
    with named_output(out) as partial:
        partial.write_bytes(page.encode(errors="backslashreplace"))


def _panels(engine: Engine, cases: Sequence[Case], learned: Sequence[Example]) -> dict[str, Any]:
    scores, points = tables.type_scores(cases, learned), tables.thresholds(cases)
    rows = [scores, *scores["types"].values()]
    lows = [row["intervals"]["f1"][0] for row in rows if row["intervals"]["f1"]]
    curves = {
        "precision": [100 * point.precision for point in points],
        "recall": [100 * point.recall for point in points],
        "F1": [100 * point.f1 for point in points],
    }
    doubted = suspects(cases, engine.spec.tagset.types)[:_SUSPECTS]
    return {
        "scores": scores,
        "scale": axis([100 * low for low in lows] + [100], 1),
        "errors": count_errors([case.gold for case in cases], [case.predicted for case in cases]),
        "confusion": tables.confusion(cases),
        "points": points,
        "curves": chart([point.threshold for point in points], curves, axis([0, 1], 0.1)),
        "transitions": tables.transitions(engine, scores),
        "data": listing(cases, list(scores["types"])) | {"suspects": doubted, "points": points},
    }


def _learning(history: Sequence[origin.Epoch]) -> dict[str, Any] | None:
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


def _render(**values: Any) -> str:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    environment.filters |= {"counted": count, "digest": _digest, "thousands": "{:,}".format}
    style, script = (
        (files(__package__) / "templates" / name).read_text("utf-8")
        for name in ("page.css", "page.js")
    )
    template = environment.get_template("page.html")
    return template.render(style=style, script=script, version=__version__, **values)


def _digest(source: str) -> str:
    """How a Content-Security-Policy names the one script or style sheet that it allows."""
    return "sha256-" + b64encode(sha256(source.encode()).digest()).decode()
