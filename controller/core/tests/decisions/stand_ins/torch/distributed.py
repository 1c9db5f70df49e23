"""One rank of many. The all-reduce numbered TORCH_RAISES_AT raises TORCH_ERROR, or without one gives a wrong sum.

An all-reduce gets through 100 GB a second, and the first of each size takes a second more.
The slowest rank takes TORCH_SLOWEST times as long as this one.
"""

import enum
import itertools
import os

from . import Tensor, cuda

ReduceOp = enum.Enum("ReduceOp", "SUM MAX")
turns = itertools.count(1)
warm_lengths: set[int] = set()


def init_process_group(backend: str) -> None:
    assert backend == "nccl"


def get_rank() -> int:
    return int(os.environ["RANK"])


def get_world_size() -> int:
    return int(os.environ["WORLD_SIZE"])


def all_reduce(tensor: Tensor, op: ReduceOp = ReduceOp.SUM) -> None:
    cuda.milliseconds += tensor.length * 4 / 100e6 + (0 if tensor.length in warm_lengths else 1000)
    warm_lengths.add(tensor.length)
    if op == ReduceOp.MAX:
        tensor.value *= float(os.environ.get("TORCH_SLOWEST", 1))
    else:
        tensor.value += sum(range(get_world_size())) - get_rank()
    if str(next(turns)) == os.environ.get("TORCH_RAISES_AT"):
        if os.environ["TORCH_ERROR"]:
            raise RuntimeError(os.environ["TORCH_ERROR"])
        tensor.value ^= 1


def destroy_process_group() -> None:
    pass
