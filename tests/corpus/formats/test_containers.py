"""Any shape, in any container."""

import gzip
import json
import random
import zlib
from itertools import pairwise
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings, strategies

from nertagger import UserError
from nertagger.corpus.formats import containers
from nertagger.io import compressed
from nertagger.text.spans import Span
from tests.corpus.containers import CONTAINERS, NAMES, PACKINGS, SHAPES, saved, zipped
from tests.corpus.files import contents, phrases
from tests.support import findings, read, write

WORDS = [
    "Ada",
    "no",
    "1.0",
    "l'eau",
    '"',
    ",",
    ";",
    "O",
    "é😀",
    "a/b",
    "NA",
    "#",
    "null",
    "\\",
    "-",
]
FIRST = ["Ada", "Holm", "left", "Oslo", "."], [Span(0, 2, "PER"), Span(3, 4, "LOC")]
FOUND = [("Ada Holm", "PER"), ("Oslo", "LOC")]
COLUMNS = "Ada B-PER\nHolm I-PER\nleft O\nOslo B-LOC\n"


@strategies.composite
def documents(draw):
    tokens = draw(strategies.lists(strategies.sampled_from(WORDS), min_size=1, max_size=6))
    edges = sorted(draw(strategies.sets(strategies.integers(0, len(tokens)))))
    labels = strategies.sampled_from([None, "PER", "LOC"])
    return tokens, [span for a, b in pairwise(edges) if (span := Span(a, b, draw(labels))).label]


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("shape", SHAPES)
@settings(max_examples=8)
@given(strategies.lists(documents(), max_size=3), strategies.sampled_from(list(PACKINGS)))
def test_random_documents_come_back_with_the_same_spans(shape, container, drawn, packing):
    drawn = [FIRST, *drawn, FIRST]
    corpus = read(saved(drawn, shape, container, packing), label_names=NAMES)
    assert contents(corpus) == [" ".join(tokens) for tokens, _ in drawn]
    assert phrases(corpus) == [(" ".join(t[a:b]), x) for t, spans in drawn for a, b, x in spans]


def damaged(content, dice):
    """With a few stretches cut out, repeated, or replaced by what means something to a parser."""
    pieces = [
        *"[]{}()<>\"',:;|/\\*#=-_\t\r\n 0",
        "null",
        "[]",
        "{}",
        "-1",
        "9" * 30,
        "1e9",
        "\\ud800",
    ]
    for _ in range(dice.randint(1, 3)):
        start = dice.randrange(len(content) + 1)
        end = start + dice.choice([0, 1, 1, 3, 12])
        new = dice.choice([b"", content[start:end] * 2, dice.choice(pieces).encode()])
        content = content[:start] + new + content[end:]
    return content


OTHERS = {
    "a.txt": "7|t|Ada left.\n7|a|Oslo won.\n7\t0\t3\tAda\tPER\tD1\n7\tCID\tD1\tD2\n",
    "w.tsv": "#FORMAT=WebAnno TSV 3.3\n#T_SP=x.NamedEntity|value\n\n1-1\t0-3\tAda\tPER[1]|X\t\n",
    "o.conll": "d 0 0 Ada N * - - - - (PER* -\nd 0 1 Holm N * - - - - *) -\n",
    "d.jsonl": '{"sentences": [["Ada"], ["Oslo"]], "ner": [[[0, 0, "PER"]], [[1, 1, "LOC"]]]}',
    "p.json": '[["Ada left", {"entities": [[0, 3, "PER"]]}], null, [["Oslo"], ["B-LOC"]]]',
    "t.json": '{"content": "Ada", "annotation": '
    '[{"label": ["X"], "points": [{"start": 0, "end": 3}]}]}',
    "s.json": '{"id": 1, "data": {"text": "Ada"}, "annotations": [{"result": [{"type": "labels", '
    '"value": {"start": 0, "end": 3, "labels": ["X"]}}]}]}',
    "y.jsonl": '{"text": "Ada", "spans": [{"start": 0, "end": 3, "label": "X"}], '
    '"answer": "accept"}',
    "r.yml": "nlu:\n- intent: a\n  examples: |\n"
    '    - to [Oslo]{"entity": "city"} or [Cork](city)\n',
    "c.conllup": "# global.columns = ID FORM NE\n1\tAda\tB-PER\n2\tleft\t-\n",
}


@pytest.mark.parametrize("container", [*CONTAINERS, *OTHERS])
def test_a_damaged_file_gives_a_result_or_a_message_that_names_it(container):
    dice, outcomes = random.Random(container), set()
    sources = (
        [OTHERS[container].encode()]
        if container in OTHERS
        else [saved([FIRST, FIRST], shape, container).read_bytes() for shape in SHAPES]
    )
    for _ in range(120):
        write(container, damaged(dice.choice(sources), dice))
        try:
            corpus = read(container, label_names=NAMES, skip_bad=dice.random() < 0.3)
            assert all(0 <= a < b <= len(e.content) for e in corpus.examples for a, b, _ in e.spans)
            outcomes.add("read")
        except UserError as error:
            assert container in str(error)
            outcomes.add("refused")
    assert "refused" in outcomes


