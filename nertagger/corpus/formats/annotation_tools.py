"""Writing the files that doccano and spaCy import, each by its own rule for offsets."""

import logging
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

from nertagger.corpus.example import Example
from nertagger.corpus.serialising import meta_of
from nertagger.errors import UserError, count, needs_extra, quote
from nertagger.io.files import to_json
from nertagger.text.spacing import token_offsets
from nertagger.text.splitting import sentences
from nertagger.text.tokenizer import Tokenizer

log = logging.getLogger(__name__)

_ASTRAL = re.compile("[\U00010000-\U0010ffff]")


def doccano_lines(examples: Iterable[Example]) -> Iterator[str]:
    """Yield JSON lines whose offsets count UTF-16 units, as doccano's page does."""
    empty = 0
    for example in examples:
        text = example.text
        if not text.strip():
            empty += 1
            continue
        doubled = [match.start() for match in _ASTRAL.finditer(text)]
        spans = [
            [start + bisect_left(doubled, start), end + bisect_left(doubled, end), label]
            for start, end, label in example.in_text(example.spans)
        ]
        yield to_json({"text": text, "label": spans} | meta_of(example)) + "\n"
    if empty:
        log.warning(f"doccano refuses an empty text, so {count(empty, 'is', 'are')} left out.")


def docbin_bytes(examples: Iterable[Example]) -> bytes:
    """Return a DocBin. `doc.ents` cannot overlap, so `doc.spans["sc"]` has all the spans."""
    with needs_extra("spacy"):
        from spacy.tokens import Doc, DocBin
        from spacy.util import filter_spans
        from spacy.vocab import Vocab

    docs = DocBin(store_user_data=True)
    vocab = Vocab()
    for example in examples:
        try:
            doc = Doc(vocab, *_words(example), user_data=meta_of(example))
            spans: list[Any] = [doc.char_span(*span) for span in example.in_text(example.spans)]
            unknown = {n for start, end, _ in example.unknown_spans for n in range(start, end)}
            missing = [doc[token.i : token.i + 1] for token in doc if token.idx in unknown]
            doc.set_ents(filter_spans(spans), missing=missing)
            if doc.has_annotation("ENT_IOB"):  # Otherwise no token's label is known.
                doc.spans["sc"] = spans
            docs.add(doc)
        except (UnicodeError, OverflowError) as error:
            raise UserError(
                f"spaCy cannot hold the record of {quote(example.text)}: {error}."
            ) from None
    return docs.to_bytes()


def _words(example: Example) -> tuple[list[str], list[bool]]:
    """Return spaCy's tokens, cut at each entity's edges, and whether one space follows each."""
    text = example.text
    cuts = {0, len(text)}
    if example.is_tokenized:
        cuts.update(*token_offsets(example.tokens))
    else:
        for sentence in sentences(Tokenizer(), text):
            cuts.update(sentence.starts, sentence.ends)
        cuts.update(edge for span in example.spans for edge in span[:2])
    words: list[str] = []
    spaces: list[bool] = []
    for start, end in pairwise(sorted(cuts)):
        if text[start] == " " and words and not (spaces[-1] or words[-1].isspace()):
            spaces[-1] = True
            start += 1
        if start < end:
            words.append(text[start:end])
            spaces.append(False)
    return words, spaces
