"""Scoring a tagger by what `predict` gives, so that a score is what a user will get."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from nertagger.config.schema import ReadingOptions
from nertagger.corpus.converting import column_lines
from nertagger.corpus.reading import read_corpus
from nertagger.corpus.sentence import Example, Sentence, Span
from nertagger.errors import UserError
from nertagger.inference.tagger import Tagger
from nertagger.scoring.scores import Scores, judged, score


def evaluate(tagger: Tagger, examples: Sequence[Example]) -> Scores:
    predicted = list(map(judged, _spans(tagger, examples), examples))
    return score([example.spans for example in examples], predicted)


def tagged_columns(tagger: Tagger, path: Path, options: ReadingOptions) -> Iterator[str]:
    """The lines of a column file with the tokens of `path` and the tagger's tags."""
    examples = read_corpus([path], options, labelled=False).examples
    sentences = [example for example in examples if isinstance(example, Sentence)]
    if len(sentences) < len(examples):
        raise UserError(f"{path}: holds raw text, not tokens. Leave out --tokenized.")
    pairs = zip(sentences, _spans(tagger, sentences), strict=True)
    return column_lines(replace(s, spans=tuple(spans), unknown=()) for s, spans in pairs)


def _spans(tagger: Tagger, examples: Sequence[Example]) -> list[list[Span]]:
    found = tagger.predict(example.content for example in examples)
    return [[Span(e.start, e.end, e.label) for e in entities] for entities in found]
