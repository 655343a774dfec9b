"""Pins the public interface. What is public can never be removed, so a change here is permanent."""

import inspect
import pkgutil

import numpy as np
import pytest
import torch

import transom
import transom.nn

WINDOW = "kernel_size, stride=None, padding=0"
AVERAGE = f"{WINDOW}, ceil_mode=False, count_include_pad=True"
RESIZE = (
    "size=None, scale_factor=None, mode='nearest', align_corners=None, recompute_scale_factor=None"
)


def ranks(name, parameters, digits="123"):
    return {f"{name}{digit}d": parameters for digit in digits}


FUNCTIONAL = {
    **ranks("max_pool", f"{WINDOW}, dilation=1, ceil_mode=False, return_indices=False"),
    **ranks("avg_pool", AVERAGE, "1"),
    **ranks("avg_pool", f"{AVERAGE}, divisor_override=None", "23"),
    **ranks("adaptive_avg_pool", "output_size"),
    **ranks("adaptive_max_pool", "output_size, return_indices=False"),
    "interpolate": f"{RESIZE}, antialias=False",
    "linear": "weight, bias=None",
}
FUSED = {
    "interpolate_cross_entropy": "input, target, *, mode='bilinear', align_corners=None, "
    "weight=None, ignore_index=-100, reduction='mean', label_smoothing=0.0",
    "interpolate_argmax": "input, size=None, scale_factor=None, mode='bilinear', "
    "align_corners=None, *, dtype='int64', out=None",
}
MODULES = {
    **ranks("MaxPool", f"{WINDOW}, dilation=1, return_indices=False, ceil_mode=False"),
    **ranks("AvgPool", AVERAGE, "1"),
    **ranks("AvgPool", f"{AVERAGE}, divisor_override=None", "23"),
    **ranks("AdaptiveAvgPool", "output_size"),
    **ranks("AdaptiveMaxPool", "output_size, return_indices=False"),
    "Upsample": RESIZE,
    "Linear": "in_features, out_features, bias=True, device=None, dtype=None",
}
TOP_LEVEL = {
    "cache_clear": "",
    "cache_info": "",
    "disable": "",
    "enable": "linear=False",
    "enabled": "linear=False",
    "output_shape": "op, /, *args, **kwargs",
    "plan": "op, /, *args, kernel=None, tune=False, **kwargs",
    "preprocess": "images, size, *, mode='bilinear', antialias=None, crop=None, mean=None, "
    "std=None, dtype='float32', channels_last=False, channel_axis=None, channels=None, boxes=None, "
    "flips=None, max_size=None, crop_rounding='nearest', pad=None, pad_at='end', fill=0, "
    "return_regions=False, out=None",
    "profile": "step",
    "report": "reset=False",
    "set_num_threads": "n",
}


def parameters(function):
    signature = inspect.signature(function)
    bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    return str(inspect.Signature(bare))[1:-1]


def public(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


def test_functional():
    actual = {name: parameters(getattr(transom.functional, name)) for name in FUNCTIONAL}
    expected = {
        name: f"input, {rest}, *, channel_axis=None, out=None" for name, rest in FUNCTIONAL.items()
    }
    assert actual == expected | {"linear": "input, weight, bias=None, *, out=None"}
    assert {name: parameters(getattr(transom.functional, name)) for name in FUSED} == FUSED
    assert set(transom.functional.__all__) == {*FUNCTIONAL, *FUSED}


def test_modules():
    assert set(transom.nn.__all__) == {*MODULES, "InterpolateCrossEntropyLoss"}
    assert parameters(transom.nn.InterpolateCrossEntropyLoss) == (
        "weight=None, *, mode='bilinear', align_corners=None, "
        "ignore_index=-100, reduction='mean', label_smoothing=0.0"
    )
    for name, own in MODULES.items():
        assert parameters(getattr(transom.nn, name)) == f"{own}, *, kernel=None, tune=False"
        assert parameters(getattr(torch.nn, name)) == own
        assert issubclass(getattr(transom.nn, name), getattr(torch.nn, name))


def test_top_level():
    assert {name: parameters(getattr(transom, name)) for name in TOP_LEVEL} == TOP_LEVEL
    assert public(transom) == {
        *TOP_LEVEL,
        "ArgumentError",
        "Plan",
        "Profile",
        "Report",
        "functional",
        "nn",
    }
    modules = {module.name for module in pkgutil.iter_modules(transom.__path__)}
    assert {name for name in modules if not name.startswith("_")} == {"functional", "nn"}


def test_returned_objects():
    plan = transom.plan("max_pool1d", np.zeros((1, 4)), 2)
    assert public(plan) == {"output_shape", "kernel", "candidates", "flops", "bytes", "explain"}
    assert parameters(plan) == "*inputs, out=None"
    assert public(transom.report()) == {"calls", "handed_off"}
    assert transom.cache_info()._fields == ("plans", "hits", "misses", "compiled")


@pytest.mark.parametrize("base", [ValueError, RuntimeError])
def test_the_argument_error_is_caught_as_either_of_pytorchs(base):
    assert issubclass(transom.ArgumentError, base)


def test_numpy_use_loads_neither_pytorch_nor_cuda(python):
    script = """
import os, sys, numpy, transom
transom.functional.max_pool1d(numpy.zeros((1, 4)), 2)
transom.disable()
maps = open("/proc/self/maps").read() if os.path.exists("/proc/self/maps") else ""
print("torch" in sys.modules, "libcuda" in maps, "libnvrtc" in maps)
"""
    assert python("-c", script).split() == ["False"] * 3
