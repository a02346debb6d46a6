"""Labels that stand inside the text, read as the records that they imply."""

import html
import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from nertagger.config.schema import Format
from nertagger.corpus.example import Location
from nertagger.corpus.formats.fields import Fields, parse_cell
from nertagger.corpus.tags import are_tags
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
_ELEMENT = re.compile(
    r"<(?P<slash>/?)(?P<name>[^\W\d][\w.:-]{0,80}+)"
    r"""(?P<attributes>(?:\s++[\w:-]++\s*+=\s*+(?:"[^"<]*+"|'[^'<]*+'|[^\s<>/]++))*+)"""
    r"\s*+(?P<empty>/?)>|<[?!][^<>]*+>"
)
_TYPE_ATTRIBUTE = re.compile(r"""(?i)\s(?:type|label|category)\s*=\s*["']?((?<=["'])[^"']+|\w+)""")
# Elements that lay out a text, and mark no entity.
_LAYOUT = re.compile(
    r"(?i)(?-i:[abipsu])|em|strong|span|div|br|hr|su[bp]|font|h[1-6]|[ou]l|li|t[dhr]|html"
    r"|docid|docno"
)
# The same, unless they stand in capitals in running text, as in `his <BODY>left arm</BODY>`.
_CONTAINER = re.compile(r"(?i)table|head|body|doc(ument)?|text|sent(ence)?|paragraph|root|corpus")
_CHARACTER_REFERENCE = re.compile(r"&#?\w{1,32};")
_BRACKET = re.compile(
    r"\[(?:\s?(?P<type>[^\W\d][\w.-]{0,80}+)(?:(?P<colon>\s?:)\s*+|\s++)(?![\]/]))?|\]"
)
# `[Mia Holm PER]` and `[Mia Holm]PER`, whose first word is no type.
_TYPE_LAST = re.compile(r"[\s|/][A-Z]{2,80}+\s?\]|\][_/]?[A-Z]{2}")
_USUAL_TYPE = re.compile(r"(?i)per|pers|person|loc|location|org|organi[sz]ation|misc|gpe")
_TAGGED_WORD = re.compile(r"(.+)([/|])([^/|]+)|(.+?)(_)(O|[BIESLU]-.+)")


class Notation(NamedTuple):
    name: str
    read: Callable[[str, Location], Fields]
    format: Format = "records"
    """The format of the records that `read` returns."""


def notation_of(texts: Sequence[str]) -> Notation | None:
    """Return the notation in which these texts mark their entities, if any."""
    for name, pattern in (("ENAMEX", _ENAMEX), ("OpenNLP", _OPENNLP)):
        if any(match["close"] for text in texts for match in pattern.finditer(text)):
            return Notation(name, partial(_bracketed, pattern))
    if has_tagged_words(texts):
        return Notation("word/TAG", _tagged_words, "tokens")
    rasa_marks = sum(len(_RASA.findall(text)) for text in texts)
    if types := _element_types(texts, rasa_marks):
        return Notation("XML", partial(_elements, types))
    if types := _bracket_types(texts, rasa_marks):
        return Notation("brackets", partial(_square_brackets, types))
    return Notation("Rasa", _rasa) if rasa_marks else None


def has_tagged_words(texts: Sequence[str]) -> bool:
    rows = [words for text in texts[:100] if (words := text.split()[:100])]
    items = [item[-200:] for row in rows for item in row]
    tags = [_token_and_tag(match)[1] for match in map(_TAGGED_WORD.fullmatch, items) if match]
    mostly_tagged = len(tags) > 0.9 * len(items) > len(rows)
    return mostly_tagged and are_tags([tag for tag in tags if tag[0].isalpha()])


def split_tags(cell: str) -> list[str]:
    return cell.replace(",", " ").split()


