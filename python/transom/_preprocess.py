"""From decoded images to a model's input."""

import sys
from collections.abc import Sequence
from typing import Any, Literal

import numpy

from . import _native
from ._errors import ArgumentError
from ._types import Size, dtype_name

_GREY_MODES = ("1", "L", "LA")
_DEEP_MODES = ("I", "F")  # With their variants, such as "I;16". Pillow would clip them to 255.


def preprocess(
    images: Any,
    size: Size | Sequence[Sequence[int]] | None,
    *,
    mode: str = "bilinear",
    antialias: bool | None = None,
    crop: Size | None = None,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    dtype: Any = "float32",
    channels_last: bool = False,
    channel_axis: Literal[-1] | None = None,
    channels: Sequence[int] | None = None,
    boxes: Any = None,
    flips: Any = None,
    max_size: int | None = None,
    crop_rounding: Literal["nearest", "down"] = "nearest",
    pad: Size | None = None,
    pad_at: Literal["end", "center"] = "end",
    fill: int | Sequence[int] | None = 0,
    return_regions: bool = False,
    out: Any = None,
) -> Any:
    """Turns uint8 images into one (N, C, h, w) array, in one pass.

    The steps, in order, are channels, box, resize, crop, flip, pad, scale and normalise.

    Args:
        images: A list of Pillow images, or of (C, H, W) or (H, W) arrays of any sizes and strides;
            or an (N, C, H, W) batch. Clips add an axis, and their frames share what is per image.
        size: (height, width), one such pair for each image, an int for the shorter side, or None
            with `max_size`.
        mode: A mode of `interpolate` for two axes.
        antialias: None means on, for the modes that have it.
        crop: The size of a centre crop.
        mean: Subtracted after dividing by 255; one value, or one per channel.
        std: The divisor that follows.
        dtype: A floating dtype. "uint8", and "int64" for masks, are neither scaled nor normalised.
        channels_last: Whether the channels of the result vary fastest in memory.
        channel_axis: -1 for arrays that are (H, W, C) or (N, H, W, C).
        channels: The source channel of each result channel. A grey image gives its one for any.
        boxes: A (top, left, height, width) for each image, cut out before the resize.
        flips: A bool for each image: whether to mirror it left to right.
        max_size: A cap on the longer side, or the longer side itself if `size` is None.
        crop_rounding: "nearest" as in torchvision, or "down" as in Hugging Face's processors.
        pad: The size of the result, which then has a border.
        pad_at: Whether an image lies in the top left corner, or in the centre.
        fill: The border's pixel, or None for 0 in the result.
        return_regions: Whether to return too each image's (top, left, height, width) in the result.
        out: A dense array to receive the result.
    """
    options = {
        "size": _listed(size),
        "mode": mode,
        "antialias": antialias,
        "crop": _listed(crop),
        "mean": _listed(mean),
        "std": _listed(std),
        "dtype": dtype_name(dtype),
        "channels_last": channels_last,
        "channel_axis": channel_axis,
        "channels": _listed(channels),
        "max_size": max_size,
        "crop_rounding": crop_rounding,
        "pad": _listed(pad),
        "pad_at": pad_at,
        "fill": _listed(fill),
    }
    first = images[0] if isinstance(images, (list, tuple)) and images else images
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(first, torch.Tensor):
        import transom._torch.images as tensors

        if tensors.is_traced(first):
            if return_regions:  # They are a NumPy array, which no graph can give.
                return torch.compiler.disable(_run)(images, options, boxes, flips, True, out)
            return tensors.dispatch(images, options, boxes, flips, out)
    return _run(images, options, boxes, flips, return_regions, out)


def _run(
    images: Any, options: dict[str, Any], boxes: Any, flips: Any, return_regions: bool, out: Any
) -> Any:
    options = {**options, "boxes": _per_image(boxes), "flips": _per_image(flips)}
    if pillow := sys.modules.get("PIL.Image"):
        if isinstance(images, pillow.Image):
            raise ArgumentError("preprocess: images must be a list; pass one image as [image]")
        if isinstance(images, (list, tuple)) and _has_any(images, pillow.Image):
            images = [
                _decoded(each, options) if isinstance(each, pillow.Image) else each
                for each in images
            ]
    results = _native.preprocess(images, options, return_regions, out)
    return (results[0], numpy.array(results[1], numpy.int64)) if return_regions else results


def _has_any(values: Sequence[Any], kind: type) -> bool:
    return any(issubclass(each, kind) for each in set(map(type, values)))


def _decoded(image: Any, options: dict[str, Any]) -> Any:
    if image.mode in _GREY_MODES:
        image = image if image.mode == "L" else image.convert("L")
    elif image.mode in ("P", "PA") and options["dtype"] == "int64":
        image = image.getchannel(0) if image.mode == "PA" else image
    elif image.mode != "RGB" and image.mode[0] not in _DEEP_MODES:
        image = image.convert("RGB")
    array = numpy.asarray(image)
    return (
        array.transpose(2, 0, 1) if array.ndim == 3 and options["channel_axis"] is None else array
    )


def _listed(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def _per_image(values: Any) -> Any:
    """Turns arrays, and lists of arrays or of NumPy's scalars, into plain lists."""
    values = _listed(values)
    is_plain = not isinstance(values, (list, tuple)) or set(map(type, values)) <= {
        bool,
        tuple,
        list,
    }
    return values if is_plain else [_listed(each) for each in values]
