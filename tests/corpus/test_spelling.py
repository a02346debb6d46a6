import pytest

from nertagger import UserError
from tests.support import read, write


def read_tags(tags):
    rows = (f"w{'x' * n}\t{tag}\n" for n, tag in enumerate(tags.split(",")))
    return read(write("data", "".join(rows))).examples[0]


@pytest.mark.parametrize(
    ("tags", "label"),
    [
        ("B_PER,I_PER,O", "PER"),
        ("b-per,i-per,o", "per"),
        ("PER-B,PER-I,O", "PER"),
        ("B,I,O", "ENTITY"),
        ("ORG,ORG,O", "ORG"),
        ("B-creative-work,I-creative-work,O", "creative-work"),
        ("B-PER.NAM,E-PER.NAM,O", "PER.NAM"),
        ("B-Home town,L-Home town,O", "Home town"),
        ("B-人名,E-人名,O", "人名"),
    ],
)
def test_each_spelling_gives_the_same_span(tags, label):
    assert read_tags(tags).spans == ((0, 2, label),)


@pytest.mark.parametrize(
    ("tags", "stray"),
    [
        ("I,I,O,PER", "PER"),
        ("i,i,o,per", "per"),
        ("B,O,B,PER", "PER"),
        ("B,I,O,I-PER", "I-PER"),
        ("B-PER,I-PER,O,I", "I"),
        ("PER-B,PER-I,O,LOC", "LOC"),
        ("PER,PER,O,id=2", "id=2"),
    ],
)
def test_one_stray_tag_does_not_change_how_the_others_are_read(tags, stray):
    with pytest.raises(UserError, match=f"line 4: '{stray}' is not a tag.*line 1 has"):
        read_tags(tags)


@pytest.mark.parametrize("tags", ["A,O,B", "PER,O,TYPE-I"])
def test_bare_types_may_look_like_prefixes_or_suffixes(tags):
    assert [span.label for span in read_tags(tags).spans] == tags.split(",")[::2]


def test_touching_entities_of_one_type_stay_apart():
    assert read_tags("U-A,U-A,B-A,L-A").spans == ((0, 1, "A"), (1, 2, "A"), (2, 4, "A"))


def test_a_question_mark_is_an_unknown_label():
    sentence = read_tags("B-PER,?,O")
    assert (sentence.spans, sentence.unknown) == (((0, 1, "PER"),), (1,))
