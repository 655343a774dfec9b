"""Sums of up to millions of terms of one sign, whose roundings add up instead of cancelling."""

import math

import pytest
import torch
from torch import bfloat16, float16, float32, float64

import transom
from transom import functional as T

from .problems import Problem
from .verify import Breadth, Verifier

pytestmark = pytest.mark.cuda

CL = "channels_last"


def window(kernel_size, **others):
    return {"kernel_size": kernel_size, "stride": 1, **others}


def resize(size, mode, **others):
    return {"size": size, "mode": mode, **others}


# (operator, shape, arguments, layout)
FORWARD = {
    "global": ("adaptive_avg_pool2d", (1, 1, 2048, 2048), {"output_size": 1}),
    "global-row": ("adaptive_avg_pool2d", (1, 2, 1, 3_000_000), {"output_size": 1}, CL),
    "global-many": ("adaptive_avg_pool1d", (1, 100, 70_001), {"output_size": 1}),
    "bins": ("adaptive_avg_pool2d", (1, 1, 3001, 2003), {"output_size": (2, 3)}),
    "tall": ("avg_pool2d", (1, 4, 20_020, 6), window((20_000, 4)), CL),
    "wide": ("avg_pool2d", (1, 1, 6, 3020), window((4, 3000))),
    "deep": ("avg_pool3d", (1, 1, 3002, 3, 3), window((3000, 2, 2))),
    "volume": ("avg_pool3d", (1, 1, 101, 101, 5), window((100, 100, 3))),
    "antialias": ("interpolate", (1, 1, 3000, 1500), resize(1, "bilinear", antialias=True)),
    "antialias-row": ("interpolate", (1, 1, 2_000_000), resize(1, "linear", antialias=True)),
}
BACKWARD = {
    "nearest": ("interpolate", (1, 1, 1, 1), resize((8, 400_000), "nearest")),
    "bilinear": ("interpolate", (1, 1, 1, 2), resize((1000, 200), "bilinear")),
    "antialias": ("interpolate", (1, 1, 2, 1), resize((3000, 20), "bicubic", antialias=True)),
    "trilinear": ("interpolate", (1, 4, 1, 1, 1), resize((100, 100, 8), "trilinear"), CL),
    "adaptive": ("adaptive_avg_pool2d", (1, 1, 1, 1), {"output_size": (1000, 200)}),
    "average": ("avg_pool1d", (1, 1, 3999), window(2000)),
    "average-volume": ("avg_pool3d", (1, 1, 47, 47, 1), window((24, 24, 1))),
    "max": ("max_pool2d", (1, 1, 5999, 1), window((3000, 1), return_indices=True)),
    "max-row": ("max_pool1d", (1, 1, 2399), window(1200, return_indices=True)),
    "max-volume": ("max_pool3d", (1, 1, 47, 47, 1), window((24, 24, 1), return_indices=True)),
}


def constant(shape, dtype):
    return torch.full(shape, 288.4, dtype=dtype)


def offset(shape, dtype):
    noise = torch.randn(shape, dtype=float64, generator=torch.Generator().manual_seed(0))
    return (noise * 0.3 + 288.4).to(dtype)


def verifier_of(case, dtype, values):
    op, shape, *others = case
    problem = Problem(op, shape, dtype, *others)
    return Verifier(problem, "cuda", [values(shape, dtype)], Breadth.ONE_MORE_VARIANT)


@pytest.mark.parametrize("dtype", [float32, float64], ids=str)
@pytest.mark.parametrize("name", FORWARD)
def test_forward(name, dtype):
    for values in (constant, offset):
        verifier_of(FORWARD[name], dtype, values).forward()


@pytest.mark.parametrize("dtype", [float16, bfloat16], ids=str)
def test_forward_in_16_bits(dtype):
    verifier_of(FORWARD["global-row"], dtype, constant).forward()


@pytest.mark.parametrize("values", [constant, offset])
@pytest.mark.parametrize("dtype", [float32, float64], ids=str)
def test_a_batch_that_leaves_each_thread_thousands_of_taps(dtype, values):
    row = values((1, 1, 2**22), dtype)
    exact = math.fsum(row.flatten().tolist()) / row.numel()
    means = T.adaptive_avg_pool1d(row.cuda().expand(512, 1, -1), 1).double()
    assert (means - exact).abs().max() <= 256 * torch.finfo(dtype).eps / 2 * exact


def peaked(shape, dtype):
    """Its middle wins every window that holds it."""
    values = torch.zeros(shape, dtype=dtype)
    values.view(-1)[values.numel() // 2] = 1
    return values


@pytest.mark.parametrize("dtype", [float32, float64], ids=str)
@pytest.mark.parametrize("name", BACKWARD)
def test_backward(name, dtype):
    verifier = verifier_of(BACKWARD[name], dtype, peaked)
    for values in (constant, offset):
        verifier.backward(values(verifier.plan().output_shape, dtype))


@pytest.mark.parametrize("values", [constant, offset])
@pytest.mark.parametrize("dtype", [float32, float64], ids=str)
def test_millions_of_maxima_with_one_winner(dtype, values):
    x = torch.zeros(1, 1, 1, 1, dtype=dtype, device="cuda")
    forward = transom.plan("adaptive_max_pool2d", x, (2000, 1000))._with_offsets()
    gradient = values(forward.output_shape, dtype)
    exact = math.fsum(gradient.flatten().tolist())
    upstream, offsets = gradient.cuda(), forward(x)[1]
    assert forward._backward(upstream).candidates == ("scatter", "general")
    for kernel in ("scatter", "general"):
        got = forward._backward(upstream, kernel)(upstream, offsets).item()
        assert abs(got - exact) <= 256 * torch.finfo(dtype).eps / 2 * exact, kernel


@pytest.mark.parametrize("name", ["tall", "wide", "volume"])
def test_a_long_sum_keeps_its_infinity(name):
    def with_infinity(shape, dtype):
        return constant(shape, dtype).where(peaked(shape, dtype) == 0, math.inf)

    verifier_of(FORWARD[name], float64, with_infinity).forward()


@pytest.mark.parametrize("side", [180, 256, 600, 2000])
def test_area_rounds_many_bytes_exactly_in_interpolate_and_preprocess(side):
    """Each image's mean is at a tie, or one byte's worth to either side."""
    cases = [(low, excess) for low in (200, 201) for excess in (-1, 0, 1)]
    images = torch.empty(len(cases), 1, side, side, dtype=torch.uint8, device="cuda")
    for image, (low, excess) in zip(images, cases, strict=True):
        image.fill_(low).view(-1)[: side * side // 2 + excess] += 1
    wanted = [200, 200, 201, 201, 202, 202]
    assert transom.preprocess(images, 1, mode="area", dtype="uint8").flatten().tolist() == wanted
    assert T.interpolate(images, 1, mode="area").flatten().tolist() == wanted
    for kernel in transom.plan("interpolate", images, 1, mode="area").candidates:
        plan = transom.plan("interpolate", images, 1, mode="area", kernel=kernel)
        assert plan(images).flatten().tolist() == wanted, kernel
