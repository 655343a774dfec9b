"""The casts that `torch.autocast` makes for PyTorch's own operators."""

import torch

from .._types import Arguments, Inputs


def cast(name: str, inputs: Inputs, arguments: Arguments) -> Inputs:
    device = inputs[0].device.type
    if device == "meta" or not torch.is_autocast_enabled(device):
        return inputs
    if name == "linear":
        dtype = torch.get_autocast_dtype(device)
    elif _needs_float32(name, inputs[0], arguments):
        dtype = torch.float32
    else:
        return inputs
    return tuple([each.to(dtype) if _is_eligible(each) else each for each in inputs])


def would_cast(weight: torch.Tensor) -> bool:
    """Whether `linear` would have to cast this weight."""
    device = weight.device.type
    if not (torch.is_autocast_enabled(device) and _is_eligible(weight)):
        return False
    return weight.dtype != torch.get_autocast_dtype(device)


def _is_eligible(tensor: torch.Tensor | None) -> bool:
    return tensor is not None and tensor.is_floating_point() and tensor.dtype != torch.float64


def _needs_float32(name: str, input: torch.Tensor, arguments: Arguments) -> bool:
    if name == "interpolate":
        is_area = arguments[2] == "area"
        return not is_area if input.is_cuda else is_area and input.dim() == 5
    if input.is_cuda or (name == "max_pool3d" and arguments[-1]):
        return False
    return name.endswith("3d")
