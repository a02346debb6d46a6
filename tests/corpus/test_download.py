import csv
import hashlib
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from threading import Thread

import pytest

from nertagger.corpus import download
from tests.support import write

CONTENT = b"Mia B-PER\n"
SERVED, FETCHED = Path("site/ours/tiny/abc/sets/train.conll"), Path("data/tiny/train.conll")


@pytest.fixture
def fetch(cli, monkeypatch, tmp_path):
    """Run `download` against a server on loopback that publishes one small corpus."""
    files = {"sets/train.conll": hashlib.sha256(CONTENT).hexdigest()}
    tiny = download.Publication("CC0", "A. Labeller", "ours/tiny", "abc", files)
    monkeypatch.setattr(download, "publications", lambda: {"tiny": tiny})
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    write(SERVED, CONTENT)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield partial(cli, "download", "--mirror", f"http://127.0.0.1:{server.server_port}")
        server.shutdown()


def test_a_corpus_is_fetched_once_with_its_licence_and_credit(fetch):
    result = fetch("tiny")
    assert (FETCHED.read_bytes(), result.out) == (CONTENT, f"{FETCHED}\n")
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
    assert "Move it away" in fetch("tiny", status=2).err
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
