"""Making one document of the several records that an annotation tool exports for it."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from nertagger.corpus.example import Example, Location
from nertagger.corpus.findings import Findings, Kind, Severity
from nertagger.corpus.passages import make_passage
from nertagger.errors import quote
from nertagger.text.spans import Span, outer_first

MERGED = Kind(
    "merged-records",
    Severity.NOTE,
    "Records that repeat a document",
    "Each document counts once, with the spans of all its records.",
)
DIFFERING = Kind(
    "differing-records",
    Severity.WARNING,
    "Documents that were labelled more than once, and differently",
    "Their spans are put together. To choose, remove the other records.",
)
NO_SPANS = Kind(
    "no-spans",
    Severity.NOTE,
    "Documents without any span",
    "They are taken to have no entity. Remove any that nobody has labelled yet.",
)


@dataclass(frozen=True, slots=True, init=False, repr=False)
class _Version(Example):
    """One record of a document. Those with the same `key` and text are of the same document."""

    key: Hashable
    doubtful_if_empty: bool
    """Whether the tool also exports documents that nobody has looked at."""


def version_of(example: Example, key: Hashable, doubtful_if_empty: bool = False) -> Example:
    """Return the example marked as one record of a document, for `merged` to find."""
    version = _Version.unchecked(
        example.content,
        example.spans,
        example.location,
        left_out=example.left_out,
        unknown_types=example.unknown_types,
    )
    object.__setattr__(version, "key", key)
    object.__setattr__(version, "doubtful_if_empty", doubtful_if_empty)
    return version


def merged(examples: Iterable[Example], findings: Findings, nested: bool) -> Iterator[Example]:
    """Yield each document once, where its first record stood. Other examples pass through."""
    documents: dict[Hashable, list[_Version]] = {}
    order: list[Example | list[_Version]] = []
    for example in examples:
        if not isinstance(example, _Version):
            order.append(example)
            continue
        versions = documents.setdefault((example.key, example.content), [])
        if not versions:
            order.append(versions)
        versions.append(example)
    for entry in order:
        yield _document(entry, findings, nested) if isinstance(entry, list) else entry


def _document(versions: Sequence[_Version], findings: Findings, nested: bool) -> Example:
    """Return one example with the spans of all the records."""
    first, *repeats = versions
    for repeat in repeats:
        findings.add(MERGED, repeat.location, f"the same as {first.location}")
    # It was labelled for every type that any of its records was.
    unknown_types = tuple(
        label for label in first.unknown_types if all(label in v.unknown_types for v in repeats)
    )
    labelled = [version for version in versions if version.spans]
    if not labelled:
        if any(version.doubtful_if_empty for version in versions):
            findings.add(NO_SPANS, first.location, quote(first.content))
        return Example.unchecked(first.content, (), first.location, unknown_types=unknown_types)

    chosen = labelled[0]
    if other := next((version for version in labelled if version.spans != chosen.spans), None):
        findings.add(DIFFERING, other.location, f"its spans are not those of {chosen.location}")
    locations: dict[Span, Location] = {}
    for version in labelled:
        for span in version.spans:
            locations.setdefault(span, version.location)
    document = make_passage(chosen.text, locations.items(), chosen.location, findings, nested)
    left_out = {span for example in (document, *labelled) for span in example.left_out} - {
        *document.spans
    }
    return document.replace(
        left_out=tuple(sorted(left_out, key=outer_first)), unknown_types=unknown_types
    )
