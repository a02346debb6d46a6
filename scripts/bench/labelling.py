"""The labelling page on a million texts, beside Python reading them into a list. It needs Linux."""

import json
import re
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import quantiles
from tempfile import TemporaryDirectory

from nertagger.cli.output import print_table
from nertagger.corpus.example import Example, types_of
from scripts.labelling_simulation import Client
from scripts.results import record

TEXTS, ANSWERS = 1_000_000, 1000
_PAUSE = 0.1
_READ = {
    "txt": "import sys; texts = open(sys.argv[1]).readlines(); print(flush=True); input()",
    "jsonl": "import sys, json; records = list(map(json.loads, open(sys.argv[1])));"
    "print(flush=True); input()",
}


def compare_labelling(sentences: Sequence[Example]) -> None:
    short = [sentence for sentence in sentences if len(sentence.text) < 350]
    texts = [f"{short[number % len(short)].text} {number}" for number in range(TEXTS)]
    rows = []
    with TemporaryDirectory() as folder:
        for kind, read in _READ.items():
            pool = Path(folder, f"pool.{kind}")
            records = (json.dumps({"id": n, "text": text}) for n, text in enumerate(texts))
            pool.write_text("\n".join(texts if kind == "txt" else records))
            figures = _reading(read, pool) | _labelling(pool, short)
            record(f"labelling/{kind}", **figures)
            rows.append([kind, *(f"{figure:,.1f}" for figure in figures.values())])
    print_table(["pool", *figures], rows)


def _reading(code: str, pool: Path) -> dict[str, float]:
    started = time.perf_counter()
    with _running("-c", code, pool) as process:
        process.stdout.readline()
        return {"list_seconds": time.perf_counter() - started, "list_mb": _peak(process.pid)}


def _labelling(pool: Path, sentences: Sequence[Example]) -> dict[str, float]:
    """A wait runs from sending an answer until the next text has come."""
    output = pool.with_name(f"labels-{pool.suffix[1:]}.jsonl")
    flags = "-o", output, "--types", ",".join(types_of(sentences)), "--port", "0"
    started = time.perf_counter()
    with _running("-m", "nertagger", "label", pool, *flags) as process:
        client = Client(next(line for line in process.stdout if "Serving" in line).split()[-1])
        shown = client.ask("next")
        figures = {"seconds": time.perf_counter() - started, "mb": _peak(process.pid)}
        waits = []
        for _ in range(ANSWERS):
            time.sleep(_PAUSE)
            sentence = sentences[int(shown["task"]["text"].split()[-1]) % len(sentences)]
            is_training = client.ask("progress")["model"]["is_training"]
            started = time.perf_counter()
            client.answer(shown, sentence.in_text(sentence.spans))
            shown = client.ask("next")
            if is_training:
                waits.append(1000 * (time.perf_counter() - started))
        tasks = Path(f"/proc/{process.pid}/task").glob("*/children")
        [trainer] = [int(pid) for task in tasks for pid in task.read_text().split()]
        percentiles = quantiles(waits, n=100)
        return figures | {
            "median": percentiles[49],
            "p95": percentiles[94],
            "later_mb": _peak(process.pid),
            "trainer_mb": _peak(trainer),
        }


@contextmanager
def _running(*arguments: object) -> Iterator[subprocess.Popen[str]]:
    command = [sys.executable, *map(str, arguments)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def _peak(pid: int) -> float:
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024
