"""Faults that a user can mend, and the wording that their messages share."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from difflib import get_close_matches

_is_text_withheld = ContextVar("is_text_withheld", default=False)


class UserError(Exception):
    """A fault in the input. The message says where it is, what it is, and how to mend it."""

    def __init__(self, message: str = "") -> None:
        super().__init__(message)
        self.message = message  # It names flags. In Python, `str` of the error names keywords.


def quote(value: object, limit: int = 60) -> str:
    """Show a user's value in a message: quoted, with control characters escaped, and short."""
    if isinstance(value, str):
        return repr(value if len(value) <= limit else value[:limit] + "…")
    shown = repr(value)
    return shown if len(shown) <= limit else shown[:limit] + "…"


def excerpt(value: object, instead: str, limit: int = 60) -> str:
    """Return a piece of the user's data for a message, or `instead` under `withholding_text`."""
    return instead if _is_text_withheld.get() else quote(value, limit)


@contextmanager
def withholding_text() -> Iterator[None]:
    """Around redaction, whose messages often end in a log that anyone may read."""
    token = _is_text_withheld.set(True)
    try:
        yield
    finally:
        _is_text_withheld.reset(token)


def count(number: int, noun: str, plural: str = "") -> str:
    """`1 entity`, `2,000 entities`."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def nearest(name: str, known: Iterable[str]) -> str | None:
    """The known name that `name` is most likely a misspelling of."""
    matches = get_close_matches(name[:100].lower(), list(known), n=1)
    return matches[0] if matches else None


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Around the imports of an optional dependency."""
    try:
        yield
    except ImportError as error:
        raise UserError(
            f"this needs the {extra} extra ({error}). Install it with "
            f"`pip install '.[{extra}]'` in nertagger's folder."
        ) from None
