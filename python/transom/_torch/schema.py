"""The arguments of the `transom::` operators, and how they map to those of the Python functions.

Exported programs store these schemas, so they must not change.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy
import torch

from .. import _native
from .._errors import refuse_torchscript
from .._operators import OPERATORS, Operator, per_axis
from .._types import Arguments, Inputs
from . import internals

_DECLARATIONS = {  # By a parameter's form.
    "sizes": "SymInt[] {}",
    "stride": "SymInt[] {}",
    "padding": "SymInt[] {}, str padding_form",
    "output_size": "SymInt[] {}",
    "resize_size": "SymInt[]? {}",
    "scale_factor": "float[]? {}",
    "optional_integer": "int? {}",
    "mode": "str {}",
    "flag": "bool {}",
    "truth": "bool {}",
    "optional_flag": "bool? {}",
    "optional_truth": "bool? {}",
    "indices": "bool flat_indices",
}

register_ops: Callable[[], object]
"""Set by the package, since the ops' own derivatives are calls of this module."""


class Site(NamedTuple):
    """A call of a window operator: all that its derivatives need, but for the indices."""

    name: str
    arguments: Arguments
    input_shape: Sequence[int]
    input_strides: Sequence[int]


def declarations(operator: Operator, with_indices: bool) -> str:
    kept = [each for each in operator.parameters if with_indices or each.form != "indices"]
    return ", ".join(_DECLARATIONS[each.form].format(each.name) for each in kept)


@internals.run_when_traced
def _spatial_rank(name: str, input_rank: int) -> int:
    return _native.spatial_rank(name, input_rank)


def encode(name: str, arguments: Arguments, input_shape: Sequence[int]) -> list[Any]:
    """The values of `declarations`, with indices."""
    operator = OPERATORS[name]
    rank, given = _spatial_rank(name, len(input_shape)), operator.named(arguments)
    values: list[Any] = []
    for parameter in operator.parameters:
        form, value = parameter.form, given[parameter.name]
        if form == "padding":
            values += _encode_padding(value, rank)
        elif form == "sizes":
            values.append(per_axis(value, rank))
        elif form == "stride":
            stride = [] if value is None else per_axis(value, rank)
            values.append(stride or per_axis(given["kernel_size"], rank))
        elif form == "output_size":
            sizes = enumerate(_spread(value, rank), -rank)
            values.append([input_shape[axis] if size is None else size for axis, size in sizes])
        elif form == "resize_size" and value is not None:
            values.append(_spread(value, rank))
        elif form == "scale_factor" and value is not None:
            values.append([float(factor) for factor in _spread(value, rank)])
        else:
            values.append(plain_number(value))
    return values


def plain_number(value: Any) -> Any:
    """Dynamo traces a NumPy scalar as a tensor, which an op's `int` and `float` refuse."""
    return value.item() if isinstance(value, (numpy.generic, numpy.ndarray)) else value


def decode(name: str, values: Sequence[Any]) -> Arguments:
    rest = list(values)
    for at, parameter in enumerate(OPERATORS[name].parameters):
        if parameter.form == "padding":
            rest[at : at + 2] = [_decode_padding(*rest[at : at + 2])]
    return tuple(rest)


def _spread(value: Any, rank: int) -> list[Any]:
    return list(value) if isinstance(value, (tuple, list)) else [value] * rank


def _encode_padding(padding: Any, rank: int) -> list[Any]:
    if isinstance(padding, str):
        return [[], padding]
    amounts = per_axis(padding, rank)
    if amounts and isinstance(amounts[0], (tuple, list)):
        return [[amount for before, after in amounts for amount in (before, after)], "per_side"]
    return [amounts, "symmetric"]


def _decode_padding(amounts: list[int], form: str) -> Any:
    if form == "per_side":
        return list(zip(amounts[::2], amounts[1::2], strict=True))
    return amounts if form == "symmetric" else form


def forward_op(
    name: str, arguments: Arguments, input_shape: Sequence[int]
) -> tuple[Any, list[Any]]:
    """The op for a call of a function, and its values after the arrays."""
    operator, values = OPERATORS[name], encode(name, arguments, input_shape)
    refuse_traced_sizes(name, values)
    if operator.saves_offsets(arguments):
        return registered_op(name), values[:-1]
    return registered_op(f"{name}_with_indices" if operator.has_indices else name), values


def refuse_traced_sizes(name: str, values: Sequence[Any]) -> None:
    lists = (each for each in values if isinstance(each, list))
    if internals.is_torchscript_tracing() and any(
        any(map(torch.is_tensor, each)) for each in lists
    ):
        refuse_torchscript(name, "trace a size that is computed from a tensor")


def dispatch_forward(name: str, inputs: Inputs, arguments: Arguments) -> Any:
    op, values = forward_op(name, arguments, inputs[0].shape)
    return op(*inputs, *values)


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
    register_ops()  # noqa: F821
    return getattr(torch.ops.transom, name).default
