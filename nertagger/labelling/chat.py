"""Asking an OpenAI-compatible server for JSON: several requests at a time, and none twice."""

import hashlib
import json
import os
import sqlite3
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from enum import Enum
from multiprocessing.pool import ThreadPool
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from nertagger.errors import UserError, needs_extra, quote
from nertagger.io.progress import Clock

KEY_VARIABLE = "OPENAI_API_KEY"
# The client waits between them as the server's Retry-After says, or else longer each time.
_RETRIES = 4
# When so many requests fail in a row, the fault is not in their texts.
_MOST_FAILURES = 8

Messages = list[dict[str, str]]


class Fault(Enum):
    """Why a request has no usable answer, in words that follow a count of them."""

    REFUSED = "refused"
    CUT_OFF = "cut off"
    MALFORMED = "not the JSON that was asked for"
    FAILED = "lost to an error of the server or a time-out"


class Answer(NamedTuple):
    content: str = ""
    fault: Fault | None = None


_FAILED = Answer(fault=Fault.FAILED)


class Server(NamedTuple):
    url: str
    model: str
    parallel: int
    timeout: float
    """Seconds for each try."""

    @property
    def address(self) -> str:
        """The URL without the parts that may hold a secret."""
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}".rstrip("/")

    def check(self) -> None:
        try:
            parts = urlsplit(self.url)
            is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_valid = False
        if not is_valid or not self.url.isprintable():
            raise UserError(
                "--llm takes the URL of a server's API, as in http://localhost:8080/v1."
            )
        if self.address.endswith("/chat/completions") or parts.query or parts.fragment:
            raise UserError("--llm takes the URL of the whole API, without /chat/completions or ?.")


class AnswerCache:
    """Each answer is on disk as soon as it has come, under a hash of its request."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._lock = Lock()
        database.execute(
            "CREATE TABLE IF NOT EXISTS answers (key TEXT PRIMARY KEY, content TEXT, fault TEXT)"
        )

    def get(self, key: str) -> Answer | None:
        with self._lock:
            query = "SELECT content, fault FROM answers WHERE key = ?"
            row = self._database.execute(query, [key]).fetchone()
        return row and Answer(json.loads(row[0]), row[1] and Fault[row[1]])

    def put(self, key: str, answer: Answer) -> None:
        row = key, json.dumps(answer.content), answer.fault and answer.fault.name
        with self._lock:
            self._database.execute("INSERT OR REPLACE INTO answers VALUES (?, ?, ?)", row)


@contextmanager
def open_cache(folder: Path) -> Iterator[AnswerCache]:
    path = folder / "answers.sqlite"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        path.touch(0o600)  # The answers quote the user's text.
        database = sqlite3.connect(path, 60, isolation_level=None, check_same_thread=False)
        with closing(database):
            yield AnswerCache(database)
    except (OSError, sqlite3.Error) as error:
        raise UserError(
            f"{path}: cannot keep the answers: {error}. Give another --cache."
        ) from None


class Chat:
    """One run's requests, all for answers in the same JSON schema."""

    def __init__(self, server: Server, schema: Mapping[str, Any], cache: AnswerCache) -> None:
        with needs_extra("llm"):
            import openai

        self._server = server
        self._cache = cache
        self._format: Any = {
            "type": "json_schema",
            "json_schema": {"name": "entities", "strict": True, "schema": schema},
        }
        self._secret = os.environ.get(KEY_VARIABLE, "").strip()
        if not (self._secret.isascii() and self._secret.isprintable()):
            raise UserError(f"{KEY_VARIABLE} holds a character that no key has. Set it again.")
        self._client = openai.OpenAI(
            base_url=server.url,
            api_key=self._secret or "none",  # A local server needs none, but the client does.
            timeout=server.timeout,
            max_retries=_RETRIES,
            # A redirect would take the text to another place than the user was told.
            http_client=openai.DefaultHttpxClient(follow_redirects=False),
        )
        self._sampling: dict[str, Any] = {"temperature": 0}
        self._failures = 0
        self.last_error = ""
        self.stopped = ""
        """Why no further request is sent, once that is so."""

    def key_of(self, messages: Messages) -> str:
        request = self._server.address, self._server.model, self._format, messages
        return hashlib.sha256(json.dumps(request).encode()).hexdigest()

    def cached(self, key: str) -> Answer | None:
        """Return the answer that has come for a request, in this run or an earlier one."""
        answer = self._cache.get(key)
        return None if answer == _FAILED else answer

    def ask_all(self, requests: Mapping[str, Callable[[], Messages]]) -> None:
        """Send the requests, which are given by key. Their answers are then in the cache.

        Those that have failed before may always fail, so they go last, and stop nothing.
        """
        failed_before = {key for key in requests if self._cache.get(key)}

        def ask(key: str) -> None:
            if self.stopped:
                return
            answer = self._ask(requests[key]())
            self._cache.put(key, answer)
            self._failures = self._failures + (key not in failed_before) if answer == _FAILED else 0
            if self._failures >= _MOST_FAILURES:
                self._stop(f"{_MOST_FAILURES} requests in a row have failed")

        clock = Clock("Asking", len(requests))
        # Unlike an executor's, these threads do not keep an interrupted program waiting.
        with self._client, ThreadPool(self._server.parallel) as pool:
            for _ in pool.imap_unordered(ask, sorted(requests, key=failed_before.__contains__)):
                if not self.stopped:
                    clock.advance()

    def _ask(self, messages: Any) -> Answer:
        import openai

        sampling = self._sampling
        try:
            response = self._client.chat.completions.with_raw_response.create(
                model=self._server.model,
                messages=messages,
                response_format=self._format,
                **sampling,
            )
            return _answer_in(json.loads(response.text))
        except openai.APIError as error:
            if error.param == "temperature" and sampling:  # Reasoning models take none.
                self._sampling = {}
                return self._ask(messages)
            if error.code == "content_filter":
                return Answer(fault=Fault.REFUSED)
            # Some servers repeat a key that they reject.
            message = error.message.replace(self._secret, "...") if self._secret else error.message
            self.last_error = quote(message, 300)
            self._stop(_reason_to_stop(error))
        except (ValueError, LookupError, TypeError, AttributeError):
            self.last_error = "an answer that is no chat completion"
        return _FAILED

    def _stop(self, reason: str) -> None:
        if reason and not self.stopped:
            self.stopped = f"{reason} ({self.last_error})"


def _reason_to_stop(error: Any) -> str:
    """Return why other requests would fail as this one did, or nothing if they may not."""
    status = getattr(error, "status_code", 0)
    if status == 402 or "insufficient_quota" in (error.code, error.type):
        return "the quota is used up"
    if status in (401, 403):
        return f"the server does not accept the key in {KEY_VARIABLE}"
    if status in (404, 405):
        return "the server has no such model or path; most APIs' URLs end in /v1"
    if 300 <= status < 400:
        return "the server redirects to another URL"
    return ""


def _answer_in(completion: Any) -> Answer:
    choice = completion["choices"][0]
    message = choice["message"]
    if message.get("refusal") or choice.get("finish_reason") == "content_filter":
        return Answer(fault=Fault.REFUSED)
    if choice.get("finish_reason") == "length":
        return Answer(fault=Fault.CUT_OFF)
    content = message.get("content")
    return Answer(content) if isinstance(content, str) else Answer(fault=Fault.MALFORMED)
