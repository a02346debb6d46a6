"""Hiding what a model, rules and built-in patterns find. Each of them only ever adds."""
