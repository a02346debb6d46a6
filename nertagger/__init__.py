"""A fast BiLSTM-CRF for named-entity recognition.

The names in `__all__` are the public API. Each is imported on first use, so that importing the
package does not load torch.
"""

import logging
from importlib import import_module
from typing import TYPE_CHECKING

from nertagger.io.notebook import KeywordHandler

if TYPE_CHECKING:
    from nertagger.api import (
        Tagger,
        check,
        compare,
        compile_kernels,
        cross_validate,
        fit,
        label,
        load,
        prelabel,
        read,
        read_documents,
        restore,
        restore_files,
        score,
        train,
    )
    from nertagger.corpus.checks import DataCheck
    from nertagger.corpus.corpus import Corpus
    from nertagger.corpus.example import Example
    from nertagger.crf.layer import CRF
    from nertagger.errors import UserError
    from nertagger.evaluation.scores import Comparison, Scores
    from nertagger.labelling.prelabel import Unfinished
    from nertagger.text.entity import Document, Entity, Reading, SpanArrays
    from nertagger.text.tags import allowed_transitions
    from nertagger.training.crossval import CrossValidation
    from nertagger.web.labelling_page import LabellingPage
    from nertagger.web.report import Report

__version__ = "0.2.0"
__all__ = [
    "CRF",
    "Comparison",
    "Corpus",
    "CrossValidation",
    "DataCheck",
    "Document",
    "Entity",
    "Example",
    "LabellingPage",
    "Reading",
    "Report",
    "Scores",
    "SpanArrays",
    "Tagger",
    "Unfinished",
    "UserError",
    "allowed_transitions",
    "check",
    "compare",
    "compile_kernels",
    "cross_validate",
    "fit",
    "label",
    "load",
    "prelabel",
    "read",
    "read_documents",
    "restore",
    "restore_files",
    "score",
    "train",
]

_MODULES = {
    "CRF": "crf.layer",
    "Comparison": "evaluation.scores",
    "Corpus": "corpus.corpus",
    "CrossValidation": "training.crossval",
    "DataCheck": "corpus.checks",
    "Document": "text.entity",
    "Entity": "text.entity",
    "Example": "corpus.example",
    "LabellingPage": "web.labelling_page",
    "Reading": "text.entity",
    "Report": "web.report",
    "Scores": "evaluation.scores",
    "SpanArrays": "text.entity",
    "Tagger": "api",
    "Unfinished": "labelling.prelabel",
    "UserError": "errors",
    "allowed_transitions": "text.tags",
    "check": "api",
    "compare": "api",
    "compile_kernels": "api",
    "cross_validate": "api",
    "fit": "api",
    "label": "api",
    "load": "api",
    "prelabel": "api",
    "read": "api",
    "read_documents": "api",
    "restore": "api",
    "restore_files": "api",
    "score": "api",
    "train": "api",
}

logging.getLogger(__name__).addHandler(KeywordHandler())

if not TYPE_CHECKING:  # So that an editor flags a name that is misspelt.

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'nertagger' has no attribute {name!r}")
        return getattr(import_module(f"nertagger.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
