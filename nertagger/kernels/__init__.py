"""Every Numba loop, on NumPy arrays. Training's autograd functions and the runtime share them.

Compiled code checks no index, so each module's public functions check their arrays first.
Importing this package alone does not import Numba.
"""

import os


def compiles() -> bool:
    """Whether the loops can run. With Numba's compiler turned off, plain torch does their work."""
    return os.environ.get("NUMBA_DISABLE_JIT", "0").strip() in ("", "0")
