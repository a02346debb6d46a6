"""Writing a model to a self-contained folder."""
