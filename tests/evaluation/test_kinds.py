import pytest
from hypothesis import given
from hypothesis import strategies as st

from nertagger.evaluation.metrics import count_errors
from nertagger.text.spans import Span


def spans(picture):
    """A capital opens an entity of that type, and each `-` after it adds a token."""
    found = []
    for index, mark in enumerate(picture):
        if mark.isupper():
            rest = picture[index + 1 :]
            found.append(Span(index, index + 1 + len(rest) - len(rest.lstrip("-")), mark))
    return found


@pytest.mark.parametrize(
    ("gold", "predicted", "expected"),
    [
        ("A-B.", "A-B.", {}),
        ("A-..", "..A-", {"missed": 1, "spurious": 1}),
        ("A-B.", "B-B.", {"wrong_type": 1}),
        ("A-..", ".B-.", {"wrong_boundary": 1}),
        ("A---", "A.A-", {"wrong_boundary": 1}),
        ("A.A-", "A---", {"wrong_boundary": 2}),
    ],
)
def test_an_error_s_kind_follows_from_the_overlap(gold, predicted, expected):
    counts = count_errors([spans(gold)], [spans(predicted)])
    assert {kind: number for kind, number in counts.items() if number} == expected


@given(st.text("AB-.", max_size=12).map(spans), st.text("AB-.", max_size=12).map(spans))
def test_every_gold_entity_that_is_not_found_counts_once(gold, predicted):
    counts = count_errors([gold], [predicted])
    apart = [p for p in predicted if all(p.end <= g.start or g.end <= p.start for g in gold)]
    assert counts.pop("spurious") == len(apart)
    assert sum(counts.values()) == len({*gold} - {*predicted})
