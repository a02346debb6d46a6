"""The model in the loop. It is trained anew as answers come, and proposes what to label next."""

import logging
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from random import Random
from threading import Event, Lock, Thread
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from nertagger.bundle.storage import DESCRIPTION
from nertagger.corpus.example import Example
from nertagger.errors import UserError
from nertagger.evaluation.cases import examine, spans_of, suspects
from nertagger.evaluation.run_record import SEEN, DataFingerprints
from nertagger.io.outputs import partial_beside, replace_together
from nertagger.labelling.answers import Answer, AnswerFile, Trial
from nertagger.labelling.pool import Part, Pool
from nertagger.labelling.suggest import suggest
from nertagger.tagging.chunks import Texts
from nertagger.tagging.engine import Engine
from nertagger.text.entity import confident
from nertagger.text.rules import Rules
from nertagger.text.spans import Span

if TYPE_CHECKING:
    from nertagger.tagging.loading import ModelFiles

log = logging.getLogger(__name__)

# A model is trained once so many answers, and that share of them, are new to the last.
_FEWEST_NEW, _SHARE_NEW = 5, 0.05
# Answers that follow one another this closely are learned together.
_GATHERING_SECONDS = 1
_CANDIDATES = 3000
# Of those, it chooses this share of the number that have an entity, and asks them in any order. The
# very hardest alone would be headings and lone names, where its proposals save a person nothing.
_CHOSEN_SHARE, _FEWEST_CHOSEN = 0.12, 20
_UNLABELLED = 30_000
# A proposal that is less sure than this costs more edits than it saves.
_LEAST_CONFIDENCE = 0.4
_DOUBTS, _FEWEST_TO_DOUBT = 10, 50
# A model counts as having half of another's answers if it has from this share up to a half.
_NEARLY_HALF = 0.35


class Model(NamedTuple):
    engine: Engine
    learned: int
    """From how many answers."""
    half: "Model | None" = None
    """One from about half as many."""

    def spans(self, text: str, min_confidence: float = 0) -> list[Span]:
        return spans_of(confident(self.engine.tag(Texts([text])), min_confidence)[0])


class Doubt(NamedTuple):
    example: Example
    given: Sequence[Span]
    predicted: Sequence[Span]


class _Trainer:
    """A process that trains. It is started when it is first needed, and again if it has died."""

    def __init__(self, base: Path | None) -> None:
        self._base = base
        self._process: subprocess.Popen[bytes] | None = None
        self.is_closed = False
        self._lock = Lock()

    def fit(self, examples: Sequence[Example], texts: Sequence[str]) -> "Sequence[ModelFiles]":
        """Return what `fit_briefly` does."""
        process = self._running()
        assert process.stdin and process.stdout
        try:
            pickle.dump((examples, texts, self._base), process.stdin)
            process.stdin.flush()
            result = pickle.load(process.stdout)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            process.kill()
            process.wait()
            raise UserError("its process ended, perhaps for lack of memory.") from None
        if isinstance(result, str):
            raise UserError(result)
        return result

    def _running(self) -> "subprocess.Popen[bytes]":
        with self._lock:
            if self.is_closed:
                raise UserError("it was stopped.")
            if self._process is None or self._process.poll() is not None:
                self._process = subprocess.Popen(
                    [sys.executable, "-P", "-m", "nertagger.training.worker"],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "TQDM_DISABLE": "1"},
                    start_new_session=True,  # Ctrl-C is for the parent, which still needs this one.
                )
            return self._process

    def close(self) -> None:
        with self._lock:
            self.is_closed = True
            if self._process:
                self._process.kill()
                self._process.wait()


