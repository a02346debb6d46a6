"""Scoring a model by what `predict` gives, so that a score is what a user will get."""

import logging
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from nertagger.bundle.seen import Seen
from nertagger.config.schema import ReadingOptions
from nertagger.corpus.converting import column_lines
from nertagger.corpus.reading import Corpus, read_corpus
from nertagger.corpus.sentence import Example, Sentence, documents_of
from nertagger.errors import UserError
from nertagger.inference.chunks import Texts
from nertagger.inference.engine import Engine
from nertagger.inference.entity import Entity
from nertagger.inference.remembered import read_as_run_did
from nertagger.scoring.kinds import count_errors
from nertagger.scoring.metrics import Metrics, judged, left_out_of, micro_f1, score
from nertagger.text.spans import Span

log = logging.getLogger(__name__)

# This share of the sentences may be in train by chance, as headings and greetings are.
_BY_CHANCE = 0.25


def read_for(
    model: Path, engine: Engine, path: Path, flags: ReadingOptions, labelled: bool = True
) -> list[Example]:
    """The examples of a file or folder, with the columns that the model reads."""

    def read(options: ReadingOptions) -> Corpus:
        columns = engine.spec.config.columns
        return read_corpus([path], options, inputs=columns, labelled=labelled)

    if engine.spec.nested:
        flags = flags.model_copy(update={"nested": True})
    corpus = read_as_run_did(read, model, path, flags)
    corpus.findings.log()
    return corpus.examples


def warn_if_trained_on(
    examples: Sequence[Example], path: Path, seen: Seen | None, engine: Engine
) -> float | None:
    """Return the share of the sentences that the model learned from, if it flatters a score."""
    share = seen.trained_share(examples, engine.spec.tokenizer) if seen else 0
    if share <= _BY_CHANCE:
        return None
    log.warning(
        f"The model was trained on {share:.0%} of the sentences of {path}, so its scores there "
        "are too high. For honest ones on training data, run `crossval`."
    )
    return share


def texts_of(examples: Sequence[Example]) -> Texts:
    columns = [example.columns if isinstance(example, Sentence) else () for example in examples]
    return Texts([example.content for example in examples], columns, documents_of(examples))


def predictions(
    engine: Engine, examples: Sequence[Example], types: Collection[str] | None = None
) -> tuple[list[list[Entity]], int]:
    """The entities that can be judged in each example, and how many had ill-formed tags.

    `types` are the only ones that the examples were labelled for, if not all.
    """
    found, ill_formed = engine.tag(texts_of(examples))
    if types is not None:
        found = [[entity for entity in own if entity.label in types] for own in found]
    return list(map(judged, found, examples)), ill_formed


def spans_of(entities: Sequence[Entity]) -> list[Span]:
    return [Span(entity.start, entity.end, entity.label) for entity in entities]


def evaluate(
    engine: Engine, examples: Sequence[Example], types: Collection[str] | None = None
) -> Metrics:
    found, ill_formed = predictions(engine, examples, types)
    gold = [[s for s in e.spans if types is None or s.label in types] for e in examples]
    sides = gold, list(map(spans_of, found))
    faults = {"errors": count_errors(*sides), "ill_formed": ill_formed}
    scores = score(*sides) | faults | left_out_of(examples)
    if engine.spec.rules:
        plain = evaluate(replace(engine, spec=replace(engine.spec, rules=None)), examples)
        scores["without_rules"] = {name: plain[name] for name in ("precision", "recall", "f1")}
    return scores


def quick_f1(engine: Engine, examples: Sequence[Example]) -> float:
    """`evaluate`'s F1 alone, in a fraction of the time that seqeval takes to give it."""
    found, _ = predictions(engine, examples)
    return micro_f1([example.spans for example in examples], list(map(spans_of, found)))


def tagged_columns(
    model: Path, engine: Engine, path: Path, options: ReadingOptions, least: float
) -> Iterator[str]:
    """A column file's lines: the tokens of `path`, with entities of at `least` that confidence."""
    examples = read_for(model, engine, path, options, labelled=False)
    sentences = [example for example in examples if isinstance(example, Sentence)]
    if len(sentences) < len(examples):
        raise UserError(f"{path}: holds raw text, not tokens. Leave out --tokenized.")
    found, _ = engine.tag(texts_of(sentences))
    spans = (spans_of([e for e in entities if e.confidence >= least]) for entities in found)
    pairs = zip(sentences, spans, strict=True)
    return column_lines([replace(s, spans=tuple(spans), unknown=()) for s, spans in pairs])
