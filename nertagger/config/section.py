"""What all sections of a config have in common."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field


class Section(BaseModel):
    """A frozen group of keys that refuses unknown ones. A field's docstring describes it."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("expected a number")
    return value


def _listed(value: Any) -> Any:
    return [] if value is None else value if isinstance(value, list | tuple) else [value]


def _usable_path(path: Path) -> Path:
    if "\0" in str(path):
        raise ValueError("a path cannot hold a NUL character")
    return path.expanduser()


LISTED = BeforeValidator(_listed)
ANY_CASE = BeforeValidator(_lower)
NUMBER = BeforeValidator(_not_boolean)

Count = Annotated[int, Field(ge=1), NUMBER]
Size = Annotated[int, Field(ge=1, le=8192), NUMBER]
OptionalSize = Annotated[int, Field(ge=0, le=8192), NUMBER]
Fraction = Annotated[float, Field(ge=0, lt=1), NUMBER]
Positive = Annotated[float, Field(gt=0), NUMBER]
NonNegative = Annotated[float, Field(ge=0), NUMBER]
Location = Annotated[Path, AfterValidator(_usable_path)]
Name = Annotated[
    str, BeforeValidator(lambda value: str(value) if isinstance(value, Path) else value)
]
