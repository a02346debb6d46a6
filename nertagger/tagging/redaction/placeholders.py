"""What stands in the place of a name, and the key that gives the name back."""

import json
import logging
import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, MutableMapping, Sequence
from pathlib import Path

from nertagger.errors import UserError, count, quote
from nertagger.io.files import open_input, to_json
from nertagger.tagging.redaction.hits import RULE, Hidden, Hit, merged
from nertagger.text.markup import is_html_element

log = logging.getLogger(__name__)

_NUMBERED = re.compile(r"\[([^\[\]\n]{1,200})_([0-9]{1,18})\]")
_NOT_IN_LABEL = re.compile(r'[\[\]\n\r"\\]')
_TAG = re.compile(r"<(/?)(\w++)[^<>]*+>")

Names = MutableMapping[str, str]
"""The text that each placeholder stands for."""


class Key:
    """Numbers each distinct spelling, so that every text can be restored exactly.

    It is kept in a mapping, or in a file of JSON lines that only ever grows.
    """

    def __init__(self, source: Names | Path) -> None:
        self.path = source if isinstance(source, Path) else None
        self._size = 0  # Of the file's whole lines.
        self.names = self._read(source) if isinstance(source, Path) else source
        self._placeholders = {text: placeholder for placeholder, text in self.names.items()}
        self._last_numbers = Counter[str]()
        for match in filter(None, map(_NUMBERED.fullmatch, self.names)):
            self._last_numbers[match[1]] = max(self._last_numbers[match[1]], int(match[2]))
        self._unsaved: list[str] = []
        self._unknown: set[str] = set()

    def placeholder(self, label: str, text: str) -> str:
        if text not in self._placeholders:
            label = _NOT_IN_LABEL.sub("_", label)[:200]
            self._last_numbers[label] += 1
            placeholder = f"[{label}_{self._last_numbers[label]}]"
            self._placeholders[text] = placeholder
            self.names[placeholder] = text
            self._unsaved.append(placeholder)
        return self._placeholders[text]

    def has_label(self, label: str) -> bool:
        return label in self._last_numbers

    def save(self) -> None:
        """Append the new names to the file. Call it before any text that has them is written."""
        if self.path is None:
            return
        lines = (to_json({"placeholder": p, "text": self.names[p]}) + "\n" for p in self._unsaved)
        content = "".join(lines).encode()
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.touch(0o600)
            self.path.chmod(0o600)
            with self.path.open("r+b") as file:
                file.seek(self._size)
                if b"\n" in file.read():
                    raise UserError(f"{self.path} is in use by another command. Run one at a time.")
                file.seek(self._size)  # A kill may have left a part of a line.
                file.truncate()
                file.write(content)
                file.flush()
                if content:
                    os.fsync(file.fileno())
        except OSError as error:
            raise UserError(f"{self.path}: cannot be written: {error.strerror}.") from None
        self._size += len(content)
        self._unsaved = []

    def restored(self, text: str) -> str:
        def name(match: re.Match[str]) -> str:
            if match[0] not in self.names and (self.has_label(match[1]) or match[1].isupper()):
                self._unknown.add(match[0])
            return self.names.get(match[0], match[0])

        return _NUMBERED.sub(name, text)

    def warn_of_unknown(self) -> None:
        if self._unknown:
            log.warning(
                f"The key lacks {count(len(self._unknown), 'placeholder')}, which stayed, such as "
                f"{quote(min(self._unknown))}."
            )

    def _read(self, path: Path) -> dict[str, str]:
        names: dict[str, str] = {}
        if not path.exists():
            return names
        with open_input(path) as file:
            for number, line in enumerate(file, 1):
                if not line.endswith(b"\n") and b'{"placeholder": '.startswith(line[:16]):
                    break
                try:
                    entry = json.loads(line)
                    placeholder, text = entry["placeholder"], entry["text"]
                    is_sound = _NUMBERED.fullmatch(placeholder) and isinstance(text, str)
                except (ValueError, KeyError, TypeError, RecursionError):
                    is_sound = False
                if not is_sound or names.setdefault(placeholder, text) != text:
                    raise UserError(f"{path}, line {number}: is not a key that redact has written.")
                self._size += len(line)
        return names


class Placeholders:
    """Those of one document: `[PER]`, or with `number` or a key `[PER_1]`."""

    def __init__(self, types: Collection[str], number: bool, key: Key | None) -> None:
        self._types = types
        self._number = number
        self._key = key
        self._numbers: defaultdict[str, dict[str, int]] = defaultdict(dict)

    def replaced(self, text: str, hits: Sequence[Hit]) -> tuple[str, list[Hidden]]:
        """Return the text with placeholders, and what they have replaced."""
        if self._number or self._key:
            hits = [*hits, *self._lookalikes(text)]
        # Under a key, a name's placeholder should not depend on a doubtful word beside it.
        hidden = merged(text, hits, join_weak=not self._key)
        parts: list[str] = []
        done = 0
        for span in hidden:
            parts += text[done : span.start], self._placeholder(span, text[span.start : span.end])
            done = span.end
        return "".join(parts) + text[done:], hidden

    def _placeholder(self, span: Hidden, covered: str) -> str:
        if self._key:
            return self._key.placeholder(span.label, covered)
        if not self._number:
            return f"[{span.label}]{_tags_in(covered)}"
        numbers = self._numbers[span.label]
        number = numbers.setdefault(" ".join(span.name.casefold().split()), len(numbers) + 1)
        return f"[{span.label}_{number}]{_tags_in(covered)}"

    def _lookalikes(self, text: str) -> Iterator[Hit]:
        """Yield what would pass for a placeholder of ours. It gets one of its own."""
        for match in _NUMBERED.finditer(text):
            label = match[1]
            is_in_key = self._key and (self._key.has_label(label) or label.isupper())
            if label in self._types or is_in_key:
                # The text's own label could be a name.
                yield Hit(*match.span(), label if label in self._types else "TEXT", RULE)


def _tags_in(covered: str) -> str:
    """Return a span's HTML tags, without attributes, so that a page stays well formed."""
    tags = _TAG.findall(covered)
    return "".join(f"<{slash}{name}>" for slash, name in tags if is_html_element(name))
