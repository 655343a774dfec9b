"""transom.nn."""

import copy
import io
import pickle
import pickletools
import weakref

import numpy as np
import pytest
import torch

import transom
from transom import ArgumentError, nn

from .common import Call, assert_equal, counted, with_gradient

MODULES = [
    *((f"MaxPool{rank}d", rank, (3, 2, 1, 1, rank == 2, True)) for rank in (1, 2, 3)),
    *((f"AvgPool{rank}d", rank, (3, 2, 1, True, False)) for rank in (1, 2, 3)),
    *((f"AdaptiveMaxPool{rank}d", rank, (3, rank == 2)) for rank in (1, 2, 3)),
    *((f"AdaptiveAvgPool{rank}d", rank, (3,)) for rank in (1, 2, 3)),
    ("Upsample", 1, (None, 2)),
    ("Upsample", 2, ((5, 12), None, "bicubic", True)),
    ("Upsample", 3, (None, (1.5, 2, 0.5), "trilinear", None, True)),
    ("Linear", 1, (9, 4)),
]
each_module = pytest.mark.parametrize(("name", "rank", "arguments"), MODULES)


@each_module
def test_a_module_is_its_twin(name, rank, arguments, device):
    twin = getattr(torch.nn, name)(*arguments).to(device)
    module = getattr(nn, name)(*arguments).to(device)
    module.load_state_dict(twin.state_dict())
    assert repr(module) == repr(twin)
    assert module.last_plan is None
    x = Call(name, rank, {}).input(device)
    with counted() as report:
        ours = with_gradient(module, x)
    torch.testing.assert_close(ours, with_gradient(twin, x))
    assert report.calls
    assert module.last_plan.kernel in module.last_plan.candidates


@each_module
def test_a_used_module_pickles_as_plain_state(name, rank, arguments):
    module = getattr(nn, name)(*arguments, tune=True)
    x = Call(name, rank, {}).input("cpu")
    expected = module(x)
    pickled = pickle.dumps(module, protocol=2)
    classes = {arg for op, arg, _ in pickletools.genops(pickled) if op.name == "GLOBAL"}
    assert {each for each in classes if "transom" in each} == {f"transom.nn {name}"}
    for duplicate in pickle.loads(pickled), copy.deepcopy(module):
        assert (duplicate.last_plan, duplicate.tune) == (None, True)
        assert_equal(duplicate(x), expected)
    assert module.last_plan is not None


def test_symbolic_tracing_records_the_functions():
    model = torch.nn.Sequential(nn.MaxPool1d(2), nn.Linear(4, 2))
    traced = torch.fx.symbolic_trace(model)
    x = torch.randn(1, 3, 8)
    assert_equal(traced(x), model(x))
    assert transom.functional.max_pool1d in [node.target for node in traced.graph.nodes]


def test_a_saved_model_loads():
    model = torch.nn.Sequential(nn.AvgPool1d(4, 2, "same"), nn.Linear(5, 2))
    file = io.BytesIO()
    torch.save(model, file)
    file.seek(0)
    x = torch.randn(1, 3, 9)
    assert_equal(torch.load(file, weights_only=False)(x), model(x))


@pytest.mark.parametrize(
    ("error", "make"),
    [
        (ArgumentError, lambda: nn.MaxPool2d(3, stride=0)),
        (ArgumentError, lambda: nn.MaxPool1d(2, padding=2)),
        (ArgumentError, lambda: nn.AvgPool3d((2, 2))),
        (ArgumentError, lambda: nn.AvgPool2d(2, divisor_override=0)),
        (ArgumentError, lambda: nn.AdaptiveAvgPool2d(-1)),
        (ArgumentError, lambda: nn.Upsample()),
        (ArgumentError, lambda: nn.Upsample(scale_factor=2, align_corners=True)),
        (ArgumentError, lambda: nn.Upsample((2, 2, 2), mode="bilinear")),
        (ArgumentError, lambda: nn.Linear(-1, 2)),
        (TypeError, lambda: nn.MaxPool2d(2.0)),
        (TypeError, lambda: nn.AvgPool1d(2, ceil_mode="no")),
        (TypeError, lambda: nn.AdaptiveMaxPool1d(2, kernel=1)),
        (TypeError, lambda: nn.Linear(2.0, 2)),
    ],
)
def test_the_constructor_checks(error, make):
    with pytest.raises(error):
        make()


