"""Real corpora, against counts that were made without this package."""

import csv
import json

import pytest

from nertagger import UserError
from nertagger.corpus.checks import tokenizer_for
from nertagger.corpus.passages import tokenized
from tests.corpus.files import phrases
from tests.support import findings, read

pytestmark = pytest.mark.corpora

ERRORS = {
    "integer-tags.jsonl": "line 1: .*--label-names",
    "missing-tag.conll": "line 3:",
    "gbk.bmes": "line 1: .*--encoding",
    "inclusive-ends.jsonl": "line 1: the offsets do not fit.*seem to be inclusive",
    "token-offsets.jsonl": "line 1: the offsets do not fit.*count tokens and not characters",
}


def labelled(corpus):
    return [(example.content, example.spans) for example in corpus.examples]


def test_every_corpus_has_its_known_counts(corpora):
    rows = list(csv.DictReader((corpora / "counts.tsv").read_text().splitlines(), delimiter="\t"))
    for row in rows:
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
        sentences = tokenized(corpus.examples, tokenizer_for(corpus.examples), corpus.findings)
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
