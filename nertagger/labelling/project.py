"""A person at work on a pool: which text comes next, and what becomes of each answer."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from threading import RLock
from typing import Literal, NamedTuple

import numpy as np

from nertagger.bundle.storage import digest
from nertagger.corpus.example import Example, type_counts
from nertagger.errors import UserError, count, quote
from nertagger.io.limits import MAX_DEPTH, MAX_TYPES
from nertagger.labelling.answers import Answer, AnswerFile, History, Trial
from nertagger.labelling.in_the_loop import Doubt, ModelInTheLoop
from nertagger.labelling.pool import Part, Pool, Query
from nertagger.text.rules import Rules
from nertagger.text.spans import Span, depth, outer_first, overlaps_any, stripped, without_crossing

Status = Literal["open", "answered", "skipped"]

_RANDOM_EVERY = 2
_LONGEST_TYPE = 100
_HITS = 20


class Conflict(UserError):
    """The page has answered a question that no longer stands."""


class Shown(NamedTuple):
    """What a page knows of a task."""

    key: str
    number: int
    version: str


class Task(NamedTuple):
    """A text as the page shows it."""

    part: Part
    status: Status
    version: str
    """Changes with the text and its answer. A page has to know it to replace that answer."""
    spans: Sequence[Span]
    """The answer, or else what is proposed."""
    unknown_types: Sequence[str] = ()
    position: int | None = None
    """Among the answers, from 0."""


class Project:
    """Threads may share it. A text is named by its key, and its part's number finds it in the pool.

    So a page that was opened before a restart can still answer after it.
    """

    def __init__(
        self, pool: Pool, file: AnswerFile, base: Path | None, rules: Rules | None
    ) -> None:
        self.pool = pool
        self.file = file
        self._lock = RLock()
        self._random = np.random.default_rng(0)
        self._cells = pool.cells
        self._drawn = self._in_random_order()
        self._asked = 0
        self._shown: dict[str, Part] = {}
        self._trials: dict[str, Trial | None] = {}
        self._held: dict[str, str] = {}  # The key of the text that each tab was last given.
        self.loop = ModelInTheLoop(file, pool, base, rules)

    def open(self, types: Sequence[str] | None) -> None:
        """Take the file, and add these types to it. By default, a new one gets all proposed."""
        if types is None:
            types = self.file.types or [*self.loop.types, *self.pool.types]
        extended = _extended(self.file.types, types)
        self.file.open()
        self.file.set_types(list(dict.fromkeys([*self.file.types, *extended])))
        self.file.set_base(self.loop.base)

    def hidden_types(self) -> list[str]:
        """Return the types that the model, the rules or the pool propose, but the file lacks."""
        return sorted({*self.loop.types, *self.pool.types}.difference(self.file.types))

    def close(self) -> None:
        self.loop.close()
        self.file.close()

    def next(self, tab: str) -> Task | None:
        """Return the text that this tab is to label, which is the same until that is done."""
        with self._lock:
            self.file.refresh()
            key = self._held.pop(tab, None)
            part = self._shown[key] if key and self._status(key) == "open" else self._new_part()
            if part is None:
                return None
            self._held[tab] = part.key
            return self._task(part)

    def _new_part(self) -> Part | None:
        self.loop.wake()
        self._asked += 1
        if self._asked % _RANDOM_EVERY and (part := self._chosen_part()):
            return part
        return self._random_part() or self._leftover_part()

    def _chosen_part(self) -> Part | None:
        chosen = self.loop.chosen
        while chosen:
            if self._is_free(part := chosen.pop()):
                return part
        return None

    def _random_part(self) -> Part | None:
        """The model is tried on it, if it is drawn from the whole pool and is shown first now."""
        is_whole = self.pool.is_read.is_set()
        if self._cells != self.pool.cells:
            self._cells = self.pool.cells
            self._drawn = self._in_random_order()
        part = next(filter(self._is_free, self._drawn), None)
        if part and is_whole and part.key not in self._shown:
            self._trials[part.key] = self.loop.trial(part.example.text)
        return part

    def _leftover_part(self) -> Part | None:
        """Return one that was passed over before, or that another tab shows."""
        self._drawn = self._in_random_order()
        return next((part for part in self._drawn if self._status(part.key) == "open"), None)

    def _in_random_order(self) -> Iterator[Part]:
        return self.pool.parts(map(int, self._random.permutation(self._cells)))

    def _is_free(self, part: Part) -> bool:
        key = part.key
        return self._status(key) == "open" and key not in self._held.values()

    def task(self, key: str, number: int) -> Task:
        """Return any text, with its answer if it has one."""
        self.pool.wait_for(number)
        with self._lock:
            self.file.refresh()
            return self._task(self._part(key, number))

    def answered(self, position: int) -> Task | None:
        """Return the text of the answer at that position, which counts as a list's index does."""
        with self._lock:
            self.file.refresh()
            answers = list(self.file.answers.items())
            if not -len(answers) <= position < len(answers):
                return None
            key, answer = answers[position]
            return self._task(self._part(key, answer.history.part))

    def _status(self, key: str) -> Status:
        if key in self.file.answers:
            return "answered"
        return "skipped" if key in self.file.skipped else "open"

    def _part(self, key: str, number: int) -> Part:
        answer = self.file.answers.get(key)
        if not answer and key in self._shown and self._shown[key].number == number:
            return self._shown[key]
        part = next(self.pool.parts([answer.history.part if answer else number]), None)
        if answer and not (part and part.example.text == answer.example.text):
            return _part_of(answer)  # It is from another pool, so its context is not known.
        if not part or part.key != key:
            raise Conflict("This text is no longer in the pool.")
        return part

    def _task(self, part: Part) -> Task:
        key = part.key
        self._shown[key] = part
        status = self._status(key)
        if answer := self.file.answers.get(key):
            spans, unknown_types = answer.example.spans, answer.example.unknown_types
            position = list(self.file.answers).index(key)
            return Task(part, status, _version(status, part, spans), spans, unknown_types, position)
        return Task(part, status, _version(status, part, ()), self._proposals(part.example))

    def _proposals(self, example: Example) -> list[Span]:
        """Return the first labels, and whatever the model finds between them."""
        types = self.file.types
        first = [span for span in example.spans if span.label in types]
        found = [
            span
            for span in self.loop.proposals(example.text)
            if span.label in types and not overlaps_any(span, first)
        ]
        return without_crossing(_trimmed(example.text, [*first, *found]))

    def decide(
        self, shown: Shown, status: Status, spans: Sequence[Span], types: Sequence[str]
    ) -> Task:
        """Save an answer, a skip, or that a text is open again. Doing so twice changes nothing.

        `types` are those that the page offered.
        """
        key = shown.key
        self.pool.wait_for(shown.number)
        with self._lock:
            self.file.refresh()
            part = self._part(key, shown.number)
            old = self.file.answers.get(key)
            version = _version(self._status(key), part, old.example.spans if old else ())
            spans = sorted(spans, key=outer_first) if status == "answered" else ()
            is_repeat = version == _version(status, part, spans)
            if version != shown.version and not is_repeat:
                raise Conflict("Meanwhile, this text was changed in another tab, or in the file.")

            if status == "answered":
                example = self._checked(part.example, spans, types)
                is_second_look = version == shown.version
                self.file.put(key, self._answer(part, example, old, is_second_look))
            elif old:
                self._trials[key] = old.history.trial
                self._shown[key] = part
                self.file.put(key, None)
            skipped = [other for other in self.file.skipped if other != key]
            if status == "skipped":
                skipped.append(key)
            self.file.set_skipped(skipped)
            self.loop.wake()
            return self._task(part)

    def _checked(self, example: Example, spans: Sequence[Span], types: Sequence[str]) -> Example:
        known = self.file.types
        if foreign := {span.label for span in spans}.difference(known):
            raise UserError(f"There is no type {quote(min(foreign))}. Add it first.")
        text = example.text
        checked = Example(text, _trimmed(text, Example(text, spans).spans))
        if depth(checked.spans) > MAX_DEPTH:
            raise UserError(f"Over {MAX_DEPTH} entities lie on one word. Remove some.")
        unknown_types = tuple(sorted(set(known).difference(types)))
        return checked.replace(unknown_types=unknown_types, meta=example.meta)

    def _answer(
        self, part: Part, example: Example, old: Answer | None, is_second_look: bool
    ) -> Answer:
        if old is None:
            trial = self._trials.get(part.key)
            return Answer.of(example, History(part=part.number, offset=part.offset, trial=trial))
        history = old.history.model_copy(
            update={"confirmed": old.history.confirmed or is_second_look}
        )
        return Answer.of(example.replace(meta=old.example.meta), history)

    def add_type(self, name: str) -> None:
        with self._lock:
            self.file.refresh()
            self.file.set_types(_extended(self.file.types, [name]))

    def remove_type(self, name: str) -> None:
        with self._lock:
            self.file.refresh()
            if used := self.counts()[name]:
                raise UserError(f"{quote(name)} has {count(used, 'entity', 'entities')}.")
            self.file.set_types([other for other in self.file.types if other != name])

    def ask_skipped_again(self) -> None:
        with self._lock:
            self.file.set_skipped([])

    def unanswered(self) -> int:
        """Return about how many of the pool's texts have no answer."""
        return max(self.pool.distinct_texts - len(self.file.answers), 0)

    def counts(self) -> Counter[str]:
        """Return how many entities of each type the answers have."""
        return type_counts(answer.example for answer in self.file.answers.values())

    def search(self, text: str) -> list[tuple[Part, Status]]:
        """Return the first texts that hold it and have no answer, and then some that have one."""
        query, answers = Query(text), self.file.answers
        unanswered: dict[str, Part] = {}
        for part in self.pool.search(query):
            if part.key not in answers:
                unanswered.setdefault(part.key, part)
            if len(unanswered) == _HITS:
                break
        answered = (_part_of(a) for a in answers.values() if query.is_in(a.example.text))
        parts = [*unanswered.values(), *islice(answered, _HITS)]
        return [(part, self._status(part.key)) for part in parts]

    def doubts(self) -> list[tuple[Part, Doubt]]:
        """Return the answers that the model contradicts, and that nobody has looked at again."""
        answers = self.file.answers
        return [
            (_part_of(answers[key]), doubt)
            for key, doubt in self.loop.doubts.items()
            if key in answers
            and answers[key].example.spans == doubt.example.spans
            and not answers[key].history.confirmed
        ]

    def incomplete(self) -> list[Part]:
        """Return the answers that were given before some type was added."""
        return [_part_of(a) for a in self.file.answers.values() if a.example.unknown_types]


