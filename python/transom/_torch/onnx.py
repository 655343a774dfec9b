"""The operators in terms of PyTorch's own, which the ONNX exporters can translate."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .._errors import ArgumentError
from .._operators import OPERATORS, per_axis
from .._types import Arguments, Inputs
from . import fake, internals


@internals.run_when_traced
def is_exporting() -> bool:
    return torch.onnx.is_in_onnx_export()


def call(name: str, inputs: Inputs, arguments: Arguments) -> Any:
    operator = OPERATORS[name]
    given = operator.named(arguments)
    if form := _missing_form(name, inputs[0], given):
        raise ArgumentError(f"{name}: ONNX has no operator for {form}")
    if operator.sizing == "sliding" and not _is_plain(given):
        return _pool_of_padded(name, inputs[0], arguments)
    if operator.sizing == "adaptive" or given.get("mode") == "area":
        return _adaptive(name, inputs[0], arguments)
    if given.get("scale_factor") is not None and _sizes_set_the_step(inputs[0], given):
        size = fake.output_shape(name, inputs, arguments)[2:]
        arguments = (size, None, given["mode"], given["align_corners"], None, given["antialias"])
    return getattr(F, name)(*inputs, *arguments)


def _missing_form(name: str, input: Tensor, given: dict[str, Any]) -> str | None:
    mode = given.get("mode", "nearest")
    if mode == "lanczos":
        return "mode 'lanczos'"
    if given.get("antialias") and input.dim() != 4:
        return f"antialias in mode {mode!r}"
    if given.get("antialias") and given["align_corners"]:
        return "antialias with align_corners"
    if given.get("antialias") and not _sizes_set_the_step(input, given):
        return "antialias with a scale_factor that gives no whole size; give size instead"
    if OPERATORS[name].sizing == "adaptive" and given.get("return_indices"):
        return "the indices of adaptive pooling"
    if not input.is_floating_point() and not mode.startswith("nearest"):
        return f"the rounding of {input.dtype} in mode {mode!r}"
    if OPERATORS[name].sizing == "sliding" and not _is_plain(given) and given.get("return_indices"):
        return f"indices with padding {given['padding']!r}"
    return None


def _sizes_set_the_step(input: Tensor, given: dict[str, Any]) -> bool:
    if given["scale_factor"] is None or given["align_corners"] or given["recompute_scale_factor"]:
        return True
    if not given["antialias"]:  # ONNX takes the factor itself, so the sizes may stay symbolic.
        return False
    factors = per_axis(given["scale_factor"], input.dim() - 2)
    return all(
        float(int(n) * each).is_integer() for n, each in zip(input.shape[2:], factors, strict=True)
    )


def _adaptive(name: str, input: Tensor, arguments: Arguments) -> Tensor:
    """Folds one axis after another. Only a global window leaves its axis's size symbolic."""
    selects = OPERATORS[name].has_indices
    rank = OPERATORS[name].spatial_rank(input.shape)
    outputs = fake.output_shape(name, (input,), arguments)
    for axis in range(-rank, 0):
        if outputs[axis] == 1:
            input = input.amax(axis, True) if selects else input.mean(axis, True)
        elif outputs[axis] is not None:
            size, out = int(input.shape[axis]), int(outputs[axis])
            windows = [range(o * size // out, -(-(o + 1) * size // out)) for o in range(out)]
            input = _folded(input.movedim(axis, -1), windows, selects).movedim(-1, axis)
    return input


def _folded(input: Tensor, windows: list[range], selects: bool) -> Tensor:
    """Gathers the windows of the last axis. A short one repeats its last tap."""
    taps = range(max(map(len, windows)))
    positions = [[window[min(tap, len(window) - 1)] for tap in taps] for window in windows]
    gathered = input[..., torch.tensor(positions, device=input.device)]
    if selects:
        return gathered.amax(-1)
    counts = torch.tensor([len(window) for window in windows], device=input.device)
    is_tap = torch.arange(len(taps), device=input.device) < counts[:, None]
    return torch.where(is_tap, gathered, 0).sum(-1) / counts


def _is_plain(given: dict[str, Any]) -> bool:
    forms = per_axis(given["padding"], 1)
    is_symmetric = not any(isinstance(each, (str, tuple, list)) for each in forms)
    return is_symmetric and given.get("divisor_override") is None


def _pool_of_padded(name: str, input: Tensor, arguments: Arguments) -> Tensor:
    """Pads first, by as much as the last window needs, and then pools with no padding."""
    operator, function = OPERATORS[name], getattr(F, name)
    given, rank = operator.named(arguments), operator.rank
    kernel = per_axis(given["kernel_size"], rank)
    stride = per_axis(given["stride"] or kernel, rank)
    dilation = per_axis(given.get("dilation", 1), rank)
    outputs = fake.output_shape(name, (input,), arguments)[-rank:]
    padding: list[Any] = []
    overhang: list[Any] = []
    for axis in reversed(range(rank)):
        reach = (outputs[axis] - 1) * stride[axis] + (kernel[axis] - 1) * dilation[axis] + 1
        extra = reach - input.shape[axis - rank]
        sides = per_axis(given["padding"], rank)[axis]
        if isinstance(sides, str):
            total = torch.sym_max(extra, 0)
            sides = total // 2, total - total // 2
        before, after = sides if isinstance(sides, (tuple, list)) else (sides, sides)
        padding += [before, after]
        overhang += [0, extra - before - after]

    def pooled(padded: Tensor, value: float, **options: Any) -> Any:
        return function(F.pad(padded, overhang, value=value), kernel, stride, **options)

    if operator.has_indices:
        lowest = -math.inf if input.is_floating_point() else torch.iinfo(input.dtype).min
        return pooled(F.pad(input, padding, value=lowest), lowest, dilation=dilation)  # type: ignore[no-any-return]
    means: Tensor = pooled(F.pad(input, padding), 0)
    if given["divisor_override"] is not None:
        return means * (math.prod(kernel) / given["divisor_override"])  # type: ignore[no-any-return]
    counted = F.pad(torch.ones_like(input), padding, value=float(given["count_include_pad"]))
    return means / pooled(counted, 0)  # type: ignore[no-any-return]
