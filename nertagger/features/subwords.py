"""What a transformer needs beside its weights: its shape, and its way of cutting up words."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from nertagger.errors import needs_extra

_LONGEST_TOKEN = 100

Spaces = Literal["before", "between", "none"]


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
    The default is what a saved model without this field was trained with."""

    def pieces(self, token: str, first: bool = False) -> list[int]:
        """Never none: a token that the tokenizer drops is its unknown piece.

        `first` says that no space is before it: it opens its sentence, or carries on a word.
        """
        text = token[:_LONGEST_TOKEN]
        if self.spaces == "before" or (self.spaces == "between" and not first):
            text = " " + text
        return self.cutter.encode(text, add_special_tokens=False).ids or [self.unknown]

    @cached_property
    def cutter(self) -> Any:
        with needs_extra("transformers"):
            from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_str(self.tokenizer)
        tokenizer.no_padding()
        tokenizer.no_truncation()
        return tokenizer
