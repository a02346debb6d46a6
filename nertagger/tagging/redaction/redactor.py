"""Redacting texts and records in memory."""

import logging
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from nertagger.errors import quote
from nertagger.io.fields import Keys, dotted, folded, strings_in
from nertagger.io.tables import Block
from nertagger.tagging.redaction.finding import Finder
from nertagger.tagging.redaction.hits import MODEL, Hidden, Hit
from nertagger.tagging.redaction.placeholders import Key, Placeholders
from nertagger.tagging.redaction.repeats import hits_in

log = logging.getLogger(__name__)

Audit = Callable[[list[dict[str, Any]]], object]
"""Takes an entry for each replacement."""

# Lists under these keys spell a text out again, in pieces too small to be known for names.
_SPELLS_TEXT = re.compile(
    r"(?:.*_)?(?:entities|ents|spans|tokens|words|chars|characters|lemmas|n_best|input_ids)"
)
_WORD = re.compile(r"\w+")


@dataclass
class Redactor:
    finder: Finder
    number: bool = False
    key: Key | None = None
    audit: Audit | None = None
    _emptied: set[str] = field(default_factory=set)
    _changed: set[str] = field(default_factory=set)

    def placeholders(self) -> Placeholders:
        """Return those of a new document."""
        return Placeholders(self.finder.all_types, self.number, self.key)

    def record(self, hidden: Sequence[Hidden], offset: int = 0, **place: Any) -> None:
        """Enter replacements in the audit, after the fields that say in which text they are."""
        if self.audit:
            spans = ((offset + start, offset + end, label) for start, end, label, _ in hidden)
            self.audit([place | {"start": s, "end": e, "label": label} for s, e, label in spans])

    def save_key(self) -> None:
        if self.key:
            self.key.save()

    def texts(self, texts: Sequence[str], places: Sequence[dict[str, Any]]) -> list[str]:
        """Return them redacted, each as a document of its own."""
        return self.replaced(texts, hits_in(self.finder, texts)[0], places)

    def replaced(
        self, texts: Sequence[str], found: Sequence[list[Hit]], places: Sequence[dict[str, Any]]
    ) -> list[str]:
        results = []
        for text, hits, place in zip(texts, found, places, strict=True):
            result, hidden = self.placeholders().replaced(text, hits)
            results.append(result)
            self.record(hidden, **place)
        self.save_key()
        return results

    def records(self, block: Block, file: str, first: int) -> list[dict[Keys, str | None]]:
        """Return each record's new values, the first of which has that number in the file.

        A record's texts are one document, and what they hide is hidden in its other strings too.
        """
        rows = [row for row, _ in block.locations]
        found, repeats = hits_in(self.finder, block.texts, rows)
        placeholders = [self.placeholders() for _ in range(len(block.rows))]
        changes: list[dict[Keys, str | None]] = [{} for _ in placeholders]
        hidden_words: list[dict[str, str]] = [{} for _ in placeholders]

        def replace(row: int, keys: Keys, text: str, hits: list[Hit]) -> list[Hidden]:
            result, hidden = placeholders[row].replaced(text, hits)
            if hidden:
                changes[row][keys] = result
            self.record(hidden, file=file, record=first + row, field=dotted(keys))
            return hidden

        for (row, keys), text, hits in zip(block.locations, block.texts, found, strict=True):
            hidden = replace(row, keys, text, hits)
            repeats.add(row, text, (Hit(*span[:3], MODEL) for span in hidden))
            for start, end, label, _ in hidden:
                hidden_words[row] |= dict.fromkeys(_WORD.findall(text, start, end), label)

        others = list(self._other_strings(block, changes))
        texts = [text for _, _, text in others]
        echoes = repeats.mentions(texts, [row for row, _, _ in others])
        for (row, keys, text), hits in zip(others, echoes, strict=True):
            if isinstance(keys[-1], int) and text in hidden_words[row]:  # As in a list of tokens.
                hits.append(Hit(0, len(text), hidden_words[row][text], MODEL))
            if replace(row, keys, text, hits):
                self._changed.add(str(keys[0]))
        self.save_key()
        return changes

    def warn_of_other_fields(self, file: str) -> None:
        if self._emptied:
            names = quote(sorted(self._emptied), 200)
            log.warning(f"{file}: {names} would repeat the text, so their values are removed.")
        if self._changed:
            names = quote(sorted(self._changed), 200)
            log.warning(f"{file}: names that were hidden in a record are hidden in {names} too.")

    def _other_strings(
        self, block: Block, changes: list[dict[Keys, str | None]]
    ) -> Iterator[tuple[int, Keys, str]]:
        """Yield the strings that no field names, and empty the lists that spell a text out."""
        named = {
            (row, keys[:size]) for row, keys in block.locations for size in range(len(keys) + 1)
        }

        def walk(row: int, value: Any, keys: Keys) -> Iterator[tuple[int, Keys, str]]:
            is_list = isinstance(value, list) or (isinstance(value, str) and value[:1] == "[")
            if (row, keys) in named and isinstance(value, str):
                return
            if (
                is_list
                and (row, keys) not in named
                and _SPELLS_TEXT.fullmatch(folded(str(keys[-1])))
            ):
                changes[row][keys] = None
                self._emptied.add(str(keys[-1]))
            elif isinstance(value, dict | list):
                for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                    yield from walk(row, item, (*keys, key))
            else:
                yield from ((row, *pair) for pair in strings_in(value, keys))

        for row, record in enumerate(block.text_records()):
            yield from walk(row, record, ())
