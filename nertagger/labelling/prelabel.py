"""First labels without a model of ours: from rules, from a language model, or from both."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from nertagger.corpus.corpus import Corpus
from nertagger.corpus.example import Example
from nertagger.errors import UserError, count
from nertagger.labelling.chat import Server
from nertagger.labelling.language_model import label_by_model
from nertagger.labelling.lists import find_matches, label_by_rules, with_matches
from nertagger.text.rules import Rules


class Unfinished(UserError):
    """`prelabel` had to stop asking, as when a quota is used up.

    Attributes:
        labelled: The texts that have an answer.
    """

    def __init__(self, message: str = "", labelled: Corpus | None = None) -> None:
        super().__init__(message)
        self.labelled = labelled or Corpus()


def from_rules(texts: Sequence[Example], rules: Rules) -> Corpus:
    if not (rules.patterns or any(rules.always.values())):
        raise UserError("--rules has no `always` names and no `patterns`, so it labels nothing.")
    return _with_provenance(label_by_rules(texts, rules), "matched by rules")


def from_model(
    texts: Sequence[Example],
    server: Server,
    types: Mapping[str, str],
    checked: Sequence[Example],
    rules: Rules | None,
    cache: Path,
) -> Corpus:
    labelled, stopped = label_by_model(texts, server, types, checked, cache)
    provenance = f"model-labelled by {server.model}"
    if rules:
        labelled = _overruled(labelled, rules)
        provenance += ", and matched by rules"
    corpus = _with_provenance(labelled, provenance)
    if stopped:
        raise Unfinished(
            f"stopped with {count(len(labelled), 'text')} labelled, as {stopped}. The "
            "answers so far are cached, so another run asks only for the rest.",
            corpus,
        )
    if not corpus:
        raise UserError(f"{server.address} gave no usable answer, as the warnings say.")
    return corpus


def _overruled(examples: Sequence[Example], rules: Rules) -> list[Example]:
    """Return them with the rules' entities in place of those of a model that they overlap."""
    all_matches = find_matches([example.text for example in examples], rules)
    result = []
    for example, matches in zip(examples, all_matches, strict=True):
        matched = with_matches(example, [span for span in matches if span.label])
        taken = {offset for start, end, _ in matched.spans for offset in range(start, end)}
        candidates = [*example.spans, *example.unknown_spans, *matches]
        allowed = {
            span for span in candidates if not rules.forbids(example.text[span.start : span.end])
        }
        kept = [
            span
            for span in example.spans
            if span in allowed and taken.isdisjoint(range(span.start, span.end))
        ]
        spans = tuple(sorted([*matched.spans, *kept]))
        result.append(example.replace(spans=spans).with_unknown(allowed))
    return result


def _with_provenance(examples: Sequence[Example], provenance: str) -> Corpus:
    return Corpus([e.replace(meta=(e.meta or {}) | {"prelabel": provenance}) for e in examples])
