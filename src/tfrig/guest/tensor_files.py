"""Tensors as a folder of `0.bin`, `1.bin`...: raw and little-endian. Types and shapes travel apart."""

import os
from typing import Any, List, Sequence

import numpy as np


def write(folder: str, values: Sequence[Any]) -> List[Any]:
    """Returns the description that `read` needs."""
    os.makedirs(folder)
    described = []
    for number, value in enumerate(map(np.asarray, values)):
        if value.dtype == object:
            value = np.array(value.tolist(), dtype=bytes)
        elif value.dtype.names:  # TensorFlow's quantised types
            value = value.view(value.dtype[0])
        with open(path(folder, number), "wb") as file:
            file.write(value.tobytes())
        described.append([value.dtype.str, value.shape])
    return described


def read(folder: str, described: Sequence[Any]) -> List[Any]:
    return [np.fromfile(path(folder, n), dtype).reshape(shape) for n, (dtype, shape) in enumerate(described)]


def path(folder: str, number: int) -> str:
    return os.path.join(folder, f"{number}.bin")
