"""The limits that several packages hold. docs/limits.md lists them all."""

MAX_TOKENS = 10_000
"""In a sentence."""
MAX_TYPES = 250
MAX_COLUMNS = 1000
"""Of a labelled file, or of a workbook."""
MAX_DEPTH = 8
"""Of entities that lie on one token."""
MAX_READINGS = 100
"""Of a text, from `n_best`."""
