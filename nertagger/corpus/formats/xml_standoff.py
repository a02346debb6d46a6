"""XML in which spans stand apart from their text: TEXT and TAGS as in i2b2, and UIMA's XMI."""

import re
from collections import defaultdict
from collections.abc import Iterator
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from nertagger.corpus.example import Example, Location
from nertagger.corpus.findings import Source
from nertagger.corpus.formats.brat import DISCONTINUOUS, NOT_ENTITIES
from nertagger.corpus.formats.fields import Named, key_of, parse
from nertagger.corpus.formats.label_studio import NO_TYPE
from nertagger.corpus.formats.marks import Mark
from nertagger.corpus.formats.offsets import MarkedText, OffsetRule
from nertagger.corpus.formats.records import examples_of
from nertagger.errors import UserError, quote
from nertagger.io.files import open_input, read_text

_XMI = re.compile(r"<(?:\w+:)?XMI\s+xml?[in]")
_TAGS = re.compile(r"<TAGS\s*/>|<TAGS>\s*<|<TEXT>\s*<!\[CDATA\[", re.I)
# The namespaces of the layers that every export of INCEpTION or WebAnno may have.
_BUILT_IN = "{http:///uima/", "{http:///de/tudarmstadt/", "{http:///org/dkpro/"
_NAMED_ENTITIES = "/api/ner/type.ecore}"


def is_xml_standoff(source: Source) -> bool:
    head = source.head()
    return head.lstrip().startswith("<") and bool(_XMI.search(head) or _TAGS.search(head))


def read_xml(source: Source) -> tuple[list[Example], str]:
    root = _parse(source)
    if _name(root) == "XMI":
        texts = list(_xmi(root, source))
        examples, rule = examples_of(
            texts, OffsetRule("utf-16"), source, doubtful_if_empty=source.labelled
        )
        return examples, f"UIMA XMI; {rule}"
    texts = list(_texts_with_tags(root, source))
    if not texts:
        raise UserError(f"{source.path}: this XML has no TEXT with TAGS beside it.")
    examples, rule = examples_of(texts, OffsetRule(), source)
    return examples, f"XML with TEXT and TAGS; {rule}"


def _parse(source: Source) -> Element:
    """Return the root element. The file declares its encoding, unless the user names one."""
    try:
        if source.options.encoding:
            return ElementTree.fromstring(read_text(source.path, source.options.encoding).lstrip())
        with open_input(source.path) as stream:
            return ElementTree.fromstring(stream.read().lstrip())
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise UserError(
            f"{source.path}: not well-formed XML ({error}). If it is not UTF-8, name its encoding "
            "with --encoding, or data.encoding in a config."
        ) from None


def _name(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def _texts_with_tags(root: Element, source: Source) -> Iterator[MarkedText]:
    named = {"type": "type", **source.named("start", "end", "type")}
    number = 0
    for parent in root.iter():
        children = {_name(child).upper(): child for child in parent}
        if "TEXT" not in children or "TAGS" not in children:
            continue
        number += 1
        location = source.at(1, 0 if parent is root else number)
        with source.item(location):
            tags = children["TAGS"].iterfind(".//*")
            marks = [mark for tag in tags for mark in _tag_marks(tag, named, location, source)]
            yield MarkedText("".join(children["TEXT"].itertext()), marks, location)


def _tag_marks(tag: Element, named: Named, location: Location, source: Source) -> list[Mark]:
    """Return a tag's spans: i2b2 has `start` and `end`, MAE `spans="0~3,8~12"`, a link none."""
    fields = tag.attrib

    def value(role: str) -> str | None:
        return fields.get(key_of(fields, role, named) or "")

    label = value("type") or _name(tag)
    text = value("mention") if "text" in map(str.lower, fields) else None
    if fields.get("spans"):
        parts = [part.partition("~")[::2] for part in re.split("[,;]", fields["spans"])]
    elif not value("start") and (text or _count_numbers(fields) > 1):
        raise UserError(
            f"{location}: a tag has no start; its attributes are {quote([*fields])}. Name its "
            "offsets with --columns start=KEY,end=KEY, or data.columns in a config."
        )
    else:
        parts = [(value("start") or "-1", value("end") or "")]
    if parts[0][0] == "-1":
        source.findings.add(NOT_ENTITIES, location, f"{quote(_name(tag))} has no offsets")
        return []
    if len(parts) > 1:
        source.findings.add(DISCONTINUOUS, location, quote(text))
        text = None
    spans = ({"start": start, "end": end, "label": label, "text": text} for start, end in parts)
    return [parse(Mark, span, location) for span in spans]


def _count_numbers(attributes: dict[str, str]) -> int:
    """Return how many attributes are whole numbers and no ids. Two may be unnamed offsets."""
    return sum(v.isdecimal() for key, v in attributes.items() if not key.lower().endswith("id"))


def _xmi(root: Element, source: Source) -> Iterator[MarkedText]:
    """Yield a text for each view that has entities, or else for the first view."""
    named = source.named("spans", "type")
    feature = str(named.get("type", "value"))
    location = source.at(1)
    marks = defaultdict(list)
    for entity in _layer(root, str(named.get("spans", "")), feature, source):
        label = entity.get(feature)
        if not label and _NAMED_ENTITIES in entity.tag and _name(entity) != "NamedEntity":
            label = _name(entity)  # A subtype, such as Person.
        span = {"start": entity.get("begin", 0), "end": entity.get("end"), "label": label}
        if label:
            marks[entity.get("sofa")].append(parse(Mark, span, location))
        else:
            source.findings.add(NO_TYPE, location, f"from {span['start']} to {span['end']}")
    texts = {_xmi_id(sofa): sofa.get("sofaString") for sofa in root if _name(sofa) == "Sofa"}
    first = next(iter(texts), None)
    for sofa in marks or [first]:
        text = texts.get(sofa or first)
        if text is None:
            raise UserError(f"{location}: this UIMA file lacks its text, the sofaString.")
        yield MarkedText(text, marks.get(sofa, []), location)


def _xmi_id(element: Element) -> str | None:
    return next((value for key, value in element.items() if key.endswith("}id")), None)


def _layer(root: Element, name: str, feature: str, source: Source) -> list[Element]:
    spans = [element for element in root if "end" in element.attrib]
    if name:
        entities = [span for span in spans if _name(span) == name]
    else:
        entities = [s for s in spans if _NAMED_ENTITIES in s.tag or _name(s) == "NamedEntity"]
    custom = [span for span in spans if not span.tag.startswith(_BUILT_IN)]
    if not entities and custom and not name:
        raise UserError(
            f"{source.path}: this UIMA file has no NamedEntity, but has "
            f"{quote(sorted({*map(_name, custom)}))}. Name a layer and its feature with --columns "
            "spans=LAYER,type=FEATURE, or export it as WebAnno TSV 3."
        )
    if entities and entities[0] in custom and not any(feature in e.attrib for e in entities):
        raise UserError(
            f"{source.path}: the UIMA layer has no feature {quote(feature)}, but has "
            f"{quote([*entities[0].attrib], 200)}. Name one with --columns type=FEATURE."
        )
    return entities
