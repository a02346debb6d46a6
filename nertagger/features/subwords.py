"""What a transformer needs beside its weights: its shape, and its way of cutting up words."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any, Literal

from nertagger.errors import needs_extra

_LONGEST_TOKEN = 100

Spaces = Literal["before", "between", "none", "sentence"]


@dataclass(frozen=True)
class Subwords:
    config: dict[str, Any]
    """The transformer's own."""
    tokenizer: str
    """Its tokenizer.json."""
    opening: tuple[int, ...]
    closing: tuple[int, ...]
    """The special pieces around a sequence."""
    unknown: int
    window: int
    """How many pieces fit between those."""
    spaces: Spaces = "before"
    """Where the tokenizer is given a space: before every word, only between words, or nowhere.
    With `sentence`, it is given whole sentences, whose pieces may each cover several tokens.
    The default is what a saved model without this field was trained with."""

    @property
    def allows_bf16(self) -> bool:
        """The first DeBERTa masks with a number that overflows it."""
        return self.config.get("model_type") != "deberta"

    def pieces(self, token: str, first: bool = False) -> list[int]:
        """Never none: a token that the tokenizer drops is its unknown piece.

        `first` says that no space is before it: it opens its sentence, or carries on a word.
        """
        text = _readable(token)
        if self.spaces == "before" or (self.spaces == "between" and not first):
            text = " " + text
        return self.cutter.encode(text, add_special_tokens=False).ids or [self.unknown]

    def pieces_in_sentence(self, tokens: Sequence[str], spaced: Sequence[bool]) -> list[list[int]]:
        """Return the pieces that begin in each token. Only the first is sure to have one.

        `spaced` says whether a space stands before each token.
        """
        parts = [
            " " * space + _readable(token) for token, space in zip(tokens, spaced, strict=True)
        ]
        parts[0] = _readable(tokens[0])
        ends = list(accumulate(map(len, parts)))
        encoded = self.cutter.encode("".join(parts), add_special_tokens=False)
        pieces: list[list[int]] = [[] for _ in tokens]
        for piece, (start, _) in zip(encoded.ids, encoded.offsets, strict=True):
            pieces[min(bisect_right(ends, start), len(ends) - 1)].append(piece)
        pieces[0] = pieces[0] or [self.unknown]
        return pieces

    @cached_property
    def cutter(self) -> Any:
        with needs_extra("transformers"):
            from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_str(self.tokenizer)
        tokenizer.no_padding()
        tokenizer.no_truncation()
        return tokenizer


def _readable(token: str) -> str:
    """The tokenizer refuses a lone surrogate."""
    return token[:_LONGEST_TOKEN].encode(errors="replace").decode()
