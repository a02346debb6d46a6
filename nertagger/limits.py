"""The limits that several packages hold. docs/data.md lists them all."""

MAX_TOKENS = 10_000
"""In a sentence."""
MAX_TYPES = 250
MAX_READINGS = 100
"""Of a text, from `n_best`."""
