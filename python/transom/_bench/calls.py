"""A row's random inputs, and its operator as a function of them."""

import functools
import math
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from transom._bench.rows import Row

# Takes a row's inputs, and gives a tensor or array, or a tuple of them.
Call = Callable[..., Any]
Inputs = tuple[Tensor, ...]

_EXACT_IN_FLOAT32 = 1 << 24  # PyTorch runs many integer rows only through that.


@functools.cache
def _generator(device: str) -> torch.Generator:
    # Not the default generator, which a failed graph capture leaves unusable.
    return torch.Generator(device).manual_seed(0)


def _random(row: Row, shape: tuple[int, ...], device: str, offset: int = 0) -> Tensor:
    flat = torch.empty(offset + math.prod(shape), dtype=getattr(torch, row.dtype), device=device)
    if row.is_floating:
        flat.normal_(generator=_generator(device))
    else:
        end = min(torch.iinfo(flat.dtype).max + 1, _EXACT_IN_FLOAT32)
        flat.random_(end, generator=_generator(device))
    if row.layout == "contiguous" or row.op == "linear":
        return flat[offset:].view(shape)
    channel = len(shape) - row.rank - 1
    interleaved = (*shape[:channel], *shape[channel + 1 :], shape[channel])
    return flat[offset:].view(interleaved).movedim(-1, channel)


def make_inputs(row: Row, device: str, gradient: bool = False) -> Inputs:
    """The operator's inputs and, with `gradient`, last of all the output's gradient."""
    leading = len(row.shape) - row.rank
    padded = (*row.shape[:leading], *(size + 2 * row.margin for size in row.shape[leading:]))
    first = _random(row, padded, device, row.offset)
    for axis in range(leading, len(row.shape)):
        first = first.narrow(axis, row.margin, row.shape[axis])
    others = row.input_shapes[1:] + ([row.output_shape] if gradient else [])
    return (first, *(_random(row, shape, device) for shape in others))


def operator_call(library: ModuleType, row: Row) -> Call:
    """The row's operator from a module with the interface of torch.nn.functional."""
    return functools.partial(getattr(library, row.op), **row.arguments)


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
