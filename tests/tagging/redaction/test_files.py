"""Redacting files, tables and folders, and restoring them."""

import gzip
import json
import stat
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given
from hypothesis import strategies as st

import nertagger
from nertagger.tagging.redaction import files
from nertagger.tagging.redaction.placeholders import Key
from tests.support import write

RULES = "patterns:\n  NAME: '(?<=To: )[^\\r\\n]+'\n"
PARTS = ["Ada", "ADA", "Oslo", "Maria Berg", "left", ".", "é", "北京", "<b>", "a@b.org", '"', "\\"]
PARTS += ["[PER_1]", "[LOC_2]", "[X_1]", "[PER]", "[", "]", "_1]", " ", " ", "\r\n", "\n", "\r"]
TEXTS = st.lists(st.sampled_from([*PARTS, "\ufeff", "\u2028", "😀"])).map("".join)


@pytest.fixture(scope="module")
def tagger(english):
    return nertagger.load(english)


@pytest.fixture
def redact(cli, english):
    """Hides only what follows `To: `, so that no test depends on a model's slips."""
    flags = "--rules", write("rules.yaml", RULES), "--types", "NAME"
    return lambda *arguments, status=0: cli("redact", english, *arguments, *flags, status=status)


def records(path):
    return list(map(json.loads, Path(path).read_text("utf-8").splitlines()))


def tree(folder):
    paths = filter(Path.is_file, Path(folder).rglob("*"))
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


@given(st.lists(TEXTS, min_size=1, max_size=3), st.sampled_from(["utf-8", "utf-16-be", "gb18030"]))
def test_restoring_gives_back_each_file_byte_for_byte(tagger, texts, codec):
    encoding = codec.removesuffix("-be")
    with TemporaryDirectory() as name:
        folder = Path(name)
        for number, text in enumerate(texts):
            mark = "\ufeff" * (codec == "utf-16-be")
            write(folder / f"in/{number}/note.txt", (mark + text).encode(codec))
        key = folder / "key"
        tagger.redact_files(folder / "in", folder / "out", key=key, encoding=encoding)
        nertagger.restore_files(folder / "out", folder / "back", key, encoding=encoding)
        assert tree(folder / "back") == tree(folder / "in")
        assert not any("a@b.org" in text.decode(codec) for text in tree(folder / "out").values())


def test_an_answer_gets_its_names_back(tagger, caplog):
    key = {}
    texts = tagger.redact(["Ada left Oslo.", "Oslo, said Ada."], key=key, threshold=1)
    assert texts[0] == "[PER_1] left [LOC_1]." and "[PER_1]" in texts[1]
    assert nertagger.restore(["[PER_1] met [PER_9]"], key) == ["Ada met [PER_9]"]
    assert "lacks 1 placeholder" in caplog.text


def test_a_key_is_private_and_is_carried_on_after_a_kill(redact, cli):
    assert redact(write("a.txt", "To: Pell\n"), "--key", "key").out == "To: [NAME_1]\n"
    assert stat.S_IMODE(Path("key").stat().st_mode) == 0o600
    write("key", Path("key").read_text() + '{"placeholder": "[NA')
    result = redact(write("b.txt", "To: Roe\n\nTo: Pell"), "--key", "key")
    assert result.out == "To: [NAME_2]\n\nTo: [NAME_1]"
    assert cli("restore", "key", write("c.txt", "[NAME_2], [NAME_1]")).out == "Roe, Pell"


def test_two_commands_cannot_give_one_number_to_two_names():
    first, second = Key(Path("key")), Key(Path("key"))
    assert first.placeholder("PER", "Ada") == second.placeholder("PER", "Bo")
    first.save()
    with pytest.raises(nertagger.UserError, match="in use"):
        second.save()
    assert Key(Path("key")).names == {"[PER_1]": "Ada"}


@pytest.mark.parametrize("key", ["mine.txt", "out/key", "in/key", "-", "audit.jsonl", "rules.yaml"])
def test_a_key_in_a_wrong_place_is_refused(redact, key):
    write("in/a.txt", "To: Pell\n")
    write("mine.txt", "my own notes")
    before = tree(".")
    redact("in", "-o", "out", "--key", key, "--audit", "audit.jsonl", status=2)
    assert tree(".") == before


@pytest.mark.parametrize("section", [8, 2**18])
@pytest.mark.parametrize("source", ["in", "in/a.txt"])
def test_a_file_is_one_document_however_long(redact, monkeypatch, section, source):
    monkeypatch.setattr(files, "_SECTION", section)
    write("in/a.txt", text := "Pell wrote.\r\n\r\nTo: Roe\r\n\r\n\té.\n\nTo: Pell")
    redact(source, "-o", source.replace("in", "out"), "--number", "--audit", "audit.jsonl")
    expected = text.replace("Pell", "[NAME_1]").replace("Roe", "[NAME_2]")
    assert tree("out") == {"a.txt": expected.encode()}
    audit = records("audit.jsonl")
    assert [text[entry["start"] : entry["end"]] for entry in audit] == ["Pell", "Roe", "Pell"]
    assert {*audit[0]} == {"file", "start", "end", "label"}


def test_each_line_can_be_a_document(redact):
    source = write("a.txt", "To: Pell\nPell\nTo: Roe\n")
    result = redact(source, "--each-line", "--number", "--audit", "audit.jsonl")
    assert result.out == "To: [NAME_1]\nPell\nTo: [NAME_1]\n"
    assert [entry["start"] for entry in records("audit.jsonl")] == [4, 18]


