"""The real server, in a process of its own."""

import asyncio
import base64
import http.client
import json
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

import nertagger
from nertagger.integrations import batching
from tests.support import ask, serving

pytest.importorskip("fastapi")

TEXT = "😀 Ada left Oslo."
CONFIG = """<View><Labels name="ner" toName="doc"><Label value="Person" predicted_values="PER"/>
</Labels><Text name="doc" value="$body"/></View>"""


@pytest.fixture(scope="module")
def port(english):
    with serving(english) as (_, port):
        yield port


def test_concurrent_requests_each_get_the_library_s_own_entities(port, english):
    texts = [[f"{'it is. ' * n}{TEXT}"] * (n % 3) for n in range(64)]
    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(lambda own: ask(port, "/tag", {"texts": own}), texts))
    tagger = nertagger.load(english)
    for own, (status, answer) in zip(texts, answers, strict=True):
        assert status == 200 and [record["text"] for record in answer["records"]] == own
        found = [[nertagger.Entity(**e) for e in r["entities"]] for r in answer["records"]]
        assert found == tagger.predict(own) and all(found)


def test_it_says_that_it_is_up_and_describes_itself(port):
    assert ask(port, "/health")[1]["status"] == "UP"
    request = ask(port, "/openapi.json")[1]["paths"]["/tag"]["post"]["requestBody"]
    assert "texts" in request["content"]["application/json"]["schema"]["properties"]


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        (b'{"texts": [', 400, "Invalid JSON"),
        (b'{"texts": ["\xff"]}', 400, "Invalid JSON"),
        (b"[" * 100_000, 400, "Invalid JSON"),
        ({"texts": "Ada"}, 422, "'texts': Input should be a valid array"),
        ({"texts": ["Ada", None]}, 422, "'texts.1'"),
        ({"text": ["Ada"]}, 422, "'texts': Field required"),
        ({"texts": [""] * 100_001}, 422, "at most 100000"),
    ],
    ids=range(7),
)
def test_a_bad_request_gets_its_status_and_its_cause(port, body, status, message):
    answer = ask(port, "/tag", body)
    assert answer[0] == status and message in answer[1]["detail"]


def test_an_oversized_body_is_refused_before_it_is_sent(port):
    status, answer = ask(port, "/tag", b"", {"Content-Length": str(2**24 + 1)})
    assert status == 413 and "16 MB" in answer["detail"]


def test_a_full_queue_is_refused_and_what_waits_is_tagged_together(monkeypatch):
    from nertagger.integrations.server import make_app

    monkeypatch.setattr(batching, "MAX_WAITING", 3)
    released, batches = threading.Event(), []

    def tag(texts):
        released.wait(60)
        batches.append(len(texts.contents))
        return [[] for _ in texts.contents], 0

    app, statuses = make_app(SimpleNamespace(tag=tag)), []

    async def receive():
        return {"type": "http.request", "body": b'{"texts": ["x"]}'}

    async def send(message):
        if "status" in message:
            statuses.append(message["status"])
            released.set()

    async def crowd():
        scope = {"type": "http", "method": "POST", "path": "/tag", "query_string": b""}
        await asyncio.gather(*(app(scope | {"headers": []}, receive, send) for _ in range(4)))

    asyncio.run(crowd())
    assert statuses == [503, 200, 200, 200] and len(batches) < sum(batches) == 3


def test_label_studio_gets_predictions_under_its_project_s_names(port):
    version = ask(port, "/setup", {"project": "1.1", "schema": CONFIG})[1]["model_version"]
    body = {"tasks": [{"id": 1, "data": {"body": TEXT}}], "label_config": CONFIG, "params": {}}
    [prediction] = ask(port, "/predict", body)[1]["results"]
    [result] = prediction["result"]
    assert prediction["model_version"] == version
    assert (result["from_name"], result["to_name"]) == ("ner", "doc")
    assert result["value"] == {"start": 2, "end": 5, "text": "Ada", "labels": ["Person"]}
    assert ask(port, "/setup", {"schema": "<View/>"})[0] == 422
    foreign = CONFIG.replace("predicted_values", "hint")
    assert "predicted_values" in ask(port, "/setup", {"schema": foreign})[1]["detail"]
    assert "'body'" in ask(port, "/predict", body | {"tasks": [{"data": {}}]})[1]["detail"]


def test_the_page_marks_entities_and_shows_markup_as_text(port, browser):
    page = browser.new_page()
    page.goto(f"http://127.0.0.1:{port}/")
    page.get_by_label("Text").fill(f"{TEXT}\n\n<img src=x>")
    page.click("button")
    page.wait_for_selector("mark")
    assert page.locator("mark").all_text_contents()[:2] == ["AdaPER", "OsloLOC"]
    assert "<" in page.text_content("#result") and not page.locator("img").count()
    page.close()


def test_a_token_is_demanded_and_sigterm_lets_a_request_finish(english):
    body = json.dumps({"texts": [TEXT]}).encode()
    with serving(english, NERTAGGER_TOKEN="sesame") as (process, port):
        basic = "Basic " + base64.b64encode(b"anyone:sesame").decode()
        givens = [{}, *({"Authorization": value} for value in ("Bearer x", "Basic !", basic))]
        assert [ask(port, "/tag", body, given)[0] for given in givens] == [401, 401, 401, 200]

        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
        headers = {"Authorization": "Bearer sesame", "Content-Length": str(len(body))}
        connection.request("POST", "/tag", body[:5], headers)
        ask(port, "/health")  # By now the server has seen the unfinished request.
        process.send_signal(signal.SIGTERM)
        with pytest.raises(ConnectionError):
            while True:
                ask(port, "/health")
        connection.send(body[5:])
        assert json.load(connection.getresponse())["records"][0]["entities"]
        assert process.wait(60) == 0


def test_a_port_in_use_is_a_message(port, english, cli):
    assert "Change --port" in cli("serve", english, "--port", port, status=2).err


def test_a_missing_extra_is_named(english, cli, monkeypatch):
    monkeypatch.delitem(sys.modules, "nertagger.integrations.server", raising=False)
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert "[serve]" in cli("serve", english, status=2).err
