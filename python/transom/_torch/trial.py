"""Whether a GPU can compile a call's kernels, found out before a compiled graph relies on them."""

import torch

from .. import _native
from .._errors import DeviceError
from .._types import Arguments
from . import fake, internals


def compiles(name: str, input: torch.Tensor, arguments: Arguments, needs_gradient: bool) -> bool:
    """`input` may be fake. A failure leaves its GPU to PyTorch, with one warning."""
    gpu = input.device.index
    if _native.is_left_to_pytorch(gpu):
        return False
    shape, strides = fake.concrete((input.shape, input.stride()))
    dtype, device = input.dtype, input.device
    try:
        with internals.without_modes():
            real = torch.empty_strided(shape, strides, dtype=dtype, device=device)
            plan = _native.Plan.forward(name, (real,), fake.concrete(arguments), "")
            if needs_gradient:
                plan.backward(plan.results((real,), None), "").prepare()
            (plan.with_offsets("") if needs_gradient else plan).prepare()
    except DeviceError as error:
        _native.leave_to_pytorch(gpu, str(error))
        return False
    return True
