"""A row's random inputs, and its operator as a function of them."""

import functools
import math
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor

import transom
from transom._bench.fused import two_steps
from transom._bench.rows import LOSS, Row

# Takes a row's inputs, and gives a tensor or array, or a tuple of them.
Call = Callable[..., Any]
Inputs = tuple[Tensor, ...]

_EXACT_IN_FLOAT32 = 1 << 24  # PyTorch runs many integer rows only through that.


@functools.cache
def _generator(device: str) -> torch.Generator:
    # Not the default generator, which a failed graph capture leaves unusable.
    return torch.Generator(device).manual_seed(0)


def _random(
    row: Row, shape: Sequence[int], device: str, order: Sequence[int] = (), offset: int = 0
) -> Tensor:
    flat = torch.empty(offset + math.prod(shape), dtype=getattr(torch, row.dtype), device=device)
    if row.is_floating:
        flat.normal_(generator=_generator(device))
    else:
        end = min(torch.iinfo(flat.dtype).max + 1, _EXACT_IN_FLOAT32)
        flat.random_(end, generator=_generator(device))
    order = order or row.layout_order(len(shape))
    stored = flat[offset:].view([shape[axis] for axis in order])
    return stored.permute([order.index(axis) for axis in range(len(shape))])


def _first_input(row: Row, device: str) -> Tensor:
    margins = [0] * (len(row.shape) - row.rank) + [row.margin] * row.rank
    steps = [abs(step) for step in row.steps] or [1] * len(row.shape)
    whole, slices = [], []
    for size, step, margin in zip(row.shape, steps, margins, strict=True):
        span = size * step or 1
        whole.append(span + 2 * margin)
        slices.append(slice(margin, margin + span, step or 1))
    return _random(row, whole, device, row.order, row.offset)[tuple(slices)].expand(row.shape)


def make_inputs(row: Row, device: str, gradient: bool = False) -> Inputs:
    """The operator's inputs and, with `gradient`, last of all the output's gradient.

    A tensor cannot be a flipped view, so `operator_call` does the flipping.
    """
    inputs = [_first_input(row, device)]
    if row.op == LOSS:
        noise, real = _generator(device), torch.promote_types(inputs[0].dtype, torch.float32)
        target = torch.randint(row.shape[1], row.input_shapes[1], generator=noise, device=device)
        incoming = torch.ones(row.output_shape, dtype=real, device=device)
        return (inputs[0], target, incoming) if gradient else (inputs[0], target)
    for shape in row.input_shapes[1:]:
        is_transposed = len(shape) == 2 and row.kwargs.get("transposed_weight")
        inputs.append(_random(row, shape, device, (1, 0) if is_transposed else ()))
    if gradient:
        inputs.append(_random(row, row.output_shape, device))
    return tuple(inputs)


def transom_inputs(row: Row, inputs: Inputs) -> tuple[Any, ...]:
    """The operator's inputs among those of `make_inputs`, as NumPy arrays if one is flipped."""
    inputs = inputs[: len(row.input_shapes)]
    if not row.flipped_axes:
        return inputs
    first, *others = (tensor.numpy() for tensor in inputs)
    return np.flip(first, row.flipped_axes), *others


def operator_call(library: ModuleType, row: Row) -> Call:
    """The row's operator from a module with the interface of torch.nn.functional."""
    if not hasattr(library, row.op):
        return two_steps(library.interpolate, row)
    call = functools.partial(getattr(library, row.op), **row.arguments)
    if not row.flipped_axes:
        return call
    if library is not transom.functional:
        return lambda first, *others: call(first.flip(row.flipped_axes), *others)
    transom.set_num_threads(torch.get_num_threads())  # NumPy arrays have threads of their own.
    return lambda *inputs: call(*transom_inputs(row, inputs))


def refuses(call: Call, inputs: Inputs) -> bool:
    try:
        call(*inputs)
    except RuntimeError:
        return True
    return False


def with_gradient(forward: Call) -> Call:
    """A call that takes the output's gradient too, and gives the output and the input's."""

    def step(first: Tensor, *others: Tensor) -> tuple[Tensor, Tensor]:
        leaf = first.detach().requires_grad_()
        output = as_tensors(forward(leaf, *others[:-1]))[0]
        return output.detach(), torch.autograd.grad(output, leaf, others[-1])[0]

    return step


def as_tensors(result: Any) -> tuple[Tensor, ...]:
    return tuple(map(torch.as_tensor, result if isinstance(result, tuple) else (result,)))
