"""Who is mentioned where: a row for each distinct entity of many texts."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from nertagger.corpus.example import Example
from nertagger.tagging.chunks import Texts
from nertagger.tagging.engine import Engine


def mentions(
    engine: Engine, batches: Iterable[Sequence[Example]], min_confidence: float
) -> list[dict[str, Any]]:
    """Return `text`, `label`, `count`, and `files` or the number of `records`, commonest first."""
    counts = Counter[tuple[str, str]]()
    records = Counter[tuple[str, str]]()
    files: defaultdict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for examples in batches:
        texts = [example.text for example in examples]
        found = engine.find(Texts(texts)).confident(min_confidence)
        names = [
            (" ".join(text.split()), found.labels[label_id])
            for text, label_id in zip(found.covered(texts), found.label_ids.tolist(), strict=True)
        ]
        counts.update(names)
        for name, text_id in dict.fromkeys(zip(names, found.text_ids.tolist(), strict=True)):
            records[name] += 1
            if isinstance(file := (examples[text_id].meta or {}).get("file"), str):
                files[name][file] = None
    return [
        {"text": name[0], "label": name[1], "count": number}
        | ({"files": list(files[name])} if files else {"records": records[name]})
        for name, number in sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    ]
