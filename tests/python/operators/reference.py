"""The operators in NumPy and float64, with the error that each result may have.

Nothing here is shared with the kernels.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch

from .windows import RADII, adaptive_windows, pool_windows, resize_windows

# Rule: a sum's error is at most min(4 * taps, 256) * unit * sum(|w * x|), plus one rounding of the
# result. For linear, the factor is 4 * taps.
MOST_UNITS = 256
FLOAT32_UNIT = 2.0**-24
FLOAT64_UNIT = 2.0**-53


def to_numpy(tensor):
    tensor = tensor.detach().cpu()
    return (tensor.double() if tensor.is_floating_point() else tensor).numpy()


@dataclass
class Expected:
    values: np.ndarray
    bound: np.ndarray | float | None = None  # None means the same bits, NaN payloads aside.
    may_spread: np.ndarray | bool = False  # An inf or NaN is at a zero or a clamped tap.

    def fault(self, tensor):
        """Describes the first wrong element, or gives None."""
        got, want = to_numpy(tensor), self.values
        if got.shape != want.shape:
            return f"shape {got.shape}, not {want.shape}"
        right = got == want
        if got.dtype.kind == "f":
            right = (right & (np.signbit(got) == np.signbit(want))) | np.isnan(got) & np.isnan(want)
        if self.bound is not None:
            with np.errstate(invalid="ignore"):
                right |= np.isfinite(want) & (np.abs(got - want) <= self.bound)
            right |= self.may_spread & np.isnan(got)
        if right.all():
            return None
        at = tuple(map(int, np.unravel_index(np.argmin(right), right.shape)))
        wrong = f"{right.size - right.sum()} of {right.shape} wrong"
        return f"{wrong}, first {at}: {got[at]:.9g}, not {want[at]:.9g}"


def _sum_bound(values, magnitude, taps, dtype, most_units=MOST_UNITS):
    unit = FLOAT64_UNIT if dtype == torch.float64 else FLOAT32_UNIT
    error = np.minimum(4 * taps, most_units) * unit * magnitude
    if not dtype.is_floating_point:
        return error + 0.5
    limits = torch.finfo(dtype)
    return error + limits.eps / 2 * np.maximum(np.abs(values) + error, limits.smallest_normal)


def _widened(values, dtype):
    """A float64 result needs a reference of more digits, which most platforms have."""
    return values.astype(np.longdouble) if dtype == torch.float64 else values


def _sum_by_target(terms, targets, size):
    """Along the last axis, where `targets` is sorted. NumPy adds adjacent terms pairwise."""
    reached, starts = np.unique(targets, return_index=True)
    sums = np.zeros((*terms.shape[:-1], size), np.result_type(terms, float))
    sums[..., reached] = np.add.reduceat(terms, starts, axis=-1)
    return sums


def rank_of(op, shape):
    return len(shape) - 2 if op == "interpolate" else int(op[-2])


def windows_of(op, shape, dtype, kwargs):
    sizes = shape[-rank_of(op, shape) :]
    kwargs = {name: value for name, value in kwargs.items() if name != "return_indices"}
    if op == "interpolate":
        return resize_windows(sizes, dtype in (torch.float64, torch.uint8), **kwargs)
    return (adaptive_windows if op.startswith("adaptive") else pool_windows)(sizes, **kwargs)


def _last_axis_first(axes):
    return zip(range(-1, -len(axes) - 1, -1), reversed(axes), strict=True)


def _along(values, axis):
    return values.reshape(-1, *[1] * (-axis - 1))


def _maximum(x, axes):
    """The first of equal values wins, and the last NaN. Width first keeps row-major order."""
    plane = x.shape[-len(axes) :]
    index = np.broadcast_to(np.arange(math.prod(plane)).reshape(plane), x.shape)
    kind = x.dtype.kind
    lowest = -np.inf if kind == "f" else False if kind == "b" else np.iinfo(x.dtype).min
    for axis, windows in _last_axis_first(axes):
        best = np.full_like(x.take(windows.position[:, 0], axis), lowest)
        winner = np.full(best.shape, -1)
        for position, real in zip(windows.position.T, windows.real.T, strict=True):
            value, at = x.take(position, axis), index.take(position, axis)
            wins = (
                _along(real, axis) & (at >= 0) & ((winner < 0) | (value > best) | np.isnan(value))
            )
            np.copyto(best, value, where=wins)
            np.copyto(winner, at, where=wins)
        x, index = best, winner
    return x, index


def _fold(x, axes, transposed, weigh):
    """Sums weigh(weight) * x over each window or, transposed, over the readers of each input."""
    for axis, windows in _last_axis_first(axes):
        outputs, inputs = np.nonzero(windows.real)[0], windows.position[windows.real]
        size, targets, sources = len(windows.real), outputs, inputs
        if transposed:
            size, targets, sources = windows.size, inputs, outputs
        order = np.argsort(targets, kind="stable")
        weights = weigh(windows.weight[windows.real][order])
        terms = np.moveaxis(x, axis, -1).take(sources[order], -1) * weights
        x = np.moveaxis(_sum_by_target(terms, targets[order], size), -1, axis)
    return x


def _merged(windows):
    """Taps that were clamped to one edge element, as one tap."""
    weight, real = windows.weight.copy(), windows.real.copy()
    for tap in range(1, weight.shape[1]):
        same = real[:, tap] & (windows.position[:, tap] == windows.position[:, tap - 1])
        weight[same, tap] += weight[same, tap - 1]
        weight[same, tap - 1] = real[same, tap - 1] = 0
    return windows._replace(weight=weight, real=real)


def _weighted_sum(x, axes, dtype, transposed=False):
    def fold(values, weigh):
        return _fold(values, axes, transposed, weigh)

    special = ~np.isfinite(x)
    finite = np.where(special, 0, x)
    values = fold(_widened(finite, dtype), np.positive)
    taps = fold(np.ones(x.shape[-len(axes) :]), np.ones_like)
    bound = _sum_bound(values, fold(np.abs(finite), np.abs), taps, dtype)
    if not special.any():
        return Expected(values, bound)

    def count(marks, weigh):
        return _fold(marks, [_merged(windows) for windows in axes], transposed, weigh)

    signs = np.where(np.isinf(x), np.sign(x), 0)
    balance, reaching = count(signs, np.sign), count(special, lambda w: w != 0)
    values = np.where(reaching > 0, np.copysign(np.inf, balance), values)
    values[np.abs(balance) != reaching] = np.nan  # A NaN, or infinities of both signs.
    return Expected(values, bound, may_spread=fold(special, np.ones_like) > reaching)


def _fixed_point(x, axes):
    """PyTorch's uint8 filtering: 16-bit weights, width first, and uint8 between the passes."""
    for axis, windows in _last_axis_first(axes):
        weight = _merged(windows).weight
        bits = max(p for p in range(23) if int(weight.max() * 2**p + 0.5) < 2**15)
        weight = np.trunc(weight * 2**bits + np.copysign(0.5, weight))
        taps = zip(windows.position.T, weight.astype(np.int64).T, strict=True)
        total = sum(x.take(position, axis) * _along(w, axis) for position, w in taps)
        x = ((total + 2 ** (bits - 1)) >> bits).clip(0, 255)
    return x.astype(np.uint8)


