from hypothesis import given, strategies

from nertagger.corpus.example import Location
from nertagger.corpus.findings import Findings
from nertagger.corpus.passages import cut, make_passage, tokenized
from nertagger.text.spans import Span
from nertagger.text.tokenizer import Tokenizer
from tests.corpus.generated import span_lists, texts

HERE = Location("file", 1)


def passage(text, spans, found=None):
    return make_passage(text, [(Span(*span), HERE) for span in spans], HERE, found or Findings())


def split(text, *spans):
    """Each sentence's tokens and spans, and the count of each kind of change."""
    found = Findings()
    sentences = tokenized([passage(text, spans, found)], Tokenizer())
    shown = [(" ".join(sentence.tokens), list(sentence.spans)) for sentence in sentences]
    return shown, {kind.name: len(cases) for kind, cases in found}


def test_spaces_at_the_edges_of_a_span_are_trimmed():
    changes = {"trimmed": 1, "empty-span": 1}
    assert split("to Lyon by  us", (2, 8, "A"), (10, 12, "B")) == (
        [("to Lyon by us", [(1, 2, "A")])],
        changes,
    )


def test_a_word_is_split_where_a_span_ends():
    assert split("Lyonnais", (0, 4, "A")) == ([("Lyon nais", [(0, 1, "A")])], {})


def test_no_sentence_break_falls_inside_an_entity():
    assert split("Wham! Live won. We left", (0, 10, "A")) == (
        [("Wham ! Live won .", [(0, 3, "A")]), ("We left", [])],
        {},
    )


def test_of_overlapping_spans_the_longest_stays():
    spans = (0, 4, "A"), (0, 7, "B"), (5, 11, "C")
    assert split("Lyon FC won", *spans) == ([("Lyon FC won", [(0, 2, "B")])], {"overlap": 2})


def test_text_that_is_cut_for_scoring_stays_raw():
    parts = cut(passage("We left. Lyonnais won.", [(9, 13, "A")]), Tokenizer())
    assert [(p.content, p.spans) for p in parts] == [
        ("We left.", ()),
        ("Lyonnais won.", ((0, 4, "A"),)),
    ]


@given(text=texts, unit=strategies.sampled_from(["word", "character"]), data=strategies.data())
def test_tokens_hold_every_character_and_every_entity(text, unit, data):
    spans = data.draw(span_lists(len(text)))
    whole = passage(text, spans)
    expected = [(text[a:b].strip(), label) for a, b, label in spans if text[a:b].strip()]
    parts = cut(whole, Tokenizer(unit))
    assert [(p.content[a:b], label) for p in parts for a, b, label in p.spans] == expected

    def letters(tokens):
        return "".join("".join(tokens).split())

    sentences = list(tokenized([whole], Tokenizer(unit)))
    assert "".join(letters(sentence.tokens) for sentence in sentences) == letters(text)
    found = [(letters(s.tokens[a:b]), label) for s in sentences for a, b, label in s.spans]
    assert found == [(letters(phrase), label) for phrase, label in expected]
