"""The labelling page's server, through the requests that the page makes."""

import http.client
import json
import shlex
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from random import Random
from threading import Timer
from urllib.parse import urlsplit

import pytest

import nertagger
from nertagger import UserError
from tests.support import SAMPLE, ask, write

pytest.importorskip("fastapi")

POOL = [f"Ada left town {number}." for number in range(9)]
ADA = [[0, 3, "PER"]]


class Tab:
    def __init__(self, page, name=""):
        self.port = page if isinstance(page, int) else urlsplit(page.url).port
        self.name = name

    def ask(self, route, expected=200, **body):
        status, answer = ask(self.port, f"/api/{route}", {"tab": self.name} | body)
        assert status == expected, answer
        return answer

    def next(self):
        answer = self.ask("next")
        self.types = answer["types"]
        return answer["task"]

    def decide(self, task, spans=(), status="answered", expected=200):
        shown = {key: task[key] for key in ("key", "part", "version")}
        return self.ask("decide", expected, **shown, status=status, spans=spans, types=self.types)

    def wait_until(self, condition):
        for _ in range(1200):
            if condition(progress := self.ask("progress")):
                return progress
            assert not progress["model"]["fault"]
            time.sleep(0.1)
        raise TimeoutError


def saved(path="labels.jsonl"):
    return [json.loads(line) for line in Path(path).read_text("utf-8").splitlines()]


def test_each_text_is_asked_once_and_only_answers_are_saved(label):
    tab = Tab(label([*POOL, *POOL, "ADA LEFT TOWN 1", " "], rules={"always": {"PER": ["Ada"]}}))
    asked = []
    while task := tab.next():
        assert task == tab.next()
        asked.append(task["text"].lower().rstrip("."))
        tab.decide(task, [[4, 9, "LOC"]], "skipped" if len(asked) == 3 else "answered")
    assert len(asked) == len(set(asked)) == 9
    entities = [[e.text.lower() for e in x.entities] for x in nertagger.read("labels.jsonl")]
    assert entities == [["left"]] * 8
    tab.ask("ask-skipped")
    assert tab.next()["text"].lower().rstrip(".") == asked[2]


def test_the_same_command_carries_on_and_an_open_page_can_still_answer(label):
    page = label(POOL)
    tab = Tab(page)
    tab.decide(tab.next(), ADA)
    tab.decide(skipped := tab.next(), status="skipped")
    tab.ask("add-type", name="DATE")
    shown = tab.next()
    with pytest.raises(UserError, match="another `label` is using"):
        label(POOL)
    page.close()

    tab.port = Tab(label(POOL)).port
    tab.decide(shown, ADA)
    while task := tab.next():
        tab.decide(task)
    assert sorted(record["text"] for record in saved()) == sorted({*POOL} - {skipped["text"]})
    assert tab.types == ["PER", "LOC", "DATE"]


def test_an_answer_outlives_its_pool(label):
    with label(POOL) as page:
        tab = Tab(page)
        tab.decide(first := tab.next(), ADA)
        lost = tab.next()
    tab.port = Tab(label(["Another text."])).port
    assert "no longer in the pool" in tab.decide(lost, expected=409)["detail"]
    earlier = tab.ask("answered", position=-1)["task"]
    tab.decide(earlier, [[0, 3, "LOC"]])
    assert [(r["text"], r["entities"][0]["label"]) for r in saved()] == [(first["text"], "LOC")]


def test_two_tabs_get_different_texts_and_neither_overwrites_the_other(label):
    page = label(POOL)
    one, other = Tab(page, "one"), Tab(page, "other")
    task = one.next()
    assert other.next()["key"] != task["key"]
    one.decide(task, ADA)
    one.decide(task, ADA)  # As after an answer that was lost on its way back.
    other.decide(task, [], expected=409)
    other.decide(task, status="skipped", expected=409)
    assert [len(record["entities"]) for record in saved()] == [1]


def test_spans_never_land_on_another_spelling_of_their_text(label):
    with label(["Ada Lund left."]) as page:
        tab = Tab(page)
        shown = tab.next()
    tab.port = Tab(label(['-- "Ada Lund left"'])).port
    tab.decide(shown, ADA, expected=409)
    assert saved() == []


