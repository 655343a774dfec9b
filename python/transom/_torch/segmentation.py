"""The fused operators on PyTorch tensors.

A loss's `options` are (mode, align_corners, ignore_index, reduction, label_smoothing). An argmax's
are (size, scale_factor, mode, align_corners, the name of its dtype).
"""

from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from .. import _native
from .._errors import ArgumentError
from .._operators import per_axis
from .._types import Arguments, Inputs
from . import calls, fake, hand_off, internals, onnx, schema

LOSS = "interpolate_cross_entropy"
ARGMAX = "interpolate_argmax"


def cross_entropy(input: Any, target: Any, weight: Any, options: Arguments) -> Any:
    if isinstance(input, torch.fx.Proxy):
        return input.tracer.create_proxy(
            "call_function", cross_entropy, (input, target, weight, options), {}
        )
    calls.check_tensor(LOSS, "target", target)
    if weight is not None:
        calls.check_tensor(LOSS, "weight", weight)
        if weight.requires_grad and torch.is_grad_enabled():
            raise ArgumentError(f"{LOSS}: weight must not need a gradient")
        weight = (weight if weight.is_complex() else weight.to(real_dtype(input))).contiguous()
    inputs = (input, target, weight)
    route = _route(inputs)
    if route == _native.DISPATCHED and not is_dynamo_compiling():
        _native.cross_entropy_layout(fake.layouts(inputs), options)  # For its errors.
    if _takes_two_steps(route, inputs):
        return cross_entropy_in_two_steps(inputs, options)
    if route == _native.DISPATCHED:
        return schema.registered_op(LOSS)(*inputs, *map(schema.plain_number, options))
    if route == _native.DIRECT:
        return _native.cross_entropy(inputs, options, False)
    return Loss.apply(
        input, (target, weight, options, *_native.cross_entropy(inputs, options, True))
    )


def argmax(input: Any, options: Arguments, out: Any) -> Any:
    if isinstance(input, torch.fx.Proxy):
        return input.tracer.create_proxy("call_function", argmax, (input, options, out), {})
    if out is not None:
        calls.check_tensor(ARGMAX, "out", out)
    route = _route((input,), (input if out is None else out,))
    if route == _native.DISPATCHED and not is_dynamo_compiling():
        schema.refuse_traced_sizes(ARGMAX, [per_axis(options[0], 1)])
        _native.argmax_layout(fake.layout(input), fake.concrete(options))  # For its errors.
    if _takes_two_steps(route, (input,)):
        size, scale_factor, mode, align_corners, dtype = options
        logits = _resized(input.detach(), (size, scale_factor, mode, align_corners))
        return calls.deliver(ARGMAX, logits.argmax(1).to(getattr(torch, dtype)), out)
    if route != _native.DISPATCHED:
        return _native.argmax(input, options, out)
    values = argmax_values(options, input.dim() - 2)
    return calls.deliver(ARGMAX, schema.registered_op(ARGMAX)(input.detach(), *values), out)


def argmax_values(options: Arguments, rank: int) -> Arguments:
    """The registered operator's values after its input."""
    size, scale_factor, *rest = options
    factors = scale_factor and [float(each) for each in per_axis(scale_factor, rank)]
    return (None if size is None else per_axis(size, rank), factors, *rest)


def real_dtype(input: Tensor) -> torch.dtype:
    return torch.float64 if input.dtype == torch.float64 else torch.float32


def cross_entropy_in_two_steps(inputs: Inputs, options: Arguments) -> Tensor:
    input, target, weight = inputs
    mode, align_corners, ignore_index, reduction, label_smoothing = options
    return torch.nn.functional.cross_entropy(
        _resized(input, (tuple(target.shape[1:]), None, mode, align_corners)),
        target if target.is_floating_point() else target.long(),
        weight,
        ignore_index=ignore_index,
        reduction=reduction,
        label_smoothing=label_smoothing,
    )


def _resized(input: Tensor, resize: Arguments) -> Any:
    return calls.call("interpolate", (input.to(real_dtype(input)),), (*resize, None, False), None)


def _route(tensors: Inputs, *others: Inputs) -> int:
    """The extension looks at up to three tensors, so further ones come in `others`."""
    if is_dynamo_compiling() or _native.DISPATCHED in map(_native.route, others):
        return _native.DISPATCHED
    return _native.route(tensors)


def _takes_two_steps(route: int, inputs: Inputs) -> bool:
    if inputs[0].device.type in ("mps", hand_off.metal_device()):
        return True
    return route == _native.DISPATCHED and (
        internals.is_transforming()
        or onnx.is_exporting()
        or hand_off.missing_kernel("interpolate", inputs) is not None
    )


class Loss(internals.Node):
    """Applied to the input and (target, weight, options, the loss, its statistics)."""

    @staticmethod
    def forward(ctx: Any, input: Tensor, record: tuple[Any, ...]) -> Any:
        target, weight, ctx.options, loss, statistics = record
        ctx.save_for_backward(input, target, weight, statistics)
        return loss

    @staticmethod
    @internals.untraced
    def backward(ctx: Any, *gradients: Any) -> Any:
        tensors = (*ctx.saved_tensors, *gradients)
        if torch.is_grad_enabled():
            loss = cross_entropy_in_two_steps(tensors[:3], ctx.options)
            return *torch.autograd.grad(loss, tensors[0], gradients, create_graph=True), None
        if _route(tensors[:3], tensors[3:]) == _native.DIRECT:
            return _native.cross_entropy_backward(tensors, ctx.options), None
        return schema.registered_op(f"{LOSS}_backward")(*tensors, *ctx.options), None
