"""Streams, tables, safe writing, progress and threads."""
