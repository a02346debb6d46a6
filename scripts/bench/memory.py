"""Peak memory of whole commands, and how time and memory grow with the text."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from nertagger.cli.output import print_table
from nertagger.training.splits import DataSplits
from scripts.results import record

# A child's peak starts at its parent's size, so a small process in between starts the command.
_MEASURE = (
    "import resource, subprocess, sys;"
    "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def training_memory(recipe: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        _, peak = measured("train", recipe, f"output={folder}", "training.epochs=2")
    print(f"Peak memory of `nertagger train {recipe}`: {peak:,.0f} MB")
    record("training/memory", mb=peak)


def tagging_memory(model: Path, splits: DataSplits) -> None:
    text, rows = "".join(" ".join(s.tokens) + "\n" for s in splits.train), []
    cases = {f"lines-{size}": (text, size * 10**6) for size in (1, 20, 60)}
    cases |= {f"line-{size}": (text.replace("\n", " "), size * 10**6) for size in (1, 10)}
    with tempfile.TemporaryDirectory() as folder:
        for name, (source, size) in cases.items():
            (path := Path(folder, "text")).write_text((source * (size // len(source) + 1))[:size])
            seconds, peak = measured("predict", model, path)
            rows.append([name, f"{seconds:.1f}", f"{peak:,.0f}"])
            record(f"memory/{name}", seconds=seconds, mb=peak)
    print_table(["nertagger predict, by MB of text", "seconds", "peak MB"], rows)


def measured(*arguments: object) -> tuple[float, float]:
    command = [sys.executable, "-c", _MEASURE, sys.executable, "-m", "nertagger", *arguments]
    started = time.perf_counter()
    kilobytes = int(subprocess.check_output(list(map(str, command))))
    return time.perf_counter() - started, kilobytes / 1024
