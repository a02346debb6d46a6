"""What the labelling page asks of its server. Each request is a POST, and bears any token."""

import asyncio
import json
from collections.abc import Callable, Collection
from typing import Annotated, Any

from fastapi import FastAPI, Request, Response
from pydantic import BaseModel, Field

from nertagger.errors import UserError
from nertagger.io.limits import MAX_TYPES
from nertagger.labelling.curve import last_gain, learning_curve
from nertagger.labelling.pool import Part
from nertagger.labelling.project import Conflict, Project, Shown, Status, Task
from nertagger.text.spans import Span, outer_first
from nertagger.web.guards import Body, BodyReader, LocalOnly
from nertagger.web.pages import add_pages

Short = Annotated[str, Field(max_length=1000)]
Json = dict[str, Any]

_MOST_SPANS = 10_000
_INCOMPLETE = 100


class _Tab(BaseModel):
    tab: Short = ""


class _Text(BaseModel):
    key: Short
    part: int


class _Decision(_Text):
    version: Short
    status: Status
    spans: Annotated[list[Span], Field(max_length=_MOST_SPANS)] = []
    types: Annotated[list[Short], Field(max_length=MAX_TYPES)]


class _Position(BaseModel):
    position: int


class _Type(BaseModel):
    name: Short


class _Search(BaseModel):
    query: Annotated[Short, Field(pattern=r"\S")]


def make_app(
    project: Project,
    commands: Callable[[], list[str]],
    token: str | None,
    hosts: Collection[str] | None,
) -> FastAPI:
    """`commands` gives those that train the best model. See `LocalOnly` for `hosts`."""
    app = FastAPI(openapi_url=None)
    app.add_middleware(LocalOnly, hosts=hosts)
    add_pages(app, {"/": "labelling.html"})
    bodies = BodyReader(token)

    def route(name: str, shape: type[Body], work: Callable[[Body], Json | None]) -> None:
        def answer(body: Body) -> Response:
            try:
                return _response((work(body) or {}) | {"types": project.file.types})
            except (UserError, OSError) as error:
                detail = error.message if isinstance(error, UserError) else str(error)
                return _response({"detail": detail}, 409 if isinstance(error, Conflict) else 422)

        @app.post(f"/api/{name}")
        async def endpoint(request: Request) -> Response:
            return await asyncio.to_thread(answer, await bodies.read(request, shape))

    def decide(body: _Decision) -> Json:
        shown = Shown(body.key, body.part, body.version)
        return _task(project.decide(shown, body.status, body.spans, body.types))

    def search(body: _Search) -> Json:
        hits = project.search(body.query)
        return {"hits": [_named(part) | {"status": status} for part, status in hits]}

    route("next", _Tab, lambda body: _task(project.next(body.tab)))
    route("text", _Text, lambda body: _task(project.task(body.key, body.part)))
    route("answered", _Position, lambda body: _task(project.answered(body.position)))
    route("decide", _Decision, decide)
    route("search", _Search, search)
    route("add-type", _Type, lambda body: project.add_type(body.name))
    route("remove-type", _Type, lambda body: project.remove_type(body.name))
    route("ask-skipped", _Tab, lambda _: project.ask_skipped_again())
    route("progress", _Tab, lambda _: _progress(project) | {"commands": commands()})
    return app


def _response(content: Json, status: int = 200) -> Response:
    """In ASCII, as a text may hold half of a surrogate pair."""
    return Response(json.dumps(content), status, media_type="application/json")


def _named(part: Part) -> Json:
    return {"key": part.key, "part": part.number, "text": part.example.text}


def _task(task: Task | None) -> Json:
    if task is None:
        return {"task": None}
    part = task.part
    meta = part.example.meta or {}
    fields = {
        "source": str(meta.get("file", meta.get("id", ""))),
        "before": part.before,
        "after": part.after,
        "status": task.status,
        "version": task.version,
        "spans": sorted(task.spans, key=outer_first),
        "unknown": [span[:2] for span in part.example.unknown_spans],
        "unknown_types": task.unknown_types,
        "position": task.position,
    }
    return {"task": _named(part) | fields}


def _progress(project: Project) -> Json:
    answers, loop = project.file.answers.values(), project.loop
    pool = project.pool
    is_read = pool.is_read.is_set()
    gain, incomplete = last_gain(answers), project.incomplete()
    return {
        "output": str(project.file.path),
        "answered": len(answers),
        "skipped": len(project.file.skipped),
        "pool": {
            "texts": pool.distinct_texts,
            "parts": pool.cells,
            "is_read": is_read,
            "fault": pool.fault,
        },
        "hidden_types": project.hidden_types(),
        "counts": list(project.counts().items()),
        "model": {
            "learned": loop.model.learned if loop.model else None,
            "is_training": loop.is_training,
            "folder": str(project.file.folder) if loop.is_saved else None,
            "fault": loop.fault,
        },
        "curve": [point._asdict() for point in learning_curve(answers)],
        "gain": gain and gain._asdict(),
        "doubts": [
            _named(part) | {"given": doubt.given, "predicted": doubt.predicted}
            for part, doubt in project.doubts()
        ],
        "incomplete": {
            "count": len(incomplete),
            "first": [{"key": part.key, "part": part.number} for part in incomplete[:_INCOMPLETE]],
        },
    }
