import numpy as np
import torch

from nertagger.features.featurizer import flat
from nertagger.features.lexicon import Lexicon, word_sets
from nertagger.model.embeddings import WordSets

WORDS = ["长", "长江", "市长", "长江大桥", "大桥", "桥市"]
LEXICON = Lexicon.of(WORDS, 1, covers=True)


def test_a_character_gets_the_words_that_it_is_begins_runs_through_and_ends():
    found = word_sets(LEXICON, *flat(["市长江大桥", "市"]))
    named = [
        {("SBME"[value // 7], ["", *WORDS][value % 7]) for value in values}
        for values in np.split(found.values, found.starts[1:])
    ]
    assert named == [
        {("S", ""), ("B", "市长")},
        {("S", "长"), ("E", "市长"), ("B", "长江"), ("B", "长江大桥")},
        {("S", ""), ("E", "长江"), ("M", "长江大桥")},
        {("S", ""), ("M", "长江大桥"), ("B", "大桥")},
        {("S", ""), ("E", "长江大桥"), ("E", "大桥")},  # No word runs on into the next sentence.
        {("S", "")},
    ]


def test_a_character_falls_back_on_its_other_spellings():
    assert word_sets(Lexicon.of(["a", "0"], 1), *flat(["A7?"])).values.tolist() == [1, 2, 0]


def test_each_set_is_the_mean_of_its_words():
    layer = WordSets(len(LEXICON), 1)
    layer.table.copy_(torch.arange(7)[:, None])
    assert layer(word_sets(LEXICON, *flat(["市长江大桥"])))[1].tolist() == [1, (2 + 4) / 2, 0, 3]
