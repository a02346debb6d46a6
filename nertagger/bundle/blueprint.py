"""All of a model but its weights."""

from dataclasses import asdict, dataclass
from typing import Any

from pydantic import TypeAdapter

from nertagger.config.models import ModelConfig
from nertagger.corpus.tagset import TagSet
from nertagger.corpus.tokenizer import Tokenizer
from nertagger.features.featurizer import Featurizer
from nertagger.features.vocabulary import Vocabulary


@dataclass(frozen=True)
class Blueprint:
    config: ModelConfig
    tokenizer: Tokenizer
    tagset: TagSet
    featurizer: Featurizer

    def to_json(self) -> dict[str, Any]:
        vocabularies, alphabet = self.featurizer.vocabularies, self.featurizer.alphabet
        return {
            "model": self.config.model_dump(mode="json"),
            "types": self.tagset.types,
            "tokenizer": asdict(self.tokenizer),
            "alphabet": alphabet and alphabet.entries,
            "vocabularies": {name: known.entries for name, known in vocabularies.items()},
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Blueprint":
        config = ModelConfig.model_validate(saved["model"])
        vocabularies = {name: Vocabulary(known) for name, known in saved["vocabularies"].items()}
        alphabet = None if saved["alphabet"] is None else Vocabulary(saved["alphabet"])
        return cls(
            config,
            TypeAdapter(Tokenizer).validate_python(saved["tokenizer"]),
            TagSet(saved["types"], config.scheme),
            Featurizer(vocabularies, alphabet),
        )
