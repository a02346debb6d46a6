"""`predict` and `redact` with `--columns text=FIELD`."""

import csv
import gzip
import json
import re
from itertools import chain, product
from pathlib import Path
from types import SimpleNamespace

import pytest

from nertagger.io.json_stream import read_json
from nertagger.io.tables import TableOptions, read_blocks
from nertagger.tagging.tables import is_formula
from tests.support import python, write

pa, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")

ROWS = [
    {"id": "007", "body": "Ada left Oslo.", "note": 'a, "b"\nc'},
    {"id": "2", "body": "", "note": "😀"},
    {"id": "3", "body": "it is.\r\nAda left Oslo.", "note": ""},
]
NAMES = [["Ada", "Oslo"], [], ["Ada", "Oslo"]]
KINDS = ["jsonl", "csv", "tsv", "parquet"]


def save(name, rows):
    if name.endswith("parquet"):
        parquet.write_table(pa.Table.from_pylist(rows), name)
    elif name.endswith("jsonl"):
        write(name, "".join(json.dumps(row) + "\n" for row in rows))
    elif name.endswith("json"):
        write(name, json.dumps(rows, indent=2))
    else:
        with Path(name).open("w", encoding="utf-8", newline="") as stream:
            writer = csv.DictWriter(stream, rows[0], delimiter="\t" if "tsv" in name else ",")
            writer.writeheader()
            writer.writerows(rows)
    return name


def load(name):
    if name.endswith("parquet"):
        return parquet.read_table(name).to_pylist()
    with Path(name).open(encoding="utf-8", newline="") as stream:
        if name.endswith("jsonl"):
            return list(map(json.loads, stream))
        if name.endswith("json"):
            return json.load(stream)
        rows = list(csv.DictReader(stream, delimiter="\t" if "tsv" in name else ","))
    return [row | {"entities": json.loads(row["entities"])} for row in rows]


@pytest.fixture
def tag(cli, english):
    def run(source, out="out.jsonl", status=0, columns="text=body", flags=(), command="predict"):
        return cli(
            command,
            english,
            source,
            "--columns",
            columns,
            "-o",
            out,
            "--overwrite",
            *flags,
            status=status,
        )

    return run


def names(rows):
    return [[row["body"][e["start"] : e["end"]] for e in row.pop("entities")] for row in rows]


@pytest.mark.parametrize(("given", "out"), [*product(["json", *KINDS], KINDS), ("json", "json")])
def test_every_field_and_row_is_kept_in_order(tag, given, out):
    tag(save(f"in.{given}", ROWS), f"out.{out}")
    rows = load(f"out.{out}")
    assert names(rows) == NAMES and rows == ROWS


@pytest.mark.parametrize("kind", ["jsonl", "json", "csv", "parquet"])
def test_rows_stay_in_order_across_blocks(tag, kind):
    rows = [{"id": str(n), "body": "Ada left Oslo." * (n % 2), "x": "x" * 99} for n in range(5000)]
    tag(save(f"in.{kind}", rows), f"out.{kind}")
    again = load(f"out.{kind}")
    assert list(map(len, names(again))) == [0, 2] * 2500 and again == rows


@pytest.mark.parametrize("kind", ["jsonl", "parquet"])
def test_a_null_text_gives_no_entity(tag, kind):
    tag(save(f"in.{kind}", [{"body": None}, {"body": "Ada left Oslo."}]), f"out.{kind}")
    assert load(f"out.{kind}")[0] == {"body": None, "entities": []}


def test_parquet_keeps_its_types(tag):
    table = pa.table(
        {"n": pa.array([1], pa.int8()), "day": pa.array([3], pa.date32()), "body": [""]}
    )
    parquet.write_table(table, "in.parquet")
    tag("in.parquet", "out.parquet")
    assert parquet.read_table("out.parquet").drop_columns("entities") == table


