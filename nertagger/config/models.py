"""The `model` section. A bundle stores it, so a key's meaning never changes."""

from typing import Annotated, Literal

from pydantic import Field

from nertagger.config.section import ANY_CASE, Count, Fraction, OptionalSize, Section, Size

Unit = Literal["word", "character"]


class ModelConfig(Section):
    """Embeddings, a recurrent encoder and a linear layer under the chain."""

    unit: Annotated[Literal["auto", "word", "character"], ANY_CASE] = "auto"
    """What one step of the model reads. `auto` takes characters for scripts without spaces."""
    scheme: Annotated[Literal["iobes", "bio"], ANY_CASE] = "iobes"
    """The tags that the model learns, whatever scheme the data is in."""
    constraints: bool = True
    """Make transitions that the scheme forbids impossible. If false, the CRF has to learn them."""
    word_dim: Size = 100
    """Size of the embedding of a word, or of a character where that is the unit."""
    bigram_dim: OptionalSize = 50
    """Size of the embedding of a pair of characters, used where the unit is the character."""
    shape_dim: OptionalSize = 0
    """Size of the embedding of a word's pattern of capitals and digits. 0 leaves it out."""
    affix_dim: OptionalSize = 0
    """Size of the embeddings of a word's first and last letters. 0 leaves them out."""
    character_dim: Size = 32
    """Size of the embedding of each character of a word."""
    character_filters: Size = 96
    """Size of the character encoder's output for a word."""
    hidden_size: Size = 128
    """Units of the encoder, in each direction."""
    layers: Annotated[Count, Field(le=64)] = 1
    """Depth of the encoder."""
    input_dropout: Fraction = 0.35
    """Dropout on the embeddings."""
    dropout: Fraction = 0.5
    """Dropout on the output of each encoder layer."""

    def attributes(self, unit: Unit) -> dict[str, int]:
        """The token attributes that the model reads, with the size of each one's embedding."""
        if unit == "character":
            sizes = {"word": self.word_dim, "bigram": self.bigram_dim}
            sizes |= {"previous-bigram": self.bigram_dim, "shape": self.shape_dim}
        else:
            sizes = {"word": self.word_dim, "shape": self.shape_dim}
            sizes |= dict.fromkeys(["prefix3", "suffix3"], self.affix_dim)
        return {name: size for name, size in sizes.items() if size}

    def spells(self, unit: Unit) -> bool:
        """Whether the model reads each token's characters."""
        return unit == "word"
