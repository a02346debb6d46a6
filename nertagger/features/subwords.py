"""What a transformer needs beside its weights: its shape, and its way of cutting up words."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from nertagger.errors import needs_extra

_LONGEST_TOKEN = 100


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

    def pieces(self, token: str) -> list[int]:
        """Never none: a token that the tokenizer drops is its unknown piece."""
        encoding = self.cutter.encode(" " + token[:_LONGEST_TOKEN], add_special_tokens=False)
        return encoding.ids or [self.unknown]

    @cached_property
    def cutter(self) -> Any:
        with needs_extra("transformers"):
            from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_str(self.tokenizer)
        tokenizer.no_padding()
        tokenizer.no_truncation()
        return tokenizer
