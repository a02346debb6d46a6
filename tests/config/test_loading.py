from pathlib import Path

import pytest

from nertagger import UserError
from nertagger.config.loading import dump_config, load_config, parse_overrides
from tests.support import CONFIGS, write

DATA = "data:\n  train: a.conll\n"


def load(text, *overrides):
    return load_config(write("my.yaml", text), parse_overrides(list(overrides)))


def test_only_the_training_data_is_required():
    config = load(DATA)
    assert (config.data.train, config.output) == ([Path("a.conll")], Path("runs/my"))


def test_a_scalar_means_what_its_key_needs():
    config = load(DATA + "output: no\ndevice: CPU\ntraining: {learning_rate: 1e-3, clip: NULL}")
    assert (config.output, config.device) == (Path("no"), "cpu")
    assert (config.training.learning_rate, config.training.clip) == (0.001, None)


def test_overrides_replace_the_file():
    config = load(DATA + "seed: 4", "seed=5", "data.train=[b, c]", "training.epochs=3")
    assert (config.seed, config.training.epochs) == (5, 3)
    assert config.data.train == [Path("b"), Path("c")]


def test_a_config_saved_on_windows_reads_the_same():
    assert load("\ufeff" + DATA.replace("\n", " \r\n\r\n")) == load(DATA)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (DATA + "training: {epoch: 3}", "Did you mean training.epochs"),
        (DATA + "epochs: 3", "Did you mean training.epochs"),
        (DATA + "Seed: 3", "Did you mean seed"),
        (DATA + "seed: 1\nseed: 2", "line 4: the key 'seed' is repeated"),
        (DATA + "training: {epochs: 0}", "training.epochs cannot be '0'"),
        (DATA + "training: {learning_rate: nan}", "finite"),
        (DATA + "training: fast", "is a section"),
        ("data:\n\ttrain: a", "line 2: not valid YAML"),
        ('data: {train: "C:\\Users\\a"}', "backslash in single quotes"),
        ('data: {train: "\\U99999999"}', "backslash in single quotes"),
        ("", "data.train is required"),
        ("Ada B-PER", "not a config"),
        ("#" * 2**20 + "\n" + DATA, "limit of 1 MB"),
        ("a: &a [*a]", "alias holds itself"),
        (
            "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)),
            "aliases are expanded",
        ),
    ],
    ids=lambda value: value[-30:],
)
def test_faults_are_named(text, message):
    with pytest.raises(UserError, match=message):
        load(text)


@pytest.mark.parametrize("path", sorted(CONFIGS.glob("*.yaml")), ids=lambda path: path.stem)
def test_recipes_load_and_survive_being_written(path):
    config = load_config(path)
    assert load(dump_config(config)) == config


def test_every_key_is_described():
    schema = type(load(DATA)).model_json_schema()
    for section in (schema, *schema["$defs"].values()):
        for name, key in section["properties"].items():
            assert key.get("description") or name == "kind", name


def test_an_empty_mapping_as_an_override_clears_a_key_and_leaves_a_section():
    path = write("c.yaml", "data: {train: a}\nmodel: {columns: {pos: 2}, word_dim: 7}\n")
    config = load_config(path, parse_overrides(["model.columns={}", "model={}"]))
    assert (config.model.columns, config.model.word_dim) == ({}, 7)
