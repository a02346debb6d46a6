"""What records, folders and rules cost, beside raw lines of the same text."""

import json
import tempfile
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from random import Random

import nertagger
from nertagger.cli.output import print_table
from scripts.bench.memory import measured
from scripts.bench.timing import interleaved
from scripts.results import record

ROWS, NAMES, NOTES = 10**6, 10**6, 10**4


def compare_records(model: Path, sentences: list[str]) -> None:
    import pyarrow as pa  # `make bench-gpu` runs without it.
    from pyarrow import parquet

    rows = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for size in (ROWS // 10, ROWS):
            texts = list(islice(cycle(sentences), size))
            (folder / "in.txt").write_text("".join(f"{text}\n" for text in texts), "utf-8")
            lines = (json.dumps({"id": n, "body": text}) + "\n" for n, text in enumerate(texts))
            (folder / "in.jsonl").write_text("".join(lines), "utf-8")
            parquet.write_table(pa.table({"id": range(size), "body": texts}), folder / "in.parquet")
            seconds = {}
            for kind in ("txt", "jsonl", "parquet"):
                flags = ["--newlines", "break"] if kind == "txt" else ["--columns", "text=body"]
                files = (
                    folder / f"in.{kind}",
                    "-o",
                    folder / f"out-{size}.{kind.replace('txt', 'ndjson')}",
                )
                seconds[kind], peak = measured("predict", model, *files, *flags)
                share = seconds["txt"] / seconds[kind]
                record(
                    f"records/{kind}-{size}",
                    seconds=seconds[kind],
                    percent=round(100 * share),
                    mb=peak,
                )
                rows.append(
                    [kind, f"{size:,}", f"{seconds[kind]:.1f}", f"{share:.0%}", f"{peak:.0f}"]
                )
    print_table(["nertagger predict", "rows", "seconds", "of raw lines' speed", "peak MB"], rows)


def compare_folders(model: Path, sentences: list[str]) -> None:
    lines = cycle(sentences)
    notes = ["".join(f"{line}\n" for line in islice(lines, 20)) for _ in range(NOTES)]
    rows = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "lines.txt").write_text("".join(notes), "utf-8")
        for tree, size in ("tenth", NOTES // 10), ("all", NOTES):
            (folder / tree).mkdir()
            for number, note in enumerate(notes[:size]):
                (folder / tree / f"{number}.txt").write_text(note, "utf-8")
        for command, suffix in ("predict", ".jsonl"), ("redact", "-redacted"):
            (raw, _), (_, tenth_peak), (seconds, peak) = (
                measured(command, model, folder / source, "-o", folder / f"{source}{suffix}")
                for source in ("lines.txt", "tenth", "all")
            )
            figures = {"lines": raw, "seconds": seconds, "percent": round(100 * raw / seconds)}
            figures |= {"mb": peak, "tenth_mb": tenth_peak}
            record(f"folder/{command}", **figures)
            rows.append([command, *(f"{figure:.1f}" for figure in figures.values())])
    print_table([f"{NOTES:,} notes", *figures], rows)


def compare_rules(model: Path, sentences: list[str]) -> None:
    """The names are pairs of the text's own capitalised words, so many begin to match."""
    words, random = sorted({w for s in sentences for w in s.split() if w.istitle()}), Random(0)
    names = {*random.sample(words, 1000)}
    while len(names) < NAMES:
        names.add(" ".join(random.sample(words, 2)))
    ruled = nertagger.load(model, rules={"always": {"ORG": sorted(names)}})
    taggers = {"plain": nertagger.load(model), "ruled": ruled}
    seconds = interleaved({n: partial(t.predict, sentences) for n, t in taggers.items()}, 7)
    made = sum(bool(entity.rule) for own in ruled.predict(sentences) for entity in own)
    record("rules", percent=round(100 * seconds["plain"] / seconds["ruled"]))
    print(
        f"With {NAMES:,} names, which make {made:,} entities, tagging has "
        f"{seconds['plain'] / seconds['ruled']:.0%} of its speed."
    )
