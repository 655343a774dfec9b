"""The calls that the extension runs and records by itself, with no help from Python."""

import contextlib
import sys
from pathlib import Path

import pytest
import torch
from torch.nn import functional as F

import transom
from transom import functional as T

from .common import (
    CALLS,
    ONE_PER_FAMILY,
    Call,
    assert_equal,
    counted,
    each,
    upstream,
    with_gradient,
)
from .test_modules import MODULES

PACKAGE = Path(transom.__file__).parent


@contextlib.contextmanager
def files_entered():
    """Yields the names of transom's files whose functions this thread calls."""
    names = set()

    def note(frame, event, _):
        path = Path(frame.f_code.co_filename)
        if event == "call" and path.is_relative_to(PACKAGE):
            names.add(path.name)

    sys.setprofile(note)
    try:
        with torch.autograd.set_multithreading_enabled(False):
            yield names
    finally:
        sys.setprofile(None)


@each(CALLS)
@pytest.mark.parametrize("autocast", [False, True])
def test_enabled_calls_run_no_python(call, autocast, device):
    x = call.input(device, torch.bfloat16 if autocast and call.name != "interpolate" else None)
    with transom.enabled(), torch.autocast(device, torch.bfloat16, enabled=autocast):
        with counted() as report, files_entered() as names:
            expected = with_gradient(call.stock, x), call.stock(x)
        again = with_gradient(call.stock, x), call.stock(x)
    assert not names
    assert sum(report.calls.values()) == (1 if call.is_global_average else 3)
    assert_equal(again, expected)


@each(CALLS)
def test_functions_record_without_python(call, device):
    x = call.input(device)
    call(x)
    with torch.autocast(device, torch.bfloat16), files_entered() as names:
        with_gradient(call, x)
    assert names == {"functional.py", "_dispatch.py"}


@pytest.mark.parametrize(("name", "rank", "arguments"), MODULES)
def test_modules_run_no_python_but_their_forward(name, rank, arguments, device):
    module = getattr(transom.nn, name)(*arguments).to(device)
    x = Call(name, rank, {}).input(device)
    with files_entered() as names:
        with_gradient(module, x)
    assert names == ({"nn.py", "autograd.py"} if name == "Linear" else {"modules.py"})


def test_running_out_of_memory_is_pytorchs_error(device):
    with pytest.raises(RuntimeError, match="allocate") as expected:
        torch.empty(1 << 48, device=device)
    with pytest.raises(RuntimeError, match="allocate") as error:
        T.interpolate(torch.ones(1, 1, 2, 2, device=device).expand(1 << 26, 1, 2, 2), 1 << 11)
    assert error.type is expected.type
    assert "frame #" not in str(error.value)


def test_later_calls_still_get_pytorchs_errors_and_hand_offs(lenient):
    x = torch.randn(1, 2, 8, 8)
    expected = torch.ops.aten.upsample_bilinear2d(x, [5, 5], False, 2.0, 2.0)
    with transom.enabled():
        F.max_pool2d(x, 2)
        F.interpolate(x, 4, mode="bilinear")
        with pytest.raises(RuntimeError, match="stride should not be zero"):
            F.max_pool2d(x, 2, 0)
        with pytest.raises(NotImplementedError):
            F.max_pool2d(x > 0, 2)
        with counted() as report:
            assert_equal(torch.ops.aten.upsample_bilinear2d(x, [5, 5], False, 2.0, 2.0), expected)
    assert not report.calls


@each(ONE_PER_FAMILY)
def test_saved_tensor_hooks_unpack_once(call):
    unpacked = []

    def unpack(saved):
        unpacked.append(saved)
        return saved

    x = call.input("cpu").requires_grad_()
    with torch.autograd.graph.saved_tensors_hooks(torch.clone, unpack):
        output = call.values(x)
    gradient = upstream(output).requires_grad_()
    (ours,) = torch.autograd.grad(output, x, gradient, create_graph=True)
    assert len(unpacked) == ("max" in call.name)
    assert_equal(ours, with_gradient(call, x)[1])


def test_a_resize_saves_nothing_so_it_can_run_backward_twice():
    x = torch.randn(1, 2, 4, 4, requires_grad=True)
    output = T.interpolate(x, 6, mode="bilinear")
    assert_equal(*(torch.autograd.grad(output, x, upstream(output)) for _ in range(2)))


OPS_ON_DEMAND = """
import torch, transom
from torch.utils.flop_counter import FlopCounterMode

x = torch.ones(1, 2, 2, requires_grad=True)
y = transom.functional.avg_pool2d(x, 2)
print(hasattr(torch.ops.transom, "avg_pool2d"))
with FlopCounterMode(display=False):
    y.sum().backward()
print(hasattr(torch.ops.transom, "avg_pool2d"), x.grad.sum().item())
"""


def test_the_ops_are_registered_only_once_something_watches_a_call(python):
    assert python("-c", OPS_ON_DEMAND).split() == ["False", "True", "1.0"]


@pytest.mark.parametrize(
    "first_use",
    [
        "transom.plan('avg_pool2d', x.detach(), 2)",
        "transom.preprocess([torch.zeros(3, 8, 8, dtype=torch.uint8)], 4)",
    ],
)
def test_a_gradient_follows_any_first_use(first_use, python):
    script = f"""
import torch, transom
x = torch.ones(1, 2, 2, requires_grad=True)
{first_use}
transom.functional.avg_pool2d(x, 2).sum().backward()
print(x.grad.sum().item())
"""
    assert python("-c", script).strip() == "1.0"