def test_a_model_is_scored_only_on_the_chosen_types_and_on_text_that_is_new_to_it(label, english):
    learned = [example.text for example in nertagger.read(SAMPLE / "en/train.conll")[:40]]
    pool = [f"{first} {second}" for first, second in zip(learned[::2], learned[1::2], strict=True)]
    new = [f"Ada left Oslo on day {number}." for number in range(20)]
    with label([*pool, *new], model=english, types=["LOC"]) as page:
        tab = Tab(page)
        assert tab.ask("progress")["hidden_types"] == ["ORG", "PER"]
        while task := tab.next():
            tab.decide(task)
    trials = {r["text"]: r["labelling"]["trial"] for r in saved() if "trial" in r["labelling"]}
    assert trials and trials.keys() <= {*new}
    assert {span[2] for trial in trials.values() for span in trial["predicted"]} == {"LOC"}
    assert Tab(label(["Bo left Oslo."])).next()["spans"]  # The model is remembered.


def test_earlier_answers_do_not_know_a_new_type_until_they_are_reviewed(label):
    page = label(POOL)
    tab, stale = Tab(page), Tab(page, "stale")
    tab.decide(tab.next(), ADA)
    late = stale.next()
    tab.ask("add-type", name=" DATE ")
    stale.decide(late)
    tab.decide(tab.next(), ADA)
    assert [e.unknown_types for e in nertagger.read("labels.jsonl")] == [("DATE",), ("DATE",), ()]
    tab.decide(tab.ask("answered", position=0)["task"], ADA)
    assert tab.ask("progress")["incomplete"]["count"] == 1

    assert "has 2 entities" in tab.ask("remove-type", 422, name="PER")["detail"]
    assert "only in case" in tab.ask("add-type", 422, name="per")["detail"]
    assert tab.ask("remove-type", name="DATE")["types"] == ["PER", "LOC"]
    assert not any("unknown_types" in record for record in saved())


def test_first_labels_are_reviewed_and_lose_their_provenance(label):
    write("notes/a.txt", "Ada left Oslo.")
    rules = {"always": {"PER": ["Ada"]}, "unsure": ["Oslo"]}
    nertagger.prelabel(nertagger.read_documents("notes"), rules=rules).write("first.jsonl")
    tab = Tab(label("first.jsonl", types=None))
    task = tab.next()
    assert (task["spans"], task["unknown"], task["source"]) == (ADA, [[9, 13]], "a.txt")
    assert saved() == []
    tab.decide(task, ADA)
    assert saved()[0]["meta"] == {"file": "a.txt"} and "unknown" not in saved()[0]


def test_the_command_takes_first_labels_as_weak_ones_while_enough_are_left(label):
    texts = [f"Ada left town {number}." for number in range(100)]
    nertagger.prelabel(texts, rules={"always": {"PER": ["Ada"]}}).write("first.jsonl")
    tab = Tab(label("first.jsonl"))
    assert "--weak first.jsonl" in tab.ask("progress")["commands"][0]
    tab.decide(tab.next())
    assert "--weak" not in tab.ask("progress")["commands"][0]


def test_a_large_pool_opens_before_it_is_read_and_names_a_late_fault(label, monkeypatch):
    monkeypatch.setattr("nertagger.web.labelling_page._OPENING_SECONDS", 0)
    lines = [json.dumps({"text": f"Text {number}. " * 9}) for number in range(9000)]
    write("whole.jsonl", "\n".join(lines))
    tab = Tab(label("whole.jsonl"))
    assert len(tab.ask("search", query="Text 8999.")["hits"]) == 1
    assert tab.wait_until(lambda p: p["pool"]["is_read"])["pool"] == {
        "texts": 9000,
        "parts": 9000,
        "is_read": True,
        "fault": None,
    }
    numbers = []
    for _ in range(20):
        tab.decide(task := tab.next())
        numbers.append(task["part"])
    assert max(numbers) > 6000

    write("cut.jsonl", "\n".join([*lines, "{oops}"]))
    tab = Tab(label("cut.jsonl", "other.jsonl"))
    assert "line 9001" in tab.wait_until(lambda p: p["pool"]["is_read"])["pool"]["fault"]
    assert tab.next()


