"""Entities as Label Studio takes them, from a file or from an ML backend."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple
from xml.etree import ElementTree

from nertagger.errors import UserError, quote
from nertagger.inference.entity import Entity


class Interface(NamedTuple):
    """A project's names. The defaults are those of Label Studio's template for named entities."""

    control: str = "label"
    target: str = "text"
    field: str = "text"
    labels: Mapping[str, str] | None = None
    """The project's label for each type that it has. None takes every type as it is."""


def interface_of(config: str | None, types: Sequence[str]) -> Interface:
    """From a project's labelling config: its first <Labels> that applies to a <Text>."""
    if not config:
        return Interface()
    if "<!DOCTYPE" in config:  # Its entities could swell without bound.
        raise UserError("label_config cannot have a DOCTYPE.")
    try:
        view = ElementTree.fromstring(config)
    except ElementTree.ParseError as error:
        raise UserError(f"label_config is not valid XML: {error}.") from None
    texts = {text.get("name"): text for text in view.iter("Text")}
    for control in view.iter("Labels"):
        if (text := texts.get(control.get("toName"))) is not None:
            labels = {
                name.strip(): label.get("alias") or label.get("value", "")
                for label in control.iter("Label")
                for key in ("value", "alias", "predicted_values")
                for name in label.get(key, "").split(",")
            }
            if labels and labels.keys().isdisjoint(types):
                raise UserError(
                    f"no <Label> is for one of the model's types, {quote(list(types), 400)}. Name "
                    "each one's type in its predicted_values."
                )
            names = control.get("name", ""), text.get("name", ""), text.get("value", "").lstrip("$")
            return Interface(*names, labels or None)
    raise UserError(
        "label_config has no <Labels> for a <Text>, so there is nowhere to put entities."
    )


def prediction(entities: Sequence[Entity], interface: Interface, version: str) -> dict[str, Any]:
    """The score is the least confidence, to sort tasks by doubt."""
    labels = interface.labels
    known = [entity for entity in entities if not labels or entity.label in labels]
    scores = [round(entity.confidence, 6) for entity in known]
    regions = annotation(known, interface)["result"]
    results = [region | {"score": score} for region, score in zip(regions, scores, strict=True)]
    return {"model_version": version, "score": min(scores, default=1.0), "result": results}


def annotation(entities: Sequence[Entity], interface: Interface) -> dict[str, Any]:
    """Offsets count code points."""
    labels = interface.labels or {entity.label: entity.label for entity in entities}
    regions = [
        {
            "id": f"e{number}",
            "from_name": interface.control,
            "to_name": interface.target,
            "type": "labels",
            "value": {"start": e.start, "end": e.end, "text": e.text, "labels": [labels[e.label]]},
        }
        for number, e in enumerate(entities)
    ]
    return {"result": regions}
