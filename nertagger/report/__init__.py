"""Why a model errs, and whether another is really better."""
