"""How long a teacher and its student take here, and the numbers that fit a given time."""
