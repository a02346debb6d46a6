"""Flair's SequenceTagger at speed.yaml's sizes, with its character LSTM, for two epochs of Adam."""

import logging
from pathlib import Path
from typing import Any

import torch
from flair.data import Corpus, Sentence
from flair.embeddings import CharacterEmbeddings, OneHotEmbeddings, StackedEmbeddings
from flair.models import SequenceTagger

from scripts.bench.peers import Predict

logging.getLogger("flair").setLevel(logging.ERROR)


def train(folder: Path, splits: Any) -> None:
    from flair.data import Dictionary
    from flair.trainers import ModelTrainer

    sentences, alphabet = [Sentence(list(s.tokens)) for s in splits.train], Dictionary()
    for ours, theirs in zip(splits.train, sentences, strict=True):
        for start, end, label in ours.spans:
            theirs[start:end].add_label("ner", label)
        for character in "".join(ours.tokens):
            alphabet.add_item(character)
    corpus = Corpus(sentences, sentences[:32], sentences[:32])
    words = OneHotEmbeddings.from_corpus(corpus, min_freq=2, embedding_length=100)
    embeddings = StackedEmbeddings([words, CharacterEmbeddings(alphabet)])
    labels = corpus.make_label_dictionary("ner")
    tagger = SequenceTagger(embeddings, labels, "ner", hidden_size=128, locked_dropout=0.2)
    ModelTrainer(tagger, corpus).fine_tune(
        folder, learning_rate=5e-3, mini_batch_size=32, max_epochs=2, optimizer=torch.optim.Adam
    )


def load(folder: Path) -> Predict:
    tagger = SequenceTagger.load(folder / "final-model.pt")
    # Flair joins embeddings in the order of their names, and loading drops this one's number.
    tagger.embeddings.embeddings[0].name = "0-one-hot-text"

    def predict(texts: Any) -> Any:
        tagger.predict(
            sentences := [Sentence(list(tokens)) for tokens in texts], mini_batch_size=64
        )
        return [[(s[0].idx - 1, s[-1].idx, s.tag) for s in x.get_spans("ner")] for x in sentences]

    return predict