def test_a_table_keeps_its_other_fields_and_odd_text_its_offsets(label):
    text = "😀\ud83d \x1b[0m\u2028Ada\r\n"
    write("pool.jsonl", json.dumps({"id": 7, "body": text}))
    tab = Tab(label("pool.jsonl", columns={"text": "body"}))
    task = tab.next()
    assert task["text"] == text
    tab.decide(task, [[7, 13, "PER"]])
    [record] = saved()
    assert (record["text"], record["meta"]) == (text, {"id": 7})
    assert record["entities"] == [{"start": 8, "end": 11, "label": "PER", "text": "Ada"}]


@pytest.mark.parametrize(
    "spans",
    [[[0, 99, "PER"]], [[3, 3, "PER"]], [[0, 3, "X"]], [[0, n, "PER"] for n in range(1, 17)]],
)
def test_spans_that_no_reader_would_take_are_refused(label, spans):
    tab = Tab(label(POOL))
    tab.decide(tab.next(), spans, expected=422)
    assert saved() == []


def test_a_full_disk_loses_nothing_and_the_answer_can_be_sent_again(label):
    resource = pytest.importorskip("resource")
    tab = Tab(label(POOL))
    tab.decide(tab.next(), ADA)
    task, before = tab.next(), Path("labels.jsonl").read_bytes()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) + 9, limits[1]))
    try:
        refusal = tab.decide(task, ADA, expected=422)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "cannot be written" in refusal["detail"] and tab.next() == task
    assert Path("labels.jsonl").read_bytes() == before
    tab.decide(task, ADA)
    assert len(saved()) == 2


