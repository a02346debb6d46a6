import csv
from functools import partial
from pathlib import Path

import pytest

from nertagger.corpus import download
from tests.support import PUBLISHED, SERVED, write

FETCHED = Path("data/tiny/train.conll")


@pytest.fixture
def fetch(cli, mirror):
    return partial(cli, "download", "--mirror", mirror)


def test_a_corpus_is_fetched_once_with_its_licence_and_credit(fetch):
    result = fetch("tiny")
    assert (FETCHED.read_bytes(), result.out) == (PUBLISHED, f"{FETCHED}\n")
    assert "CC0" in result.err and "A. Labeller" in result.err
    assert "GET" in result.err and "GET" not in fetch("tiny").err


@pytest.mark.parametrize(
    ("damage", "message"), [(Path.unlink, "404"), (partial(write, content="other"), "SHA256")]
)
def test_a_failed_download_leaves_no_file(fetch, damage, message):
    damage(SERVED)
    assert message in fetch("tiny", status=2).err
    assert not list(FETCHED.parent.glob("*"))


def test_a_file_that_the_user_changed_is_not_replaced(fetch):
    write(FETCHED, "mine")
    assert "--overwrite" in fetch("tiny", status=2).err
    assert FETCHED.read_text() == "mine"


@pytest.mark.parametrize(("name", "message"), [("tin", "from: tiny"), ("conll2003", "eng.testa")])
def test_other_names_come_with_advice(fetch, name, message):
    assert message in fetch(name, status=2).err


@pytest.mark.corpora
def test_the_commits_and_checksums_are_those_of_the_published_files(corpora):
    rows = list(csv.reader((corpora / "sources.tsv").read_text().splitlines(), delimiter="\t"))
    for corpus in download.publications().values():
        for path, checksum in corpus.files.items():
            assert any({corpus.repository, corpus.commit, path, checksum} <= {*row} for row in rows)
