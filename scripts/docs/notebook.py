"""The tutorial as a notebook. The page is the source, so the two cannot differ."""

import json
import re
from typing import Any

# A block of Python, and the block that shows what it prints.
_CODE = re.compile(r"```python\n(.*?)\n```\n(?:\n```text\n.*?```\n)?", re.S)
_GO_TO_THE_CLONE = """\
# The paths below start at the top of the clone.
import os
from pathlib import Path

if Path.cwd().name == "docs":
    os.chdir("..")"""


def from_page(page: str) -> str:
    """Return the notebook's JSON: each block of Python is a cell, and so is the text between."""
    parts = _CODE.split(page)
    cells = [_cell("code" if n % 2 else "markdown", part.strip()) for n, part in enumerate(parts)]
    cells.insert(1, _cell("code", _GO_TO_THE_CLONE))
    notebook = {
        "cells": [cell for cell in cells if cell["source"]],
        "metadata": {"kernelspec": {"name": "python3", "display_name": "Python 3"}},
        "nbformat": 4,
        "nbformat_minor": 4,
    }
    return json.dumps(notebook, indent=1, ensure_ascii=False) + "\n"


def _cell(kind: str, source: str) -> dict[str, Any]:
    cell = {"cell_type": kind, "metadata": {}, "source": source.splitlines(keepends=True)}
    return cell | {"execution_count": None, "outputs": []} if kind == "code" else cell
