"""A teacher, and the text that it labels for a student."""