def test_a_folder_goes_on_past_what_cannot_be_read(redact):
    write("in/a.txt.gz", gzip.compress(b"To: Pell\n"))
    write("in/sub/Roe_2020.html", "<!DOCTYPE html><p>To: Una <b>Roe</b></p>")
    write("in/a.ann", "Pell")
    write("in/empty.txt", "")
    bad = {"cut.pdf": b"%PDF-1.4 Pell", "old.doc": b"Pell", "latin.txt": b"Pell\xe9"}
    bad["wide.txt"] = "To: Pell".encode("utf-16-le")
    for name, content in bad.items():
        write(f"in/{name}", content)
    err = redact("in", "-o", "out", "--audit", "audit.jsonl", status=2).err
    written = tree("out")
    assert gzip.decompress(written.pop("a.txt.gz")) == b"To: [NAME]\n"
    assert written == {"sub/Roe_2020.html.txt": b"To: [NAME]\n", "empty.txt": b""}
    assert all(name in err for name in bad) and "4 files" in err and "Pell" not in err
    assert "sub/Roe_2020.html: the path holds a name" in err
    assert len(records("audit.jsonl")) == 2


@pytest.mark.parametrize("output", ["in", "in/out", ".", "link", "linked", "-", "in/a.txt"])
def test_a_folder_is_never_written_over_itself(redact, output):
    write("in/a.txt", "To: Pell\n")
    Path("link").symlink_to("in")
    Path("linked").mkdir()
    Path("linked/a.txt").symlink_to("../in/a.txt")
    redact("in", "-o", output, "--overwrite", status=2)
    assert tree("in") == {"a.txt": b"To: Pell\n"}


def test_a_folder_that_is_not_empty_needs_overwrite(redact):
    write("in/a.txt", "To: Pell\n")
    write("out/a.txt", "mine")
    assert "--overwrite" in redact("in", "-o", "out", status=2).err
    assert "earlier" not in redact("in", "-o", "out", "--overwrite").err
    assert tree("out") == {"a.txt": b"To: [NAME]\n"}
    write("out/old.txt", "To: Roe")
    assert "old.txt" in redact("in", "-o", "out", "--overwrite").err


@pytest.mark.parametrize(("encoding", "name"), [("latin-1", "Zoë Roe"), ("utf-16", "Roe")])
def test_a_folder_s_encoding_is_not_forced_on_utf_8(redact, encoding, name):
    write("in/a.txt", f"To: {name}\n".encode(encoding))
    write("in/b.txt", f"To: {name}\n")
    assert "b.txt: is UTF-8" in redact("in", "-o", "out", "--encoding", encoding, status=2).err
    assert tree("out") == {"a.txt": "To: [NAME]\n".encode(encoding)}


def test_a_name_that_the_encoding_cannot_spell_is_not_altered():
    with pytest.raises(nertagger.UserError, match="cp1252 cannot spell"):
        key = {"[PER_1]": "Łucja"}
        nertagger.restore_files(write("a.txt", "[PER_1]"), "b.txt", key, encoding="cp1252")
    assert not Path("b.txt").exists()


@pytest.mark.parametrize(
    ("name", "content", "flags", "cause"),
    [
        ("a.jsonl", '{"body": "Pell"}\n', [], "--columns"),
        ("a.txt", '\n[\n {\n  "body": "Pell"}]', [], "--columns"),
        ("a.txt", "Пелл и Роу".encode("utf-16-be"), [], "UTF-16"),
        ("a.txt", "Pell".encode("utf-32-le"), [], "UTF-16"),
        ("a.jsonl", '{"body": "To: Pell", "body": ""}\n', ["--columns", "text=body"], "twice"),
        ("a.jsonl", '{"body": {"a": "Pell"}}\n', ["--columns", "text=body"], "not a text"),
        ("a.jsonl", '{"body": "Pell"}\n', ["--columns", "text=body.a"], "not an object"),
        ("a.json", '[{"body": ""}, "Pell"]\n', ["--columns", "text=body"], "not a JSON record"),
        ("a.csv", "1,Pell\n", ["--columns", "text=body"], "no column"),
    ],
)
def test_what_would_keep_its_names_is_refused_unquoted(redact, name, content, flags, cause):
    result = redact(write(name, content), *flags, status=2)
    assert cause in result.err and "Pell" not in result.out + result.err


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_no_other_field_repeats_what_is_hidden(redact, suffix):
    pandas = pytest.importorskip("pandas")
    record = {
        "body": "To: Una Roe",
        "entities": [{"text": "Una Roe"}],
        "meta": {"tokens": ["R", "##oe"], "pieces": ["To", "Una"], "from": "roe, una", "n": 3},
        "team": "Sales",
    }
    frame = pandas.DataFrame([record])
    frame.to_json("a.jsonl", orient="records", lines=True)
    frame.to_parquet("a.parquet")
    err = redact(f"a.{suffix}", "--columns", "text=body", "-o", "out.jsonl").err
    meta = {"tokens": None, "pieces": ["To", "[NAME]"], "from": "[NAME]", "n": 3}
    assert records("out.jsonl") == [record | {"body": "To: [NAME]", "entities": None, "meta": meta}]
    assert "'entities'" in err and "'meta'" in err


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", '{"n":1.50, "body" :"To: \\"Roe\\", Una"}\n'),
        ("a.csv", 'n;body\r\n1,5;"To: ""Roe""; Una"\r\n'),
    ],
)
def test_a_table_is_restored_with_the_quoting_that_it_needs(redact, cli, name, content):
    redact(write(name, content), "--columns", "text=body", "--key", "key", "-o", f"out/{name}")
    assert "Roe" not in Path("out", name).read_text()
    cli("restore", "key", "out", "-o", "back")
    assert tree("back") == {name: content.encode()}
