import gzip
import json
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given, settings, strategies

import nertagger
from nertagger import UserError
from nertagger.config.schema import ReadingOptions
from nertagger.corpus import reading
from nertagger.corpus.formats.shapes import read_items
from nertagger.corpus.reading import read_corpus
from nertagger.io.files import read_lines
from tests.corpus.files import contents, phrases, pipe, write_records
from tests.corpus.formats.test_columns import LAYOUTS
from tests.corpus.formats.test_json_files import RECORDS
from tests.support import findings, read, write


def test_a_split_may_be_a_folder_or_a_list_of_files_in_any_formats():
    write("set/a.conll", "Mia B-PER\nsings O\n")
    write_records("set/more/b.jsonl", {"text": "Lyon", "label": [[0, 4, "LOC"]]})
    write("set/README.md", "About this set")
    write("set/.DS_Store", b"\xff")
    expected = [("Mia", "PER"), ("Lyon", "LOC")]
    assert phrases(read("set")) == phrases(read("set/a.conll", "set/more")) == expected
    assert findings(read("set")) == {"skipped-file": 1}


@pytest.mark.parametrize("encoding", ["gbk", "utf-16"])
def test_another_encoding_is_read_once_it_is_named(encoding):
    path = write("data", "王 B-NAME\n芳 E-NAME\n".encode(encoding))
    with pytest.raises(UserError, match=r"not UTF-8.*--encoding"):
        read(path)
    assert phrases(read(path, encoding=encoding)) == [("王芳", "NAME")]


def test_position_numbers_are_noticed_and_stripped_on_request():
    path = write("data", "王0\tB-PER\n芳1\tI-PER\n10\tO\n21\tO\n")
    assert findings(read(path)) == {"position-numbers": 1}
    assert contents(read(path, strip_positions=True)) == ["王 芳 1 2"]


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("data/wnut17/wnut17train.conll", "nertagger download wnut17"),
        ("data/conll2003/eng.train", "licensed"),
        ("packed", "gzip"),
    ],
)
def test_a_file_that_cannot_be_read_comes_with_advice(path, message):
    write("packed", gzip.compress(b"Mia B-PER\n"))
    with pytest.raises(UserError, match=message):
        read(path)


@pytest.mark.parametrize(
    "sentence",
    [lambda n: "a O\n" * n, lambda n: json.dumps({"tokens": ["a"] * n, "tags": ["O"] * n})],
)
def test_only_training_limits_the_length_of_a_sentence(sentence):
    assert read_corpus([write("data", sentence(10_000))], ReadingOptions(), training=True).examples
    path = write("data", sentence(10_001))
    assert read(path).examples
    with pytest.raises(UserError, match=r"line 1: .* limit of 10,000 tokens"):
        read_corpus([path], ReadingOptions(), training=True)


@pytest.mark.parametrize("row", ["a B-T{}\n", '{{"text": "a", "label": [[0, 1, "T{}"]]}}\n'])
def test_reading_stops_at_the_type_that_is_over_the_limit(row):
    rows = [row.format(number) + "\n" for number in range(251)]
    assert len(read(write("data", "".join(rows[:250]))).examples) == 250
    with pytest.raises(UserError, match="line 501: over the limit of 250 entity types"):
        read(write("data", "".join(rows) + "damaged\n"))


@pytest.mark.parametrize("line", ["%s O\n", '{"text": "%s", "label": []}'])
def test_a_line_or_record_over_the_limit_is_refused(line):
    with pytest.raises(UserError, match=r"line 1: .* limit of 16 MB"):
        read(write("data", line % ("a" * (2**24 + 1))))


def test_an_array_on_one_line_may_be_longer_than_a_line():
    record = {"text": "a " * 2**19, "label": [[0, 1, "A"]]}
    assert len(read(write("data", json.dumps([record] * 17))).examples) == 17


def read_or_refuse(path):
    with suppress(UserError):
        nertagger.check(path)
        for example in read(path).examples:
            edges = [0, *(edge for span in example.spans for edge in span[:2])]
            assert all(a <= b for a, b in pairwise([*edges, len(example.content)]))


SCRAPS = [*(bytes([byte]) for byte in b'\0\xff\n\r\t ,;"#-_0O[]{}'), "²😀".encode(), b"9" * 5000]
BRAT = "T1\tPER 0 3\tMia\nT2\tGo 4 6;6 8\tle ft\nE1\tGo:T2\n"
FILES = [
    *(("data", text) for text in LAYOUTS.values()),
    *(("data", json.dumps(record)) for _, record in RECORDS),
    *[("data.ann", BRAT)] * 4,
]


@settings(max_examples=300)
@given(file=strategies.sampled_from(FILES), random=strategies.randoms(use_true_random=True))
def test_damaged_bytes_give_a_result_or_a_user_s_error(file, random):
    content = bytearray(file[1].encode())
    for _ in range(random.randint(1, 4)):
        at = random.randint(0, len(content))
        content[at : at + random.choice([0, 1, 3, 30])] = random.choice([b"", *SCRAPS])
    write("data.txt", "Mia left")
    read_or_refuse(write(file[0], bytes(content)))


VALUES = [None, True, -1, 10**30, 1.5, "", " ", "\ud83d", [], [[]], [None], {}, {"labels": 1}]


def with_one_value_replaced(value):
    yield from VALUES
    if isinstance(value, list | tuple):
        for n, item in enumerate(value[:3]):
            yield from ([*value[:n], new, *value[n + 1 :]] for new in with_one_value_replaced(item))
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from (value | {key: new} for new in with_one_value_replaced(item))


@pytest.mark.parametrize(("name", "record"), RECORDS)
def test_a_value_of_the_wrong_kind_gives_a_result_or_a_user_s_error(name, record):
    for damaged in with_one_value_replaced(record):
        with suppress(UserError):
            read(write_records("data.json", damaged))


def test_json_from_a_pipe_needs_its_format_named():
    record = '{"text": "Mia", "label": [[0, 3, "PER"]]}'
    with pipe(record) as path, pytest.raises(UserError, match=r"this is JSON.*--format"):
        read(path)
    with pipe(record) as path:
        assert phrases(read(path, format="doccano")) == [("Mia", "PER")]


def test_a_new_format_needs_only_two_functions_in_the_list(monkeypatch):
    def is_arrows(source):
        return " => " in source.head()

    def read_arrows(source):
        items = []
        for number, line in read_lines(source.path, source.options.encoding):
            text, name, label = line.split(" => ")
            items.append(({"text": text, "entities": [[name, label]]}, source.at(number)))
        return read_items(items, "Arrows", source)

    monkeypatch.setattr(reading, "FORMATS", [*reading.FORMATS, (is_arrows, read_arrows)])
    write("data/a.txt", "Ada left. => Ada => PER\n")
    assert phrases(read(Path("data"))) == [("Ada", "PER")]
