"""Scores, errors, and comparing models."""
