"""One module for each kind of labelled file."""
