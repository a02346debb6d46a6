"""What commands print: results on standard output, everything else on standard error."""

import io
import logging
import re
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from nertagger.files import to_json

if TYPE_CHECKING:
    from nertagger.inference.engine import Entity
    from nertagger.inference.readings import Reading

# Control characters, and those that reorder the text around them.
_CONTROL = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def printable(text: str, lines: bool = False) -> str:
    """Escape whatever a terminal would obey, so that a user's text stays text."""
    parts = text.split("\n") if lines else [text]
    return "\n".join(_CONTROL.sub(lambda match: ascii(match[0])[1:-1], part) for part in parts)


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        return prefix + printable(record.getMessage())


def prepare_streams() -> None:
    """Write UTF-8 whatever the locale, and send the library's messages to standard error."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    logger = logging.getLogger("nertagger")
    logger.handlers, logger.propagate = [handler], False
    logger.setLevel(logging.INFO)


def print_table(header: Sequence[str], *sections: Iterable[Sequence[str]]) -> None:
    """The first column is aligned left and the others right. No cell is wrapped or cut."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(box=box.HORIZONTALS, show_edge=False, pad_edge=False)
    for number, title in enumerate(header):
        table.add_column(printable(title), justify="right" if number else "left")
    for rows in sections:
        for row in rows:
            table.add_row(*map(printable, row))
        table.add_section()
    Console(markup=False, emoji=False, highlight=False, width=10_000).print(table)


def print_scores(scores: dict[str, Any], as_json: bool = False, title: str = "type") -> None:
    def row(name: str, figures: dict[str, Any]) -> list[str]:
        percentages = (f"{100 * figures[key]:.2f}" for key in ("precision", "recall", "f1"))
        return [name, *percentages, str(figures["support"])]

    if as_json:
        print(to_json(scores, indent=2))
    else:
        types = [row(name, figures) for name, figures in scores["types"].items()]
        averages = [row("micro", scores), row("macro", scores["macro"])]
        print_table([title, "precision", "recall", "F1", "support"], types, averages)
        if faults := scores.get("ill_formed"):
            print(f"\nIll-formed tag sequences, read as conlleval reads them: {faults:,}")


def print_records(
    texts: Sequence[str],
    found: Sequence[Sequence["Entity"]],
    readings: Sequence[Sequence["Reading"]] | None,
) -> None:
    for number, (text, entities) in enumerate(zip(texts, found, strict=True)):
        record: dict[str, Any] = {"text": text, "entities": list(map(_fields, entities))}
        if readings:
            record["n_best"] = [
                {
                    "probability": float(f"{probability:.6g}"),
                    "entities": list(map(_fields, entities)),
                }
                for probability, entities in readings[number]
            ]
        print(to_json(record))
    sys.stdout.flush()


def _fields(entity: "Entity") -> dict[str, Any]:
    return {
        "start": entity.start,
        "end": entity.end,
        "label": entity.label,
        "text": entity.text,
        "confidence": round(entity.confidence, 6),
    }
