from contextlib import ExitStack

import pytest

import nertagger
from nertagger.labelling.in_the_loop import ModelInTheLoop


@pytest.fixture
def label(monkeypatch):
    """Opens a labelling page whose model does not learn, which would take seconds."""
    monkeypatch.setattr(ModelInTheLoop, "_is_due", lambda *_, **__: False)
    with ExitStack() as stack:

        def open_page(pool, output="labels.jsonl", **options):
            options = {"types": ["PER", "LOC"], "port": 0} | options
            return stack.enter_context(nertagger.label(pool, output, **options))

        yield open_page


@pytest.fixture
def serious_faults():
    """Returns what axe finds on a page, in the light theme and in the dark."""
    axe = pytest.importorskip("axe_playwright_python.sync_playwright").Axe()

    def check(page):
        faults = []
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            results = axe.run(page, options={"preload": False}).response
            assert results["passes"]
            faults += [
                (scheme, fault["id"], [node["html"] for node in fault["nodes"]][:3])
                for fault in results["violations"]
                if fault["impact"] in ("serious", "critical")
            ]
        return faults

    return check
