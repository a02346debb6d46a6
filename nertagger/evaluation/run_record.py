"""What a run folder tells about a model's training, and the hashes of the data that it saw.

An export tells nothing.
"""

import json
import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nertagger.bundle.storage import load_tensors, run_folder, save_tensors
from nertagger.config.loading import load_config
from nertagger.config.schema import DataConfig
from nertagger.corpus.example import Example
from nertagger.corpus.passages import cut
from nertagger.errors import UserError
from nertagger.io.files import read_lines
from nertagger.text.spacing import dedup_key
from nertagger.text.tokenizer import Tokenizer

SEEN = "seen.safetensors"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DataFingerprints:
    names: frozenset[int] = frozenset()
    """The texts of train's entities."""
    trained: frozenset[int] = frozenset()
    """Train's sentences."""
    scored: frozenset[int] = frozenset()
    """Those of dev and test."""
    weak: frozenset[int] = frozenset()
    """The weak sentences, which the model has learned but which are still worth labelling."""
    salt: bytes = b""

    def plus(
        self,
        tokenizer: Tokenizer,
        train: Sequence[Example],
        scored: Sequence[Example] = (),
        weak: Sequence[Example] = (),
    ) -> "DataFingerprints":
        """Return these fingerprints with those of more data."""
        learned = [*train, *weak]
        names = (self.name_key(e.content[start:end]) for e in learned for start, end, _ in e.spans)
        return DataFingerprints(
            names=self.names.union(names),
            trained=self.trained.union(self.sentence_keys(train, tokenizer)),
            scored=self.scored.union(self.sentence_keys(scored, tokenizer)),
            weak=self.weak.union(self.sentence_keys(weak, tokenizer)),
            salt=self.salt,
        )

    @classmethod
    def read(cls, model: Path) -> "DataFingerprints | None":
        """None for an export, and for a run in format version 1."""
        if not (path := run_folder(model) / SEEN).exists():
            return None
        arrays, salt = load_tensors(path, "Remove it. The model is whole without it.")
        sets = {name: frozenset(keys.tolist()) for name, keys in arrays.items()}
        return cls(**sets, salt=bytes.fromhex(salt or ""))

    def save(self, path: Path) -> None:
        sets = {
            "names": self.names,
            "trained": self.trained,
            "scored": self.scored,
            "weak": self.weak,
        }
        arrays = {name: np.array(sorted(keys), np.uint64) for name, keys in sets.items()}
        save_tensors(path, arrays, self.salt.hex())

    def trained_share(self, examples: Sequence[Example], tokenizer: Tokenizer) -> float:
        """Return the share of the examples' sentences that the run has learned from."""
        keys = self.sentence_keys(examples, tokenizer)
        return sum(key in self.trained or key in self.weak for key in keys) / max(len(keys), 1)

    def is_labelled(self, content: Sequence[str]) -> bool:
        return (key := self._hash(dedup_key(content))) in self.trained or key in self.scored

    def name_key(self, content: Sequence[str]) -> int:
        """Without white space, so that it is the same however the text was split."""
        return self._hash("".join("".join(content).split()))

    def sentence_keys(self, examples: Iterable[Example], tokenizer: Tokenizer) -> list[int]:
        sentences = (sentence for example in examples for sentence in cut(example, tokenizer))
        return [self._hash(dedup_key(sentence.content)) for sentence in sentences]

    def _hash(self, text: str) -> int:
        hashed = blake2b(text.encode(errors="surrogatepass"), digest_size=8, salt=self.salt)
        return int.from_bytes(hashed.digest())


class Epoch(NamedTuple):
    epoch: float
    loss: float
    dev_f1: float
    keep_last: bool = False
    margin: float = 0.0
    is_agreement: bool = False
    """Whether `dev_f1` is against a model's labels."""


class RunRecord:
    """Each part is read when it is first needed, and is None or empty if the folder lacks it."""

    def __init__(self, model: Path | None = None, name: str | None = None) -> None:
        self.name = name or str(model or "The model")
        self._folder = model and run_folder(model)

    def detached(self) -> "RunRecord":
        """Return a record that has read all it needs, and so outlives the folder."""
        record = RunRecord()
        record.fingerprints = self.fingerprints
        record.history = self.history
        return record

    @cached_property
    def fingerprints(self) -> DataFingerprints | None:
        return DataFingerprints.read(self._folder) if self._folder else None

    @cached_property
    def data_config(self) -> DataConfig | None:
        try:
            return load_config(self._folder / "config.yaml").data if self._folder else None
        except UserError:
            return None

    @cached_property
    def history(self) -> list[Epoch]:
        if not (self._folder and (path := self._folder / "metrics.jsonl").exists()):
            return []
        try:
            return [_epoch(line) for _, line in read_lines(path)]
        except (UserError, ValueError, KeyError, TypeError):
            log.warning(f"{path}: damaged, so the learning curves are left out.")
            return []


def _epoch(line: str) -> Epoch:
    entry = json.loads(line)
    is_agreement = bool(entry.get("teacher_dev") or entry.get("weak_dev"))
    return Epoch(
        epoch=float(entry["epoch"]),
        loss=float(entry["loss"]),
        dev_f1=float(entry["dev_f1"]),
        keep_last=bool(entry.get("small_dev") or entry.get("keep_last") or is_agreement),
        margin=float(entry.get("margin", 0.0)),
        is_agreement=is_agreement,
    )
