"""`predict` from raw text to JSON lines, on one thread and on two, beside the textbook model.

`python -m scripts.bench.raw_text MODEL TEXT` prints the share of one thread's time that lies
outside the compiled kernels. Only those are sure to run without the GIL.
"""

import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

from numba.core.dispatcher import Dispatcher

import nertagger
from nertagger.cli.output import print_table
from nertagger.io.compressed import open_unpacked
from nertagger.io.outputs import Output
from nertagger.tagging.streaming import TextFile, tag_text
from nertagger.training.splits import DataSplits
from scripts.bench.memory import measured
from scripts.bench.systems import python, run_worker, trained
from scripts.results import record

ROUNDS = 3


def compare_raw_text(packed: Path, splits: DataSplits) -> None:
    """The speeds include start-up. The gain from a second thread does not."""
    model = trained("ours", splits)
    runs: dict[str, list[tuple[float, float]]] = {"start": [], "one": [], "two": []}
    textbook_seconds = []
    with tempfile.TemporaryDirectory() as folder:
        text, line = Path(folder, "text.txt"), Path(folder, "line.txt")
        with open_unpacked(packed) as source, text.open("wb") as target:
            shutil.copyfileobj(source, target)
        line.write_text("Ada left Oslo. It was late.\n")
        for _ in range(ROUNDS):
            for name, file, threads in ("start", line, 1), ("one", text, 1), ("two", text, 2):
                flags = "--threads", threads, "--newlines", "break"
                runs[name].append(measured("predict", model, file, *flags))
            result = run_worker("textbook", trained("textbook", splits), splits)
            textbook_seconds.append(result["seconds"])
        serial = float(python("-m", "scripts.bench.raw_text", model, text))
        splitter = nertagger.load(model).engine.backend.splitter
        batches = splitter.tokenize_batches(text.read_text("utf-8").split("\n"))
        tokens = sum(len(batch.form_ids) for batch in batches)

    start, one, two = (median(seconds for seconds, _ in runs[name]) for name in runs)
    textbook_speed = splits.tokens_in(splits.test) / median(textbook_seconds)
    figures = {
        "tokens": tokens,
        "speed": tokens / two,
        "times_textbook": tokens / two / textbook_speed,
        "mb": max(peak for _, peak in runs["two"]),
        "two_threads": (one - start) / (two - start),
        "serial_percent": 100 * serial,
    }
    record("raw-text", **figures)
    print_table([packed.name, ""], [[name, f"{value:,.2f}"] for name, value in figures.items()])


def share_outside_kernels(model: Path, text: Path) -> float:
    nertagger.compile_kernels()
    engine = nertagger.load(model, threads=1).engine
    in_kernels: list[float] = []

    def timed(kernel: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            started = time.perf_counter()
            result = kernel(*arguments)
            in_kernels.append(time.perf_counter() - started)
            return result

        return call

    for module_name, module in sys.modules.items():
        if module_name.startswith("nertagger.kernels."):
            for name, value in vars(module).items():
                if isinstance(value, Dispatcher):
                    setattr(module, name, timed(value))
    with tempfile.TemporaryDirectory() as folder, Output(Path(folder, "out.jsonl")) as output:
        started = time.perf_counter()
        tag_text(engine, TextFile(text, newlines="break"), output, 0, None, marked=False)
        return 1 - sum(in_kernels) / (time.perf_counter() - started)


if __name__ == "__main__":
    print(share_outside_kernels(*map(Path, sys.argv[1:])))
