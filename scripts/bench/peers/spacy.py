"""spaCy's `efficiency` pipeline without vectors, as its `init config` and `train` make it."""

import subprocess
import sys
from pathlib import Path
from typing import Any

import spacy
from spacy.tokens import Doc, DocBin, Span

from scripts.bench.peers import Predict


def train(folder: Path, splits: Any) -> None:
    vocabulary, config = spacy.blank("en").vocab, folder / "config.cfg"
    for name, sentences in (("train", splits.train), ("dev", splits.dev)):
        docs = [Doc(vocabulary, list(sentence.tokens)) for sentence in sentences]
        for doc, sentence in zip(docs, sentences, strict=True):
            doc.ents = [Span(doc, *span) for span in sentence.spans]
        DocBin(docs=docs).to_disk(folder / f"{name}.spacy")
    paths = (f"--paths.{name}={folder / name}.spacy" for name in ("train", "dev"))
    for command in (
        ["init", "config", config, "--lang=en", "--pipeline=ner", "--optimize=efficiency"],
        ["train", config, "--output", folder, *paths],
    ):
        subprocess.run([sys.executable, "-m", "spacy", *command], check=True, stdout=sys.stderr)


def load(folder: Path) -> Predict:
    nlp = spacy.load(folder / "model-best")
    return lambda texts: [
        [(entity.start, entity.end, entity.label_) for entity in doc.ents]
        for doc in nlp.pipe((Doc(nlp.vocab, list(tokens)) for tokens in texts), batch_size=256)
    ]
