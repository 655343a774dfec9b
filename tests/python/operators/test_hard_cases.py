"""Small inputs that have broken other libraries, each with its right result, on every kernel."""

import itertools
import math

import pytest
import torch
from torch import bfloat16, float32, float64, int8, int16, uint8
from torch.testing import assert_close

import transom
from transom import functional as T

from .problems import Problem
from .verify import Verifier, as_tuple

CL = "channels_last"
NAN = math.nan


def ar(*shape, dtype=float32):
    return torch.arange(math.prod(shape)).reshape(shape).to(dtype)


@pytest.fixture(params=["contiguous", CL])
def layout(request):
    return request.param


@pytest.fixture
def case(device, layout):
    def make(op, x, *others, **kwargs):
        problem = Problem(op, tuple(x.shape), x.dtype, kwargs, layout, data="given")
        return Verifier(problem, device, [x, *others])

    return make


def assert_all(results, *wanted, exact=True):
    """Each kernel's results equal the wanted values, which are broadcast."""
    assert results
    tolerance = {"rtol": 0, "atol": 0} if exact else {}
    for result in results:
        for got, want in zip(as_tuple(result), wanted, strict=True):
            want = torch.as_tensor(want, dtype=got.dtype).expand(got.shape)
            assert_close(got, want, equal_nan=True, **tolerance)


def gradient_of_sum(verifier):
    verifier.backward()  # Ones would hide a permutation.
    return verifier.backward(torch.ones(verifier.plan().output_shape, dtype=verifier.problem.dtype))


def test_ceil_mode_window_past_the_input(case):
    window = {"kernel_size": (1, 2), "stride": 2, "padding": (0, 1), "ceil_mode": True}
    pool = case("avg_pool2d", torch.ones(1, 1, 4, 4), **window)
    assert pool.plan().output_shape == (1, 1, 2, 3)
    assert_all(pool.forward(), [0.5, 1, 0.5])


def test_overhang_is_not_in_the_divisor(case):
    pool = case(
        "avg_pool1d", torch.ones(1, 1, 9), kernel_size=7, stride=3, padding=3, ceil_mode=True
    )
    assert_all(pool.forward(), [4 / 7, 1, 6 / 7, 1 / 2], exact=False)


@pytest.mark.parametrize("return_indices", [False, True])
def test_window_wholly_in_padding(case, return_indices):
    window = {"kernel_size": 3, "stride": 6, "padding": 1, "dilation": 2, "ceil_mode": True}
    pool = case("max_pool2d", ar(1, 2, 1, 8), **window, return_indices=return_indices)
    assert_all(pool.forward(), *(-math.inf, -1)[: 1 + return_indices])
    assert_all(gradient_of_sum(pool), 0)


@pytest.mark.parametrize("dtype", [float32, bfloat16], ids=str)
@pytest.mark.parametrize(
    ("op", "kwargs"),
    [("max_pool2d", {"kernel_size": 2}), ("adaptive_max_pool2d", {"output_size": 1})],
)
def test_the_last_nan_wins_in_every_channel(case, op, kwargs, dtype):
    x = torch.tensor([[1, NAN], [NAN, 2]], dtype=dtype).expand(1, 19, 2, 2)
    assert_all(case(op, x, **kwargs, return_indices=True).forward(), NAN, 2)
    assert_all(case(op, x, **kwargs).forward(), NAN)


def test_all_minus_infinity_gives_the_first_index(case):
    x = torch.full((1, 2, 4, 2, 2), -math.inf)
    pool = case("max_pool3d", x, kernel_size=2, return_indices=True)
    assert_all(pool.forward(), -math.inf, [[[0]], [[8]]])


@pytest.mark.parametrize(
    ("dtype", "channels", "side"), [(int8, 2, 12), (uint8, 3, 16), (int16, 2, 182)]
)
def test_indices_are_wider_than_the_data(case, dtype, channels, side):
    x = ar(1, channels, side, side, dtype=dtype)
    wanted = torch.nn.functional.max_pool2d(x.float(), 2, return_indices=True)
    assert_all(case("max_pool2d", x, kernel_size=2, return_indices=True).forward(), *wanted)


def test_the_gradient_remembers_the_padding(case):
    pool = case("avg_pool2d", ar(1, 2, 4, 4), kernel_size=2, stride=1, padding=1)
    assert_all(gradient_of_sum(pool), 1)


EVERY_OPERATOR = [
    ("max_pool2d", {"kernel_size": 3, "stride": 2, "padding": 1}),
    ("max_pool1d", {"kernel_size": 2, "return_indices": True}),
    ("max_pool3d", {"kernel_size": 2}),
    ("avg_pool1d", {"kernel_size": 2}),
    ("avg_pool2d", {"kernel_size": 3, "stride": 1, "padding": 1}),
    ("avg_pool3d", {"kernel_size": 2}),
    *(
        (f"adaptive_{kind}_pool{n}d", {"output_size": 3})
        for kind in ("max", "avg")
        for n in (1, 2, 3)
    ),
    *(
        ("interpolate", {"size": (7, 3), "mode": m})
        for m in ("nearest", "bilinear", "bicubic", "area")
    ),
    ("interpolate", {"size": (7, 3), "mode": "lanczos", "antialias": True}),
]


