"""After the last epoch: what is chosen on dev for the best model."""
