"""What commands print: results on standard output, everything else on standard error."""

import io
import logging
import os
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from nertagger.errors import count
from nertagger.io.files import to_json
from nertagger.io.terminal import SCORE_TITLES, printable, score_row


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        return prefix + printable(record.getMessage())


def prepare_streams() -> None:
    """Write UTF-8 whatever the locale, and send the library's messages to standard error."""
    # Python has None for a stream that is closed. Results must then fail, and messages may vanish.
    sys.stdout = sys.stdout or os.fdopen(os.open(os.devnull, os.O_RDONLY), "w")
    sys.stderr = sys.stderr or os.fdopen(os.open(os.devnull, os.O_WRONLY), "w")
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
    if as_json:
        print(to_json(scores, indent=2))
    else:
        types = [score_row(name, figures) for name, figures in scores["types"].items()]
        averages = [score_row("micro", scores), score_row("macro", scores["macro"])]
        print_table([title, *SCORE_TITLES], types, averages)
        if "inner" in scores:
            recalls = (
                f"{100 * scores[name]['recall']:.2f} of {scores[name]['support']:,} {name}"
                for name in ("outer", "inner")
            )
            print(f"\nRecall: {' entities, and '.join(recalls)} ones")
        _print_left_out(scores)
        if plain := scores.get("without_rules"):
            gain = 100 * (scores["f1"] - plain["f1"])
            print(f"\nThe rules change F1 by {gain:+z.2f}, from {100 * plain['f1']:.2f}.")
        if errors := scores.get("errors"):
            kinds = (f"{number:,} {kind.replace('_', ' ')}" for kind, number in errors.items())
            print(f"\nErrors: {', '.join(kinds)}")
        if faults := scores.get("ill_formed"):
            print(f"\nIll-formed tag sequences, read as conlleval reads them: {faults:,}")


def _print_left_out(scores: dict[str, Any]) -> None:
    if left_out := scores.get("left_out"):
        print(
            f"\nThese scores leave out {count(left_out, 'gold span')} that a flat reading drops. "
            "To count them, give --nested, or data.nested: true in a config."
        )


def print_redaction(figures: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print(to_json(figures, indent=2))
        return
    keys = "hidden", "clean_documents", "over_hidden"
    rows = [
        [
            f"{row['threshold']:g}" + " (default)" * (row["threshold"] == figures["threshold"]),
            *(f"{100 * row[key]:.2f}" for key in keys),
        ]
        for row in figures["thresholds"]
    ]
    print_table(["threshold", *keys], rows)
    print(
        f"\nPercentages of {count(figures['spans'], 'span')}, "
        f"{count(figures['documents'], 'document')} and "
        f"{count(figures['plain_words'], 'other word')}."
    )


def print_agreement(scores: dict[str, Any]) -> None:
    """Print scores against weak labels, under titles that nobody takes for accuracy."""
    rows = [
        [name, f"{100 * figures['f1']:.2f}", f"{figures['support']:,}"]
        for name, figures in [*scores["types"].items(), ("all", scores)]
    ]
    print_table(["type", "agreement with the weak labels", "weak entities"], rows[:-1], rows[-1:])


def print_models(models: dict[str, dict[str, float]], split: str) -> None:
    rows = [
        [
            name,
            "-" if model["f1"] is None else f"{100 * model['f1']:.2f}",
            f"{model['tokens_per_second']:,.0f}",
            f"{model['bytes'] / 1e6:,.0f}",
        ]
        for name, model in models.items()
    ]
    print()
    print_table(["model", f"{split} F1", "tokens a second", "MB"], rows)


def print_comparison(result: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print(to_json(result, indent=2))
        return
    rows = [score_row(f"{side.upper()}  {result[side]['model']}", result[side]) for side in "ab"]
    depths = [name for name in ("outer", "inner") if name in result["a"]]
    for row, side in zip(rows, "ab", strict=True):
        row += [f"{100 * result[side][name]['recall']:.2f}" for name in depths]
    print_table(["model", *SCORE_TITLES, *(f"{name} recall" for name in depths)], rows)
    _print_left_out(result)
    gain, low, high = (f"{100 * n:+z.2f}" for n in (result["difference"], *result["interval"]))
    print(f"\nF1 of B less A: {gain} (95% interval {low} to {high}), p = {result['p_value']:.4f}")
    if result["p_value"] <= 0.05:
        print(f"{'B' if result['difference'] > 0 else 'A'} is better, at the 5% level.")
    else:
        print("This data does not tell them apart at the 5% level.")
