"""The spaCy component: `nlp.add_pipe("nertagger", config={"model": PATH})`.

spaCy imports this module whenever it makes a pipeline, so all else is imported on first use.
"""

from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from nertagger.errors import needs_extra

with needs_extra("spacy"):
    import srsly
    from spacy.language import Language
    from spacy.scorer import get_ner_prf
    from spacy.tokens import Doc, SpanGroup
    from spacy.training import Example
    from spacy.util import filter_spans, minibatch

if TYPE_CHECKING:
    from nertagger.api import Tagger
    from nertagger.tagging.loading import ModelFiles


@Language.factory(
    "nertagger",
    default_config={
        "device": "auto",
        "rules": None,
        "min_confidence": 0.0,
        "spans_key": "nertagger",
    },
    assigns=["doc.ents", "doc.spans"],
)
def make_component(
    nlp: Language,
    name: str,
    model: str,
    device: str,
    rules: str | None,
    min_confidence: float,
    spans_key: str,
) -> "Component":
    return Component(model, device, rules, min_confidence, spans_key)


class Component:
    """The model is opened on first use, since a saved pipeline brings a copy of its own."""

    def __init__(
        self, model: str, device: str, rules: str | None, min_confidence: float, key: str
    ) -> None:
        self._device = device
        self._model, self._rules, self._least, self._key = model, rules, min_confidence, key

    @cached_property
    def _saved(self) -> "ModelFiles":
        return _read(Path(self._model), self._rules)

    @cached_property
    def _tagger(self) -> "Tagger":
        from nertagger.api import Settings, Tagger

        return Tagger(self._saved, Settings(self._device))

    def __call__(self, doc: Doc) -> Doc:
        return next(self.pipe([doc]))

    def pipe(self, docs: Iterable[Doc], batch_size: int = 256) -> Iterator[Doc]:
        """An entity is widened to spaCy's tokens. Those that a doc already has are kept."""
        for batch in minibatch(docs, batch_size):
            found = self._tagger.predict([doc.text for doc in batch], min_confidence=self._least)
            for doc, entities in zip(batch, found, strict=True):
                spans = [
                    doc.char_span(e.start, e.end, e.label, alignment_mode="expand")
                    for e in entities
                ]
                attrs = {"scores": [entity.confidence for entity in entities]}
                doc.spans[self._key] = SpanGroup(doc, name=self._key, attrs=attrs, spans=spans)
                free = [span for span in spans if not any(token.ent_type for token in span)]
                doc.ents = [*doc.ents, *filter_spans(free)]
                yield doc

    def score(self, examples: Iterable[Example], **_: Any) -> dict[str, Any]:
        """For `nlp.evaluate`."""
        return get_ner_prf(examples)

    def to_disk(self, path: str | Path, exclude: Iterable[str] = ()) -> None:
        saved = self._saved
        for stale in ("model.onnx", "model.safetensors"):  # It may be of the other kind.
            Path(path, stale).unlink(missing_ok=True)
        saved.write(Path(path))

    def from_disk(self, path: str | Path, exclude: Iterable[str] = ()) -> "Component":
        self._saved = _read(Path(path), None)
        self.__dict__.pop("_tagger", None)
        return self

    def to_bytes(self, exclude: Iterable[str] = ()) -> bytes:
        with TemporaryDirectory() as folder:
            self.to_disk(folder)
            return srsly.msgpack_dumps({f.name: f.read_bytes() for f in Path(folder).iterdir()})

    def from_bytes(self, data: bytes, exclude: Iterable[str] = ()) -> "Component":
        with TemporaryDirectory() as folder:
            for name, content in srsly.msgpack_loads(data).items():
                Path(folder, Path(name).name).write_bytes(content)
            return self.from_disk(folder)

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("_saved", "_device", "_least", "_key")}


def _read(model: Path, rules: str | None) -> "ModelFiles":
    from nertagger.tagging.loading import ModelFiles

    return ModelFiles.read(model, rules)
