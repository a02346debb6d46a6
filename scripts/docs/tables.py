"""The tables of figures: the layouts in tables.toml, filled from docs/results.json."""

import re
import tomllib
from pathlib import Path
from typing import Any

from scripts.results import Figure

LAYOUTS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
MARKED = re.compile(r"<!-- results: (\S+) -->\n.*?<!-- end -->", re.S)
_REFERENCE = re.compile(r"\{(\S+) (\w+)(\??)\}")

Results = dict[str, dict[str, Any]]


def filled(page: str, results: Results) -> str:
    """Return the page with a current table between each pair of markers."""

    def marked(match: re.Match[str]) -> str:
        return f"<!-- results: {match[1]} -->\n\n{table(LAYOUTS[match[1]], results)}\n<!-- end -->"

    return MARKED.sub(marked, page)


def table(layout: dict[str, Any], results: Results) -> str:
    """Return a table in Markdown, followed by the methods of its figures."""
    header = layout["header"]
    rows = [row for row in layout["rows"].splitlines() if _is_measured(row, results)]
    methods_of = {
        row: _methods(row, results) if layout.get("methods", True) else [] for row in rows
    }
    methods = list(dict.fromkeys(method for row in rows for method in methods_of[row]))

    lines = [f"| {header} |", "|" + "---|" * len(header.split("|"))]
    for row in rows:
        text = _REFERENCE.sub(lambda match: _shown(results.get(match[1], {}).get(match[2])), row)
        first, *others = (cell.strip() for cell in text.split("|"))
        if len(methods) > 1:
            numbers = sorted(methods.index(method) + 1 for method in methods_of[row])
            first += f" <sup>{','.join(map(str, numbers))}</sup>"
        lines.append(f"| {' | '.join([first, *others])} |")
    if len(methods) > 1:
        lines += ["", *(f"{number}. {method}" for number, method in enumerate(methods, 1))]
    elif methods:
        lines += ["", f"Method: {methods[0]}"]
    return "\n".join(lines) + "\n"


def _is_measured(row: str, results: Results) -> bool:
    references = _REFERENCE.findall(row)
    return all(optional or key in results.get(name, {}) for name, key, optional in references)


def _methods(row: str, results: Results) -> list[str]:
    names = [name for name, key, _ in _REFERENCE.findall(row) if key in results.get(name, {})]
    return list(dict.fromkeys(results[name]["method"] for name in names))


def _shown(figure: Figure | None) -> str:
    if figure is None:
        return "–"
    return " ± ".join(map(_shown, figure)) if isinstance(figure, list) else f"{figure:,}"
