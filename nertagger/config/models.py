"""The `model` section, a class for each kind. A bundle stores it, so a key's meaning is fixed."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field

from nertagger.config.section import (
    ANY_CASE,
    LISTED,
    NUMBER,
    Count,
    Fraction,
    Name,
    NonNegative,
    OptionalSize,
    Positive,
    Section,
    Size,
    UserPath,
)

Unit = Literal["word", "character"]
Window = Annotated[int, Field(ge=0, le=8), NUMBER]

_BIGRAMS = ["bigram", "previous-bigram"]
_AFFIXES = [f"{end}{length}" for end in ("prefix", "suffix") for length in range(1, 5)]


class ModelConfig(Section):
    """What every kind of model has. The rest of the package asks it, and never its `kind`."""

    counted: ClassVar[bool] = False
    """Whether it is a generative model, fitted by counting and not by gradients."""

    kind: str = "neural"
    """`neural`, `feature-crf` or `hmm`."""
    unit: Annotated[Literal["auto", "word", "character"], ANY_CASE] = "auto"
    """What one step of the model reads. `auto` takes characters for scripts without spaces."""
    scheme: Annotated[Literal["iobes", "bio"], ANY_CASE] = "iobes"
    """The tags that the model learns, whatever scheme the data is in."""
    constraints: bool = True
    """Make transitions that the scheme forbids impossible. If false, they have to be learned."""
    fold: bool = True
    """Read each token in NFKC, so that full-width letters and other Unicode forms are alike."""
    columns: dict[str, int | str] = Field(default_factory=dict)
    """Further inputs, each with its column's number or header, as in `{pos: 2}`."""
    gazetteers: Annotated[list[UserPath], LISTED] = Field(default_factory=list)
    """Files with a name on each line, one file for each kind of name."""

    def attributes(self, unit: Unit) -> list[str]:
        """The attributes of a token that the model reads, beside columns and gazetteers."""
        raise NotImplementedError

    def spells(self, unit: Unit) -> bool:
        """Whether the model reads each token's characters."""
        return False

    @property
    def chained(self) -> bool:
        """Whether neighbouring tags have a score."""
        return True

    @property
    def pretrained(self) -> "Pretrained":
        return Pretrained()


class Pretrained(Section):
    """What a neural model can take from others."""

    vectors: Annotated[list[Name], LISTED] = Field(default_factory=list)
    """Static vectors: a GloVe, word2vec or fastText file, or a spaCy pipeline or Hugging Face
    encoder by name or folder. Several are joined."""
    vector_dim: Size = 256
    """Longer vectors are reduced to this size."""
    vector_limit: Count = 200_000
    """How many words are kept, beside those of the training data: a file's first, spaCy's
    commonest, or an encoder's pieces in the data's script."""
    transformer: Name | None = None
    """A Hugging Face encoder, by name or folder, whose output joins the embeddings."""
    transformer_layers: Count | None = None
    """Keep only this many of its layers, from the lowest. By default, all."""
    fine_tune: bool = False
    """Train the transformer too. If false, it runs once over the data and its output is cached."""
    tuned_layers: Count | None = None
    """With `fine_tune`, train only this many of its top layers, and read the last one alone. By
    default, all of it is trained."""
    transformer_bf16: bool = False
    """Run the transformer in bf16 where the processor has it: about three times as fast, but a
    close call can then depend on the batch."""


class NeuralConfig(Pretrained, ModelConfig):
    """Embeddings, a recurrent encoder and a linear layer."""

    kind: Literal["neural"] = "neural"
    encoder: Annotated[Literal["lstm", "gru", "rnn"], ANY_CASE] = "lstm"
    """The recurrent cell. `rnn` is Elman's."""
    bidirectional: bool = True
    """Read each sentence from both ends."""
    hidden_size: Size = 128
    """Units of the encoder, in each direction."""
    layers: Annotated[Count, Field(le=64)] = 1
    """Depth of the encoder."""
    output: Annotated[Literal["crf", "softmax"], ANY_CASE] = "crf"
    """With `softmax`, each token takes its own best tag, and `constraints` has no effect."""
    word_dim: Size = 100
    """Size of the embedding of a word, or of a character where that is the unit."""
    bigram_dim: OptionalSize = 50
    """Size of the embedding of a pair of characters, used where the unit is the character."""
    extra_dim: Size = 16
    """Size of the embedding of each column and gazetteer."""
    characters: Annotated[Literal["cnn", "lstm", "none"], ANY_CASE] = "cnn"
    """What reads a word's spelling."""
    character_dim: Size = 32
    """Size of the embedding of each character of a word."""
    character_filters: Size = 128
    """Size of the character encoder's output for a word."""
    character_width: Annotated[Count, Field(le=9)] = 5
    """How many characters a filter of the CNN spans."""
    window: Window | None = 1
    """Add a feature CRF's scores, from this many tokens on each side. `null` leaves them out."""
    input_dropout: Fraction = 0.35
    """Dropout on the embeddings."""
    dropout: Fraction = 0.5
    """Dropout on the output of each encoder layer."""

    def embedded(self, unit: Unit) -> dict[str, int]:
        """The attributes that have an embedding, with its size."""
        bigrams = _BIGRAMS if unit == "character" and self.bigram_dim else []
        return {"word": self.word_dim} | dict.fromkeys(bigrams, self.bigram_dim)

    def windowed(self, unit: Unit) -> list[str]:
        return [] if self.window is None else FeatureConfig().attributes(unit)

    def attributes(self, unit: Unit) -> list[str]:
        return list(dict.fromkeys([*self.embedded(unit), *self.windowed(unit)]))

    def spells(self, unit: Unit) -> bool:
        return unit == "word" and self.characters != "none"

    @property
    def chained(self) -> bool:
        return self.output == "crf"

    @property
    def pretrained(self) -> Pretrained:
        return self


class FeatureConfig(ModelConfig):
    """A weight for each tag and each word, shape and affix in a window."""

    kind: Literal["feature-crf"] = "feature-crf"
    window: Window = 2
    """How many tokens on each side of a token are its features."""
    l2: NonNegative = 0.1
    """The loss over the whole training set gains this times the squared feature weights."""

    def attributes(self, unit: Unit) -> list[str]:
        return ["word", "shape", *(_AFFIXES if unit == "word" else _BIGRAMS[:1])]


class HmmConfig(ModelConfig):
    """A hidden Markov model."""

    counted: ClassVar[bool] = True

    kind: Literal["hmm"] = "hmm"
    smoothing: Positive = 0.001
    """Added to every count."""

    def attributes(self, unit: Unit) -> list[str]:
        return ["token", "shape"]


def _with_kind(value: Any) -> Any:
    if isinstance(value, dict):
        return value | {"kind": str(value.get("kind", "neural")).strip().lower()}
    return value


KINDS = NeuralConfig, FeatureConfig, HmmConfig
AnyModel = Annotated[
    NeuralConfig | FeatureConfig | HmmConfig,
    Field(discriminator="kind"),
    BeforeValidator(_with_kind),
]
