"""Plans, shapes without arrays, and the plan cache."""

import numpy as np
import pytest
import torch

import transom
from transom import ArgumentError
from transom import functional as T

from .common import BEYOND_PYTORCH, CALLS, ONE_PER_FAMILY, assert_equal, each, with_gradient


@each(CALLS + BEYOND_PYTORCH)
def test_a_plan_is_the_function(call, device):
    x = call.input(device)
    plan = transom.plan(call.name, x, **call.kwargs)
    assert_equal(with_gradient(plan, x), with_gradient(call, x))
    assert plan.output_shape == call.values(x).shape
    assert plan.output_shape == transom.output_shape(call.name, x.shape, **call.kwargs)
    assert plan.kernel in plan.candidates
    assert all(name in plan.explain() for name in plan.candidates)


def test_costs():
    x = torch.zeros(1, 2, 8, 8, dtype=torch.float16)
    plan = transom.plan("max_pool2d", x, kernel_size=2)
    assert (plan.flops, plan.bytes) == (128, 320)
    assert transom.plan("max_pool2d", x, 2, return_indices=True).bytes == 576
    assert transom.plan("linear", np.zeros((3, 5)), np.zeros((7, 5))).flops == 2 * 3 * 7 * 5
    assert transom.output_shape("linear", (2, 3, 5), weight=(7, 5)) == (2, 3, 7)


@pytest.mark.parametrize(
    "change", [lambda x: x[:1], lambda x: x.mT, lambda x: x.double(), lambda x: x.cpu()[..., 1:]]
)
def test_another_array_is_refused(change, device):
    x = torch.zeros(2, 3, 8, 8, device=device)
    with pytest.raises(ArgumentError, match="as it was for the plan"):
        transom.plan("avg_pool2d", x, 2)(change(x))


def test_a_plan_of_linear_needs_the_bias_it_was_made_with():
    x, weight, bias = np.ones((2, 4)), np.ones((3, 4)), np.ones(3)
    plan = transom.plan("linear", x, weight, bias=bias)
    assert (plan(x, weight, bias) == 5).all()
    with pytest.raises(ArgumentError, match="bias must be"):
        plan(x, weight)
    with pytest.raises(TypeError, match="at most 3 arrays"):
        plan(x, weight, bias, bias)


@pytest.mark.parametrize(
    ("error", "op", "kwargs"),
    [
        (ArgumentError, "conv2d", {}),
        (TypeError, T.max_pool2d, {}),
        (TypeError, "max_pool2d", {"size": 2}),
        (TypeError, "max_pool2d", {"out": None}),
        (TypeError, "max_pool2d", {"kernel": 3}),
        (TypeError, "max_pool2d", {"tune": "yes"}),
        (ArgumentError, "max_pool2d", {"kernel": "fastest"}),
        (ArgumentError, "max_pool2d", {"kernel": ""}),
    ],
)
def test_bad_requests(error, op, kwargs):
    with pytest.raises(error):
        transom.plan(op, np.zeros((1, 4, 4)), 2, **kwargs)


@each(ONE_PER_FAMILY)
def test_named_and_tuned_kernels(call, device):
    x = call.input(device)
    expected = with_gradient(call, x)
    tuned = transom.plan(call.name, x, **call.kwargs, tune=True)
    assert_equal(with_gradient(tuned, x), expected)
    for name in tuned.candidates:
        plan = transom.plan(call.name, x, **call.kwargs, kernel=name)
        assert plan.kernel == name
        torch.testing.assert_close(with_gradient(plan, x), expected)


@pytest.mark.parametrize(
    ("window", "layout"), [(16, torch.channels_last), (3, torch.contiguous_format)]
)
def test_a_max_gradient_that_is_mostly_zeros_is_scattered_on_the_cpu(window, layout):
    x = torch.zeros(8, 32, 96, 96, dtype=torch.bfloat16).contiguous(memory_format=layout)
    forward = transom.plan("max_pool2d", x, window)._with_offsets()
    values, _ = forward(x)
    assert forward._backward(values).kernel == "scatter"


def test_a_callable_kernel_runs_after_the_checks_and_keeps_the_gradient(device):
    def two_by_two(input, *, out):
        calls.append(out)
        torch.amax(input.unfold(2, 2, 2).unfold(3, 2, 2), (4, 5), out=out)

    calls = []
    x = torch.randn(2, 3, 8, 8, device=device)
    plan = transom.plan("max_pool2d", x, 2, kernel=two_by_two)
    assert plan.kernel == "two_by_two"
    assert_equal(with_gradient(plan, x), with_gradient(lambda x: T.max_pool2d(x, 2), x))
    for bad_out in x[..., :4, :4], x.new_empty(3):
        with pytest.raises(ArgumentError):
            plan(x, out=bad_out)
    with pytest.raises(ArgumentError, match="cannot be traced"):
        torch.vmap(plan)(x[None])
    assert len(calls) == 1


def test_the_cache_counts_and_clearing_it_spares_plans():
    x = np.arange(16.0).reshape(1, 4, 4)
    plan = transom.plan("avg_pool2d", x, 2)
    transom.cache_clear()
    for _ in range(3):
        expected = T.avg_pool2d(x, 2)
    assert transom.cache_info()[:3] == (1, 2, 1)
    assert (plan(x) == expected).all()


@pytest.mark.parametrize(
    ("error", "n"),
    [(ArgumentError, 0), (ArgumentError, 2**40), (TypeError, 2.0), (TypeError, None)],
)
def test_bad_thread_counts(error, n):
    with pytest.raises(error, match="set_num_threads"):
        transom.set_num_threads(n)
