"""Whether one model is really better than another."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from nertagger.config.schema import ReadingOptions
from nertagger.errors import UserError
from nertagger.evaluation.cases import stretches
from nertagger.evaluation.metrics import left_out_of, score
from nertagger.evaluation.scoring import predictions, read_for, spans_of
from nertagger.evaluation.significance import paired_test, tally
from nertagger.tagging.engine import Engine


def compare(
    a: Path, b: Path, file: Path, options: ReadingOptions, load: Callable[[Path], Engine]
) -> dict[str, Any]:
    """Each model's scores, and B's F1 less A's with its 95% `interval` and its `p_value`."""
    first, second = load(a), load(b)
    if first.spec.nested or second.spec.nested:
        options = options.model_copy(update={"nested": True})
    examples = read_for(a, first, file, options)
    same_columns = first.spec.config.columns == second.spec.config.columns
    others = examples if same_columns else read_for(b, second, file, options)
    found = [
        list(map(spans_of, predictions(engine, inputs)[0]))
        for engine, inputs in ((first, examples), (second, others))
    ]
    sentences = [
        part.sides for row in zip(examples, *found, strict=True) for part in stretches(*row)
    ]
    if not sentences:
        raise UserError(f"{file}: holds no sentences.")
    gold, ours, theirs = zip(*sentences, strict=True)
    result = paired_test(list(map(tally, gold, ours)), list(map(tally, gold, theirs)))
    return {
        "a": {"model": str(a), **score(gold, ours)},
        "b": {"model": str(b), **score(gold, theirs)},
        **result._asdict(),
        "sentences": len(sentences),
        **left_out_of(examples),
    }
