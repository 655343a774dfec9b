"""What bindings/composites.cpp needs to know of the functions that PyTorch takes apart.

Under `enable()`, nearly every gradient is recorded by PyTorch's own node. The nodes here are the
exceptions, for calls whose pieces would cost memory or time. Each is used only where no hook can
see what it saves, and its backward pass is PyTorch's own formula unless that too is ordinary.
"""

import contextlib
import functools
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch.compiler import is_dynamo_compiling

from .. import _native
from .._errors import DeviceError
from .._operators import OPERATORS, per_axis
from .._types import Arguments, Inputs
from . import autocast, internals
from .internals import untraced
from .schema import Site


def _try_gradient(site: Site, arrays: Inputs) -> torch.Tensor | None:
    """None if PyTorch has to see, record or run the call."""
    if is_dynamo_compiling() or _native.route(arrays) != _native.DIRECT:
        return None
    try:
        gradient: torch.Tensor = _native.backward(site.name, arrays, *site[1:])
    except DeviceError as error:
        _native.leave_to_pytorch(arrays[0], str(error))
        return None
    return gradient


class Placeholder(internals.Node):
    """Gives a tensor with the input's shape, version and history, but not its memory."""

    @staticmethod
    def forward(ctx: Any, input: Any) -> Any:
        internals.run_when_ready(ctx)  # The first gradient to arrive decides the sum's strides.
        placeholder = input.detach()
        placeholder.data = input.new_empty_strided(input.shape, (0,) * input.dim())
        return placeholder

    @staticmethod
    @untraced
    def backward(ctx: Any, *gradients: Any) -> Any:
        return gradients


class MaxPoolWithOffsets(internals.Node):
    """Saves window offsets, where PyTorch's node saves the input and int64 indices.

    With the placeholder, a change to the input in place is still an error, and a second derivative
    still reaches the input.
    """

    @staticmethod
    def forward(ctx: Any, input: Any, record: tuple[Site, bool, Any, Any, Any]) -> Any:
        ctx.site, ctx.is_channels_last, placeholder, values, offsets = record
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(offsets, placeholder)
        return values

    @staticmethod
    @untraced
    def backward(ctx: Any, *gradients: Any) -> Any:
        (gradient,) = gradients
        if gradient is None:
            return None, None
        offsets, placeholder = ctx.saved_tensors
        result = None if torch.is_grad_enabled() else _try_gradient(ctx.site, (gradient, offsets))
        if result is None:
            result = _aten_max_gradient(ctx, gradient, offsets, placeholder)
        return result, None


def _aten_max_gradient(ctx: Any, gradient: Any, offsets: Any, placeholder: Any) -> Any:
    name, (kernel_size, stride, padding, dilation, ceil_mode, _), shape, _ = ctx.site
    rank = OPERATORS[name].rank
    stride = per_axis(stride, rank) or kernel_size
    window = [per_axis(each, rank) for each in (kernel_size, stride, padding, dilation)]
    # A mode sees only what PyTorch's node would show it.
    with contextlib.nullcontext() if is_dynamo_compiling() else internals.without_modes():
        indices = _flat_indices(offsets, shape[-rank:], window)
        input = placeholder
        if ctx.is_channels_last:
            input = input.movedim(1, -1).contiguous().movedim(-1, 1)
    if rank == 3:
        backward = torch.ops.aten.max_pool3d_with_indices_backward.default
    else:
        backward = torch.ops.aten.max_pool2d_with_indices_backward.default
    if rank > 1:
        return backward(gradient, input, *window, ceil_mode, indices)
    window = [[unit, *sizes] for unit, sizes in zip((1, 1, 0, 1), window, strict=True)]
    gradient, input, indices = (each.unsqueeze(-2) for each in (gradient, input, indices))
    return backward(gradient, input, *window, ceil_mode, indices).squeeze(-2)


def _flat_indices(offsets: Any, sizes: Sequence[int], window: list[list[int]]) -> Any:
    is_empty = offsets == (255 if offsets.dtype == torch.uint8 else -1)
    rest, indices, step = offsets.long(), 0, 1
    for axis in range(-1, -len(sizes) - 1, -1):
        taps, stride, padding, dilation = (each[axis] for each in window)
        starts = torch.arange(offsets.shape[axis], device=offsets.device) * stride - padding
        indices = indices + (starts.view(-1, *[1] * (-axis - 1)) + rest % taps * dilation) * step
        rest, step = rest // taps, step * sizes[axis]
    return torch.where(is_empty, -1, indices)


