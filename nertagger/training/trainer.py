"""One epoch of gradient descent."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from tqdm import tqdm

from nertagger.bundle.blueprint import Blueprint
from nertagger.bundle.tensors import Arrays
from nertagger.config.schema import Config
from nertagger.corpus.sentence import Sentence
from nertagger.errors import UserError
from nertagger.features.batch import Dataset, shuffled_batches
from nertagger.features.vocabulary import UNKNOWN
from nertagger.model.network import Network
from nertagger.training.optimizer import Adam, learning_rate


class Trainer:
    """An epoch's randomness depends only on the seed and its number, so a run can resume at any."""

    def __init__(
        self,
        config: Config,
        blueprint: Blueprint,
        sentences: Sequence[Sentence],
        device: torch.device,
    ) -> None:
        self.config, self.seed = config.training, config.seed
        torch.manual_seed(self.seed)
        self.network = Network(blueprint).to(device)
        self.optimizer = Adam(self.network, self.config.clip)

        whole = blueprint.featurizer.encode([sentence.tokens for sentence in sentences])
        self.dataset = Dataset(whole)
        encode = blueprint.tagset.encode
        self.tags = np.array([tag for s in sentences for tag in encode(s.spans, len(s.tokens))])
        # Hiding rare values now and then teaches the model what to do with unknown ones.
        seen = np.stack([np.bincount(row)[row] for row in whole.attributes])
        self.hiding = (self.config.word_dropout / (self.config.word_dropout + seen)).astype("f4")

        self.batches = math.ceil(len(sentences) / self.config.batch_size)
        self.epochs = self.config.epochs or min(max(round(4000 / self.batches), 15), 60)

    def rate(self, step: int, epochs: int) -> float:
        return learning_rate(self.config, step, epochs * self.batches)

    def train_epoch(self, epoch: int) -> float:
        """Run epoch number `epoch`, from 1, and return its mean loss for a sentence."""
        random = np.random.default_rng([self.seed, epoch])
        torch.manual_seed(random.integers(2**63))
        lengths, size = self.dataset.whole.lengths, self.config.batch_size
        batches = shuffled_batches(lengths, size, random)
        progress = tqdm(batches, f"epoch {epoch}", leave=False, disable=None, unit="batch")
        total = 0.0
        self.network.train()
        for step, sentences in enumerate(progress, (epoch - 1) * self.batches):
            batch, tokens = self.dataset.batch(sentences)
            hidden = random.random(batch.attributes.shape) < self.hiding[:, tokens]
            batch = replace(batch, attributes=np.where(hidden, UNKNOWN, batch.attributes))
            loss = self.network(batch, self.tags[tokens])
            (loss / size).backward()
            self.optimizer.step(step, self.rate(step, self.epochs))
            total += loss.item()
            if not math.isfinite(total):
                raise self._diverged(epoch)
        if not all(weight.isfinite().all() for weight in self.optimizer.weights.values()):
            raise self._diverged(epoch)
        self.network.eval()
        return total / len(lengths)

    def state(self) -> Arrays:
        weights = {f"weight/{name}": array for name, array in self.network.weights().items()}
        return weights | self.optimizer.state()

    def load_state(self, state: Arrays) -> None:
        names = self.network.state_dict()
        self.network.load_weights({name: state[f"weight/{name}"] for name in names})
        self.optimizer.load_state(state)

    def _diverged(self, epoch: int) -> UserError:
        return UserError(
            f"the loss stopped being finite in epoch {epoch}. Train again with --overwrite and a "
            f"training.learning_rate below {self.config.learning_rate:g}."
        )