def shape_for(op, leading, sides):
    return (*leading, *sides[: 2 if op == "interpolate" else int(op[-2])])


@pytest.mark.parametrize(("op", "kwargs"), EVERY_OPERATOR, ids=str)
@pytest.mark.slow
def test_transposed_input_and_gradient(op, kwargs, device):
    shape = shape_for(op, (2, 3), (6, 5, 4))
    verifier = Verifier(Problem(op, shape, float32, kwargs, "transposed"), device)
    verifier.forward()
    verifier.backward()


@pytest.mark.parametrize("order", [*itertools.permutations((1, 2, 3, 4))], ids=str)
def test_global_average_of_axes_in_any_order(order, device):
    stored = torch.randn(2, 3, 5, 1, 7, generator=torch.manual_seed(0)).to(device)
    x = stored.permute(0, *order).requires_grad_()
    ours, theirs = T.adaptive_avg_pool3d(x, 1), x.mean((2, 3, 4), keepdim=True)
    assert_close(ours, theirs)
    assert_close(*(torch.autograd.grad(y, x, theirs) for y in (ours, theirs)))


def test_channels_last_images_an_odd_stride_apart(device):
    stored = torch.randn(300, 5777, generator=torch.manual_seed(0)).to(device, torch.float16)
    x = stored[:, :-1].view(300, 19, 19, 16).permute(0, 3, 1, 2)
    plan = transom.plan("max_pool2d", x, 9, 1, 4)
    assert torch.equal(plan(x), T.max_pool2d(x.contiguous(), 9, 1, 4))


@pytest.mark.parametrize(("op", "kwargs"), EVERY_OPERATOR, ids=str)
def test_broadcast_input_and_gradient(op, kwargs, device):
    plane = torch.randn(shape_for(op, (1, 1), (6, 5, 4)), generator=torch.manual_seed(0))
    expanded = plane.to(device).expand(2, 3, *plane.shape[2:])
    results = []
    for x in (expanded, expanded.contiguous()):
        output = as_tuple(getattr(T, op)(x.requires_grad_(), **kwargs))[0]
        ones = torch.ones((), device=device).expand(output.shape)
        ones = ones.contiguous() if results else ones
        results.append((output, *torch.autograd.grad(output, x, ones)))
    assert_close(*results)


@pytest.mark.parametrize(("op", "kwargs"), EVERY_OPERATOR, ids=str)
def test_empty_batch(op, kwargs, device):
    x = torch.empty(shape_for(op, (0, 3), (4, 4, 4)), device=device, requires_grad=True)
    results = as_tuple(getattr(T, op)(x, **kwargs))
    sides = transom.output_shape(op, (1, *x.shape[1:]), **kwargs)[1:]
    assert all(result.shape == (0, *sides) for result in results)
    results[0].sum().backward()
    assert x.grad.shape == x.shape


def test_adaptive_windows_that_do_not_divide(case):
    pool = case("adaptive_max_pool2d", ar(1, 1, 5, 5), output_size=3)
    assert_all(pool.forward(), [[6, 8, 9], [16, 18, 19], [21, 23, 24]])


def test_a_half_precision_sum_does_not_stall(case):
    x = torch.ones(1, 1, 16, 16, 32, dtype=bfloat16)
    assert_all(case("adaptive_avg_pool3d", x, output_size=(1, 1, 2)).forward(), 1)


def test_a_half_precision_gradient_does_not_stall(case):
    pool = case("adaptive_avg_pool2d", torch.ones(1, 1, 1, 1, dtype=bfloat16), output_size=64)
    assert_all(gradient_of_sum(pool), 4096)


def test_overflow_in_window_arithmetic_is_refused(device):
    x = ar(1, 2, 3).to(device)
    with pytest.raises(transom.ArgumentError, match=r"max_pool1d: .*kernel_size"):
        T.max_pool1d(x, 2**62, padding=2**40, dilation=2**40, ceil_mode=True)


def test_a_huge_dilation_of_one_tap_is_valid(case):
    x = ar(1, 2, 3, 4)
    pool = case("max_pool2d", x, kernel_size=1, dilation=2**31 - 1, ceil_mode=True)
    assert_all(pool.forward(), x)


def test_nearest_at_a_pixel_boundary(case):
    resize = case("interpolate", ar(1, 1, 20), size=6, mode="nearest-exact")
    assert_all(resize.forward(), [1, 5, 8, 11, 15, 18])


@pytest.mark.parametrize("dtype", [float32, float64, uint8], ids=str)
def test_nearest_coordinates_are_float32(case, dtype):
    results = case("interpolate", ar(1, 1, 26, dtype=dtype), size=22).forward()
    assert_all([result[..., 11] for (result,) in results], 12)


