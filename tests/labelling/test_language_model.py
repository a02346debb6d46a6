"""`prelabel --llm`, against a stand-in server on loopback."""

import json
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Barrier, Event, Thread

import pytest
from hypothesis import given
from hypothesis import strategies as st

import nertagger
from nertagger.labelling import chat, prompts
from nertagger.labelling.language_model import align
from tests.labelling.test_lists import marks
from tests.support import write

pytest.importorskip("openai")

TYPES = {"PER": "a person", "LOC": "a place"}
NAMES = {"Ada": "PER", "Bo": "PER", "Oslo": "LOC"}
SOON = {"Retry-After-Ms": "1"}


def completion(content=None, finish_reason="stop", refusal=None):
    message = {"role": "assistant", "content": content, "refusal": refusal}
    return 200, {"choices": [{"message": message, "finish_reason": finish_reason}]}, {}


def listing(*entities):
    return completion(json.dumps({"entities": [{"text": t, "label": k} for t, k in entities]}))


def by_names(text):
    return listing(
        *((word, NAMES[word]) for word in text.replace(".", "").split() if word in NAMES)
    )


def error(status, headers=SOON, **fields):
    return status, {"error": {"message": "no", **fields}}, headers


class StandIn(ThreadingHTTPServer):
    """It gives a text the answers that `script` has for it, and after those the right one."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.script, self.requests, self.keys = {}, [], set()

    @property
    def texts(self):
        return [request["messages"][-1]["content"] for request in self.requests]

    def label(self, *texts, **options):
        return nertagger.prelabel(texts, llm=self.url, llm_model="m", types=TYPES, **options)

    def command(self, *texts):
        types = write("types.yaml", "PER: a person\nLOC: a place\n")
        flags = "--llm", self.url, "--llm-model", "m", "--types", types, "-o", "out.jsonl"
        return "prelabel", write("in.txt", "\n".join(texts)), *flags


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        self.server.keys.add(self.headers["Authorization"])
        text = request["messages"][-1]["content"]
        answer = (self.server.script.get(text) or [by_names]).pop(0)
        status, body, headers = (answer(text) or by_names(text)) if callable(answer) else answer
        content = json.dumps(body).encode()
        headers = {"Content-Type": "application/json", "Content-Length": len(content), **headers}
        with suppress(OSError):  # The client may have given up.
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    with StandIn() as server:
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def written():
    return [json.loads(line) for line in Path("out.jsonl").read_text().splitlines()]


def test_each_text_is_asked_once_by_schema_and_the_user_is_told_first(cli, server):
    command = server.command("Ada left Oslo.", "", "It rained.", "Ada left Oslo.")
    err = cli(*command).err
    assert err.startswith(f"Sending your text to m at {server.url}: 2 requests, of about ")
    assert sorted(server.texts) == ["Ada left Oslo.", "It rained."]
    schema = server.requests[0]["response_format"]["json_schema"]["schema"]
    fields = schema["properties"]["entities"]["items"]["properties"]
    assert list(fields) == ["text", "label"] and fields["label"]["enum"] == ["PER", "LOC"]
    assert "- LOC: a place" in server.requests[0]["messages"][0]["content"]
    assert [len(record["entities"]) for record in written()] == [2, 0, 2]
    assert written()[1]["meta"] == {"prelabel": "model-labelled by m"}

    first = written()
    assert "Sending" not in cli(*command, "--overwrite").err
    assert len(server.requests) == 2 and written() == first


def test_the_key_is_sent_but_neither_stored_nor_shown(cli, server):
    server.script["Bo sang."] = [error(401, message="bad key sk-secret")]
    server.url = server.url.replace("//", "//ada:hunter2@")
    err = cli(*server.command("Ada left.", "Bo sang."), "--parallel", "1", status=2).err
    stored = b"".join(file.read_bytes() for file in Path().rglob("*") if file.is_file())
    for secret in ("sk-secret", "hunter2"):
        assert secret not in err and secret.encode() not in stored
    assert "does not accept the key in OPENAI_API_KEY" in err
    assert Path("runs/.cache/answers.sqlite").stat().st_mode & 0o077 == 0

    server.url = server.url.replace("ada:hunter2@", "")
    server.label("It rained.")
    assert "Bearer sk-secret" in server.keys


def test_several_requests_are_open_at_a_time(server):
    barrier = Barrier(3, timeout=20)
    server.script = {text: [lambda _: barrier.wait() and None] for text in "abc"}
    assert len(server.label(*"abc", parallel=3)) == len(server.requests) == 3


def test_retry_after_is_waited_for_and_a_server_s_errors_are_tried_again(server):
    times = []

    def limited(_):
        times.append(time.monotonic())
        return error(429, {"Retry-After": "1"}) if len(times) == 1 else None

    server.script = {"Ada": [limited, limited], "Bo": [error(500), error(503)]}
    assert list(map(marks, server.label("Ada", "Bo"))) == [[("Ada", "PER")], [("Bo", "PER")]]
    assert times[1] - times[0] >= 0.95


def test_a_request_that_times_out_is_sent_again(server):
    release = Event()
    server.script["Ada"] = [lambda _: release.wait(20) and listing()]
    assert marks(server.label("Ada", timeout=0.5)[0]) == [("Ada", "PER")]
    release.set()


def test_a_text_that_keeps_failing_is_left_out_and_asked_again_by_the_next_run(cli, server):
    server.script["Bo"] = [error(500)] * 5
    command = server.command("Ada", "Bo")
    assert "Left out 1 text or part whose answer was lost" in cli(*command).err
    assert [record["text"] for record in written()] == ["Ada"]
    cli(*command, "--overwrite")
    assert len(written()) == 2 and server.texts.count("Ada") == 1


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (completion(refusal="I cannot."), "refused"),
        (completion('{"entities": []}', "content_filter"), "refused"),
        (error(400, code="content_filter"), "refused"),
        (completion('{"entities": []}', "length"), "cut off"),
        (completion('{"entities": [{"text": "Bo"'), "not the JSON"),
        (completion("Sorry, no."), "not the JSON"),
        (completion("{}"), "not the JSON"),
        (completion(None), "not the JSON"),
    ],
)
def test_an_unusable_answer_is_never_read_as_no_entities(cli, server, answer, reason):
    server.script["Bo sang."] = [answer]
    for _ in range(2):
        err = cli(*server.command("Ada left.", "Bo sang."), "--overwrite").err
        assert f"Left out 1 text or part whose answer was {reason}" in err
        assert [record["text"] for record in written()] == ["Ada left."]
    assert len(server.requests) == 2


def test_invented_repeated_and_mistyped_names_are_dropped_and_counted(cli, server):
    listed = [("Ada", "per"), ("Ada", "PER"), ("Ann", "PER"), ("", "PER"), ("Annual", "EVENT")]
    server.script["Ada saw the Annual."] = [listing(*listed)]
    err = cli(*server.command("Ada saw the Annual.")).err
    assert [(e["text"], e["label"]) for e in written()[0]["entities"]] == [("Ada", "PER")]
    assert "2 strings from its answers: not in the text" in err
    assert "1 string from its answers: listed more often" in err
    assert "1 string from its answers: of a type that was not asked for" in err


@pytest.mark.parametrize(
    ("text", "listed", "expected"),
    [
        ("Jordan saw Jordan", "Jordan/PER,Jordan/LOC", [(0, 6, "PER"), (11, 17, "LOC")]),
        ("May I see Bo and May", "Bo/PER,May/PER", [(0, 3, ""), (10, 12, "PER"), (17, 20, "PER")]),
        ("Bank of Oslo in Oslo", "Oslo/LOC,Bank of Oslo/ORG", [(0, 12, "ORG"), (16, 20, "LOC")]),
        ("Bo, Ada, Bo", "Ada/A,Bo/B,Bo/C", [(0, 2, "B"), (4, 7, "A"), (9, 11, "C")]),
        ("😀 O ' Neil\nJr", "O'Neil Jr/PER", [(2, 13, "PER")]),
        ("他去了北京大学和北京", "北京大学/ORG,北京/LOC", [(3, 7, "ORG"), (8, 10, "LOC")]),
    ],
)
def test_strings_are_aligned_by_their_order(text, listed, expected):
    pairs = [tuple(item.split("/")) for item in listed.split(",")]
    assert sorted(align(text, pairs, Counter())) == expected


@given(
    st.lists(st.sampled_from(["Ada left. ", "北京。", "x" * 300, " ", "\n\n", "a, "]), max_size=60)
)
def test_parts_cover_the_text_and_are_short(pieces):
    text = "".join(piece * 9 for piece in pieces).replace("x" * 300, "x" * 300 + " ") + "."
    parts = [text[start:end] for start, end in prompts.parts_of(text)]
    assert "".join(parts) == text and all(map(str.strip, parts))
    assert max(len(part.strip().encode()) for part in parts) <= 1600


def test_a_long_text_is_asked_in_parts_and_loses_only_the_one_that_fails(server):
    text = " ".join(f"Ada spent day {number} in Oslo." for number in range(200))
    [whole] = server.label(text)
    assert whole.text == text and len(whole.spans) == 400 and len(server.texts) > 2

    start, end = prompts.parts_of(text)[1]
    server.script[text[start:end]] = [completion(refusal="No.")]
    before, after = server.label(text, cache="other")
    assert (before.text, after.text) == (text[:start], text[end:])
    assert after.meta["prelabel_offset"] == end
    assert {entity.text for entity in after.entities} == {"Ada", "Oslo"}


def test_an_exhausted_quota_stops_the_run_with_all_that_it_has(cli, server):
    texts = [f"Ada {number}" for number in range(6)]
    server.script["Ada 2"] = [error(429, code="insufficient_quota")] * 5
    command = *server.command(*texts), "--parallel", "1"
    assert "with 2 texts labelled, as the quota is used up" in cli(*command, status=2).err
    assert [record["text"] for record in written()] == texts[:2] and "Ada 3" not in server.texts
    server.requests.clear()
    cli(*command, "--overwrite")
    assert sorted(server.texts) == texts[2:] and len(written()) == 6


@pytest.mark.parametrize(
    ("answer", "message", "requests"),
    [
        (error(404), "no such model or path", 1),
        (error(307, {"Location": "/elsewhere"}), "redirects", 1),
        (error(400, message="response_format is not known"), "response_format is not known", 8),
        ((200, "<html>", {}), "no chat completion", 8),
    ],
)
def test_a_server_that_cannot_serve_is_not_sent_the_whole_archive(
    server, answer, message, requests
):
    texts = list(map(str, range(30)))
    server.script = {text: [answer] for text in texts}
    with pytest.raises(nertagger.Unfinished, match=message) as raised:
        server.label(*texts, parallel=1)
    assert len(server.requests) == requests and not raised.value.labelled


def test_texts_that_always_fail_keep_no_other_from_being_asked(server):
    bad = [f"bad {number}" for number in range(12)]
    server.script = {text: [error(400)] * 3 for text in bad}
    with pytest.raises(nertagger.Unfinished):
        server.label(*bad, "Ada", parallel=1)
    assert [example.text for example in server.label(*bad, "Ada", parallel=1)] == ["Ada"]


def test_a_name_in_another_case_or_with_another_ending_is_not_known(server):
    text = "Aspirin в Москве, aspirin"
    answer = listing(("aspirin", "PER"), ("Москва", "LOC"))[1]["choices"][0]["message"]["content"]
    server.script[text] = [completion(f"<think>So.</think>\n```json\n{answer}\n```")]
    assert marks(server.label(text)[0]) == [("aspirin", "PER"), ("Aspirin", "?"), ("Москве", "?")]


def test_a_server_that_is_down_is_named(server, monkeypatch):
    monkeypatch.setattr(chat, "_RETRIES", 0)
    with StandIn() as closed:
        pass
    with pytest.raises(nertagger.UserError, match=f"{closed.url} gave no usable answer"):
        closed.label("Ada")


def test_a_model_that_takes_no_temperature_is_asked_without(server):
    server.script["Ada"] = [error(400, param="temperature")]
    assert len(server.label("Ada", "Bo", parallel=1)) == 2
    assert [request.get("temperature") for request in server.requests] == [0, None, None]


def test_after_a_kill_no_answer_is_asked_for_again(cli, server):
    texts = [f"Ada {number}" for number in range(6)]
    reached, release = Event(), Event()
    server.script["Ada 3"] = [lambda _: reached.set() or (release.wait(60) and None)]
    command = *server.command(*texts), "--parallel", "1"
    with subprocess.Popen([sys.executable, "-m", "nertagger", *map(str, command)]) as process:
        assert reached.wait(60)
        process.kill()
    release.set()
    assert not Path("out.jsonl").exists()
    cli(*command)
    assert server.texts == [*texts[:4], *texts[3:]] and len(written()) == 6


def test_the_most_similar_checked_sentences_are_shown_before_the_text(server):
    checked = [(f"Bo sang song {number}.", [(0, 2, "PER")]) for number in range(9)]
    checked.insert(3, ("Ferries leave Lund on Monday.", [(14, 18, "LOC"), (22, 28, "DAY")]))
    server.label("Ferries leave Oslo.", examples=checked)
    *_, shown, answer, text = [message["content"] for message in server.requests[0]["messages"]]
    assert (shown, text) == ("Ferries leave Lund on Monday.", "Ferries leave Oslo.")
    assert json.loads(answer) == {"entities": [{"text": "Lund", "label": "LOC"}]}
    assert len(server.requests[0]["messages"]) == 10


def test_rules_overrule_the_model(server):
    rules = {"always": {"ORG": ["Oslo Mills"]}, "never": ["Bo"], "unsure": ["Ada", "tea"]}
    [example] = server.label("Ada and Bo had tea at Oslo Mills.", rules=rules)
    assert marks(example) == [("Ada", "PER"), ("Oslo Mills", "ORG"), ("tea", "?")]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"llm": "localhost:8080"}, "takes the URL"),
        ({"llm": "http://127.0.0.1:x/v1"}, "takes the URL"),
        ({"llm": "http://127.0.0.1:1/v1?key=a"}, "takes the URL"),
        ({"llm": None}, "Add llm="),
        ({"types": None}, "needs llm_model= and types="),
        ({"types": {"PER": "a", "per": "b"}}, "only in letter case"),
        ({"types": {"PER": ["a"]}}, "a type and its description"),
        ({"examples": [("Ada", [(0, 3, "NAME")])]}, "none of types="),
    ],
)
def test_nothing_is_sent_with_bad_settings(server, change, message):
    with pytest.raises(nertagger.UserError, match=message):
        nertagger.prelabel(
            ["Ada"], **{"llm": server.url, "llm_model": "m", "types": TYPES} | change
        )
    assert not server.requests
