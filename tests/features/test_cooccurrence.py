from itertools import product
from random import Random

import numpy as np

from nertagger.features.cooccurrence import count_vectors
from nertagger.text.tokenizer import Tokenizer

NAMES = ["".join(letters).title() for letters in product("bdfgk", "aeiou", "lmnrs")]


def test_words_that_are_used_alike_are_nearest():
    people, towns = NAMES[::2], NAMES[1::2]
    choice = Random(0).choice
    texts = [f"then {choice(people)} said that it rains in {choice(towns)} ." for _ in range(900)]
    lexicon, table = count_vectors([*texts, "only Once"], Tokenizer())
    vectors = table[lexicon.rows(NAMES).values].astype(np.float32)
    similarities = vectors @ vectors.T - 1e6 * np.eye(len(NAMES))
    assert (similarities.argmax(1) % 2 == np.arange(len(NAMES)) % 2).all()
    assert lexicon.rows(["Once"]).values.tolist() == [0]


def test_a_few_words_get_none():
    assert count_vectors(["so it is"] * 9, Tokenizer()) is None
    assert count_vectors([], Tokenizer()) is None
