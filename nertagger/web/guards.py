"""What keeps other people's web pages, and slow or greedy clients, from a server."""

import asyncio
import base64
import ipaddress
import secrets
from collections.abc import Collection
from typing import TypeVar
from urllib.parse import urlsplit

from fastapi import HTTPException, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ValidationError
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from nertagger.errors import UserError, quote
from nertagger.io.files import MAX_LINE

UPLOAD_SECONDS = 30
MAX_UPLOADING = 64 * 2**20
# A body up to this size is read even when others fill the limit, so that they cannot block it.
_SMALL_BODY = 2**16
# No one can register these. The second is how a container reaches its host.
_LOCAL_NAMES = "localhost", "host.docker.internal"

Body = TypeVar("Body", bound=BaseModel)


class LocalOnly:
    """Refuses the requests that a page of another site makes a browser send.

    Such a page can post to localhost, and can read the answer by pointing its own name there.
    `hosts` are the further names that a server on localhost answers to. None allows any.
    """

    def __init__(self, app: ASGIApp, hosts: Collection[str] | None) -> None:
        self._app = app
        self._hosts = None if hosts is None else {_host_name(host) for host in hosts}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and (fault := self._fault(scope)):
            await JSONResponse({"detail": fault}, 403)(scope, receive, send)
        else:
            await self._app(scope, receive, send)

    def _fault(self, scope: Scope) -> str | None:
        headers = Headers(scope=scope)
        if self._hosts is None:
            is_foreign = headers.get("sec-fetch-site") == "cross-site" and scope["method"] != "GET"
            return "A page of another site cannot call this server." if is_foreign else None
        advice = "If a proxy gives this server that name, start it with --allow-host NAME."
        host = headers.get("host", "localhost")
        if not (is_loopback(name := _host_name(host)) or name in self._hosts):
            return f"This server answers to localhost, not to {quote(host)}. {advice}"
        origin = headers.get("origin")
        if origin in (None, f"http://{host}", f"https://{host}"):
            return None
        if _host_name(origin or "") in self._hosts:
            return None
        return f"A page from {quote(origin)} cannot call this server. {advice}"


def is_loopback(name: str) -> bool:
    try:
        address = ipaddress.ip_address(name)
    except ValueError:
        return name in _LOCAL_NAMES or name.endswith(".localhost")
    return address.is_loopback


def _host_name(address: str) -> str:
    """Return the name in a host or a URL, in lower case and without its port."""
    try:
        return urlsplit(address if "//" in address else f"//{address}").hostname or address
    except ValueError:
        return address


def checked_token(token: str) -> str:
    """Return it without the line break that a file of secrets ends in."""
    token = token.strip()
    if not (token and token.isascii() and token.isprintable()):
        raise UserError(
            "NERTAGGER_TOKEN must be made of ASCII letters, digits and punctuation, since HTTP "
            "headers carry nothing else. Choose another."
        )
    return token


class BodyReader:
    """Reads requests' JSON, within a time for each and a size for all that are still arriving."""

    def __init__(self, token: str | None) -> None:
        self._token = token
        self._held_bytes = 0

    async def read(self, request: Request, shape: type[Body]) -> Body:
        if self._token and not secrets.compare_digest(_given_token(request), self._token.encode()):
            message = "This server needs its token, as `Authorization: Bearer TOKEN`."
            raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})
        try:
            async with asyncio.timeout(UPLOAD_SECONDS):
                content = await self._receive(request)
            return shape.model_validate_json(content.removeprefix(b"\xef\xbb\xbf"))
        except TimeoutError:
            message = f"The body did not arrive within {UPLOAD_SECONDS} seconds."
            raise HTTPException(408, message, {"Connection": "close"}) from None
        except ClientDisconnect:
            raise HTTPException(400, "The body was cut short.") from None
        except ValidationError as error:
            fault = error.errors(include_input=False)[0]
            where = quote(".".join(map(str, fault["loc"]))) if fault["loc"] else "The body"
            status = 400 if fault["type"] == "json_invalid" else 422
            raise HTTPException(status, f"{where}: {fault['msg']}.") from None

    async def _receive(self, request: Request) -> bytes:
        too_large = "The body is over the limit of 16 MB. Send the texts in several requests."
        if int(request.headers.get("content-length", 0)) > MAX_LINE:
            raise HTTPException(413, too_large)
        content = bytearray()
        try:
            async for part in request.stream():
                content += part
                self._held_bytes += len(part)
                if len(content) > MAX_LINE:
                    raise HTTPException(413, too_large)
                if len(content) > _SMALL_BODY and self._held_bytes > MAX_UPLOADING:
                    raise busy()
            return bytes(content)
        finally:
            self._held_bytes -= len(content)
            content.clear()  # An error's traceback would keep it.


def busy() -> HTTPException:
    return HTTPException(503, "The queue is full. Try again shortly.", {"Retry-After": "1"})


def _given_token(request: Request) -> bytes:
    """Label Studio can send only a user and a password."""
    scheme, _, value = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "basic":
        return value.strip().encode("latin-1")
    try:
        return base64.b64decode(value).partition(b":")[2]
    except ValueError:
        return b""
