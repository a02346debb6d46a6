"""The BiLSTM-CRF as tutorials write it, at speed.yaml's sizes: the peer for speed.

It uses a packed nn.LSTM, a padded character CNN, pytorch-crf, dense Adam and random batches.
"""

import random
from collections import Counter
from collections.abc import Sequence

import torch
import torchcrf
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence

from nertagger.corpus.example import Example
from nertagger.features.attributes import word
from nertagger.text.spans import Span
from nertagger.text.tags import TagSet, find_spans

PAD, UNKNOWN, BATCH_SIZE = 0, 1, 32
Encoded = tuple[Tensor, list[list[int]]]


class Textbook(nn.Module):
    def __init__(self, sentences: Sequence[Example]) -> None:
        super().__init__()
        tokens = [token for sentence in sentences for token in sentence.tokens]
        self.counts = Counter(map(word, tokens))
        self.words = {entry: number for number, entry in enumerate(self.counts, 2)}
        self.alphabet = {c: number for number, c in enumerate(sorted({*"".join(tokens)}), 2)}
        self.tagset = TagSet(sorted({span.label for s in sentences for span in s.spans}), "iobes")

        self.word_embedding = nn.Embedding(len(self.words) + 2, 100, padding_idx=PAD)
        nn.init.uniform_(self.word_embedding.weight, -0.17, 0.17)
        self.character_embedding = nn.Embedding(len(self.alphabet) + 2, 32, padding_idx=PAD)
        self.convolution = nn.Conv1d(32, 96, 3, padding=1)
        self.lstm = nn.LSTM(196, 128, batch_first=True, bidirectional=True)
        self.input_dropout, self.dropout = nn.Dropout(0.35), nn.Dropout(0.5)
        self.output = nn.Linear(256, len(self.tagset))
        self.crf = torchcrf.CRF(len(self.tagset), batch_first=True)
        self.optimizer = torch.optim.Adam(self.parameters(), 3e-3)

    def encode(self, tokens: Sequence[str]) -> Encoded:
        words = torch.tensor([self.words.get(word(token), UNKNOWN) for token in tokens])
        return words, [[self.alphabet.get(c, UNKNOWN) for c in token[:24]] for token in tokens]

    def forward(self, batch: Sequence[Encoded]) -> tuple[Tensor, Tensor]:
        device = self.output.weight.device
        words = pad_sequence([words for words, _ in batch], batch_first=True)
        count, length = words.shape
        width = max(len(spelling) for _, spellings in batch for spelling in spellings)
        characters = torch.tensor(
            [
                [spelling + [PAD] * (width - len(spelling)) for spelling in spellings]
                + [[PAD] * width] * (length - len(spellings))
                for _, spellings in batch
            ]
        )
        lengths = (words != PAD).sum(1)
        words, characters = words.to(device), characters.to(device)
        embedded = self.character_embedding(characters.view(-1, width)).transpose(1, 2)
        spelt = self.convolution(embedded).amax(2).view(count, length, -1)
        inputs = self.input_dropout(torch.cat([self.word_embedding(words), spelt], 2))
        packed = pack_padded_sequence(inputs, lengths, batch_first=True, enforce_sorted=False)
        states, _ = pad_packed_sequence(self.lstm(packed)[0], batch_first=True)
        return self.output(self.dropout(states)), words != PAD

    def examples(self, sentences: Sequence[Example]) -> list[tuple[Encoded, Tensor]]:
        return [
            (self.encode(s.tokens), torch.tensor(self.tagset.encode(s.spans, len(s.tokens))))
            for s in sentences
        ]

    def train_epoch(self, examples: list[tuple[Encoded, Tensor]]) -> None:
        self.train()
        random.shuffle(examples)
        for start in range(0, len(examples), BATCH_SIZE):
            batch, tags = zip(*examples[start : start + BATCH_SIZE], strict=True)
            emissions, mask = self(batch)
            padded = pad_sequence(list(tags), batch_first=True).to(mask.device)
            self.optimizer.zero_grad()
            (-self.crf(emissions, padded, mask, reduction="mean")).backward()
            nn.utils.clip_grad_norm_(self.parameters(), 5.0)
            self.optimizer.step()

    @torch.inference_mode()
    def predict(self, texts: Sequence[Sequence[str]]) -> list[tuple[Span, ...]]:
        self.eval()
        paths = []
        for start in range(0, len(texts), BATCH_SIZE):
            batch = [self.encode(tokens) for tokens in texts[start : start + BATCH_SIZE]]
            paths += self.crf.decode(*self(batch))
        return [find_spans([self.tagset.tags[tag] for tag in path]) for path in paths]
