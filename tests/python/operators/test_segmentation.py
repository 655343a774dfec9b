"""The fused operators against their two steps in float64."""

import math
from random import Random

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import transom
from transom.functional import interpolate_argmax, interpolate_cross_entropy

from . import reference
from .arrays import Placed
from .test_random import LAYOUTS, VIEWS

LINEAR = {1: "linear", 2: "bilinear", 3: "trilinear"}
FLOATS = [torch.float32, torch.float32, torch.bfloat16, torch.float16, torch.float64]


def widened(x):
    return x.detach().cpu().to(torch.promote_types(x.dtype, torch.float32))


def two_steps(x, target, incoming, resize, **loss):
    """The logits, the loss and the gradient, at the coordinates that `interpolate` has."""
    x, resize = widened(x), {"size": target.shape[1:], **resize}
    resized = reference.forward("interpolate", [x], resize)[0].values
    logits = torch.tensor(resized.astype(np.float64), requires_grad=True)
    if loss.get("weight") is not None:
        loss["weight"] = loss["weight"].cpu().double()
    value = F.cross_entropy(logits, target.cpu().long(), **loss)
    (shares,) = torch.autograd.grad(value, logits, incoming.cpu().double())
    gradient = reference.backward("interpolate", x, resize, shares).values
    return logits.detach(), value.detach(), torch.tensor(gradient.astype(np.float64))


def assert_within(actual, expected, share, least=0.0):
    limits = torch.finfo(actual.dtype)
    largest = max(expected.nan_to_num(0, 0, 0).abs().max().item(), least)
    torch.testing.assert_close(
        actual.cpu().double(),
        expected,
        rtol=limits.eps,
        atol=share * largest + limits.tiny * limits.eps,
        equal_nan=True,
    )


def check(x, target, mode="bilinear", align_corners=None, **loss):
    resize = {"mode": mode, "align_corners": align_corners}
    tolerance = 1e-12 if x.dtype == torch.float64 else 1e-5
    x.requires_grad_()
    results = []
    for _ in range(2):
        value = interpolate_cross_entropy(x, target, **resize, **loss)
        incoming = (torch.rand(value.shape, generator=torch.manual_seed(0)) + 0.5).to(value)
        (gradient,) = torch.autograd.grad(value, x, incoming)
        results.append(
            (value.detach(), gradient, interpolate_argmax(x, target.shape[1:], **resize))
        )
    torch.testing.assert_close(*results, rtol=0, atol=0, equal_nan=True)
    value, gradient, labels = results[0]
    with torch.no_grad():
        alone = interpolate_cross_entropy(x, target, **resize, **loss)
    torch.testing.assert_close(alone, value, rtol=0, atol=0, equal_nan=True)

    logits, expected, expected_gradient = two_steps(x, target, incoming, resize, **loss)
    assert (value.dtype, gradient.dtype) == (widened(x).dtype, x.dtype)
    assert_within(value, expected, tolerance, least=1)
    assert_within(gradient, expected_gradient, 10 * tolerance, least=x.shape[1] == 1)
    chosen = logits.gather(1, labels.cpu()[:, None])[:, 0]
    assert (chosen >= logits.amax(1) - tolerance * logits[logits.isfinite()].abs().max()).all()
    return gradient


def drawn(shape, size, device, dtype=torch.float32):
    generator = torch.manual_seed(0)
    x = 3 * torch.randn(shape, generator=generator, dtype=torch.float64)
    return x.to(device, dtype), torch.randint(shape[1], (shape[0], *size)).to(device)


@pytest.mark.parametrize("seed", range(40))
def test_random_problem(seed, device, pytestconfig):
    for lap in range(pytestconfig.getoption("laps")):
        random = Random(f"{seed} {lap}")
        rank = random.choice([1, 2, 2, 2, 3])
        most = {1: 500, 2: 24, 3: 7}[rank]
        sides = [random.randint(1, random.choice([3, most, most])) for _ in range(rank)]
        size = [
            random.choice([side * random.randint(1, 5), random.randint(1, 4 * most)])
            for side in sides
        ]
        classes = random.randint(1, random.choice([4, 24, 150]))
        x, target = drawn(
            (random.randint(1, 3), classes, *sides), size, "cpu", random.choice(FLOATS)
        )
        ignored = random.choice([0, 255])
        target[torch.rand(target.shape) < 0.1] = ignored
        target = target.to(device, random.choice([torch.int64, torch.int32, torch.uint8]))
        modes = ["nearest", "nearest-exact", *[LINEAR[rank]] * 3, *["bicubic"] * (rank == 2)]
        mode = random.choice(modes)
        check(
            Placed.holding(x, rank, random.choice(LAYOUTS), random.choice(VIEWS), device).tensor,
            target.mT.contiguous().mT if random.random() < 0.2 else target,
            mode,
            None if mode.startswith("nearest") else random.random() < 0.5,
            weight=random.choice([None, torch.rand(classes).to(device) + 0.1]),
            ignore_index=ignored,
            reduction=random.choice(["none", "mean", "sum"]),
            label_smoothing=random.choice([0, 0, 0.1, 1]),
        )


