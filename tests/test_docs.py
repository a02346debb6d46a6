"""The manual says what the product does. `make docs` and `make notebook` check the rest."""

import doctest
import io
import json
import re
import shlex
import shutil
import sys

import pytest
from typer.main import get_command

import nertagger
from nertagger.cli import app
from nertagger.corpus import reading
from scripts import results
from scripts.docs import DOCS, PAGES, notebook, tables
from scripts.docs.__main__ import generated
from tests.support import ROOT, SAMPLE, TINY, as_arguments, write

READMES = ["README.md", "README.zh.md"]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.S)


def prose(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text("utf-8"))


def test_tables_reference_pages_and_the_notebook_agree_with_their_sources():
    stale = [path.name for path, text in generated().items() if path.read_text("utf-8") != text]
    assert not stale, "run `python -m scripts.docs`"


def test_every_table_of_figures_is_shown_and_has_a_measured_row():
    shown = {name for page in PAGES for name in tables.MARKED.findall(prose(page))}
    assert shown == set(tables.LAYOUTS)
    for layout in tables.LAYOUTS.values():
        assert tables.table(layout, results.load()) != tables.table(layout, {})


def test_a_table_gives_each_figure_its_method_and_leaves_out_what_is_not_measured():
    layout = {
        "header": "Model | F1 | MB",
        "rows": "A | {a f1} | {b mb?}\nB | {b f1} | {a mb?}\nC | {c f1} |",
    }
    measured = {
        "a": {"method": "One.", "f1": [87.9, 0.02]},
        "b": {"method": "Two.", "f1": 90.0, "mb": 1004},
    }
    assert tables.table(layout, measured).splitlines()[2:] == [
        "| A <sup>1,2</sup> | 87.9 ± 0.02 | 1,004 |",
        "| B <sup>2</sup> | 90.0 | – |",
        "",
        "1. One.",
        "2. Two.",
    ]


def test_the_notebook_has_every_block_of_python_and_none_of_their_output():
    cells = json.loads(
        notebook.from_page("A\n\n```python\nx\n```\n\n```text\n1\n```\nB\n```python\ny\n```\n")
    )["cells"]
    del cells[1]  # It goes to the top of the clone.
    assert [cell["source"] for cell in cells] == [["A"], ["x"], ["B"], ["y"]]
    assert [cell["cell_type"] for cell in cells] == ["markdown", "code"] * 2


def test_the_api_page_has_every_public_name():
    listed = re.findall(r"^::: nertagger\.(\w+)$", prose(DOCS / "api.md"), re.M)
    assert sorted(listed) == sorted(nertagger.__all__)
    assert all(hasattr(nertagger, name) for name in listed)


def test_troubleshooting_quotes_messages_that_the_code_has():
    source = "".join(file.read_text("utf-8") for file in (ROOT / "nertagger").rglob("*.py"))
    source = re.sub(r'"\s*\n\s*f?"', "", source)  # A message may run over several lines.
    quoted = re.findall(r"^\| `([^`]+)` \|", prose(DOCS / "troubleshooting.md"), re.M)
    parts = [part for message in quoted for part in message.split(" … ")]
    assert parts and [part for part in parts if part not in source] == []


@every_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose(target), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


@every_page
def test_the_modules_that_a_page_names_exist(page):
    for path in re.findall(r"`([\w/]+/\w+\.(?:py|toml))`", prose(page)):
        assert (ROOT / path).exists() or (ROOT / "nertagger" / path).exists(), path


@every_page
def test_the_commands_that_a_page_shows_have_those_flags(page):
    commands = get_command(app).commands
    shown = "".join(blocks(page, "sh") + blocks(page, "console"))
    for name, rest in re.findall(r"(?m)(?:^|[$|] |-m )nertagger (\w+)([^|#\n]*)", shown):
        known = {flag for parameter in commands[name].params for flag in parameter.opts}
        assert set(re.findall(r" (--?[a-z][\w-]*)", rest)) <= known


@pytest.mark.parametrize("name", ["crf.md", "models.md"])
def test_examples_print_what_the_page_shows(name):
    example = doctest.DocTestParser().get_doctest(
        "\n".join(blocks(DOCS / name, "pycon")), {}, name, None, 0
    )
    failed, tried = doctest.DocTestRunner().run(example)
    assert tried and not failed


@pytest.mark.parametrize(
    "name",
    [
        "analysis",
        "data",
        "labelling",
        "labelling-page",
        "prelabelling",
        "redaction",
        "rules",
        "tagging",
    ],
)
def test_a_guide_s_python_runs(name, english):
    """What it prints is not compared, since a trained model differs between processors."""
    shutil.copytree(SAMPLE, "data/sample")
    shutil.copytree(english, "runs/ner")
    examples = doctest.DocTestParser().get_examples("\n".join(blocks(DOCS / f"{name}.md", "pycon")))
    assert examples
    exec("".join(example.source for example in examples), {})


@pytest.mark.parametrize("name", READMES)
def test_the_readme_s_python_saves_a_model(name):
    [block] = blocks(ROOT / name, "python")
    exec(block, {})
    assert nertagger.load("my-model").labels == ("LOC", "PER")


@pytest.mark.parametrize("name", READMES)
def test_the_readme_s_commands_run(name, cli, monkeypatch):
    """As they stand, but that the model is tiny and trains for one epoch."""
    shutil.copytree(SAMPLE, "data/sample")
    [block] = [block for block in blocks(ROOT / name, "sh") if "nertagger " in block]
    for line in block.splitlines():
        piped, _, command = line.rpartition("|")
        text = " ".join(shlex.split(piped)[1:])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
        arguments = shlex.split(command)[1:]
        if arguments[0] == "train":
            arguments += as_arguments(TINY | {"training.epochs": 1, "threads": 1})
        cli(*arguments)


def test_the_contributing_page_s_format_works(monkeypatch):
    [module], [sample] = (blocks(DOCS / "contributing.md", kind) for kind in ("python", "text"))
    names = {}
    exec(module, names)
    monkeypatch.setattr(reading, "FORMATS", [(names["is_tabbed"], names["read_tabbed"])])
    [example] = nertagger.read(write("a.tabbed", sample + "Bad.\t2 99 PER\n"), skip_bad=True)
    assert [(e.text, e.label) for e in example.entities] == [("Mia", "PER"), ("Lyon", "LOC")]
