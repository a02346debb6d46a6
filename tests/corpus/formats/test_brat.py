import pytest

from nertagger import UserError
from tests.corpus.files import phrases
from tests.support import findings, read, write

TEXT, SPANS = "Mia left.\nLyon wept.\n", "T1\tPER 0 3\tMia\nT2\tLOC 10 14\tLyon\n"
ENTITIES = [("Mia", "PER"), ("Lyon", "LOC")]


def pair(spans, text=TEXT, names=("a.txt", "a.ann")):
    write(f"set/{names[0]}", text)
    return write(f"set/{names[1]}", spans)


@pytest.mark.parametrize("names", [("a.txt", "a.ann"), ("A.TXT", "A.ANN")])
def test_either_file_or_their_folder_may_be_named(names):
    pair(SPANS, names=names)
    for path in ("set", *(f"set/{name}" for name in names)):
        assert phrases(read(path)) == ENTITIES


def test_a_text_saved_again_on_windows_keeps_its_spans():
    assert phrases(read(pair(SPANS, "\ufeff" + TEXT.replace("\n", "\r\n")))) == ENTITIES


@pytest.mark.parametrize("separator", ["\t", "  "])
def test_any_white_space_parts_the_type_and_the_offsets(separator):
    assert phrases(read(pair(SPANS.replace(" ", separator)))) == ENTITIES


def test_a_type_between_tabs_may_hold_a_space():
    assert phrases(read(pair("T1\tFirst name\t0\t3\tMia\n"))) == [("Mia", "First name")]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("name", ["Mia\nHolm", "Mia\n\nRue Nord\nA1 West"])
def test_the_text_of_a_span_may_run_on_in_the_next_lines(name, newline):
    name = name.replace("\n", newline)
    end = len(name)
    spans = f"T1\tPER 0 {end}\t{name}{newline}T2\tLOC {end + 4} {end + 8}\tLyon{newline}"
    corpus = read(pair(spans, f"{name} in Lyon"))
    assert (phrases(corpus), findings(corpus)) == ([(name, "PER"), ("Lyon", "LOC")], {})


def test_events_and_their_triggers_are_no_entities():
    more = "T3\tGo 4 8\tleft\nE1\tGo:T3 Who:T1\nR1\tFrom Arg1:T1 Arg2:T2\n#1\tNote T1\tsure\n"
    corpus = read(pair(SPANS + more))
    assert (phrases(corpus), findings(corpus)) == (ENTITIES, {"not-entities": 3})


def test_parts_are_one_entity_only_if_they_meet():
    corpus = read(pair("T1\tA 4 9;10 14\tleft. Lyon\nT2\tB 0 3;15 19\tMia wept\n"))
    assert phrases(corpus) == [("Mia", "B"), ("left.\nLyon", "A"), ("wept", "B")]
    assert findings(corpus) == {"discontinuous": 1}


def test_an_overlap_is_told_with_the_line_of_its_span():
    ((_, (case,)),) = read(pair(SPANS + "T3\tLOC 10 12\tLy\n")).findings
    assert case.location.line == 3


@pytest.mark.parametrize(
    ("spans", "message"),
    [("T1\tPER 4 7\tMia\n", "line 1: the span should be 'Mia'"), ("Mia", "not a brat annotation")],
)
def test_faults_are_named(spans, message):
    with pytest.raises(UserError, match=message):
        read(pair(spans))
