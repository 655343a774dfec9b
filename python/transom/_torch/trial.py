"""Whether a GPU can run a call's kernels, found out before a graph relies on them."""

import torch

from .. import _native
from .._errors import DeviceError
from .._operators import OPERATORS
from .._types import Arguments, Inputs
from . import fake, internals


def compiles(name: str, input: torch.Tensor, arguments: Arguments, needs_gradient: bool) -> bool:
    """`input` may be fake."""
    shape, strides = fake.concrete((input.shape, input.stride()))
    dtype, device = input.dtype, input.device
    with internals.without_modes():
        real = torch.empty_strided(shape, strides, dtype=dtype, device=device)
        return can_run(name, (real,), fake.concrete(arguments), needs_gradient)


def can_run(name: str, inputs: Inputs, arguments: Arguments, needs_gradient: bool) -> bool:
    """A failure leaves the GPU to PyTorch, with one warning."""
    if _native.is_left_to_pytorch(inputs[0]):
        return False
    try:
        plan = _native.Plan.forward(name, inputs, arguments, "")
        if needs_gradient and not OPERATORS[name].is_product:
            results = plan.results(inputs, None)
            plan.backward(results[0] if isinstance(results, tuple) else results, "").prepare()
            plan = plan.with_offsets("")
        plan.prepare()
    except DeviceError as error:
        _native.leave_to_pytorch(inputs[0], str(error))
        return False
    return True
