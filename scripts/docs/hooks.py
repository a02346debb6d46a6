"""What MkDocs does to each page before it builds the site."""

import re
from typing import Any


def on_page_markdown(markdown: str, **_: Any) -> str:
    """Show a link to the repository's other files as a path, since the site does not hold them."""
    return re.sub(r"\[([^\]]+)\]\(\.\./([^)]+)\)", _as_path, markdown)


def _as_path(link: re.Match[str]) -> str:
    text, path = link.groups()
    return f"`{path}`" if path.endswith(text) else f"{text} (`{path}`)"
