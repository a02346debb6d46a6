"""What a transformer needs beside its weights: its config and its subword tokenizer."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any, Literal

from nertagger.errors import needs_extra

_MAX_TOKEN_LENGTH = 100

Spaces = Literal["before", "between", "none", "sentence"]


@dataclass(frozen=True)
class Subwords:
    config: dict[str, Any]
    """Its config.json."""
    tokenizer: str
    """Its tokenizer.json."""
    opening: tuple[int, ...]
    closing: tuple[int, ...]
    """The special tokens before and after a sequence, such as [CLS] and [SEP]."""
    unknown: int
    window: int
    """How many pieces fit between those."""
    spaces: Spaces = "before"
    """Where the tokenizer is given a space: before every word, only between words, or nowhere.
    With `sentence`, it is given whole sentences, whose pieces may each cover several tokens.
    The default is what a saved model without this field was trained with."""

    @property
    def allows_bf16(self) -> bool:
        """False for the first DeBERTa, whose mask value overflows bf16."""
        return self.config.get("model_type") != "deberta"

    def pieces(self, token: str, first: bool = False) -> list[int]:
        """Return the token's subword ids, or the unknown piece if the tokenizer drops it all.

        `first` says that no space is before it: it starts its sentence, or continues a word.
        """
        text = _sanitised(token)
        if self.spaces == "before" or (self.spaces == "between" and not first):
            text = " " + text
        return self.backend_tokenizer.encode(text, add_special_tokens=False).ids or [self.unknown]

    def pieces_in_sentence(self, tokens: Sequence[str], spaced: Sequence[bool]) -> list[list[int]]:
        """Return the pieces that begin in each token. Only the first is sure to have one.

        `spaced` says whether a space stands before each token.
        """
        parts = [
            " " * space + _sanitised(token) for token, space in zip(tokens, spaced, strict=True)
        ]
        parts[0] = _sanitised(tokens[0])
        ends = list(accumulate(map(len, parts)))
        encoded = self.backend_tokenizer.encode("".join(parts), add_special_tokens=False)
        pieces: list[list[int]] = [[] for _ in tokens]
        for piece, (start, _) in zip(encoded.ids, encoded.offsets, strict=True):
            pieces[min(bisect_right(ends, start), len(ends) - 1)].append(piece)
        pieces[0] = pieces[0] or [self.unknown]
        return pieces

    @cached_property
    def backend_tokenizer(self) -> Any:
        with needs_extra("transformers"):
            from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_str(self.tokenizer)
        tokenizer.no_padding()
        tokenizer.no_truncation()
        return tokenizer


def _sanitised(token: str) -> str:
    """Return the token cut to length, and without lone surrogates, which the tokenizer refuses."""
    return token[:_MAX_TOKEN_LENGTH].encode(errors="replace").decode()
