"""The measured figures, which the scripts write and the manual's tables show.

docs/results.json maps the name of each measurement to its `method` and its figures. A figure is a
number, or a mean and a standard deviation. `python -m scripts.docs` puts them into the pages.
"""

import json
import os
import platform
import re
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from statistics import mean, stdev
from typing import Any

FILE = Path(__file__).parent.parent / "docs" / "results.json"

Figure = float | list[float]


def load() -> dict[str, dict[str, Any]]:
    """Return every measurement by its name."""
    return json.loads(FILE.read_text("utf-8"))


def save(results: dict[str, dict[str, Any]]) -> None:
    """Write a measurement on each line, so that a diff shows which ones changed."""
    lines = [
        f"{json.dumps(name)}: {json.dumps(results[name], ensure_ascii=False)}"
        for name in sorted(results)
    ]
    FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")


def record(name: str, **figures: Figure) -> None:
    """Replace the measurement `name`. Its method is the running command and this machine."""
    rounded = {key: _rounded(figure) for key, figure in figures.items()}
    save(load() | {name: {"method": f"`{_command()}`, on {_machine()}.", **rounded}})


def spread(values: Sequence[float]) -> Figure:
    """Return the mean and the standard deviation, or the value if there is only one."""
    return [mean(values), stdev(values)] if len(values) > 1 else values[0]


def _rounded(figure: Figure) -> Figure:
    """Keep a count whole, three digits of a measurement, and one of a standard deviation."""
    if isinstance(figure, list):
        return [_rounded(float(figure[0])), round(float(f"{figure[1]:.1g}"), 3)]
    if isinstance(figure, int):
        return figure
    value = float(f"{figure:.3g}")
    return int(value) if value >= 100 else value


def _command() -> str:
    """Return the command line, with only the last folder of each absolute path."""
    module = sys.modules["__main__"].__spec__.name.removesuffix(".__main__")
    arguments = [re.sub(r"(^|=)/.*/([^/]+/[^/]+)$", r"\1\2", word) for word in sys.argv[1:]]
    return shlex.join(["python", "-m", module, *arguments])


def _machine() -> str:
    description = Path("/proc/cpuinfo")
    if not description.exists():
        return f"{os.cpu_count()} cores of {platform.processor()}"
    cores = len(os.sched_getaffinity(0))
    name = re.search(r"model name\s*: (.*)", description.read_text())
    processor = name[1] if name else platform.machine()
    return f"{cores} core{'s' if cores > 1 else ''} of {processor}"
