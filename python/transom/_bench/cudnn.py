"""cuDNN's pooling as a peer, with NaN propagation on. It uses the copy that PyTorch has loaded."""

import ctypes
import functools
import weakref
from collections.abc import Sequence

import torch
from torch import Tensor

from transom._bench.calls import Call, Inputs
from transom._bench.rows import Row

_DATA_TYPES = {"float32": 0, "float64": 1, "float16": 2, "bfloat16": 9}
_MAX, _AVERAGE_WITH_PADDING, _AVERAGE_WITHOUT_PADDING = range(3)
_PROPAGATE_NAN = 1


@functools.cache
def _library() -> ctypes.CDLL:
    version = torch.backends.cudnn.version()
    if version is None:
        raise RuntimeError("this PyTorch has no cuDNN")
    library = ctypes.CDLL(f"libcudnn.so.{version // 10_000}")
    library.cudnnGetErrorString.restype = ctypes.c_char_p
    return library


def _invoke(name: str, *arguments: object) -> None:
    status = getattr(_library(), name)(*arguments)
    if status != 0:
        raise RuntimeError(f"{name}: {_library().cudnnGetErrorString(status).decode()}")


def _create(kind: str) -> ctypes.c_void_p:
    handle = ctypes.c_void_p()
    _invoke(f"cudnnCreate{kind}", ctypes.byref(handle))
    destroy = getattr(_library(), f"cudnnDestroy{kind}")
    weakref.finalize(handle, destroy, ctypes.c_void_p(handle.value)).atexit = False
    return handle


@functools.cache
def _context() -> ctypes.c_void_p:
    return _create("")


def _ints(values: Sequence[int]) -> "ctypes.Array[ctypes.c_int]":
    return (ctypes.c_int * len(values))(*values)


def _describe_tensor(row: Row, tensor: Tensor) -> ctypes.c_void_p:
    if tensor.dim() == row.rank + 1:
        tensor = tensor.unsqueeze(0)
    if row.rank == 1:
        tensor = tensor.unsqueeze(2)
    descriptor = _create("TensorDescriptor")
    layout = tensor.dim(), _ints(tensor.shape), _ints(tensor.stride())
    _invoke("cudnnSetTensorNdDescriptor", descriptor, _DATA_TYPES[row.dtype], *layout)
    return descriptor


def _describe_pooling(row: Row) -> ctypes.c_void_p:
    kernel, stride, padding, _ = row.windows
    if row.rank == 1:
        kernel, stride, padding = (1, *kernel), (1, *stride), (0, *padding)
    mode = _MAX
    if row.operator.reduction == "average":
        counts_padding = row.kwargs.get("count_include_pad", True)
        mode = _AVERAGE_WITH_PADDING if counts_padding else _AVERAGE_WITHOUT_PADDING
    descriptor = _create("PoolingDescriptor")
    window = len(kernel), _ints(kernel), _ints(padding), _ints(stride)
    _invoke("cudnnSetPoolingNdDescriptor", descriptor, mode, _PROPAGATE_NAN, *window)
    return descriptor


def cudnn_call(row: Row, inputs: Inputs) -> Call | None:
    if row.operator.family not in ("max_pool", "avg_pool") or row.dtype not in _DATA_TYPES:
        return None
    if row.kwargs.get("return_indices") or row.kwargs.get("divisor_override"):
        return None
    if row.order or row.steps:
        return None
    # A misaligned address could fault in its vector loads, which would end the whole run.
    if set(row.per_axis("dilation", 1)) != {1} or inputs[0].data_ptr() % 16:
        return None

    shape, channel = row.output_shape, len(row.shape) - row.rank - 1
    example = inputs[0].new_empty(shape)
    if row.layout == "channels_last":
        example = example.movedim(channel, -1).contiguous().movedim(-1, channel)
    strides = example.stride()
    pooling = _describe_pooling(row)
    source, result = _describe_tensor(row, inputs[0]), _describe_tensor(row, example)
    scalar = ctypes.c_double if row.dtype == "float64" else ctypes.c_float

    def call(tensor: Tensor) -> Tensor:
        output = tensor.new_empty_strided(shape, strides)
        stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
        _invoke("cudnnSetStream", _context(), stream)
        reads = ctypes.byref(scalar(1)), source, ctypes.c_void_p(tensor.data_ptr())
        writes = ctypes.byref(scalar(0)), result, ctypes.c_void_p(output.data_ptr())
        _invoke("cudnnPoolingForward", _context(), pooling, *reads, *writes)
        return output

    return call
