"""The plain tokenizer defines the tokens and sentences. The compiled scanner gives the same."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nertagger.kernels.strings import Strings, StringTable
from nertagger.tagging.runtime import scanner
from nertagger.tagging.runtime.scanner import Scanner
from nertagger.text.batch import edges_of
from nertagger.text.characters import code_points
from nertagger.text.markup import MARKUP
from nertagger.text.splitting import Splitter
from nertagger.text.tokenizer import Tokenizer

PIECES = [
    *"  \n\n\r\f\x1f\u2029\xa0...．!?。,:-/'’\")(#@aAbBİΣǅⅧªé\u0301\u0600²٣07京李ก😀\ud800",
    *["Ada", "ada", "Dr", "dr", "MR", "Avda", "Lundde", "n't", "'s", "l'", "12", "www.", "http://"],
    *[". ", ". ", ". a", ". A", "\r\n", "<b>", "&amp;", "Ｍｒ", "京李"],
]
TEXTS = st.lists(st.lists(st.sampled_from(PIECES), max_size=24).map("".join), max_size=6)
NON_BREAKING = "avda.", "<Xx>.", "<x>¶", "ada¶¶", "京。", "<>,¶"
WORDS = Tokenizer(
    infixes=("a-a", "0.0", "a.a", "a'a", "0/0"),
    prefixes="#",
    clitics=("'s", "l'", "n't"),
    abbreviations=("Avda.", "Dr.", "b."),
    non_breaking=NON_BREAKING,
    markup=MARKUP,
)
FINE = Tokenizer(fine=True, non_breaking=NON_BREAKING)
TOKENIZERS = {
    "words": WORDS,
    "words, version 1": replace(WORDS, version=1, non_breaking=()),
    "words, version 2": replace(WORDS, version=2, non_breaking=()),
    "no abbreviations": Tokenizer(abbreviations=()),
    "characters": Tokenizer("character"),
    "characters, version 2": Tokenizer("character", version=2),
    "fine": FINE,
    "fine characters": replace(FINE, unit="character"),
    "fine with cuts": replace(FINE, joined_suffixes=("de",), special_cases=("A da", "1 2")),
}


def rows(splitter, texts, newlines="break"):
    return [
        (batch.tokens(), *(array.tolist() for array in batch[2:]))
        for batch in splitter.tokenize_batches(texts, newlines=newlines)
    ]


@pytest.mark.parametrize("name", TOKENIZERS)
def test_it_agrees_with_the_plain_tokenizer_in_clear_and_hashed(name):
    plain = Splitter(TOKENIZERS[name])
    hashed = plain.tokenizer.hashed(5)
    others = Scanner(plain.tokenizer), Scanner(hashed), Splitter(hashed)

    @settings(max_examples=120)
    @given(TEXTS, st.sampled_from(["break", "space"]))
    def check(texts, newlines):
        expected = rows(plain, texts, newlines)
        for other in others:
            assert rows(other, texts, newlines) == expected

    check()


@given(st.lists(st.lists(st.sampled_from(["", "a b", "\n", *PIECES]), max_size=5), max_size=5))
def test_it_agrees_on_given_tokens(texts):
    for tokenizer in WORDS, FINE:
        assert rows(Scanner(tokenizer), texts) == rows(Splitter(tokenizer), texts)


def test_threads_share_tables_that_keep_filling_up(monkeypatch):
    monkeypatch.setattr(scanner, "_CAPACITY", 64)
    monkeypatch.setattr(scanner, "_CHARACTERS", 400)
    shared = Scanner(WORDS)
    texts = [[f"Ada{n % 90}. é{'a' * (n % 50)}. So {n} left."] for n in range(1500)]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda one: rows(shared, one), texts))
    assert found == [rows(Splitter(WORDS), one) for one in texts]


def test_strings_that_share_a_slot_keep_their_own_numbers():
    words = ["ab", "ba", "", "a", "ab", "abc", "ba"]
    strings = Strings(code_points("".join(words)), edges_of(words))
    for _ in range(50):  # Each table has a new seed, and so few slots that words meet in them.
        table = StringTable(capacity=5, characters=8)
        numbers = np.full(len(words), -1)
        assert table.add(strings, 0, numbers) == (5, True)
        assert numbers.tolist() == table.find(strings, 5)[0].tolist() == [0, 1, 2, 3, 0, 4, 1]
        assert table.find(strings, 2)[0].tolist() == [0, 1, -1, -1, 0, -1, 1]
