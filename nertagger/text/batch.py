"""The sentences of many texts, as flat arrays."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import accumulate, chain, count, pairwise
from threading import Lock
from typing import NamedTuple, TypeVar

import numpy as np

from nertagger.kernels.arrays import Integers

T = TypeVar("T")

_NOTHING_DERIVED = 0, 0, np.empty(0)


class Forms:
    """Numbered strings. What is derived from each is computed once, for any thread."""

    def __init__(self, strings: list[str], capacity: int | None = None) -> None:
        """More strings may be appended later, up to `capacity` in all."""
        self.strings = strings
        self.capacity = capacity or len(strings)
        # Under each key: how many strings are done, how many values they gave, and those values.
        self._derived: dict[Hashable, tuple[int, int, np.ndarray]] = {}
        self._numbers: dict[Hashable, dict[str, int]] = {}
        self._lock = Lock()

    def take(self, ids: Integers) -> list[str]:
        return list(map(self.strings.__getitem__, ids.tolist()))

    def derived(self, key: Hashable, compute: Callable[[list[str]], np.ndarray]) -> np.ndarray:
        """Return `compute(self.strings)`, of which only the part for new strings is computed."""
        done, size, values = self._derived.get(key, _NOTHING_DERIVED)
        if done == len(self.strings):
            return values[:size]
        with self._lock:
            done, size, values = self._derived.get(key, _NOTHING_DERIVED)
            if new := self.strings[done:]:
                added = compute(new)
                if size + len(added) > len(values):
                    grown = np.empty(2 * size + len(added), added.dtype)
                    grown[:size] = values[:size]
                    values = grown
                values[size : size + len(added)] = added
                size += len(added)
                self._derived[key] = done + len(new), size, values
        return values[:size]

    def classes(self, key: Hashable, rewrite: Callable[[list[str]], Iterable[str]]) -> Integers:
        """Return a number below `capacity` for each string: the same where `rewrite` agrees."""
        numbers = self._numbers.setdefault(key, {})

        def number(strings: list[str]) -> Integers:
            rewritten = list(rewrite(strings))
            new = [text for text in dict.fromkeys(rewritten) if text not in numbers]
            numbers.update(zip(new, count(len(numbers))))
            return np.fromiter(map(numbers.__getitem__, rewritten), np.int64)

        return self.derived(key, number)


class TokenBatch(NamedTuple):
    """The axis `token` runs over all the sentences, one after another. No sentence is empty."""

    forms: Forms  # in the model's units
    form_ids: Integers  # [token]
    starts: Integers  # [token]: offsets into its own text, in code points or in given tokens
    ends: Integers
    lengths: Integers  # [sentence]
    text_ids: Integers  # [sentence]: the index of its text

    def tokens(self) -> list[str]:
        return self.forms.take(self.form_ids)

    def part(self, first: int, stop: int) -> "TokenBatch":
        """Return the batch of the sentences from `first` up to `stop`."""
        if first == 0 and stop == len(self.lengths):
            return self
        rows = slice(self.lengths[:first].sum(), self.lengths[:stop].sum())
        return TokenBatch(
            forms=self.forms,
            form_ids=self.form_ids[rows],
            starts=self.starts[rows],
            ends=self.ends[rows],
            lengths=self.lengths[first:stop],
            text_ids=self.text_ids[first:stop],
        )


def each_its_own(tokens: list[str]) -> tuple[Forms, Integers]:
    """Return the tokens as forms, whether or not they repeat, and their numbers."""
    return Forms(tokens), np.arange(len(tokens))


def concatenate(
    batches: Sequence[TokenBatch],
    number: Callable[[list[str]], tuple[Forms, Integers]] = each_its_own,
) -> TokenBatch:
    """Return them as one. If their forms differ, all the tokens are given to `number`."""
    if len(batches) == 1:
        return batches[0]
    all_forms, *arrays = zip(*batches, strict=True)
    whole = TokenBatch(all_forms[0], *map(np.concatenate, arrays))
    if len(set(all_forms)) == 1:
        return whole
    forms, form_ids = number(list(chain.from_iterable(map(TokenBatch.tokens, batches))))
    return whole._replace(forms=forms, form_ids=form_ids)


def by_sentence(values: Sequence[T], lengths: Integers) -> list[Sequence[T]]:
    """Return the values [token] as one sequence for each sentence."""
    return [values[start:end] for start, end in pairwise(accumulate(lengths.tolist(), initial=0))]


def edges_of(sequences: Iterable[Sequence[object]]) -> Integers:
    """Return [sequence + 1]: where each starts once they are joined, and where the last ends."""
    return np.fromiter(accumulate(map(len, sequences), initial=0), np.int64)
