"""Runs a kernel inside an XLA program: on XLA's own buffers and, on a GPU, on its stream."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy
from jax.experimental.buffer_callback import buffer_callback

from .. import _native
from .._types import Arguments, Layout

SOURCE, RESULT, INDICES, WEIGHT, BIAS = range(5)


class Site(NamedTuple):
    name: str
    step: int
    """`_native.FORWARD`, `BACKWARD` or `SELECT`."""
    arguments: Arguments
    offsets: bool


class Operand(NamedTuple):
    role: int
    layout: Layout
    """As the kernel sees it."""


def layout_of(dtype: Any, shape: Sequence[int], channel: int | None = None) -> Layout:
    """Of an array in JAX's layout, seen with its last axis moved to `channel` if that is given."""
    sizes, strides = list(shape), [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    if channel is not None:
        sizes.insert(channel, sizes.pop())
        strides.insert(channel, strides.pop())
    return numpy.dtype(dtype).name, tuple(sizes), tuple(strides), False


def run(
    site: Site,
    operands: Sequence[Operand],
    arrays: Sequence[Any],
    results: Sequence[jax.ShapeDtypeStruct],
    is_on_gpu: bool,
) -> list[Any]:
    """`operands` describes the arrays and then the results."""
    layouts: list[Layout | None] = [None] * 5
    for role, layout in operands:
        layouts[role] = layout
    needed = _native.workspace_for_buffers(site, tuple(layouts), 0 if is_on_gpu else -1)
    workspace = [jax.ShapeDtypeStruct((needed,), numpy.uint8)] if needed else []

    def launch(context: Any, outputs: Any, *inputs: Any) -> None:
        buffers = [*inputs, *outputs]
        addresses = [0] * 7
        roles = [role for role, _ in operands] + [5] * len(workspace)
        for role, buffer in zip(roles, buffers, strict=True):
            addresses[role] = _address(buffer, is_on_gpu)
        gpu = int(buffers[0].__dlpack_device__()[1]) if is_on_gpu else -1
        addresses[6] = context.stream if is_on_gpu else 0
        _native.run_on_buffers(site, tuple(layouts), gpu, tuple(addresses))

    return list(buffer_callback(launch, [*results, *workspace])(*arrays)[: len(results)])


def _address(buffer: Any, is_on_gpu: bool) -> int:
    if is_on_gpu:
        return _native.describe_dlpack(buffer.__dlpack__())[0]
    return int(numpy.asarray(buffer).__array_interface__["data"][0])
