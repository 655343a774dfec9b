"""Whether a GPU can run a call's kernels, found out before a graph relies on them."""

from collections.abc import Callable
from typing import Any

import torch

from .. import _native
from .._errors import DeviceError
from .._operators import OPERATORS
from .._types import Arguments, Inputs
from . import fake, internals


def compiles(name: str, input: torch.Tensor, arguments: Arguments, needs_gradient: bool) -> bool:
    """`input` may be fake."""
    now = fake.concrete(arguments)
    return runs((input,), lambda *real: _prepare(name, real, now, needs_gradient))


def runs(inputs: Inputs, call: Callable[..., object]) -> bool:
    """Makes the call on zeros with the layouts of `inputs`, which may be fake."""
    if not inputs[0].is_cuda:
        return True
    layouts = [(each, fake.layout(each) if each is not None else None) for each in inputs]
    with internals.without_modes():
        real = [layout and _zeros(like, *layout[1:3]) for like, layout in layouts]
        return _succeeds(real[0], lambda: call(*real))


def can_run(name: str, inputs: Inputs, arguments: Arguments, needs_gradient: bool) -> bool:
    return _succeeds(inputs[0], lambda: _prepare(name, inputs, arguments, needs_gradient))


def _zeros(like: torch.Tensor, shape: Any, strides: Any) -> torch.Tensor:
    return torch.empty_strided(shape, strides, dtype=like.dtype, device=like.device).zero_()


def _succeeds(input: Any, call: Callable[[], object]) -> bool:
    """A failure leaves the GPU to PyTorch, with one warning."""
    if _native.is_left_to_pytorch(input):
        return False
    try:
        call()
    except DeviceError as error:
        _native.leave_to_pytorch(input, str(error))
        return False
    return True


def _prepare(name: str, inputs: Inputs, arguments: Arguments, needs_gradient: bool) -> None:
    plan = _native.Plan.forward(name, inputs, arguments, "")
    if needs_gradient and not OPERATORS[name].is_product:
        results = plan.results(inputs, None)
        plan.backward(results[0] if isinstance(results, tuple) else results, "").prepare()
        plan = plan.with_offsets("")
    plan.prepare()
