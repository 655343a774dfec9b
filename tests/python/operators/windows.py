"""Which inputs each output reads along one axis, and with what weight: PyTorch's formulas."""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

LONGEST_FLOAT32_AXIS = 2**22
LARGEST_FLOAT32_REDUCTION = 2**11
RADII = {"linear": 1, "bilinear": 1, "trilinear": 1, "bicubic": 2, "lanczos": 3}


class Windows(NamedTuple):
    """Arrays of shape (outputs, taps)."""

    size: int
    position: np.ndarray
    weight: np.ndarray
    real: np.ndarray


def _windows(size, position, weight=1.0, real=True):
    real = real & (position >= 0) & (position < size)
    return Windows(size, position.clip(0, size - 1), np.where(real, weight, 0.0), real)


def _column(count):
    return np.arange(count)[:, None]


def per_axis(value, rank):
    values = list(value) if isinstance(value, list | tuple) else [value]
    return values * rank if len(values) == 1 else values


def pool_windows(
    sizes,
    kernel_size,
    stride=None,
    padding=0,
    dilation=1,
    ceil_mode=False,
    count_include_pad=True,
    divisor_override=None,
):
    """The weights are an average's."""
    axes = []
    arguments = (per_axis(v, len(sizes)) for v in (kernel_size, stride or kernel_size, dilation))
    for size, k, s, d, pad in zip(sizes, *arguments, per_axis(padding, len(sizes)), strict=True):
        span = d * (k - 1) + 1
        if pad == "same":
            out = -(-size // s)
            total = max((out - 1) * s + span - size, 0)
            before, after = total // 2, total - total // 2
        else:
            before, after = per_axis(pad, 2)
            out = (size + before + after - span + (s - 1 if ceil_mode else 0)) // s + 1
            out -= ceil_mode and (out - 1) * s >= size + before
        position = _column(out) * s - before + np.arange(k) * d
        counted = (position >= (-before if count_include_pad else 0)) & (
            position < size + (after if count_include_pad else 0)
        )
        divisor = np.maximum(counted.sum(1, keepdims=True), 1)
        if divisor_override:
            divisor = 1 if axes else divisor_override
        axes.append(_windows(size, position, 1 / divisor))
    return axes


def adaptive_windows(sizes, output_size):
    axes = []
    for size, wanted in zip(sizes, per_axis(output_size, len(sizes)), strict=True):
        out = size if wanted is None else wanted
        start, end = _column(out) * size // out, -(-(_column(out) + 1) * size // out)
        position = start + np.arange((end - start).max())
        axes.append(_windows(size, position, 1 / (end - start), position < end))
    return axes


def resize_windows(
    sizes,
    precise,
    size=None,
    scale_factor=None,
    mode="nearest",
    align_corners=None,
    recompute_scale_factor=None,
    antialias=False,
):
    """`precise` asks for double coordinates and weights, as float64 and uint8 have."""
    factors = per_axis(scale_factor, len(sizes))
    if size is None:
        size = [int(i * factor) for i, factor in zip(sizes, factors, strict=True)]
    if mode == "area":
        return adaptive_windows(sizes, size)

    axes = []
    for i, o, factor in zip(sizes, per_axis(size, len(sizes)), factors, strict=True):
        wide = mode in RADII and (precise or max(i, o) > LONGEST_FLOAT32_AXIS)
        wide = wide or (antialias and i // o > LARGEST_FLOAT32_REDUCTION)
        real = np.float64 if wide else np.float32
        step = real(1 / factor) if factor and not recompute_scale_factor else real(i) / real(o)
        if align_corners:
            step = real(i - 1) / real(o - 1) if o > 1 else real(0)
        outputs = _column(o).astype(real)
        if i == o:
            axes.append(_windows(i, _column(o)))
        elif mode not in RADII:
            at = (outputs + real(0.5 if mode == "nearest-exact" else 0)) * step
            axes.append(_windows(i, np.minimum(at.astype(np.int64), i - 1)))
        elif antialias:
            axes.append(_antialiased(i, step * (outputs + real(0.5)), step, RADII[mode]))
        else:
            at = step * outputs if align_corners else _fma(step, outputs + real(0.5), -0.5)
            axes.append(_plain(i, at, RADII[mode]))
    return axes


def _fma(a, b, c):
    """a * b + c, rounded once to b's dtype. A small weight's last bits depend on it."""
    if b.dtype == np.float32:
        return (a * b.astype(np.float64) + c).astype(np.float32)
    exact = np.vectorize(lambda x, y, z: float(Fraction(x) * Fraction(y) + Fraction(z)))
    return exact(a, b, c)


def _cubic_near(x, a):
    return _fma(_fma(a + 2, x, -(a + 3)) * x, x, 1.0)


def _cubic_far(x, a):
    return _fma(_fma(_fma(a, x, -5 * a), x, 8 * a), x, -4 * a)


def _plain(size, at, radius):
    if radius == 1:
        at = np.maximum(at, 0)
    t = at - np.floor(at)
    weights = [1 - t, t]
    if radius == 2:
        near, far = (_cubic_near(x, -0.75) for x in (t, 1 - t)), (t + 1, (1 - t) + 1)
        weights = [_cubic_far(far[0], -0.75), *near, _cubic_far(far[1], -0.75)]
    cell = np.minimum(np.floor(at).astype(np.int64), size - 1)
    position = cell + np.arange(1 - radius, 1 + radius)
    return _windows(size, position.clip(0, size - 1), np.hstack(weights).astype(np.float64))


def _antialiased(size, centre, step, radius):
    stretch = max(step, type(step)(1))
    first = np.maximum((centre - radius * stretch + 0.5).astype(np.int64), 0)
    end = np.minimum((centre + radius * stretch + 0.5).astype(np.int64), size)
    position = first + np.arange(2 * math.ceil(radius * stretch) + 1)
    x = np.abs((position.astype(centre.dtype) - centre + 0.5) * (1 / stretch))
    if radius == 1:
        weight = 1 - x
    elif radius == 2:
        weight = np.where(x < 1, _cubic_near(x, -0.5), _cubic_far(x, -0.5))
    else:
        weight = np.sinc(x.astype(np.float64)) * np.sinc((x / 3).astype(np.float64))
    weight = np.where((position < end) & (x < radius), weight, 0).astype(centre.dtype)
    total = weight.cumsum(1)[:, -1:]  # Tap by tap, and in the weights' own precision.
    weight = weight / np.where(total == 0, 1, total)
    return _windows(size, position, weight.astype(np.float64), position < end)
