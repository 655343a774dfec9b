"""From decoded images to a model's input."""

from collections.abc import Sequence
from typing import Any

from . import _native
from ._types import Size, dtype_name


def preprocess(
    images: Any,
    size: Size,
    *,
    mode: str = "bilinear",
    antialias: bool | None = None,
    crop: Size | None = None,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    dtype: Any = "float32",
    channels_last: bool = False,
) -> Any:
    """Resizes, crops and normalises uint8 images into one (N, C, h, w) array, in one pass.

    Args:
        images: An (N, C, H, W) batch, or a list of (C, H, W) arrays of any sizes and strides.
        size: (height, width), or an int for the shorter side.
        mode: A mode of `interpolate` for two axes.
        antialias: None means on, for the modes that have it.
        crop: The size of a centre crop.
        mean: Subtracted after dividing by 255; one value, or one per channel.
        std: The divisor that follows.
        dtype: A floating dtype, or "uint8" to stop after the crop.
        channels_last: Whether the channels of the result vary fastest in memory.
    """
    return _native.preprocess(
        images,
        size,
        mode,
        antialias,
        crop,
        _listed(mean),
        _listed(std),
        dtype_name(dtype),
        channels_last,
    )


def _listed(statistic: Any) -> Any:
    return statistic.tolist() if hasattr(statistic, "tolist") else statistic
