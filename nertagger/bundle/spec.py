"""`ModelSpec`: everything about a model but its weights, and its form in model.json."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter

from nertagger.bundle.versions import FORMAT_VERSION, implied_keys, tokenizer_keys
from nertagger.config.models import AnyModel, ModelConfig, NeuralConfig
from nertagger.features.attributes import Vocabulary
from nertagger.features.featurizer import Featurizer
from nertagger.features.gazetteer import Gazetteer
from nertagger.features.lexicon import Lexicon, Normaliser
from nertagger.features.subwords import Subwords
from nertagger.text.rules import Rules
from nertagger.text.tags import TagSet, allowed_transitions
from nertagger.text.tokenizer import Tokenizer

# Keys that name outside files. What was read from those is in the featurizer and the weights.
OUTSIDE = {"gazetteers", "vectors", "transformer"}


@dataclass(frozen=True)
class Tuning:
    """What was chosen on dev once the weights were final. It is saved with them."""

    document_weight: float = 0.0
    """How much a word's other mentions in its document add to its emissions."""
    int8_loss: float | None = None
    """The F1, from 0 to 1, that int8 lost. None if that was not measured."""
    temperature: float = 1.0
    """In an ONNX export, what its graph has divided every score by. A bundle has it as a weight."""


@dataclass(frozen=True)
class ModelSpec:
    config: ModelConfig
    tokenizer: Tokenizer
    tagset: TagSet
    featurizer: Featurizer
    tuning: Tuning = Tuning()
    chains: int = 1
    """One for each depth of entities, the outermost first."""
    rules: Rules | None = None

    @property
    def types(self) -> tuple[str, ...]:
        """The model's entity types, and then those that only its rules give."""
        return tuple(dict.fromkeys([*self.tagset.types, *(self.rules.types if self.rules else ())]))

    @property
    def nested(self) -> bool:
        return self.chains > 1

    @property
    def outputs(self) -> int:
        """The number of emissions for a token: one chain's tags after another's."""
        return self.chains * len(self.tagset)

    def embedded(self) -> dict[str, int]:
        """Return the embedding size of each attribute that a neural model embeds."""
        assert isinstance(self.config, NeuralConfig)
        extras = dict.fromkeys(self.featurizer.extras, self.config.extra_dim)
        return self.config.embedded(self.tokenizer.unit) | extras

    def windowed(self) -> list[str]:
        """Return the attributes whose values are features in the model's window."""
        if isinstance(self.config, NeuralConfig):
            return [*self.config.windowed(self.tokenizer.unit), *self.featurizer.extras]
        return list(self.featurizer.vocabularies)

    def allowed_transitions(self) -> NDArray[np.bool_] | None:
        """Return the CRF's constraints [tag + 2, tag + 2], or None if it has none."""
        if self.config.constraints and self.config.chained:
            return allowed_transitions(self.tagset.names, self.tagset.scheme)
        return None

    def to_json(self) -> dict[str, Any]:
        featurizer = self.featurizer
        return {
            "format_version": FORMAT_VERSION,
            "model": self.config.model_dump(mode="json", exclude=OUTSIDE),
            "types": self.tagset.types,
            "chains": self.chains,
            "rules": self.rules and self.rules.to_json(),
            "tokenizer": asdict(self.tokenizer),
            "vocabularies": {
                name: vocab.entries for name, vocab in featurizer.vocabularies.items()
            },
            "alphabet": featurizer.alphabet and featurizer.alphabet.entries,
            "gazetteers": {name: names.entries for name, names in featurizer.gazetteers.items()},
            "lexicons": {
                name: _lexicon_to_json(lexicon) for name, lexicon in featurizer.lexicons.items()
            },
            "subwords": featurizer.subwords and asdict(featurizer.subwords),
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any], tuning: Tuning | None = None) -> "ModelSpec":
        """Return the spec in a model.json of any format version."""
        config = _config_from_json(saved)
        rules = saved.get("rules")
        return cls(
            config=config,
            featurizer=_featurizer_from_json(saved, config.fold),
            tokenizer=TypeAdapter(Tokenizer).validate_python(tokenizer_keys(saved["tokenizer"])),
            tagset=TagSet(saved["types"], config.scheme),
            tuning=tuning or Tuning(),
            chains=saved.get("chains", 1),
            rules=rules and Rules(**rules),
        )


def _config_from_json(saved: dict[str, Any]) -> ModelConfig:
    implied = implied_keys(saved["format_version"])
    keys = {
        key.removeprefix("model."): value
        for key, value in implied.items()
        if key.startswith("model.")
    }
    keys |= saved["model"]
    if saved["format_version"] == 1 and keys.get("fine_tune"):
        keys["transformer_bf16"] = False  # Version 1 ignored this key when fine-tuning.
    return TypeAdapter(AnyModel).validate_python(keys)


def _featurizer_from_json(saved: dict[str, Any], folds: bool) -> Featurizer:
    return Featurizer(
        vocabularies={name: Vocabulary(entries) for name, entries in saved["vocabularies"].items()},
        alphabet=None if saved["alphabet"] is None else Vocabulary(saved["alphabet"]),
        gazetteers={name: Gazetteer(entries) for name, entries in saved["gazetteers"].items()},
        lexicons={name: _lexicon_from_json(lexicon) for name, lexicon in saved["lexicons"].items()},
        subwords=saved["subwords"] and Subwords(**saved["subwords"]),
        folds=folds,
    )


def _lexicon_to_json(lexicon: Lexicon) -> dict[str, Any]:
    saved: dict[str, Any] = {"size": lexicon.size, "entries": lexicon.entries}
    if lexicon.normaliser is not None:
        saved["normaliser"] = asdict(lexicon.normaliser)
    if lexicon.shared_rows is not None:
        saved["rows"] = lexicon.shared_rows
    if lexicon.covers:
        saved["covers"] = True
    return saved


def _lexicon_from_json(saved: dict[str, Any]) -> Lexicon:
    normaliser = Normaliser(**saved["normaliser"]) if "normaliser" in saved else None
    return Lexicon(
        entries=saved["entries"],
        size=saved["size"],
        normaliser=normaliser,
        shared_rows=saved.get("rows"),
        covers=saved.get("covers", False),
    )
