"""A transformer encoder as a source of word features, for sentences of any length."""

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
from nertagger.features.batch import Batch, Dataset, Ragged, ranges, sorted_batches
from nertagger.features.subwords import Subwords
from nertagger.kernels.arrays import Integers
from nertagger.model.caching import Cache, Compute, cached, fill, identity
from nertagger.model.device import has_bf16, send
from nertagger.model.embeddings import means

# How many pieces go through a transformer at a time.
_BATCH_PIECES = 1024
_OUTPUT_SIZE = 256


class TransformerFeatures(nn.Module):
    """For each word, the mean of its pieces' states in the encoder's upper half, projected.

    Where only the top layers are fine-tuned, the last one's states take the place of that half.
    """

    def __init__(self, subwords: Subwords, config: Pretrained) -> None:
        super().__init__()
        with needs_extra("transformers"):
            from transformers import AutoConfig, AutoModel

        self.subwords = subwords
        self.frozen = not config.fine_tune
        self.bf16 = config.transformer_bf16
        self.encoder: Any = AutoModel.from_config(AutoConfig.for_model(**subwords.config)).float()
        # Some encoders always call their pooler. Its weights would get no gradient, which
        # DistributedDataParallel refuses, so a layer without weights takes its place.
        if getattr(self.encoder, "pooler", None) is not None:
            self.encoder.pooler = nn.Identity()
        self.encoder.requires_grad_(config.fine_tune and not config.tuned_layers)
        self.reads_last_layer = bool(config.fine_tune and config.tuned_layers)
        if config.fine_tune and config.tuned_layers:
            _top_layers(self.encoder, config.tuned_layers).requires_grad_(True)
        self.projection = nn.Linear(self.encoder.config.hidden_size, _OUTPUT_SIZE)
        self.output_size = _OUTPUT_SIZE
        self.cache: Cache | None = None

    def fill_cache(self, data: Batch, folder: Path) -> None:
        """Cache a frozen encoder's states, so that it runs only on sentences not seen before."""
        if self.frozen:
            self.cache = Cache(folder, "features-" + identity(self.encoder, self.bf16))
            fill(self._states_in(data), data.lengths, _cache_keys(data), self.cache, "Encoding")

    def forward(self, batch: Batch) -> Tensor:
        states = self.states(batch).float()
        return self.projection(functional.dropout(states, 0.2, self.training))

    def states(self, batch: Batch) -> Tensor:
        """Return the encoder's states [token, feature], from the batch or the cache if possible."""
        rows = batch.states
        if rows is None and self.cache is not None:
            rows = cached(self._states_in(batch), batch.lengths, _cache_keys(batch), self.cache)
        return self._encode(batch) if rows is None else send(rows, self.projection.weight)

    def _states_in(self, data: Batch) -> Compute:
        dataset = Dataset(data)
        return lambda sentence_ids: self._encode(dataset.batch(sentence_ids)[0])

    def _encode(self, batch: Batch) -> Tensor:
        def run(ids: Tensor, mask: Tensor) -> Tensor:
            output = self.encoder(ids, attention_mask=mask, output_hidden_states=True)
            if self.reads_last_layer:
                return output.last_hidden_state.float()
            # transformers 4 lists ModernBERT's last layer without its final norm.
            layers = *output.hidden_states[:-1], output.last_hidden_state
            return torch.stack(layers[(len(layers) + 1) // 2 :]).float().mean(0)

        words = pieces_of(batch)
        device = self.projection.weight.device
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
        states = _layer_norm(means(pieces.index_select(0, send(rows, pieces)), sizes))
        return states.half() if self.frozen else states  # As the cache would return them.


def transformer_of(model: nn.Module) -> TransformerFeatures | None:
    return next((part for part in model.modules() if isinstance(part, TransformerFeatures)), None)


def pieces_of(batch: Batch) -> Ragged:
    """Return each token's subword ids. They may differ where the token starts a sentence."""
    later = batch.parts["subwords"]
    first = batch.parts.get("first_subwords")
    if first is None:
        return later.take(batch.forms)
    both = Ragged(np.append(later.lengths, first.lengths), np.append(later.values, first.values))
    indices = batch.forms.copy()
    indices[batch.lengths.cumsum() - batch.lengths] += len(later.lengths)
    return both.take(indices)


def over_pieces(
    run: Callable[[Tensor, Tensor], Tensor],
    words: Ragged,
    lengths: Integers,
    subwords: Subwords,
    device: torch.device,
) -> Tensor:
    """Return the output [piece, feature] of `run(ids, mask)`, for sentences of any length.

    A sentence that is too long is read in overlapping windows, of which the middles are kept.
    """
    bounds = np.append(0, words.lengths.cumsum()[lengths.cumsum() - 1]).tolist()
    windows = [
        window
        for start, stop in pairwise(bounds)
        for window in _windows(start, stop, subwords.window)
    ]
    starts, stops, keep_starts, keep_stops = np.array(windows).T
    opening, closing = list(subwords.opening), list(subwords.closing)
    on_device = torch.empty(0, device=device)
    outputs = []
    piece_ids = []
    for group in sorted_batches(stops - starts + len(opening + closing), _BATCH_PIECES):
        rows = [opening + words.values[starts[n] : stops[n]].tolist() + closing for n in group]
        width = len(rows[0])
        mask = np.arange(width) < np.array(list(map(len, rows)))[:, None]
        ids = np.full(mask.shape, subwords.config.get("pad_token_id") or 0)
        ids[mask] = np.concatenate(rows)
        states = run(send(ids, on_device), send(mask.astype(np.int64), on_device)).flatten(0, 1)

        sizes = keep_stops[group] - keep_starts[group]
        text_starts = np.arange(len(group)) * width + len(opening)
        kept = ranges(text_starts + keep_starts[group] - starts[group], sizes)
        outputs.append(states.index_select(0, send(kept, on_device)))
        piece_ids.append(ranges(keep_starts[group], sizes))
    order = np.concatenate(piece_ids).argsort()
    return torch.cat(outputs).index_select(0, send(order, on_device))


def _windows(start: int, stop: int, size: int) -> Iterator[tuple[int, int, int, int]]:
    """Yield each window's start and stop, and those of the part of it that is kept."""
    margin = size // 4
    keep_start = start
    while keep_start < stop:
        left = max(start, min(keep_start - margin, stop - size))
        right = min(left + size, stop)
        keep_stop = stop if right == stop else right - margin
        yield left, right, keep_start, keep_stop
        keep_start = keep_stop


def _top_layers(encoder: Any, layers: int) -> nn.Module:
    """Return the encoder's top layers, or all of it if its layers share their weights."""
    # Each architecture has another name for its list of layers.
    for module in encoder.modules():
        if isinstance(module, nn.ModuleList) and len(module) == encoder.config.num_hidden_layers:
            return module[-layers:]
    return encoder


def _cache_keys(data: Batch) -> list[bytes]:
    """Return a key for each sentence, made of all that the encoder's output depends on."""
    words = pieces_of(data)
    cuts = data.lengths.cumsum()[:-1]
    pieces = np.split(words.values, words.starts[cuts])
    sizes = np.split(-words.lengths, cuts)  # Negative, so that they cannot be taken for pieces.
    return [ids.tobytes() + counts.tobytes() for ids, counts in zip(pieces, sizes, strict=True)]


def _layer_norm(states: Tensor) -> Tensor:
    return functional.layer_norm(states, states.shape[1:])
