"""What offsets count is checked against the text."""

import pytest

from nertagger import UserError
from tests.corpus.files import phrases, write_records
from tests.support import findings, read

TEXT = "Héléna Holm left\r\nOslo 🎈 for\r\nLyon and Cork today"
NAMES = ["Héléna Holm", "Oslo", "Lyon", "Cork"]
FOUND = [(name, "X") for name in NAMES]
COUNTS = {
    "code points": len,
    "utf-16": lambda text: len(text.encode("utf-16-le")) // 2,
    "CRLF as one": lambda text: len(text.replace("\r\n", "\n")),
    "bytes": lambda text: len(text.encode()),
    "tokens": lambda text: len(text.split()),
}


def file(count, inclusive=False, quoted=False):
    spans = []
    for name in NAMES:
        before = TEXT[: TEXT.index(name)]
        start, end = COUNTS[count](before), COUNTS[count](before + name) - inclusive
        spans.append(
            {"start": start, "end": end, "label": "X"} | ({"text": name} if quoted else {})
        )
    return write_records("a.jsonl", {"text": TEXT, "entities": spans})


@pytest.mark.parametrize("inclusive", [False, True])
@pytest.mark.parametrize("count", COUNTS)
def test_the_spans_own_text_decides(count, inclusive):
    corpus = read(file(count, inclusive, quoted=True))
    assert phrases(corpus) == FOUND
    assert ("with inclusive ends" in next(iter(corpus.formats.values()))) == inclusive


@pytest.mark.parametrize("count", ["code points", "utf-16", "CRLF as one"])
def test_without_it_the_words_decide_how_characters_count(count):
    assert phrases(read(file(count))) == FOUND


@pytest.mark.parametrize(
    ("count", "inclusive", "cause", "options"),
    [
        ("code points", True, "seem to be inclusive", {"ends": "inclusive"}),
        ("bytes", False, "seem to count bytes", {"offsets": "bytes"}),
        ("tokens", False, "count tokens and not", {"offsets": "tokens"}),
        ("tokens", True, "tokens --ends inclusive", {"offsets": "tokens", "ends": "inclusive"}),
    ],
)
def test_any_other_rule_is_named_and_left_to_the_user(count, inclusive, cause, options):
    with pytest.raises(UserError, match=f"line 1: the offsets do not fit.*{cause}"):
        read(file(count, inclusive))
    assert phrases(read("a.jsonl", **options)) == FOUND


def test_a_text_that_was_changed_is_refused_unless_the_user_insists():
    spans = [[0, 8, "X"], [14, 18, "X"], [23, 27, "X"], [32, 36, "X"]]
    path = write_records(
        "a", {"text": "Fw: Ada Holm visit Oslo, then Lyon, later Cork", "label": spans}
    )
    with pytest.raises(UserError, match=r"do not fit.*changed after"):
        read(path)
    assert len(phrases(read(path, offsets="code-points"))) == 4


def test_inclusive_ends_show_in_a_script_without_spaces_by_their_empty_spans():
    record = {"text": "肝和心在北京", "entities": [[0, 0, "X"], [4, 5, "Y"]]}
    with pytest.raises(UserError, match="seem to be inclusive"):
        read(write_records("a.jsonl", *[record] * 3))


def test_spans_that_end_before_a_particle_are_kept_and_modelled_by_character(cli):
    record = {"text": "민수는 부산에서 왔다", "entities": [[0, 2, "PER"], [4, 6, "LOC"]]}
    path = write_records("a.jsonl", *[record] * 11)
    assert phrases(read(path))[:2] == [("민수", "PER"), ("부산", "LOC")]
    assert "modelled by character" in cli("check", path).out


def test_an_end_past_the_text_is_mended_only_by_the_span_s_own_text():
    span = {"start": 3, "end": 8, "label": "X"}
    right = {"text": "Ada left", "entities": [{"start": 0, "end": 3, "label": "X", "text": "Ada"}]}
    corpus = read(
        write_records("a.jsonl", right, {"text": "to Oslo", "entities": [span | {"text": "Oslo"}]})
    )
    assert phrases(corpus)[1] == ("Oslo", "X") and findings(corpus) == {"end-past-text": 1}
    with pytest.raises(UserError, match="does not fit its text"):
        read(write_records("a.jsonl", {"text": "to Oslo", "entities": [span]}))


@pytest.mark.parametrize(("key", "end"), [("ner", 3), ("spans", 2)])
def test_token_spans_show_their_rule_where_the_usual_one_cannot_hold(key, end):
    spans = [[2, end, "X"]]
    assert phrases(
        read(write_records("a.jsonl", {"tokens": ["go", "to", "Oslo"], key: spans}))
    ) == [("Oslo", "X")]