def test_what_is_changed_in_the_file_meanwhile_is_kept(label):
    tab = Tab(label(POOL))
    tab.decide(tab.next(), ADA)
    write("labels.jsonl", Path("labels.jsonl").read_text().replace("PER", "LOC"))
    tab.decide(tab.next(), ADA)
    assert [record["entities"][0]["label"] for record in saved()] == ["LOC", "PER"]
    task = tab.next()
    write("labels.jsonl", damaged := Path("labels.jsonl").read_text() + "{")
    assert "line 3" in tab.decide(task, expected=422)["detail"]
    assert Path("labels.jsonl").read_text() == damaged


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("pool.txt -o theirs.jsonl", "was not written by `label`"),
        ("theirs.jsonl -o theirs.jsonl", "was not written by `label`"),
        ("pool.txt -o taken.jsonl", "belongs to something else"),
        ("pool.txt -o labels.conll", "ends in .jsonl"),
        ("pool.txt -o -", "ends in .jsonl"),
        ("notes -o notes/labels.jsonl", "lies in the pool"),
        ("empty.txt -o labels.jsonl", "no text to label"),
        ("missing.txt -o labels.jsonl", "missing.txt"),
        ("pool.txt -o labels.jsonl --model notes", "notes"),
        ("pool.txt -o labels.jsonl --types PER,per", "only in case"),
    ],
)
def test_a_refusal_leaves_everything_as_it_was(cli, arguments, message):
    for name in ("pool.txt", "notes/a.txt", "taken-model/model.json"):
        write(name, "Ada left.")
    write("theirs.jsonl", '{"text": "Ada left.", "entities": []}\n')
    write("empty.txt", "\n\n")
    before = {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}
    assert message in cli("label", *arguments.split(), "--port", "0", status=2).err
    assert {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")} == before


def test_other_sites_are_refused_and_another_name_needs_the_token(label):
    port = Tab(label(POOL)).port
    for foreign in ({"Origin": "http://example.org"}, {"Host": "example.org"}):
        assert ask(port, "/api/next", {}, foreign)[0] == 403

    page = label(POOL, "other.jsonl", allow_hosts=["example.org"])
    port, token = Tab(page).port, page.url.partition("#token=")[2]
    routes = "next", "text", "answered", "decide", "search", "add-type", "progress"
    assert {ask(port, f"/api/{route}", {})[0] for route in routes} == {401}
    headers = {"Host": "example.org", "Authorization": f"Bearer {token}"}
    assert len(token) > 20 and ask(port, "/api/next", {}, headers)[0] == 200


@contextmanager
def running(*arguments):
    command = [sys.executable, "-m", "nertagger", "label", *arguments, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            line = next(line for line in process.stderr if "Serving on" in line)
            yield process, Tab(int(line.rpartition(":")[2]))
        finally:
            process.kill()


def test_after_30_kills_each_confirmed_answer_is_in_the_file_once():
    write("pool.txt", "".join(f"Ada left town {number}.\n" for number in range(20_000)))
    random, confirmed = Random(0), {}
    for _ in range(30):
        with running("pool.txt", "-o", "labels.jsonl", "--types", "PER,LOC") as (process, tab):
            task = tab.next()
            Timer(random.uniform(0, 0.1), process.kill).start()
            with suppress(OSError, http.client.HTTPException, json.JSONDecodeError):
                while True:
                    if confirmed and random.random() < 0.2:
                        task = tab.ask("answered", position=0)["task"]
                    type_name = random.choice(tab.types)
                    allowed = confirmed.get(task["text"])
                    if allowed:  # Until it is confirmed, either may stand.
                        allowed.add(type_name)
                    tab.decide(task, [[0, 3, type_name]])
                    confirmed[task["text"]] = {type_name}
                    task = tab.next()
        found = {record["text"]: record["entities"][0]["label"] for record in saved()}
        assert len(found) == len(saved())
        assert all(found[text] in allowed for text, allowed in confirmed.items())
    assert len(confirmed) > 30 and len(nertagger.read("labels.jsonl")) == len(found)
    assert len(list(Path().glob(".*partial"))) <= 1


def test_the_model_learns_is_scored_and_is_left_with_its_commands(cli):
    gold = {e.text: e.in_text(e.spans) for e in nertagger.read(SAMPLE / "en/train.conll")}
    write("my pool.txt", "\n".join(gold))
    with running("my pool.txt", "-o", "labels.jsonl", "--types", "PER,LOC,ORG") as (process, tab):
        for _ in range(60):
            task = tab.next()
            tab.decide(task, gold[task["text"]])
        tab.wait_until(lambda p: p["model"]["learned"] == 60 and not p["model"]["is_training"])
        right = 0
        for _ in range(40):
            task = tab.next()
            right += len({*map(tuple, task["spans"])} & {*gold[task["text"]]})
            tab.decide(task, gold[task["text"]])
        progress = tab.ask("progress")
        assert right > 10 and progress["gain"] is not None
        [point] = progress["curve"]
        assert (point["learned"], point["texts"]) == (60, 20) and point["f1"] > 0.25

        process.send_signal(signal.SIGINT)
        assert process.wait(120) == 0
        assert process.stderr.read().split("\n  ")[-2] == progress["commands"][0]
    assert nertagger.load("labels-model").evaluate("labels.jsonl").f1 > 0.9
    assert shlex.split(progress["commands"][0])[2:6] == [
        "labels.jsonl",
        "--best",
        "--text",
        "my pool.txt",
    ]
    cli("init", "labels.jsonl", "-o", "ner.yaml")
    cli("train", "ner.yaml", "training.epochs=1")


def test_a_model_to_start_from_proposes_at_once_learns_a_new_type_and_doubts_a_slip(english):
    pool = [f"Ada left Oslo in {year}." for year in range(1960, 2020)]
    with nertagger.label(pool, "labels.jsonl", model=english, port=0) as page:
        tab = Tab(page)
        assert tab.next()["spans"][:2] == [[0, 3, "PER"], [9, 13, "LOC"]]
        tab.ask("add-type", name="DATE")
        while task := tab.next():
            place = [] if "1999" in task["text"] else [[9, 13, "LOC"]]
            tab.decide(task, [[0, 3, "PER"], *place, [17, 21, "DATE"]])
        doubt = tab.wait_until(lambda progress: progress["doubts"])["doubts"][0]
        assert "1999" in doubt["text"] and doubt["predicted"] == [[9, 13, "LOC"]]
        tab.decide(shown := tab.ask("text", **doubt)["task"], shown["spans"])
        assert doubt not in tab.ask("progress")["doubts"]
    tagger = nertagger.load(page.model)
    assert [e.label for e in tagger("Ada left Oslo in 1987.").entities] == ["PER", "LOC", "DATE"]
    test = SAMPLE / "en/test.conll"
    assert tagger.evaluate(test).recall > nertagger.load(english).evaluate(test).recall / 2
