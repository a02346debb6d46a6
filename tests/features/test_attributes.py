import unicodedata

from hypothesis import given
from hypothesis import strategies as st

from nertagger.features.attributes import OF_TOKEN, Vocabulary, folded, shape, word

tokens = st.lists(
    st.lists(st.sampled_from("aZΣσİß9٣李-\n \ud800"), max_size=6).map("".join), max_size=6
)


@given(tokens)
def test_attributes_of_many_tokens_are_those_of_each(tokens):
    assert OF_TOKEN["word"](tokens) == list(map(word, tokens))
    assert OF_TOKEN["shape"](tokens) == list(map(shape, tokens))
    assert OF_TOKEN["suffix2"](tokens) == [word(token[-2:]) for token in tokens]


def test_characters_are_numbered_as_other_values_are():
    assert Vocabulary("b李a").number_characters("ab李z\U0010ffff").tolist() == [3, 1, 2, 0, 0]


def test_a_long_run_of_marks_is_sorted_thirty_at_a_time_and_shorter_ones_whole():
    """Sorting them all at once takes quadratic time."""
    above, below = "\u0301", "\u0316"
    assert folded(["x" + (above + below) * 30]) == ["x" + (below * 15 + above * 15) * 2]
    ordinary = ("Ａe" + above + below + "한") * 20
    assert folded([ordinary]) == [unicodedata.normalize("NFKC", ordinary)]
