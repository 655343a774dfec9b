"""cuDNN's pooling and its gradient as a peer, with NaN propagation on, through PyTorch's copy."""

import ctypes
import functools
import weakref
from collections.abc import Sequence
from typing import Any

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


def _as_argument(row: Row, tensor: Tensor) -> tuple[ctypes.c_void_p, ctypes.c_void_p]:
    """A tensor's descriptor and address."""
    if tensor.dim() == row.rank + 1:
        tensor = tensor.unsqueeze(0)
    if row.rank == 1:
        tensor = tensor.unsqueeze(2)
    descriptor = _create("TensorDescriptor")
    layout = tensor.dim(), _ints(tensor.shape), _ints(tensor.stride())
    _invoke("cudnnSetTensorNdDescriptor", descriptor, _DATA_TYPES[row.dtype], *layout)
    return descriptor, ctypes.c_void_p(tensor.data_ptr())


def _describe_pooling(row: Row) -> ctypes.c_void_p:
    window = row.tiling_window
    kernel, stride, padding = (window, window, (0,) * row.rank) if window else row.windows[:3]
    if row.rank == 1:
        kernel, stride, padding = (1, *kernel), (1, *stride), (0, *padding)
    mode = _MAX
    if row.operator.reduction == "average":
        counts_padding = row.kwargs.get("count_include_pad", True)
        mode = _AVERAGE_WITH_PADDING if counts_padding else _AVERAGE_WITHOUT_PADDING
    descriptor = _create("PoolingDescriptor")
    geometry = len(kernel), _ints(kernel), _ints(padding), _ints(stride)
    _invoke("cudnnSetPoolingNdDescriptor", descriptor, mode, _PROPAGATE_NAN, *geometry)
    return descriptor


def cudnn_call(row: Row, inputs: Inputs) -> Call | None:
    if (row.operator.sizing != "sliding" and not row.tiling_window) or row.dtype not in _DATA_TYPES:
        return None
    if row.kwargs.get("return_indices") or row.kwargs.get("divisor_override"):
        return None
    if row.order or row.steps:
        return None
    # A misaligned address could fault in its vector loads, which would end the whole run.
    if set(row.per_axis("dilation", 1)) != {1} or inputs[0].data_ptr() % 16:
        return None

    pooling = _describe_pooling(row)
    scalar = ctypes.c_double if row.dtype == "float64" else ctypes.c_float

    def run(name: str, shape: Sequence[int], *operands: Tensor) -> Tensor:
        order = row.layout_order(len(shape))
        result = torch.empty_permuted(shape, order, dtype=inputs[0].dtype, device="cuda")
        stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
        _invoke("cudnnSetStream", _context(), stream)
        reads = [part for operand in operands for part in _as_argument(row, operand)]
        one, zero = ctypes.byref(scalar(1)), ctypes.byref(scalar(0))
        _invoke(name, _context(), pooling, one, *reads, zero, *_as_argument(row, result))
        return result

    class Pooling(torch.autograd.Function):
        @staticmethod
        def forward(context: Any, input: Tensor) -> Tensor:
            output = run("cudnnPoolingForward", row.output_shape, input)
            context.save_for_backward(input, output)
            return output

        @staticmethod
        def backward(context: Any, gradient: Tensor) -> Tensor:
            input, output = context.saved_tensors
            return run("cudnnPoolingBackward", row.shape, output, gradient, input)

    call: Call = Pooling.apply
    return call
