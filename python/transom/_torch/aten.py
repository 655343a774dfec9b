"""PyTorch's own operators, as calls of `transom.functional`."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch

from .. import _native
from .._errors import ArgumentError
from .._types import Arguments, Inputs
from .schema import Site


class Forward(NamedTuple):
    aten: str
    name: str
    constants: Arguments
    """For the values that aten leaves out, the function's arguments (for `linear`, its inputs).
    For `interpolate`, its mode and `antialias`."""


class Backward(NamedTuple):
    aten: str
    name: str
    translate: Callable[..., tuple[Inputs, Site]]
    is_contiguous: bool = False
    """Whether PyTorch's result is contiguous, whatever the layout of the incoming gradient."""


_RESIZES = (  # (aten, mode, antialias)
    *((f"upsample_nearest{rank}d", "nearest", False) for rank in (1, 2, 3)),
    *((f"_upsample_nearest_exact{rank}d", "nearest-exact", False) for rank in (1, 2, 3)),
    ("upsample_linear1d", "linear", False),
    ("upsample_bilinear2d", "bilinear", False),
    ("upsample_trilinear3d", "trilinear", False),
    ("upsample_bicubic2d", "bicubic", False),
    ("_upsample_bilinear2d_aa", "bilinear", True),
    ("_upsample_bicubic2d_aa", "bicubic", True),
    ("_upsample_lanczos2d_aa", "lanczos", True),
)


def _site(name: str, arguments: Arguments, gradient: Any, input: Any) -> Site:
    if (gradient.dtype, gradient.device) != (input.dtype, input.device):
        raise ArgumentError(f"{name}: grad_output must have the input's dtype and device")
    return Site(name, arguments, input.shape, input.stride())


def _max_pool_backward(name: str, gradient: Any, input: Any, *rest: Any) -> tuple[Inputs, Site]:
    return (gradient, rest[-1]), _site(name, (*rest[:-1], True), gradient, input)


def _avg_pool_backward(name: str, gradient: Any, input: Any, *rest: Any) -> tuple[Inputs, Site]:
    return (gradient,), _site(name, rest, gradient, input)


def _adaptive_backward(name: str, gradient: Any, input: Any, *indices: Any) -> tuple[Inputs, Site]:
    output_size = gradient.shape[-int(name[-2]) :]
    arguments = (output_size, True) if indices else (output_size,)
    return (gradient, *indices), _site(name, arguments, gradient, input)


def _resize_backward(
    mode: str, antialias: bool, gradient: Any, size: list[int], shape: list[int], *rest: Any
) -> tuple[Inputs, Site]:
    arguments = _native.resize_arguments(mode, antialias, shape, size, rest)
    return (gradient,), Site("interpolate", arguments, shape, [0] * len(shape))


def forwards(linear: bool) -> Iterator[Forward]:
    """The other 1d operators reach these through the dispatcher."""
    max_pool, avg_pool = (None, None, 0, 1, False), (None, None, 0, False, True, None)
    # The composites come first: they would always compute int64 indices, or turn into `mean`.
    for rank in (1, 2, 3):
        yield Forward(f"max_pool{rank}d", f"max_pool{rank}d", (*max_pool, False))
    for d in ("2d", "3d"):
        yield Forward(f"adaptive_avg_pool{d}", f"adaptive_avg_pool{d}", ())
        yield Forward(f"_adaptive_avg_pool{d}", f"adaptive_avg_pool{d}", ())
        yield Forward(f"adaptive_max_pool{d}", f"adaptive_max_pool{d}", (None, True))
        yield Forward(f"max_pool{d}_with_indices", f"max_pool{d}", (*max_pool, True))
        yield Forward(f"avg_pool{d}", f"avg_pool{d}", avg_pool)
    for aten, mode, antialias in _RESIZES:
        if hasattr(torch.ops.aten, aten):
            yield Forward(aten, "interpolate", (mode, antialias))
    if linear:
        yield Forward("linear", "linear", (None, None, None))


def backwards() -> Iterator[Backward]:
    for d in ("2d", "3d"):
        for aten, name, translate in (
            (f"max_pool{d}_with_indices", f"max_pool{d}", _max_pool_backward),
            (f"avg_pool{d}", f"avg_pool{d}", _avg_pool_backward),
            (f"adaptive_max_pool{d}", f"adaptive_max_pool{d}", _adaptive_backward),
            (f"_adaptive_avg_pool{d}", f"adaptive_avg_pool{d}", _adaptive_backward),
        ):
            yield Backward(f"{aten}_backward", name, functools.partial(translate, name))
    for aten, mode, antialias in _RESIZES:
        if hasattr(torch.ops.aten, aten):
            resize = functools.partial(_resize_backward, mode, antialias)
            is_contiguous = mode in ("bicubic", "lanczos") or ("nearest" in mode and "3d" in aten)
            yield Backward(f"{aten}_backward", "interpolate", resize, is_contiguous)
