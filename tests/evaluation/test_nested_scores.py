import json

import pytest
from hypothesis import given, strategies

from nertagger.evaluation.metrics import count_errors, matches, micro_f1, score
from nertagger.text.spans import Span
from tests.corpus.generated import overlapping_spans
from tests.support import write

GOLD = "Bank B-ORG O\nof I-ORG O\nOslo I-ORG B-LOC\nshut O O\n\n"
FLAT = "Bank B-ORG\nof I-ORG\nOslo I-ORG\nshut O\n\n"


@given(strategies.lists(strategies.tuples(overlapping_spans(3), overlapping_spans(3)), min_size=1))
def test_scores_count_every_span_however_they_overlap(pairs):
    gold, predicted = zip(*pairs, strict=True)
    right = sum(len({*ours} & {*theirs}) for ours, theirs in pairs)
    wanted, found = sum(map(len, gold)), sum(map(len, predicted))
    scores = score(gold, predicted)
    assert scores["support"] == wanted
    assert scores["recall"] == pytest.approx(right / max(wanted, 1))
    assert scores["precision"] == pytest.approx(right / max(found, 1))
    assert scores["f1"] == pytest.approx(micro_f1(gold, predicted))
    errors = count_errors(gold, predicted)
    assert sum(errors.values()) - errors["spurious"] == wanted - right
    for ours, theirs in pairs:
        assert sorted(span for m in matches(ours, theirs) for span in m.predicted) == sorted(theirs)


def test_an_error_inside_a_right_entity_has_a_kind_of_its_own():
    outer = Span(0, 9, "ORG")
    gold = [outer, Span(0, 1, "LOC"), Span(2, 3, "LOC"), Span(4, 6, "PER")]
    predicted = [outer, Span(2, 3, "PER"), Span(4, 5, "PER"), Span(8, 9, "LOC")]
    kinds = ["correct", "missed", "wrong_type", "wrong_boundary", "spurious"]
    assert [match.kind for match in matches(gold, predicted)] == kinds


def test_flat_scores_say_what_they_leave_out_and_nested_ones_count_it(cli):
    files = write("gold", GOLD), write("predicted", FLAT)
    flat = json.loads(cli("score", *files, "--json").out)
    assert (flat["f1"], flat["left_out"]) == (1, 1) and "inner" not in flat
    assert "leave out 1 gold span" in cli("score", *files).out
    nested = json.loads(cli("score", *files, "--json", "--nested").out)
    assert (nested["precision"], nested["recall"]) == (1, 0.5) and "left_out" not in nested
    assert (nested["outer"]["recall"], nested["inner"]) == (1, {"recall": 0, "support": 1})
    assert "100.00 of 1 outer entities, and 0.00 of 1 inner" in cli("score", *files, "--nested").out
    assert "Give two files" in cli("score", "gold", "--nested", status=2).err
