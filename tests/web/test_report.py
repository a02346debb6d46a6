"""The page, driven in headless Chromium."""

import json
import re
from pathlib import Path

import pytest
from safetensors.numpy import load_file

from tests.support import SAMPLE, write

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
    page.on("request", lambda request: request.url.startswith(url) or events.append(request.url))

    def open_report(content, name="data.conll", *flags):
        cli("report", english, write(name, content), "-o", "page.html", *flags)
        page.goto("about:blank")
        page.goto(url)
        return page

    yield open_report
    page.close()
    assert events == []


def lines(page, section="#sentences"):
    places = page.locator(f"{section} .place span").all_text_contents()
    return [int(location.split()[1]) for location in places]


def records(*rows):
    return "\n".join(json.dumps({"text": text, "label": spans}) for text, spans in rows)


def test_the_filters_choose_sentences(report):
    page = report(RIGHT + WRONG_TYPE + SPURIOUS + WRONG_BOUNDARY + RIGHT * 8)
    assert lines(page) == [6, 11, 16]
    assert {8, 11} <= {*lines(page, "#suspects")} <= {8, 11, 18}  # The labels' own lines.
    page.select_option("#type", label="PER")
    assert lines(page) == [11]
    page.select_option("#kind", "wrong_type")
    assert lines(page) == []
    page.click("#confusion [data-kind=wrong_type]")
    assert lines(page) == [6] and page.inner_text("#cell") == "gold ORG predicted LOC ×"
    page.select_option("#kind", "all")
    page.select_option("#size", "10")
    page.click("#sentences .next")
    assert lines(page) == [51, 56]
    page.fill("#search", "OSLO!")
    assert lines(page) == [16]


def test_the_threshold_follows_its_slider(report):
    page = report(RIGHT + SPURIOUS)
    assert page.locator("#kept td").all_text_contents() == ["75.00", "100.00", "85.71", "4"]
    page.fill("#least", "25")
    assert page.input_value("#typed") == "0.25"
    page.get_by_label("as a number").fill("0,999")
    assert page.input_value("#least") != "25" and "least=0.999" in page.url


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


def test_a_cell_and_its_list_count_the_same_entities(report):
    twice = WRONG_TYPE.replace(". O", "and O\nOslo B-ORG\n. O")
    page = report(twice + WRONG_TYPE + (SAMPLE / "en" / "test.conll").read_text("utf-8"))
    page.click("#confusion [aria-label*='gold ORG, predicted LOC']")
    entities, sentences = map(int, re.findall(r"\d+", page.inner_text("#found")))
    assert entities == sentences + 1 == len(lines(page)) + 1
    for link in page.locator("#errors a").all():
        link.click()
        assert page.inner_text("#found").startswith(f"{link.inner_text().split()[0]} entit")


