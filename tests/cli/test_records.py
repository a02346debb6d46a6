"""`predict --columns text=FIELD`."""

import csv
import gzip
import json
from itertools import product
from pathlib import Path

import pytest

from tests.support import write

pa, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")

ROWS = [
    {"id": "007", "body": "Ada left Oslo.", "note": 'a, "b"\nc'},
    {"id": "2", "body": "", "note": "😀"},
    {"id": "3", "body": "it is.\r\nAda left Oslo.", "note": ""},
]
NAMES = [["Ada", "Oslo"], [], ["Ada", "Oslo"]]


def save(name, rows):
    if name.endswith("parquet"):
        parquet.write_table(pa.Table.from_pylist(rows), name)
    elif name.endswith("jsonl"):
        write(name, "".join(json.dumps(row) + "\n" for row in rows))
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
        rows = list(csv.DictReader(stream, delimiter="\t" if "tsv" in name else ","))
    return [row | {"entities": json.loads(row["entities"])} for row in rows]


@pytest.fixture
def tag(cli, english):
    def run(source, out="out.jsonl", status=0, columns="text=body"):
        return cli("predict", english, source, "--columns", columns, "-o", out, status=status)

    return run


def names(rows):
    return [[row["body"][e["start"] : e["end"]] for e in row.pop("entities")] for row in rows]


@pytest.mark.parametrize(
    ("given", "out"), list(product(["jsonl", "csv", "tsv", "parquet"], repeat=2))
)
def test_every_field_and_row_is_kept_in_order(tag, given, out):
    tag(save(f"in.{given}", ROWS), f"out.{out}")
    rows = load(f"out.{out}")
    assert names(rows) == NAMES and rows == ROWS


@pytest.mark.parametrize("kind", ["jsonl", "csv", "parquet"])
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


def test_a_formula_stays_text_in_a_csv_and_a_number_a_number(tag):
    cells = ["=1+1", "@x", "+x", " -x", "\tx", "-1.5", "+47"]
    result = tag(save("in.jsonl", [{"body": "x", "=c": cell} for cell in cells]), "out.csv")
    assert [row["'=c"] for row in load("out.csv")] == [f"'{c}" for c in cells[:5]] + cells[5:]
    assert "apostrophe" in result.err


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
        ("in.jsonl", '{"body": "x"}\n{"Body": "y"}', "line 2: has 'Body' for 'body'"),
        ("in.csv", "id,body\n1,x,y", "line 2: a broken row"),
        ("in.csv", 'id,body\n1,"x', "a broken row"),
        ("in.parquet", "body", "not a whole Parquet file"),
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


@pytest.mark.parametrize("kind", ["jsonl", "csv", "parquet"])
@pytest.mark.parametrize("flags", [["text=a,text=b"], ["text=a", "--columns", "text=b"]])
def test_several_fields_are_redacted_as_one_document(cli, english, kind, flags):
    row = {"a": "Maria Berg left Oslo.", "b": "Ada left Oslo.", "c": "Ada"}
    source, out = save(f"in.{kind}", [row, row | {"a": ""}]), f"out.{kind}"
    cli("redact", english, source, "--number", "-o", out, "--columns", *flags)
    rows = [*csv.DictReader(Path(out).read_text().splitlines())] if kind == "csv" else load(out)
    assert rows == [
        {"a": "[PER_1] left [LOC_1].", "b": "[PER_2] left [LOC_1].", "c": "Ada"},
        {"a": "", "b": "[PER_1] left [LOC_1].", "c": "Ada"},
    ]


def test_predict_takes_one_field(tag):
    assert "one field" in tag(save("in.csv", ROWS), columns="text=body,text=note", status=2).err


def test_redact_warns_of_the_names_that_predict_has_added(tag, cli, english):
    tag(save("in.jsonl", ROWS))
    assert "'entities' is kept" in cli("redact", english, "out.jsonl", "--columns", "text=body").err


@pytest.mark.parametrize("command", ["predict", "redact", "suggest"])
def test_raw_text_may_be_compressed_and_the_rules_are_not_overwritten(cli, english, command):
    text, rules = write("in.txt.gz", gzip.compress(b"Ada left us.")), write("r.yaml", "never: [x]")
    assert "left us." in cli(command, english, text).out
    assert "input" in cli(command, english, text, "--rules", rules, "-o", rules, status=2).err


@pytest.mark.parametrize("command", ["predict", "suggest"])
def test_json_lines_are_not_written_under_another_format_s_name(cli, english, command):
    assert ".jsonl" in cli(command, english, write("in.txt", "Ada"), "-o", "a.csv", status=2).err
