import json

import pytest

import nertagger
from nertagger.evaluation import redaction
from nertagger.tagging.redaction.finding import DEFAULT_THRESHOLD, Finder
from tests.notes import write_notes


def test_the_shares_are_those_of_a_count_by_hand(english):
    tagger = nertagger.load(english, rules={"always": {"N": ["Pell", "sea"]}})
    data = [
        ("Pell is at sea", [(0, 4, "N")]),
        ("Ivo Pell and Pell in Oslo", [(0, 8, "N"), (13, 17, "N"), (21, 25, "LOC")]),
    ]
    figures = tagger.evaluate_redaction(data, types=["N"])
    shares = [figures[key] for key in ("hidden", "clean_documents", "over_hidden")]
    assert shares == pytest.approx([2 / 3, 1 / 2, 1 / 5])


def test_the_command_scores_what_redact_does(notes, cli, tmp_path):
    data = write_notes(tmp_path / "test.jsonl", 20, 5)
    figures = json.loads(cli("evaluate", notes, data, "--redaction", "--json").out)
    examples = nertagger.read(data)
    for row in figures["thresholds"]:
        audit = []
        texts = [example.text for example in examples]
        nertagger.load(notes).redact(texts, threshold=row["threshold"], audit=audit)
        hidden = {(e["index"], n) for e in audit for n in range(e["start"], e["end"])}
        whole = [
            all((index, n) in hidden or texts[index][n].isspace() for n in range(start, end))
            for index, example in enumerate(examples)
            for start, end, _ in example.spans
        ]
        assert row["hidden"] == pytest.approx(sum(whole) / len(whole))
    assert "(default)" in cli("evaluate", notes, data, "--redaction").out


def test_the_chosen_threshold_keeps_to_the_bound_on_other_words(notes, tmp_path, monkeypatch):
    finder = Finder(nertagger.load(notes).engine)
    dev = list(nertagger.read(write_notes(tmp_path / "dev.jsonl", 60, 5)))
    monkeypatch.setattr(redaction, "_CANDIDATES", (0.5, 0.01, 1e-9))
    monkeypatch.setattr(redaction, "_MOST_MISSED", 0)
    assert redaction.choose_threshold(finder, dev).threshold > 1e-9
    monkeypatch.setattr(redaction, "_MOST_OVER_HIDDEN", 1)
    assert redaction.choose_threshold(finder, dev).threshold == 1e-9
    assert redaction.choose_threshold(finder, dev[:1]) is None


def test_a_model_s_own_threshold_is_saved_and_used(english, tmp_path, monkeypatch):
    monkeypatch.setattr(redaction, "_CANDIDATES", (0.123,))
    train, dev = (write_notes(tmp_path / f"{size}.jsonl", size, size) for size in (10, 60))
    nertagger.fit(train, dev=dev, epochs=1).save("export")
    assert nertagger.load("export").evaluate_redaction(dev)["threshold"] == 0.123
    # Its dev is too small to choose one.
    assert Finder(nertagger.load(english).engine).threshold == DEFAULT_THRESHOLD
