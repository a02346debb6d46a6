"""Fine-tuning on data labelled for only some types. The base model labels the other types."""

import logging
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path

from nertagger.config.schema import Config
from nertagger.corpus.example import Example, types_of
from nertagger.errors import UserError, count, quote
from nertagger.evaluation.cases import spans_of, texts_of
from nertagger.evaluation.metrics import scorable
from nertagger.evaluation.scoring import evaluate
from nertagger.tagging.engine import Engine
from nertagger.tagging.found import Found, by_text, nest
from nertagger.tagging.loading import ModelFiles
from nertagger.text.spans import Span, layers, outer_first
from nertagger.training.splits import DataSplits

log = logging.getLogger(__name__)


# At the usual rate, the old types lose points to so small a sample of themselves.
_FINETUNING_RATE = 5e-4
# In points of F1. Two equally good models also differ from each other.
_MAX_F1_LOSS = 2
_MAX_DISAGREEMENT = 15
MORE_VARIED = "To keep them, add sentences like the old data's, labelled as the new ones are."


def with_finetuning_rate(config: Config) -> Config:
    """Return the config with a lower learning rate, if it has `labelled_types` and sets none."""
    if not config.data.labelled_types or "learning_rate" in config.training.model_fields_set:
        return config
    training = config.training.model_copy(update={"learning_rate": _FINETUNING_RATE})
    return config.model_copy(update={"training": training})


def add_pseudo_labels(
    splits: DataSplits, types: Sequence[str], base: Path, nested: bool
) -> DataSplits:
    """Return the splits with the base model's entities of the types that are not in `types`.

    Dev or test is taken to be labelled as train is, unless it has an entity of another type.
    """
    train_types = types_of(splits.train)
    if others := sorted(train_types - {*types}):
        raise UserError(
            f"data.labelled_types is {quote(list(types))}, but train also has {quote(others)}. "
            "List every type that it was labelled for."
        )
    engine = _load_without_rules(base)
    if unknown := sorted({*types} - train_types - {*engine.spec.types}):
        raise UserError(f"data.labelled_types: neither train nor {base} has {quote(unknown)}.")
    train = _with_pseudo_labels(splits.train, types, engine, nested)
    added = sum(
        len(new.spans) - len(old.spans) for new, old in zip(train, splits.train, strict=True)
    )
    log.info(f"{base} adds {count(added, 'entity', 'entities')} of its other types to train.")
    scored = {"dev": splits.dev, "test": splits.test}
    scored_types = {name: types for name, split in scored.items() if types_of(split) <= {*types}}
    dev = splits.dev
    if "dev" in scored_types:
        # The best epoch is then the one that also keeps most of the old model.
        dev = _with_pseudo_labels(dev, types, engine, nested)
    return replace(splits, train=train, dev=dev, scored_types=scored_types)


def say_what_was_kept(engine: Engine, splits: DataSplits, types: Sequence[str], base: Path) -> None:
    """Log how well the new model still finds the base model's other types."""
    base_engine = _load_without_rules(base)
    other_types = set(base_engine.spec.types) - set(types)
    if not other_types:
        return
    before = 100 * evaluate(base_engine, splits.dev, other_types).f1
    after = 100 * evaluate(engine, splits.dev, other_types).f1
    if "dev" in splits.scored_types:  # Its labels of the other types are the base model's.
        message = f"On dev, the other types agree with {base} at an F1 of {after:.2f}."
        limit = _MAX_DISAGREEMENT
    else:
        message = f"The other types' dev F1 is {after:.2f}, and was {before:.2f}."
        limit = _MAX_F1_LOSS
    if before - after > limit:
        log.warning(f"{message} {MORE_VARIED}")
    else:
        log.info(message)


def _load_without_rules(base: Path) -> Engine:
    engine = ModelFiles.read(base).engine("cpu", 1, "float32")
    return replace(engine, spec=replace(engine.spec, rules=None))


def _with_pseudo_labels(
    examples: list[Example], types: Collection[str], engine: Engine, nested: bool
) -> list[Example]:
    """Return the examples with the engine's entities of other types added to their spans."""
    gold_layers = [layers(example.spans, 1) for example in examples]
    labels = [*engine.spec.types, *sorted(types_of(examples))]

    def as_found(by_example: Iterable[Iterable[Span]]) -> Found:
        rows = ((n, *span, 1.0, None) for n, spans in enumerate(by_example) for span in spans)
        return Found.of(rows, labels)

    gold = list(map(as_found, zip_longest(*gold_layers, fillvalue=[])))
    texts = texts_of(examples)
    if gold and not nested:  # The labelled entities then constrain the model, as rules would.
        texts = texts._replace(rule_entities=gold[0])
    others = (
        spans_of(scorable([entity for entity in entities if entity.label not in types], example))
        for example, entities in zip(examples, engine.tag(texts), strict=True)
    )
    merged = by_text([nest(*gold, as_found(others))], texts.contents)
    return [
        example.replace(spans=tuple(sorted({*example.spans, *spans_of(entities)}, key=outer_first)))
        for example, entities in zip(examples, merged, strict=True)
    ]
