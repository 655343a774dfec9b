"""The results of the operators on tensors that have no data, and perhaps symbolic sizes.

The extension checks the call and chooses the memory format, on the sizes that the symbols have
now. Only the output's sizes are worked out again here, since they have to stay symbolic.
"""

from collections.abc import Sequence
from typing import Any

import torch

from .. import _native
from .._errors import ArgumentError
from .._operators import OPERATORS, per_axis
from .._types import Arguments, Inputs, Layout
from .schema import Site

_DATA_DEPENDENT_SIZE = 4096
"""Stands in for a size that has no value while tracing."""


def concrete(value: Any) -> Any:
    """Replaces symbols by their present values, without guarding on them."""
    if isinstance(value, (tuple, list)):
        return tuple(concrete(each) for each in value)
    if not isinstance(value, (torch.SymInt, torch.SymFloat)):
        return value
    if value.node.hint is not None:
        return value.node.hint
    expression = value.node.expr
    return int(expression.xreplace(dict.fromkeys(expression.free_symbols, _DATA_DEPENDENT_SIZE)))


def forward_layouts(name: str, inputs: Inputs, arguments: Arguments, offsets: bool) -> list[Layout]:
    return _native.forward_layouts(name, layouts(inputs), concrete(arguments), offsets)


def forward(name: str, inputs: Inputs, arguments: Arguments, offsets: bool) -> Any:
    input = inputs[0]
    for other in inputs[1:]:
        if other is not None and other.device != input.device:
            raise ArgumentError(
                f"{name}: every array must be on {input.device}, got {other.device}"
            )
    results = forward_layouts(name, inputs, arguments, offsets)
    shape = output_shape(name, inputs, arguments)
    tensors = tuple(empty(input, shape, each) for each in results)
    return tensors if len(tensors) > 1 else tensors[0]


def select(name: str, arrays: Inputs, arguments: Arguments) -> Any:
    return forward(name, arrays[:1], arguments, True)[0]


def backward(site: Site, arrays: Inputs) -> torch.Tensor:
    gradient = layout(arrays[0])
    input = (gradient[0], concrete(site.input_shape), concrete(site.input_strides), gradient[3])
    result = _native.backward_layout(site.name, input, gradient, concrete(site.arguments))
    return empty(arrays[0], site.input_shape, result)


def layout(tensor: torch.Tensor) -> Layout:
    dtype = str(tensor.dtype).removeprefix("torch.")
    return dtype, concrete(tensor.shape), concrete(tensor.stride()), tensor.is_cuda


def layouts(tensors: Inputs) -> tuple[Layout | None, ...]:
    return tuple(each if each is None else layout(each) for each in tensors)


def empty(like: torch.Tensor, shape: Sequence[Any], model: Layout) -> torch.Tensor:
    """A dense tensor whose axes are in the order of `model`'s."""
    dtype, sizes, steps, _ = model
    strides = [0] * len(shape)
    step = 1
    for axis in sorted(range(len(shape)), key=lambda axis: (steps[axis], sizes[axis])):
        strides[axis] = step
        step = step * (shape[axis] if sizes[axis] else 1)
    return like.new_empty_strided(shape, strides, dtype=getattr(torch, dtype))


def output_shape(name: str, inputs: Inputs, arguments: Arguments) -> list[Any]:
    operator, shape = OPERATORS[name], inputs[0].shape
    if operator.is_product:
        return [*shape[:-1], *inputs[1].shape[:-1]]
    rank, given = operator.spatial_rank(shape), operator.named(arguments)
    sizes = shape[-rank:]
    if operator.sizing == "sliding":
        kernel_size = given["kernel_size"]
        window = (
            kernel_size,
            given["stride"] or kernel_size,
            given["padding"],
            given.get("dilation", 1),
        )
        axes = zip(sizes, *(per_axis(each, rank) for each in window), strict=True)
        spatial = [_pooled_size(axis, given["ceil_mode"]) for axis in axes]
    elif given.get("scale_factor") is not None:
        scaled = zip(sizes, per_axis(given["scale_factor"], rank), strict=True)
        spatial = [_scaled_size(size, factor) for size, factor in scaled]
    else:
        spatial = per_axis(arguments[0], rank)
    return [*shape[:-rank], *spatial]


def _scaled_size(size: Any, factor: float) -> Any:
    # A whole factor keeps the symbol an integer expression, which later operators can reason about.
    return size * int(factor) if factor == int(factor) else torch.sym_int(size * factor)


def _pooled_size(axis: tuple[Any, ...], ceil: bool) -> Any:
    size, taps, stride, padding, dilation = axis
    if isinstance(padding, str):  # "same" pads until a window has as many places as one tap.
        taps, padding, ceil = 1, 0, False
    before, after = padding if isinstance(padding, tuple) else (padding, padding)
    span = dilation * (taps - 1) + 1
    return _native.sliding_outputs(torch, (size, span, stride, before, after), ceil)
