"""OpenCV as a peer, for the 2d rows that it can compute."""

import functools
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from transom._bench.calls import Call, Inputs
from transom._bench.rows import Row

_MOST_CHANNELS = 128


def opencv_call(row: Row, inputs: Inputs) -> Call | None:
    import cv2

    if row.rank != 2 or row.dtype not in ("uint8", "float32", "float64"):
        return None
    if row.order or row.steps:
        return None
    interleaved = row.layout == "channels_last" and row.shape[-3] > 1
    if interleaved and row.shape[-3] > _MOST_CHANNELS:
        return None
    function = _area(cv2, row) or (_resize if row.op == "interpolate" else _filter)(cv2, row)
    if function is None:
        return None

    cv2.setNumThreads(torch.get_num_threads())
    height, width = row.output_shape[-2:]
    # A filter gives an image of its input's size, which is then cropped.
    size = (height, width) if function.func is cv2.resize else row.shape[-2:]
    leading, channels = (row.shape[:-3], row.shape[-3:-2]) if interleaved else (row.shape[:-2], ())
    images = list(np.ndindex(leading))

    def call(tensor: Tensor) -> NDArray[Any]:
        source = np.moveaxis(tensor.numpy(), -3, -1) if interleaved else tensor.numpy()
        result = np.empty((*leading, *size, *channels), source.dtype)
        for image in images:
            function(source[image], dst=result[image])
        return (np.moveaxis(result, -1, -3) if interleaved else result)[..., :height, :width]

    return call


def _area(cv2: Any, row: Row) -> functools.partial[Any] | None:
    """INTER_AREA is an average where the windows tile the image."""
    sizes, (height, width) = row.shape[-2:], row.output_shape[-2:]
    window = (sizes[0] / height, sizes[1] / width)
    averages = row.mode == "area" or row.op == "adaptive_avg_pool2d"
    if row.op == "avg_pool2d" and not row.kwargs.get("divisor_override"):
        averages = row.windows[:3] == (window, window, (0, 0))
    if not (averages and all(side.is_integer() for side in window)):
        return None
    return functools.partial(cv2.resize, dsize=(width, height), interpolation=cv2.INTER_AREA)


def _resize(cv2: Any, row: Row) -> functools.partial[Any] | None:
    flags = {"nearest": cv2.INTER_NEAREST, "bilinear": cv2.INTER_LINEAR, "bicubic": cv2.INTER_CUBIC}
    if row.mode not in flags or row.kwargs.get("antialias") or row.kwargs.get("align_corners"):
        return None
    height, width = row.output_shape[-2:]
    return functools.partial(cv2.resize, dsize=(width, height), interpolation=flags[row.mode])


def _filter(cv2: Any, row: Row) -> functools.partial[Any] | None:
    if row.op not in ("max_pool2d", "avg_pool2d") or row.kwargs.get("return_indices"):
        return None
    kernel, stride, padding, dilation = row.windows
    grows = any(out > size for out, size in zip(row.output_shape, row.shape, strict=True))
    if stride != (1, 1) or dilation != (1, 1) or grows:
        return None
    if row.op == "max_pool2d":
        return functools.partial(cv2.dilate, kernel=np.ones(kernel, np.uint8), anchor=padding[::-1])
    if row.kwargs.get("divisor_override") or not row.kwargs.get("count_include_pad", True):
        return None
    return functools.partial(
        cv2.blur, ksize=kernel[::-1], anchor=padding[::-1], borderType=cv2.BORDER_CONSTANT
    )
