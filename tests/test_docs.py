"""The manual says what the product does."""

import doctest
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from scripts import document_config
from tests.support import CONFIGS, ROOT, SAMPLE, python

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.S)


def test_the_configuration_page_is_what_the_schema_gives():
    assert document_config.PAGE.read_text("utf-8") == document_config.page()


@pytest.mark.parametrize("name", ["crf.md", "models.md"])
def test_examples_print_what_the_page_shows(name):
    failed, tried = doctest.testfile(str(ROOT / "docs" / name), False, encoding="utf-8")
    assert tried and not failed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```", "", page.read_text("utf-8"))
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


@pytest.mark.parametrize("name", ["README.md", "README.zh.md"])
def test_the_readme_s_examples_run(name, monkeypatch):
    """All but the installation, which CI has just done."""
    shutil.copytree(SAMPLE, "data/sample")
    shutil.copytree(CONFIGS, "configs")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    commands = [block for block in blocks(ROOT / name, "sh") if "nertagger " in block]
    assert commands
    for block in commands:
        subprocess.run(["sh", "-e", "-c", block], check=True)
    for block in blocks(ROOT / name, "python"):
        python("-c", block, check=True)