class _PlainText:
    """A text without its marks, built from left to right, and the spans that they made."""

    def __init__(self, location: Location) -> None:
        self.location = location
        self.parts: list[str] = []
        self.size = 0
        self.spans: list[list[Any]] = []
        self.opened: list[tuple[int, str]] = []

    def add(self, text: str) -> None:
        self.parts.append(text)
        self.size += len(text)

    def open(self, label: str) -> None:
        """A mark with an empty label is paired like any other, but makes no span."""
        self.opened.append((self.size, label))

    def close(self, mark: str) -> None:
        if not self.opened:
            raise UserError(f"{self.location}: {mark.strip()} closes no entity.")
        start, label = self.opened.pop()
        if label:
            self.spans.append([start, self.size, label])

    def record(self) -> Fields:
        if unclosed := [label for _, label in self.opened if label]:
            raise UserError(
                f"{self.location}: an entity of type {quote(unclosed[-1])} is not closed on its "
                "line."
            )
        # With its text beside it, no doubt is left about a span's offsets.
        text = "".join(self.parts)
        entities = [[start, end, label, text[start:end]] for start, end, label in self.spans]
        return {"text": text, "entities": entities}


def _bracketed(pattern: re.Pattern[str], text: str, location: Location) -> Fields:
    unescape = _unescaped if pattern is _ENAMEX else str
    plain = _PlainText(location)
    done = 0
    for match in pattern.finditer(text):
        plain.add(unescape(text[done : match.start()]))
        done = match.end()
        if match["type"] is not None:
            plain.open(match["type"] or "ENTITY")
        elif match["close"]:
            plain.close(match["close"])
    plain.add(unescape(text[done:]))
    return plain.record()


def _element_types(texts: Sequence[str], rasa_marks: int) -> set[str]:
    """Return the names of the elements that mark entities, if one stands in running text."""
    uses = Counter[str]()
    whole_texts = Counter[str]()
    marked_texts = 0
    in_running_text = False
    for text in map(str.strip, texts):
        tags = [tag for tag in _ELEMENT.finditer(text) if tag["name"]]
        opened = {tag["name"]: tag for tag in tags if not tag["slash"]}
        marked_texts += len(tags) > 1
        for closing in (tag for tag in tags if tag["slash"] and tag["name"] in opened):
            name = closing["name"]
            opening = opened[name]
            before = text[opening.start() - 1 : opening.start()]
            after = text[closing.end() : closing.end() + 1]
            running = before not in ("", ">") or after not in ("", "<")
            is_type = running and name.isupper() and _CONTAINER.fullmatch(name)
            if _is_layout(opening) and not is_type:
                continue
            uses[name] += 1
            whole_texts[name] += not opening.start() and closing.end() == len(text)
            in_running_text |= running
    # An element that holds most of the texts, and never a part of one, is their container.
    containers = {
        name for name in uses if whole_texts[name] == uses[name] > max(marked_texts / 2, 1)
    }
    return uses.keys() - containers if in_running_text and uses.total() > rasa_marks else set()


def _is_layout(tag: re.Match[str]) -> bool:
    typed = tag["name"] == "span" and _TYPE_ATTRIBUTE.search(tag["attributes"])
    return not typed and bool(_LAYOUT.fullmatch(tag["name"]) or _CONTAINER.fullmatch(tag["name"]))


def _elements(types: set[str], text: str, location: Location) -> Fields:
    """Return the record of `<PER>Mia</PER>` or `<name type="PER">Mia</name>`, without markup."""
    plain = _PlainText(location)
    open_names: list[str] = []
    done = 0
    tags = list(_ELEMENT.finditer(text))
    closed = {tag["name"] for tag in tags if tag["slash"]}
    paired = closed & {tag["name"] for tag in tags if not tag["slash"]}
    has_text = bool(_ELEMENT.sub("", text).strip())
    for tag in tags:
        name = tag["name"]
        could_mark = has_text and name and not tag["empty"]
        unpaired = could_mark and name not in types | paired and not _is_layout(tag)
        if unpaired and not name.isupper() and all(map(str.isupper, types)):
            continue  # Text such as `<unk>`.
        plain.add(_unescaped(text[done : tag.start()]))
        done = tag.end()
        if not (unpaired or (could_mark and name in types)):
            if tag["empty"] or str(name).lower() == "br":  # It may be all that parts two words.
                plain.add(" ")
        elif tag["slash"]:
            plain.close(tag[0])
            if (opening := open_names.pop()) != name:
                raise UserError(
                    f"{location}: {quote(tag[0])} does not close {quote(f'<{opening}>')}."
                )
        else:
            open_names.append(name)
            if attribute := _TYPE_ATTRIBUTE.search(tag["attributes"]):
                plain.open(attribute[1])
            else:
                plain.open("" if name == "span" else name)
    plain.add(_unescaped(text[done:]))
    return plain.record()


