"""One typical problem for each family of kernels: the set that runs under compute-sanitizer."""

import re

import pytest
import torch
from torch import bfloat16, float16, float32, float64, uint8

from .problems import Problem
from .verify import Breadth, Verifier

CL = "channels_last"


def window(kernel_size, stride, padding=0, **others):
    return {"kernel_size": kernel_size, "stride": stride, "padding": padding, **others}


def resize(size, mode, **others):
    return {"size": size, "mode": mode, **others}


def linear(rows, outputs, features, dtype, layout="contiguous"):
    others = ((outputs, features), (outputs,))
    return Problem("linear", (rows, features), dtype, layout=layout, other_shapes=others)


TYPICAL = {
    "max-planar": Problem("max_pool2d", (2, 3, 40, 112), float16, window(3, 2, 1), data="ties"),
    "max-disjoint": Problem("max_pool2d", (2, 3, 30, 64), float32, window(2, 2)),
    "max-odd": Problem("max_pool2d", (2, 5, 55, 55), bfloat16, window(3, 2, ceil_mode=True)),
    "max-dilated": Problem(
        "max_pool2d", (3, 61, 150), float32, window(5, 1, 2, dilation=2, return_indices=True)
    ),
    "max-small-planes": Problem("max_pool2d", (2, 37, 19, 19), float16, window(13, 1, 6)),
    "max-channels-last": Problem("max_pool2d", (2, 64, 18, 21), bfloat16, window(3, 2, 1), CL),
    "max-three-channels": Problem("max_pool2d", (1, 3, 45, 131), uint8, window(3, 1, 1), CL),
    "max-large": Problem("max_pool2d", (1, 2, 90, 170), float32, window(25, 1, 12), data="special"),
    "max-large-channels-last": Problem("max_pool2d", (1, 16, 30, 37), float16, window(9, 1, 4), CL),
    "max-very-large-channels-last": Problem(
        "max_pool2d", (1, 16, 70, 75), bfloat16, window(61, 1, 30), CL, data="special"
    ),
    "max-large-dilated": Problem(
        "max_pool2d", (2, 130, 150), float32, window(35, 2, 17, dilation=3, return_indices=True)
    ),
    "max-huge": Problem("max_pool2d", (2, 230, 260), float32, window(100, 100, 50)),
    "max-1d": Problem("max_pool1d", (2, 3, 2048), float16, window(5, 1, 2, return_indices=True)),
    "max-3d": Problem("max_pool3d", (1, 2, 9, 14, 40), float32, window(3, 2, 1)),
    "max-3d-channels-last": Problem("max_pool3d", (1, 16, 7, 9, 11), bfloat16, window(3, 1, 1), CL),
    "max-global": Problem("adaptive_max_pool2d", (2, 136, 7, 7), bfloat16, {"output_size": 1}, CL),
    "max-many-small-planes": Problem(
        "max_pool2d", (7, 311, 19, 19), float16, window(9, 1, 4), data="special"
    ),
    "max-many-small-images": Problem(
        "max_pool2d", (5, 320, 20, 20), bfloat16, window(9, 1, 4), CL, data="ties"
    ),
    "max-bands": Problem("max_pool3d", (1, 9, 45, 30, 33), float32, window(4, 1, 1)),
    "max-stepped": Problem(
        "max_pool2d", (2, 3, 9, 11), float64, window(3, 2), "transposed", "stepped"
    ),
    "avg-planar": Problem(
        "avg_pool2d", (2, 3, 28, 56), float32, window(3, 1, 1, count_include_pad=False)
    ),
    "avg-channels-last": Problem("avg_pool2d", (2, 24, 17, 17), float16, window(3, 1, 1), CL),
    "avg-large": Problem("avg_pool2d", (1, 2, 100, 140), float32, window(31, 1, 15), data="spikes"),
    "avg-large-channels-last": Problem(
        "avg_pool2d", (1, 19, 60, 66), float16, window(51, 1, 25, count_include_pad=False), CL
    ),
    "avg-many-divisors": Problem(
        "avg_pool2d", (3, 90, 33, 33), float16, window(31, 1, 15, count_include_pad=False)
    ),
    "avg-3d-channels-last": Problem("avg_pool3d", (2, 24, 9, 28, 29), bfloat16, window(2, 1), CL),
    "avg-global": Problem("adaptive_avg_pool2d", (3, 70, 7, 7), float16, {"output_size": 1}),
    "avg-one-plane": Problem("adaptive_avg_pool2d", (1, 1, 600, 700), float32, {"output_size": 1}),
    "avg-bins": Problem("adaptive_avg_pool2d", (2, 5, 55, 57), float32, {"output_size": 6}),
    "avg-mixed": Problem(
        "adaptive_avg_pool2d", (2, 5, 13, 50), bfloat16, {"output_size": (29, 21)}
    ),
    "nearest": Problem("interpolate", (2, 3, 20, 24), float16, resize((40, 48), "nearest")),
    "nearest-odd": Problem(
        "interpolate", (1, 3, 5, 9, 11), uint8, resize((7, 13, 23), "nearest-exact")
    ),
    "same-size": Problem("interpolate", (2, 3, 37, 51), float16, resize((37, 51), "bilinear")),
    "bilinear-up": Problem("interpolate", (1, 3, 15, 20), float32, resize((120, 160), "bilinear")),
    "bilinear-down": Problem("interpolate", (1, 3, 90, 130), uint8, resize((37, 56), "bilinear")),
    "bilinear-from-one": Problem("interpolate", (2, 9, 1, 1), float32, resize(60, "bilinear")),
    "bilinear-channels-last": Problem(
        "interpolate", (1, 32, 19, 19), bfloat16, resize(33, "bilinear", align_corners=True), CL
    ),
    "trilinear": Problem("interpolate", (1, 2, 7, 7, 7), float32, resize(32, "trilinear")),
    "uint8-3d": Problem("interpolate", (1, 2, 9, 8, 7), uint8, resize(5, "trilinear")),
    "uint8-3d-large": Problem(
        "interpolate", (1, 1, 3, 260, 270), uint8, resize((2, 150, 90), "trilinear")
    ),
    "antialias": Problem(
        "interpolate", (1, 3, 97, 140), float32, resize((40, 66), "bicubic", antialias=True)
    ),
    "antialias-bands": Problem(
        "interpolate", (9, 3, 541, 37), float32, resize((297, 20), "bicubic", antialias=True)
    ),
    "antialias-photograph": Problem(
        "interpolate", (1, 3, 187, 250), uint8, resize((64, 85), "bicubic", antialias=True), CL
    ),
    "linear-one-row": linear(1, 70, 1024, float32),
    "linear-half": linear(5, 83, 2048, bfloat16),
    "linear-odd": linear(16, 33, 517, float16),
    "linear-transposed": linear(3, 200, 1100, float32, "transposed"),
    "linear-transposed-odd": linear(16, 77, 517, bfloat16, "transposed"),
    "linear-transposed-large": linear(16, 600, 1024, float32, "transposed"),
    "linear-long": linear(9, 21, 3592, float16),
    "linear-long-odd": linear(16, 19, 3301, float32),
    "linear-double": linear(3, 9, 300, float64),
}


