"""Labelled text: its types, tag schemes, the tokenizer, and the files that it comes in."""
