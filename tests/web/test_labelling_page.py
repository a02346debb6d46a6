"""The labelling page, driven in headless Chromium by what a person sees."""

import json
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.support import write

pytest.importorskip("fastapi")
expect = pytest.importorskip("playwright.sync_api").expect

TEXT = "Ada Lund left the Bank of New York."
RULES = {"always": {"PER": ["Ada"], "LOC": ["Bank"]}}


@pytest.fixture
def visit(browser):
    """Opens a tab. A script's error, or a request to any other server, fails the test."""
    contexts, faults = [], []

    def open_tab(served, **options):
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.set_default_timeout(20_000)
        root = served.url.partition("/#")[0]
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("request", lambda sent: sent.url.startswith(root) or faults.append(sent.url))
        page.goto(served.url)
        expect(text_box(page)).to_be_focused()
        return page

    yield open_tab
    for context in contexts:
        context.close()
    assert faults == []


def text_box(page):
    return page.get_by_label("The text to label")


def word(page, text):
    return text_box(page).get_by_text(text, exact=True).last


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def press(page, keys):
    for key in keys.split():
        page.keyboard.press(key)


def marks(page):
    return [text.replace("\u2060", "|") for text in page.locator("mark").all_text_contents()]


def expect_answers(page, number):
    expect(page.get_by_text(f"{number} answer{'s' * (number != 1)} saved")).to_be_visible()
    expect(page.get_by_role("main")).to_have_attribute("aria-busy", "false")


def saved():
    records = map(json.loads, Path("labels.jsonl").read_text("utf-8").splitlines())
    return [
        [(r["text"][e["start"] : e["end"]], e["label"]) for e in r["entities"]] for r in records
    ]


def drag(page, first, last):
    word(page, first).hover()
    page.mouse.down()
    word(page, last).hover()
    page.mouse.up()


EXPECTED = [[("Ada Lund", "PER"), ("Bank of New York", "ORG"), ("New York", "LOC")]]


def test_by_keyboard_alone(label, visit):
    page = visit(label([TEXT], types=["PER", "LOC", "ORG"], rules=RULES))
    assert marks(page) == ["Ada|PER", "Bank|LOC"]
    press(page, "ArrowDown Shift+ArrowRight")
    expect(page.get_by_text("“Ada Lund” is PER.")).to_be_visible()
    press(page, "ArrowRight 2 Delete ArrowDown 3" + " Shift+ArrowRight" * 3)
    press(page, "ArrowRight ArrowLeft Control+Shift+ArrowLeft 2 1 z Enter")
    expect(page.get_by_text("No text is left")).to_be_visible()
    assert saved() == EXPECTED


def test_by_mouse(label, visit):
    page = visit(label([TEXT], types=["PER", "LOC", "ORG"], rules=RULES))
    drag(page, "Lund", "Ada")
    button(page, "PER").click()
    word(page, "left").click()
    button(page, "LOC").click()
    button(page, "Delete").click()
    word(page, "Bank").click()
    button(page, "ORG").click()
    word(page, "York").click(modifiers=["Shift"])
    drag(page, "New", "York")
    button(page, "LOC").click()
    button(page, "Accept").click()
    expect_answers(page, 1)
    assert saved() == EXPECTED


def test_a_drag_selects_words_inside_an_entity_and_replaces_a_proposal_inside_them(label, visit):
    page = visit(label([TEXT], types=["PER", "ORG"], rules={"always": {"PER": ["Bank"]}}))
    drag(page, "Bank", "York")
    press(page, "2")
    for _ in range(2):
        box = word(page, "York").bounding_box()
        page.mouse.move(box["x"] + 2, box["y"] + 9)
        page.mouse.down()
        page.mouse.move(box["x"] + 25, box["y"] + 9)
        page.mouse.up()
    press(page, "1")
    assert marks(page) == ["Bank of New York|PER|ORG", "York|PER"]
    page.reload()
    expect(page.locator("mark")).to_have_count(2)
    press(page, "z")
    expect(page.locator("mark")).to_have_count(1)
    assert marks(page) == ["Bank of New York|ORG"]