def _unescaped(text: str) -> str:
    """Return the text with character references decoded, but not `R&regional`, which has no `;`."""
    return _CHARACTER_REFERENCE.sub(lambda match: html.unescape(match[0]), text)


def _bracket_types(texts: Sequence[str], rasa_marks: int) -> set[str]:
    """Return the first words in square brackets that are types, unlike that of `[see below]`."""
    plain = [_RASA.sub("", text) for text in texts]
    openings = [match for text in plain for match in _BRACKET.finditer(text) if match["type"]]
    types = [
        match["type"] for match in openings if match["type"].isupper() and len(match["type"]) > 1
    ]
    with_colon = [match["type"] for match in openings if match["colon"]]
    if len(with_colon) > len(types):
        types = with_colon
    if not types and any(_USUAL_TYPE.fullmatch(match["type"]) for match in openings):
        types = [match["type"] for match in openings]
    if len(types) <= rasa_marks or len(types) < sum(len(_TYPE_LAST.findall(t)) for t in plain):
        return set()
    return {label.casefold() for label in types}


def _square_brackets(types: set[str], text: str, location: Location) -> Fields:
    """Return the record of `[PER Mia]` or `[person : Mia]`. Other brackets are text."""
    plain = _PlainText(location)
    done = 0
    for match in _BRACKET.finditer(text):
        if (match["type"] or "").casefold() in types:
            plain.add(text[done : match.start()])
            plain.open(match["type"])
            done = match.end()
        elif match[0] != "]":
            plain.open("")
        elif plain.opened:
            if plain.opened[-1][1]:
                plain.add(text[done : match.start()].rstrip())
                done = match.end()
            plain.close("]")
    plain.add(text[done:])
    return plain.record()


def _rasa(text: str, location: Location) -> Fields:
    plain = _PlainText(location)
    done = 0
    for match in _RASA.finditer(text):
        plain.add(text[done : match.start()])
        start = plain.size
        plain.add(match["text"])
        done = match.end()
        given = parse_cell(match["json"]) if match["json"] else {"entity": match["type"]}
        entities = given if isinstance(given, list) else [given]
        for entity in entities:
            if not isinstance(entity, dict) or "entity" not in entity:
                raise UserError(f"{location}: {quote(match[0])} does not name its entity.")
            plain.spans.append([start, plain.size, entity["entity"]])
    plain.add(text[done:])
    return plain.record()


def _tagged_words(text: str, location: Location) -> Fields:
    tokens = []
    tags = []
    for item in text.split():
        if len(item) > 1000 or not (match := _TAGGED_WORD.fullmatch(item)):
            raise UserError(f"{location}: {quote(item)} has no tag. Write each word as Oslo/LOC.")
        token, tag = _token_and_tag(match)
        tokens.append(token)
        tags.append(tag)
    return {"tokens": tokens, "tags": tags}


def _token_and_tag(match: re.Match[str]) -> tuple[str, str]:
    """Return the token and the tag of a tagged word."""
    token, separator, tag = match.group(1, 2, 3) if match[1] else match.group(4, 5, 6)
    if separator == "|":  # A part of speech may stand between two bars. A slash may be in a word.
        token = token.rpartition("|")[0] or token
    return token, tag
