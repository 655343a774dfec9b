"""Checks a contender's result against PyTorch's before it is timed."""

import functools
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from transom._bench.calls import Inputs, as_tensors, operator_call, refuses, with_gradient
from transom._bench.fused import is_right_argmax
from transom._bench.rows import Row

# Shares of the largest value and of the norm. The operator tests hold the tight bounds.
_ELEMENT_TOLERANCE = 1e-3
_PEER_TOLERANCE = 0.1
_BYTE_ROUNDING = 0.52  # Of one pass over uint8, whose weights are rounded too.
_LONG_SIGNAL = 1 << 12  # Past this, the last bit of a float32 coordinate exceeds the tolerance.
_LONGEST_IN_FLOAT32 = 1 << 22  # Past this, transom's coordinates are double.


class WrongResultError(Exception):
    pass


def expected_result(row: Row, inputs: Inputs, gradient: bool) -> tuple[Tensor, ...]:
    """PyTorch's result by its sound paths: planar, and floats or refused integers widened."""
    call = operator_call(F, row)
    if (
        row.op == "interpolate"
        and row.mode == "linear"
        and row.is_floating
        and row.shape[-1] > _LONG_SIGNAL
    ):
        call = functools.partial(_resize_long_signal, row)
    call = with_gradient(call) if gradient else call
    device, dtype = inputs[0].device, inputs[0].dtype
    wide = torch.promote_types(dtype, torch.float32) if row.is_floating else dtype
    where = device if device.type == "cuda" and _cuda_is_sound(row, gradient) else "cpu"
    dtypes = [wide if each.is_floating_point() == row.is_floating else None for each in inputs]
    inputs = tuple(each.to(where, to).contiguous() for each, to in zip(inputs, dtypes, strict=True))
    if not row.is_floating and refuses(call, inputs):
        inputs = (inputs[0].float(),)
    return tuple(tensor.to(device) for tensor in as_tensors(call(*inputs)))


def _resize_long_signal(row: Row, signal: Tensor) -> Tensor:
    """Rounds each coordinate once, where some builds of PyTorch round it twice."""
    signal = signal.flip(row.flipped_axes)
    size, out = row.shape[-1], row.output_shape[-1]
    (scale,) = row.per_axis("scale_factor")
    step, centre = size / out, 0.5
    if row.kwargs.get("align_corners"):
        step, centre = (size - 1) / max(out - 1, 1), 0.0
    elif scale and out != size and not row.kwargs.get("recompute_scale_factor"):
        step = 1 / scale
    real = torch.float64 if max(size, out) > _LONGEST_IN_FLOAT32 else signal.dtype
    outputs = torch.arange(out, dtype=torch.float64, device=signal.device)
    at = (torch.tensor(step, dtype=real).item() * (outputs + centre) - centre).to(real).clamp(min=0)
    first = at.long().clamp(max=size - 1)
    taps = (signal.index_select(-1, tap) for tap in (first, (first + 1).clamp(max=size - 1)))
    return torch.lerp(next(taps), next(taps), (at - first).to(signal.dtype))


def _cuda_is_sound(row: Row, gradient: bool) -> bool:
    """It has few integer kernels, and nearest's gradient is the transpose only at whole ratios."""
    if gradient and row.mode.startswith("nearest"):
        resized = row.resized_shape if row.is_fused else row.output_shape
        return all(out % size == 0 for out, size in zip(resized, row.shape, strict=True))
    return row.is_floating


def check_transom(row: Row, result: Any, expected: tuple[Tensor, ...]) -> None:
    """Every element must be right: exactly, unless it is a sum that PyTorch gave as a float."""
    picks = row.operator.has_indices or (row.mode.startswith("nearest") and not row.is_fused)
    for position, (got, want) in enumerate(_pairs(result, expected)):
        bound = 0.0
        if got.is_floating_point() and not (picks and position == 0):
            limits, largest = torch.finfo(got.dtype), float(want.abs().max())
            bound = _ELEMENT_TOLERANCE * largest + limits.eps * max(largest, limits.tiny)
        elif want.is_floating_point() and not picks:
            roundings = 1 if row.mode == "area" else row.rank
            bound = roundings * _BYTE_ROUNDING
        right = (got - want).abs_() <= bound if bound else got == want
        if not (right.all() or is_right_argmax(row, got, want)):
            first = right.flatten().byte().argmin().cpu()
            at = tuple(map(int, torch.unravel_index(first, right.shape)))
            raise WrongResultError(
                f"result {position} at {at} is {got[at].item()}, not {want[at].item()}"
            )


def check_peer(result: Any, expected: tuple[Tensor, ...]) -> None:
    """A peer need only compute the same function, since some round often."""
    for position, (got, want) in enumerate(_pairs(result, expected)):
        error = float(torch.dist(got.float(), want.float()) / want.float().norm().clamp(min=1e-30))
        if not error <= _PEER_TOLERANCE:
            raise WrongResultError(f"result {position} has a relative error of {error:.2g}")


def _pairs(result: Any, expected: tuple[Tensor, ...]) -> list[tuple[Tensor, Tensor]]:
    pairs = list(zip(as_tensors(result), expected, strict=True))
    for got, want in pairs:
        if got.shape != want.shape:
            raise WrongResultError(f"the shape is {tuple(got.shape)}, not {tuple(want.shape)}")
    return pairs
