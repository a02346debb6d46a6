"""Labelled files: their formats, checks on them, and writing them."""
