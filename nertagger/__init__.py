"""A fast BiLSTM-CRF for named-entity recognition.

The names in `__all__` are the public API. Each is imported on first use, so that importing the
package does not load torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nertagger.crf.layer import CRF
    from nertagger.errors import UserError
    from nertagger.inference.entity import Entity
    from nertagger.inference.readings import Reading
    from nertagger.inference.tagger import Tagger, load
    from nertagger.text.tagset import allowed_transitions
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
    "Entity": "inference.entity",
    "Reading": "inference.readings",
    "Tagger": "inference.tagger",
    "UserError": "errors",
    "allowed_transitions": "text.tagset",
    "load": "inference.tagger",
    "train": "training.run",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'nertagger' has no attribute {name!r}")
    return getattr(import_module(f"nertagger.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
