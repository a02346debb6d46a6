"""Training: `run` has the steps, and the other modules each do one of them."""
