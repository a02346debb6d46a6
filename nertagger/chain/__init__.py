"""The chain in NumPy: what one forward-backward pass says about a CRF's paths."""
