"""Every key of a config, with its type, default and description."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from nertagger.config.models import ModelConfig
from nertagger.config.section import (
    ANY_CASE,
    NUMBER,
    Count,
    Fraction,
    NonNegative,
    Positive,
    Section,
)


def _usable_path(path: Path) -> Path:
    if "\0" in str(path):
        raise ValueError("a path cannot hold a NUL character")
    return path.expanduser()


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _split_at_commas(value: Any) -> Any:
    return [part.strip() for part in value.split(",")] if isinstance(value, str) else value


Format = Literal[
    "auto", "columns", "tokens", "records", "doccano", "label-studio", "prodigy", "cluener", "brat"
]
Location = Annotated[Path, AfterValidator(_usable_path)]
Files = Annotated[list[Location], Field(min_length=1), BeforeValidator(_listed)]


class ReadingOptions(Section):
    """How labelled files are read."""

    encoding: str | None = None
    """The files' encoding, such as `latin-1` or `gbk`, if it is not UTF-8."""
    format: Annotated[Format, ANY_CASE] = "auto"
    """The files' format. `auto` recognises it by content."""
    columns: dict[str, int | str] = Field(default_factory=dict)
    """Where the `token`, `tag` and `sentence` columns are, by number from 1 or by header. In
    JSON, the keys of the `token` and `tag` lists, or of the `text`."""
    label_names: Annotated[list[str], BeforeValidator(_split_at_commas)] | None = None
    """The names of tags that are numbers, from 0 up. By default, a `label.json` beside the file."""
    strip_positions: bool = False
    """Remove the number that is glued to each character, as in the Weibo corpus."""


class DataConfig(ReadingOptions):
    train: Files
    """The labelled data to learn from: a file, a folder, or a list of them."""
    dev: Files | None = None
    """The data that chooses the best epoch. Without it, part of `train` is held out."""
    test: Files | None = None
    """The data on which the best model is scored once, at the end."""
    holdout: Annotated[Fraction, Field(gt=0)] = 0.1
    """The share of `train` that is held out when there is no `dev`."""


class TrainingConfig(Section):
    epochs: Count | None = None
    """Passes over the data. By default, more for a small corpus than for a large one."""
    batch_size: Count = 32
    """Sentences in one update."""
    learning_rate: Positive = 3e-3
    """Adam's peak learning rate. It rises over the warm-up, then falls in a line to zero."""
    warmup: Fraction = 0.05
    """The share of all updates over which the learning rate rises."""
    clip: Positive | None = 5.0
    """The largest norm of the gradient, embedding tables aside. `null` turns clipping off."""
    word_dropout: NonNegative = 0.5
    """A word seen n times is replaced by the unknown word with probability this / (this + n)."""
    patience: Count | None = 15
    """Stop after this many epochs without a better dev F1. `null` turns early stopping off."""


class Config(Section):
    output: Location = Path("runs/default")
    """The run folder. By default, `runs/` and the config file's name."""
    seed: Annotated[int, Field(ge=0, lt=2**63), NUMBER] = 1
    """Seeds the initial weights, the batches and dropout."""
    device: Annotated[str, ANY_CASE] = "auto"
    """`auto`, `cpu`, `cuda` or `cuda:N`. `auto` takes CUDA where there is one."""
    threads: Annotated[Count, Field(le=1024)] | None = None
    """CPU threads. By default, torch's own choice."""
    data: DataConfig
    model: ModelConfig = ModelConfig()
    training: TrainingConfig = TrainingConfig()
