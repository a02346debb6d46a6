from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nertagger.text import splitting
from nertagger.text.splitting import Splitter, sentences
from nertagger.text.tokenizer import Tokenizer
from nertagger.text.tokenizer_rules import choose_unit, learn_tokenizer
from tests.corpus.generated import texts

TREEBANK = learn_tokenizer([["do", "n't", "U.S.", "well-known", "Ada", "'s", "#tag"]] * 3, "word")


def split(text, tokenizer=None, newlines="break"):
    return [" ".join(s.tokens) for s in sentences(tokenizer or Tokenizer(), text, newlines)]


@pytest.mark.parametrize("tokenizer", [Tokenizer(), Tokenizer("character"), TREEBANK])
@given(text=texts)
def test_tokens_cover_the_text_at_exact_offsets(tokenizer, text):
    done = 0
    for sentence in sentences(tokenizer, text):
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
        ("We saw London.Peter left.", ["We saw London .", "Peter left ."]),
        ("In 1996.Peter saw St.Louis.", ["In 1996 .", "Peter saw St. Louis ."]),
        ("See www.Tarn.Org or Bo.Lind@x.no now", ["See www.Tarn.Org or Bo.Lind @ x.no now"]),
        ("bo saw st. louis. j. lind left.", ["bo saw st. louis .", "j. lind left ."]),
        ("BO SAW ST. LOUIS. HE LEFT.", ["BO SAW ST. LOUIS .", "HE LEFT ."]),
        ("We met DR. LIND and gen. Ruud", ["We met DR. LIND and gen .", "Ruud"]),
        ("I met bo. he left. OK so. no", ["I met bo .", "he left .", "OK so .", "no"]),
        ("Ｕ．Ｓ． Ｏ＇Ｂｒｉｅｎ．", ["Ｕ．Ｓ． Ｏ＇Ｂｒｉｅｎ ．"]),
        ("E\u0301. Zola's cafe\u0301.Bo", ["E\u0301. Zola 's cafe\u0301 .", "Bo"]),
        ("走了!李明?约翰．李", ["走 了 !", "李 明 ?", "约 翰 ． 李"]),
        ("It took 5 ms. Then approx. one more.", ["It took 5 ms .", "Then approx . one more ."]),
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
    assert [len(s.tokens) for s in sentences(Tokenizer(), "a " * 25_000)] == [10_000, 10_000, 5000]


def test_the_unit_follows_the_script():
    assert choose_unit(["李明在IBM工作"]) == "character"
    assert choose_unit(["Ada wrote 李 on the blackboard"]) == "word"


@pytest.mark.parametrize("unit", ["word", "character"])
@pytest.mark.parametrize("piece", [".", "!", "🇳🇴"])
def test_a_long_run_does_not_take_quadratic_time(piece, unit):
    text = piece * 500_000
    tokens = [token for sentence in sentences(Tokenizer(unit), text) for token in sentence.tokens]
    if (piece, unit) == (".", "word"):
        assert tokens == [text]
    else:
        assert tokens == ([piece] * 500_000 if piece == "🇳🇴" else list(text))


def test_flags_pair_up_from_the_start_of_their_run():
    assert split("🇳🇴🇸🇪🇩 🇫🇮🇮🇸\ufe0f") == ["🇳🇴 🇸🇪 🇩 🇫🇮 🇮🇸\ufe0f"]


@pytest.mark.parametrize(
    ("corpus", "expected"),
    [(["Corp.", "St", "St"], "Tarn Corp. left St. Louis"), (["St", "."], "left St . Louis")],
)
def test_built_in_abbreviations_hold_beside_the_learned_ones(corpus, expected):
    assert split(expected.replace(" .", "."), learn_tokenizer([corpus], "word")) == [expected]


def test_the_rules_of_version_1_stay_as_they_were():
    released = Tokenizer(abbreviations=(), version=1)
    assert split("London.Peter saw St. Louis", released) == ["London.Peter saw St .", "Louis"]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_single_line_break_can_be_a_space(end):
    text = f"New{end}York{end} {end}Oslo\fBergen"
    assert split(text) == ["New", "York", "Oslo", "Bergen"]
    assert split(text, newlines="space") == ["New York", "Oslo", "Bergen"]


@pytest.mark.parametrize("newlines", ["break", "space"])
@given(batch=st.lists(texts, max_size=5))
def test_a_text_is_split_alike_alone_and_among_others(batch, newlines):
    def rows(numbers):
        return [
            row
            for s in Splitter(TREEBANK).tokenize_batches(batch, np.array(numbers, int), newlines)
            for row in zip(
                s.text_ids.repeat(s.lengths),
                s.lengths.repeat(s.lengths),
                s.tokens(),
                s.starts,
                s.ends,
                strict=True,
            )
        ]

    assert rows(range(len(batch))) == [row for n in range(len(batch)) for row in rows([n])]


def test_a_long_text_is_split_in_parts_as_it_is_whole(monkeypatch):
    text = 'Dr. Ada left  London.Peter said "No."\nThen\n\n' * 99 + "a " * 900 + " " * 900 + "。End"
    expected = list(sentences(TREEBANK, text, "space"))
    monkeypatch.setattr(splitting, "_CHARACTERS", 301)
    assert list(sentences(TREEBANK, text, "space")) == expected


@pytest.mark.parametrize("name", ["St. Jude", "J.P. Morgan", "Amazon.Com"])
def test_a_latin_name_ends_no_sentence_in_a_model_of_characters(name):
    assert len(split(f"曾任{name}经理。Done. Next", Tokenizer("character"))) == 3


def test_learned_abbreviations_hold_in_another_case_unless_they_are_words_there():
    tokenizer = learn_tokenizer([["Corp.", "Miss.", "miss", "miss"]], "word")
    assert tokenizer.tokens("corp. CORP. Miss. miss.") == ["corp.", "CORP.", "Miss.", "miss", "."]


@pytest.mark.parametrize("tokenizer", [Tokenizer(), Tokenizer(version=1), TREEBANK])
def test_plain_words_are_split_as_the_whole_pattern_splits_them(tokenizer):
    stems = ["Oslo", "St", "st", "ST", "Gen", "gen", "F", "f", "do", "www", "http"]
    for word in map("".join, product(stems, ["", *".,;:!?"], ["", '"', ")"])):
        assert tokenizer.tokens(word) == tokenizer._find_tokens(word)