FORMULAS = [
    *("=1+1", "=A1", " =name", "\t=1", "\r\n=1", "\0=1", "＝1+1", '=HYPERLINK("x","y")'),
    *("@SUM(A1:A9)", "+SUM (1;2)", "-NOW ()", "＠ＳＵＭ（1）", "+СУММ(1)", "-LOG10(5)"),
    *("+47 123 45 678+RAND()", "- see A1 WEBSERVICE(B2)", '-1+_xlfn.IMAGE\n("x")'),
    *("+app|'topic'!A0", "-2+3+app | ' topic' ! A0", "@app|topic!item", "+'[a.xls]S'!B2"),
    *("+1+1", "-2+3", "-2*(3+4)", "+1-1", "+A1", "-$B$2", "@A1+B1", '+"a"&"b"', "--1", "-1<>2"),
]
NOT_FORMULAS = [
    *("+47 123 45 678", "+1 (555) 010-0199", "+1-555-010-0199", "+49 30/1234567", "+33.1.23.45.67"),
    *("+1 555 010 0199 ext. 12", "+44 (0)20 7946 0000 (home)", "+47 1234 5678, +47 8765 4321"),
    *("@ada_b", "@ada12", "@ada.berg", "@ada@example.org", "@ada-b, @bo", "@ada (Ada Berg)"),
    *("@ada thanks! See you at 10 (or 11)", "- call Ada", "-- Ada", "+1 from me", "@[PER] hi"),
    *("-1.5", "+47", "-1e-07", "-1 234,50", "-5%", "-$5.00", "-5 °C", "+01:00", "+/-5"),
    *("-", "---", "=", "====", "\tindented", "a=SUM(A1)", ""),
]


@pytest.mark.parametrize("command", ["predict", "redact"])
def test_only_a_cell_that_a_spreadsheet_could_run_is_guarded(tag, command):
    rows = [{"body": "", "=c": cell} for cell in FORMULAS + NOT_FORMULAS]
    result = tag(save("in.jsonl", rows), "out.csv", command=command)
    with Path("out.csv").open(encoding="utf-8", newline="") as stream:
        cells = [row["'=c"] for row in csv.DictReader(stream)]
    assert cells == [f"'{cell}" for cell in FORMULAS] + NOT_FORMULAS
    assert f"In {len(FORMULAS) + 1} rows, an apostrophe" in result.err


@pytest.mark.parametrize("part", ["a", "1", "1a", " ", "|", "a.", "(", "- ", "1 ", '"', "a (b) "])
def test_a_long_cell_is_judged_in_linear_time(part):
    """In quadratic time, this would take hours."""
    assert not is_formula("+" + part * 200_000 + "?")


def test_a_csv_as_a_spreadsheet_saves_it_is_read(tag):
    content = "\ufeffTickets;\r\n\r\nid; Body \r\n1;Ada left Oslo.\r\n\r\n"
    assert "above the header" in tag(write("in.CSV.gz", gzip.compress(content.encode()))).err
    [row] = load("out.jsonl")
    assert row["id"] == "1" and len(row["entities"]) == 2


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("in.jsonl", '{"text": "x"}', "has no field 'body'. It has ['text']"),
        ("in.jsonl", '{"body": "x"}\n{"body": 3}', "line 2: 'body' holds 3"),
        ("in.jsonl", '{"body": "x"}\n{"body"', "line 2: not a JSON record"),
        ("in.jsonl", '{"body": "x", "entities": []}', "entities=found"),
        ("in.csv", "id,text\n1,x", "has no column 'body'"),
        ("in.csv", "id,kind\n1,x\n2,body\n3,y", "has no column 'body'"),
        ("in.jsonl", '{"Body": "x", "BODY": "y"}', "could be any of ['Body', 'BODY']"),
        ("in.jsonl", '{"a": {"body": "x"}, "b": [{"c": 1}]}\n{}', "has ['a.body', 'b.0.c']"),
        ("in.jsonl", '{"a": [{"body": "x"}]}\n{"a": []}', "has no field 'body'"),
        ("in.jsonl", '{"body": ["x"]}', "--columns text=body.0"),
        ("in.json", '[{"body": "x"},\n7]', "line 2, record 2: 7 is not a JSON record"),
        ("in.json", '[{"body": "x"},\n{"body" 1}]', "line 2: not valid JSON"),
        ("in.json", '[{"body": "x"}', "never closed"),
        (
            "in.json.gz",
            gzip.compress(b'[{"body": "x"}', mtime=0),
            "in.json.gz, line 1: the JSON array",
        ),
        ("in.csv", "id,id,body\n1,2,x", "two columns have the name 'id'"),
        ("in.csv", "id,body\n1,x,y", "line 2: a broken row (3 cells under 2 titles)"),
        ("in.csv", "id,body\n1,x,y", "give --skip-bad"),
        ("in.csv", 'id,body\n1,"x', "a broken row"),
        ("in.parquet", "body", "a damaged Parquet file"),
    ],
)
def test_a_bad_file_is_refused_and_the_output_is_left_alone(tag, name, content, message):
    out = write("out.jsonl", "mine")
    assert message in tag(write(name, content), status=2).err and out.read_text() == "mine"


