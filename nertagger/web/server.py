"""The HTTP server. No request names a file or a URL: each brings its own text."""

import asyncio
import logging
import signal
import sys
from collections.abc import Callable, Collection, Coroutine
from functools import partial
from typing import Annotated, Any, Self

import uvicorn
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict, Field, model_validator

from nertagger import __version__
from nertagger.corpus.formats import label_studio
from nertagger.corpus.serialising import record_json
from nertagger.errors import UserError, count, quote
from nertagger.io.files import safe_json, to_json
from nertagger.tagging.engine import Engine
from nertagger.text.entity import confident
from nertagger.web.batching import Batcher, Found, is_large
from nertagger.web.guards import UPLOAD_SECONDS, BodyReader, LocalOnly, checked_token
from nertagger.web.listening import Listener
from nertagger.web.pages import add_pages

log = logging.getLogger(__name__)

MAX_TEXTS = 100_000
Serialiser = Callable[[Found], str]

# Label Studio imports a file of plain lines under this key.
_NO_FIELD = "$undefined$"
_ERRORS = {
    400: "The body is not JSON, or was cut short.",
    401: "The server has a token, and the request does not bear it.",
    403: "The request comes from a page of another site, or is for another host.",
    408: f"The body did not arrive within {UPLOAD_SECONDS} seconds.",
    413: "The body is over 16 MB.",
    422: "The JSON has another shape. `detail` says where.",
    503: "The queue is full. Try again after `Retry-After` seconds.",
}


class TagRequest(BaseModel):
    model_config = ConfigDict(extra="allow", strict=True)

    texts: Annotated[list[str], Field(max_length=MAX_TEXTS)]
    min_confidence: Annotated[float, Field(ge=0, le=1)] = 0

    @model_validator(mode="after")
    def _has_no_other_key(self) -> Self:
        """Forbidding them would make an error for each, and a body can have a million."""
        if self.model_extra:
            raise ValueError(f"there is no key {quote(next(iter(self.model_extra)))}")
        return self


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


class Fault(BaseModel):
    detail: str


class _Tasks(BaseModel):
    tasks: Annotated[list[Any], Field(max_length=MAX_TEXTS)]
    label_config: str | None = None


class _Project(BaseModel):
    config: str | None = Field(None, alias="schema")


