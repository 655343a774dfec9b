"""Long sums of constant and of offset data. Their roundings do not cancel, as around zero."""

import pytest
import torch

from transom import functional as T

from .problems import Problem
from .verify import Verifier

LAST = "channels_last"
# (operator, shape, arguments, layout)
FORWARD = {
    "global": ("adaptive_avg_pool2d", (1, 1, 1500, 1500), {"output_size": 1}, "contiguous"),
    "narrow-pixels": ("adaptive_avg_pool2d", (1, 2, 1, 1_000_000), {"output_size": 1}, LAST),
    "wide-pixels": ("adaptive_avg_pool2d", (1, 32, 90, 90), {"output_size": 1}, LAST),
    "sliding": ("avg_pool1d", (1, 16, 4020), {"kernel_size": 4000, "stride": 1}, LAST),
    "antialias": (
        "interpolate",
        (1, 1, 20_000, 16),
        {"size": (1, 16), "mode": "bilinear", "antialias": True},
        "contiguous",
    ),
}
BACKWARD = {
    "nearest": ("interpolate", (1, 1, 1, 1), {"size": (8, 250_000)}, "contiguous"),
    "bilinear": ("interpolate", (1, 16, 1, 2), {"size": (4000, 2), "mode": "bilinear"}, LAST),
    "average": ("adaptive_avg_pool1d", (1, 3, 2), {"output_size": 20_000}, "contiguous"),
    "maximum": ("adaptive_max_pool2d", (1, 1, 1, 1), {"output_size": 1000}, "contiguous"),
}
settings = pytest.mark.parametrize(
    ("data", "dtype"),
    [("constant", torch.float32), ("offset", torch.float32), ("constant", torch.float64)],
    ids=str,
)


def values_of(data, shape, dtype):
    if data == "constant":
        return torch.full(shape, 0.1, dtype=dtype)
    return torch.randn(shape, dtype=dtype, generator=torch.manual_seed(0)) * 0.3 + 288.4


def verifier_of(case, data, dtype, device):
    op, shape, kwargs, layout = case
    problem = Problem(op, shape, dtype, kwargs, layout)
    return Verifier(problem, device, [values_of(data, shape, dtype)])


@settings
@pytest.mark.parametrize("name", FORWARD)
def test_a_long_window(name, data, dtype, device):
    verifier_of(FORWARD[name], data, dtype, device).forward()


@settings
@pytest.mark.parametrize("name", BACKWARD)
def test_the_gradient_of_an_input_with_many_readers(name, data, dtype, device):
    verifier = verifier_of(BACKWARD[name], data, dtype, device)
    verifier.backward(values_of(data, verifier.plan().output_shape, dtype))


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_a_constant_stays_constant_through_millions_of_antialiased_taps(mode, device):
    x = torch.full((1, 1, 1, 2_000_000), 288.4, device=device)
    result = T.interpolate(x, (1, 2), mode=mode, antialias=True)
    torch.testing.assert_close(result, x[..., :2], rtol=256 * 2**-24, atol=0)
