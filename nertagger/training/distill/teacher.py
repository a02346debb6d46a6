"""Having a nertagger model, or a Hugging Face token classifier, label sentences."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from nertagger.bundle.storage import is_model, load_bundle
from nertagger.config.models import Unit
from nertagger.corpus.tags import split_tag, style_of
from nertagger.errors import UserError, quote
from nertagger.features.batch import Batch, Dataset, ranges
from nertagger.features.featurizer import Featurizer
from nertagger.io.files import to_json
from nertagger.kernels.arrays import Integers
from nertagger.model.accelerated import accelerate
from nertagger.model.building import load_model
from nertagger.model.caching import Cache, cached, identity
from nertagger.model.device import has_bf16, send
from nertagger.model.pretrained import load_classifier
from nertagger.model.transformer import over_pieces, pieces_of, transformer_of
from nertagger.tagging.backend import by_chain
from nertagger.tagging.loading import decoder_for
from nertagger.tagging.torch_backend import TorchBackend
from nertagger.text.tags import ROLES, Tag, TagSet, continues
from nertagger.training.distill.labels import Passage, joined, sentences_in

log = logging.getLogger(__name__)

# Keeps every tag possible, so that some path always is.
_FLOOR = 1e-7


class Teacher:
    tags: list[Tag]
    chains = 1
    _featurizer: Featurizer
    _probabilities: Callable[[Batch, Batch], Tensor]
    """From the same tokens as sentences and as passages, to [token, chain * tag]."""

    def __init__(self, name: str, unit: Unit, cache: Path, device: torch.device) -> None:
        path = Path(name).expanduser()
        if is_model(path):
            key = self._load_bundle(path, unit, device)
        else:
            key = self._load_classifier(name, device)
        self._cache = Cache(cache, f"teacher-{key}")

    def check(self, tagset: TagSet, chains: int = 1) -> None:
        """Refuse a teacher that cannot teach a student with these tags and chains."""
        if chains > 1 and self.chains == 1:
            raise UserError(
                "distillation.teacher is flat, so it would teach the student to miss inner "
                "entities. Choose a nested one, or give distillation.encoder."
            )
        known = {tag.label for tag in self.tags} - {""}
        if lacking := sorted({*tagset.types} - known):
            raise UserError(
                f"distillation.teacher does not know the types {quote(lacking)}, so it would teach "
                f"the student to miss them. It knows {quote(sorted(known))}. Choose another."
            )
        if extra := sorted(known - {*tagset.types}):
            log.warning(
                f"The teacher's types {quote(extra)} are not in train, and are taught as O."
            )

    def evidence(self, passages: Sequence[Passage], tagset: TagSet, chains: int = 1) -> np.ndarray:
        """Return [chain * token, tag]: log probabilities, in the student's tags and chains."""
        data = self._featurizer.encode(sentences_in(passages))
        sentences = Dataset(data)
        contexts = Dataset(self._featurizer.encode(list(map(joined, passages))))
        sizes = np.array(list(map(len, passages)))
        firsts = sizes.cumsum() - sizes

        def compute(ids: Integers) -> Tensor:
            batch, _ = sentences.batch(ranges(firsts[ids], sizes[ids]))
            return self._probabilities(batch, contexts.batch(ids)[0])

        keys = [to_json(passage).encode() for passage in passages]
        with torch.no_grad():
            probabilities = cached(compute, contexts.whole.lengths, keys, self._cache, "Labelling")
        result = np.zeros((chains, len(probabilities), len(tagset)), np.float32)
        result[self.chains :, :, 0] = 1  # The teacher knows no entity that lies so deep.
        for depth, chain in enumerate(by_chain(probabilities, self.chains)[:chains]):
            result[depth] = translate_tags(
                chain.astype(np.float32), data.lengths, self.tags, tagset
            )
        return np.log(result.clip(_FLOOR)).reshape(-1, len(tagset))

    def _load_bundle(self, path: Path, unit: Unit, device: torch.device) -> str:
        """Load a nertagger model, and return the key of its cache."""
        spec, weights = load_bundle(path)
        if spec.tokenizer.unit != unit or spec.config.columns:
            raise UserError(
                f"distillation.teacher must read by {unit}, as the student does, and no column."
            )
        model = accelerate(load_model(spec, weights), device)
        backend = TorchBackend(spec, model, decoder_for(spec, weights), torch.get_num_threads())
        self.tags = spec.tagset.tags
        self.chains = spec.chains
        self._featurizer = spec.featurizer
        transformer = transformer_of(model)

        def probabilities(batch: Batch, passages: Batch) -> Tensor:
            if transformer:
                batch = replace(batch, states=transformer.states(passages).numpy(force=True))
            chains = by_chain(backend.emit_batch(batch), spec.chains)
            marginals = [
                backend.decoder.marginals(emissions, batch.lengths) for emissions in chains
            ]
            return torch.from_numpy(np.hstack(marginals)).half()

        self._probabilities = probabilities
        return identity(model)

    def _load_classifier(self, name: str, device: torch.device) -> str:
        """Load a Hugging Face token classifier, and return the key of its cache."""
        model, subwords = load_classifier(name, "distillation.teacher")
        names = [name for _, name in sorted(model.config.id2label.items())]
        parts = [split_tag(name, style_of(names)) or ("O", "") for name in names]
        self.tags = [Tag(ROLES.get(prefix, "O"), label) for prefix, label in parts]
        bf16 = has_bf16(device) and subwords.allows_bf16
        self._featurizer = Featurizer(subwords=subwords)
        # The cache finds a sentence by its words, so its name covers how they are cut up.
        key = identity(model, "autocast" if bf16 else "fp32", asdict(subwords))
        model.to(device)

        def probabilities(_: Batch, passages: Batch) -> Tensor:
            words = pieces_of(passages)
            # Casting the model would also round its buffers, such as rotary frequencies.
            with torch.autocast(device.type, torch.bfloat16, bf16):
                logits = over_pieces(
                    lambda ids, mask: model(ids, attention_mask=mask).logits,
                    words,
                    passages.lengths,
                    subwords,
                    device,
                )
            # Such a model is trained on each word's first piece.
            return logits[send(words.starts, logits)].float().softmax(1).half()

        self._probabilities = probabilities
        return key


def translate_tags(
    probabilities: np.ndarray, lengths: Integers, tags: Sequence[Tag], tagset: TagSet
) -> np.ndarray:
    """Return the probabilities [token, tag] of `tags` as those of the student's `tagset`.

    The tags are read by conlleval's rule, so the two schemes may differ.
    """
    previous = np.roll(probabilities, 1, 0)
    previous[lengths.cumsum() - lengths] = 0
    may_continue = np.array([[continues(a, b) for b in tags] for a in tags], np.float32)
    continuing = probabilities * (previous @ may_continue)

    result = np.empty((len(probabilities), len(tagset)), np.float32)
    result[:, 0] = probabilities[:, [tag.label not in tagset.types for tag in tags]].sum(1)
    for number, (role, label) in enumerate(tagset.tags[1:], 1):
        has_label = [tag.label == label for tag in tags]
        inside = probabilities[:, has_label].sum(1)
        continues_previous = continuing[:, has_label].sum(1)
        result[:, number] = continues_previous if role in "IE" else inside - continues_previous
        if tagset.scheme == "iobes":
            next_continues = (np.roll(continues_previous, -1) / (inside + _FLOOR)).clip(0, 1)
            result[:, number] *= next_continues if role in "BI" else 1 - next_continues
    return result
