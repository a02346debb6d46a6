"""First labels from a language model: what is sent, and where its strings lie in the text."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import regex
from pydantic import BaseModel, ValidationError

from nertagger.corpus.example import Example
from nertagger.errors import count, quote
from nertagger.labelling.chat import Answer, Chat, Fault, Server, open_cache
from nertagger.labelling.prompts import (
    BYTES_A_TOKEN,
    messages_for,
    most_similar,
    parts_of,
    schema_for,
    size_of,
)
from nertagger.text.characters import UNSPACED
from nertagger.text.copies import Offsets, find_copies
from nertagger.text.spans import Span, shifted

log = logging.getLogger(__name__)

# A server that does not enforce the schema lets a model think aloud first, or write Markdown.
_WRAPPING = regex.compile(r"\A(?:\s*<think>.*?</think>)?\s*(?:```(?:json)?)?|```\s*\Z", regex.S)
# A string of more letters than this may be a base form, and the text may have another ending.
_SHORTEST_STEM = 4
_INVENTED = "not in the text"
_NOT_ASKED = "of a type that was not asked for"
_REPEATED = "listed more often than the text has them, or inside another"


class _Entity(BaseModel):
    text: str
    label: str


class _Entities(BaseModel):
    entities: list[_Entity]


class _Part(NamedTuple):
    start: int
    end: int
    spans: Sequence[Span] | None
    """In the whole text, or None if the part has no answer. One without a label is not known."""


@dataclass
class _Losses:
    faults: Counter[Fault] = field(default_factory=Counter)
    dropped: Counter[str] = field(default_factory=Counter)
    """Strings of usable answers, by the reason."""
    malformed: str = ""
    """One such answer, to show."""


def label_by_model(
    examples: Sequence[Example],
    server: Server,
    types: Mapping[str, str],
    checked: Sequence[Example],
    cache: Path,
) -> tuple[list[Example], str]:
    """Return the texts that the model has labelled, and why it was stopped, if it was."""
    offsets = [parts_of(example.text) for example in examples]
    texts = {
        example.text[start:end]: None
        for example, of_text in zip(examples, offsets, strict=True)
        for start, end in of_text
    }
    answers, stopped = _answers(list(texts), server, types, checked, cache)
    answer_to = dict(zip(texts, answers, strict=True))

    losses = _Losses()
    labelled: list[Example] = []
    for example, of_text in zip(examples, offsets, strict=True):
        parts = []
        for start, end in of_text:
            text = example.text[start:end]
            spans = _spans_in(text, answer_to[text], types, losses)
            parts.append(_Part(start, end, None if spans is None else shifted(spans, start)))
        labelled += _answered_stretches(example, parts)
    if stopped:
        del losses.faults[Fault.FAILED]  # Most of those were never sent.
    _report(labelled, losses, cache)
    return labelled, stopped


def _answers(
    texts: Sequence[str],
    server: Server,
    types: Mapping[str, str],
    checked: Sequence[Example],
    cache: Path,
) -> tuple[list[Answer], str]:
    shown = most_similar(texts, checked, types)
    with open_cache(cache) as answers:
        chat = Chat(server, schema_for(types), answers)
        keys, new = [], {}
        size = 0
        for text, similar in zip(texts, shown, strict=True):
            messages = messages_for(text, types, similar)
            keys.append(key := chat.key_of(messages))
            if key not in new and not chat.cached(key):
                new[key] = partial(messages_for, text, types, similar)
                size += sum(size_of(message["content"]) for message in messages)
        if known := len({*keys} - new.keys()):
            log.info(f"The cache in {cache} has {count(known, 'answer')} already.")
        if new:
            log.info(
                f"Sending your text{' and examples' * bool(checked)} to {server.model} at "
                f"{server.address}: {count(len(new), 'request')}, of about "
                f"{count(size // BYTES_A_TOKEN, 'token')} in all."
            )
            chat.ask_all(new)
        if chat.last_error and not chat.stopped:
            log.warning(f"The last error was {chat.last_error}. Run again to repeat what failed.")
        return [chat.cached(key) or Answer(fault=Fault.FAILED) for key in keys], chat.stopped


def _spans_in(
    text: str, answer: Answer, types: Mapping[str, str], losses: _Losses
) -> list[Span] | None:
    """Return the answer's spans in its text, or None if it has a fault. Count what is lost."""
    try:
        entities = _Entities.model_validate_json(_WRAPPING.sub("", answer.content)).entities
    except ValidationError:
        losses.faults[answer.fault or Fault.MALFORMED] += 1
        losses.malformed = answer.content or losses.malformed
        return None
    by_folded = {label.casefold(): label for label in types}
    listed = []
    for entity in entities:
        if label := by_folded.get(entity.label.strip().casefold()):
            listed.append((entity.text.strip(), label))
        else:
            losses.dropped[_NOT_ASKED] += 1
    near_copies = (span for string, _ in listed if string for span in _near_copies(text, string))
    return [*align(text, listed, losses.dropped), *near_copies]


