import pytest

import nertagger
from nertagger.api import load
from nertagger.corpus.example import Example, Location
from nertagger.evaluation.cases import examine, sentences_with_spans, suspects
from nertagger.evaluation.run_record import DataFingerprints
from nertagger.evaluation.scoring import evaluate
from nertagger.text.spans import Span
from nertagger.web import figures
from nertagger.web.figures import listing
from tests.support import SAMPLE, python, read

PLACE = Location("file", 1)
TOKENS = ("Ada", "left", "Oslo", ".")
ADA, OSLO = Span(0, 1, "PER"), Span(2, 3, "LOC")


@pytest.fixture(scope="module")
def engine(english):
    return nertagger.load(english, "cpu").engine


def test_the_report_needs_no_torch():
    code = "import sys, nertagger.web.report, nertagger.evaluation.scoring; print(*sys.modules)"
    loaded = python("-c", code).stdout.split()
    assert "jinja2" in loaded and "torch" not in loaded


def test_planted_mistakes_are_ranked_first(engine, english):
    examples = read(SAMPLE / "en" / "train.conll").examples[:200]
    planted = [number for number, example in enumerate(examples) if example.spans][:30:3]
    for number in planted:
        examples[number] = examples[number].replace(spans=examples[number].spans[1:])
    first = {
        number for number, _ in suspects(examine(engine, examples), ["PER", "LOC", "ORG"])[:10]
    }
    assert len(first & {*planted}) >= 8


def test_a_missed_entity_is_doubted_as_far_as_the_model_s_readings_leave_it_out(engine, english):
    readings = load(english).n_best([TOKENS], 100)[0]
    outside = sum(p for entities, p in readings if not any(e.start <= 1 < e.end for e in entities))
    (case,) = examine(engine, [Example.unchecked(TOKENS, (ADA, Span(1, 2, "LOC"), OSLO), PLACE)])
    assert case.confidence(case.matches[1]) == pytest.approx(outside, abs=1e-3)
    assert suspects([case], ["PER", "LOC"]) == [(0, 1)]
    assert suspects([case], ["PER"]) == []


def test_raw_text_is_cut_at_sentence_breaks_but_never_inside_a_span():
    passage = Example.unchecked(" One. Two. Three. Four.", (Span(1, 9, "A"),), PLACE)
    assert list(sentences_with_spans(passage, [Span(18, 22, "B")])) == [
        (1, 11, [[(1, 9, "A")], []]),
        (11, 18, [[], []]),
        (18, 23, [[], [(18, 22, "B")]]),
    ]


def test_the_listing_counts_characters_of_the_sentence_that_is_shown(engine, english):
    examples = [
        Example.unchecked("It rained. Ada left Oslo.", (Span(20, 24, "LOC"),), PLACE),
        Example.unchecked(" ", (), PLACE),
        Example.unchecked(TOKENS, (OSLO,), PLACE, unknown=(0,)),
    ]
    *_, raw, partial = listing(examine(engine, examples), engine.spec.tagset.types)["sentences"]
    assert raw[:3] == ["Ada left Oslo.", 0, "line 1, offset 11"]
    assert [(kind, found[0][:2]) for kind, _, found, _ in raw[3]] == [
        ("spurious", (0, 3)),
        ("correct", (9, 13)),
    ]
    assert [match[0] for match in partial[3]] == ["correct"] and partial[4] == [(0, 3)]


def test_words_that_the_model_reads_by_character_are_judged_as_words(chinese):
    sentence = Example.unchecked(("我们", "在", "北京", "工作", "。"), (Span(3, 4, "LOC"),), PLACE)
    (case,) = examine(nertagger.load(chinese, "cpu").engine, [sentence])
    assert case.matches[-1].kind == "missed" and 0.5 < case.confidence(case.matches[-1]) < 1


def test_seen_entities_are_known_however_the_text_was_split(engine, english):
    cases = examine(engine, [Example.unchecked(TOKENS, (ADA, Span(2, 3, "ORG")), PLACE)])
    train = [Example.unchecked("Ask A da.", (Span(4, 8, "PER"),), PLACE)]
    scores = figures.type_scores(cases, DataFingerprints().plus(engine.spec.tokenizer, train))
    assert (scores["seen"], scores["unseen"]) == ([1, 1], [0, 1])


def test_the_tables_agree_with_evaluate_and_predict(engine, english):
    examples = read(SAMPLE / "en" / "test.conll").examples
    cases, scores = examine(engine, examples), evaluate(engine, examples).to_dict()
    counts = figures.confusion(cases)["counts"]
    for label, row in scores["types"].items():
        assert sum(n for cell, n in counts.items() if cell.gold == label) == row["support"]
        column = sum(n for cell, n in counts.items() if cell.predicted == label)
        assert counts["correct", label, label] / column == pytest.approx(row["precision"])
    points = figures.thresholds(cases)
    assert points[0][1:4] == pytest.approx([scores[n] for n in ("precision", "recall", "f1")])
    kept = load(english).predict([example.tokens for example in examples], min_confidence=0.9)
    assert points[90].kept == sum(map(len, kept))
