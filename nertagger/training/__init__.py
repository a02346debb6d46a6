"""Training. `run` has the steps: prepare, teaching, fit and finish, with saving throughout."""
