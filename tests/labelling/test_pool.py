"""Cutting documents into parts, and finding texts among them."""

from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nertagger import Example, UserError
from nertagger.labelling.pool import Pool, Query, blocks_of, key_of

SENTENCE = "Dr. Mia Lund of St. Olaf met Prof. Ito at No. 5 Avda. Norte on that morning. "


def parts_of(*texts):
    with closing(Pool(blocks_of(texts))) as pool:
        return list(pool.parts(range(pool.cells)))


pieces = st.sampled_from([SENTENCE, "word ", "\n", "\r\n\r\n", "北京。", "👩‍👧", "e\u0301", " "])


@given(st.lists(st.tuples(pieces, st.integers(1, 300)), max_size=6))
def test_the_parts_hold_each_character_of_a_document_once(runs):
    text = "".join(piece * times for piece, times in runs)
    parts = parts_of(text)
    assert "".join("".join(part.example.text for part in parts).split()) == "".join(text.split())
    for part in parts:
        assert text.startswith(part.example.text, part.offset)
        assert len(part.example.text.strip()) < 1300


def test_a_document_is_cut_between_sentences_and_a_part_has_its_context():
    parts = parts_of(SENTENCE * 40)
    assert len(parts) > 8
    assert all(p.example.text.startswith("Dr.") and p.example.text.endswith("ing.") for p in parts)
    assert parts[0].before == "" and parts[-1].after == ""
    assert parts[5].before.startswith("…") and parts[5].before.endswith("that morning.")
    assert parts[5].after.startswith("Dr. Mia")


def test_no_cut_falls_inside_a_first_label():
    name = "Tarn Vessel Holdings. Northern Division"
    text = f"{name} and " * 60
    spans = [(start, start + len(name), "ORG") for start in range(0, len(text), len(name) + 5)]
    parts = parts_of(Example(text, spans))
    assert len(parts) > 2
    assert [e.text for part in parts for e in part.example.entities] == [name] * 60


def test_copies_and_empty_texts_have_no_part():
    assert [part.example.text for part in parts_of("a", "", "b", " \n", "a")] == ["a", "b"]


def test_texts_that_differ_in_a_vowel_sign_or_a_number_are_not_copies():
    assert key_of("Ｂo, left!") == key_of("bo left")
    texts = "राम गया", "रमा गयी", "ป้า", "ปา", "1.5 mg", "15 mg", "C++", "C", "😀", "🙁", "?", "!"
    assert len(set(map(key_of, texts))) == len(texts)


@pytest.mark.parametrize("query", ["STRASSE  5", "zu\u0308rich", "don't", "(a+"])
def test_a_search_ignores_case_spacing_and_unicode_form(query):
    texts = [*(f"filler {n}" for n in range(100)), "Straße\n5, Zürich (a+) don’t"]
    with closing(Pool(blocks_of(texts))) as pool:
        assert [part.example.text for part in pool.search(Query(query))] == texts[-1:]


@pytest.mark.parametrize(
    "entity",
    [[0, 99, "X"], {"start": 1, "end": 3, "label": "X", "text": "Ada"}, "Ada", {"start": 0}],
)
def test_first_labels_that_do_not_fit_are_refused(entity):
    with pytest.raises(UserError, match="text 2 of the pool has labels that cannot be read"):
        Pool([(["fine", "Ada left."], [{}, {"entities": [entity]}])])
