"""The BiLSTM-CRF's input layers, built from the config."""

from torch import Tensor, nn

from nertagger.bundle.spec import ModelSpec
from nertagger.config.models import NeuralConfig
from nertagger.features.batch import Batch
from nertagger.model.device import send
from nertagger.model.embeddings import CharacterCNN, CharacterLSTM, StaticVectors, WordSets
from nertagger.model.feature_crf import WindowFeatures
from nertagger.model.transformer import TransformerFeatures


class Embeddings(nn.ModuleDict):
    """A learned table for the word, and for each bigram, column and gazetteer that is read."""

    def __init__(self, spec: ModelSpec, config: NeuralConfig) -> None:
        super().__init__()
        sizes = spec.embedded()
        for name, size in sizes.items():
            table = nn.Embedding(len(spec.featurizer.vocabularies[name]), size, sparse=True)
            nn.init.normal_(table.weight, std=0.1)
            self[name] = table
        self.rows = spec.featurizer.rows(sizes)
        self.output_size = sum(sizes.values())

    def forward(self, batch: Batch) -> list[Tensor]:
        """Return one tensor [token, feature] for each table."""
        attributes = send(batch.attributes[self.rows], next(self.parameters()))
        return [table(row) for table, row in zip(self.values(), attributes, strict=True)]


class Readers(nn.ModuleDict):
    """The character encoder and the static vectors: one layer for each of a batch's `parts`.

    They run once for each distinct word.
    """

    def __init__(self, spec: ModelSpec, config: NeuralConfig) -> None:
        featurizer = spec.featurizer
        readers: dict[str, CharacterCNN | CharacterLSTM | StaticVectors] = {
            name: (WordSets if lexicon.covers else StaticVectors)(len(lexicon), lexicon.size)
            for name, lexicon in featurizer.lexicons.items()
        }
        if featurizer.alphabet is not None:
            sizes = len(featurizer.alphabet), config.character_dim, config.character_filters
            if config.characters == "cnn":
                readers["characters"] = CharacterCNN(*sizes, config.character_width)
            else:
                readers["characters"] = CharacterLSTM(*sizes)
        super().__init__(readers)
        self.output_size = sum(reader.output_size for reader in readers.values())

    def forward(self, batch: Batch) -> list[Tensor]:
        """Return one tensor [token, feature] for each layer."""
        words = (reader(batch.parts[name]) for name, reader in self.items())
        return [values.index_select(0, send(batch.forms, values)) for values in words]


def transformer(spec: ModelSpec, config: NeuralConfig) -> TransformerFeatures | None:
    subwords = spec.featurizer.subwords
    return None if subwords is None else TransformerFeatures(subwords, config)


def window(spec: ModelSpec, config: NeuralConfig) -> WindowFeatures | None:
    return None if config.window is None else WindowFeatures(spec, config.window)


def output_size(*parts: Embeddings | Readers | TransformerFeatures | None) -> int:
    return sum(part.output_size for part in parts if part is not None)
