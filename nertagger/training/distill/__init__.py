"""A teacher, its labels, the student that learns from them, and planning their time."""
