"""The pretrained encoder that suits a text's script."""

from collections.abc import Sequence

import regex

from nertagger.corpus.sentence import Sentence

ENGLISH = "FacebookAI/roberta-base"
CHINESE = "google-bert/bert-base-chinese"
MULTILINGUAL = "FacebookAI/xlm-roberta-base"
MEGABYTES = {ENGLISH: 500, CHINESE: 410, MULTILINGUAL: 1100}

# Many languages share the Latin script. These make up over a tenth of English, even of its tweets.
_ENGLISH_WORDS = {"the", "and", "of", "to", "with", "that", "is", "for", "it", "you", "from", "was"}
_LEAST_ENGLISH = 0.07


def encoder_for(sentences: Sequence[Sentence]) -> str:
    tokens = [token for sentence in sentences for token in sentence.tokens]
    text = "".join(tokens)
    letters, han, kana_or_hangul = (
        len(regex.findall(pattern, text))
        for pattern in (r"\p{L}", r"\p{Han}", r"[\p{Hiragana}\p{Katakana}\p{Hangul}]")
    )
    if han > letters / 4 and kana_or_hangul < han / 20:
        return CHINESE
    words = [token.lower() for token in tokens if token.isalpha()]
    found = [word for word in words if word in _ENGLISH_WORDS]
    # Polish has `to` and Dutch has `is`, but only English has `the`.
    english = len(found) > _LEAST_ENGLISH * len(words) and found.count("the") > len(found) / 10
    return ENGLISH if english else MULTILINGUAL
