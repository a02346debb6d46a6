"""All that tagging needs of text: the tokenizer, spans, tag schemes and tag sets."""
