"""Makes the casts that `torch.autocast` makes for PyTorch's own operators."""

import torch

from .. import _native
from .._operators import OPERATORS
from .._types import Arguments, Inputs
from . import internals


def cast(name: str, inputs: Inputs, arguments: Arguments) -> Inputs:
    dtype = dtype_for(name, inputs[0], arguments)
    if dtype is None:
        return inputs
    return tuple([each.to(dtype) if _is_eligible(each) else each for each in inputs])


def dtype_for(name: str, input: torch.Tensor, arguments: Arguments) -> torch.dtype | None:
    """None if the call keeps its dtypes."""
    device = input.device.type
    if device == "meta" or not torch.is_autocast_enabled(device):
        return None
    if device == "mps" and not OPERATORS[name].is_product:
        return None
    # Sizes have no say, and may be symbolic.
    options = tuple([each if isinstance(each, (bool, str)) else None for each in arguments])
    rule = _rule(name, options, input.dim(), input.is_cuda)
    if rule == _native.KEEPS_DTYPE:
        return None
    return torch.float32 if rule == _native.CASTS_TO_FLOAT32 else torch.get_autocast_dtype(device)


@internals.run_when_traced
def _rule(name: str, options: Arguments, input_rank: int, is_cuda: bool) -> int:
    return _native.autocast_rule(name, options, input_rank, is_cuda)


def _is_eligible(tensor: torch.Tensor | None) -> bool:
    return tensor is not None and tensor.is_floating_point() and tensor.dtype != torch.float64