class ModelInTheLoop:
    """A thread does the slow work. It replaces each public attribute whole, for others to read."""

    def __init__(
        self, file: AnswerFile, pool: Pool, base: Path | None, rules: Rules | None
    ) -> None:
        """Without a `base` or `rules`, those of the last time are taken."""
        self.base = base.absolute() if base else file.base
        self.model: Model | None = None
        self.chosen: list[Part] = []
        """The parts that are most worth labelling. Take them with `pop`."""
        self.doubts: Mapping[str, Doubt] = {}
        self.is_training = False
        self.fault: str | None = None
        self.is_saved = False
        """Whether the answers' folder holds a model."""
        self._file = file
        self._pool = pool
        self._random = np.random.default_rng(1)
        self._texts: list[str] = []
        self._has_final_texts = False
        # By their number of answers. They are kept as files, since an engine fills large caches.
        self._earlier: dict[int, ModelFiles] = {}
        self._learned: set[tuple[object, ...]] = set()
        self._trainer = _Trainer(self.base)
        self._folder = file.folder.absolute()
        self._woken = Event()
        self._stopped = Event()
        self._thread = Thread(target=self._run, daemon=True)

        saved = None
        if file.answers and (self._folder / DESCRIPTION).exists():
            with suppress(UserError):  # A kill can leave half of one. The answers give a new one.
                saved = _read_model(self._folder)
        if self.base and not base and not self.base.exists():
            raise UserError(
                f"{file.path} was begun with the model {self.base}, which is gone. Give --model, "
                f"or remove {file.folder} to learn from the answers alone."
            )
        first = _read_model(self.base) if self.base else None
        self._rules = rules or (saved and saved.spec.rules) or (first and first.spec.rules)
        self._seen = _fingerprints_of(self.base)
        if saved:
            self.model = self._ready(saved, len(file.answers))
            self.is_saved = True
        elif first:
            self.model = self._ready(first, learned=0)
        self.types = [
            *(first.spec.tagset.types if first else ()),
            *(self._rules.types if self._rules else ()),
        ]
        """Those that it starts with."""

    def start(self) -> None:
        self._thread.start()
        self.wake()

    def wake(self) -> None:
        self._woken.set()

    def proposals(self, text: str) -> list[Span]:
        if self.model:
            return self.model.spans(text, _LEAST_CONFIDENCE)
        matches = self._rules.find([text]).get(0, []) if self._rules else []
        return [match.span for match in matches]

    def trial(self, text: str) -> Trial | None:
        """Return what the models find in a text, unless there is none that it is new to."""
        model = self.model
        if model is None:
            return None
        sentences = self._seen.sentence_keys([Example(text)], model.engine.spec.tokenizer)
        if not self._seen.trained.isdisjoint(sentences):
            return None
        types = self._file.types

        def found_by(finder: Model) -> list[Span]:
            return [span for span in finder.spans(text) if span.label in types]

        by_half = found_by(model.half) if model.half else None
        return Trial(learned=model.learned, predicted=found_by(model), by_half=by_half)

    def finish(self) -> None:
        """Let the model learn all the answers, and stop."""
        self._stopped.set()
        self.wake()
        if self._is_due(fewest_new=1) or self.is_training:
            log.info("The model is learning the last answers. Press Ctrl-C to leave without that.")
        self._thread.join()
        if self._is_due(fewest_new=0 if self.fault else 1):
            self._reporting_faults(self._learn)

    def close(self) -> None:
        self._stopped.set()
        self.wake()
        self._trainer.close()
        if self._thread.is_alive():
            self._thread.join()

    def _run(self) -> None:
        while self._woken.wait():
            self._woken.clear()
            if self._stopped.is_set():
                return
            self._reporting_faults(self._catch_up)

    def _reporting_faults(self, work: Callable[[], None]) -> None:
        try:
            work()
        except Exception as error:  # Labelling has to go on, whatever becomes of the model.
            reason = error.message if isinstance(error, UserError) else repr(error)
            self.fault = f"The model could not learn or be saved: {reason} No answer is lost."
            if not self._trainer.is_closed:
                log.warning(self.fault)
        finally:
            self.is_training = False

    def _catch_up(self) -> None:
        if len(self.chosen) < _FEWEST_CHOSEN / 2:
            self._choose()
        if not self._is_due(max(_FEWEST_NEW, _SHARE_NEW * len(self._file.answers))):
            return
        self.is_training = True
        if self._stopped.wait(_GATHERING_SECONDS):
            return
        self._learn()
        if self._stopped.is_set():
            return
        self._choose()
        self._learn_half()

    def _sample(self, size: int) -> list[Part]:
        """Return up to about so many unanswered parts, drawn at random."""
        done = {*self._file.answers, *self._file.skipped}
        cells = self._pool.cells
        numbers = np.sort(self._random.choice(cells, min(size + len(done), cells), replace=False))
        return [part for part in self._pool.parts(numbers.tolist()) if part.key not in done]

    def _fit(self, examples: Sequence[Example]) -> list["ModelFiles"]:
        if not (self._has_final_texts or self.base):
            self._has_final_texts = self._pool.is_read.is_set()
            sample = [part.example for part in self._sample(_UNLABELLED)]
            self._texts = [example.text for example in (*self._examples(), *sample)]
        return list(map(self._with_rules, self._trainer.fit(examples, self._texts)))

    def _examples(self) -> list[Example]:
        return [answer.example for answer in self._file.answers.values()]

    def _is_due(self, fewest_new: float) -> bool:
        examples = self._examples()
        can_learn = len(examples) > 1 and any(example.spans for example in examples)
        return can_learn and len(self._learned ^ set(map(_substance, examples))) >= fewest_new

    def _learn(self) -> None:
        answers = self._file.answers
        examples = [answer.example for answer in answers.values()]
        self._learned = set(map(_substance, examples))  # After a fault too, or it would never rest.
        files, early = self._fit(examples)
        self.model = self._ready(files, len(examples))._replace(half=self._half_of(len(examples)))
        self._keep(files, len(examples))
        with partial_beside(self._folder / "model") as partial:
            files.write(partial)
            self._seen.plus(files.spec.tokenizer, examples).save(partial / SEEN)
            replace_together((file, self._folder / file.name) for file in partial.iterdir())
        self.is_saved = True
        self.fault = None
        if len(answers) >= _FEWEST_TO_DOUBT:
            self._find_doubts(early.engine("cpu", threads=1), answers)

    def _keep(self, files: "ModelFiles", learned: int) -> None:
        """Keep a few earlier models, one of which will have half of a later one's answers."""
        self._earlier = {
            n: kept for n, kept in self._earlier.items() if n >= _NEARLY_HALF * learned
        }
        if not any(0.8 < n / learned < 1.25 for n in self._earlier):
            self._earlier[learned] = files

    def _half_of(self, learned: int) -> Model | None:
        halves = [n for n in self._earlier if _NEARLY_HALF * learned <= n <= learned / 2]
        return self._ready(self._earlier[max(halves)], max(halves)) if halves else None

    def _learn_half(self) -> None:
        """Make up for the earlier models that a restart has lost."""
        assert self.model is not None
        half = self._examples()[: self.model.learned // 2]
        is_enough = len(half) >= 4 * _FEWEST_NEW and any(example.spans for example in half)
        if is_enough and not self.model.half:
            self._earlier[len(half)], _ = self._fit(half)
            self.model = self.model._replace(half=self._half_of(self.model.learned))

    def _with_rules(self, files: "ModelFiles") -> "ModelFiles":
        return files._replace(spec=replace(files.spec, rules=self._rules))

    def _ready(self, files: "ModelFiles", learned: int) -> Model:
        engine = self._with_rules(files).engine("cpu", threads=1)
        engine.warm_up()
        return Model(engine, learned)

    def _choose(self) -> None:
        if self.model is None:
            return
        engine = self.model.engine
        parts = {part.example.text: part for part in self._sample(_CANDIDATES)}
        with_entities = len(set(engine.find(Texts(list(parts))).text_ids.tolist()))
        wanted = max(round(_CHOSEN_SHARE * with_entities), _FEWEST_CHOSEN)
        best = suggest(engine, [[part.example for part in parts.values()]], wanted, self._seen)
        Random(0).shuffle(best)
        self.chosen = [parts[example.text] for example in best]

    def _find_doubts(self, early: Engine, answers: Mapping[str, Answer]) -> None:
        """The finished model would only repeat the answers."""
        keys = {a.example.text: key for key, a in answers.items() if not a.history.confirmed}
        examples = [answers[key].example for key in keys.values()]
        cases = examine(early, examples, self._file.types)
        doubts: dict[str, Doubt] = {}
        for number, which in suspects(cases, early.spec.types)[:_DOUBTS]:
            case = cases[number]
            doubts.setdefault(keys[case.example.text], Doubt(case.example, *case.matches[which]))
        self.doubts = doubts


def _substance(example: Example) -> tuple[object, ...]:
    return example.text, example.spans, example.unknown_types


def _fingerprints_of(base: Path | None) -> DataFingerprints:
    known = DataFingerprints.read(base) if base else None
    if base and not known:
        log.warning(
            f"{base} keeps no record of its training data. If that has texts of the pool, the "
            "learning curve is too high. Its run folder has such a record."
        )
    return known or DataFingerprints(salt=os.urandom(16))


def _read_model(folder: Path) -> "ModelFiles":
    from nertagger.tagging.loading import ModelFiles

    files = ModelFiles.read(folder)
    if isinstance(files.content, bytes):
        raise UserError(
            f"{folder} is an ONNX export, which cannot learn. Give the run folder or bundle that "
            "it came from."
        )
    return files