def test_the_result_can_have_another_name(tag):
    tag(save("in.jsonl", [{"body": "", "entities": 1}]), columns="text=body,entities=found")
    assert load("out.jsonl") == [{"body": "", "entities": 1, "found": []}]


@pytest.mark.parametrize(("name", "content"), [("in.csv", "a,b\n"), ("in.txt", '{"body": "x"}\n')])
def test_records_without_the_flag_get_a_warning_that_names_it(cli, english, name, content):
    assert "--columns text=FIELD" in cli("predict", english, write(name, content)).err


@pytest.mark.parametrize(
    "content",
    [
        "Body\nid,body\n1,Ada left Oslo.\n",
        "id;body;;\n1;Ada left Oslo.;;\n",
        "body\nAda left Oslo.\n",
        "id,body\r1,Ada left Oslo.\r",
    ],
)
def test_the_header_is_found_under_a_title_and_beside_empty_columns(tag, content):
    tag(write("in.csv", content))
    assert names(load("out.jsonl")) == [["Ada", "Oslo"]]


def test_quote_marks_are_text_in_a_tsv_that_quotes_nothing(tag):
    texts = ['"Go, said Ada', '"Hello" she said', 'and no more"']
    tag(write("in.tsv", "id\tbody\n" + "".join(f"1\t{text}\n" for text in texts)))
    assert [row["body"] for row in load("out.jsonl")] == texts


def test_a_csv_keeps_the_mark_that_excel_needs(tag):
    tag(write("in.csv", "\ufeffid,body\n1,\n"), "out.csv")
    assert Path("out.csv").read_bytes() == "\ufeffid,body,entities\r\n1,,[]\r\n".encode()


def test_what_json_lacks_is_written_as_valid_json(tag):
    tag(save("in.parquet", [{"body": "", "n": float("nan"), "b": b"\0\xff"}]))
    assert load("out.jsonl") == [{"body": "", "n": None, "b": "AP8=", "entities": []}]


@pytest.mark.parametrize("kind", ["jsonl", "json", "csv", "parquet"])
@pytest.mark.parametrize("flags", [["text=a,text=b"], ["text=a", "--columns", "text=b"]])
def test_several_fields_are_redacted_as_one_document(cli, english, kind, flags):
    row = {"a": "Maria Berg left Oslo.", "b": "Ada left Oslo.", "c": "Ada, Bo"}
    source, out = save(f"in.{kind}", [row, row | {"a": ""}]), f"out.{kind}"
    cli("redact", english, source, "--number", "-o", out, "--overwrite", "--columns", *flags)
    rows = [*csv.DictReader(Path(out).read_text().splitlines())] if kind == "csv" else load(out)
    assert rows == [
        {"a": "[PER_1] left [LOC_1].", "b": "[PER_2] left [LOC_1].", "c": "[PER_2], Bo"},
        {"a": "", "b": "[PER_1] left [LOC_1].", "c": "[PER_1], Bo"},
    ]


def test_predict_takes_one_field(tag):
    assert "one field" in tag(save("in.csv", ROWS), columns="text=body,text=note", status=2).err


@pytest.mark.parametrize("command", ["predict", "redact", "suggest"])
def test_raw_text_may_be_compressed(cli, english, command):
    assert (
        "left us." in cli(command, english, write("in.txt.gz", gzip.compress(b"Ada left us."))).out
    )


@pytest.mark.parametrize("command", ["predict", "suggest"])
def test_json_lines_are_not_written_under_another_format_s_name(cli, english, command):
    assert ".jsonl" in cli(command, english, write("in.txt", "Ada"), "-o", "a.csv", status=2).err


