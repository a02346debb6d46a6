"""How good a tagger's entities are."""
