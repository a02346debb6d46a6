"""What a teacher hands to a student."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class TeacherLabels(NamedTuple):
    sentences: Sequence[Sequence[str]] = ()
    evidence: np.ndarray | None = None  # [token, tag]: log probabilities
