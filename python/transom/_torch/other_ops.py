"""Importing this registers the fused operators and `preprocess`.

Exported programs store these schemas, so they must not change.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .. import _native
from . import fake, images, internals, segmentation
from .build_id import build_id
from .internals import untraced
from .segmentation import ARGMAX, LOSS

_library = torch.library.Library("transom", "FRAGMENT")

_INPUTS = "Tensor input, Tensor target, Tensor? weight"
_OPTIONS = "str mode, bool? align_corners, int ignore_index, str reduction, float label_smoothing"


def _register(schema: str, kernel: Callable[..., Any], shapes: Callable[..., Any]) -> Any:
    def traced(*values: Any) -> Any:
        internals.add_to_inductors_cache_key("transom", build_id)
        return shapes(*values)

    name = _library.define(schema, tags=[torch.Tag.pt2_compliant_tag])
    for key in ("CPU", "CUDA"):
        _library.impl(name, untraced(kernel), key)
    op = getattr(torch.ops.transom, name).default
    torch.library.register_fake(op, traced, lib=_library)
    return op


def _fake_loss(*values: Any) -> Tensor:
    layout = _native.cross_entropy_layout(fake.layouts(values[:3]), values[3:])
    return fake.empty(values[0], values[1].shape if layout[1] else (), layout)


def _fake_loss_and_statistics(*values: Any) -> tuple[Tensor, Tensor]:
    loss, target, reduction = _fake_loss(*values), values[1], values[6]
    return loss, loss.new_empty(2 * target.numel() + int(reduction == "mean"))


def _fake_gradient(*values: Any) -> Tensor:
    layout = _native.cross_entropy_layout(fake.layouts((*values[:3], values[4])), values[5:])
    return fake.empty(values[0], values[0].shape, layout)


def _fake_argmax(input: Tensor, *options: Any) -> Tensor:
    layout = _native.argmax_layout(fake.layout(input), fake.concrete(options))
    batch, _, *sizes = fake.output_shape("interpolate", (input,), options[:2])
    return fake.empty(input, [batch, *sizes], layout)


_loss = _register(
    f"{LOSS}({_INPUTS}, {_OPTIONS}) -> Tensor",
    lambda *values: _native.cross_entropy(values[:3], values[3:], False),
    _fake_loss,
)
_loss_and_statistics = _register(
    f"{LOSS}_with_statistics({_INPUTS}, {_OPTIONS}) -> (Tensor, Tensor)",
    lambda *values: _native.cross_entropy(values[:3], values[3:], True),
    _fake_loss_and_statistics,
)
_register(
    f"{LOSS}_backward({_INPUTS}, Tensor statistics, Tensor grad_output, {_OPTIONS}) -> Tensor",
    lambda *values: _native.cross_entropy_backward(values[:5], values[5:]),
    _fake_gradient,
)
_register(
    f"{ARGMAX}(Tensor input, SymInt[]? size, float[]? scale_factor, str mode, "
    "bool? align_corners, str dtype) -> Tensor",
    lambda input, *options: _native.argmax(input, options, None),
    _fake_argmax,
)
_register(images.SCHEMA, images.run, images.fake_result)


def _needs_gradient(input: Tensor) -> bool:
    return torch.is_grad_enabled() and input.requires_grad


@untraced
def _differentiate_loss(keys: torch.DispatchKeySet, *values: Any) -> Any:
    if _native.is_forward_mode():
        return segmentation.cross_entropy_in_two_steps(values[:3], values[3:])
    if _needs_gradient(values[0]):
        return _loss_and_statistics(*values)[0]
    return internals.call_below_autograd(_loss, keys, *values)


@untraced
def _record_loss(keys: torch.DispatchKeySet, *values: Any) -> Any:
    loss, statistics = internals.call_below_autograd(_loss_and_statistics, keys, *values)
    if _needs_gradient(values[0]) or _native.is_forward_mode():
        with internals.recording_one_level():
            loss = segmentation.Loss.apply(values[0], (*values[1:3], values[3:], loss, statistics))
    return loss, statistics


_library.impl(_loss, _differentiate_loss, "Autograd", with_keyset=True)
_library.impl(_loss_and_statistics, _record_loss, "Autograd", with_keyset=True)
