"""Labels that stand inside the text, read as the records that they imply."""

import html
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from nertagger.config.schema import Format
from nertagger.corpus.formats.fields import Fields, unpacked
from nertagger.corpus.sentence import Place
from nertagger.corpus.spelling import are_tags
from nertagger.errors import UserError, quote

# Each pattern finds what opens an entity of a `type`, what closes one, or any other markup.
_ENAMEX = re.compile(
    r"""<(?:ENA|TI|NU)MEX\b[^<>]{0,200}?\bTYPE=["']?(?P<type>[^"'<>]{0,200})["']?[^<>]{0,200}>"""
    r"|(?P<close></(?:ENA|TI|NU)MEX>)"
    r"|<DOC(?:NO|ID)>[^<>]*+</DOC(?:NO|ID)>|</?(?-i:[A-Z]+|[ps])\b(?:\s+\w+=[^<>]{0,200})?>",
    re.I,
)
_OPENNLP = re.compile(r"<START:?(?P<type>[^\s<>]*+)> ?|(?P<close> ?<END>)")
_RASA = re.compile(
    r"\[(?P<text>[^\[\]]++)\]"
    r"(?:\((?P<type>[^():/]++)(?::(?!//)[^()]*+)?\)|(?P<json>\{[^{}]*+\}|\[\{[^\[\]]*+\]))"
)
_TAGGED_WORD = re.compile(r"(.+)([/|])([^/|]+)|(.+?)(_)(O|[BIESLU]-.+)")


class Notation(NamedTuple):
    name: str
    read: Callable[[str, Place], Fields]
    format: Format = "records"
    """Of what it gives."""


def notation_of(texts: Sequence[str]) -> Notation | None:
    for name, pattern in (("ENAMEX", _ENAMEX), ("OpenNLP", _OPENNLP)):
        if any(match["close"] for text in texts for match in pattern.finditer(text)):
            return Notation(name, partial(_bracketed, pattern))
    if has_tagged_words(texts):
        return Notation("word/TAG", _tagged_words, "tokens")
    return Notation("Rasa", _rasa) if any(map(_RASA.search, texts)) else None


def has_tagged_words(texts: Sequence[str]) -> bool:
    rows = [words for text in texts[:100] if (words := text.split()[:100])]
    items = [item[-200:] for row in rows for item in row]
    tags = [_parts(match)[1] for match in map(_TAGGED_WORD.fullmatch, items) if match]
    return len(tags) > 0.9 * len(items) > len(rows) and are_tags(
        [t for t in tags if t[0].isalpha()]
    )


def split_tags(cell: str) -> list[str]:
    return cell.replace(",", " ").split()


def _bracketed(pattern: re.Pattern[str], text: str, place: Place) -> Fields:
    plain = html.unescape if pattern is _ENAMEX else str
    parts, marks, opened, size, done = [], [], [], 0, 0
    for match in pattern.finditer(text):
        parts.append(plain(text[done : match.start()]))
        size, done = size + len(parts[-1]), match.end()
        if match["type"] is not None:
            opened.append((size, match["type"] or "ENTITY"))
        elif match["close"] and not opened:
            raise UserError(f"{place}: {match['close'].strip()} closes no entity.")
        elif match["close"]:
            start, label = opened.pop()
            marks.append([start, size, label])
    if opened:
        raise UserError(
            f"{place}: an entity of type {quote(opened[-1][1])} is not closed on its line."
        )
    return _record("".join(parts) + plain(text[done:]), marks)


def _rasa(text: str, place: Place) -> Fields:
    parts, marks, size, done = list[str](), [], 0, 0
    for match in _RASA.finditer(text):
        parts += text[done : match.start()], match["text"]
        size, done = size + len(parts[-2]) + len(parts[-1]), match.end()
        given = unpacked(match["json"]) if match["json"] else {"entity": match["type"]}
        for one in given if isinstance(given, list) else [given]:
            if not isinstance(one, dict) or "entity" not in one:
                raise UserError(f"{place}: {quote(match[0])} does not name its entity.")
            marks.append([size - len(match["text"]), size, one["entity"]])
    return _record("".join(parts) + text[done:], marks)


def _record(text: str, marks: list[list[Any]]) -> Fields:
    """Each span is given its text, since no doubt is left about its offsets."""
    return {"text": text, "entities": [[*mark, text[mark[0] : mark[1]]] for mark in marks]}


def _tagged_words(text: str, place: Place) -> Fields:
    tokens, tags = [], []
    for item in text.split():
        if len(item) > 1000 or not (match := _TAGGED_WORD.fullmatch(item)):
            raise UserError(f"{place}: {quote(item)} has no tag. Write each word as Oslo/LOC.")
        token, tag = _parts(match)
        tokens.append(token)
        tags.append(tag)
    return {"tokens": tokens, "tags": tags}


def _parts(match: re.Match[str]) -> tuple[str, str]:
    """Between two bars stands a part of speech. A slash may well be in a word."""
    token, separator, tag = match.group(1, 2, 3) if match[1] else match.group(4, 5, 6)
    return (token.rpartition("|")[0] or token) if separator == "|" else token, tag
