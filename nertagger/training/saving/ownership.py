"""Telling the files of a run from a user's files of the same names, by what they hold."""

import json
import re
from collections.abc import Callable
from pathlib import Path

import yaml

CONFIG_TITLE = "# Every key of this run. nertagger writes this file anew whenever the run starts.\n"

_MOST_READ = 2**22
_KEY_LINE = re.compile(r"^(\w+):", re.M)
_FIRST_KEYS = ["output", "seed", "device", "threads", "cache", "data", "model", "training"]


def is_own(path: Path) -> bool:
    """Whether nertagger wrote this file of a run folder. It never writes a link."""
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as stream:
        text = stream.read(_MOST_READ).decode(errors="replace")
    try:
        return _TESTS[path.name](text)
    except (ValueError, TypeError, KeyError, RecursionError, yaml.YAMLError):
        return False


def _is_tensors(text: str) -> bool:
    return '{"__metadata__":{"nertagger":' in text[:40]


def _is_description(text: str) -> bool:
    return bool(re.match(r'\{"format_version": \d+, "model": \{', text))


def _is_log(text: str) -> bool:
    entries = [json.loads(line) for line in text.splitlines()]
    return bool(entries) and all(
        list(entry)[:4] == ["epoch", "loss", "dev_f1", "seconds"] for entry in entries
    )


def _is_scores(text: str) -> bool:
    scores = json.loads(text)
    return list(scores)[:2] == ["dev", "test"] and "ill_formed" in scores["dev"]


def _is_config(text: str) -> bool:
    """It has every section in order. A comment is the user's, and so makes the file theirs."""
    body = text.removeprefix(CONFIG_TITLE)
    keys = _KEY_LINE.findall(body)
    if keys[: len(_FIRST_KEYS)] != _FIRST_KEYS:
        return False
    scalars = (token for token in yaml.scan(body) if isinstance(token, yaml.ScalarToken))
    return body.count("#") == sum(scalar.value.count("#") for scalar in scalars)


_TESTS: dict[str, Callable[[str], bool]] = {
    "checkpoint.safetensors": _is_tensors,
    "model.safetensors": _is_tensors,
    "seen.safetensors": _is_tensors,
    "model.json": _is_description,
    "metrics.jsonl": _is_log,
    "scores.json": _is_scores,
    "config.yaml": _is_config,
}
