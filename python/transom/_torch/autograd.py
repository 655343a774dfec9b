"""Derivatives. Results are computed first and then recorded, as PyTorch's C++ operators do it.

Once max pooling has its indices, every window operator is a linear map. So there are only two
derivatives, the map and its transpose, and each is the other's gradient.
"""

import math
from typing import Any

import torch
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling

from .. import _native, _report
from .._operators import OPERATORS
from .._types import Inputs
from . import internals, schema
from .schema import Site


def _is_direct(arrays: Inputs) -> bool:
    return not is_dynamo_compiling() and _native.route(arrays) == _native.DIRECT


def _apply_map(site: Site, arrays: Inputs) -> Any:
    """`arrays` is a tensor of the input's shape, and max pooling's indices."""
    name, arguments = site[:2]
    if not _is_direct(arrays):
        if OPERATORS[name].has_indices:
            return schema.dispatch_select(site, arrays)
        return schema.dispatch_forward(name, arrays, arguments)
    if OPERATORS[name].has_indices:
        return _native.select(name, arrays, arguments)
    return _native.forward(name, arrays, arguments, False, None)


def _apply_transpose(site: Site, arrays: Inputs) -> Any:
    """`arrays` is a tensor of the output's shape, and max pooling's indices."""
    if _is_direct(arrays):
        return _native.backward(site.name, arrays, *site[1:])
    return schema.dispatch_backward(site, arrays)


@internals.untraced
def _any_gradient(ctx: Any, arrays: Inputs) -> Any:
    derivative = _apply_map if ctx.is_transpose else _apply_transpose
    return derivative(Site(*ctx.site), arrays)


class Window(internals.Node):
    """Applied to a tensor and (site, whether this is the transpose, the results, the indices).

    bindings/autograd.cpp has its `forward`, and the `backward` that the eager engine calls.
    """

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor | None, *_: Any) -> Any:
        """For compiled autograd, which traces it."""
        if gradient is None:
            return None, None
        return _any_gradient(ctx, (gradient, *ctx.saved_tensors)), None

    @staticmethod
    def jvp(ctx: Any, tangent: torch.Tensor, *_: Any) -> Any:
        derivative = _apply_transpose if ctx.is_transpose else _apply_map
        with internals.forward_mode_enabled():  # For the levels of an outer jvp.
            result = derivative(Site(*ctx.site), (tangent, *ctx.saved_tensors))
        return (result, None) if ctx.gives_indices else result


def _reshaped(tensor: torch.Tensor, shape: tuple[int, ...]) -> torch.Tensor:
    """Even a `reshape` that changes nothing costs a microsecond."""
    return tensor if tensor.shape == shape else tensor.reshape(shape)


class Linear(internals.Node):
    """The derivatives are PyTorch's own matrix products."""

    @staticmethod
    def forward(ctx: Any, input: Any, weight: Any, bias: Any, record: tuple[torch.Tensor]) -> Any:
        needs_input, needs_weight = ctx.needs_input_grad[:2]
        ctx.save_for_backward(input if needs_weight else None, weight if needs_input else None)
        ctx.save_for_forward(input, weight)
        ctx.shapes = input.shape, weight.shape, None if bias is None else bias.shape
        return record[0]

    @staticmethod
    @internals.untraced
    def backward(ctx: Any, *gradients: Any) -> Any:
        if not is_dynamo_compiling():
            _native.count_hand_off(_report.LINEAR_GRADIENT)
        (gradient,) = gradients
        input, weight = ctx.saved_tensors
        input_shape, weight_shape, bias_shape = ctx.shapes
        rows, features = math.prod(input_shape[:-1]), input_shape[-1]
        outputs = math.prod(weight_shape[:-1])
        matrix = _reshaped(gradient, (rows, outputs))
        results: list[Any] = [None] * 4
        if ctx.needs_input_grad[0]:
            results[0] = _reshaped(matrix @ _reshaped(weight, (outputs, features)), input_shape)
        if ctx.needs_input_grad[1]:
            results[1] = _reshaped(matrix.T @ _reshaped(input, (rows, features)), weight_shape)
        if ctx.needs_input_grad[2]:
            results[2] = gradient.sum_to_size(bias_shape)
        return tuple(results)

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        input_tangent, weight_tangent, bias_tangent, _ = tangents
        with internals.forward_mode_enabled():  # For the levels of an outer jvp.
            input, weight = (forward_ad.unpack_dual(saved).primal for saved in ctx.saved_tensors)
            result = input_tangent @ weight.t() + input @ weight_tangent.t()
            return result if bias_tangent is None else result + bias_tangent


_native.bind_nodes(Window, _any_gradient, Linear)


def record_derivative(site: Site, is_transpose: bool, arrays: Inputs, result: Any) -> Any:
    indices = arrays[1] if len(arrays) > 1 else None
    return Window.apply(arrays[0], (site, is_transpose, result, indices))