def test_by_touch_on_a_phone(label, visit):
    served = label([TEXT], types=["PER", "LOC", "ORG"], rules=RULES)
    page = visit(served, has_touch=True, is_mobile=True, viewport={"width": 360, "height": 640})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    word(page, "Ada").tap()
    button(page, "End later").tap()
    for target in (word(page, "New"), word(page, "York"), button(page, "LOC"), word(page, "Bank")):
        target.tap()
    for name in ("ORG", "End later", "End later", "Accept"):
        button(page, name).tap()
    expect_answers(page, 1)
    assert saved() == EXPECTED


@pytest.mark.parametrize(
    ("text", "keys", "entity"),
    [
        ("👩‍👩‍👧 🇳🇴 𝒜da e\u0301", "ArrowRight ArrowRight ArrowRight", "𝒜da"),
        ("قالت BBC إن عمر وصل", "ArrowLeft ArrowLeft ArrowLeft ArrowLeft", "عمر"),
        ("서울에서 왔다", "ArrowRight w Shift+ArrowLeft Shift+ArrowLeft", "서울"),
        ("我在北京。", "ArrowRight ArrowRight ArrowRight Shift+ArrowRight", "北京"),
        ("दिल्ली से", "ArrowRight", "दिल्ली"),
        ("a\r\n\r\nb\tAda", "ArrowRight ArrowRight ArrowRight", "Ada"),
    ],
)
def test_offsets_are_exact_in_any_script(label, visit, text, keys, entity):
    page = visit(label([text]))
    press(page, f"{keys} 1 Enter")
    expect_answers(page, 1)
    assert saved() == [[(entity, "PER")]]


def test_right_to_left_text_runs_leftward(label, visit):
    page = visit(label(["BBC قالت إن عمر وصل"], rules={"always": {"PER": ["BBC", "عمر"]}}))
    lefts = [word(page, text).bounding_box()["x"] for text in ("BBC", "قالت", "إن", "عمر", "وصل")]
    assert lefts == sorted(lefts, reverse=True)


def test_markup_in_texts_types_and_file_names_stays_text(label, visit):
    markup = "<img src=x onerror=alert(1)>"
    write(f"notes/{markup}.txt", f"{markup} &amp;")
    page = visit(label("notes", types=[markup]))
    press(page, "ArrowRight 1 /")
    page.keyboard.type("<img\n")
    expect(page.get_by_text("1 text shown")).to_be_visible()
    assert "&amp;" in text_box(page).inner_text() and not page.locator("img").count()
    expect(page.get_by_text(f"{markup}.txt")).to_be_visible()


def test_skip_undo_and_going_back(label, visit):
    page = visit(label(["Ada sang.", "Bo sang.", "Mia sang."]))
    first = text_box(page).inner_text().split()[0]
    press(page, "ArrowRight 1 Enter")
    expect_answers(page, 1)
    press(page, "z")
    expect_answers(page, 0)
    assert saved() == [] and marks(page) == [f"{first}|PER"]
    button(page, "Accept").dblclick()
    expect_answers(page, 1)
    press(page, "s")
    expect(page.get_by_text("1 skipped")).to_be_visible()
    press(page, "b")
    expect(page.get_by_text("Your answer 1.")).to_be_visible()
    press(page, "ArrowDown 2 Enter")
    expect(page.get_by_text("Saved.", exact=True)).to_be_visible()
    expect(text_box(page)).not_to_contain_text(first)
    assert saved() == [[(first, "LOC")]]
    press(page, "z")
    expect(page.get_by_text("Undone.")).to_be_visible()
    assert saved() == [[(first, "PER")]]


def test_undone_answers_come_back_with_their_marks(label, visit):
    page = visit(label([f"Ada sang {number}." for number in range(20)]))
    for count, key in enumerate("12", 1):
        press(page, f"ArrowRight {key} Enter")
        expect_answers(page, count)
    before = Path("labels.jsonl").read_text()
    for count in (1, 0):
        press(page, "z")
        expect_answers(page, count)
    page.reload()
    for count in (0, 1):
        expect_answers(page, count)
        press(page, "Enter")
    expect_answers(page, 2)
    assert Path("labels.jsonl").read_text() == before


def test_adding_a_type_leaves_the_entity_that_was_just_marked(label, visit):
    page = visit(label([TEXT]))
    press(page, "ArrowRight 1 t")
    page.keyboard.type("DATE\n")
    expect(button(page, "DATE")).to_be_visible()
    assert marks(page) == ["Ada|PER"]


