"""Bring the generated parts of the manual up to date. A test fails if one is out of date."""

from pathlib import Path

from scripts import results
from scripts.docs import DOCS, PAGES, ROOT, commands, configuration, notebook, tables


def generated() -> dict[Path, str]:
    """Return what each page, and the notebook, should hold."""
    measured = results.load()
    return {page: tables.filled(page.read_text("utf-8"), measured) for page in PAGES} | {
        DOCS / "commands.md": commands.page(),
        DOCS / "configuration.md": configuration.page(),
        DOCS / "tutorial.ipynb": notebook.from_page((DOCS / "tutorial.md").read_text("utf-8")),
    }


if __name__ == "__main__":
    for path, text in generated().items():
        if not path.exists() or path.read_text("utf-8") != text:
            path.write_text(text, "utf-8")
            print(f"Wrote {path.relative_to(ROOT)}")
