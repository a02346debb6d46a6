"""Scoring a tagger by what `predict` gives, so that a score is what a user will get."""

from collections.abc import Sequence

from nertagger.corpus.sentence import Sentence, Span
from nertagger.inference.tagger import Tagger
from nertagger.scoring.scores import Scores, score


def evaluate(tagger: Tagger, examples: Sequence[Sentence]) -> Scores:
    found = tagger.predict(example.tokens for example in examples)
    predicted = [[Span(e.start, e.end, e.label) for e in entities] for entities in found]
    return score([example.spans for example in examples], predicted)