class GlobalAverage(internals.Node):
    """Saves nothing, like the node of `mean`, and gives a gradient with the same strides."""

    @staticmethod
    def forward(ctx: Any, input: Any, record: tuple[Site, Any]) -> Any:
        ctx.site, result = record
        ctx.gives_view = _mean_gradient_is_a_view()
        return result

    @staticmethod
    @untraced
    def backward(ctx: Any, *gradients: Any) -> Any:
        (gradient,) = gradients
        shape = ctx.site.input_shape
        count = math.prod(shape) // gradient.numel()
        if ctx.gives_view:
            return (gradient / count).expand(shape), None
        result = _try_gradient(ctx.site, (gradient,)) if gradient.is_contiguous() else None
        return gradient.expand(shape) / count if result is None else result, None


@functools.cache
def _mean_gradient_is_a_view() -> bool:
    """Later releases of PyTorch divide first and then expand. Earlier ones fill a new tensor."""
    with torch.enable_grad():
        pair = torch.ones(2, device="cpu", requires_grad=True)
        return torch.autograd.grad(pair.mean(0), pair)[0].stride() == (0,)


class Composite:
    """One of PyTorch's built-in functions. `name` is also that in `transom.functional`."""

    parameters: tuple[str, ...]
    defaults: Arguments = ()

    def __init__(self, name: str) -> None:
        self.name = name

    @untraced
    def may_record(self, tensors: Inputs) -> bool:
        """Checkpointing pairs the saved tensors of two passes, which may go different ways."""
        return not (internals.has_saved_tensor_hooks() or torch.is_anomaly_enabled())


class _MaxPool(Composite):
    parameters = ("input", "kernel_size", "stride", "padding", "dilation", "ceil_mode")
    defaults = ((), 0, 1, False)

    @untraced
    def record(self, tensors: Inputs, arguments: Arguments, results: Any, is_last: bool) -> Any:
        (input,) = tensors
        site = Site(self.name, _native.frozen(arguments), tuple(input.shape), input.stride())
        return MaxPoolWithOffsets.apply(input, (site, is_last, Placeholder.apply(input), *results))


class _GlobalAverage(Composite):
    parameters = ("input", "output_size")

    @untraced
    def may_record(self, tensors: Inputs) -> bool:
        return not torch.is_anomaly_enabled()

    @untraced
    def record(self, tensors: Inputs, arguments: Arguments, result: Any, is_last: bool) -> Any:
        (input,) = tensors
        # Strides of zero ask for a contiguous gradient, whatever the input's layout.
        site = Site(self.name, (1,), tuple(input.shape), (0,) * input.dim())
        return GlobalAverage.apply(input, (site, result))


class _Linear(Composite):
    parameters = ("input", "weight", "bias")
    defaults = (None,)

    @untraced
    def may_record(self, tensors: Inputs) -> bool:
        """PyTorch lays out the gradient of a transposed operand like that operand."""
        is_dense = all(each is None or each.is_contiguous() for each in tensors)
        return is_dense and super().may_record(tensors)

    @untraced
    def autocast(self, tensors: Inputs) -> Inputs | None:
        """None if the weight needs a cast, of which PyTorch has a cache."""
        weight = tensors[1]
        if autocast.dtype_for(self.name, weight, ()) not in (None, weight.dtype):
            return None
        return autocast.cast(self.name, tensors, ())

    @untraced
    def record(self, tensors: Inputs, arguments: Arguments, result: Any, is_last: bool) -> Any:
        return _native.record(self.name, tensors, arguments, result, False)


def intercept_pooling(left_out: set[str]) -> None:
    """Leaves max pooling alone where its kernel in the dispatcher is not transom's."""
    for rank in (1, 2, 3):
        composites: list[Composite] = [_GlobalAverage(f"adaptive_avg_pool{rank}d")]
        if f"max_pool{max(rank, 2)}d_with_indices" not in left_out:
            composites.append(_MaxPool(f"max_pool{rank}d"))
        for rules in composites:
            _native.intercept(internals.builtin(rules.name), rules)


def intercept_linear() -> None:
    _native.intercept(internals.builtin("linear"), _Linear("linear"))
