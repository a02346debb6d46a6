"""From a YAML file and overrides to a checked `Config`.

YAML only supplies the structure. Every scalar stays a string until the schema says what it is, so
`1e-3` is a number where one is wanted and `no` is a folder's name where that is.
"""

import codecs
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from nertagger.config.models import KINDS
from nertagger.config.schema import Config, ReadingOptions
from nertagger.config.section import TYPED_HERE, Section
from nertagger.errors import UserError, nearest, quote
from nertagger.io.files import open_input

MAX_SIZE = 2**20
MAX_VALUES = 20_000
MAX_WORDS = 100_000
MAX_DEPTH = 20
MAX_KEY = 200
_NULLS = ("", "~", "null")


def load_config(path: Path, overrides: Mapping[str, Any] | None = None) -> Config:
    """Read a config file, then apply overrides that have dotted keys."""
    return make_config({"output": Path("runs", path.stem)} | _read(path), overrides, str(path))


def make_config(settings: dict[str, Any], overrides: Mapping[str, Any] | None, name: str) -> Config:
    """Return the config of these dotted keys, after the overrides. Messages call it by `name`."""
    settings = dict(settings)
    sections = _sections()
    for key, value in flatten(overrides or {}, keep_empty=True).items():
        if value == {} and key in sections:  # It names no key to change.
            continue
        replaced = (old for old in settings if f"{old}.".startswith(f"{key}."))
        for old in list(replaced):
            del settings[old]
        if value != {}:
            settings[key] = value
    try:
        return Config.model_validate(nest(settings), context=TYPED_HERE)
    except ValidationError as error:
        # A misspelt key comes first, since it is why the right one is missing.
        faults = sorted(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        messages = list(dict.fromkeys(f"{name}: {_describe(fault)}" for fault in faults[:10]))
        raise UserError("\n".join(messages)) from None


def parse_overrides(arguments: list[str]) -> dict[str, Any]:
    """Read `KEY=VALUE` arguments. A value is plain text, `null`, or a YAML list or mapping."""
    overrides: dict[str, Any] = {}
    for argument in arguments:
        key, equals, value = (part.strip() for part in argument.partition("="))
        if not equals or not key:
            raise UserError(f"{quote(argument)} is not KEY=VALUE, as in training.epochs=3.")
        if key in overrides:
            raise UserError(f"{key} is given twice on the command line. Keep one.")
        if value[:1] + value[-1:] in ("[]", "{}", '""', "''"):
            overrides[key] = _parse(value, key)
        else:
            overrides[key] = None if value.lower() in _NULLS else value
    return overrides


def reading_options(flags: Mapping[str, Any]) -> ReadingOptions:
    """The same options as a config's `data` has, from a command's flags."""
    try:
        return ReadingOptions.model_validate(flags)
    except ValidationError as error:
        fault = error.errors()[0]
        if fault["type"] == "extra_forbidden":
            known = ", ".join(ReadingOptions.model_fields)
            raise TypeError(f"no option is called {fault['loc'][0]!r}; there are {known}") from None
        raise UserError(f"--{_describe(fault)}") from None


def dump_config(config: Config) -> str:
    return yaml.safe_dump(config.model_dump(mode="json"), sort_keys=False, allow_unicode=True)


def flatten(
    settings: Mapping[str, Any], prefix: str = "", keep_empty: bool = False
) -> dict[str, Any]:
    """Return nested mappings as one with dotted keys. An empty one may stay, as a value."""
    flat: dict[str, Any] = {}
    for name, value in settings.items():
        key = f"{prefix}{name}"
        is_nested = isinstance(value, Mapping) and (bool(value) or not keep_empty)
        entries = flatten(value, f"{key}.", keep_empty) if is_nested else {key: value}
        if repeated := entries.keys() & flat.keys():
            raise UserError(f"the key {min(repeated)} is given twice. Keep one.")
        flat |= entries
    return flat


def read_yaml(path: Path, nulls: Sequence[str] = _NULLS) -> Any:
    """A config or a file of rules, within the limits. Every scalar but `nulls` is a string."""
    with open_input(path) as stream:
        content = stream.read(MAX_SIZE + 1)
    if len(content) > MAX_SIZE:
        raise UserError(f"{path}: over the limit of 1 MB for a config. Is this a data file?")
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise UserError(
            f"{path}: a config must be UTF-8 text, but this is UTF-16, as PowerShell's > writes. "
            f"Save it as UTF-8, or write it with `nertagger init ... -o {path}`."
        )
    try:
        return _parse(content.decode("utf-8-sig"), str(path), nulls)
    except UnicodeDecodeError:
        raise UserError(f"{path}: a config must be UTF-8 text. Save it so.") from None


def _read(path: Path) -> dict[str, Any]:
    settings = read_yaml(path)
    if not isinstance(settings, dict | None):
        raise UserError(
            f"{path}: not a config. Expected YAML keys and values, such as "
            "`data: {train: my.conll}`; a data file goes under data.train."
        )
    return flatten(settings or {})


class _Loader(yaml.BaseLoader):
    """Stops at the limits while it parses, because parsing is what takes the time."""

    def __init__(self, text: str, name: str) -> None:
        super().__init__(text)
        self.name = name
        self.values = 0
        self.depth = 0

    def compose_node(self, parent: yaml.Node | None, index: Any) -> Any:
        self.values += 1
        self.depth += 1
        if self.values > MAX_VALUES:
            raise _too_many_values(self.name)
        if self.depth > MAX_DEPTH:
            raise UserError(f"{self.name}: nested too deeply. The limit is {MAX_DEPTH} levels.")
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node


class _Builder:
    """Plain values from YAML's nodes. Each use of an alias counts towards the limits."""

    def __init__(self, name: str, nulls: Sequence[str]) -> None:
        self.name, self.nulls = name, nulls
        self.values = 0
        self.size = 0

    def build(self, node: yaml.Node, depth: int = 1) -> Any:
        self.values += 1
        self.size += len(node.value)
        if depth > MAX_DEPTH:
            raise UserError(f"{self.name}: nested too deeply, or an alias holds itself.")
        if self.size > MAX_SIZE:
            raise UserError(f"{self.name}: over the limit of 1 MB once its aliases are expanded.")
        if self.values > MAX_VALUES:
            raise _too_many_values(self.name)
        if isinstance(node, yaml.ScalarNode):
            return None if not node.style and node.value.lower() in self.nulls else node.value
        if isinstance(node, yaml.SequenceNode):
            return [self.build(item, depth + 1) for item in node.value]
        return self._mapping(node, depth + 1)

    def _mapping(self, node: yaml.Node, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        merge_at = None
        for key_node, value_node in node.value:
            key = str(self.build(key_node, depth))
            where = f"{self.name}, line {key_node.start_mark.line + 1}"
            if len(key) > MAX_KEY:
                raise UserError(f"{where}: the key is over the limit of {MAX_KEY} characters.")
            if key in mapping:
                raise UserError(f"{where}: the key {quote(key)} is repeated. Keep one.")
            if key == "<<" and not key_node.style:
                merge_at = where
            mapping[key] = self.build(value_node, depth)
        if merge_at is None:
            return mapping
        return _inherited(mapping.pop("<<"), merge_at) | mapping


def _inherited(value: Any, where: str) -> dict[str, Any]:
    """The keys that `<<:` brings in. Of several mappings, the earlier wins."""
    inherited: dict[str, Any] = {}
    for mapping in reversed(value if isinstance(value, list) else [value]):
        if not isinstance(mapping, dict):
            raise UserError(
                f"{where}: << takes a mapping or a list of mappings, as in `<<: *name`, "
                f"not {quote(mapping)}."
            )
        inherited |= mapping
    return inherited


def _too_many_values(name: str) -> UserError:
    return UserError(
        f"{name}: over the limit of {MAX_VALUES:,} keys and values once its aliases are expanded. "
        "In place of a long list of files, name their folder."
    )


def _parse(text: str, name: str, nulls: Sequence[str] = _NULLS) -> Any:
    if len(text.split()) + len(text.splitlines()) > MAX_WORDS:
        raise UserError(
            f"{name}: over the limit of {MAX_WORDS:,} words and lines. Is this a data file?"
        )
    try:
        root = _Loader(text, name).get_single_node()
        return root and _Builder(name, nulls).build(root)
    except (yaml.YAMLError, ValueError, OverflowError) as error:  # An escape may be out of range.
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", error)
        where = f"{name}, line {mark.line + 1}" if mark else name
        advice = "Write `key: value`, indented with spaces."
        if "escape" in str(problem) or not isinstance(error, yaml.YAMLError):
            advice = "Put a value that holds a backslash in single quotes."
        elif isinstance(error, yaml.composer.ComposerError) and error.context:
            problem = f"{error.context}, {problem}"
        raise UserError(f"{where}: not valid YAML: {problem}. {advice}") from None


def nest(settings: Mapping[str, Any]) -> dict[str, Any]:
    nested: dict[str, Any] = {"data": {}}
    sections = _sections()
    for key, value in settings.items():
        if value is None and key in sections:
            continue
        *parents, name = key.split(".", 8)
        section = nested
        for parent in parents:
            if not isinstance(section.get(parent), dict):
                if section.get(parent) is not None:
                    raise UserError(f"{key}: {parent} already has a value, so it can hold no keys.")
                section[parent] = {}
            section = section[parent]
        section[name] = value
    return nested


def _sections() -> set[str]:
    return {key.rpartition(".")[0] for key in _keys(Config)}


def _keys(section: type[Section], prefix: str = "") -> Iterator[str]:
    for name, field in section.model_fields.items():
        yield prefix + name
        for kind in KINDS if name == "model" else get_args(field.annotation) or [field.annotation]:
            if isinstance(kind, type) and issubclass(kind, Section):
                yield from _keys(kind, f"{prefix}{name}.")


def _describe(fault: ErrorDetails) -> str:
    parts = [part for part in fault["loc"] if isinstance(part, str)]
    problem = fault["msg"].removeprefix("Value error, ")
    if not parts:  # It lies between keys, which the message names.
        return f"{problem}."
    kind = parts.pop(1) if parts[0] == "model" and len(parts) > 1 else None
    key = ".".join(parts)
    if fault["type"] == "union_tag_invalid":
        given, known = fault["ctx"]["tag"], fault["ctx"]["expected_tags"]
        return f"model.kind cannot be {quote(given)}. Choose from {known}."
    if (
        fault["type"] == "extra_forbidden"
        and kind
        and any(parts[1] in k.model_fields for k in KINDS)
    ):
        return f"{key} does not apply where model.kind is {kind}. Remove it."
    if fault["type"] == "missing":
        return f"{key} is required. Add it to the config, or pass {key}=VALUE."
    if fault["type"] == "extra_forbidden":
        return f"unknown key {quote(key)}. {_suggest(key)}"
    if fault["type"] in ("model_type", "model_attributes_type"):
        return f"{key} is a section, which holds `key: value` lines, not {quote(fault['input'])}."
    if fault["input"] is None:
        return f"{key} has no value. Give it one, or remove the key."
    return f"{key} cannot be {quote(fault['input'])}: {problem[0].lower()}{problem[1:]}."


def _suggest(key: str) -> str:
    known = list(_keys(Config))
    section, _, name = key.rpartition(".")
    # A name that stands in several sections is taken from the one that it was typed in.
    ranked = sorted(known, key=lambda other: other.rpartition(".")[0] == section)
    by_name = {other.rpartition(".")[2]: other for other in ranked}
    siblings = [name for name, other in by_name.items() if other.rpartition(".")[0] == section]
    match = name if name in by_name else nearest(name, siblings) or nearest(name, by_name)
    if match:
        return f"Did you mean {by_name[match]}?"
    return f"The keys here are: {', '.join(siblings)}."