def test_search_keeps_to_words_ignores_accents_and_marks_its_hits(report):
    texts = (
        "early on",
        "😀 in LYON",
        "Zu\u0308rich or Zürich",
        "北京 大学",
        "Straße (a+)",
        "I do n't",
    )
    texts += "한국", "\u1112\u1161 나"
    page = report(
        records(
            *((text, [[0, len(text.split()[0].encode("utf-16-le")) // 2, "X"]]) for text in texts)
        )
    )
    page.select_option("#kind", "all")
    for query, hits in {
        "Lyon": ["LYON"],
        "zurich": ["Zu\u0308rich", "Zürich"],
        "京大": ["京", " 大"],
        "strasse ( a+": ["Straße", " (a+"],
        "don’t": ["do n't"],
        "하": ["\u1112\u1161"],
    }.items():
        page.fill("#search", query)
        assert len(lines(page)) == 1
        shown = page.locator("#sentences .hit:not(.model .hit)").all_text_contents()
        assert "".join(shown) == "".join(hits)


def test_search_finds_a_name_that_was_tagged_right(report):
    page = report(RIGHT.replace("left", "visited") + WRONG_TYPE)
    page.fill("#search", "visited")
    assert lines(page) == [1] and "outside" in page.inner_text("#outside")
    page.fill("#search", "Ada")
    assert lines(page) == [6] and "also in 1 sentence" in page.inner_text("#outside")
    page.click("#outside button")
    assert lines(page) == [1, 6]


def test_a_search_keeps_a_filter_that_the_reader_chose(report):
    page = report(RIGHT.replace("left", "visited") + WRONG_TYPE)
    page.select_option("#kind", "wrong_type")
    page.fill("#search", "visited")
    assert lines(page) == [] and "It is in 1 sentence outside" in page.inner_text("#outside")


def test_seen_names_do_not_depend_on_the_files_that_the_run_names(report, english):
    """`Ada` is a name of the sample's train, and `left` is none."""
    page = report("Ada B-PER\nleft B-LOC\n")
    assert page.locator("#scores .total .of").all_text_contents() == ["of 1", "of 1"]
    assert "the model's training data" in page.inner_text("#scores")


def test_a_brat_sentence_is_placed_at_its_line_of_the_text(report):
    write("doc.txt", "It rained.\n\nAda left. Then Ada came.\nAda stayed.\n")
    page = report("T1\tX 0 2\tIt\n", "doc.ann")
    page.select_option("#kind", "all")
    assert lines(page) == [1, 3, 3, 4] and page.inner_text("#sentences .place bdi") == "doc.txt"


def test_the_threshold_goes_beyond_99_percent(report):
    page = report((SAMPLE / "en" / "test.conll").read_text("utf-8"))
    page.fill("#least", "99")
    kept = int(page.locator("#kept td").last.inner_text())
    page.press("#least", "End")
    assert float(page.input_value("#typed")) > 0.99
    assert int(page.locator("#kept td").last.inner_text()) < kept


def test_the_training_data_gets_a_warning(report):
    page = report((SAMPLE / "en" / "train.conll").read_text("utf-8"))
    assert "trained on 100%" in page.inner_text("#trained")
    assert not report((SAMPLE / "en" / "test.conll").read_text("utf-8")).is_visible("#trained")


def test_the_url_keeps_the_state_and_clear_all_drops_it(report):
    page = report(WRONG_TYPE * 30 + SPURIOUS)
    assert len(lines(page)) == 25
    page.click("#confusion [data-kind=wrong_type]")
    page.fill("#search", "oslo")
    page.click("#sentences .next")
    page.fill("#least", "25")
    page.click("nav [href='#scores']")
    page.reload()
    assert lines(page) == [126, 131, 136, 141, 146] and page.input_value("#search") == "oslo"
    assert page.is_visible("#cell") and page.input_value("#typed") == "0.25"
    page.click("#clear")
    assert page.inner_text("#found") == "31 entities in 31 sentences"
    assert not page.is_visible("#cell") and page.input_value("#search") == ""
    page.go_back()
    assert page.inner_text("#found") == "30 entities in 30 sentences"
    page.goto(page.url.split("#")[0] + "#x?kind=y&page=-3&size=0&least=z&type=<b>&constructor=1")
    assert len(lines(page)) == 25


def test_an_empty_list_says_so_and_has_no_pager(report):
    page = report(WRONG_TYPE)
    page.fill("#search", "nowhere")
    assert "No sentence matches" in page.inner_text("#sentences")
    assert not page.is_visible("#sentences .pager")


def test_paging_keeps_the_focus_in_sight(report):
    page = report(WRONG_TYPE * 30)
    page.press("#sentences .next", "Enter")
    page.keyboard.press("Enter")
    assert len(lines(page)) == 5 and page.evaluate("document.activeElement.className") == "next"
    page.press("#sentences .previous", "Enter")
    assert 0 < page.locator(":focus").bounding_box()["y"] < page.viewport_size["height"]


def test_every_control_has_a_name_of_its_own(report):
    page = report(WRONG_TYPE * 30)
    tree = page.context.new_cdp_session(page).send("Accessibility.getFullAXTree")["nodes"]
    roles = "button", "combobox", "searchbox", "slider", "link", "status"
    names = [node["name"]["value"] for node in tree if node["role"]["value"] in roles]
    assert len(names) > 20 and all(re.search("[A-Za-z]", name) for name in names)
    assert "Least confidence" in names and "Next page of sentences" in names


CONTRAST = """node => {
  const parts = (colour) => colour.match(/[\\d.]+/g).map(Number);
  const light = ([r, g, b]) => 0.05 + [0.2126, 0.7152, 0.0722].reduce(
    (sum, weight, n) => sum + weight * (([r, g, b][n] / 255 + 0.055) / 1.055) ** 2.4, 0);
  let behind = node;
  while (parts(getComputedStyle(behind).backgroundColor)[3] === 0) behind = behind.parentElement;
  const [ink, paper] = [getComputedStyle(node).color, getComputedStyle(behind).backgroundColor];
  return light(parts(ink)) / light(parts(paper));
}"""


@pytest.mark.parametrize("forced", ["none", "active"])
@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_entities_can_be_read_in_every_theme(report, scheme, forced):
    page = report(WRONG_TYPE)
    page.emulate_media(color_scheme=scheme, forced_colors=forced)
    page.fill("#search", "left")
    parts = page.locator("#sentences :is(mark, .type, .hit, .text), #confusion a").all()
    ratios = [part.evaluate(CONTRAST) for part in parts]
    assert len(ratios) > 8 and min(max(ratio, 1 / ratio) for ratio in ratios) > 4.5
    assert (page.locator("h1").evaluate(CONTRAST) > 1) == (scheme == "dark")


def test_the_page_is_accessible(report, serious_faults):
    page = report((SAMPLE / "en" / "test.conll").read_text("utf-8"))
    page.select_option("#size", "10")
    assert serious_faults(page) == []


def test_the_pager_does_not_cover_the_focus(report):
    page = report(WRONG_TYPE * 30)
    page.set_viewport_size({"width": 800, "height": 400})
    page.focus("#sentences .previous")
    page.evaluate("scrollTo(0, 0)")
    page.locator("#search").evaluate("field => field.scrollIntoView(false)")
    box = page.locator("#search").bounding_box()
    assert box["y"] + box["height"] <= page.locator("#sentences .pager").bounding_box()["y"]
    assert box["y"] + box["height"] <= 400 - 48


def test_on_a_phone_f1_the_menu_and_the_types_stay_in_sight(report):
    page = report((SAMPLE / "en" / "test.conll").read_text("utf-8"))
    page.set_viewport_size({"width": 360, "height": 640})
    for part in page.locator("nav a, #scores .f1, header dd").all():
        box = part.bounding_box()
        assert box["x"] + box["width"] <= 345
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert page.locator("#scores .scroll").evaluate("box => (box.scrollLeft = 999, box.scrollLeft)")
    assert page.locator("#scores .total th").bounding_box()["x"] > 0
