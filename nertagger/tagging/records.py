"""Entities as JSON: compiled, straight from their arrays, or else from objects."""

from collections.abc import Sequence

from nertagger.corpus.serialising import entities_json, record_json
from nertagger.io.files import safe_json, to_json
from nertagger.tagging.found import RULES, Found, by_text
from nertagger.text.batch import edges_of
from nertagger.text.characters import code_points

_RULE_FIELDS = [f', "rule": "{rule}"' if rule else "" for rule in RULES]


def record_lines(texts: Sequence[str], found: Found, compiled: bool) -> bytes | memoryview:
    """Return a line of JSON for each text, with its entities."""
    if compiled:
        return _compiled_lines(texts, found, with_texts=True)
    records = map(record_json, texts, by_text([found], texts))
    return safe_json("".join([record + "\n" for record in records])).encode()


def entity_lists(texts: Sequence[str], found: Found, compiled: bool) -> list[str]:
    """Return each text's entities as a JSON array."""
    if compiled:
        return str(_compiled_lines(texts, found, with_texts=False), "utf-8").split("\n")[:-1]
    return [safe_json(entities_json(entities)) for entities in by_text([found], texts)]


def _compiled_lines(texts: Sequence[str], found: Found, with_texts: bool) -> memoryview:
    from nertagger.kernels.records import json_lines

    return json_lines(
        code_points("".join(texts)),
        edges_of(texts),
        *found.arrays(),
        found.rule_ids,
        labels=list(map(to_json, found.labels)),
        rules=_RULE_FIELDS,
        with_texts=with_texts,
    )
