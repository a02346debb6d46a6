"""One module for each system that is compared, run from the system's own package.

`train(folder, splits)` writes a model. `load(folder)` returns a function from lists of tokens to
their spans. Each module imports only what its system needs, since start-up time is measured.
"""

from collections.abc import Callable, Sequence

Spans = list[list[tuple[int, int, str]]]
Predict = Callable[[Sequence[Sequence[str]]], Spans]

MODULES = {
    "nertagger": "ours",
    "nertagger, default.yaml": "ours_default",
    "nertagger, float32": "ours_float32",
    "nertagger, ONNX": "ours_onnx",
    "textbook": "textbook",
    "CRFsuite": "crfsuite",
    "spaCy": "spacy",
    "Flair": "flair",
    "bert-base-NER": "bert",
}


def spans_of(tags: Sequence[str]) -> list[tuple[int, int, str]]:
    """From BIO or IOBES tags, by conlleval's rule."""
    spans: list[tuple[int, int, str]] = []
    for index, tag in enumerate(tags):
        if tag != "O":
            joins = tag[0] in "IE" and index and tags[index - 1] in (f"B{tag[1:]}", f"I{tag[1:]}")
            spans.append((spans.pop()[0] if joins else index, index + 1, tag[2:]))
    return spans
