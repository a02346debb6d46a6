"""Real corpora, against counts that were made without this package."""

import csv
import json
from pathlib import Path

import pytest

from nertagger import UserError
from nertagger.config.loading import load_config
from nertagger.corpus.passages import tokenized, tokenizer_for
from nertagger.training.job import assemble
from tests.corpus.files import phrases
from tests.support import DEFAULT, findings, read, write

pytestmark = pytest.mark.corpora

ERRORS = {
    "integer-tags.jsonl": "line 1: .*--label-names",
    "missing-tag.conll": "line 3:",
    "gbk.bmes": "line 1: .*--encoding",
    "inclusive-ends.jsonl": "line 1: the offsets do not fit.*seem to be inclusive",
    "token-offsets.jsonl": "line 1: the offsets do not fit.*count tokens and not characters",
}
# Beside the files in counts.tsv.
UNCOUNTED = [
    "brat-bionlp2011-id",
    "conll2002-es/esp.testa",
    "conll2003-small/dev.conll",
    "conlleval-example/output.txt",
    "genia-nested/genia.dev.iob2",
    "genia-nested/train.jsonl",
    "hf-tner-bionlp2004",
    "meddocan/dev",
    "noisebench/llm.conll",
    "wnut17-extras/submissions/uh_ritual",
]
SAMPLE_BYTES = 60_000
# Where the awkward part lies deep in a file: KLUE has a span that begins with a space.
SKIPPED_LINES = {"klue-dev.tsv": 95_000}


def labelled(corpus):
    return [(example.content, example.spans) for example in corpus.examples]


def counts(corpora):
    return list(csv.DictReader((corpora / "counts.tsv").read_text().splitlines(), delimiter="\t"))


def sample_of(path):
    """A copy of a file or folder, or of a part if it is large, which keeps the test quick."""
    if path.is_dir():
        for file in sorted(filter(Path.is_file, path.iterdir()))[:20]:
            write(Path(path.name, file.name), part_of(file))
        return Path(path.name)
    return write(path.name, part_of(path))


def part_of(file):
    content = file.read_bytes().split(b"\n", SKIPPED_LINES.get(file.name, 0))[-1]
    if len(content) < 2 * SAMPLE_BYTES:
        return content
    if content.startswith(b"["):
        return json.dumps(json.loads(content)[:150])
    return content[: content.index(b"\n", SAMPLE_BYTES)]


def test_every_corpus_goes_through_check_convert_and_the_start_of_train(corpora, cli):
    for name in [*(row["file"] for row in counts(corpora)), *UNCOUNTED]:
        path = sample_of(corpora / name)
        encoding = "latin-1" if name.startswith("conll2002-es/") else "utf-8"
        report = cli("check", path, "--json", "--encoding", encoding, status=None)
        types = json.loads(report.out)["files"][0]["types"]
        cli("convert", path, "converted.jsonl", "--encoding", encoding)
        converted = read("converted.jsonl")
        assert len(phrases(converted)) == sum(types.values()) > 0, name
        assert "trimmed" not in findings(converted), name
        Path("converted.jsonl").unlink()
        data = {"data.train": path, "data.encoding": encoding, "data.dev": None, "data.test": None}
        job = assemble(load_config(DEFAULT, data))
        assert {*job.spec.types} <= {*types}, name


def test_every_corpus_has_its_known_counts(corpora):
    for row in counts(corpora):
        examples = read(corpora / row["file"]).examples
        assert sum(len(e.spans) for e in examples) == int(row["entities"]), row
        if row["sentences"]:
            sizes = len(examples), sum(len(e.tokens) for e in examples)
            assert sizes == (int(row["sentences"]), int(row["tokens"])), row


def test_every_awkward_case_comes_out_as_expected(corpora):
    folder = corpora.parent / "cases"
    cases = json.loads((folder / "expected.json").read_text("utf-8"))
    for name, expected in cases.items():
        if "error_names" in expected:
            with pytest.raises(UserError, match=f"{name}, {ERRORS[name]}"):
                read(folder / name)
            continue
        corpus = read(folder / name)
        assert list(map(list, phrases(corpus))) == expected["entities"], name
        sentences = tokenized(corpus.examples, tokenizer_for(corpus.examples))
        tokens = sum(len(sentence.tokens) for sentence in sentences)
        assert tokens == expected.get("tokens", tokens), name


def test_two_schemes_of_one_corpus_give_the_same_spans(corpora):
    bio, iobes = (read(corpora / name / "test.tsv") for name in ("bc5cdr", "bc5cdr-iobes"))
    assert labelled(bio) == labelled(iobes)


def test_two_encodings_of_one_corpus_give_the_same_spans(corpora):
    latin, utf8 = (corpora / name / "esp.testa" for name in ("conll2002-es", "conll2002-es-utf8"))
    assert labelled(read(latin, encoding="latin-1")) == labelled(read(utf8))
    with pytest.raises(UserError, match="--encoding"):
        read(latin)


def test_several_tags_in_a_cell_are_refused(corpora):
    with pytest.raises(UserError, match=r"line 212: .* one tag"):
        read(corpora / "wnut17-extras/emerging.test.conll")


def test_numbered_tags_are_named_by_the_file_beside_them(corpora):
    corpus = read(corpora / "hf-tner-bionlp2004")
    assert (len(corpus.examples), len(phrases(corpus))) == (1927, 5553)


def test_every_brat_entity_is_kept_or_told(corpora):
    folder = corpora / "brat-bionlp2011-id"
    kinds = {"Chemical", "Organism", "Protein", "Regulon-operon", "Two-component-system"}
    rows = [row for file in folder.glob("*.ann") for row in file.read_text("utf-8").splitlines()]
    corpus = read(folder)
    assert {label for _, label in phrases(corpus)} == kinds
    entities = sum(row[0] == "T" and row.split()[1] in kinds for row in rows)
    assert len(phrases(corpus)) + findings(corpus)["overlap"] == entities
