import pytest

from nertagger.errors import UserError
from nertagger.text import paragraphs
from nertagger.text.paragraphs import paragraph_blocks, sections


def test_a_paragraph_runs_across_blocks_to_an_empty_line():
    blocks = [["", "one"], ["two", " ", "", "three"]]
    assert list(paragraph_blocks(blocks, "file")) == [["one\ntwo"], ["three"]]


def test_sections_add_up_to_the_file_and_end_where_no_sentence_goes_on():
    lines = ["It began\r\n", "so.\n", "With Dr.\n", "\n", "Pell"]
    assert list(sections(lines, 8)) == ["It began\r\nso.\n", "With Dr.\n\n", "Pell"]


def test_a_paragraph_over_the_limit_is_refused_after_those_before_it(monkeypatch):
    monkeypatch.setattr(paragraphs, "MAX_LINE", 10)
    blocks = paragraph_blocks([["one", "", "long line"], ["long line"]], "file")
    assert next(blocks) == ["one"]
    with pytest.raises(UserError, match="over the limit"):
        next(blocks)