def test_parquet_s_metadata_names_numbered_tags():
    feature = {"feature": {"names": NAMES, "_type": "ClassLabel"}, "_type": "Sequence"}
    metadata = {"huggingface": json.dumps({"info": {"features": {"tags": feature}}})}
    table = pa.Table.from_pylist([SHAPES["numbers"](*FIRST)], metadata=metadata)
    pq.write_table(table, "a.parquet")
    assert phrases(read("a.parquet")) == FOUND


def test_a_docbin_gives_entities_span_groups_and_unknown_tokens():
    from spacy.tokens import Doc, DocBin
    from spacy.vocab import Vocab

    whole = Doc(Vocab(), FIRST[0], ents=["B-PER", "I-PER", "O", "B-LOC", "O"])
    partly = Doc(Vocab(), FIRST[0], ents=["B-PER", "I-PER", "O", "", ""])
    grouped = Doc(Vocab(), FIRST[0])
    grouped.spans["sc"] = [grouped.char_span(0, 8, "PER"), grouped.char_span(4, 8, "LOC")]
    DocBin(docs=[whole, partly, grouped]).to_disk("a.spacy")
    corpus = read("a.spacy", nested=True)
    assert phrases(corpus) == [*FOUND, FOUND[0], FOUND[0], ("Holm", "LOC")]
    assert corpus.examples[1].unknown == (3, 4)
    with pytest.raises(UserError, match="damaged DocBin"):
        read(write("b.spacy", Path("a.spacy").read_bytes()[:-9]))


def test_a_python_literal_is_never_run():
    code = "[('Ada', {'entities': [(0, 3, open('made', 'w').name)]})]"
    with pytest.raises(UserError, match="never run"):
        read(write("a.txt", code))
    assert not Path("made").exists()
    with pytest.raises(UserError, match=r"line 1: .*more than one list"):
        read(write("a.py", "TRAIN = [('a', {'entities': []})]\nTEST = []"))


def test_yaml_aliases_are_refused_before_they_are_expanded():
    with pytest.raises(UserError, match="alias"):
        read(write("a.yml", "- &a {text: Ada, entities: []}\n- *a\n"))


def test_a_zip_is_read_as_a_folder_and_messages_name_its_members():
    files = {"x/a.txt": "Ada left", "x/a.ann": "T1\tPER 0 3\tAda", "__MACOSX/x/._a.ann": "\0"}
    corpus = read(write("a.zip", zipped(**files)))
    assert (
        phrases(corpus) == [("Ada", "PER")] and corpus.examples[0].location.file == "a.zip/x/a.txt"
    )
    with pytest.raises(UserError, match=r"^b\.zip/bad, line 5"):
        read(write("b.zip", zipped(good=COLUMNS, bad=COLUMNS + "lone\n")))
    with pytest.raises(UserError, match=r"^a\.gz, line 5"):
        read(write("a.gz", gzip.compress(COLUMNS.encode() + b"lone\n")))
    with pytest.raises(UserError, match="packed inside"):
        read(write("c.zip", zipped(**{"a.gz": Path("a.gz").read_bytes()})))


@pytest.mark.parametrize("name", ["a.gz", "a.bz2", "a.xz", "a.zip", "a.spacy", "a.parquet"])
def test_what_unpacks_past_the_limit_is_refused(name, monkeypatch):
    for module in (compressed, containers):
        monkeypatch.setattr(module, "MAX_UNPACKED", 2**20)
    content, suffix = b"\n" * 2**21, Path(name).suffix
    if suffix == ".parquet":
        pq.write_table(pa.table({"text": ["a" * 2**12] * 2**9, "entities": ["[]"] * 2**9}), name)
    else:
        pack = {".zip": lambda c: zipped(a=c), ".spacy": zlib.compress}.get(suffix) or PACKINGS[
            suffix
        ]
        write(name, pack(content))
    with pytest.raises(UserError, match=f"{name}: unpacks to over the limit of 1 MB"):
        read(name)


def test_a_folder_pairs_each_file_of_words_with_its_tags():
    for part, line in (("a", "Ada Holm left"), ("b", "to Oslo now")):
        write(f"d/{part}.words.txt", f"{line}\n\n")
    write("d/a.tags.txt", "B-PER I-PER O\n\n")
    write("d/b.tags.txt", "O B-LOC O\n")
    write("d/intents", "greet\n")
    corpus = read("d")
    assert phrases(corpus) == FOUND and findings(corpus) == {"skipped-file": 1}
    write("d/b.tags.txt", "O B-LOC O\n\nO O\n")
    with pytest.raises(UserError, match=r"b.words.txt, line 3: there are 0 tokens, but 2"):
        read("d")


def test_a_table_may_have_a_title_empty_rows_line_breaks_in_cells_or_no_header():
    rows = "Our data\n\nText;Spans\n;\n"
    rows += '"Ada Holm\r\nleft Oslo";"[[0, 8, ""PER""], [15, 19, ""LOC""]]"\n'
    assert phrases(read(write("a.csv", rows))) == FOUND
    bare = '" Ada Holm " left Oslo\tO B-PER I-PER O O B-LOC\n' * 2
    assert phrases(read(write("a.tsv", bare))) == FOUND * 2


def test_a_space_after_each_comma_is_no_part_of_a_text():
    row = '1, Ada left for the coast, "[[0, 3, ""PER""]]"\n'
    example, *_ = read(write("a.csv", "id, text, entities\n" + row * 3))
    assert (example.text, example.entities[0].text) == ("Ada left for the coast", "Ada")
