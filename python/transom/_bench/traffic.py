"""The bytes that a row must move."""

import math

import numpy as np
import torch
from numpy.typing import NDArray

from transom._bench.rows import Row

_INDEX_BYTES = 8


def moved_bytes(row: Row, gradient: bool = False) -> int:
    """Inputs read once, less whole rows that no window reads, and outputs written once."""
    item: int = getattr(torch, row.dtype).itemsize
    first, *others = map(math.prod, row.input_shapes)
    outputs = math.prod(row.output_shape)
    if row.is_fused:
        labels = math.prod(row.resized_shape) // row.shape[1] * _INDEX_BYTES
        return (first * item + labels) * (2 if gradient else 1) + (first * item if gradient else 0)

    sizes = list(row.shape)
    for axis in range(row.rank - 1):
        sizes[axis - row.rank] = _positions_read(row, axis)
    expanded = {axis for axis, step in enumerate(row.steps) if step == 0}
    read = math.prod(size for axis, size in enumerate(sizes) if axis not in expanded)

    total = (read + sum(others) + outputs) * item
    if row.kwargs.get("return_indices"):
        total += outputs * _INDEX_BYTES
    return total + (first + outputs) * item if gradient else total


def _positions_read(row: Row, axis: int) -> int:
    size, out = row.shape[axis - row.rank], row.output_shape[axis - row.rank]
    if "kernel_size" in row.kwargs:
        kernel, stride, padding, dilation = (values[axis] for values in row.windows)
        taps = np.add.outer(np.arange(out) * stride - padding, np.arange(kernel) * dilation)
        return len(np.unique(taps[(taps >= 0) & (taps < size)]))
    if row.mode in ("", "area") or row.kwargs.get("antialias"):
        return size
    if row.mode.startswith("nearest"):
        return min(size, out)
    radius = 2 if row.mode == "bicubic" else 1
    taps = np.add.outer(_cells(row, size, out), np.arange(1 - radius, 1 + radius))
    return len(np.unique(taps.clip(0, size - 1)))


def _cells(row: Row, size: int, out: int) -> NDArray[np.float64]:
    if row.kwargs.get("align_corners"):
        return np.floor(np.linspace(0, size - 1, out))
    return np.floor((np.arange(out) + 0.5) * (size / out) - 0.5)