def test_each_record_may_spell_the_field_its_way(tag):
    rows = [{"body": "Ada left Oslo."}, {" Body": "Ada left Oslo."}]
    tag(save("in.jsonl", rows), command="redact")
    assert load("out.jsonl") == [{"body": "[PER] left [LOC]."}, {" Body": "[PER] left [LOC]."}]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("in.json", json.dumps(ROWS)),
        ("in.txt", "\ufeff\r\n" + json.dumps(ROWS, indent="\t").replace("\n", "\r\n")),
        ("in.json.gz", gzip.compress(json.dumps(ROWS).encode(), mtime=0)),
        ("in.json", "\n".join(json.dumps(row, indent=2) for row in ROWS)),
        ("in.json", json.dumps({"data": ROWS})),
        ("in.json", json.dumps({"tags": ["a"], "data": ROWS}, indent=2)),
    ],
    ids=["one line", "from Windows", "compressed", "from jq", "wrapped", "wrapped beside others"],
)
def test_a_json_document_is_written_as_an_array(tag, name, content):
    result = tag(write(name, content), "out.json")
    rows = load("out.json")
    assert names(rows) == NAMES and rows == ROWS
    assert ("['tags'] will be left out" in result.err) == ("tags" in str(content))


def test_a_json_array_may_come_through_a_pipe(english):
    command = "-m", "nertagger", "redact", english, "--columns", "text=body"
    result = python(*command, input='[{"body": "Ada left Oslo."}]', check=True)
    assert json.loads(result.stdout) == [{"body": "[PER] left [LOC]."}]


@pytest.mark.parametrize(
    "content",
    [
        '{"body": "a"}{"body": "b"}',
        '{"body": "a"},\n{"body": "b"},\n',
        '{"body": "a"}\n{\n  "body": "b"\n}\n',
    ],
    ids=["joined", "with commas", "laid out later"],
)
def test_json_may_be_laid_out_as_labelled_data_may(tag, content):
    tag(write("in.jsonl", content))
    assert [row["body"] for row in load("out.jsonl")] == ["a", "b"]


def test_a_line_of_a_log_among_json_lines_is_one_bad_record(tag):
    content = '{"body": "a"}\n[INFO] started\n2024-01-01 done\n{\n{"body": "b"}\n'
    result = tag(write("in.jsonl", content), flags=["--skip-bad"])
    assert [row["body"] for row in load("out.jsonl")] == ["a", "b"]
    assert re.findall(r"Left out: in.jsonl, line (\d+)", result.err) == ["2", "3", "4"]


def test_a_record_that_arrives_in_two_parts_is_read_without_waiting_for_more():
    parts = [b'{"body": "Ada left Oslo."', b"}\n"]
    pipe = SimpleNamespace(read1=lambda size: parts.pop(0))
    items = chain.from_iterable(read_json(pipe, "-", None, object_lines=True))
    assert next(items).value == {"body": "Ada left Oslo."}


def test_the_first_records_of_an_array_may_lack_the_field(tag):
    tag(save("in.json", [{"note": "x" * 99}] * 200 + [{"body": "Ada left Oslo."}]))
    assert len(load("out.jsonl")[-1]["entities"]) == 2


def test_an_empty_array_stays_one(tag):
    tag(write("in.json", "[]"), "out.json")
    assert load("out.json") == []


def test_an_array_is_read_a_block_at_a_time():
    cut_short = write("in.json", "[" + '{"body": "Ada left Oslo."},' * 50_000 + "oops")
    first = next(read_blocks(cut_short, TableOptions(["body"])))
    assert 0 < len(first.texts) < 25_000


@pytest.mark.parametrize("kind", ["jsonl", "json", "parquet"])
@pytest.mark.parametrize(
    ("field", "nest"),
    [
        ("a.b.c", lambda text: {"a": {"n": 1, "b": {"c": text, "d": "Bo"}}}),
        ("A.B", lambda text: {"a": {"b": text}}),
        ("a.1.b", lambda text: {"a": [{"b": "Bo left."}, {"b": text}]}),
        ("a.b", lambda text: {"a.b": text, "a": {"b": "Bo left."}}),
        ("a.b.c", lambda text: {"a": {"b.c": text}}),
    ],
)
def test_a_path_leads_into_objects_and_lists(tag, kind, field, nest):
    absent = dict.fromkeys(nest(""))
    source = save(f"in.{kind}", [absent, nest("Ada left Oslo."), nest(None)])
    out = f"out.{kind}"

    tag(source, out, columns=f"text={field}")
    rows = load(out)
    assert [[e["text"] for e in row.pop("entities")] for row in rows] == [[], ["Ada", "Oslo"], []]
    assert rows == load(source)

    tag(source, out, columns=f"text={field}", command="redact")
    assert load(out) == [absent, nest("[PER] left [LOC]."), nest(None)]


