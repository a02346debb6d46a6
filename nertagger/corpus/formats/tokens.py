"""Records of tokens and their tags, as Hugging Face datasets have them."""

import re
from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel, ConfigDict

from nertagger.corpus.example import Example, Location
from nertagger.corpus.findings import Source
from nertagger.corpus.formats.fields import Fields, Named, Record, Text, key_of, parse, unpacked
from nertagger.corpus.formats.inline import split_tags
from nertagger.corpus.tags import UNKNOWN_TAG, Tagged, are_tags, decode_layers, too_long
from nertagger.errors import UserError, count, quote
from nertagger.io.limits import MAX_TOKENS

_LIST = re.compile(r"""\[(['"])[^\s'"]+\1[, \]]""")


class _Lists(BaseModel):
    model_config = ConfigDict(extra="allow", coerce_numbers_to_str=True)
    __pydantic_extra__: dict[str, list[Text]]


def holds_tags(fields: Fields, named: Named) -> bool:
    """Beside a mere text, a few strings may as well be its classes, so they have to match it."""
    token, tag = _keys(fields, named)
    if not token or not tag or not isinstance(fields[tag], list | str) or not fields[tag]:
        return False
    if isinstance(fields[token], list):
        return isinstance(fields[tag], list) or len(split_tags(fields[tag])) > 1
    tokens, tags = _as_lists(fields[token], fields[tag])
    return isinstance(tokens, list) and (len(tokens) == len(tags) > 1 or "O" in tags)


def read_tokens(records: Iterable[Record], source: Source) -> tuple[list[Example], str]:
    named, keys = source.named("token", "tag"), list[str | None]()

    def each() -> Iterable[Tagged]:
        for fields, location in records:
            keys[:] = keys or _keys(fields, named)
            with source.item(location):
                if tagged := _tagged(fields, location, named, source):
                    yield tagged

    sentences, scheme = decode_layers(each(), source)
    found = ", ".join(f"{r} {quote(k)}" for r, k in zip(("token", "tag"), keys, strict=False) if k)
    return sentences, f"tokens ({found}), {scheme.upper()} tags"


def _keys(fields: Fields, named: Named) -> tuple[str | None, str | None]:
    """A list of tags is likelier than any other list, and that than a string or an empty one."""
    token = key_of(fields, "token", named, _is_flat) or key_of(fields, "token", named)
    tag = key_of(fields, "tag", named, lambda v: _is_flat(v) and are_tags([*map(str, v)]))
    tag = tag or key_of(fields, "tag", named, _is_flat)
    return token, tag or key_of(
        fields, "tag", named, lambda value: not value or isinstance(value, str | int)
    )


def _is_flat(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and not isinstance(value[0], list | dict)


def _as_lists(tokens: Any, tags: Any) -> tuple[Any, Any]:
    """Words in one string are parted by spaces, or else each character has a tag."""
    tags = split_tags(str(tags)) if isinstance(tags, str | int) else tags
    if not isinstance(tokens, str):
        return tokens, tags
    options = (
        unpacked(tokens),
        [word for word in tokens.split(" ") if word],
        tokens.split(),
        [*tokens],
    )
    lists = [option for option in options if isinstance(option, list)]
    fitting = (own for own in lists if isinstance(tags, list) and len(own) == len(tags))
    return next(fitting, lists[0]), tags


def _tagged(fields: Fields, location: Location, named: Named, source: Source) -> Tagged | None:
    token, tag = _keys(fields, named)
    inner = None if "tag" in named else key_of(fields, "inner_tag", {})
    inputs = [str(named[name]) for name in source.inputs]
    missing = [key for key in inputs if key not in fields]
    missing += [] if token else [str(named.get("token", "tokens"))]
    missing += [] if tag or not source.labelled else [str(named.get("tag", "ner_tags"))]
    if missing or not token:
        raise UserError(
            f"{location}: the record has no {quote(missing[0])}; its keys are "
            f"{quote(list(fields))}. Name them with --columns token=KEY,tag=KEY, or data.columns "
            "in a config."
        )
    for key in filter(None, (token, tag)):
        if isinstance(cell := unpacked(fields[key]), str) and _LIST.search(cell[:200]):
            raise UserError(f"{location}: the list under {quote(key)} is broken: {quote(cell)}.")
    given = {key: unpacked(fields[key]) for key in (*inputs, inner) if key}
    given[token], tags = _as_lists(fields[token], fields.get(tag or ""))
    lists = parse(_Lists, given | ({tag: tags} if tag else {}), location).__pydantic_extra__
    length = len(lists[token])
    for key, values in lists.items():
        if len(values) != length:
            raise UserError(
                f"{location}: there are {count(length, 'token')}, but {len(values):,} under "
                f"{quote(key)}. Give each token one."
            )
    if source.training and length > MAX_TOKENS:
        raise too_long(location)
    if not length:
        return None
    first, *deeper = (
        tuple(map(str.strip, lists[key])) if key else (UNKNOWN_TAG,) * length
        for key in ([tag, inner] if inner else [tag])
    )
    columns, document = tuple(tuple(lists[key]) for key in inputs), fields.get("document")
    document = document if isinstance(document, int) else 0
    return Tagged(
        tuple(lists[token]), first, [location.line] * length, document, columns, (*deeper,)
    )
