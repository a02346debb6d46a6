"""Label a corpus through the labelling page's API, with its gold labels as the answers.

    python -m scripts.labelling_simulation CORPUS --runs 5 --record NAME

It counts the edits that the last hundred of 500 sentences need, against marking each entity anew.
An edit adds, deletes, retypes or resizes one span. It then checks the curve's last interval
against the model's F1 on the rest of the pool.
"""

import json
import time
from argparse import ArgumentParser, RawTextHelpFormatter
from collections.abc import Sequence
from http.client import HTTPConnection
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlsplit

import nertagger
from nertagger import Example
from nertagger.cli.output import print_table
from nertagger.corpus.example import types_of
from nertagger.corpus.passages import cut, tokenizer_for
from nertagger.labelling.pool import key_of
from nertagger.text.spans import Span, shifted
from scripts.results import record, spread

ANSWERS, COUNTED = 500, 100
# A person is slow enough for the model to keep up. The simulation has to wait for it.
WAIT_EVERY = 50


class Client:
    """Makes the requests that the page does."""

    def __init__(self, url: str) -> None:
        self._address = urlsplit(url).netloc

    def ask(self, route: str, **body: Any) -> dict[str, Any]:
        connection = HTTPConnection(self._address)
        connection.request("POST", f"/api/{route}", json.dumps(body))
        response = connection.getresponse()
        answer = json.load(response)
        connection.close()
        if response.status != 200:
            raise RuntimeError(answer["detail"])
        return answer

    def answer(self, shown: dict[str, Any], spans: Sequence[Span]) -> None:
        task = {key: shown["task"][key] for key in ("key", "part", "version")}
        self.ask("decide", **task, status="answered", spans=spans, types=shown["types"])

    def wait_for_model(self) -> None:
        time.sleep(0.5)
        while self.ask("progress")["model"]["is_training"]:
            time.sleep(0.3)


def sentences_of(path: Path) -> list[Example]:
    """Return a corpus's distinct sentences as raw text."""
    corpus = nertagger.read(path)
    tokenizer = tokenizer_for(corpus)
    sentences = (part for example in corpus for part in cut(example, tokenizer))
    return list({key_of(s.text): Example(s.text, s.entities) for s in sentences}.values())


def edits(proposed: set[Span], gold: set[Span]) -> int:
    """Each lacking span takes one edit. So does each wrong one that no such edit can mend."""
    wrong = sorted(proposed - gold)
    for span in sorted(gold - proposed):
        mendable = (
            other
            for other in wrong
            if other[:2] == span[:2]
            or (other.label == span.label and other.start < span.end and span.start < other.end)
        )
        if mended := next(mendable, None):
            wrong.remove(mended)
    return len(gold - proposed) + len(wrong)


def simulate(sentences: Sequence[Example], seed: int) -> dict[str, float]:
    shuffled = Random(seed).sample(sentences, len(sentences))
    # A task names its source, which finds the gold labels of a long sentence's part too.
    unseen = {str(number): sentence for number, sentence in enumerate(shuffled)}
    gold_of = dict(unseen)
    pool = [Example(e.text).replace(meta={"file": name}) for name, e in unseen.items()]
    needed = entities = 0
    with TemporaryDirectory() as folder:
        types = sorted(types_of(sentences))
        with nertagger.label(pool, Path(folder, "labels.jsonl"), types=types, port=0) as page:
            client = Client(page.url)
            for number in range(1, ANSWERS + 1):
                shown = client.ask("next")
                task = shown["task"]
                unseen.pop(task["source"], None)
                spans = _spans_in(task["text"], gold_of[task["source"]])
                client.answer(shown, spans)
                if number > ANSWERS - COUNTED:
                    needed += edits({Span(*span) for span in task["spans"]}, set(spans))
                    entities += len(spans)
                if number % WAIT_EVERY == 0:
                    client.wait_for_model()
            progress = client.ask("progress")
        f1 = nertagger.load(page.model).evaluate(list(unseen.values())).f1
    low, high = progress["curve"][-1]["interval"]
    return {
        "edits": 100 * needed / entities,
        "f1": 100 * f1,
        "low": 100 * low,
        "high": 100 * high,
        "gain": 100 * progress["gain"]["f1"],
    }


def _spans_in(part: str, sentence: Example) -> list[Span]:
    spans = shifted(sentence.spans, -sentence.text.index(part))
    return [span for span in spans if span.start >= 0 and span.end <= len(part)]


def main() -> None:
    parser = ArgumentParser(description=__doc__, formatter_class=RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--record", metavar="NAME", help="Save the figures as labelling/NAME.")
    arguments = parser.parse_args()

    sentences = sentences_of(arguments.corpus)
    runs = [simulate(sentences, seed) for seed in range(1, arguments.runs + 1)]
    print_table(list(runs[0]), [[f"{value:.1f}" for value in run.values()] for run in runs])
    if arguments.record:
        record(
            f"labelling/{arguments.record}",
            edits=spread([run["edits"] for run in runs]),
            f1=spread([run["f1"] for run in runs]),
            width=spread([run["high"] - run["low"] for run in runs]),
            held=sum(run["low"] <= run["f1"] <= run["high"] for run in runs),
            runs=len(runs),
        )


if __name__ == "__main__":
    main()
