"""The neural emitter: embeddings, a recurrent encoder, and a linear layer."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from nertagger.bundle.blueprint import Blueprint
from nertagger.config.models import NeuralConfig
from nertagger.crf.layer import CRF
from nertagger.features.attributes import OF_TOKEN
from nertagger.features.batch import Batch, Integers
from nertagger.model.device import send
from nertagger.model.emitter import Emitter
from nertagger.model.features import WindowFeatures
from nertagger.model.layers import CharacterCNN, CharacterLSTM, Dropout, Recurrent, StaticVectors
from nertagger.model.transformer import TransformerFeatures


class NeuralEmitter(Emitter):
    def __init__(self, blueprint: Blueprint, config: NeuralConfig) -> None:
        super().__init__()
        featurizer, unit = blueprint.featurizer, blueprint.tokenizer.unit
        sizes = config.embedded(unit) | dict.fromkeys(featurizer.extras, config.extra_dim)
        self.rows, self.embeddings = featurizer.rows(sizes), nn.ModuleDict()
        for name, size in sizes.items():
            self.embeddings[name] = table = nn.Embedding(
                len(featurizer.vocabularies[name]), size, sparse=True
            )
            nn.init.normal_(table.weight, std=0.1)

        # Each of these reads one of a batch's `parts`, and so runs once for each distinct token.
        readers: dict[str, CharacterCNN | CharacterLSTM | StaticVectors] = {
            name: StaticVectors(len(lexicon), lexicon.size)
            for name, lexicon in featurizer.lexicons.items()
        }
        if featurizer.alphabet is not None:
            shape = len(featurizer.alphabet), config.character_dim, config.character_filters
            cnn = config.characters == "cnn"
            readers["characters"] = (
                CharacterCNN(*shape, config.character_width) if cnn else CharacterLSTM(*shape)
            )
        self.readers = nn.ModuleDict(readers)
        size = sum(sizes.values()) + sum(reader.output_size for reader in readers.values())

        self.transformer = None
        if featurizer.subwords is not None:
            self.transformer = TransformerFeatures(featurizer.subwords, config)
            size += self.transformer.output_size

        self.input_dropout, self.dropout = Dropout(config.input_dropout), Dropout(config.dropout)
        self.layers = nn.ModuleList()
        for _ in range(config.layers):
            layer = Recurrent(size, config.hidden_size, config.encoder, config.bidirectional)
            self.layers.append(layer)
            size = layer.output_size
        self.output = nn.Linear(size, len(blueprint.tagset))
        # Most tokens are O. A model that starts out knowing so spends no epochs on finding it out.
        self.output.bias.detach()[0] += 5

        # Whether a token's embedding is the same wherever it stands.
        self._by_form = self.transformer is None and sizes.keys() <= OF_TOKEN.keys()

        self.window = None
        if config.window is not None:
            attributes = [*config.windowed(unit), *featurizer.extras]
            self.window = WindowFeatures(blueprint, attributes, config.window)

    def prepare(self, data: Batch, tags: Integers, chain: CRF, cache: Path) -> None:
        if self.transformer is not None:
            self.transformer.fill_cache(data, cache)

    def forward(self, batch: Batch) -> Tensor:
        if self._by_form and not self.training:
            states, forms = self.embed(_each_form(batch)), batch.forms
        else:
            states, forms = self.input_dropout(self.embed(batch), batch.lengths), None
        for layer in self.layers:
            states, forms = self.dropout(layer(states, batch.lengths, forms), batch.lengths), None
        with torch.autocast(states.device.type, enabled=False):
            emissions = self.output(states.float())
        return emissions if self.window is None else emissions + self.window(batch)

    def embed(self, batch: Batch) -> Tensor:
        """[token, feature]"""
        forms, *attributes = send(batch.numbers(self.rows), self.output.weight)
        parts = [
            table(row) for table, row in zip(self.embeddings.values(), attributes, strict=True)
        ]
        for name, reader in self.readers.items():
            parts.append(reader(batch.parts[name]).index_select(0, forms))
        if self.transformer is not None:
            parts.append(self.transformer(batch))
        return torch.cat(parts, 1)


def _each_form(batch: Batch) -> Batch:
    """One token of each form."""
    tokens = np.empty(batch.forms.max() + 1, np.int64)
    tokens[batch.forms] = np.arange(len(batch.forms))
    return replace(batch, attributes=batch.attributes[:, tokens], forms=batch.forms[tokens])