def _linear(x, weight, bias=None):
    dtype, features = x.dtype, x.shape[-1]
    x, weight = to_numpy(x), to_numpy(weight).T
    bias = 0 if bias is None else to_numpy(bias)
    values, magnitude = x @ weight + bias, np.abs(x) @ np.abs(weight) + np.abs(bias)
    return Expected(values, _sum_bound(values, magnitude, features + 1, dtype, most_units=np.inf))


def forward(op, inputs, kwargs):
    """The expected results. Max pooling's indices come second, asked for or not."""
    if op == "linear":
        return [_linear(*inputs)]
    dtype, x = inputs[0].dtype, to_numpy(inputs[0])
    axes = windows_of(op, x.shape, dtype, kwargs)
    mode = kwargs.get("mode", "nearest") if op == "interpolate" else ""
    if "max" in op:
        return [Expected(result) for result in _maximum(x, axes)]
    if mode.startswith("nearest"):
        for axis, windows in _last_axis_first(axes):
            x = x.take(windows.position[:, 0], axis)
        return [Expected(x)]
    if dtype == torch.uint8 and mode in RADII:
        return [Expected(_fixed_point(x, axes))]
    return [_weighted_sum(x.astype(np.float64), axes, dtype)]


def backward(op, x, kwargs, grad_output, indices=None):
    """The expected gradient of x. Max pooling takes the indices of its expected forward."""
    gradient = to_numpy(grad_output)
    if indices is None:
        axes = windows_of(op, x.shape, x.dtype, kwargs)
        return _weighted_sum(gradient, axes, x.dtype, transposed=True)

    rank = rank_of(op, x.shape)
    planes = np.arange(math.prod(x.shape[:-rank])).reshape(*x.shape[:-rank], *[1] * rank)
    targets = (planes * math.prod(x.shape[-rank:]) + indices)[indices >= 0]
    order = np.argsort(targets, kind="stable")

    def gather(terms):
        sums = _sum_by_target(terms[indices >= 0][order], targets[order], x.numel())
        return sums.reshape(x.shape)

    with np.errstate(invalid="ignore"):
        values = gather(_widened(gradient, x.dtype))
        magnitude, taps = gather(np.abs(gradient)), gather(np.ones_like(gradient))
        return Expected(values, _sum_bound(values, magnitude, taps, x.dtype))
