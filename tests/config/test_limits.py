"""Merge keys, and configs that are too large or that hold a value which cannot be used."""

from pathlib import Path

import pytest

from nertagger import UserError
from nertagger.config.loading import load_config
from nertagger.config.models import NeuralConfig
from tests.config.test_loading import DATA, load


@pytest.mark.parametrize(
    ("text", "plain"),
    [
        ("training: {epochs: 2, <<: {epochs: 3, swap: 0}}", "training: {epochs: 2, swap: 0}"),
        (
            "training: {<<: [&a {epochs: 3}, {<<: *a, epochs: 5, swap: 0}]}",
            "training: {epochs: 3, swap: 0}",
        ),
        ("<<: {seed: 3, training: {epochs: 2}}\ntraining: {swap: 0}", "seed: 3\ntraining.swap: 0"),
    ],
)
def test_own_keys_win_over_merged_ones_and_earlier_over_later(text, plain):
    assert load(DATA + text) == load(DATA + plain)


def test_a_merge_key_takes_only_mappings():
    with pytest.raises(UserError, match="line 3: << takes a mapping"):
        load(DATA + "training: {<<: base}")


@pytest.mark.parametrize(
    "key",
    ["output", "cache", "data.dev", "model.vectors", "model.transformer", "distillation.teacher"],
)
def test_an_unknown_home_folder_is_named(key):
    with pytest.raises(UserError, match=f"{key} cannot be '~nosuchuser/x': no such home"):
        load(DATA, f"{key}=~nosuchuser/x")


def test_a_saved_model_may_name_a_home_folder_of_another_machine():
    assert NeuralConfig(vectors=["~nosuchuser/x"]).vectors == ["~nosuchuser/x"]


@pytest.mark.parametrize("digits", [300, 400, 5000])
@pytest.mark.parametrize(
    "key", ["seed", "model.vector_limit", "training.epochs", "training.clip", "training.margin"]
)
def test_a_huge_number_is_refused(key, digits):
    with pytest.raises(UserError, match=f"{key} cannot be"):
        load(DATA, f"{key}={'9' * digits}")


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("data: {train: [" + "a," * 500_000 + "]}", "20,000 keys and values"),
        ("".join(f"k{n}: 1\n" for n in range(90_000)), "100,000 words and lines"),
        ("a: &a [" + "b," * 500 + "]\nc: [" + "*a," * 500 + "]", "20,000 keys and values"),
        ("a: " + "[" * 100 + "]" * 100, "20 levels"),
        ("? " + "k" * 500_000 + "\n: {a: 1}", "200 characters"),
    ],
    ids=["items", "keys", "aliases", "depth", "key"],
)
def test_a_costly_config_is_refused_by_a_stated_limit(text, limit):
    with pytest.raises(UserError, match=limit):
        load(text)


def test_a_config_from_powershell_names_the_cause_and_the_cure():
    Path("ner.yaml").write_text(DATA, encoding="utf-16")
    with pytest.raises(UserError, match=r"UTF-16.*PowerShell.*nertagger init \.\.\. -o ner\.yaml"):
        load_config(Path("ner.yaml"))
