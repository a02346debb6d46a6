import datetime
import shutil
import sys
from pathlib import Path

import pytest
from openpyxl import Workbook

from nertagger import UserError
from nertagger.io import workbook
from tests.corpus.files import contents, phrases
from tests.support import findings, read, write

TOKENS = [["Ada", "B-PER"], [",", "O"], [7, "O"], [], ["Tromsø", "B-LOC"]]
SHEETS = {
    "tokens": TOKENS,
    "titled": [["Checked"], [], ["token", "tag", "note"], *TOKENS],
    "sentence-column": [
        ["sentence_id", "word", "tag"],
        [1.0, *TOKENS[0]],
        [None, *TOKENS[1]],
        [None, *TOKENS[2]],
        [2.0, *TOKENS[4]],
    ],
    "texts": [
        ["text", "entities", "note"],
        ["Ada , 7", '[[0, 3, "PER"]]'],
        ["Tromsø", '[[0, 6, "LOC"]]', "two\nlines"],
    ],
    "spans": [["text", "start", "end", "type"], ["Ada , 7", 0, 3, "PER"], ["Tromsø", 0, 6, "LOC"]],
    "marks": [["[PER Ada] , 7"], ["[LOC Tromsø]"]],
}


def save(*sheets, name="a.xlsx", hidden=0):
    book = Workbook()
    book.remove(book.active)
    for number, rows in enumerate(sheets):
        sheet = book.create_sheet()
        sheet.sheet_state = "hidden" if number < hidden else "visible"
        for row in rows:
            sheet.append(row)
    book.active = hidden
    book.save(write(name, ""))
    return name


@pytest.mark.parametrize("name", SHEETS)
def test_a_sheet_is_read_as_its_table(name):
    corpus = read(save(SHEETS[name]), encoding="latin-1")
    assert contents(corpus) == ["Ada , 7", "Tromsø"]
    assert phrases(corpus) == [("Ada", "PER"), ("Tromsø", "LOC")]


def test_the_first_visible_sheet_is_read_and_other_filled_ones_are_reported():
    corpus = read(save([["x"]], TOKENS, [], [["Mia", "B-PER"]], hidden=1))
    assert (contents(corpus), findings(corpus)) == (["Ada , 7", "Tromsø"], {"other-sheets": 1})


def test_a_token_that_became_a_date_is_reported():
    corpus = read(save([*TOKENS, [datetime.date(2020, 3, 1), "O"]]))
    assert (contents(corpus)[1], findings(corpus)) == ("Tromsø 2020-03-01", {"formatted-cell": 1})


def test_a_token_that_became_an_error_is_reported():
    assert findings(read(save([*TOKENS, ["#NAME?", "O"]]))) == {"formatted-cell": 1}


def test_a_workbook_in_a_zip_is_read_without_its_lock_file():
    save(TOKENS, name="set/a.xlsx")
    write("set/~$a.xlsx", "Ada")
    shutil.make_archive("set", "zip", "set")
    corpus = read("set.zip")
    assert (len(phrases(corpus)), list(corpus.formats)) == (2, [Path("set.zip/a.xlsx")])


def test_a_fault_names_the_workbook_and_its_row():
    with pytest.raises(UserError, match=r"^a\.xlsx, line 6: 'PER' is not a tag"):
        read(save([*TOKENS, ["Mia", "PER"]]))


def test_a_cover_sheet_is_named_as_the_cause():
    with pytest.raises(UserError, match="first sheet is read"):
        read(save([["Labels of May"]], TOKENS))


def test_a_damaged_workbook_is_refused():
    with pytest.raises(UserError, match="cannot be read as a workbook"):
        read(write("b.xlsx", Path(save(TOKENS)).read_bytes()[:-100]))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([["x" * 30_000, "O"]] * 3, "unpacks to over the limit"),
        ([{999: "x"}, *[[]] * 100, ["x"]], "unpacks to over the limit"),
        ([{1001: "x"}], "line 1: over the limit of 1,000 columns"),
    ],
)
def test_a_workbook_is_held_to_the_limits(monkeypatch, rows, message):
    monkeypatch.setattr(workbook, "MAX_UNPACKED", 80_000)
    with pytest.raises(UserError, match=message):
        read(save(rows))


def test_the_missing_extra_is_named(monkeypatch):
    path = save(TOKENS)
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(UserError, match="needs the excel extra"):
        read(path)
