"""The calls that PyTorch runs in transom's place."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch.compiler import is_dynamo_compiling

from .. import _native
from .._errors import ArgumentError
from .._operators import OPERATORS
from .._types import Arguments, Inputs
from .internals import FakeTensor, FunctionalTensor, run_when_traced

_DTYPES = (
    *(torch.bool, torch.uint8, torch.uint16, torch.uint32, torch.uint64),
    *(torch.int8, torch.int16, torch.int32, torch.int64),
    *(torch.float16, torch.bfloat16, torch.float32, torch.float64),
)
_TRACING_TYPES = (FakeTensor, FunctionalTensor)


def missing_kernel(name: str, inputs: Inputs) -> str | None:
    """Why transom cannot run this call, if it cannot."""
    for tensor in inputs:
        if tensor is not None and (what := _unknown_kind(tensor)):
            return f"{name}: no kernel for {what}"
    return missing_dtype(name, inputs[0].dtype)


def missing_dtype(name: str, dtype: torch.dtype) -> str | None:
    """PyTorch also sums int64, with truncation."""
    operator = OPERATORS[name]
    if dtype == torch.int64 and (operator.is_product or operator.reduction == "average"):
        return f"{name}: no kernel for dtype {dtype}"
    return None


@run_when_traced
def metal_device() -> str:
    return _native.metal_device()


def _unknown_kind(tensor: torch.Tensor) -> str | None:
    if tensor.device.type not in ("cpu", "cuda", "meta", metal_device()):
        return f"device {tensor.device.type}"
    if tensor.is_cuda and torch.version.hip:
        return "ROCm"
    if tensor.is_nested:
        return "nested tensors"
    if tensor.layout != torch.strided:
        return f"layout {tensor.layout}"
    if tensor.dtype not in _DTYPES:
        return f"dtype {tensor.dtype}"
    kind = type(tensor)
    is_plain = kind in (torch.Tensor, torch.nn.Parameter, *_TRACING_TYPES)
    if not is_plain and kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        return f"tensors of type {kind.__name__}"
    return None


@contextlib.contextmanager
def handing_off(reason: str) -> Iterator[None]:
    """Lets PyTorch's own kernels run, and counts that under `reason` if they succeed."""
    earlier = _native.set_handing_off(True)
    try:
        yield
    finally:
        _native.set_handing_off(earlier)
    _native.count_hand_off(reason)


@run_when_traced
def _strict_refusal(reason: str) -> str | None:
    return _native.strict_refusal(reason)


def run_unsupported(name: str, inputs: Inputs, arguments: Arguments, reason: str) -> Any:
    function = getattr(torch.nn.functional, name, None)
    if function is None:
        raise ArgumentError(reason)
    if refusal := _strict_refusal(reason):
        raise ArgumentError(refusal)
    if is_dynamo_compiling():
        return function(*inputs, *arguments)
    try:
        with handing_off(reason):
            return function(*inputs, *arguments)
    except torch.OutOfMemoryError:
        raise
    except (RuntimeError, ValueError) as error:
        raise ArgumentError(f"{reason}, and PyTorch refused the call too: {error}") from error


def run_large_batch(input: Any, weight: Any, bias: Any) -> Any:
    if is_dynamo_compiling():
        return _product(input, weight, bias)
    with handing_off(_native.LARGE_BATCH):
        return _product(input, weight, bias)


def _product(input: Any, weight: Any, bias: Any) -> Any:
    if weight.dim() == 1 and bias is not None:  # F.linear refuses this for a matrix of inputs.
        return input @ weight + bias
    return torch.nn.functional.linear(input, weight, bias)
