"""From tokens to the arrays that a model reads."""
