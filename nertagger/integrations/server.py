"""The HTTP server. No request names a file or a URL: each brings its own text."""

import base64
import ipaddress
import logging
import secrets
import signal
import socket
import sys
from importlib.resources import files
from typing import Annotated, Any, TypeVar

import uvicorn
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from starlette.requests import ClientDisconnect

from nertagger import __version__
from nertagger.errors import UserError, quote
from nertagger.files import MAX_LINE, safe_json
from nertagger.inference.chunks import Texts
from nertagger.inference.engine import Engine
from nertagger.inference.entity import confident
from nertagger.inference.records import record_json
from nertagger.integrations.batching import Batcher, QueueFull
from nertagger.labelling import label_studio

log = logging.getLogger(__name__)

MAX_TEXTS = 100_000
Body = TypeVar("Body", bound=BaseModel)


class TagRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    texts: Annotated[list[str], Field(max_length=MAX_TEXTS, examples=[["Ada left Oslo."]])]
    min_confidence: Annotated[float, Field(ge=0, le=1)] = 0


class FoundEntity(BaseModel):
    start: int
    end: int
    label: str
    text: str
    confidence: float
    rule: str | None = None


class Record(BaseModel):
    text: str
    entities: list[FoundEntity]


class TagResponse(BaseModel):
    records: list[Record]


class _Task(BaseModel):
    data: dict[str, Any]


class _Tasks(BaseModel):
    tasks: Annotated[list[_Task], Field(max_length=MAX_TEXTS)]
    label_config: str | None = None


class _Project(BaseModel):
    config: str | None = Field(None, alias="schema")


def make_app(engine: Engine, token: str | None = None) -> FastAPI:
    app, batcher = FastAPI(title="nertagger", version=__version__, redoc_url=None), Batcher(engine)
    # Label Studio predicts anew whenever this changes.
    version = f"nertagger-{secrets.token_hex(4)}"
    schema = {"content": {"application/json": {"schema": TagRequest.model_json_schema()}}}

    @app.post("/tag", response_model=TagResponse, openapi_extra={"requestBody": schema})
    async def tag(request: Request) -> Response:
        """The entities of each text. Offsets count code points, and the end is exclusive."""
        body = await _body(request, TagRequest, token)
        found = confident(await batcher.tag(body.texts), body.min_confidence)
        records = ", ".join(map(record_json, body.texts, found))
        return Response(safe_json(f'{{"records": [{records}]}}'), media_type="application/json")

    @app.get("/health")
    async def health() -> dict[str, Any]:
        return {"status": "UP", "version": __version__, "labels": engine.spec.types}

    @app.get("/", include_in_schema=False)
    async def page() -> HTMLResponse:
        return HTMLResponse((files(__package__) / "page.html").read_text("utf-8"))

    @app.post("/setup", tags=["Label Studio"])
    async def setup(request: Request) -> dict[str, str]:
        """Checks that a project's labelling config has a place for entities."""
        label_studio.interface_of((await _body(request, _Project, token)).config, engine.spec.types)
        return {"model_version": version}

    @app.post("/predict", tags=["Label Studio"])
    async def predict(request: Request) -> Response:
        """A prediction for each task."""
        body = await _body(request, _Tasks, token)
        interface = label_studio.interface_of(body.label_config, engine.spec.types)
        # A file of plain lines is imported under this key.
        texts: list[Any] = [
            t.data.get(interface.field, t.data.get("$undefined$")) for t in body.tasks
        ]
        if not all(isinstance(text, str) for text in texts):
            raise UserError(f"each task's data needs a text under {quote(interface.field)}.")
        found = await batcher.tag(texts)
        return JSONResponse(
            {"results": [label_studio.prediction(e, interface, version) for e in found]}
        )

    @app.post("/webhook", tags=["Label Studio"])
    async def webhook() -> dict[str, str]:
        """Label Studio reports new annotations here. This server never trains."""
        return {"status": "ignored"}

    @app.exception_handler(UserError)
    async def refuse(_: Request, error: UserError) -> Response:
        return JSONResponse({"detail": str(error)}, 422)

    @app.exception_handler(QueueFull)
    async def defer(_: Request, error: QueueFull) -> Response:
        detail = "The queue is full. Try again shortly."
        return JSONResponse({"detail": detail}, 503, {"Retry-After": "1"})

    return app


async def _body(request: Request, shape: type[Body], token: str | None) -> Body:
    if token and not secrets.compare_digest(_given_token(request), token.encode()):
        message = "This server needs its token, as `Authorization: Bearer TOKEN`."
        raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})
    too_large = "The body is over the limit of 16 MB. Send the texts in several requests."
    if int(request.headers.get("content-length", 0)) > MAX_LINE:
        raise HTTPException(413, too_large)
    content = bytearray()
    try:
        async for part in request.stream():
            content += part
            if len(content) > MAX_LINE:
                raise HTTPException(413, too_large)
        return shape.model_validate_json(content.removeprefix(b"\xef\xbb\xbf"))
    except ClientDisconnect:
        raise HTTPException(400, "The body was cut short.") from None
    except ValidationError as error:
        fault = error.errors(include_input=False)[0]
        where = quote(".".join(map(str, fault["loc"]))) if fault["loc"] else "The body"
        status = 400 if fault["type"] == "json_invalid" else 422
        raise HTTPException(status, f"{where}: {fault['msg']}.") from None


def _given_token(request: Request) -> bytes:
    """Label Studio can send only a user and a password."""
    scheme, _, value = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "basic":
        return value.strip().encode("latin-1")
    try:
        return base64.b64decode(value).partition(b":")[2]
    except ValueError:
        return b""


def serve(engine: Engine, host: str, port: int, token: str | None) -> None:
    """Until SIGTERM or SIGINT, and then until the requests that have begun are answered."""
    engine.tag(Texts(["Compile it all. Do so before the first request."]))
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise UserError(
            f"cannot listen on {host}, port {port}: {error.strerror}. Change --port or --host."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    address, port = listener.getsockname()[:2]
    if not token and not ipaddress.ip_address(address).is_loopback:
        log.warning("Anyone who can reach this port can use the model. Set NERTAGGER_TOKEN.")
    log.info(f"Serving on http://{f'[{address}]' if ':' in address else address}:{port}")
    # uvicorn raises the signal again once it has shut down, which would look like a failure.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    config = uvicorn.Config(
        make_app(engine, token), log_level="warning", timeout_graceful_shutdown=120
    )
    uvicorn.Server(config).run([listener])