def make_app(
    engine: Engine, model_id: str, token: str | None = None, hosts: Collection[str] | None = ()
) -> FastAPI:
    """Return the application. See `LocalOnly` for `hosts`.

    Label Studio predicts anew whenever `model_id` changes.
    """
    app = FastAPI(
        title="nertagger",
        version=__version__,
        docs_url=None,
        redoc_url=None,
        servers=[{"url": "."}],
    )
    app.add_middleware(LocalOnly, hosts=hosts)
    add_pages(app, {"/": "server.html", "/docs": "api.html"})
    batcher, bodies = Batcher(engine), BodyReader(token)
    version = f"nertagger-{model_id[:8]}"

    async def answer(request: Request, texts: list[str], to_text: Serialiser) -> Response:
        if is_large(texts):
            found = await _unless_abandoned(request, batcher.tag(texts))
            content = await asyncio.to_thread(to_text, found)
        else:
            content = to_text(await batcher.tag(texts))
        return Response(content, media_type="application/json")

    @app.post("/tag", response_model=TagResponse, **_takes(TagRequest, texts=["Ada left Oslo."]))
    async def tag(request: Request) -> Response:
        """The entities of each text. Offsets count code points, and the end is exclusive."""
        body = await bodies.read(request, TagRequest)
        return await answer(request, body.texts, partial(_records, body))

    @app.get("/health")
    async def health() -> dict[str, Any]:
        """The version and the entity types. It needs no token."""
        return {"status": "UP", "version": __version__, "labels": engine.spec.types}

    @app.post("/setup", **_takes(_Project, schema=None))
    async def setup(request: Request) -> dict[str, str]:
        """For Label Studio: checks that a project's labelling config has a place for entities."""
        project = await bodies.read(request, _Project)
        label_studio.interface_of(project.config, engine.spec.types)
        return {"model_version": version}

    @app.post("/predict", **_takes(_Tasks, tasks=[{"data": {"text": "Ada left Oslo."}}]))
    async def predict(request: Request) -> Response:
        """For Label Studio: a prediction for each task."""
        body = await bodies.read(request, _Tasks)
        interface = label_studio.interface_of(body.label_config, engine.spec.types)
        texts = _texts_of(body.tasks, interface.field)

        def predictions(found: Found) -> str:
            return to_json(
                {"results": [label_studio.prediction(e, interface, version) for e in found]}
            )

        return await answer(request, texts, predictions)

    @app.post("/webhook")
    async def webhook() -> dict[str, str]:
        """Label Studio reports new annotations here. This server never trains."""
        return {"status": "ignored"}

    @app.exception_handler(UserError)
    async def refuse(request: Request, error: UserError) -> Response:
        if not request.url.path.endswith("/tag"):  # Label Studio shows its user no answer.
            log.warning(f"Refused a request of Label Studio's: {error}")
        return JSONResponse({"detail": str(error)}, 422)

    app.openapi()["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    return app


def _takes(shape: type[BaseModel], /, **example: Any) -> dict[str, Any]:
    """Return a route's description of its body, its token and its errors."""
    content = {"application/json": {"schema": shape.model_json_schema(), "example": example}}
    return {
        "openapi_extra": {"requestBody": {"content": content}, "security": [{}, {"token": []}]},
        "responses": {n: {"description": text, "model": Fault} for n, text in _ERRORS.items()},
    }


def _records(body: TagRequest, found: Found) -> str:
    records = map(record_json, body.texts, confident(found, body.min_confidence))
    return f'{{"records": [{", ".join(map(safe_json, records))}]}}'


def _texts_of(tasks: list[Any], field: str) -> list[str]:
    """Return each task's text. It is empty for one that has none, so that the others go on."""
    texts, bad_ids = [], []
    for task in tasks:
        match task:
            case {"data": dict(data)} if isinstance(
                text := data.get(field, data.get(_NO_FIELD)), str
            ):
                texts.append(text)
            case _:
                texts.append("")
                bad_ids.append(task.get("id") if isinstance(task, dict) else None)
    if bad_ids and len(bad_ids) == len(tasks):
        raise UserError(f"each task's data needs a text under {quote(field)}.")
    if bad_ids:
        log.warning(
            f"{count(len(bad_ids), 'task')} had no text under {quote(field)}, and so got no "
            f"entities. Their ids: {quote(bad_ids)}."
        )
    return texts


async def _unless_abandoned(request: Request, tagging: Coroutine[Any, Any, Found]) -> Found:
    """Once the body has been read, all that can still arrive is word that the client has gone."""
    work, gone = asyncio.create_task(tagging), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([work, gone], return_when=asyncio.FIRST_COMPLETED)
        if not work.done():
            raise HTTPException(400, "The client has gone.")
        return work.result()
    finally:
        work.cancel()
        gone.cancel()


def serve(
    engine: Engine,
    model_id: str,
    host: str,
    port: int,
    token: str | None,
    allowed_hosts: Collection[str] = (),
) -> None:
    """Until SIGTERM or SIGINT, and then until the requests that have begun are answered."""
    token = token and checked_token(token)
    engine.warm_up()
    listener = Listener(host, port, allowed_hosts)
    if not token and not listener.is_local:
        log.warning("Anyone who can reach this port can use the model. Set NERTAGGER_TOKEN.")
    log.info(f"Serving on {listener.url}")
    # uvicorn raises the signal again once it has shut down, which would look like a failure.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    app = make_app(engine, model_id, token, listener.hosts)
    config = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=120)
    uvicorn.Server(config).run([listener.socket])
