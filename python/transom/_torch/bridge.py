"""The parts of PyTorch that the extension calls."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch.utils._device import DeviceContext

_Function = TypeVar("_Function", bound=Callable[..., Any])

_DTYPES = (  # In the order of transom::DType.
    *("bool", "uint8", "uint16", "uint32", "uint64", "int8", "int16", "int32", "int64"),
    *("float16", "bfloat16", "float32", "float64"),
)


def untraced(function: _Function) -> _Function:
    """Keeps Dynamo out of a function that the dispatcher or the extension calls.

    `torch.compiler.disable` would do, but it imports Dynamo and costs a microsecond per call.
    """
    frames: Any = torch._C._dynamo.eval_frame
    skip = frames._FrameAction.SKIP
    frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))
    return function


@untraced
def _empty_on(device: Any, shape: Any, strides: Any, dtype: torch.dtype) -> torch.Tensor:
    return torch.empty_strided(shape, strides, dtype=dtype, device=device)


def _allocator(device: str) -> Callable[..., torch.Tensor]:
    """Inductor's allocator skips the dispatcher, and the fill of deterministic mode."""
    fallback = functools.partial(_empty_on, device)
    return getattr(torch._C._dynamo.guards, f"_empty_strided_{device}", fallback)


class Hooks:
    """Read once by bindings/torch_library.cpp. What each call uses is written in C."""

    extension_path = torch._C.__file__
    tensor_type = torch.Tensor
    parameter_type = torch.nn.Parameter
    dtypes = tuple(getattr(torch, name) for name in _DTYPES)

    empty_cpu = _allocator("cpu")
    empty_cuda = _allocator("cuda")
    current_gpu = getattr(torch._C, "_cuda_getDevice", None)
    mark_written = torch.autograd.graph.increment_version

    interceptors = (
        torch._C._len_torch_dispatch_stack,
        torch._C._are_functorch_transforms_active,
        getattr(torch._C, "_is_tracing", bool),  # TorchScript's tracer, which is being removed.
    )
    forward_ad = torch.autograd.forward_ad
    is_autocast_enabled = torch._C._is_any_autocast_enabled
    has_function_mode = torch._C._is_torch_function_mode_enabled

    @staticmethod
    @untraced
    def is_function_mode_watching() -> bool:
        """The mode of `torch.set_default_device` has no interest in our calls."""
        modes = torch.overrides._get_current_function_mode_stack()
        return not all(type(mode) is DeviceContext for mode in modes)

    @staticmethod
    @untraced
    def empty_on_gpu(shape: Any, strides: Any, dtype: torch.dtype, gpu: int) -> torch.Tensor:
        return _empty_on(torch.device("cuda", gpu), shape, strides, dtype)
