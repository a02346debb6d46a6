"""What the model, the rules and the built-in patterns each find by themselves.

No source constrains another, so a further rule can never uncover a character.
"""

import re
from collections.abc import Collection, Hashable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from itertools import chain

import numpy as np

from nertagger.errors import UserError, quote
from nertagger.features.attributes import UNKNOWN, word
from nertagger.features.batch import ranges
from nertagger.tagging.chunks import Texts
from nertagger.tagging.engine import Engine
from nertagger.tagging.redaction.hits import MODEL, RULE, Hit, Hits, Views
from nertagger.tagging.redaction.patterns import PATTERNS
from nertagger.text.batch import TokenBatch
from nertagger.text.names import Names
from nertagger.text.paragraphs import runs_of_open_lines
from nertagger.text.rules import Rules
from nertagger.text.splitting import Newlines

DEFAULT_THRESHOLD = 0.05
"""For a model that has none of its own."""
_LINE = re.compile(r"[^\r\n]+")


class Finder:
    """`rules` are all that apply. Without `newlines`, both readings of a line break count."""

    def __init__(
        self,
        engine: Engine,
        rules: Sequence[Rules] = (),
        types: Collection[str] | None = None,
        threshold: float | None = None,
        newlines: Newlines | None = None,
    ) -> None:
        spec = engine.spec
        rule_types = chain.from_iterable(each.types for each in rules)
        self.all_types = list(dict.fromkeys([*spec.tagset.types, *rule_types, *PATTERNS]))
        if unknown := [label for label in types or () if label not in self.all_types]:
            known = quote(self.all_types, 400)
            raise UserError(f"the model has no type {quote(unknown[0])}. It has {known}.")
        self.types = set(self.all_types if types is None else types)
        if not self.types:
            raise UserError("--types is empty, so nothing would be hidden. Leave it out for all.")
        self.threshold = threshold or spec.tuning.redaction_threshold or DEFAULT_THRESHOLD
        self._rules = rules
        self._newlines = newlines
        never = list(chain.from_iterable(each.never for each in rules))
        self._never = Names(never)
        self._only_never = Rules({}, {}, never)
        self._engine = replace(
            engine, spec=replace(spec, rules=self._only_never if never else None)
        )

    def at(self, threshold: float) -> "Finder":
        finder = copy(self)
        finder.threshold = threshold
        return finder

    def find(self, views: Views, documents: Sequence[Hashable]) -> list[list[Hit]]:
        """Return each text's hits. `documents` has a key for each text."""
        texts = views.strings[: len(documents)]
        unlisted = chain(self._model_hits(texts, documents), views.search(self._built_in_hits))
        found: list[list[Hit]] = [[] for _ in texts]
        for text_id, hit in chain(self.rule_hits(views), self.allowed(texts, unlisted)):
            found[text_id].append(hit)
        return found

    def rule_hits(self, views: Views) -> Hits:
        return views.search(self._rule_hits)

    def allowed(self, texts: Sequence[str], hits: Hits) -> Hits:
        """Return the hits that do not lie inside a text that is under `never`."""
        if not self._only_never.never:
            return hits
        reach: dict[tuple[int, int], int] = {}
        for text_id, start, end, _ in self._never.find(texts):
            for offset in range(start, end):
                reach[text_id, offset] = max(end, reach.get((text_id, offset), 0))
        return (
            (text_id, hit)
            for text_id, hit in hits
            if hit.end > reach.get((text_id, hit.start), 0)
            or (
                hit.certainty >= MODEL
                and not self._only_never.forbids(texts[text_id][hit.start : hit.end])
            )
        )

    def knows(self, token: str) -> bool:
        """Whether the model's training text has the word."""
        vocabulary = self._engine.spec.featurizer.vocabularies.get("word")
        return vocabulary is not None and vocabulary.number([word(token)])[0] != UNKNOWN

    def _model_hits(self, texts: Sequence[str], documents: Sequence[Hashable]) -> Hits:
        if self.types.isdisjoint(self._engine.spec.tagset.types):
            return
        keys = documents if len(set(documents)) < len(documents) else None
        yield from self._reading(Texts(texts, documents=keys), self._newlines or "break")
        if self._newlines:
            return
        runs = [
            (text_id, start, end)
            for text_id, text in enumerate(texts)
            if "\n" in text
            for start, end in runs_of_open_lines(text)
        ]
        wrapped = [texts[text_id][start:end] for text_id, start, end in runs]
        for run, hit in self._reading(Texts(wrapped), "space"):
            text_id, offset, _ = runs[run]
            yield text_id, hit._replace(start=offset + hit.start, end=offset + hit.end)

    def _reading(self, texts: Texts, newlines: Newlines) -> Iterator[tuple[int, Hit]]:
        """Yield the entities of the best path, and each other token that is likely enough."""
        engine = replace(self._engine, newlines=newlines)
        decoder = engine.backend.decoder
        tagset = engine.spec.tagset
        is_chosen = np.array([label in self.types for label in tagset.types])
        has_type = (tagset.kinds[:, None] == np.arange(1, len(is_chosen) + 1)) & is_chosen
        is_hidden = has_type.any(1).astype(np.float64)  # [tag]

        def read(batch: TokenBatch, emissions: np.ndarray) -> list[list[float]]:
            tags, firsts, lasts, _ = decoder.spans(emissions, batch.lengths, tagset.reader)
            label_ids = tagset.kinds[tags[firsts]] - 1
            kept = is_chosen[label_ids]
            firsts, lasts, label_ids = firsts[kept], lasts[kept], label_ids[kept]

            marginals = decoder.marginals(emissions, batch.lengths)
            probabilities = np.einsum("ij,j->i", marginals, is_hidden)
            probabilities[ranges(firsts, lasts + 1 - firsts)] = 0
            likely = np.flatnonzero(probabilities >= self.threshold)
            likely_ids = np.einsum("ij,jk->ik", marginals[likely], has_type).argmax(1)

            firsts = np.append(firsts, likely)
            columns = (
                batch.text_ids.repeat(batch.lengths)[firsts],
                batch.starts[firsts],
                batch.ends[np.append(lasts, likely)],
                np.append(label_ids, likely_ids),
                np.append(np.full(len(lasts), MODEL), probabilities[likely]),
            )
            return [column.tolist() for column in columns]

        for columns in engine.run(texts, read) if texts.contents else ():
            for text_id, start, end, label_id, certainty in zip(*columns, strict=True):
                yield text_id, Hit(start, end, tagset.types[label_id], certainty)

    def _built_in_hits(self, texts: Sequence[str]) -> Hits:
        for label, find in PATTERNS.items():
            if label in self.types:
                for text_id, text in enumerate(texts):
                    for start, end in find(text):
                        yield text_id, Hit(start, end, label, RULE)

    def _rule_hits(self, texts: Sequence[str]) -> Hits:
        for rules in self._rules:
            exact = rules.name_matches(texts, every_type=True)
            names = chain(exact, rules.loose_name_matches(texts))
            for text_id, span in chain(names, rules.pattern_matches(texts)):
                if span.label in self.types:
                    yield text_id, Hit(*span, RULE)
            if rules.patterns:
                yield from self._hits_in_lines(rules, texts)

    def _hits_in_lines(self, rules: Rules, texts: Sequence[str]) -> Hits:
        """Yield what the patterns match in each line alone, where `^` and `$` are its ends."""
        lines, places = [], []
        for text_id, text in enumerate(texts):
            for line in _LINE.finditer(text):
                if len(line[0]) < len(text):
                    lines.append(line[0])
                    places.append((text_id, line.start()))
        for line_id, (start, end, label) in rules.pattern_matches(lines):
            if label in self.types:
                text_id, offset = places[line_id]
                yield text_id, Hit(offset + start, offset + end, label, RULE)
