"""Stands in for the few calls to PyTorch that the Nccl preset makes. A tensor's elements are all one number."""

import os

from . import cuda

int32, float32 = "int32", "float32"


class Tensor:
    def __init__(self, value: float, length: int) -> None:
        self.value, self.length = value, length

    def __eq__(self, other: float) -> "Tensor":
        return Tensor(self.value == other, self.length)

    def all(self) -> bool:
        return bool(self.value)

    def item(self) -> float:
        assert self.length == 1
        return self.value

    def numel(self) -> int:
        return self.length

    def element_size(self) -> int:
        return 4


def full(shape: tuple[int], value: float, dtype: str, device: str) -> Tensor:
    if shape[0] * 4 > int(os.environ.get("TORCH_FREE_MIB", 80_000)) << 20:
        raise RuntimeError("CUDA out of memory.")
    return Tensor(value, shape[0])


def zeros(length: int, dtype: str, device: str) -> Tensor:
    return full((length,), 0, dtype, device)
