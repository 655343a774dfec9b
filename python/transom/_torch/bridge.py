"""The parts of PyTorch that the extension calls."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from . import internals
from .internals import untraced

_DTYPES = (  # In the order of transom::DType.
    *("bool", "uint8", "uint16", "uint32", "uint64", "int8", "int16", "int32", "int64"),
    *("float16", "bfloat16", "float32", "float64"),
)


@untraced
def _empty_on(device: Any, shape: Any, strides: Any, dtype: torch.dtype) -> torch.Tensor:
    return torch.empty_strided(shape, strides, dtype=dtype, device=device)


def _allocator(device: str) -> Callable[..., torch.Tensor]:
    return internals.allocator(device) or functools.partial(_empty_on, device)


class Hooks:
    """Read once by bindings/torch_library.cpp. What each call uses is written in C."""

    extension_path = internals.extension_path
    tensor_type = torch.Tensor
    parameter_type = torch.nn.Parameter
    dtypes = tuple(getattr(torch, name) for name in _DTYPES)
    has_storage = internals.has_storage

    empty_cpu = _allocator("cpu")
    empty_cuda = _allocator("cuda")
    current_gpu = internals.current_gpu
    mark_written = torch.autograd.graph.increment_version

    watching_keys = internals.watching_keys
    autograd_key = internals.autograd_key
    forward_ad = torch.autograd.forward_ad
    is_autocast_enabled = internals.is_autocast_enabled
    has_function_mode = internals.has_function_mode
    is_function_mode_watching = internals.is_function_mode_watching

    @staticmethod
    @untraced
    def empty_on_gpu(shape: Any, strides: Any, dtype: torch.dtype, gpu: int) -> torch.Tensor:
        return _empty_on(torch.device("cuda", gpu), shape, strides, dtype)
