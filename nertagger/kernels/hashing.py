"""The salted hash under which a saved model knows a string. `keys` has it compiled.

It reads one character at a time, so the hash of a phrase carries on from that of its first words.
Adding the old state at each step keeps it from being run backwards.
"""

FIRST_FACTOR = 0x9E3779B97F4A7C15
SECOND_FACTOR = 0xBF58476D1CE4E5B9
_MASK = 2**64 - 1


def salted_hash(text: str, salt: int) -> int:
    """Return the 64-bit hash of a string. It must never change, as models are saved with it."""
    state = salt
    for code in map(ord, text):
        mixed = (state ^ code) * FIRST_FACTOR & _MASK
        mixed = (mixed ^ mixed >> 32) * SECOND_FACTOR & _MASK
        state = (state + (mixed ^ mixed >> 32)) & _MASK
    return state
