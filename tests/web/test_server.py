"""The real server, in a process of its own."""

import asyncio
import base64
import http.client
import json
import re
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

import nertagger
from tests.support import ask, serving

pytest.importorskip("fastapi")

from nertagger.web import batching, guards, server

TEXT = "😀 Ada left Oslo."
CONFIG = """<View><Labels name="ner" toName="doc"><Label value="Person" predicted_values="PER"/>
</Labels><Text name="doc" value="$body"/></View>"""


def run(coroutine):
    """In a thread of its own, since the browser's loop holds this one."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, coroutine).result()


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
        ({"texts": [], "a": 1, "b": 2}, 422, "there is no key 'a'"),
        ({"texts": [""] * 100_001}, 422, "at most 100000"),
    ],
    ids=range(8),
)
def test_a_bad_request_gets_its_status_and_its_cause(port, body, status, message):
    answer = ask(port, "/tag", body)
    assert answer[0] == status and message in answer[1]["detail"]


def test_an_oversized_body_is_refused_before_it_is_sent(port):
    status, answer = ask(port, "/tag", b"", {"Content-Length": str(2**24 + 1)})
    assert status == 413 and "16 MB" in answer["detail"]


def test_a_full_queue_is_refused_and_what_waits_is_tagged_together(monkeypatch):
    monkeypatch.setattr(batching, "MAX_WAITING", 3)
    released, batches = threading.Event(), []

    def tag(texts):
        released.wait(60)
        batches.append(len(texts.contents))
        return [[] for _ in texts.contents]

    app, statuses = server.make_app(SimpleNamespace(tag=tag), "id"), []

    async def receive():
        return {"type": "http.request", "body": b'{"texts": ["x"]}'}

    async def send(message):
        if "status" in message:
            statuses.append(message["status"])
            released.set()

    async def crowd():
        scope = {"type": "http", "method": "POST", "path": "/tag", "query_string": b""}
        await asyncio.gather(*(app(scope | {"headers": []}, receive, send) for _ in range(4)))

    run(crowd())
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
    mixed = [{"id": 7, "data": {"body": 3}}, *body["tasks"]]
    results = ask(port, "/predict", body | {"tasks": mixed})[1]["results"]
    assert results[0]["result"] == [] and results[1] == prediction
    assert "'body'" in ask(port, "/predict", body | {"tasks": [{"data": {}}]})[1]["detail"]


def test_the_page_marks_entities_and_shows_markup_as_text(port, browser, serious_faults):
    page = browser.new_page()
    page.goto(f"http://127.0.0.1:{port}/")
    page.get_by_label("Text").fill(f"{TEXT}\n\n<img src=x>")
    page.click("button")
    page.wait_for_selector("mark")
    ada, oslo = page.locator("mark").all()[:2]
    assert re.fullmatch(r"Ada\u2060PER \d+\.\d%", ada.inner_text())
    colour = "mark => getComputedStyle(mark).backgroundColor"
    assert ada.evaluate(colour) != oslo.evaluate(colour)
    assert "<" in page.text_content("#result") and not page.locator("img").count()
    assert serious_faults(page) == []
    page.get_by_role("link", name="API").click()
    page.get_by_text("POST /tag").wait_for()
    assert serious_faults(page) == []
    page.close()


def test_the_page_says_that_it_is_busy_or_what_went_wrong(english, browser):
    expect = pytest.importorskip("playwright.sync_api").expect
    page, held = browser.new_page(), []
    with serving(english, NERTAGGER_TOKEN="sesame") as (_, port):
        page.goto(f"http://127.0.0.1:{port}/")
        tag = page.get_by_role("button", name="Tag")
        page.get_by_label("Text").fill("Ada left Oslo.\nBBC قالت إن الوفد وصل")
        tag.click()
        expect(page.get_by_role("alert")).to_contain_text("needs its token")
        page.get_by_label("Token").fill("sésame")
        tag.click()
        expect(page.get_by_role("alert")).to_have_text("That token is wrong.")
        page.get_by_label("Token").fill("sesame")
        page.route("**/tag", lambda route: held.append(route))
        tag.dblclick()
        expect(page.get_by_role("status")).to_have_text("Tagging…")
        page.wait_for_timeout(100)
        [route] = held
        route.continue_()
        expect(page.get_by_role("status")).to_contain_text("entities")
        lines = page.locator("#result > *").all()
        assert [line.get_attribute("dir") for line in lines] == ["ltr", "rtl"]
        page.unroute("**/tag")
    tag.click()
    expect(page.get_by_role("alert")).to_contain_text("Is it still running?")
    page.close()


def test_a_token_is_demanded_and_sigterm_lets_a_request_finish(english, port):
    first_port = port
    body = json.dumps({"texts": [TEXT]}).encode()
    with serving(english, NERTAGGER_TOKEN="sesame\n") as (process, port):
        again = ask(port, "/setup", {}, {"Authorization": "Bearer sesame"})[1]
        assert again == ask(first_port, "/setup", {})[1]  # Or Label Studio would predict anew.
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


@pytest.mark.parametrize("token", ["sésame", "\n", "a\nb"])
def test_a_token_that_no_header_can_carry_is_refused_at_the_start(english, cli, monkeypatch, token):
    monkeypatch.setenv("NERTAGGER_TOKEN", token)
    assert "ASCII" in cli("serve", english, "--port", "0", status=2).err


def test_only_this_machine_s_names_and_the_server_s_own_page_are_answered(port):
    statuses = {
        ("Host", f"localhost:{port}"): 200,
        ("Host", f"[::1]:{port}"): 200,
        ("Origin", f"http://127.0.0.1:{port}"): 200,
        ("Host", "evil.example"): 403,
        ("Host", "localhost.evil.example"): 403,
        ("Host", "[broken"): 403,
        ("Origin", "https://evil.example"): 403,
        ("Origin", f"http://127.0.0.1:{port + 1}"): 403,
        ("Origin", "null"): 403,
    }
    for (name, value), status in statuses.items():
        headers = {name: value, "Content-Type": "text/plain"}
        assert ask(port, "/tag", {"texts": [TEXT]}, headers)[0] == status, value


class Client:
    """One request to an application in this process. Its body may stall, or be abandoned."""

    def __init__(self, app, body, finished=True, headers=None):
        self.incoming = asyncio.Queue()
        self.incoming.put_nowait({"type": "http.request", "body": body, "more_body": not finished})
        self.status = None
        pairs = [(name.encode(), value.encode()) for name, value in (headers or {}).items()]
        scope = {"type": "http", "method": "POST", "path": "/tag", "query_string": b""}
        self.task = asyncio.create_task(
            app(scope | {"headers": pairs}, self.incoming.get, self.send)
        )

    async def send(self, message):
        self.status = message.get("status", self.status)

    async def answer(self):
        await self.task
        return self.status


@pytest.mark.parametrize(
    ("hosts", "headers", "status"),
    [
        (["NER.example"], {"host": "ner.example:443", "origin": "https://ner.example"}, 200),
        (["ner.example"], {"host": "localhost", "origin": "https://ner.example"}, 200),
        (["ner.example"], {"host": "ner.example", "origin": "https://evil.example"}, 403),
        (None, {"host": "any.example"}, 200),
        (None, {"host": "any.example", "sec-fetch-site": "cross-site"}, 403),
    ],
)
def test_a_proxy_s_name_can_be_allowed_and_an_open_server_takes_any(hosts, headers, status):
    app = server.make_app(SimpleNamespace(tag=lambda _: ([], 0)), "id", hosts=hosts)

    async def call():
        return await Client(app, b'{"texts": []}', headers=headers).answer()

    assert run(call()) == status


def test_stalled_uploads_are_counted_and_timed_out_and_block_no_small_request(english, monkeypatch):
    monkeypatch.setattr(guards, "UPLOAD_SECONDS", 0.2)
    monkeypatch.setattr(guards, "MAX_UPLOADING", 250_000)
    app = server.make_app(nertagger.load(english).engine, "id")

    async def crowd():
        clients = [Client(app, b" " * 100_000, finished=False) for _ in range(3)]
        clients.append(Client(app, b'{"texts": ["Ada"]}'))
        statuses = [await client.answer() for client in clients]
        return [*statuses, await Client(app, b'{"texts": []}' + b" " * 200_000).answer()]

    assert run(crowd()) == [408, 408, 503, 200, 200]


def test_an_abandoned_request_is_not_tagged_to_its_end(english, monkeypatch):
    engine = nertagger.load(english, threads=1).engine
    begun, released, chunks = threading.Event(), threading.Event(), []
    emit = engine.backend.emit

    def held_emit(batch, *rest):
        chunks.append(batch.tokens()[0])
        begun.set()
        released.wait(60)
        return emit(batch, *rest)

    monkeypatch.setattr(engine.backend, "emit", held_emit)
    app = server.make_app(engine, "id")

    async def abandon():
        client = Client(app, json.dumps({"texts": ["Ada left Oslo."] * 50_000}).encode())
        await asyncio.to_thread(begun.wait, 60)
        client.incoming.put_nowait({"type": "http.disconnect"})
        await client.answer()
        await asyncio.sleep(0)
        released.set()
        return await Client(app, json.dumps({"texts": ["Bo" + " " * 40_000]}).encode()).answer()

    assert run(abandon()) == 200 and chunks == ["Ada", "Bo"]


def test_the_api_s_page_works_with_a_token_behind_a_prefix_and_loads_nothing_else(english, browser):
    with serving(english, NERTAGGER_TOKEN="sesame") as (_, port):
        page, root, asked = browser.new_page(), f"http://127.0.0.1:{port}/", []

        def proxy(route):
            asked.append(route.request.url)
            route.fulfill(response=route.fetch(url=route.request.url.replace("/ner/", "/")))

        page.route(f"{root}ner/**", proxy)
        page.goto(f"{root}ner/docs")
        tag = page.locator("section", has_text="POST /tag")
        for token, answer in (("", "needs its token"), ("sesame", '"label": "PER"')):
            page.get_by_label("Token").fill(token)
            tag.get_by_role("button").click()
            tag.get_by_role("status").filter(has_text=answer).wait_for()
        assert {"400", "401", "413", "503"} <= {*tag.locator("dt").all_text_contents()}
        assert {url.removeprefix(root) for url in asked if "ner/static/" not in url} == {
            "ner/docs",
            "ner/openapi.json",
            "ner/tag",
        }
        page.close()


def test_a_port_in_use_is_a_message(port, english, cli):
    assert "Change --port" in cli("serve", english, "--port", port, status=2).err


def test_a_missing_extra_is_named(english, cli, monkeypatch):
    monkeypatch.delitem(sys.modules, "nertagger.web.server", raising=False)
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert "[serve]" in cli("serve", english, status=2).err
