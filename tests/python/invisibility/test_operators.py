"""Seeded calls on odd views, in every dtype and with wrong arguments: results, strides, errors."""

import random

import pytest
import torch
from torch.nn import functional as F

import transom
from integration.common import counted, first

from .outcomes import assert_same, outcome

DTYPES = [torch.float32] * 6 + [torch.uint8] * 2
DTYPES += [torch.float64, torch.bfloat16, torch.float16, torch.int32, torch.int64, torch.bool]
FILTERS = {1: ["linear"], 2: ["bilinear", "bicubic"], 3: ["trilinear"]}


def odd_view(rng, shape, dtype, device):
    """Small whole numbers, so that sums in 16 bits are exact too."""
    rank = len(shape)
    orders = [range(rank), [0, *range(2, rank), 1], [*range(1, rank), 0]]
    strides, step = [0] * rank, 1
    for axis in reversed(rng.choice([*orders, rng.sample(range(rank), rank)])):
        step *= 2 if rng.random() < 0.07 else 1
        strides[axis], step = step, step * max(shape[axis], 1)
        if shape[axis] == 1 and rng.random() < 0.4:
            strides[axis] = rng.choice([1, 3, 3 * step])
        if rng.random() < 0.03:
            strides[axis] = 0
    storage = torch.randint(1, 9, (step,), generator=torch.Generator().manual_seed(step))
    return storage.to(device, dtype).as_strided(shape, strides)


def arguments_of(rng, name, sides, device):
    def mostly(right, wrong):
        return rng.choice(wrong) if rng.random() < 0.04 else right

    rank = len(sides)
    if name == "interpolate":
        mode = rng.choice(["nearest", "nearest-exact", "area", *FILTERS[rank] * 2])
        # Sizes on which PyTorch's own paths agree.
        size = [mostly(side * rng.choice([1, 2]), [0]) for side in sides]
        antialias = rank == 2 and mode.startswith("bi") and size[-1] > 1 and rng.random() < 0.5
        return {"size": size, "mode": mode, "antialias": antialias}
    if name.startswith("adaptive"):
        sizes = [mostly(rng.randint(1, 3), [0, -1]) for _ in sides]
        return {"output_size": mostly(rng.choice([1, sizes]), [sizes * 2, 0])}
    # Each window on CUDA is a compilation.
    taps = rng.choice([1, 2, 3] if device == "cpu" else [2])
    return {
        "kernel_size": mostly(taps, [0, -1, 2**40 if rank > 1 else 99, (2,) * 4]),
        "stride": mostly(rng.choice([None, 1]), [0, 2**31]),
        "padding": mostly(rng.choice([0, taps // 2 * (device == "cpu")]), [-1, 2]),
    }


def call(name, seed, device):
    rng = random.Random(seed)
    rank = int(name[-2]) if "pool" in name else rng.randint(1, 3)
    sides = [rng.choice([1, 2, 3, 5, 5]) for _ in range(rank)]
    leading = [rng.choice([1, 1, 2, 3, 4] * 4 + [0]) for _ in range(2)]
    if "pool" in name and rng.random() < 0.3:
        leading.pop()
    x = odd_view(rng, [*leading, *sides], rng.choice(DTYPES), device)
    arguments = arguments_of(rng, name, sides, device)
    is_adaptive_average = name.startswith("adaptive_avg") or arguments.get("mode") == "area"
    if x.is_cuda and is_adaptive_average and leading[-1] == 1:
        x = x.clone(
            memory_format=torch.contiguous_format
        )  # PyTorch misreads that channel's stride.
    if "max" in name:
        arguments["return_indices"] = rng.random() < 0.5
    x.requires_grad_(x.dtype in (torch.float32, torch.float64) and rng.random() < 0.7)
    results = getattr(F, name)(x, **arguments)
    seen = dict(enumerate(results if isinstance(results, tuple) else [results]))
    if x.requires_grad:
        gradient = odd_view(rng, first(results).shape, x.dtype, device)
        seen["gradient"] = torch.autograd.grad(first(results), x, gradient)[0]
    return seen


def calls(name, count, device):
    return [outcome(call, name, seed, device) for seed in range(count)]


def is_listed_defect(expected):
    """Those of docs/differences.md in which PyTorch refuses a right call."""
    message = expected.get("error", ("", ""))[1]
    return any(text in message for text in ("Unsupported memory format", "INTERNAL ASSERT"))


POOLS = ["max_pool", "avg_pool", "adaptive_max_pool", "adaptive_avg_pool"]


@pytest.mark.parametrize("name", [f"{pool}{r}d" for pool in POOLS for r in "123"] + ["interpolate"])
def test_a_call_cannot_tell(name, device, stock, monkeypatch):
    monkeypatch.delenv("TRANSOM_STRICT")  # PyTorch also averages int64.
    count = (600 if device == "cpu" else 100) * (3 if name == "interpolate" else 1)
    expected = stock(calls, name, count, device)
    with transom.enabled(), counted() as report:
        ours = calls(name, count, device)
    assert sum(report.calls.values()) > count / 4
    for seed, (mine, theirs) in enumerate(zip(ours, expected, strict=True)):
        if not is_listed_defect(theirs):
            assert_same(mine, theirs, seed)


def layouts(device):
    volume = torch.zeros(4, 4, 4, 3, device=device).permute(3, 0, 1, 2)
    image = torch.zeros(8, 8, 3, dtype=torch.uint8).permute(2, 0, 1)[None]
    return {
        "volume": F.max_pool3d(volume, 2),
        "image": F.interpolate(image, 5, mode="bilinear", antialias=True),
    }


def test_channels_stay_last_without_a_batch_where_pytorch_keeps_them(device, stock):
    with transom.enabled():
        ours = outcome(layouts, device)
    assert_same(ours, stock(outcome, layouts, device), device)
    volume = torch.zeros(4, 4, 4, 3, device=device).permute(3, 0, 1, 2)
    assert transom.functional.max_pool3d(volume, 2).stride() == (1, 12, 6, 3)


@pytest.mark.skipif(not hasattr(torch.Tensor, "refine_names"), reason="this PyTorch has no names")
@pytest.mark.filterwarnings("ignore:Named tensors")
@pytest.mark.parametrize("needs_gradient", [False, True])
def test_names_are_kept(needs_gradient, device):
    x = torch.randn(2, 96, 40, 40, device=device, requires_grad=needs_gradient)
    expected = F.max_pool2d(x, 2)
    with transom.enabled():
        ours = F.max_pool2d(x.refine_names(*"NCHW"), 2)
    assert ours.names == tuple("NCHW")
    assert torch.equal(ours.rename(None), expected)


def test_the_functions_stay_pytorchs_own_objects(python):
    script = """
import torch, transom
from torch import max_pool2d
from torch.nn.functional import linear

table = {max_pool2d: "pool", linear: "linear"}
transom.enable(linear=True)
max_pool2d(input=torch.ones(1, 2, 2), kernel_size=2), linear(torch.ones(2), weight=torch.ones(2, 2))
print(table[torch.max_pool2d], table[torch.nn.functional.linear], *transom.report().calls)
"""
    assert python("-c", script).split() == ["pool", "linear", "linear", "max_pool2d"]
