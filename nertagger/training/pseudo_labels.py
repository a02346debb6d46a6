"""Data that is labelled for some types alone. The model that is carried on supplies the others."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from nertagger.config.schema import Config
from nertagger.corpus.example import Example, types_of
from nertagger.errors import UserError, count, quote
from nertagger.evaluation.cases import spans_of, texts_of
from nertagger.evaluation.metrics import scorable
from nertagger.evaluation.scoring import evaluate
from nertagger.tagging.engine import Engine
from nertagger.tagging.loading import load_engine
from nertagger.tagging.nested import nest
from nertagger.text.entity import Entity
from nertagger.text.spans import layers, outer_first
from nertagger.training.splits import DataSplits

log = logging.getLogger(__name__)

E = TypeVar("E", bound=Example)

# At the usual rate, the old types lose points to so small a sample of themselves.
_LEARNING_RATE = 5e-4
# In points of F1. Two equally good models also differ from each other.
_LOSS, _DISAGREEMENT = 2, 15
MORE_VARIED = "To keep them, add sentences like the old data's, labelled as the new ones are."


def with_finetuning_rate(config: Config) -> Config:
    if not config.data.labelled_types or "learning_rate" in config.training.model_fields_set:
        return config
    training = config.training.model_copy(update={"learning_rate": _LEARNING_RATE})
    return config.model_copy(update={"training": training})


def add_pseudo_labels(
    splits: DataSplits, types: Sequence[str], base: Path, nested: bool
) -> DataSplits:
    """Dev or test is taken to be labelled as train is, unless it has an entity of another type."""
    own = types_of(splits.train)
    if others := sorted(own - {*types}):
        raise UserError(
            f"data.labelled_types is {quote(list(types))}, but train also has {quote(others)}. "
            "List every type that it was labelled for."
        )
    engine = _without_rules(base)
    if unknown := sorted({*types} - own - {*engine.spec.types}):
        raise UserError(f"data.labelled_types: neither train nor {base} has {quote(unknown)}.")
    train = _supplied(splits.train, types, engine, nested)
    added = sum(
        len(new.spans) - len(old.spans) for new, old in zip(train, splits.train, strict=True)
    )
    log.info(f"{base} adds {count(added, 'entity', 'entities')} of its other types to train.")
    scored = {"dev": splits.dev, "test": splits.test}
    partial = {name: types for name, split in scored.items() if types_of(split) <= {*types}}
    # The best epoch is then the one that also keeps most of the old model.
    dev = _supplied(splits.dev, types, engine, nested) if "dev" in partial else splits.dev
    return replace(splits, train=train, dev=dev, scored_types=partial)


def say_what_was_kept(engine: Engine, splits: DataSplits, types: Sequence[str], base: Path) -> None:
    """Where dev lacks the other types, the old model's entities stand for their labels."""
    old = _without_rules(base)
    if not (others := {*old.spec.types} - {*types}):
        return
    before, after = (100 * evaluate(own, splits.dev, others).f1 for own in (old, engine))
    message, limit = f"The other types' dev F1 is {after:.2f}, and was {before:.2f}.", _LOSS
    if "dev" in splits.scored_types:
        message = f"On dev, the other types agree with {base} at an F1 of {after:.2f}."
        limit = _DISAGREEMENT
    if before - after > limit:
        log.warning(f"{message} {MORE_VARIED}")
    else:
        log.info(message)


def _without_rules(base: Path) -> Engine:
    engine = load_engine(base, "cpu", 1, "float32")
    return replace(engine, spec=replace(engine.spec, rules=None))


def _supplied(examples: list[E], types: Collection[str], engine: Engine, nested: bool) -> list[E]:
    """Unless entities may nest, the labelled ones constrain the model, as rules would."""
    labelled = [
        [[Entity(*span, "", 1.0) for span in layer] for layer in layers(example.spans, 1)]
        for example in examples
    ]
    ruled = None if nested else {number: own[0] for number, own in enumerate(labelled)}
    found, _ = engine.tag(texts_of(examples)._replace(rule_entities=ruled))
    whole = []
    for number, example in enumerate(examples):
        others = scorable(
            [entity for entity in found[number] if entity.label not in types], example
        )
        outermost, *deeper = labelled[number]
        spans = {*example.spans, *spans_of(nest(outermost, *deeper, others))}
        whole.append(example.replace(spans=tuple(sorted(spans, key=outer_first))))
    return whole