@pytest.mark.parametrize("kind", ["jsonl", "parquet"])
def test_redact_takes_every_item_of_a_list(tag, kind):
    def chat(first, second):
        return {"turns": [{"text": first}, {"text": second}], "notes": [second]}

    source = save(f"in.{kind}", [chat("Maria Berg left Oslo.", "Ada left Oslo.")])
    columns = "text=turns.text,text=notes"
    tag(source, f"out.{kind}", columns=columns, command="redact", flags=["--number"])
    assert load(f"out.{kind}") == [chat("[PER_1] left [LOC_1].", "[PER_2] left [LOC_1].")]


def test_redacting_a_nested_field_keeps_the_spelling_of_the_rest(tag):
    line = '{"n":1.50, "a" : [ {"b":"TEXT" ,"c":"\\u00e9]"},null ],"b":"Bo"}\n'
    source = write("in.jsonl", line.replace("TEXT", "Ada left Oslo."))
    tag(source, columns="text=a.b", command="redact")
    assert Path("out.jsonl").read_text() == line.replace("TEXT", "[PER] left [LOC].")


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"a": None}, {"a": {"c": "x"}}], "has no field 'a.b'. It has ['a', 'a.c']"),
        ([{"a": {"b": "x"}}, {"a": "Ada"}], "line 2: 'a' holds 'Ada', not an object with 'b'"),
    ],
)
def test_a_path_that_leads_past_the_text_is_refused(tag, rows, message):
    assert message in tag(save("in.jsonl", rows), columns="text=a.b", status=2).err


@pytest.mark.parametrize("command", ["predict", "redact"])
@pytest.mark.parametrize(
    ("name", "content", "lines"),
    [
        ("in.csv", 'id,body\n1,a\n2,b, c\n3,"d\ne"\n', [3]),
        ("in.csv", 'id,body\n1,a\n2,"b" c\n3,"d\ne"\n', [3]),
        ("in.csv", 'id,body\n2,"b\n1,a\n3,d\n', [2]),
        ("in.csv", 'id,body\n2,"b\n1,a\n3,"d\ne"\n4,f,g\n', [2, 6]),
        ("in.csv", 'id,body\n1,a\n2,"b\nsaid "c"\nbye"\n3,d\n', [3, 4, 5]),
        ("in.tsv", 'id\tbody\n1\t"a\n2\tb\tc\n3\td\n', [3]),
        ("in.jsonl", '{"id": "1", "body": "a"}\n{"id": "2\n7\n{"id": "3", "body": ""}', [2, 3]),
        ("in.jsonl", '{"id": "2",\n{"id": "1", "body": "a"}\n{"id": "3", "body": ""}', [1]),
        (
            "in.json",
            '[{"id": "1", "body": ""},\n{"body": 2},\n7,\n{"id": "3", "body": ""}]',
            [3, 2],
        ),
    ],
)
def test_skip_bad_names_each_bad_record_once_and_keeps_the_others(
    tag, command, name, content, lines
):
    """For Parquet, the input is read twice."""
    result = tag(write(name, content), "out.parquet", flags=["--skip-bad"], command=command)
    assert [row["id"] for row in load("out.parquet")] == ["1", "3"]
    named = re.findall(rf"Left out: {name}, line (\d+)", result.err)
    assert sorted(map(int, named)) == sorted(lines)


def test_quotes_that_never_close_are_skipped_in_linear_time():
    """Each of these lines opens a cell that runs to the end of the file."""
    source = write("in.csv", "id,body\n1,a\n" + 'b","c\n' * 100_000)
    blocks = read_blocks(source, TableOptions(["body"], skip_bad=True))
    assert [text for block in blocks for text in block.texts] == ["a"]


def test_skip_bad_does_not_turn_a_wrong_file_into_an_empty_one(tag):
    result = tag(write("in.jsonl", "id,body\n1,a\n"), flags=["--skip-bad"], status=2)
    assert "none of its records" in result.err and not Path("out.jsonl").exists()


