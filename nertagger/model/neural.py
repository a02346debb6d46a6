"""The neural emitter: embeddings, a recurrent encoder, and a linear layer."""

import torch
from torch import Tensor, nn

from nertagger.bundle.blueprint import Blueprint
from nertagger.features.batch import Batch
from nertagger.model.layers import CharacterCNN, Dropout, Recurrent, indices


class NeuralEmitter(nn.Module):
    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        config, featurizer = blueprint.config, blueprint.featurizer
        sizes = config.attributes(blueprint.tokenizer.unit)
        self.embeddings = nn.ModuleDict()
        for name, vocabulary in featurizer.vocabularies.items():
            self.embeddings[name] = table = nn.Embedding(len(vocabulary), sizes[name], sparse=True)
            nn.init.normal_(table.weight, std=0.1)
        size = sum(sizes.values())

        self.speller = None
        if featurizer.alphabet is not None:
            filters = config.character_filters
            self.speller = CharacterCNN(len(featurizer.alphabet), config.character_dim, filters)
            size += filters

        self.input_dropout, self.dropout = Dropout(config.input_dropout), Dropout(config.dropout)
        self.layers = nn.ModuleList()
        for _ in range(config.layers):
            self.layers.append(layer := Recurrent(size, config.hidden_size))
            size = layer.output_size
        self.output = nn.Linear(size, len(blueprint.tagset))

    def forward(self, batch: Batch) -> Tensor:
        """[token, tag]"""
        attributes = indices(batch.attributes, self.output.weight)
        parts = [
            table(row) for table, row in zip(self.embeddings.values(), attributes, strict=True)
        ]
        if self.speller is not None:
            spellings = self.speller(batch.characters, batch.form_lengths)
            parts.append(spellings.index_select(0, indices(batch.forms, spellings)))
        states = self.input_dropout(torch.cat(parts, 1))
        for layer in self.layers:
            states = self.dropout(layer(states, batch.lengths))
        return self.output(states)
