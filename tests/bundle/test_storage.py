import json
import shutil
from pathlib import Path

import pytest

import nertagger
from nertagger import UserError

TEXTS = ["Ada left Oslo."]


@pytest.fixture
def bundle(english):
    return Path(shutil.copytree(english / "best", "bundle"))


def test_an_export_stands_alone(cli, english):
    cli("export", english, "out")
    assert sorted(path.name for path in Path("out").iterdir()) == [
        "model.json",
        "model.safetensors",
    ]
    assert "conll" not in Path("out/model.json").read_text()
    assert nertagger.load("out").predict(TEXTS) == nertagger.load(english).predict(TEXTS)
    assert "already exists" in cli("export", english, "out", status=2).err


@pytest.mark.parametrize("name", ["model.json", "model.safetensors"])
@pytest.mark.parametrize("damage", ["missing", "cut", "flipped"])
def test_damage_is_reported(bundle, name, damage):
    content = bytearray((bundle / name).read_bytes())
    (bundle / name).unlink()
    content[-40] ^= 1
    if damage != "missing":
        (bundle / name).write_bytes(content[: len(content) // 2] if damage == "cut" else content)
    with pytest.raises(UserError, match=f"{name}: damaged"):
        nertagger.load(bundle)


def test_a_newer_format_asks_for_an_upgrade(bundle):
    description = json.loads((bundle / "model.json").read_text())
    (bundle / "model.json").write_text(json.dumps(description | {"format_version": 99}))
    with pytest.raises(UserError, match=r"version 99.*Upgrade"):
        nertagger.load(bundle)


def test_a_folder_that_is_no_model():
    with pytest.raises(UserError, match="no such folder"):
        nertagger.load("absent")
