import bz2
import gzip
import lzma
import zipfile

import numpy as np
import pytest
from hypothesis import given, strategies

from nertagger import UserError
from nertagger.features.lexicon import Lexicon
from nertagger.features.vectors import read_vectors, standardised
from tests.support import rows_of, write

WORDS, TABLE = ["the", "Øslo", "a\u00a0b"], [[0.5, -1, 2], [1e-3, 0, 4], [7, 8, 9]]
GLOVE = "".join(
    f"{w} {' '.join(map(str, row))}\n" for w, row in zip(WORDS, TABLE, strict=True)
).encode()
ROWS = [
    w.encode() + b" " + np.array(row, "<f4").tobytes() for w, row in zip(WORDS, TABLE, strict=True)
]
FILES = {
    "glove.txt": GLOVE,
    "fasttext.vec": b"3 3\n" + GLOVE.replace(b"\n", b" \n"),
    "windows.txt": b"\xef\xbb\xbf3 3\r\n" + GLOVE.replace(b"\n", b"\r\n\r\n"),
    "blank-first.txt": b"\n" + GLOVE,
    "tabs.txt": GLOVE.replace(b" ", b"\t"),
    "word2vec.bin": b"3 3\n" + b"\n".join(ROWS) + b"\n",
    "no-newlines.bin": b"3 3\n" + b"".join(ROWS),
    "a.gz": gzip.compress(b"3 3\n" + b"".join(ROWS)),
    "a.bz2": bz2.compress(GLOVE),
    "a.xz": lzma.compress(GLOVE),
}


@pytest.mark.parametrize("name", [*FILES, "a.zip"])
def test_every_format_gives_the_same_vectors(name):
    path = write(name, FILES.get(name, b""))
    if name == "a.zip":
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("glove.txt", GLOVE)
    words, table = read_vectors(path, 10, ())
    assert words == WORDS and np.allclose(table, TABLE)


def test_no_vector_is_lost_where_a_buffer_ends_on_a_line_break():
    # A row has 17 bytes, so in one of these files the first buffer ends on one.
    rows = [b"%07d " % n + np.array([n, 1], "<f4").tobytes() + b"\n" for n in range(1000)]
    for shift in range(17):
        path = write("a.bin", b"1000 2\n" + b"w" * shift + b"".join(rows))
        words, _ = read_vectors(path, 1, {"0000999"})
        assert words[-1] == "0000999"


def test_past_the_limit_only_needed_words_are_kept():
    assert read_vectors(write("a", GLOVE), 1, {"øslo"})[0] == ["the", "Øslo"]


def test_what_is_skipped_or_miscounted_is_reported(caplog):
    words, _ = read_vectors(write("a", b"9 3\n\xff 1 2 3\n" + GLOVE + b". . . 1 2 3\n"), 10, ())
    assert words == [*WORDS, ". . ."]
    assert "counts 9 vectors, but it has 5" in caplog.text and "skipped 1 word" in caplog.text


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a", GLOVE + b"cut 1 2", "vector 4: expected 3 finite numbers after 'cut'"),
        ("a", GLOVE + b"bad 1 nan 2", "finite"),
        ("a.gz", FILES["a.gz"][:-12], "cut short"),
        ("a", b"", "holds no vectors"),
    ],
    ids=["short", "nan", "cut", "empty"],
)
def test_a_damaged_file_is_refused(name, content, message):
    with pytest.raises(UserError, match=message):
        read_vectors(write(name, content), 10, ())


@given(
    name=strategies.sampled_from(list(FILES)),
    at=strategies.integers(0, 60),
    junk=strategies.binary(max_size=4),
)
def test_damage_gives_vectors_or_a_user_s_error(name, at, junk):
    try:
        words, table = read_vectors(
            write(name, FILES[name][:at] + junk + FILES[name][at + 2 :]), 10, ()
        )
    except UserError:
        return
    assert len(words) == len(table) and np.isfinite(standardised(table, 2)).all()


def test_reduction_keeps_which_words_are_alike():
    random = np.random.default_rng(0)
    table = (random.normal(size=(50, 4)) @ random.normal(size=(4, 30))).astype(np.float32)
    whole, reduced = (standardised(table, size)[1:].astype(float) for size in (30, 4))
    assert reduced.shape == (50, 4)
    assert np.allclose(whole @ whole.T / 30, reduced @ reduced.T / 4, atol=1e-2)


def test_a_word_falls_back_on_its_other_spellings_and_its_parts():
    lexicon = Lexicon.of(["oslo", "Ada", "00"], 2)
    found = [rows_of(lexicon, token) for token in ("Oslo", "ada", "19", "Ada-Oslo", "Oslove", "")]
    assert found == [[1], [2], [3], [2, 1], [0], [0]]


@pytest.mark.corpora
@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("crime-and-punishment.vec", (291, 5)),
        ("euclidean_vectors.bin", (2747, 10)),
        ("lee_fasttext.vec", (1762, 10)),
        ("pang_lee_polarity_fasttext.vec", (1689, 100)),
        ("pretrained.vec", (1, 5)),
        ("test_glove.txt", (76, 50)),
        ("word2vec_pre_kv_c", (1750, 10)),
    ],
)
def test_real_files(corpora, name, shape):
    assert read_vectors(corpora / "vectors" / name, 10**6, ())[1].shape == shape
