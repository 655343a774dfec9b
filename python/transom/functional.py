"""The operators, with the names, arguments and results of `torch.nn.functional`.

An input is a PyTorch tensor, or a NumPy, CuPy or JAX array, with any strides. The result is of the
same kind and on the same device. `out` receives it, unless a gradient is needed; with indices,
`out` is the pair `(values, indices)`.

With `channel_axis=-1`, the input and the result are (N, ..., C).

`padding` may also be `"same"`, or one `(before, after)` pair per axis.
"""

from collections.abc import Sequence
from functools import partial as _partial
from typing import Any

from . import _overloads, _segmentation
from ._dispatch import apply as _apply
from ._errors import refuse_torchscript as _refuse_torchscript
from ._types import Array, ChannelAxis, OutputSize, Padding, Size

# The extension returns arrays of the input's kind, which its stub cannot say.
# mypy: disable-error-code="no-any-return"

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "adaptive_max_pool1d",
    "adaptive_max_pool2d",
    "adaptive_max_pool3d",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "interpolate",
    "interpolate_argmax",
    "interpolate_cross_entropy",
    "linear",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
]


@_overloads.max_pool
def max_pool1d(
    input: Any,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Padding = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
    *,
    channel_axis: ChannelAxis = None,
    out: Any = None,
) -> Any:
    """The maximum of each window of an (N, C, L) or (C, L) input."""
    return _apply(
        "max_pool1d",
        (input,),
        (kernel_size, stride, padding, dilation, ceil_mode, return_indices),
        out,
        channel_axis,
    )


@_overloads.max_pool
def max_pool2d(
    input: Any,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Padding = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
    *,
    channel_axis: ChannelAxis = None,
    out: Any = None,
) -> Any:
    """The maximum of each window of an (N, C, H, W) or (C, H, W) input."""
    return _apply(
        "max_pool2d",
        (input,),
        (kernel_size, stride, padding, dilation, ceil_mode, return_indices),
        out,
        channel_axis,
    )


@_overloads.max_pool
def max_pool3d(
    input: Any,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Padding = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
    *,
    channel_axis: ChannelAxis = None,
    out: Any = None,
) -> Any:
    """The maximum of each window of an (N, C, D, H, W) or (C, D, H, W) input."""
    return _apply(
        "max_pool3d",
        (input,),
        (kernel_size, stride, padding, dilation, ceil_mode, return_indices),
        out,
        channel_axis,
    )


def avg_pool1d(
    input: Array,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    *,
    channel_axis: ChannelAxis = None,
    out: Array | None = None,
) -> Array:
    """The mean of each window of an (N, C, L) or (C, L) input."""
    return _apply(
        "avg_pool1d",
        (input,),
        (kernel_size, stride, padding, ceil_mode, count_include_pad),
        out,
        channel_axis,
    )


def avg_pool2d(
    input: Array,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
    *,
    channel_axis: ChannelAxis = None,
    out: Array | None = None,
) -> Array:
    """The mean of each window of an (N, C, H, W) or (C, H, W) input."""
    return _apply(
        "avg_pool2d",
        (input,),
        (kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override),
        out,
        channel_axis,
    )


def avg_pool3d(
    input: Array,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
    *,
    channel_axis: ChannelAxis = None,
    out: Array | None = None,
) -> Array:
    """The mean of each window of an (N, C, D, H, W) or (C, D, H, W) input."""
    return _apply(
        "avg_pool3d",
        (input,),
        (kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override),
        out,
        channel_axis,
    )


@_overloads.adaptive_max_pool
def adaptive_max_pool1d(
    input: Any,
    output_size: OutputSize,
    return_indices: bool = False,
    *,
    channel_axis: ChannelAxis = None,
    out: Any = None,
) -> Any:
    """Max pooling of an (N, C, L) or (C, L) input to a given size."""
    return _apply("adaptive_max_pool1d", (input,), (output_size, return_indices), out, channel_axis)


