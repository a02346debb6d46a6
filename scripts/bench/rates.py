"""What the machine's matrix units can do, as torch reaches it on large products."""

import torch

from scripts.bench.timing import interleaved

# The multiplications and additions of speed.yaml's LSTM for one token.
OPERATIONS = 2 * 2 * (196 + 128) * 4 * 128
_SIZE = 2048


def print_share(what: str, operations_a_second: float, kind: str) -> None:
    dtype = {"bf16": torch.bfloat16, "float32": torch.float32}[kind]
    matrix = torch.ones(_SIZE, _SIZE, dtype=dtype)
    rate = 2 * _SIZE**3 / interleaved({kind: lambda: matrix @ matrix}, 5)[kind]
    print(
        f"Large {kind} products run at {rate / 1e9:,.0f} billion operations a second. {what} "
        f"reaches {operations_a_second / rate:.0%} of that."
    )
