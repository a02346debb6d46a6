"""Before any gradient: the data, and whatever the model takes from others."""
