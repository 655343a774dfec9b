"""Keeps resizes on transom's kernels in deterministic mode.

There `F.interpolate` swaps some modes on CUDA for slow forms that index, before the dispatcher sees
the call.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch

from .. import _native
from .._errors import ArgumentError, DeviceError
from . import calls, internals

_LEAST_CHANNELS_LAST = 16
"""The linear form gives fewer channels a contiguous result."""


def install() -> None:
    owner, modes = internals.deterministic_resizes()
    for attribute, mode in modes.items():
        setattr(owner, attribute, _preferring_ours(getattr(owner, attribute), mode))


def _preferring_ours(indexing_form: Callable[..., Any], mode: str) -> Callable[..., Any]:
    @functools.wraps(indexing_form)
    def resize(input: torch.Tensor, *arguments: Any, **keywords: Any) -> Any:
        result = None
        if not torch.compiler.is_compiling() and len(arguments) == 3 and not keywords:
            result = _try_resize(mode, input, *arguments)
        return indexing_form(input, *arguments, **keywords) if result is None else result

    return resize


def _try_resize(mode: str, input: Any, size: Any, align_corners: bool, scale_factor: Any) -> Any:
    if not (_native.is_enabled() and input.is_cuda and torch.version.cuda):
        return None
    route = _native.route((input,))
    if (
        route == _native.DISPATCHED
        or (route == _native.RECORDED and internals.has_saved_tensor_hooks())
        or not input.is_floating_point()
        or _native.is_left_to_pytorch(input)
    ):
        return None
    name = {("linear", 4): "bilinear", ("linear", 5): "trilinear"}.get((mode, input.dim()), mode)
    arguments = (size, scale_factor, name, align_corners, None, False)
    try:
        # With transom's node, whose gradient stays deterministic after `disable()`.
        result = calls.execute(route, "interpolate", (input,), arguments, None, None)
    except (ArgumentError, TypeError):
        return None
    except DeviceError as error:
        _native.leave_to_pytorch(input, str(error))
        return None
    is_contiguous = mode == "linear" and input.shape[1] < _LEAST_CHANNELS_LAST
    return result.contiguous() if is_contiguous else result
