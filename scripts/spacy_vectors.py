"""Write the word vectors of a spaCy package as a binary word2vec file, for `model.vectors`.

python -m scripts.spacy_vectors en_core_web_lg data/en_core_web_lg.bin
"""

import sys
from pathlib import Path

import spacy

package, out = sys.argv[1:]
vocabulary = spacy.load(package).vocab
table = vocabulary.vectors
# Rows run from the commonest word down.
words = sorted((row, vocabulary.strings[key]) for key, row in table.key2row.items())
words = [(row, word) for row, word in words if word.split() == [word]]
with Path(out).open("wb") as file:
    file.write(f"{len(words)} {table.shape[1]}\n".encode())
    for row, word in words:
        file.write(word.encode() + b" " + table.data[row].astype("<f4").tobytes() + b"\n")
