"""The page, driven in headless Chromium."""

import json
from pathlib import Path

import pytest
from safetensors.numpy import load_file

from tests.support import write

MARKUP = "</script><img/src=x/onerror=alert(1)><!--"
# The model reads each of these as Ada PER, Oslo LOC.
RIGHT, WRONG_TYPE = (
    "Ada B-PER\nleft O\nOslo B-LOC\n. O\n\n",
    "Ada B-PER\nleft O\nOslo B-ORG\n. O\n\n",
)
SPURIOUS, WRONG_BOUNDARY = RIGHT.replace("B-PER", "O"), RIGHT.replace(". O", "! I-LOC")


@pytest.fixture
def report(browser, cli, english):
    """Opens the report on some data. Any console message, dialog or request fails the test."""
    page, events = browser.new_page(offline=True), []
    url = Path("page.html").resolve().as_uri()
    for event in ("console", "pageerror"):
        page.on(event, lambda message: events.append(str(message)))
    page.on("dialog", lambda dialog: (events.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: request.url == url or events.append(request.url))

    def open_report(content, name="data.conll", *flags):
        cli("report", english, write(name, content), "-o", "page.html", *flags)
        page.goto(url)
        return page

    yield open_report
    page.close()
    assert events == []


def lines(page, section="#sentences"):
    places = page.locator(f"{section} .place span").all_text_contents()
    return [int(place.split()[1]) for place in places]


def records(*rows):
    return "\n".join(json.dumps({"text": text, "label": spans}) for text, spans in rows)


def test_the_filters_choose_sentences(report):
    page = report(RIGHT + WRONG_TYPE + SPURIOUS + WRONG_BOUNDARY + RIGHT * 8)
    assert lines(page) == [6, 11, 16]
    assert {6, 11} <= {*lines(page, "#suspects")} <= {6, 11, 16}
    page.select_option("#type", label="PER")
    assert lines(page) == [11]
    page.select_option("#kind", "wrong_type")
    assert lines(page) == []
    page.click("#confusion [data-kind=wrong_type]")
    assert lines(page) == [6] and page.inner_text("#cell") == "gold ORG predicted LOC ×"
    page.select_option("#kind", "all")
    page.click("#sentences .next")
    assert lines(page) == [51, 56]
    page.fill("#search", "OSLO!")
    assert lines(page) == [16]


def test_the_threshold_follows_its_slider(report):
    page = report(RIGHT + SPURIOUS)
    assert page.locator("#kept td").all_text_contents() == ["75.00", "100.00", "85.71", "4"]
    page.fill("#kept input", "25")
    assert page.inner_text("#kept output") == "0.25"


def test_the_heat_map_goes_from_row_to_column(report, english):
    rows = (
        report(RIGHT)
        .locator("#transitions tr")
        .evaluate_all("rows => rows.map(row => [...row.cells].map(cell => cell.textContent))")
    )
    cells = {(row[0], to): cell for row in rows for to, cell in zip(rows[0], row, strict=True)}
    assert cells["B-PER", "E-PER"] and cells["START", "B-PER"] and cells["E-PER", "END"]
    assert not (cells["I-PER", "B-PER"] or cells["START", "E-PER"] or cells["B-PER", "END"])
    weights = load_file(english / "best" / "model.safetensors")
    expected = weights["crf.start_transitions"][0] / weights["temperature"]
    assert float(cells["START", "O"].replace("−", "-")) == pytest.approx(expected, abs=0.051)


def test_markup_in_tokens_types_and_file_names_shows_as_text(report):
    label, name = f'"{MARKUP}', "<img src=x>.jsonl"
    # doccano counts an emoji as two.
    page = report(records((f"😀😀 {MARKUP} &amp;", [[5, 5 + len(MARKUP), label]])), name)
    assert page.text_content("#sentences .gold mark") == f"{MARKUP}\u2060{label}"
    assert label in page.text_content("#scores") and name in page.text_content("header")
    assert "&amp;" in page.text_content("#sentences .text") and not page.locator("img").count()


def test_text_runs_in_the_direction_of_most_of_its_letters(report):
    page = report(
        records(("BBC قالت إن الوفد وصل", [[0, 3, "X"]]), ("عمر left Oslo", [[0, 3, "X"]]))
    )
    assert [text.get_attribute("dir") for text in page.locator("#sentences .text").all()] == [
        "rtl",
        "ltr",
    ]


def test_a_file_with_no_entity_has_a_page(report):
    page = report("it O\nis O\n. O\n")
    assert "no gold entity" in page.inner_text("#scores") and lines(page) == [1]


def test_250_types_are_all_scored_and_the_matrix_keeps_the_worst(report):
    page = report(records(*(("it is .", [[0, 2, f"T{n}"]]) for n in range(250))), "data.jsonl")
    assert page.locator("#scores tbody tr").count() == 251
    assert "16 of 250" in page.inner_text("#confusion caption")


def test_an_entity_inside_another_follows_its_sentence_or_is_said_to_be_left_out(report):
    text = "Ada B-PER O\nleft O O\nOslo B-LOC B-ORG\n. O O\n\n"
    text += "Ada B-PER B-X\nleft O I-X\nOslo B-LOC O\n"
    assert "leave out 2 gold spans" in report(text).inner_text("#left-out")
    page = report(text, "data.conll", "--nested")
    assert "100.0 of 1 inner one" in page.inner_text("#depths")
    assert page.locator("#sentences .inside").all_text_contents()[1] == "Ada\u2060PER"
    assert page.locator("#sentences .error .gold .type").all_text_contents() == ["ORG", "X"]
