"""The arguments of the `transom::` operators, and how they map to those of the Python functions.

Exported programs store these schemas, so they must not change.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from .._dispatch import refuse_torchscript
from .._types import Arguments, Inputs
from . import internals

_WINDOW = "SymInt[] kernel_size, SymInt[] stride, SymInt[] padding, str padding_form"

SCHEMAS = {
    "max_pool": f"{_WINDOW}, SymInt[] dilation, bool ceil_mode",
    "avg_pool": f"{_WINDOW}, bool ceil_mode, bool count_include_pad, int? divisor_override",
    "adaptive_max_pool": "SymInt[] output_size",
    "adaptive_avg_pool": "SymInt[] output_size",
    "interpolate": "SymInt[]? size, float[]? scale_factor, str mode, bool? align_corners, "
    "bool? recompute_scale_factor, bool antialias",
}


class Site(NamedTuple):
    """A call of a window operator: all that its derivatives need, but for the indices."""

    name: str
    arguments: Arguments
    input_shape: Sequence[int]
    input_strides: Sequence[int]


def family_of(name: str) -> str:
    return name[:-2] if "pool" in name else name


def rank_of(name: str, input_shape: Sequence[int]) -> int:
    return int(name[-2]) if "pool" in name else len(input_shape) - 2


def is_max(name: str) -> bool:
    """For these, the last argument is `return_indices`."""
    return "max" in name


def per_axis(value: Any, rank: int) -> list[Any]:
    values = list(value) if isinstance(value, (tuple, list)) else [value]
    return values * rank if len(values) == 1 else values


def encode(name: str, arguments: Arguments, input_shape: Sequence[int]) -> list[Any]:
    """The op's arguments. Those of max pooling end with `return_indices`."""
    rank = rank_of(name, input_shape)
    if name == "interpolate":
        size, scale = (None if each is None else _spread(each, rank) for each in arguments[:2])
        return [size, scale and [float(factor) for factor in scale], *arguments[2:]]
    if name.startswith("adaptive"):
        sizes = enumerate(_spread(arguments[0], rank), -rank)
        return [[input_shape[axis] if n is None else n for axis, n in sizes], *arguments[1:]]
    kernel_size, stride, padding, *rest = arguments
    if is_max(name):
        rest = [per_axis(rest[0], rank), *rest[1:]]
    elif rank == 1:
        rest = [*rest[:2], None]
    kernel_size = per_axis(kernel_size, rank)
    stride = [] if stride is None else per_axis(stride, rank)
    return [kernel_size, stride or kernel_size, *_encode_padding(padding, rank), *rest]


def decode(name: str, values: Sequence[Any]) -> Arguments:
    if family_of(name) not in ("max_pool", "avg_pool"):
        return tuple(values)
    kernel_size, stride, padding, form, *rest = values
    if form == "per_side":
        padding = list(zip(padding[::2], padding[1::2], strict=True))
    elif form != "symmetric":
        padding = form
    return (kernel_size, stride, padding, *rest)


def _spread(value: Any, rank: int) -> list[Any]:
    return list(value) if isinstance(value, (tuple, list)) else [value] * rank


def _encode_padding(padding: Any, rank: int) -> tuple[list[int], str]:
    if isinstance(padding, str):
        return [], padding
    amounts = per_axis(padding, rank)
    if amounts and isinstance(amounts[0], (tuple, list)):
        return [amount for before, after in amounts for amount in (before, after)], "per_side"
    return amounts, "symmetric"


def dispatch_forward(name: str, inputs: Inputs, arguments: Arguments) -> Any:
    if name == "linear":
        return registered_op(name)(*inputs)
    values = encode(name, arguments, inputs[0].shape)
    if internals.is_torchscript_tracing() and any(map(_has_traced_size, values)):
        refuse_torchscript(name, "trace a size that is computed from a tensor")
    if is_max(name) and arguments[-1]:
        return registered_op(f"{name}_with_indices")(*inputs, *values)
    return registered_op(name)(*inputs, *(values[:-1] if is_max(name) else values))


def _has_traced_size(value: Any) -> bool:
    return isinstance(value, list) and any(map(torch.is_tensor, value))


def dispatch_select(site: Site, arrays: Inputs) -> Any:
    return registered_op(f"{site.name}_select")(
        *arrays, *encode(site.name, site.arguments, site.input_shape)
    )


def dispatch_backward(site: Site, arrays: Inputs) -> Any:
    name, arguments, shape, strides = site
    return registered_op(f"{name}_backward")(
        *arrays, shape, strides, *encode(name, arguments, shape)
    )


def registered_op(name: str) -> Any:
    # Registering takes tens of milliseconds, which a program of plain calls never has to spend.
    import transom._torch.ops  # noqa: F401

    return getattr(torch.ops.transom, name).default
