"""A person's answers, in a labelled file that is whole at every moment."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout
from pydantic import BaseModel

from nertagger.corpus.example import Example
from nertagger.corpus.serialising import meta_of, record_json
from nertagger.errors import UserError
from nertagger.io.files import read_lines, safe_json
from nertagger.io.outputs import Output, remove_partials, write_file
from nertagger.labelling.pool import key_of
from nertagger.text.spans import Span

_STATE = "labelling.json"


class Trial(BaseModel):
    """What models found in a text that was drawn at random, before any had learned from it."""

    learned: int
    """From how many answers the latest model had learned."""
    predicted: list[Span]
    by_half: list[Span] | None = None
    """The same from a model of about half as many."""


class History(BaseModel):
    """How an answer came about. A record has it under `labelling`."""

    part: int
    offset: int = 0
    trial: Trial | None = None
    confirmed: bool = False
    """Whether the person has looked at it a second time."""


class Answer(NamedTuple):
    example: Example
    history: History
    line: str

    @classmethod
    def of(cls, example: Example, history: History) -> "Answer":
        more = {"unknown_types": example.unknown_types} if example.unknown_types else {}
        fields = more | meta_of(example) | {"labelling": history.model_dump(exclude_defaults=True)}
        line = record_json(example.text, example.entities, more=fields, confidences=False)
        return cls(example, history, safe_json(line))

    @classmethod
    def parse(cls, line: str) -> "Answer":
        record = json.loads(line)
        example = Example(record["text"], record["entities"]).replace(
            unknown_types=tuple(record.get("unknown_types", ())), meta=record.get("meta")
        )
        return cls(example, History.model_validate(record["labelling"]), line.strip())


class _State(BaseModel):
    types: list[str] = []
    skipped: list[str] = []
    base: Path | None = None


class AnswerFile:
    """The labelled file, and in the model's folder what has no place in it, such as the skips.

    A change is made in memory only once it is on disk. `answers` is replaced, never changed, so
    other threads may read it.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.folder = path.with_name(f"{path.stem}-model")
        self.answers: Mapping[str, Answer] = {}
        """By their texts' keys, the oldest first."""
        self._state = _State()
        self._stamp: tuple[int, ...] | None = None
        self._target = Path(os.path.realpath(path))
        self._state_path = self.folder.absolute() / _STATE
        lock_path = self._target.with_name(f".{self._target.name}.lock")
        self._lock = FileLock(lock_path, thread_local=False)

        if path.suffix.lower() not in (".jsonl", ".ndjson") or Output(path).is_stream:
            raise UserError(f"{path}: the answers are JSON lines. Name a file that ends in .jsonl.")
        Output(path, overwrite=True).check()
        self.refresh()
        self._check_folder()
        self._read_state()

    def _check_folder(self) -> None:
        folder = self.folder
        if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
            return
        is_ours = self._state_path.exists()
        has_model = any(not file.name.startswith((".", _STATE)) for file in folder.glob("*"))
        if not is_ours or (has_model and not self.path.exists()):
            raise UserError(
                f"{folder} would hold the model of {self.path}, but it exists and belongs to "
                "something else. Move it, or choose another name for the output."
            )

    def open(self) -> None:
        """Keep other processes out, until `close`. Only from here on is anything written."""
        try:
            self._lock.acquire(timeout=0)
        except Timeout:
            raise UserError(
                f"another `label` is using {self.path}. Open its page, or stop it first."
            ) from None
        remove_partials(self._target.parent, self._target.name)
        remove_partials(self.folder)
        self.refresh()
        self._read_state()

    def _read_state(self) -> None:
        if self.path.exists() and self._state_path.exists():
            try:
                self._state = _State.model_validate_json(self._state_path.read_bytes())
            except ValueError:
                raise UserError(
                    f"{self._state_path}: damaged. Remove {self.folder}, which holds no answer."
                ) from None

    def close(self) -> None:
        self._lock.release()

    @property
    def types(self) -> list[str]:
        """All that have been labelled for, in the order in which they were added."""
        named = (
            label
            for answer in self.answers.values()
            for label in (*(s.label for s in answer.example.spans), *answer.example.unknown_types)
        )
        return list(dict.fromkeys([*self._state.types, *named]))

    @property
    def skipped(self) -> Sequence[str]:
        return self._state.skipped

    @property
    def base(self) -> Path | None:
        """The model that the labelling started from."""
        return self._state.base

    def refresh(self) -> None:
        """Read the file if someone else has changed it, so that their changes are kept."""
        if self._target.exists() and (stamp := self._stamp_now()) != self._stamp:
            self.answers = _read(self._target, self.path)
            self._stamp = stamp

    def put(self, key: str, answer: Answer | None) -> None:
        """Add, replace or remove one answer."""
        answers = dict(self.answers)
        if answer:
            answers[key] = answer
        else:
            del answers[key]
        self._write(answers)

    def set_types(self, types: Sequence[str]) -> None:
        """The answers so far were not labelled for any type that is new."""
        added = set(types).difference(self.types)
        answers = dict(self.answers)
        for key, (example, history, _) in self.answers.items():
            unknown = tuple(sorted(added.union(example.unknown_types).intersection(types)))
            if unknown != example.unknown_types:
                answers[key] = Answer.of(example.replace(unknown_types=unknown), history)
        # At no moment may the state have a type that the answers wrongly claim to know.
        self._update_state(types=[label for label in self._state.types if label in types])
        if answers != self.answers or not self._target.exists():
            self._write(answers)
        self._update_state(types=list(types))

    def set_skipped(self, keys: Iterable[str]) -> None:
        self._update_state(skipped=list(keys))

    def set_base(self, base: Path | None) -> None:
        self._update_state(base=base)

    def _write(self, answers: Mapping[str, Answer]) -> None:
        write_file(self._target, "".join([answer.line + "\n" for answer in answers.values()]))
        self.answers = answers
        self._stamp = self._stamp_now()
        if os.name == "posix":  # Or a loss of power could bring the old file back.
            folder = os.open(self._target.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)

    def _update_state(self, **changes: object) -> None:
        state = self._state.model_copy(update=changes)
        if state != self._state or not self._state_path.exists():
            write_file(self._state_path, state.model_dump_json())
        self._state = state

    def _stamp_now(self) -> tuple[int, ...]:
        status = self._target.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns


def _read(target: Path, name: Path) -> dict[str, Answer]:
    answers: dict[str, Answer] = {}
    for number, line in read_lines(target):
        if not line.strip():
            continue
        try:
            answer = Answer.parse(line)
        except (UserError, ValueError, KeyError, TypeError, RecursionError):
            if answers:
                raise UserError(
                    f"{name}, line {number}: is not an answer as `label` writes them. Mend that "
                    "line, or move it to another file."
                ) from None
            raise UserError(
                f"{name} already exists, and was not written by `label`. Choose another name. To "
                "review its labels, give it as the pool."
            ) from None
        if answers.setdefault(key_of(answer.example.text), answer) is not answer:
            raise UserError(f"{name}, line {number}: has the text of an earlier line. Keep one.")
    return answers