@pytest.mark.parametrize("command", [["suggest"], ["predict", "--to", "doccano"]])
def test_skip_bad_serves_the_annotation_tools_too(cli, english, command):
    source = write("in.csv", "id,text\n1,a, b\n2,Ada left Oslo.\n")
    result = cli(*command, english, source, "--columns", "text=text", "--skip-bad")
    assert json.loads(result.out)["text"] == "Ada left Oslo." and "line 2" in result.err


@pytest.mark.parametrize("command", ["predict", "redact", "suggest"])
def test_skip_bad_is_refused_for_raw_text(cli, english, command):
    result = cli(command, english, write("in.txt", "Ada"), "--skip-bad", status=2)
    assert "no use for --skip-bad" in result.err


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("in.csv", '"id", "body"\n1, "a, b"\n2, c\n'),
        ("in.csv", 'id,body\n1,"a, b"\n  \n2,c\n'),
        ("in.jsonl", '{"id": "1", "body": "a, b"}\r{"id": "2", "body": "c"}\r'),
        ("in.jsonl", '{"id": "1", "body": "a, b"}\n\ufeff{"id": "2", "body": "c"}\n'),
    ],
)
def test_spaces_and_line_ends_between_cells_and_records_change_nothing(tag, name, content):
    tag(write(name, content))
    rows = [(row["id"], row["body"]) for row in load("out.jsonl")]
    assert rows == [("1", "a, b"), ("2", "c")]


def test_a_short_row_is_filled_and_named(tag):
    result = tag(write("in.csv", "id,body,note\n1,a,b\n2,c\n"), command="redact")
    assert load("out.jsonl")[1] == {"id": "2", "body": "c", "note": ""}
    assert "line 3: fewer cells than titles" in result.err


def test_a_parquet_date_that_python_lacks_is_copied_or_refused(tag):
    table = pa.table({"day": pa.array([5_000_000], pa.date32()), "body": ["Ada left Oslo."]})
    parquet.write_table(table, "in.parquet")
    tag("in.parquet", "out.parquet", command="redact")
    assert parquet.read_table("out.parquet")["day"] == table["day"]
    assert "Python cannot hold" in tag("in.parquet", status=2).err


def test_parquet_columns_of_one_name_are_refused(tag):
    parquet.write_table(pa.table([[1], [2], ["a"]], names=["n", "n", "body"]), "in.parquet")
    assert "two columns have the name 'n'" in tag("in.parquet", status=2).err


@pytest.mark.parametrize("dictionary", [True, False])
def test_a_small_parquet_file_that_unpacks_past_the_limit_is_refused(
    cli, english, monkeypatch, dictionary
):
    pyarrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    monkeypatch.setattr("nertagger.io.compressed.MAX_UNPACKED", 2**20)
    table = pyarrow.table({"text": ["a " * 5000] * 500})
    parquet.write_table(table, "small.parquet", use_dictionary=dictionary, compression="zstd")
    result = cli("predict", english, "small.parquet", "--columns", "text=text", status=2)
    assert "unpacks to over the limit" in result.err and not result.out


@pytest.mark.parametrize("out", ["out.csv", "out.jsonl", "out.parquet"])
@pytest.mark.parametrize("above", [[], [["Tickets"], []]])
def test_a_workbook_is_tagged_as_the_same_table_in_csv(tag, cli, english, above, out):
    rows = [{"id": "1", "body": "Ada left Oslo.", "note": ""}, {"id": "2", "body": "", "note": "x"}]
    rows = [row | {"column 4": cell} for row, cell in zip(rows, ["", "y"], strict=True)]
    book = pytest.importorskip("openpyxl").Workbook()
    for row in [*above, ["id", "body", "note"], [1, "Ada left Oslo."], [], [2, None, "x", "y"]]:
        book.active.append(row)
    book.save("tickets.xlsx")
    assert "--columns" in cli("predict", english, "tickets.xlsx", status=2).err
    tag("tickets.xlsx", out)
    tag(save("tickets.csv", rows), f"csv-{out}")
    found = load(out)
    assert [entity["text"] for entity in found[0]["entities"]] == ["Ada", "Oslo"]
    assert [[*row.values()] for row in found] == [[*row.values()] for row in load(f"csv-{out}")]
