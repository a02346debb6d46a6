"""The report: one HTML file that loads nothing, and in which a user's text is only ever text."""

import logging
from base64 import b64encode
from collections.abc import Callable, Sequence
from hashlib import sha256
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from nertagger import __version__
from nertagger.bundle.seen import Seen
from nertagger.config.schema import ReadingOptions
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

log = logging.getLogger(__name__)

_SUSPECTS = 100
# Fewer sentences than this share may be in train by chance, as headings and greetings are.
_MOSTLY = 0.25


def write_report(
    model: Path,
    file: Path,
    out: Path,
    train: Sequence[Path],
    options: ReadingOptions,
    load: Callable[[Path], Engine],
) -> None:
    """Write `out` whole or not at all. Without `train`, a run folder says what it learned from."""
    check_name(out)
    engine = load(model)
    examples = read_for(model, engine, file, options)
    seen, read = origin.learned(model, train, options)
    check_not_input(out, *map(Path, {example.place.file for example in examples}.union(read)))
    cases = examine(engine, examples)
    if not cases:
        raise UserError(f"{file}: holds no sentences.")
    trained = tables.trained_share(cases, seen) if seen else 0
    if trained > _MOSTLY:
        log.warning(
            f"The model was trained on {trained:.0%} of the sentences of {file}, so its scores "
            "there are too high. For honest ones on training data, run `crossval`."
        )
    panels = _panels(cases, engine.spec.tagset.types, seen)
    _write(
        out,
        model=str(model),
        file=str(file),
        train=read,
        trained=trained > _MOSTLY and trained,
        left_out=sum(len(example.left_out) for example in examples),
        learning=_learning(origin.history(model)),
        transitions=tables.transitions(engine, panels["scores"]),
        **panels,
    )


def write_folds_report(config: Path, cases: Sequence[Case], out: Path) -> None:
    """Of the out-of-fold predictions, which no one model made."""
    names = [*dict.fromkeys(case.example.place.file for case in cases)]
    check_not_input(out, config, *map(Path, names))
    panels = _panels(cases, [*{span.label for case in cases for span in case.gold}], None)
    nothing = dict.fromkeys(("train", "trained", "left_out", "learning", "transitions"))
    file = names[0] + (f" and {count(len(names) - 1, 'other file')}" if names[1:] else "")
    _write(out, model=f"Cross-validation of {config}", file=file, **nothing, **panels)


def check_name(out: Path) -> None:
    """The suffix keeps the page off the model's files, and off those that go with the data."""
    if out.is_dir() or not (out.suffix.lower() in (".html", ".htm") or is_stream(out)):
        raise UserError(f"{out}: give a file that ends in .html, such as report.html.")


def _panels(cases: Sequence[Case], known: Sequence[str], seen: Seen | None) -> dict[str, Any]:
    scores, points = tables.type_scores(cases, seen), tables.thresholds(cases)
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
        "confusion": tables.confusion(cases),
        "points": points,
        "curves": chart([point.threshold for point in points], curves, axis([0, 1], 0.1)),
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


def _write(out: Path, **values: Any) -> None:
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
    # A file name that is not UTF-8 arrives with surrogates, which cannot be encoded.
    with named_output(out) as partial:
        partial.write_bytes(page.encode(errors="backslashreplace"))


def _digest(source: str) -> str:
    """How a Content-Security-Policy names the one script or style sheet that it allows."""
    return "sha256-" + b64encode(sha256(source.encode()).digest()).decode()
