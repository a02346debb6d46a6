"""JSON records of tokens and their tags, as Hugging Face datasets have them."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from pydantic import BaseModel, ConfigDict

from nertagger.corpus.formats.json_stream import Record, parse
from nertagger.corpus.formats.offsets import Text
from nertagger.corpus.source import Source
from nertagger.corpus.spelling import UNKNOWN_TAG
from nertagger.corpus.tagged import Tagged, too_long
from nertagger.errors import UserError, count, quote
from nertagger.limits import MAX_TOKENS

# In order of preference: beside `ner_tags`, `tags` are parts of speech.
TAG_KEYS = ("ner_tags", "tags", "labels")
INNER_KEY = "nested_ner_tags"
_INNER = {"tag": INNER_KEY}


class _Lists(BaseModel):
    model_config = ConfigDict(extra="allow", coerce_numbers_to_str=True)
    __pydantic_extra__: dict[str, list[Text]]


def inner_tags(records: Iterable[Record], source: Source) -> Iterator[Tagged]:
    """The same sentences, with the tags of the entities that lie inside others."""
    options = source.options.model_copy(update={"columns": source.options.columns | _INNER})
    return tagged_records(records, replace(source, options=options))


def tagged_records(records: Iterable[Record], source: Source) -> Iterator[Tagged]:
    named = {role: str(key) for role, key in source.named("token", "tag").items()}
    for fields, place in records:
        token_key = named.get("token", "tokens")
        tag_key = named.get("tag") or next((key for key in TAG_KEYS if key in fields), TAG_KEYS[0])
        input_keys = [named[name] for name in source.inputs]
        keys = [token_key, *input_keys]
        if source.labelled or tag_key in fields:
            keys.append(tag_key)
        if missing := [key for key in keys if key not in fields]:
            raise UserError(
                f"{place}: the record has no {quote(missing[0])}; its keys are "
                f"{quote(list(fields))}. Name them with --columns token=KEY,tag=KEY, or "
                "data.columns in a config."
            )
        lists = parse(_Lists, {key: fields[key] for key in keys}, place).__pydantic_extra__
        length = len(lists[token_key])
        for key, values in lists.items():
            if len(values) != length:
                raise UserError(
                    f"{place}: there are {count(length, 'token')}, but {len(values):,} under "
                    f"{quote(key)}. Give each token one."
                )
        if source.training and length > MAX_TOKENS:
            raise too_long(place)
        if length:
            tags = tuple(map(str.strip, lists.get(tag_key, [UNKNOWN_TAG] * length)))
            inputs = tuple(tuple(lists[key]) for key in input_keys)
            yield Tagged(tuple(lists[token_key]), tags, [place.line] * length, 0, inputs)
