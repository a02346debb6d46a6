"""F1 beside speed for every system, each in a fresh process, taking turns."""

import json
import shutil
import subprocess
import sys
import time
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from statistics import median

from nertagger.cli.output import print_table
from nertagger.scoring.metrics import score
from nertagger.text.spans import Span
from nertagger.training.prepare.splits import Splits
from scripts.bench.peers import MODULES
from scripts.bench.timing import interleaved

FOLDER, ROUNDS = Path("runs/bench"), 3
# A system that takes this long to tag has averaged the noise out, and is timed once.
LONG_SECONDS = 10


def trained(module: str, splits: Splits) -> Path:
    """The system's model, which is trained once and then kept."""
    folder = FOLDER / module
    if not (done := FOLDER / f"{module}.done").exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        import_module(f"scripts.bench.peers.{module}").train(folder, splits)
        done.touch()
    return folder


def compare_systems(splits: Splits, more: Mapping[str, Path]) -> None:
    """`more` are further nertagger models."""
    systems = {name: (module, trained(module, splits)) for name, module in MODULES.items()}
    systems |= {name: ("ours", folder) for name, folder in more.items()}
    texts = FOLDER / "texts.json"
    texts.write_text(json.dumps([sentence.content for sentence in splits.test]), "utf-8")
    runs: dict[str, list[dict]] = {name: [] for name in systems}
    for _ in range(ROUNDS):
        for name, system in systems.items():
            if runs[name] and runs[name][0]["seconds"] > LONG_SECONDS:
                continue
            started = time.time()
            result = json.loads(
                _python("-m", "scripts.bench.worker", *system, texts).splitlines()[-1]
            )
            runs[name].append(result | {"start": result["ready"] - started})

    tokens, gold = sum(len(s.content) for s in splits.test), [s.spans for s in splits.test]
    rows, points = [], {}
    for name, results in runs.items():
        keys = "seconds", "latency", "start", "memory"
        seconds, latency, start, memory = (median(r[key] for r in results) for key in keys)
        found = [[Span(*span) for span in spans] for spans in results[0]["spans"]]
        points[name] = speed, f1 = tokens / seconds, 100 * score(gold, found)["f1"]
        lead = points["nertagger"][0] / speed
        cells = f"{f1:.1f} {speed:,.0f} {lead:.1f} {1000 * latency:.2f} {start:.2f} {memory:,.0f}"
        rows.append([name, *cells.split()])
    print_table(["system", "F1", "tokens/s", "our lead", "20 tokens, ms", "start, s", "MB"], rows)
    _plot(points, FOLDER / "speed.png")
    _cold_start(FOLDER / "ours_onnx")


def _cold_start(export: Path) -> None:
    jobs = {
        "`nertagger predict` from the export": lambda: _python(
            "-m", "nertagger", "predict", export
        ),
        "`import torch`": lambda: _python("-c", "import torch"),
    }
    for name, seconds in interleaved(jobs, 5).items():
        print(f"Cold {name}: {seconds:.2f} s")


def _python(*arguments: object) -> str:
    command = [sys.executable, *map(str, arguments)]
    return subprocess.check_output(command, input="Ada left Oslo.\n", text=True)


def _plot(points: Mapping[str, tuple[float, float]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((7, 4), dpi=110, layout="constrained")
    axes = figure.subplots()
    for name, point in points.items():
        ours = name not in list(MODULES)[2:]
        axes.plot(*point, "o" if ours else "s", color="#1f5fa8" if ours else "#666")
        shift = (-46, -3) if "ONNX" in name else (0, 7 if ours else -14)
        axes.annotate(name, point, shift, textcoords="offset points", ha="center", fontsize=9)
    axes.set(xscale="log", xlabel="tokens a second", ylabel="F1 on CoNLL-2003's test set")
    axes.margins(0.14)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path)
    print(f"The plot is {path}.")
