"""Choosing what to label next, and handing it to an annotation tool."""