def _part_of(answer: Answer) -> Part:
    return Part(answer.example, answer.history.part, answer.history.offset)


def _version(status: Status, part: Part, spans: Sequence[Span]) -> str:
    """Texts with one key may differ in their spaces, and so in their offsets."""
    return digest([status, part.example.text, spans])[:16]


def _trimmed(text: str, spans: Iterable[Span]) -> set[Span]:
    """Return the spans that cover more than white space, without any at their edges."""
    trimmed = (Span(*stripped(text, start, end), label) for start, end, label in spans)
    return {span for span in trimmed if span.start < span.end}


def _extended(types: Sequence[str], names: Iterable[str]) -> list[str]:
    """Return the types with those of the names that are new."""
    extended = list(types)
    for name in filter(None, map(str.strip, names)):
        if name in extended:
            continue
        if len(name) > _LONGEST_TYPE or not name.replace("\u200c", "").isprintable():
            raise UserError(
                f"{quote(name)} cannot be a type. Give up to {_LONGEST_TYPE} characters."
            )
        if alike := [other for other in extended if other.casefold() == name.casefold()]:
            raise UserError(f"{quote(name)} differs from the type {quote(alike[0])} only in case.")
        if len(extended) == MAX_TYPES:
            raise UserError(f"{quote(name)} is over the limit of {MAX_TYPES} entity types.")
        extended.append(name)
    return extended
