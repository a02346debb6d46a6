"""F1 beside speed for every system, each in a fresh process, taking turns."""

import json
import shutil
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from statistics import median

from nertagger.cli.output import print_table
from nertagger.evaluation.metrics import score
from nertagger.text.spans import Span
from nertagger.training.splits import DataSplits
from scripts.bench.peers import MODULES
from scripts.bench.timing import interleaved
from scripts.results import record

FOLDER, ROUNDS = Path("runs/bench"), 7
# A system that takes this long to tag has averaged the noise out, and is timed once.
LONG_SECONDS = 20


def trained(module: str, splits: DataSplits) -> Path:
    """The system's model, which is trained once and then kept."""
    folder = FOLDER / module
    if not (done := FOLDER / f"{module}.done").exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        import_module(f"scripts.bench.peers.{module}").train(folder, splits)
        done.touch()
    return folder


def run_worker(module: str, folder: Path, splits: DataSplits) -> dict:
    """One system's figures on the test set, from a fresh process."""
    texts = FOLDER / "texts.json"
    texts.write_text(json.dumps([sentence.content for sentence in splits.test]), "utf-8")
    started = time.time()
    printed = python("-m", "scripts.bench.worker", module, folder, texts)
    result = json.loads(printed.splitlines()[-1])
    return result | {"start": result["ready"] - started}


def compare_systems(splits: DataSplits, more: Mapping[str, Path], skipped: Sequence[str]) -> None:
    """`more` are further nertagger models."""
    modules = {name: module for name, module in MODULES.items() if module not in skipped}
    systems = {name: (module, trained(module, splits)) for name, module in modules.items()}
    systems |= {name: ("ours", folder) for name, folder in more.items()}
    runs: dict[str, list[dict]] = {name: [] for name in systems}
    for _ in range(ROUNDS):
        for name, system in systems.items():
            if runs[name] and runs[name][0]["seconds"] > LONG_SECONDS:
                continue
            runs[name].append(run_worker(*system, splits))

    tokens, gold = sum(len(s.content) for s in splits.test), [s.spans for s in splits.test]
    rows, points = [], {}
    textbook_seconds = [result["seconds"] for result in runs.get("textbook", [])]
    for name, results in runs.items():
        keys = "seconds", "latency", "start", "memory"
        seconds, latency, start, memory = (median(r[key] for r in results) for key in keys)
        found = [[Span(*span) for span in spans] for spans in results[0]["spans"]]
        points[name] = speed, f1 = tokens / seconds, 100 * score(gold, found)["f1"]
        lead = points["nertagger"][0] / speed
        cells = f"{f1:.1f} {speed:,.0f} {lead:.1f} {1000 * latency:.3f} {start:.2f} {memory:,.0f}"
        rows.append([name, *cells.split()])
        system = modules.get(name, name)
        record(f"alone/conll2003/{system}", f1=f1)
        record(f"tagging/{system}", speed=speed, mb=memory)
        if textbook_seconds:
            record(
                f"latency/{system}",
                times_textbook=median(textbook_seconds) / seconds,
                ms=1000 * latency,
                start=start,
                mb=memory,
            )
    print_table(["system", "F1", "tokens/s", "our lead", "20 tokens, ms", "start, s", "MB"], rows)
    _cold_start(FOLDER / "ours")


def _cold_start(run: Path) -> None:
    jobs = {
        "predict": lambda: python("-m", "nertagger", "predict", run),
        "torch": lambda: python("-c", "import torch"),
    }
    seconds = interleaved(jobs, ROUNDS)
    record("cold-start", **seconds)
    print(f"Cold `predict`: {seconds['predict']:.2f} s. `import torch`: {seconds['torch']:.2f} s.")


def python(*arguments: object) -> str:
    command = [sys.executable, *map(str, arguments)]
    return subprocess.check_output(command, input="Ada left Oslo.\n", text=True)
