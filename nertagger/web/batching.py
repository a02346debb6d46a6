"""Tagging concurrent requests together, off the event loop."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from threading import Event
from typing import NamedTuple

from nertagger.tagging.chunks import Texts
from nertagger.tagging.engine import Engine
from nertagger.text.entity import Entity
from nertagger.web.guards import busy

MAX_WAITING, MAX_WAITING_CHARACTERS = 1024, 2**26
# A larger request is tagged alone, by another thread, so that it holds up no small one.
_LARGE = 2**15

Found = list[list[Entity]]


def is_large(texts: list[str]) -> bool:
    return _size(texts) > _LARGE


def _size(texts: list[str]) -> int:
    return sum(map(len, texts)) + len(texts)


class _Request(NamedTuple):
    texts: list[str]
    result: asyncio.Future[Found]


class Batcher:
    """No request waits for others: a batch is whatever came while the last one was tagged."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._small, self._large = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        self._waiting: list[_Request] = []
        self._requests = self._characters = 0
        self._worker: asyncio.Task[None] | None = None

    async def tag(self, texts: list[str]) -> Found:
        size = _size(texts)
        loop = asyncio.get_running_loop()
        if self._requests >= MAX_WAITING or self._characters + size > MAX_WAITING_CHARACTERS:
            raise busy()
        self._requests += 1
        self._characters += size
        try:
            if size > _LARGE:
                return await self._tag_alone(texts)
            self._waiting.append(request := _Request(texts, loop.create_future()))
            if self._worker is None or self._worker.done():
                self._worker = loop.create_task(self._work())
            return await request.result
        finally:
            self._requests -= 1
            self._characters -= size

    async def _tag_alone(self, texts: list[str]) -> Found:
        """If the caller is cancelled, the thread stops at its next chunk."""
        cancelled = Event()
        tag = replace(self._engine, cancelled=cancelled).tag
        try:
            found = await asyncio.wrap_future(self._large.submit(tag, Texts(texts)))
        finally:
            cancelled.set()
        return found

    async def _work(self) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting, []
            await self._answer(batch)

    async def _answer(self, batch: list[_Request]) -> None:
        texts = [text for request in batch for text in request.texts]
        loop = asyncio.get_running_loop()
        try:
            found = iter(await loop.run_in_executor(self._small, self._tag, texts))
        except Exception as error:
            if len(batch) > 1:  # One request's fault must not fail the others.
                for request in batch:
                    await self._answer([request])
            elif not batch[0].result.done():
                batch[0].result.set_exception(error)
            return
        for request_texts, result in batch:
            entities = [next(found) for _ in request_texts]
            if not result.done():
                result.set_result(entities)

    def _tag(self, texts: list[str]) -> Found:
        return self._engine.tag(Texts(texts))
