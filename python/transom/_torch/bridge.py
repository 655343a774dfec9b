"""The PyTorch objects and Python functions that the extension calls."""

import torch

from . import internals


class Hooks:
    """Read once by bindings/torch_library.cpp. What each call uses is written in C."""

    extension_path = internals.extension_path
    tensor_type = torch.Tensor
    parameter_type = torch.nn.Parameter
    linear = internals.builtin("linear")
    mark_written = torch.autograd.graph.increment_version

    watching_keys = internals.watching_keys
    autograd_key = internals.autograd_key
    is_autocast_enabled = internals.is_autocast_enabled
    has_function_mode = internals.has_function_mode
    is_function_mode_watching = internals.is_function_mode_watching
