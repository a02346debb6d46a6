"""Running a transformer over words: its pieces, its window, and its output as features."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from nertagger.config.models import Pretrained
from nertagger.errors import needs_extra
from nertagger.features.batch import Batch, Ragged, ranges, sorted_batches
from nertagger.features.subwords import Subwords
from nertagger.kernels.arrays import Integers
from nertagger.model.caching import Cache, cached, fill, identity
from nertagger.model.device import has_bf16, send
from nertagger.model.embeddings import means

# How many pieces go through a transformer at a time.
_PIECES = 1024
_PROJECTED = 256


class TransformerFeatures(nn.Module):
    """For each word, the mean of its pieces' states in the encoder's upper half, projected.

    Where only the top layers are fine-tuned, the last one's states take the place of that half.
    """

    def __init__(self, subwords: Subwords, config: Pretrained) -> None:
        super().__init__()
        with needs_extra("transformers"):
            from transformers import AutoConfig, AutoModel

        self.subwords, self.frozen = subwords, not config.fine_tune
        self.bf16 = config.transformer_bf16
        self.encoder: Any = AutoModel.from_config(AutoConfig.for_model(**subwords.config)).float()
        # Some encoders always call their pooler. Its weights would get no gradient, which
        # DistributedDataParallel refuses, so a layer without weights takes its place.
        if getattr(self.encoder, "pooler", None) is not None:
            self.encoder.pooler = nn.Identity()
        self.encoder.requires_grad_(config.fine_tune and not config.tuned_layers)
        self.reads_last_layer = bool(config.fine_tune and config.tuned_layers)
        if config.fine_tune and config.tuned_layers:
            _top(self.encoder, config.tuned_layers).requires_grad_(True)
        self.projection = nn.Linear(self.encoder.config.hidden_size, _PROJECTED)
        self.output_size = _PROJECTED
        self.cache: Cache | None = None

    def fill_cache(self, data: Batch, folder: Path) -> None:
        """From now on, a frozen encoder runs only on sentences that it has not seen before."""
        if self.frozen:
            self.cache = Cache(folder, "features-" + identity(self.encoder, self.bf16))
            fill(self._states, data, _keys(data), self.cache, "Encoding")

    def forward(self, batch: Batch) -> Tensor:
        if self.cache is None:
            states = self._states(batch)
        else:
            states = send(
                cached(self._states, batch, _keys(batch), self.cache), self.projection.weight
            )
        return self.projection(functional.dropout(states.float(), 0.2, self.training))

    def _states(self, batch: Batch) -> Tensor:
        def run(ids: Tensor, mask: Tensor) -> Tensor:
            output = self.encoder(ids, attention_mask=mask, output_hidden_states=True)
            if self.reads_last_layer:
                return output.last_hidden_state.float()
            # transformers 4 lists ModernBERT's last layer without its final norm.
            layers = *output.hidden_states[:-1], output.last_hidden_state
            return torch.stack(layers[(len(layers) + 1) // 2 :]).float().mean(0)

        words, device = pieces_of(batch), self.projection.weight.device
        bf16 = self.bf16 and has_bf16(device)
        if self.frozen:
            self.encoder.eval()
        else:  # On a GPU, the trainer runs all that it trains in bf16.
            bf16 = bf16 or torch.is_autocast_enabled(device.type)
        with torch.autocast(device.type, torch.bfloat16, bf16 and self.subwords.allows_bf16):
            pieces = over_pieces(run, words, batch.lengths, self.subwords, device)
        # A token in which no piece begins lies inside the piece before it.
        sizes = words.lengths.clip(1)
        rows = ranges(words.starts - (words.lengths == 0), sizes)
        states = _normalised(means(pieces.index_select(0, send(rows, pieces)), sizes))
        return states.half() if self.frozen else states  # As the cache would return them.


def holds_transformer(model: nn.Module) -> bool:
    return any(isinstance(module, TransformerFeatures) for module in model.modules())


def pieces_of(batch: Batch) -> Ragged:
    """Each token's pieces, which may differ where it opens a sentence."""
    later, first = batch.parts["subwords"], batch.parts.get("first_subwords")
    if first is None:
        return later.take(batch.forms)
    both = Ragged(np.append(later.lengths, first.lengths), np.append(later.values, first.values))
    lists = batch.forms.copy()
    lists[batch.lengths.cumsum() - batch.lengths] += len(later.lengths)
    return both.take(lists)


def over_pieces(
    run: Callable[[Tensor, Tensor], Tensor],
    words: Ragged,
    lengths: Integers,
    subwords: Subwords,
    device: torch.device,
) -> Tensor:
    """[piece, feature]: what `run(ids, mask)` gives, for sentences of any length.

    A sentence that is too long is read in overlapping windows, of which the middles count.
    """
    bounds = np.append(0, words.lengths.cumsum()[lengths.cumsum() - 1]).tolist()
    windows = np.array([w for pair in pairwise(bounds) for w in _windows(*pair, subwords.window)])
    starts, stops, firsts, lasts = windows.T
    opening, closing = list(subwords.opening), list(subwords.closing)
    beside = torch.empty(0, device=device)
    outputs, places = [], []
    for group in sorted_batches(stops - starts + len(opening + closing), _PIECES):
        rows = [opening + words.values[starts[n] : stops[n]].tolist() + closing for n in group]
        mask = np.arange(len(rows[0])) < np.array(list(map(len, rows)))[:, None]
        ids = np.full(mask.shape, subwords.config.get("pad_token_id") or 0)
        ids[mask] = np.concatenate(rows)
        states = run(send(ids, beside), send(mask.astype(np.int64), beside)).flatten(0, 1)
        sizes = lasts[group] - firsts[group]
        offsets = (
            np.arange(len(group)) * mask.shape[1] + len(opening) + firsts[group] - starts[group]
        )
        outputs.append(states.index_select(0, send(ranges(offsets, sizes), beside)))
        places.append(ranges(firsts[group], sizes))
    return torch.cat(outputs).index_select(0, send(np.concatenate(places).argsort(), beside))


def _top(encoder: Any, layers: int) -> nn.Module:
    """Each architecture has a name of its own for its layers. Where they are shared, all of it."""
    for module in encoder.modules():
        if isinstance(module, nn.ModuleList) and len(module) == encoder.config.num_hidden_layers:
            return module[-layers:]
    return encoder


def _keys(data: Batch) -> list[bytes]:
    """For each sentence, all that the encoder's output depends on."""
    words, cuts = pieces_of(data), data.lengths.cumsum()[:-1]
    parts = np.split(words.values, words.starts[cuts]), np.split(-words.lengths, cuts)
    return [pieces.tobytes() + sizes.tobytes() for pieces, sizes in zip(*parts, strict=True)]


def _normalised(states: Tensor) -> Tensor:
    return functional.layer_norm(states, states.shape[1:])


def _windows(start: int, stop: int, size: int) -> Iterator[tuple[int, int, int, int]]:
    """Each window's bounds, and those of the part of it that counts."""
    margin, first = size // 4, start
    while first < stop:
        left = max(start, min(first - margin, stop - size))
        right = min(left + size, stop)
        last = stop if right == stop else right - margin
        yield left, right, first, last
        first = last
