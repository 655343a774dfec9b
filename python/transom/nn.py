"""Modules that subclass their `torch.nn` twins, and run transom's kernels.

Each checks its arguments when it is made. But for the loss, each takes `kernel` and `tune` as
`transom.plan` does, and has `last_plan`, which is None before the first eager call.
"""

from typing import Any

import torch
from torch.compiler import is_dynamo_compiling as _is_dynamo_compiling

from . import _native
from . import functional as _functional
from ._errors import ArgumentError
from ._torch import modules as _modules
from ._types import Arguments, Kernel, Size

# The twins declare narrower types for the same attributes.
# mypy: disable-error-code="misc"

__all__ = [
    "AdaptiveAvgPool1d",
    "AdaptiveAvgPool2d",
    "AdaptiveAvgPool3d",
    "AdaptiveMaxPool1d",
    "AdaptiveMaxPool2d",
    "AdaptiveMaxPool3d",
    "AvgPool1d",
    "AvgPool2d",
    "AvgPool3d",
    "InterpolateCrossEntropyLoss",
    "Linear",
    "MaxPool1d",
    "MaxPool2d",
    "MaxPool3d",
    "Upsample",
]


class MaxPool1d(_modules.MaxPool, torch.nn.MaxPool1d):
    _name = "max_pool1d"


class MaxPool2d(_modules.MaxPool, torch.nn.MaxPool2d):
    _name = "max_pool2d"


class MaxPool3d(_modules.MaxPool, torch.nn.MaxPool3d):
    _name = "max_pool3d"


class AvgPool1d(_modules.AvgPool1d, torch.nn.AvgPool1d):
    _name = "avg_pool1d"


class AvgPool2d(_modules.AvgPool, torch.nn.AvgPool2d):
    _name = "avg_pool2d"


class AvgPool3d(_modules.AvgPool, torch.nn.AvgPool3d):
    _name = "avg_pool3d"


class AdaptiveMaxPool1d(_modules.AdaptiveMaxPool, torch.nn.AdaptiveMaxPool1d):
    _name = "adaptive_max_pool1d"


class AdaptiveMaxPool2d(_modules.AdaptiveMaxPool, torch.nn.AdaptiveMaxPool2d):
    _name = "adaptive_max_pool2d"


class AdaptiveMaxPool3d(_modules.AdaptiveMaxPool, torch.nn.AdaptiveMaxPool3d):
    _name = "adaptive_max_pool3d"


class AdaptiveAvgPool1d(_modules.AdaptiveAvgPool, torch.nn.AdaptiveAvgPool1d):
    _name = "adaptive_avg_pool1d"


class AdaptiveAvgPool2d(_modules.AdaptiveAvgPool, torch.nn.AdaptiveAvgPool2d):
    _name = "adaptive_avg_pool2d"


class AdaptiveAvgPool3d(_modules.AdaptiveAvgPool, torch.nn.AdaptiveAvgPool3d):
    _name = "adaptive_avg_pool3d"


class Upsample(_modules.Windowed, torch.nn.Upsample):
    _name = "interpolate"
    _antialias = False

    def __init__(
        self,
        size: Size | None = None,
        scale_factor: float | tuple[float, ...] | None = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
        recompute_scale_factor: bool | None = None,
        *,
        kernel: Kernel = None,
        tune: bool = False,
    ) -> None:
        arguments: Arguments = (size, scale_factor, mode, align_corners, recompute_scale_factor)
        # The first rank's error is the one raised, so the likeliest rank comes first.
        sizes = scale_factor if size is None else size
        likely = len(sizes) if isinstance(sizes, (tuple, list)) else 2
        likely = {"linear": 1, "trilinear": 3}.get(str(mode), min(max(likely, 1), 3))
        self._check(arguments, ranks=(likely, 1, 2, 3))
        super().__init__(*arguments)
        self._choose(kernel, tune)


class Linear(_modules.Planned, torch.nn.Linear):
    _name = "linear"

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: Any = None,
        dtype: torch.dtype | None = None,
        *,
        kernel: Kernel = None,
        tune: bool = False,
    ) -> None:
        for argument, count in ("in_features", in_features), ("out_features", out_features):
            if isinstance(count, bool) or not hasattr(count, "__index__"):
                raise TypeError(f"linear: {argument} must be an int, got {count!r}")
            if count < 0:
                raise ArgumentError(f"linear: {argument} must not be negative, got {count}")
        super().__init__(in_features, out_features, bias, device, dtype)
        self._choose(kernel, tune)

    def forward(self, input: torch.Tensor) -> Any:
        inputs = (input, self.weight, self.bias)
        if not _is_dynamo_compiling() and (result := _native.try_module(self, inputs)) is not None:
            return result
        return self._call(inputs, ())


class InterpolateCrossEntropyLoss(torch.nn.CrossEntropyLoss):
    """Resizes the logits to the size of the target, as `interpolate_cross_entropy` does."""

    def __init__(
        self,
        weight: torch.Tensor | None = None,
        *,
        mode: str = "bilinear",
        align_corners: bool | None = None,
        ignore_index: int = -100,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
    ) -> None:
        ones = (1,) * {"linear": 2, "trilinear": 4}.get(str(mode), 3)
        layouts = ("float32", (*ones, 1), (*ones, 1), False), ("int64", ones, ones, False)
        options = (mode, align_corners, ignore_index, reduction, label_smoothing)
        _native.cross_entropy_layout(layouts, options)
        super().__init__(
            weight, ignore_index=ignore_index, reduction=reduction, label_smoothing=label_smoothing
        )
        self.mode = mode
        self.align_corners = align_corners

    def forward(self, input: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        return _functional.interpolate_cross_entropy(
            input,
            target,
            mode=self.mode,
            align_corners=self.align_corners,
            weight=self.weight,
            ignore_index=self.ignore_index,
            reduction=self.reduction,
            label_smoothing=self.label_smoothing,
        )

    def extra_repr(self) -> str:
        return f"mode={self.mode!r}"
