"""Serving a page with its scripts and style sheets, which all lie in this package."""

import mimetypes
from importlib.resources import files

from fastapi import FastAPI
from fastapi.responses import HTMLResponse
from starlette.responses import Response
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'self'"
)


class _Revalidated(StaticFiles):
    """Or after an upgrade, a browser would run old scripts against the new server."""

    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers["Cache-Control"] = "no-cache"
        return response


def add_pages(app: FastAPI, templates: dict[str, str]) -> None:
    """Serve each template at its path. The pages hold no data, so they need no token."""
    mimetypes.add_type("text/javascript", ".js")  # Windows' registry may call it plain text.
    app.mount("/static", _Revalidated(packages=[("nertagger.web", "static")]))
    for path, name in templates.items():
        _add_page(app, path, (files(__package__) / "templates" / name).read_text("utf-8"))


def _add_page(app: FastAPI, path: str, html: str) -> None:
    @app.get(path, include_in_schema=False)
    async def page() -> HTMLResponse:
        return HTMLResponse(html, headers={"Content-Security-Policy": _POLICY})