@pytest.mark.parametrize(("channels", "width"), [(1, 1), (4, 3), (3, 200)])
def test_nearest_does_not_depend_on_the_layout(case, channels, width):
    x = ar(4, 1).expand(1, channels, 4, width)
    rows = torch.tensor([0, 0, 0, 1, 1, 2, 2, 3])[:, None]
    assert_all(case("interpolate", x, scale_factor=2.05).forward(), rows)


@pytest.mark.parametrize(("shape", "mode"), [((1, 1, 3), "nearest"), ((1, 1, 1, 3), "bicubic")])
def test_the_gradient_of_a_scale_factor_is_the_transpose(shape, mode, device):
    x = ar(*shape, dtype=float64).to(device).requires_grad_()
    assert torch.autograd.gradcheck(lambda x: T.interpolate(x, scale_factor=1.3, mode=mode), x)


def test_the_output_size_is_floored(device):
    assert T.interpolate(ar(1, 1, 88).to(device), scale_factor=120 / 88).shape == (1, 1, 119)


def test_coordinates_past_what_float32_holds(device):
    length = 2**22 + 4
    x = (torch.arange(length, device=device) % 2).float().view(1, 1, -1)
    kwargs = {"size": 2 * length, "mode": "linear"}
    kernels = transom.plan("interpolate", x, **kwargs).candidates
    results = [transom.plan("interpolate", x, **kwargs, kernel=kernel)(x) for kernel in kernels]
    assert_all([r[0, 0, 1:-3].view(-1, 4).cpu() for r in results], [0.25, 0.75, 0.75, 0.25])


def test_nearest_on_long_signals_whose_items_lie_apart(device):
    x = ar(5, 3, 4501).to(device)[:, :2]
    assert torch.equal(T.interpolate(x, scale_factor=3), x.repeat_interleave(3, -1))


def test_an_output_of_one_pixel(case):
    assert_all(case("interpolate", ar(1, 1, 2, 2), size=1, mode="bilinear").forward(), 1.5)


def test_antialias_to_a_width_of_one(case):
    x = (10 * ar(8, 1)).expand(1, 1, 8, 4)
    resize = case("interpolate", x, size=(4, 1), mode="bilinear", antialias=True)
    assert_all(resize.forward(), [[50 / 7], [25], [45], [440 / 7]], exact=False)


@pytest.mark.parametrize("antialias", [False, True])
def test_uint8_to_one_pixel(case, antialias):
    x = torch.randint(256, (1, 3, 8, 8), dtype=uint8, generator=torch.manual_seed(0))
    kwargs = {"size": 1, "mode": "bilinear", "antialias": antialias}
    (wanted,) = case("interpolate", x.float(), **kwargs).forward()[0]
    for (result,) in case("interpolate", x, **kwargs).forward():
        assert (result - wanted).abs().max() <= 1


def test_uint8_overshoot_saturates(case):
    x = torch.tensor([[[[0, 0, 255, 255]]]], dtype=uint8)
    resize = case("interpolate", x, size=(1, 8), mode="bicubic")
    assert_all(resize.forward(), [0, 0, 0, 58, 197, 255, 255, 255])


@pytest.mark.parametrize(
    ("shape", "kwargs", "named"),
    [
        *(((1, 1, 4, 4), {"size": size}, "size|output") for size in (-1, 0, 2**62)),
        *(((1, 1, 4, 4), {"scale_factor": f}, "scale_factor") for f in (NAN, 1e20, -1e20, 0.1)),
        ((1, 1, 0, 4), {"size": 2}, "empty"),
    ],
    ids=str,
)
@pytest.mark.parametrize("mode", ["nearest", "bilinear"])
def test_bad_sizes_are_refused(shape, kwargs, named, mode, device):
    with pytest.raises(transom.ArgumentError, match=f"interpolate: .*({named})"):
        T.interpolate(torch.ones(shape, device=device), mode=mode, **kwargs)


@pytest.mark.parametrize("dtype", [float32, uint8], ids=str)
@pytest.mark.parametrize(("sides", "size"), [((2, 4200), (2, 4)), ((2500, 9), (4, 5))])
def test_an_antialiased_shrink_beyond_shared_memory(sides, size, dtype, layout, device):
    kwargs = {"size": size, "mode": "bicubic", "antialias": True}
    verifier = Verifier(Problem("interpolate", (1, 3, *sides), dtype, kwargs, layout), device)
    verifier.forward()
    if dtype.is_floating_point:
        verifier.backward()


def test_linear_with_a_vector_of_weights(device):
    x, weight, bias = (torch.ones(shape, device=device) for shape in ((8, 4), (4,), ()))
    assert_close(T.linear(x, weight, bias).cpu(), torch.full((8,), 5.0))


def test_linear_without_input_features(device):
    x, weight, bias = (t.to(device) for t in (torch.ones(2, 0), torch.ones(3, 0), ar(3)))
    assert_close(T.linear(x, weight, bias), bias.expand(2, 3))
    assert_close(T.linear(x, weight).cpu(), torch.zeros(2, 3))
