"""A sequence of examples, with what was noticed in reading them."""

from dataclasses import dataclass, field
from pathlib import Path

from nertagger.corpus.example import Example
from nertagger.corpus.findings import Findings


@dataclass
class Corpus:
    """One split."""

    examples: list[Example] = field(default_factory=list)
    findings: Findings = field(default_factory=Findings)
    formats: dict[Path, str] = field(default_factory=dict)
    """Each file that was read, and how."""