SLOW_TO_COMPILE = (
    "max-large",
    "max-many",
    "max-bands",
    "max-small-planes",
    "max-3d",
    "avg-large",
    "avg-many",
)


def verify(problem, device, breadth):
    verifier = Verifier(problem, device, breadth=breadth)
    verifier.forward()
    if problem.dtype.is_floating_point and problem.op != "linear":
        verifier.backward()


@pytest.mark.parametrize(
    "name",
    [pytest.param(n, marks=[pytest.mark.slow] * n.startswith(SLOW_TO_COMPILE)) for n in TYPICAL],
)
def test_on_every_kernel(name, device, pytestconfig):
    every = pytestconfig.getoption("every_variant")
    verify(TYPICAL[name], device, Breadth.EVERY_VARIANT if every else Breadth.ONE_MORE_VARIANT)


@pytest.mark.parametrize(
    "name",
    [
        "max-planar",
        "max-channels-last",
        "max-three-channels",
        "max-very-large-channels-last",
        "max-1d",
        "max-3d-channels-last",
        "avg-3d-channels-last",
        "avg-bins",
        "nearest-odd",
    ],
)
@pytest.mark.parametrize("view", ["dense", "sliced"])
def test_with_the_output_in_the_other_layout(name, view, device):
    problem = TYPICAL[name]
    other = "contiguous" if problem.layout == CL else CL
    verifier = Verifier(problem, device)
    verifier.forward_into(other, view)
    if problem.dtype.is_floating_point:
        for layout in (other, problem.layout):
            verifier.backward(None, layout, view)


@pytest.mark.cuda
@pytest.mark.sanitizer
@pytest.mark.parametrize("name", TYPICAL)
def test_on_the_chosen_kernel(name):
    verify(TYPICAL[name], "cuda", Breadth.CHOSEN_KERNEL)


@pytest.mark.cuda
def test_the_typical_problems_choose_every_kernel():
    chosen, listed = set(), set()
    for problem in TYPICAL.values():
        plan = Verifier(problem, "cuda").plan()
        chosen.add(plan.kernel)
        listed |= {plan.kernel, *re.findall(r"^  (\w+) ", plan.explain(), re.MULTILINE)}
        if problem.dtype.is_floating_point and problem.op != "linear":
            gradient = torch.empty(plan.output_shape, dtype=problem.dtype, device="cuda")
            recording = plan._with_offsets() if "max" in problem.op else plan
            chosen.add(recording._backward(gradient).kernel)
    assert chosen == listed