def _near_copies(text: str, string: str) -> Iterator[Span]:
    """Yield, without a label, where the text has a string in any case or with another ending."""
    is_long = len(string) > _SHORTEST_STEM and not UNSPACED.match(string[-1])
    pattern = regex.escape(string[:-1]) + r"\w{0,4}" if is_long else regex.escape(string)
    for match in regex.finditer(rf"(?i)(?<!\w){pattern}(?!\w)", text):
        yield Span(*match.span(), "")


def align(text: str, listed: Sequence[tuple[str, str]], dropped: Counter[str]) -> list[Span]:
    """Return a span for each string and label, which are listed in about the order of the text.

    A string's further occurrences get spans without a label. The model may have left them out on
    purpose, but models often list a name only once.
    """
    wanted = Counter(string for string, _ in listed)
    copies = find_copies(text, wanted)
    free = _longest_first(text, copies)
    spans = []
    done = 0
    for string, label in listed:
        places = free[string]
        wanted[string] -= 1
        if not places:
            dropped[_REPEATED if copies[string] else _INVENTED] += 1
            continue
        # The next place in the text, as long as that leaves one for each later listing.
        earlier = sum(start < done for start, _ in places)
        start, done = places.pop(max(min(earlier, len(places) - 1 - wanted[string]), 0))
        spans.append(Span(start, done, label))
    return spans + [Span(start, end, "") for places in free.values() for start, end in places]


def _longest_first(text: str, copies: Mapping[str, list[Offsets]]) -> dict[str, list[Offsets]]:
    """Return each string's places, less those that overlap a longer string's or an exact copy's."""
    free: dict[str, list[Offsets]] = {string: [] for string in copies}
    places = [(start, end, string) for string, found in copies.items() for start, end in found]
    places.sort(key=lambda place: (place[0] - place[1], text[place[0] : place[1]] != place[2]))
    taken = bytearray(len(text))
    for start, end, string in places:
        if not any(taken[start:end]):
            taken[start:end] = b"\1" * (end - start)
            free[string].append((start, end))
    return {string: sorted(found) for string, found in free.items()}


def _answered_stretches(example: Example, parts: Sequence[_Part]) -> Iterator[Example]:
    """Yield the whole text if all its parts have an answer, or else each run of those that do."""
    for is_answered, group in groupby(parts, lambda part: part.spans is not None):
        if is_answered:
            run = list(group)
            start, end = run[0].start, run[-1].end
            spans = sorted(shifted((span for part in run for span in part.spans or ()), -start))
            entities = tuple(span for span in spans if span.label)
            stretch = example.replace(content=example.text[start:end], spans=entities)
            if len(run) < len(parts):
                stretch = stretch.replace(meta=(example.meta or {}) | {"prelabel_offset": start})
            yield stretch.with_unknown(spans)


def _report(labelled: Sequence[Example], losses: _Losses, cache: Path) -> None:
    if labelled:
        entities = count(sum(len(example.spans) for example in labelled), "entity", "entities")
        log.info(f"The model found {entities} in {count(len(labelled), 'text')}.")
    for reason, number in losses.dropped.items():
        log.warning(f"Dropped {count(number, 'string')} from its answers: {reason}.")
    for fault, number in losses.faults.items():
        log.warning(
            f"Left out {count(number, 'text or part', 'texts or parts')} whose answer was "
            f"{fault.value}."
        )
    if losses.malformed:
        log.warning(
            f"One answer was {quote(losses.malformed, 200)}. The server may ignore JSON schemas. "
            f"To ask again once it does not, delete answers.sqlite in {cache}."
        )