def test_the_constructor_allows_what_only_a_large_input_satisfies():
    assert nn.MaxPool1d(2**30).kernel_size == 2**30
    assert nn.Upsample(scale_factor=1e-5, mode="linear").scale_factor == 1e-5


def test_the_plan_follows_the_input_and_the_attributes():
    module = nn.AvgPool2d([2, 2])
    module(torch.zeros(1, 8, 8))
    first = module.last_plan
    module(torch.ones(1, 8, 8))
    assert module.last_plan is first
    assert module(torch.zeros(1, 4, 4)).shape == module.last_plan.output_shape == (1, 2, 2)
    module.kernel_size[0] = 4
    assert module(torch.zeros(1, 4, 4)).shape == module.last_plan.output_shape == (1, 1, 2)


@pytest.mark.parametrize("make", [torch.zeros, np.zeros])
def test_the_last_plan_is_of_the_call_as_it_was_made(make):
    module, x = nn.AvgPool2d([2, 2]), make((1, 8, 8))
    module(x)
    module.kernel_size[0] = 4
    alive = weakref.ref(x)
    del x
    assert alive() is None
    assert module.last_plan(make((1, 8, 8))).shape == (1, 4, 4)


def test_the_last_plan_follows_a_change_of_kernel():
    module, x = nn.MaxPool2d(2), torch.zeros(1, 2, 64, 64)
    default = transom.plan("max_pool2d", x, 2).kernel
    for kernel in (None, "general", None):
        module.kernel = kernel
        module(x)
        assert module.last_plan.kernel == (kernel or default)


def test_a_batch_that_was_handed_off_leaves_the_last_plan():
    module = nn.Linear(8, 4)
    module(torch.zeros(2, 8))
    x = torch.randn(17, 8)
    with transom.enabled(linear=True), counted() as report:
        assert_equal(module(x), torch.addmm(module.bias, x, module.weight.T))
    assert report.handed_off == {"linear: more than 16 rows": 1}
    assert module.last_plan.output_shape == (2, 4)
    with pytest.raises(ArgumentError, match="must match"):
        module(torch.zeros(17, 9))


def test_attributes_may_be_loose_or_computed():
    class Growing(nn.AdaptiveMaxPool2d):
        output_size = property(lambda self: (3, 2), lambda self, value: None)

    x = torch.randn(1, 8, 8)
    loose, buffered = nn.AdaptiveMaxPool2d(np.array([3, 2]), 0), nn.AdaptiveMaxPool2d(1)
    del buffered.output_size
    buffered.register_buffer("output_size", torch.tensor([3, 2]))
    for module in (Growing(1), loose, buffered):
        assert_equal(module(x), torch.nn.functional.adaptive_max_pool2d(x, (3, 2)))
        assert module.last_plan.output_shape == (1, 3, 2)


def test_the_kernel_can_be_named_or_given(device):
    x = torch.randn(1, 2, 8, 8, device=device)
    for name in transom.plan("max_pool2d", x, 2).candidates:
        module = nn.MaxPool2d(2, kernel=name)
        assert_equal(module(x), torch.max_pool2d(x, 2))
        assert module.last_plan.kernel == name
    sevens = nn.MaxPool2d(2, kernel=lambda input, out: out.fill_(7))
    assert (sevens(x) == 7).all()
    assert (torch.compile(sevens, backend="eager")(x) == 7).all()


def test_linear_follows_autocast_and_hands_off_large_batches(device):
    module = nn.Linear(8, 4, device=device)
    with torch.autocast(device, torch.bfloat16), counted() as report:
        outputs = [module(torch.randn(rows, 8, device=device)) for rows in (1, 64)]
    assert [output.dtype for output in outputs] == [torch.bfloat16] * 2
    assert (report.calls, list(report.handed_off.values())) == ({"linear": 1}, [1])
    torch.cat(outputs).sum().backward()
    assert_equal(module.bias.grad, torch.full_like(module.bias, 65))
