"""Made-up notes whose spans end inside words, and run over full stops and line breaks."""

import json
import re
from random import Random

from tests.support import write

TEMPLATE = (
    "Sex: {SEX:[sex]}.\nNHC{ID:[number]} is {AGE:[age]}years old.\n"
    "Sent by: Dra. {PER:[initial]. [name]}. Lives at {LOC:[street]. [name] [age]}. All is well."
)


def note(random):
    """Return a text and its spans."""
    fillers = {
        "sex": lambda: random.choice("HM"),
        "number": lambda: str(random.randrange(10**4, 10**6)),
        "age": lambda: str(random.randrange(1, 99)),
        "initial": lambda: random.choice("ABJLR"),
        "name": lambda: "".join(random.choices(["ka", "lo", "mir", "sen", "tu"], k=3)).title(),
        "street": lambda: random.choice(["Avda", "Ctra", "Urb"]),
    }
    marked = re.sub(r"\[(\w+)]", lambda match: fillers[match[1]](), TEMPLATE)
    text, spans = "", []
    for number, part in enumerate(re.split("[{}]", marked)):
        if number % 2:
            label, _, part = part.partition(":")
            spans.append((len(text), len(text) + len(part), label))
        text += part
    return text, spans


def write_notes(path, count, seed):
    random = Random(seed)
    records = [dict(zip(("text", "entities"), note(random), strict=True)) for _ in range(count)]
    return write(path, "\n".join(map(json.dumps, records)))
