"""What the machine's matrix units can do, as torch reaches it on large products."""

import torch

from scripts.bench.timing import interleaved

# The multiplications and additions of speed.yaml's LSTM for one token: all, and the recurrence's.
OPERATIONS = 2 * 2 * (196 + 128) * 4 * 128
RECURRENT_OPERATIONS = 2 * 2 * 128 * 4 * 128
_SIZE = 2048


def print_share(what: str, operations_a_second: float, kind: str) -> None:
    dtype = {"int8": torch.int8, "bf16": torch.bfloat16, "float32": torch.float32}[kind]
    matrix = torch.ones(_SIZE, _SIZE, dtype=dtype)
    product = torch._int_mm if kind == "int8" else torch.mm
    rate = 2 * _SIZE**3 / interleaved({kind: lambda: product(matrix, matrix)}, 5)[kind]
    print(
        f"Large {kind} products run at {rate / 1e9:,.0f} billion operations a second. {what} "
        f"reaches {operations_a_second / rate:.0%} of that."
    )
