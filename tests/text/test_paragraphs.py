from itertools import chain

import pytest

from nertagger.errors import UserError
from nertagger.text import paragraphs
from nertagger.text.paragraphs import paragraph_blocks


def test_a_paragraph_runs_across_blocks_to_an_empty_line():
    blocks = [["", "one"], ["two", " ", "", "three"]]
    assert list(paragraph_blocks(blocks, "file")) == [["one\ntwo"], ["three"]]


def test_exact_paragraphs_add_up_to_the_file():
    blocks = [["\n", "one\r\n"], ["two\n", " \n", "three"]]
    found = chain.from_iterable(paragraph_blocks(blocks, "file", exact=True))
    assert list(found) == ["\n", "one\r\ntwo\n \n", "three"]


@pytest.mark.parametrize("exact", [False, True])
def test_a_paragraph_over_the_limit_is_refused_after_those_before_it(monkeypatch, exact):
    monkeypatch.setattr(paragraphs, "MAX_LINE", 10)
    blocks = paragraph_blocks([["one", "", "long line"], ["long line"]], "file", exact=exact)
    assert next(blocks) == ["one"]
    with pytest.raises(UserError, match="over the limit"):
        next(blocks)
