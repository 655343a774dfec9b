"""Notes the calls of a program that transom could run, as rows of a workload."""

import collections
import inspect
import json
import operator
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from .. import functional
from .._operators import OPERATORS, is_large_batch

_NAMES: dict[Any, str] = {
    getattr(F, name + suffix): name
    for name in OPERATORS
    for suffix in ("", "_with_indices")
    if hasattr(F, name + suffix)
}
_SIGNATURES = {name: inspect.signature(getattr(functional, name)) for name in OPERATORS}
_KEEPS_VALUES = (Tensor.float, Tensor.contiguous)


@dataclass
class Noted:
    row: dict[str, Any]
    device: str
    count: int = 0
    gradients: int = 0
    fuses_with: str | None = None

    def count_gradient(self, _: Tensor) -> None:
        self.gradients += 1


@dataclass
class Recording:
    calls: dict[tuple[str, str], Noted] = field(default_factory=dict)
    left_out: collections.Counter[str] = field(default_factory=collections.Counter)
    microseconds: float = 0


def record(step: Callable[[], object]) -> Recording:
    recording = Recording()
    # Compiled code would hide its calls.
    with torch.compiler.set_stance("force_eager"), _Recorder(recording):
        start = _time_when_idle()
        step()
        recording.microseconds = (_time_when_idle() - start) * 1e6
    return recording


def _time_when_idle() -> float:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


class _Recorder(TorchFunctionMode):
    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._resized = WeakIdKeyDictionary()

    def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        result = func(*args, **kwargs)
        if func in _NAMES:
            self._note(_NAMES[func], args, kwargs, result)
        elif args and isinstance(args[0], Tensor) and (resize := self._resized.get(args[0])):
            if func in _KEEPS_VALUES:
                self._resized[result] = resize
            resize.fuses_with = _fused_name(func, args, kwargs) or resize.fuses_with
        return result

    def _note(self, name: str, args: Any, kwargs: dict[str, Any], result: Any) -> None:
        given = _SIGNATURES[name].bind(*args, **kwargs).arguments
        input, output = given.pop("input"), result[0] if isinstance(result, tuple) else result
        if name == "linear" and is_large_batch(input.shape):
            return
        is_plain = type(input) in (Tensor, torch.nn.Parameter) and input.layout == torch.strided
        if not is_plain or input.is_nested or input.device.type not in ("cpu", "cuda"):
            self._recording.left_out["they are not on dense CPU or CUDA tensors"] += 1
            return
        row = _row(name, input, output, given)
        key = json.dumps(row), input.device.type
        noted = self._recording.calls.setdefault(key, Noted(row, input.device.type))
        noted.count += 1
        if output.requires_grad:
            output.register_hook(noted.count_gradient)
        if name == "interpolate" and not given.get("antialias") and given.get("mode") != "area":
            self._resized[output] = noted


def _fused_name(func: Any, args: Any, kwargs: dict[str, Any]) -> str | None:
    if func is F.cross_entropy and not (args[1:] or [kwargs["target"]])[0].is_floating_point():
        return "interpolate_cross_entropy"
    axis = args[1] if len(args) > 1 else kwargs.get("dim")
    if func in (torch.argmax, Tensor.argmax) and axis in (1, 1 - args[0].dim()):
        return "interpolate_argmax"
    return None


def _row(name: str, input: Tensor, output: Tensor, given: dict[str, Any]) -> dict[str, Any]:
    """The dtype is the output's, to which autocast may have cast the input."""
    row = {
        "op": name,
        "shape": list(input.shape),
        "dtype": str(output.dtype).removeprefix("torch."),
    }
    if name == "linear":
        weight = given["weight"]
        flags = {"bias": given.get("bias") is not None, "transposed_weight": weight.stride(-1) != 1}
        return row | {
            "kwargs": {"out_features": weight.shape[0] if weight.dim() > 1 else 1, **flags}
        }
    channel = input.dim() - OPERATORS[name].spatial_rank(input.shape) - 1
    if not input.is_contiguous() and input.movedim(channel, -1).is_contiguous():
        row["layout"] = "channels_last"
    elif not input.is_contiguous():
        row["order"] = sorted(range(input.dim()), key=lambda axis: -input.stride()[axis])
    defaults = _SIGNATURES[name].parameters
    values = {each: _plain(value) for each, value in given.items()}
    return row | {"kwargs": {k: v for k, v in values.items() if v != defaults[k].default}}


def _plain(value: Any) -> Any:
    """As JSON holds it."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, (tuple, list, range)):
        return [_plain(each) for each in value]
    return (
        value if value is None or isinstance(value, (bool, str, float)) else operator.index(value)
    )
