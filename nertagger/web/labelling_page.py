"""The labelling page's server, from its start to the model that it leaves."""

import logging
import math
import os
import secrets
import shlex
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial
from html import escape
from pathlib import Path
from threading import Thread
from typing import Self
from urllib.parse import quote

import uvicorn

from nertagger.corpus.example import Example
from nertagger.errors import UserError, count
from nertagger.io.documents import is_document_source
from nertagger.io.notebook import showing_progress
from nertagger.io.outputs import Output, is_inside
from nertagger.io.tables import kind_of
from nertagger.labelling.answers import AnswerFile
from nertagger.labelling.pool import Pool, blocks_of
from nertagger.labelling.project import Project
from nertagger.tagging.streaming import TextFile
from nertagger.text.rules import Rules
from nertagger.web.guards import checked_token
from nertagger.web.labelling_api import make_app
from nertagger.web.listening import Listener

log = logging.getLogger(__name__)

_OPENING_SECONDS = 2
_FEWEST_WEAK = 100


class LabellingPage:
    """A labelling page that is being served. Get one from `nertagger.label`.

    It runs in the background until `close`, or until the end of a `with` block.

    Attributes:
        url: Where to open it, with any token.
    """

    def __init__(
        self,
        project: Project,
        listener: Listener,
        token: str | None,
        commands: Callable[[], list[str]],
        resources: ExitStack,
    ) -> None:
        self._project = project
        self._commands = commands
        self.url = listener.url + (f"/#token={quote(token, safe='')}" if token else "")
        app = make_app(project, self._commands, token, listener.hosts)
        config = uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=10)
        self._server = uvicorn.Server(config)
        self._thread = Thread(target=self._server.run, args=([listener.socket],), daemon=True)
        self._thread.start()
        project.loop.start()
        self._resources: ExitStack | None = resources.pop_all()

    @property
    def model(self) -> Path | None:
        """The folder of the latest model, once there is one. `nertagger.load` opens it."""
        return self._project.file.folder if self._project.loop.is_saved else None

    def wait(self) -> None:
        """Block until Ctrl-C, and then `close`."""
        with self, suppress(KeyboardInterrupt):
            while self._thread.is_alive():
                time.sleep(0.2)

    @showing_progress()
    def close(self) -> None:
        """Stop the server, and let the model learn the last answers."""
        resources, self._resources = self._resources, None
        if resources is None:
            return
        with resources, suppress(KeyboardInterrupt):
            self._server.should_exit = True
            self._thread.join()
            self._project.loop.finish()
        file = self._project.file
        log.info(f"{file.path} has {count(len(file.answers), 'checked text')}.")
        if self.model and (model := self._project.loop.model):
            is_behind = self._project.loop.fault or model.learned != len(file.answers)
            which = "An earlier" if is_behind else "The latest"
            log.info(f"{which} model is in {self.model}, for `serve` or `predict`.")
            log.info("For the best one, run:")
            for command in self._commands():
                log.info(f"  {command}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"LabellingPage({self.url!r})"

    def _repr_html_(self) -> str:
        return f'<a href="{escape(self.url)}" target="_blank">Open the labelling page</a>'


def open_page(
    source: TextFile | Iterable[str | Example],
    output: Path,
    types: Sequence[str] | None,
    base: Path | None,
    rules: Rules | None,
    address: tuple[str, int],
    allowed_hosts: Collection[str],
) -> LabellingPage:
    """Nothing is written until all that could be refused has been read."""
    token = os.environ.get("NERTAGGER_TOKEN")
    token = token and checked_token(token)
    file = AnswerFile(output)
    if isinstance(source, TextFile) and source.path.is_dir() and is_inside(output, source.path):
        raise UserError(f"{output} lies in the pool, {source.path}. Put it beside that folder.")
    if base and is_inside(base, file.folder):
        raise UserError(f"{base} is replaced as you label. To carry on, leave out --model.")
    with ExitStack() as resources:
        listener = Listener(*address, allowed_hosts)
        resources.enter_context(listener.socket)
        if allowed_hosts or not listener.is_local:
            token = token or secrets.token_urlsafe(16)
        # A program's own iterator may be bound to this thread.
        seconds = _OPENING_SECONDS if isinstance(source, TextFile) else math.inf
        with Output(output):
            pool = resources.enter_context(closing(Pool(blocks_of(source), seconds)))
        if not pool.cells:
            raise UserError("there is no text to label.")
        project = resources.enter_context(closing(Project(pool, file, base, rules)))
        project.open(types)
        commands = partial(_commands, project, source)
        page = LabellingPage(project, listener, token, commands, resources)
    so_far = f", and {output} has {count(len(file.answers), 'answer')}" if file.answers else ""
    size = count(pool.distinct_texts, "distinct text")
    log.info(f"The pool has {size if pool.is_read.is_set() else f'at least {size}'}{so_far}.")
    log.info(f"Serving on {page.url}")
    return page


def _commands(project: Project, source: object) -> list[str]:
    """Return the commands that train the best model, with the pool if they can read it as it is."""
    labels = project.file.path
    config = _as_argument(labels.with_name(f"{labels.stem}-best.yaml"))
    init = ["nertagger", "init", _as_argument(labels), "--best"]
    if isinstance(source, TextFile) and source.path.exists() and not source.encoding:
        if not kind_of(source.path) and (not source.fields or is_document_source(source.path)):
            init += ["--text", _as_argument(source.path)]
        elif project.pool.types and project.unanswered() >= _FEWEST_WEAK:
            init += ["--weak", _as_argument(source.path)]
    return [shlex.join([*init, "-o", config]), shlex.join(["nertagger", "train", config])]


def _as_argument(path: Path) -> str:
    """Return a path that a command does not take for a flag."""
    return f"./{path}" if str(path).startswith("-") else str(path)