def test_a_rare_type_is_added_and_its_texts_are_searched_for(label, visit):
    page = visit(label([*(f"Ada sang {n}." for n in range(50)), "Gout hurts.", "gout again"]))
    press(page, "Enter")
    expect_answers(page, 1)
    press(page, "/")
    page.keyboard.type("GOUT\n")
    expect(page.get_by_text("2 texts shown")).to_be_visible()
    press(page, "Enter")
    expect(page.get_by_text("Search result 1 of 2")).to_be_visible()
    press(page, "ArrowRight t")
    page.keyboard.type("DISEASE\n")
    expect(page.get_by_text("“Gout” is DISEASE.")).to_be_visible()
    press(page, "Enter")
    expect(text_box(page)).to_have_text("gout again")
    expect(page.get_by_role("row", name="DISEASE")).to_have_text("DISEASE1")
    button(page, "Review them").click()
    expect(page.get_by_text("Not yet labelled for DISEASE")).to_be_visible()


def test_a_reload_and_a_stopped_server_lose_no_mark(label, visit):
    pool = [f"Ada sang {number}." for number in range(9)]
    served = label(pool)
    page = visit(served)
    press(page, "ArrowRight 1")
    shown = text_box(page).inner_text()
    page.reload()
    expect(text_box(page)).to_have_text(shown)
    served.close()
    press(page, "Enter")
    expect(page.get_by_role("alert")).to_contain_text("has not confirmed this")
    label(pool, port=urlsplit(served.url).port)
    press(page, "Enter")
    expect_answers(page, 1)
    assert saved() == [[("Ada", "PER")]] and not page.get_by_role("alert").is_visible()


def test_a_tab_is_told_that_another_has_answered(label, visit):
    served = label(["Ada sang."])
    one, other = visit(served), visit(served)
    press(one, "ArrowRight 1 Enter")
    expect_answers(one, 1)
    press(other, "ArrowRight 2 Enter")
    expect(other.get_by_role("alert")).to_contain_text("in another tab")
    assert marks(other) == ["Ada|PER"] and saved() == [[("Ada", "PER")]]
    press(other, "z")
    expect(other.locator("mark")).to_contain_text("LOC")


def test_the_token_comes_from_the_address_or_is_asked_for(label, visit, monkeypatch):
    monkeypatch.setenv("NERTAGGER_TOKEN", "se&same#")
    page = visit(label([TEXT]))
    assert "#" not in page.url
    page.evaluate("sessionStorage.clear()")
    page.reload()
    expect(page.get_by_role("alert")).to_have_text("This server needs its token.")
    page.get_by_label("Token").fill("wrong")
    button(page, "Open").click()
    expect(page.get_by_role("alert")).to_have_text("That token is wrong.")
    page.get_by_label("Token").fill("se&same#")
    button(page, "Open").click()
    expect(text_box(page)).to_have_text(TEXT)


def test_the_whole_page_is_accessible(label, visit, serious_faults):
    """With a part's context, a search, a curve, and marks of twelve types."""
    trial = {"learned": 9, "predicted": [[0, 3, "PER"]], "by_half": []}
    records = (
        {"text": f"Ada {n}", "entities": [[0, 3, "PER"]], "labelling": {"part": 0, "trial": trial}}
        for n in range(30)
    )
    write("labels.jsonl", "\n".join(map(json.dumps, records)))
    names = [f"T{letter}" for letter in "abcdefghijkl"]
    document = "".join(f"{' '.join(names)} came {n} times today.\n" for n in range(60))
    rules = {"always": {name: [name] for name in names}}
    page = visit(label([document], types=names, rules=rules))
    page.get_by_label("Search the pool").fill("Ada")
    button(page, "Search").click()
    expect(page.get_by_text("20 texts shown")).to_be_visible()
    word(page, "came").click()
    expect(page.get_by_text("F1 was 100")).to_be_visible()
    expect(page.get_by_text("Worth labelling more? Yes")).to_be_visible()
    expect(page.get_by_role("img", name="Learning curve")).to_be_visible()
    colour = "marks => marks.map(mark => getComputedStyle(mark).backgroundColor)"
    assert len(set(page.locator("mark").evaluate_all(colour))) == 12
    assert serious_faults(page) == []
