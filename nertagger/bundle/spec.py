"""`ModelSpec`: everything about a model but its weights, and its form in model.json."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Literal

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
    int8_bits: Literal[7, 8] = 8
    """With 7, a processor that has only AVX2 is faster."""
    input_rms: list[float] | None = None
    """The typical size of each feature of a word, which int8 divides it by."""
    redaction_threshold: float | None = None
    """`redact` hides each token that is at least so likely to lie in an entity."""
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

    @cached_property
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

    @property
    def salt(self) -> int | None:
        """Of the hashes that stand for its words, if any do."""
        return self.tokenizer.salt

    def hashed(self, salt: int) -> "ModelSpec":
        """Return the same spec without any word in clear. A spec that has a salt keeps its own."""
        salt = salt if self.salt is None else self.salt
        tokenizer = self.tokenizer.hashed(salt)
        return replace(self, tokenizer=tokenizer, featurizer=self.featurizer.hashed(salt))

    def to_json(self) -> dict[str, Any]:
        featurizer = self.featurizer if self.salt is None else self.featurizer.hashed(self.salt)
        gazetteers = featurizer.gazetteers
        return {
            "format_version": FORMAT_VERSION,
            "model": self.config.model_dump(mode="json", exclude=OUTSIDE),
            "types": self.tagset.types,
            "chains": self.chains,
            "rules": self.rules and self.rules.to_json(),
            "salt": None if self.salt is None else f"{self.salt:016x}",
            "tokenizer": {
                key: value for key, value in asdict(self.tokenizer).items() if key != "salt"
            },
            "vocabularies": {
                name: _listed(known) for name, known in featurizer.vocabularies.items()
            },
            "alphabet": featurizer.alphabet and featurizer.alphabet.entries,
            "gazetteers": {name: _listed(known.names) for name, known in gazetteers.items()},
            "gazetteer_prefixes": {
                name: _listed(known.prefixes) for name, known in gazetteers.items()
            },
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
        salt = int(saved["salt"], 16) if saved.get("salt") else None
        tokenizer = tokenizer_keys(saved["tokenizer"]) | {"salt": salt}
        return cls(
            config=config,
            featurizer=_featurizer_from_json(saved, config.fold, salt),
            tokenizer=TypeAdapter(Tokenizer).validate_python(tokenizer),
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


def _listed(vocabulary: Vocabulary) -> list[str]:
    """Return its values in clear, or else their hashes as 16 hexadecimal digits each."""
    if vocabulary.salt is None:
        return vocabulary.entries
    return vocabulary.keys.astype(">u8").tobytes().hex(" ", 8).split()


def _vocabulary(listed: list[str], salt: int | None) -> Vocabulary:
    if salt is None:
        return Vocabulary(listed)
    keys = np.frombuffer(bytes.fromhex("".join(listed)), ">u8").astype(np.uint64)
    return Vocabulary(keys=keys, salt=salt)


def _featurizer_from_json(saved: dict[str, Any], folds: bool, salt: int | None) -> Featurizer:
    def gazetteer(name: str) -> Gazetteer:
        names = saved["gazetteers"][name]
        if salt is None:
            return Gazetteer.of(names)
        prefixes = saved["gazetteer_prefixes"][name]
        return Gazetteer(_vocabulary(names, salt), _vocabulary(prefixes, salt))

    return Featurizer(
        vocabularies={
            name: _vocabulary(listed, salt) for name, listed in saved["vocabularies"].items()
        },
        alphabet=None if saved["alphabet"] is None else Vocabulary(saved["alphabet"]),
        gazetteers={name: gazetteer(name) for name in saved["gazetteers"]},
        lexicons={
            name: _lexicon_from_json(lexicon, salt) for name, lexicon in saved["lexicons"].items()
        },
        subwords=saved["subwords"] and Subwords(**saved["subwords"]),
        folds=folds,
    )


def _lexicon_to_json(lexicon: Lexicon) -> dict[str, Any]:
    saved = {"size": lexicon.size, "entries": _listed(lexicon.words), "pieces": lexicon.pieces}
    if lexicon.normaliser is not None:
        saved["normaliser"] = asdict(lexicon.normaliser)
    if lexicon.shared_rows is not None:
        saved["rows"] = lexicon.shared_rows
    if lexicon.covers:
        saved["covers"] = True
    return saved


def _lexicon_from_json(saved: dict[str, Any], salt: int | None) -> Lexicon:
    normaliser = Normaliser(**saved["normaliser"]) if "normaliser" in saved else None
    rest = normaliser, saved.get("rows"), saved.get("covers", False)
    if salt is None:
        return Lexicon.of(saved["entries"], saved["size"], *rest)
    return Lexicon(_vocabulary(saved["entries"], salt), saved["size"], saved["pieces"], *rest)
