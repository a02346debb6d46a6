"""Labels that stand inside the text, read as the records that they imply."""

import html
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from nertagger.corpus.formats.fields import Fields, unpacked
from nertagger.corpus.sentence import Place
from nertagger.errors import UserError, quote

Notation = Callable[[str, Place], Fields]

# Each pattern finds what opens an entity of a `type`, what closes one, or any other markup.
_ENAMEX = re.compile(
    r"""<(?:ENA|TI|NU)MEX\b[^<>]{0,200}?\bTYPE=["']?(?P<type>[^"'<>]{0,200})["']?[^<>]{0,200}>"""
    r"|(?P<close></(?:ENA|TI|NU)MEX>)|</?(?:DOC|TEXT|P|S)\b[^<>]{0,200}>",
    re.I,
)
_OPENNLP = re.compile(r"<START:?(?P<type>[^\s<>]*+)> ?|(?P<close> ?<END>)")
_RASA = re.compile(
    r"\[(?P<text>[^\[\]]++)\]"
    r"(?:\((?P<type>[^\s():]++)(?::(?!//)[^()]*+)?\)|(?P<json>\{[^{}]*+\}|\[\{[^\[\]]*+\]))"
)
_TAGGED_WORD = re.compile(r"(.+)([/|])([^/|]+)|(.+?)(_)(O|[BIESLU]-.+)")
_OUTSIDE_OR_FIRST = re.compile(r"[Oo]|[BI]-.+")


def notation_of(texts: Sequence[str]) -> tuple[Notation, str] | None:
    """What reads these texts' marks, and its name."""
    for pattern, name in ((_ENAMEX, "ENAMEX"), (_OPENNLP, "OpenNLP")):
        if any(match["close"] for text in texts for match in pattern.finditer(text)):
            return partial(_bracketed, pattern), name
    if any(map(_RASA.search, texts)):
        return _rasa, "Rasa"
    items = [item[-200:] for text in texts[:100] for item in text.split()[:100]]
    tags = [_parts(match)[1] for match in map(_TAGGED_WORD.fullmatch, items) if match]
    if len(tags) > 0.9 * len(items) > len(texts[:100]) and any(
        map(_OUTSIDE_OR_FIRST.fullmatch, tags)
    ):
        return _tagged_words, "word/TAG"
    return None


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
