"""A fast BiLSTM-CRF for named-entity recognition.

The names in `__all__` are the public API. Each is imported on first use, so that importing the
package does not load torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nertagger.api import Tagger, load
    from nertagger.crf.layer import CRF
    from nertagger.errors import UserError
    from nertagger.text.entity import Entity, Reading
    from nertagger.text.tags import allowed_transitions
    from nertagger.training.run import train

__version__ = "0.2.0"
__all__ = [
    "CRF",
    "Entity",
    "Reading",
    "Tagger",
    "UserError",
    "allowed_transitions",
    "load",
    "train",
]

_MODULES = {
    "CRF": "crf.layer",
    "Entity": "text.entity",
    "Reading": "text.entity",
    "Tagger": "api",
    "UserError": "errors",
    "allowed_transitions": "text.tags",
    "load": "api",
    "train": "training.run",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'nertagger' has no attribute {name!r}")
    return getattr(import_module(f"nertagger.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
