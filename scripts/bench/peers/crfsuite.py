"""CRFsuite by L-BFGS, with words and shapes two tokens either way, and each word's own affixes."""

from collections.abc import Sequence
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any

import pycrfsuite

from scripts.bench.peers import Predict, spans_of


def train(folder: Path, splits: Any) -> None:
    from nertagger.text.tags import write_tags

    trainer = pycrfsuite.Trainer(
        params={"c1": 0.1, "c2": 0.1, "max_iterations": 100}, verbose=False
    )
    trainer.set("feature.possible_transitions", True)
    for sentence in splits.train:
        trainer.append(
            _features(sentence.tokens), write_tags(sentence.spans, len(sentence.tokens), "iobes")
        )
    trainer.train(str(folder / "model.crfsuite"))


def load(folder: Path) -> Predict:
    tagger = pycrfsuite.Tagger()
    tagger.open(str(folder / "model.crfsuite"))
    return lambda texts: [spans_of(tagger.tag(_features(tokens))) for tokens in texts]


def _features(tokens: Sequence[str]) -> list[list[str]]:
    edge = [[f"{offset}:edge"] for offset in range(5)]
    seen = [edge, edge, *map(_as_seen_from_each_offset, tokens), edge, edge]
    return [
        seen[n][0] + seen[n + 1][1] + seen[n + 2][2] + seen[n + 3][3] + seen[n + 4][4]
        for n in range(len(tokens))
    ]


@cache
def _as_seen_from_each_offset(token: str) -> list[list[str]]:
    word = token.lower()
    kinds = (
        "X" if c.isupper() else "x" if c.isalpha() else "0" if c.isdigit() else c for c in token
    )
    shape = "".join(kind for kind, _ in groupby(kinds))
    features = [[f"{offset}:word={word}", f"{offset}:shape={shape}"] for offset in range(5)]
    for length in range(1, 5):
        features[2] += f"prefix{length}={word[:length]}", f"suffix{length}={word[-length:]}"
    return features
