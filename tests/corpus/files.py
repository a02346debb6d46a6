"""Small labelled files, and what is read from them."""

import json
import os
from contextlib import contextmanager

from nertagger.text.spacing import join_tokens
from tests.support import write


def write_records(name, *records):
    return write(name, "".join(json.dumps(record) + "\n" for record in records))


@contextmanager
def pipe(text):
    """The path of a pipe that holds the text."""
    reader, writer = os.pipe()
    os.write(writer, text.encode())
    os.close(writer)
    try:
        yield f"/dev/fd/{reader}"
    finally:
        os.close(reader)


def phrases(corpus):
    """Each entity's text and type, from tokens and from raw text alike."""
    parts = (
        (e.content[start:end], label) for e in corpus.examples for start, end, label in e.spans
    )
    return [(part if isinstance(part, str) else join_tokens(part), label) for part, label in parts]


def contents(corpus):
    """Each example's text, with a space between tokens."""
    found = (example.content for example in corpus.examples)
    return [content if isinstance(content, str) else " ".join(content) for content in found]
