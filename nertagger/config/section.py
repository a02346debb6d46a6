"""What all sections of a config have in common."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo

TYPED_HERE = "typed here"
"""The validation context of a user's config, as against one that a model brings from elsewhere."""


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
    try:
        return path.expanduser()
    except RuntimeError:
        raise ValueError(
            "no such home folder is known. Write the path in full, or put ./ before a name that "
            "begins with ~"
        ) from None


def _usable_name(name: str, info: ValidationInfo) -> str:
    if info.context == TYPED_HERE:
        _usable_path(Path(name))
    return name


def _not_huge(number: float) -> float:
    """Counts have to fit 64 bits, and other numbers single precision."""
    limit = 1e18 if isinstance(number, int) else 1e38
    if number > limit:
        raise ValueError(f"the limit is {limit}")
    return number


LISTED = BeforeValidator(_listed)
ANY_CASE = BeforeValidator(_lower)
NUMBER = BeforeValidator(_not_boolean)
_BOUNDED = AfterValidator(_not_huge)

Count = Annotated[int, Field(ge=1), NUMBER, _BOUNDED]
Size = Annotated[int, Field(ge=1, le=8192), NUMBER]
OptionalSize = Annotated[int, Field(ge=0, le=8192), NUMBER]
Fraction = Annotated[float, Field(ge=0, lt=1), NUMBER]
Positive = Annotated[float, Field(gt=0), NUMBER, _BOUNDED]
NonNegative = Annotated[float, Field(ge=0), NUMBER, _BOUNDED]
UserPath = Annotated[Path, AfterValidator(_usable_path)]
Name = Annotated[
    str,
    BeforeValidator(lambda value: str(value) if isinstance(value, Path) else value),
    AfterValidator(_usable_name),
]
