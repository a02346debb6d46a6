"""A recogniser for Microsoft's Presidio."""

from collections.abc import Mapping
from typing import Any

from nertagger.api import Tagger
from nertagger.errors import needs_extra

with needs_extra("presidio"):
    from presidio_analyzer import EntityRecognizer, RecognizerResult

_PRESIDIO_TYPES = {"PER": "PERSON", "LOC": "LOCATION", "ORG": "ORGANIZATION"}


class NertaggerRecognizer(EntityRecognizer):  # type: ignore[misc]
    """Each result's score is the entity's confidence.

    `types` gives Presidio's name for each of the model's types that has another there.
    """

    def __init__(
        self, tagger: Tagger, language: str = "en", types: Mapping[str, str] = _PRESIDIO_TYPES
    ) -> None:
        self._tagger, self._types = (
            tagger,
            {label: types.get(label, label) for label in tagger.labels},
        )
        super().__init__([*dict.fromkeys(self._types.values())], supported_language=language)

    def load(self) -> None:
        """The tagger comes loaded."""

    def analyze(self, text: str, entities: list[str], nlp_artifacts: Any = None) -> list[Any]:
        return [
            RecognizerResult(self._types[found.label], found.start, found.end, found.confidence)
            for found in self._tagger.predict([text])[0]
            if not entities or self._types[found.label] in entities
        ]
