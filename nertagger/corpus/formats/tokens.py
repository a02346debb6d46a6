"""Records of tokens and their tags, as Hugging Face datasets have them."""

import re
from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel, ConfigDict

from nertagger.corpus.example import Example, Location
from nertagger.corpus.findings import Source
from nertagger.corpus.formats.fields import Fields, Named, Record, Text, key_of, parse, parse_cell
from nertagger.corpus.formats.inline import split_tags
from nertagger.corpus.tags import UNKNOWN_TAG, TaggedSentence, are_tags, decode_layers, too_long
from nertagger.errors import UserError, count, quote
from nertagger.io.limits import MAX_TOKENS

_LIST = re.compile(r"""\[(['"])[^\s'"]+\1[, \]]""")


class _Lists(BaseModel):
    model_config = ConfigDict(extra="allow", coerce_numbers_to_str=True)
    __pydantic_extra__: dict[str, list[Text]]


def holds_tags(fields: Fields, named: Named) -> bool:
    """Return whether a record has tags. Beside a text they must fit it, or they may be classes."""
    token, tag = _keys(fields, named)
    if not token or not tag or not isinstance(fields[tag], list | str) or not fields[tag]:
        return False
    if isinstance(fields[token], list):
        return isinstance(fields[tag], list) or len(split_tags(fields[tag])) > 1
    tokens, tags = _as_lists(fields[token], fields[tag])
    return isinstance(tokens, list) and (len(tokens) == len(tags) > 1 or "O" in tags)


def read_tokens(records: Iterable[Record], source: Source) -> tuple[list[Example], str]:
    """Return the sentences, and a description of their keys and scheme."""
    named = source.named("token", "tag")
    keys: list[str | None] = []

    def tagged_sentences() -> Iterable[TaggedSentence]:
        for fields, location in records:
            if not keys:
                keys.extend(_keys(fields, named))
            with source.item(location):
                if tagged := _tagged(fields, location, named, source):
                    yield tagged

    sentences, scheme = decode_layers(tagged_sentences(), source)
    found = ", ".join(f"{r} {quote(k)}" for r, k in zip(("token", "tag"), keys, strict=False) if k)
    return sentences, f"tokens ({found}), {scheme.upper()} tags"


def _keys(fields: Fields, named: Named) -> tuple[str | None, str | None]:
    """Return the keys of the tokens and the tags. Lists are preferred, and lists of tags most."""
    token = key_of(fields, "token", named, _is_flat) or key_of(fields, "token", named)
    tag = key_of(fields, "tag", named, lambda v: _is_flat(v) and are_tags([*map(str, v)]))
    tag = tag or key_of(fields, "tag", named, _is_flat)
    tag = tag or key_of(fields, "tag", named, lambda v: not v or isinstance(v, str | int))
    return token, tag


def _is_flat(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and not isinstance(value[0], list | dict)


def _as_lists(tokens: Any, tags: Any) -> tuple[Any, Any]:
    """Return both as lists. A string is split at spaces or into characters, to fit the tags."""
    if isinstance(tags, str | int):
        tags = split_tags(str(tags))
    if not isinstance(tokens, str):
        return tokens, tags
    options = (
        parse_cell(tokens),
        [word for word in tokens.split(" ") if word],
        tokens.split(),
        [*tokens],
    )
    lists = [option for option in options if isinstance(option, list)]
    fitting = (option for option in lists if isinstance(tags, list) and len(option) == len(tags))
    return next(fitting, lists[0]), tags


def _tagged(
    fields: Fields, location: Location, named: Named, source: Source
) -> TaggedSentence | None:
    token, tag = _keys(fields, named)
    inner = None if "tag" in named else key_of(fields, "inner_tag", {})
    inputs = [str(named[name]) for name in source.inputs]
    missing = [key for key in inputs if key not in fields]
    if not token:
        missing.append(str(named.get("token", "tokens")))
    if not tag and source.labelled:
        missing.append(str(named.get("tag", "ner_tags")))
    if missing or not token:
        raise UserError(
            f"{location}: the record has no {quote(missing[0])}; its keys are "
            f"{quote(list(fields))}. Name them with --columns token=KEY,tag=KEY, or data.columns "
            "in a config."
        )
    for key in filter(None, (token, tag)):
        if isinstance(cell := parse_cell(fields[key]), str) and _LIST.search(cell[:200]):
            raise UserError(f"{location}: the list under {quote(key)} is broken: {quote(cell)}.")
    given = {key: parse_cell(fields[key]) for key in (*inputs, inner) if key}
    given[token], tags = _as_lists(fields[token], fields.get(tag or ""))
    if tag:
        given[tag] = tags
    lists = parse(_Lists, given, location).__pydantic_extra__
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
    document = fields.get("document")
    return TaggedSentence(
        tokens=tuple(lists[token]),
        tags=tuple(map(str.strip, lists[tag])) if tag else (UNKNOWN_TAG,) * length,
        lines=[location.line] * length,
        document=document if isinstance(document, int) else 0,
        columns=tuple(tuple(lists[key]) for key in inputs),
        deeper=(tuple(map(str.strip, lists[inner])),) if inner else (),
    )
