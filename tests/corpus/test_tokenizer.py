import pytest
from hypothesis import given

from nertagger.text.tokenizer import Tokenizer, choose_unit, learn_tokenizer
from tests.corpus.generated import texts

TREEBANK = learn_tokenizer([["do", "n't", "U.S.", "well-known", "Ada", "'s", "#tag"]] * 3, "word")


def split(text, tokenizer=None):
    return [" ".join(sentence.tokens) for sentence in (tokenizer or Tokenizer()).sentences(text)]


@pytest.mark.parametrize("tokenizer", [Tokenizer(), Tokenizer("character"), TREEBANK])
@given(text=texts)
def test_tokens_cover_the_text_at_exact_offsets(tokenizer, text):
    done = 0
    for sentence in tokenizer.sentences(text):
        for token, start, end in zip(*sentence, strict=True):
            assert text[start:end] == token and done <= start < end
            assert not text[done:start].strip()
            done = end
    assert not text[done:].strip()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Dr. Ada's 3.5 cats left. Oslo slept.", ["Dr. Ada 's 3.5 cats left .", "Oslo slept ."]),
        ('"Go!" he said.\nno', ['" Go ! " he said .', "no"]),
        ("李明在IBM。他走了", ["李 明 在 IBM 。", "他 走 了"]),
        ("हिन्दी भाषा", ["हिन्दी भाषा"]),
        ("", []),
    ],
)
def test_default_splitting(text, expected):
    assert split(text) == expected


def test_text_is_split_as_the_corpus_was():
    text = "I don't see a well-known #tag"
    assert split(text, TREEBANK) == ["I do n't see a well-known #tag"]
    apart = learn_tokenizer([["well", "-", "known", "don't"]], "word")
    assert split(text, apart) == ["I don't see a well - known # tag"]


def test_an_endless_sentence_is_split_and_not_cut():
    assert [len(s.tokens) for s in Tokenizer().sentences("a " * 25_000)] == [10_000, 10_000, 5000]


def test_the_unit_follows_the_script():
    assert choose_unit(["李明在IBM工作"]) == "character"
    assert choose_unit(["Ada wrote 李 on the blackboard"]) == "word"


@pytest.mark.parametrize("unit", ["word", "character"])
@pytest.mark.parametrize("piece", [".", "!", "🇳🇴"])
def test_a_long_run_does_not_take_quadratic_time(piece, unit):
    text = piece * 500_000
    tokens = [token for sentence in Tokenizer(unit).sentences(text) for token in sentence.tokens]
    if (piece, unit) == (".", "word"):
        assert tokens == [text]
    else:
        assert tokens == ([piece] * 500_000 if piece == "🇳🇴" else list(text))


def test_flags_pair_up_from_the_start_of_their_run():
    assert split("🇳🇴🇸🇪🇩 🇫🇮🇮🇸\ufe0f") == ["🇳🇴 🇸🇪 🇩 🇫🇮 🇮🇸\ufe0f"]
