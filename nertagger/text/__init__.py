"""Text without a model: tokens, sentences, spans, tag schemes and a user's rules."""
