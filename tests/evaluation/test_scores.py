import json
import re

import pytest

from nertagger.evaluation.metrics import micro_f1, score
from nertagger.text.spans import Span
from tests.corpus.files import pipe, write_records
from tests.support import write


def test_scores_follow_the_arithmetic():
    gold = [[Span(0, 2, "-A-"), Span(2, 3, "-A-"), Span(5, 6, "O")], []]
    predicted = [[Span(0, 2, "-A-"), Span(5, 7, "O")], [Span(0, 1, "B b"), Span(1, 2, "B b")]]
    scores = score(gold, predicted)
    figures = [scores[key] for key in ("precision", "recall", "f1", "support")]
    assert figures == pytest.approx([1 / 4, 1 / 3, 2 / 7, 3])
    assert scores["types"]["-A-"] == pytest.approx(
        {"precision": 1, "recall": 0.5, "f1": 2 / 3, "support": 2}
    )
    assert scores["macro"]["f1"] == pytest.approx(2 / 9)


def test_a_file_with_no_entity_scores_zero(cli):
    scores = json.loads(cli("score", write("a", "rain O O\nfalls O O\n"), "--json").out)
    assert (scores["f1"], scores["support"], scores["types"]) == (0, 0, {})


def test_two_files_may_differ_in_scheme(cli):
    gold, predicted = write("a", "Ada B-PER\nByron I-PER\n"), write("b", "Ada B-PER\nByron E-PER\n")
    assert re.search(r"micro +100.00 +100.00 +100.00 +1", cli("score", gold, predicted).out)


@pytest.mark.parametrize(
    ("predicted", "message"),
    [
        ("Ada B-PER\n", "has 1 token"),
        ("Ada B-PER\nsings O\n\nso O\n", "has 2 sentences"),
        ("Rain O\nfalls O\n", "right file"),
    ],
)
def test_files_that_do_not_line_up_are_refused(cli, predicted, message):
    gold = write("a", "Ada B-PER\nsings O\n")
    assert message in cli("score", gold, write("b", predicted), status=2).err


def test_raw_text_is_scored_against_tokens_by_its_characters(cli):
    gold = write("a", "Mia B-PER\n's O\nin O\nLyon B-LOC\n, O\nBo ?\n")
    spans = [[0, 5, "PER"], [9, 13, "LOC"], [15, 17, "PER"]]
    records = {"text": "Mia's in Lyon, Bo", "entities": spans}, {"text": "", "entities": []}
    scores = json.loads(cli("score", gold, write_records("b", *records), "--json").out)
    assert (scores["precision"], scores["recall"]) == (1 / 2, 1 / 2)


@pytest.mark.parametrize(
    "predicted", ["Zoë\tB-PER\nsings\tO\n".encode(), "B-PER Zoë\nO sings\n".encode("latin-1")]
)
def test_predictions_may_be_saved_as_the_gold_is_or_as_predict_writes(cli, predicted):
    files = write("a", "B-PER Zoë\nO sings\n".encode("latin-1")), write("b", predicted)
    result = cli("score", *files, "--encoding", "latin-1", "--columns", "token=2,tag=1", "--json")
    assert (json.loads(result.out)["f1"], result.err) == (1, "")


@pytest.mark.parametrize("predicted", ["Mia\tB-PER\n", '{"text": "Mia", "label": [[0,3,"PER"]]}'])
def test_predictions_may_come_through_a_pipe(cli, predicted):
    with pipe(predicted) as path:
        result = cli("score", write("a", "Mia B-PER\n"), path, "--json")
    assert json.loads(result.out)["f1"] == 1


@pytest.mark.corpora
def test_conlleval_s_own_example(cli, corpora):
    folder = corpora / "conlleval-example"
    scores = json.loads(cli("score", folder / "output.txt", "--json").out)
    assert f"{100 * scores['f1']:.2f}" == "74.35"
    pattern = r"(\w+): precision: +([\d.]+)%; recall: +([\d.]+)%; FB1: +([\d.]+)"
    published = re.findall(pattern, (folder / "result.txt").read_text())
    assert published == [
        (label, *(f"{100 * figures[key]:.2f}" for key in ("precision", "recall", "f1")))
        for label, figures in scores["types"].items()
    ]


@pytest.mark.corpora
@pytest.mark.parametrize(("system", "f1"), [("uh_ritual", 41.86), ("spinningbytes.txt", 40.78)])
def test_wnut17_s_published_scores(cli, corpora, system, f1):
    files = (
        corpora / "wnut17/emerging.test.annotated",
        corpora / "wnut17-extras/submissions" / system,
    )
    assert round(100 * json.loads(cli("score", *files, "--json").out)["f1"], 2) == f1


def test_the_quick_f1_is_seqeval_s():
    gold = [[Span(0, 1, "A"), Span(2, 4, "B")], [Span(0, 2, "A")], []]
    for predicted in ([[Span(0, 1, "A"), Span(2, 3, "B")], [], []], [[], [], [Span(0, 2, "A")]]):
        assert micro_f1(gold, predicted) == score(gold, predicted)["f1"]
