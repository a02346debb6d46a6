"""Altered copies of labelled sentences."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from random import Random

from nertagger.corpus.sentence import Sentence
from nertagger.features.attributes import shape
from nertagger.limits import MAX_TOKENS
from nertagger.text.spans import Span

CASES = {"lower": str.lower, "upper": str.upper, "title": str.title}


class Augmenter:
    def __init__(
        self,
        sentences: Sequence[Sentence],
        cases: Sequence[str] = ("upper",),
        names: Iterable[tuple[tuple[str, ...], str]] = (),
    ) -> None:
        """`names`, each with its type, are swapped in beside those of the sentences."""
        mentions: defaultdict[str, dict[tuple[str, ...], None]] = defaultdict(dict)
        for sentence in sentences:
            for start, end, label in sentence.spans:
                mentions[label][sentence.tokens[start:end]] = None
        for name, label in names:
            mentions[label][name] = None
        self._mentions = {label: list(distinct) for label, distinct in mentions.items()}
        self._cases = [CASES[name] for name in cases]

    def altered(self, sentence: Sentence, swap: float, recase: float, random: Random) -> Sentence:
        """Swap entities for others of their type, and sometimes put the whole in another case."""
        if sentence.unknown or sentence.columns:
            return sentence
        tokens: list[str] = []
        spans, done = [], 0
        for start, end, label in sentence.spans:
            mention = sentence.tokens[start:end]
            if random.random() < swap:
                mention = random.choice(self._mentions[label])
            tokens += sentence.tokens[done:start] + mention
            spans.append(Span(len(tokens) - len(mention), len(tokens), label))
            done = end
        tokens += sentence.tokens[done:]
        altered = self.recased(tuple(tokens), recase, random)
        if len(altered) > MAX_TOKENS:
            return sentence
        return Sentence(altered, tuple(spans), sentence.place)

    def recased(self, tokens: tuple[str, ...], rate: float, random: Random) -> tuple[str, ...]:
        if random.random() >= rate:
            return tokens
        # A choice among one would still draw a number, and so alter a resumed run.
        case = random.choice(self._cases) if len(self._cases) > 1 else self._cases[0]
        return tuple(map(case, tokens))


class Scrambler:
    """Replaces words by others of their shape. That can change labels, so it needs a teacher."""

    def __init__(self, words: Iterable[str]) -> None:
        self._alike = defaultdict(list)
        for word in dict.fromkeys(words):
            self._alike[shape(word)].append(word)

    def scrambled(self, sentence: Sentence, random: Random) -> tuple[str, ...]:
        inside = {index for start, end, _ in sentence.spans for index in range(start, end)}
        return tuple(
            random.choice(self._alike[shape(token)] or [token])
            if random.random() < (0.3 if index in inside else 0.05)
            else token
            for index, token in enumerate(sentence.tokens)
        )