@pytest.mark.sanitizer
@pytest.mark.parametrize(
    ("shape", "size", "mode", "layout"),
    [
        ((2, 19, 9, 11), (72, 88), "bilinear", torch.contiguous_format),
        ((2, 37, 30, 31), (65, 70), "bilinear", torch.channels_last),
        ((1, 3, 4, 5, 6), (9, 11, 35), "trilinear", torch.channels_last_3d),
        ((2, 21, 3, 7, 9), (7, 20, 27), "trilinear", torch.contiguous_format),
        ((1, 5, 70, 90), (9, 40), "bicubic", torch.contiguous_format),
        ((1, 4000, 2, 3), (7, 9), "bilinear", torch.contiguous_format),
        ((1, 2, 1, 2), (900, 1100), "bilinear", torch.contiguous_format),
    ],
    ids=["planar", "channels-last", "3d", "depth first", "shrinking", "many classes", "long sums"],
)
def test_typical_and_extreme_problems(shape, size, mode, layout, device):
    x, target = drawn(shape, size, device)
    gradient = check(x.contiguous(memory_format=layout), target, mode)
    assert gradient.is_contiguous(memory_format=layout)


def test_sums_of_equal_terms_stay_accurate(device):
    x, target = drawn((1, 5000, 1, 1), (3, 3), device)
    check(x.clamp(max=-9).index_fill(1, target[0, 0, :1], -8), target, label_smoothing=0.3)
    x, target = drawn((1, 3, 1, 1), (1500, 1500), device)
    check(x, target.fill_(1))


@pytest.mark.parametrize("smoothing", [0, 0.1])
def test_huge_logits_do_not_overflow(smoothing, device):
    x, target = drawn((1, 4, 3, 5), (12, 20), device)
    check(x * 1e30, target, "nearest", label_smoothing=smoothing)
    gradient = check(torch.full_like(x, 3e38), target, label_smoothing=smoothing)
    assert gradient.isfinite().all()
    x = (x * 1e30).requires_grad_()
    interpolate_cross_entropy(x, target, label_smoothing=smoothing).backward()
    assert x.grad.abs().max() < 1


def test_a_class_may_be_masked_by_minus_infinity(device):
    x, target = drawn((1, 4, 3, 5), (6, 10), device)
    x[:, 0] = -math.inf
    check(x, target.clamp(min=1), "nearest")


@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
@pytest.mark.parametrize("smoothing", [0, 0.1])
@pytest.mark.parametrize("batch", [0, 2])
def test_no_label_counts(batch, smoothing, reduction, device):
    x, target = drawn((batch, 3, 4, 4), (8, 8), device)
    options = {"reduction": reduction, "label_smoothing": smoothing}
    losses = (
        interpolate_cross_entropy(x.requires_grad_(), target.fill_(-100), **options),
        F.cross_entropy(F.interpolate(x, (8, 8), mode="bilinear"), target, **options),
    )
    results = [(loss, *torch.autograd.grad(loss.sum(), x)) for loss in losses]
    torch.testing.assert_close(*results, rtol=0, atol=0, equal_nan=True)
    assert interpolate_argmax(x, 5).shape == (batch, 5, 5)


@pytest.mark.sanitizer
@pytest.mark.parametrize("label", [3, -1, 1 << 32, -(1 << 62)])
def test_a_label_that_is_no_class(label, device):
    x, target = drawn((1, 3, 4, 4), (8, 8), device)
    target[0, 5, 6] = label
    if device == "cpu":
        with pytest.raises(transom.ArgumentError, match=f"from 0 to 2 .* got {label}"):
            interpolate_cross_entropy(x, target)
        return
    loss = interpolate_cross_entropy(x.requires_grad_(), target, weight=x.new_ones(3))
    loss.backward()
    assert loss.isnan()
    assert x.grad.isnan().any()


