"""The operators' own tests, on the Metal back end. Each shader passes subset.py as it compiles."""

import dataclasses
from random import Random

import pytest
import torch

from operators.problems import SEEDS, Problem, draw
from operators.test_hard_cases import *  # noqa: F403
from operators.test_long_sums import *  # noqa: F403
from operators.test_random import LAYOUTS, VIEWS
from operators.verify import Breadth, Verifier

del test_the_gradient_of_a_scale_factor_is_the_transpose  # noqa: F821  (It needs float64.)


def verify(problem, device, values=None):
    verifier = Verifier(problem, device, values, Breadth.EVERY_KERNEL)
    verifier.forward()
    random = Random(problem.seed)
    placement = (random.choice(LAYOUTS), random.choice(VIEWS))
    verifier.forward_into(*placement)
    if problem.dtype.is_floating_point and problem.op != "linear":
        verifier.backward(None, *placement)


@pytest.mark.parametrize(
    ("family", "seed"),
    [(family, seed) for family, count in SEEDS.items() for seed in range(count // 2)],
)
def test_random_problem(family, seed, device, pytestconfig):
    for lap in range(pytestconfig.getoption("laps")):
        for problem in draw(family, seed + lap * (SEEDS[family] // 2)):
            dtype = torch.float32 if problem.dtype == torch.float64 else problem.dtype
            verify(dataclasses.replace(problem, dtype=dtype), device)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize(
    ("op", "kwargs"),
    [
        ("max_pool2d", {"kernel_size": 3, "stride": 1, "return_indices": True}),
        ("interpolate", {"size": (7, 13)}),
    ],
    ids=str,
)
def test_maxima_and_copies_keep_subnormal_numbers(op, kwargs, dtype, device):
    limits = torch.finfo(dtype)
    steps = torch.randint(-9, 3, (1, 2, 9, 11), generator=torch.manual_seed(0))
    values = (steps.double() * limits.tiny * limits.eps).to(dtype)
    Verifier(Problem(op, values.shape, dtype, kwargs), device, [values]).forward()
