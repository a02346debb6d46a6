"""Array code without torch: the Numba loops that training and the CPU runtime share.

Compiled code checks no index, so each module's public functions check their arrays first.
`arrays`, `chain`, `hashing` and `search`, and this package itself, import without Numba.
"""

import os


def compiles() -> bool:
    """Return whether Numba's JIT is on. When it is off, plain torch does the loops' work."""
    return os.environ.get("NUMBA_DISABLE_JIT", "0").strip() in ("", "0")