def test_a_nan_reaches_only_the_pixels_that_read_it(device):
    x, target = drawn((1, 3, 9, 40), (27, 120), device)
    x[0, 1, 4, 20] = math.nan
    loss = interpolate_cross_entropy(x.requires_grad_(), target, reduction="none")
    expected = F.cross_entropy(
        F.interpolate(x, (27, 120), mode="bilinear"), target, reduction="none"
    )
    assert torch.equal(loss.isnan(), expected.isnan())
    ours, theirs = (torch.autograd.grad(each.sum(), x)[0] for each in (loss, expected))
    assert torch.equal(ours.isnan(), theirs.isnan())


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64], ids=str)
def test_argmax_takes_the_first_of_equal_values_and_the_first_nan(dtype, device):
    choices = torch.tensor([-math.inf, -1, -0.0, 0.0, 0.0, -0.0, math.inf, math.nan, -math.nan])
    x = choices[torch.randint(9, (2, 4, 20, 21), generator=torch.manual_seed(0))].to(device, dtype)
    for size, mode in ((40, 42), "nearest"), ((20, 21), "bilinear"):
        expected = F.interpolate(x.cpu().float(), size).argmax(1)
        assert torch.equal(interpolate_argmax(x, size, mode=mode).cpu(), expected)


@pytest.mark.parametrize("dtype", ["uint8", np.int8, torch.int16, np.dtype("uint32"), "int64"])
def test_argmax_by_a_factor_in_any_integer_type(dtype, device):
    x, _ = drawn((2, 128, 7, 9), (1, 1), device, torch.float64)
    labels = interpolate_argmax(x, scale_factor=(2.6, 1.7), dtype=dtype)
    assert str(labels.dtype).removeprefix("torch.") in str(dtype)
    expected = F.interpolate(x, scale_factor=(2.6, 1.7), mode="bilinear").argmax(1)
    assert torch.equal(labels.cpu().long(), expected.cpu())
    out = torch.zeros(2, 15, 18, dtype=labels.dtype, device=device).mT
    assert interpolate_argmax(x, scale_factor=(2.6, 1.7), dtype=dtype, out=out) is out
    assert torch.equal(out.cpu().long(), expected.cpu())


def test_numpy_and_cupy(device):
    library = np if device == "cpu" else pytest.importorskip("cupy")
    x, target = drawn((2, 3, 5, 6), (11, 13), device)
    arrays = library.asarray(x), library.asarray(target)
    loss = interpolate_cross_entropy(*arrays, weight=library.asarray([1.0, 2.0, 3.0]))
    assert isinstance(loss, library.ndarray)
    assert (
        loss.item() == interpolate_cross_entropy(x, target, weight=x.new_tensor([1, 2, 3])).item()
    )
    flipped = interpolate_argmax(arrays[0][:, ::-1], (11, 13))
    assert flipped.tolist() == (2 - interpolate_argmax(x, (11, 13))).tolist()


X, TARGET = torch.zeros(2, 300, 4, 4), torch.zeros(2, 8, 8, dtype=torch.int64)


@pytest.mark.parametrize("device", ["cpu", "meta"])
@pytest.mark.parametrize(
    ("x", "target", "options", "message"),
    [
        (X.long(), TARGET, {}, "floating dtype"),
        (X[0, 0], TARGET[0, 0], {}, "3, 4 or 5 axes"),
        (X, TARGET.float(), {}, "int64, int32 or uint8"),
        (X, TARGET[:1], {}, "input's batch"),
        (X, TARGET[:, None], {}, "no axis of classes"),
        (X, TARGET[:, :0], {}, "only the batch axis"),
        (X, TARGET, {"mode": "area"}, "nearest, linear or cubic"),
        (X, TARGET, {"mode": "trilinear"}, "5 axes"),
        (X, TARGET, {"mode": "nearest", "align_corners": True}, "align_corners"),
        (X, TARGET, {"reduction": "batchmean"}, "'none', 'mean' or 'sum'"),
        (X, TARGET, {"label_smoothing": 1.5}, "from 0 to 1"),
        (X, TARGET, {"weight": torch.ones(3)}, r"weight must have shape \(300,\)"),
        (X, TARGET, {"weight": torch.ones(300, requires_grad=True)}, "must not need a gradient"),
        (X, None, {"size": 8, "dtype": "uint8"}, "last class, 299"),
        (X, None, {"size": 8, "dtype": "float32"}, "integer type"),
        (X, None, {"size": (8,)}, "each spatial axis"),
        (X, None, {}, "exactly one of size and scale_factor"),
    ],
)
def test_bad_arguments(x, target, options, message, device):
    options = {k: v.to(device) if torch.is_tensor(v) else v for k, v in options.items()}
    function = interpolate_argmax if target is None else interpolate_cross_entropy
    with pytest.raises(transom.ArgumentError, match=message):
        function(*[each.to(device) for each in (x, target) if each is not None], **options)