@_overloads.adaptive_max_pool
def adaptive_max_pool2d(
    input: Any,
    output_size: OutputSize,
    return_indices: bool = False,
    *,
    channel_axis: ChannelAxis = None,
    out: Any = None,
) -> Any:
    """Max pooling of an (N, C, H, W) or (C, H, W) input to a given size."""
    return _apply("adaptive_max_pool2d", (input,), (output_size, return_indices), out, channel_axis)


@_overloads.adaptive_max_pool
def adaptive_max_pool3d(
    input: Any,
    output_size: OutputSize,
    return_indices: bool = False,
    *,
    channel_axis: ChannelAxis = None,
    out: Any = None,
) -> Any:
    """Max pooling of an (N, C, D, H, W) or (C, D, H, W) input to a given size."""
    return _apply("adaptive_max_pool3d", (input,), (output_size, return_indices), out, channel_axis)


def adaptive_avg_pool1d(
    input: Array,
    output_size: OutputSize,
    *,
    channel_axis: ChannelAxis = None,
    out: Array | None = None,
) -> Array:
    """Average pooling of an (N, C, L) or (C, L) input to a given size."""
    return _apply("adaptive_avg_pool1d", (input,), (output_size,), out, channel_axis)


def adaptive_avg_pool2d(
    input: Array,
    output_size: OutputSize,
    *,
    channel_axis: ChannelAxis = None,
    out: Array | None = None,
) -> Array:
    """Average pooling of an (N, C, H, W) or (C, H, W) input to a given size."""
    return _apply("adaptive_avg_pool2d", (input,), (output_size,), out, channel_axis)


def adaptive_avg_pool3d(
    input: Array,
    output_size: OutputSize,
    *,
    channel_axis: ChannelAxis = None,
    out: Array | None = None,
) -> Array:
    """Average pooling of an (N, C, D, H, W) or (C, D, H, W) input to a given size."""
    return _apply("adaptive_avg_pool3d", (input,), (output_size,), out, channel_axis)


def interpolate(
    input: Array,
    size: Size | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
    *,
    channel_axis: ChannelAxis = None,
    out: Array | None = None,
) -> Array:
    """Resizes the one to three spatial axes of an (N, C, ...) input.

    `mode` is "nearest", "nearest-exact", "linear", "bilinear", "trilinear", "bicubic", "area" or
    "lanczos", which needs `antialias=True`.
    """
    return _apply(
        "interpolate",
        (input,),
        (size, scale_factor, mode, align_corners, recompute_scale_factor, antialias),
        out,
        channel_axis,
    )


def interpolate_cross_entropy(
    input: Array,
    target: Array,
    *,
    mode: str = "bilinear",
    align_corners: bool | None = None,
    weight: Array | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Array:
    """`cross_entropy` of (N, C, ...) logits that are resized to the size of `target`'s classes.

    The resized logits are never stored. The loss is float32, or float64 if the input is.
    """
    options = (mode, align_corners, ignore_index, reduction, label_smoothing)
    return _segmentation.cross_entropy(input, target, weight, options)


def interpolate_argmax(
    input: Array,
    size: Size | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "bilinear",
    align_corners: bool | None = None,
    *,
    dtype: Any = "int64",
    out: Array | None = None,
) -> Array:
    """`interpolate(input.float(), ...).argmax(1)`, without storing the resized logits."""
    return _segmentation.argmax(input, (size, scale_factor, mode, align_corners), dtype, out)


def linear(
    input: Array, weight: Array, bias: Array | None = None, *, out: Array | None = None
) -> Array:
    """`input @ weight.T + bias`. Above 16 rows of input, the array's own library computes it."""
    return _apply("linear", (input, weight, bias), (), out)


for _name in __all__:  # `torch.jit.script` calls this before it compiles a function.
    globals()[_name].__prepare_scriptable__ = _partial(_refuse_torchscript, _name)
