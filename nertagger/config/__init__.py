"""The typed configuration: what the keys are (`schema`, `models`) and how a file is read."""
