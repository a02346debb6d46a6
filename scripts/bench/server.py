"""`serve` under many clients, beside a FastAPI route that does nothing."""

import asyncio
import json
import socket
import subprocess
import sys
import time
from itertools import cycle
from pathlib import Path
from statistics import quantiles

import nertagger
from nertagger.cli.output import print_table
from scripts.results import record

CLIENTS, SECONDS = 32, 60
_EMPTY = """
import sys, fastapi, uvicorn
app = fastapi.FastAPI()
@app.post("/tag")
async def tag(): return {"records": []}
uvicorn.run(app, port=int(sys.argv[-1]), log_level="warning")
"""
Answer = tuple[str, bytes, float]
"""The text, the body of the answer, and its seconds."""


def compare_servers(model: Path, sentences: list[str]) -> None:
    empty = _load("-c", _EMPTY, texts=sentences)
    ours = _load("-m", "nertagger", "serve", str(model), texts=sentences)
    expected = dict(zip(sentences, nertagger.load(model).predict(sentences), strict=True))
    wrong = sum(
        [nertagger.Entity(**e) for e in json.loads(body)["records"][0]["entities"]]
        != expected[text]
        for text, body, _ in ours
    )
    rows = []
    for name, answers in {"ours": ours, "empty": empty}.items():
        waits = quantiles([1000 * seconds for *_, seconds in answers], n=100)
        record(
            f"server/{name}",
            requests=round(len(answers) / SECONDS),
            median=waits[49],
            slowest=waits[98],
        )
        rows.append(
            [name, f"{len(answers) / SECONDS:,.0f}", f"{waits[49]:.1f}", f"{waits[98]:.1f}"]
        )
    print_table(["server", "requests a second", "median ms", "99th percentile"], rows)
    print(f"Of {len(ours):,} answers, {wrong:,} differ from the library's entities.")


def _load(*arguments: str, texts: list[str]) -> list[Answer]:
    """Any status but 200 ends the benchmark."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    waiting, answers = cycle(texts), list[Answer]()

    async def client(until: float) -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        while (started := time.perf_counter()) < until:
            body = json.dumps({"texts": [text := next(waiting)]})
            head = f"POST /tag HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}"
            writer.write(f"{head}\r\n\r\n{body}".encode())
            lines = await reader.readuntil(b"\r\n\r\n")
            if not lines.startswith(b"HTTP/1.1 200"):
                raise RuntimeError(lines)
            answer = await reader.readexactly(int(lines.split(b"content-length: ")[1].split()[0]))
            answers.append((text, answer, time.perf_counter() - started))
        writer.close()

    async def clients() -> None:
        until = time.perf_counter() + SECONDS
        await asyncio.gather(*(client(until) for _ in range(CLIENTS)))

    with subprocess.Popen([sys.executable, *arguments, "--port", str(port)]) as server:
        try:
            while server.poll() is None and not _listens(port):
                time.sleep(0.2)
            asyncio.run(clients())
        finally:
            server.terminate()
    return answers


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
