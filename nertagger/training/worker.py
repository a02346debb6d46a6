"""The process that trains while a person labels, so that neither waits for the other.

It reads pickled arguments of `fit_briefly` from standard input, and writes each result to standard
output. It ends when its input does, which is also when its parent is killed.
"""

import logging
import os
import pickle
import sys
from pathlib import Path
from threading import Thread
from typing import BinaryIO

from nertagger.corpus.example import Example
from nertagger.errors import UserError


def _answer(
    results: BinaryIO, examples: list[Example], texts: list[str], base: Path | None
) -> None:
    try:
        from nertagger.training.brief import fit_briefly

        result = pickle.dumps(fit_briefly(examples, texts, base))
    except Exception as error:  # The parent shows it, and would otherwise wait for ever.
        result = pickle.dumps(error.message if isinstance(error, UserError) else repr(error))
    results.write(result)
    results.flush()


def main() -> None:
    results = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # In case a library prints.
    logging.disable()
    try:
        while True:
            Thread(target=_answer, args=(results, *pickle.load(sys.stdin.buffer))).start()
    finally:
        os._exit(0)


if __name__ == "__main__":
    main()
