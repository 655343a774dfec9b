"""Turning enable() on and off, from one thread and from several."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.nn import functional as F
from torch.nn.functional import interpolate

import transom

from .common import counted

X = torch.ones(1, 1, 4, 4)
OFF, WINDOWS, ALL = (False, False), (True, False), (True, True)


def rerouted():
    with counted() as report:
        interpolate(X, 2)
        F.linear(X[0, 0], X[0, 0])
    return "interpolate" in report.calls, "linear" in report.calls


def test_switching_is_idempotent_and_reversible():
    assert rerouted() == OFF
    transom.enable()
    transom.enable()
    assert rerouted() == WINDOWS
    with transom.enabled(linear=True):
        assert rerouted() == ALL
        with transom.enabled():
            assert rerouted() == WINDOWS
        transom.disable()
        assert rerouted() == OFF
    assert rerouted() == WINDOWS
    transom.disable()
    transom.disable()
    with pytest.raises(KeyError), transom.enabled():
        raise KeyError
    assert rerouted() == OFF


def test_the_first_enable_is_quiet(python):
    script = "import os; os.dup2(1, 2); import transom; transom.enable(linear=True)"
    assert python("-W", "error::UserWarning", "-c", script) == ""


@pytest.mark.parametrize("before", [OFF, WINDOWS])
def test_it_is_on_while_any_threads_block_is_open(before):
    if before == WINDOWS:
        transom.enable()
    first, second = transom.enabled(linear=True), transom.enabled()
    with ThreadPoolExecutor(1) as a, ThreadPoolExecutor(1) as b:
        a.submit(first.__enter__).result()
        b.submit(second.__enter__).result()
        assert rerouted() == ALL
        a.submit(first.__exit__, None, None, None).result()
        assert b.submit(rerouted).result() == WINDOWS
        b.submit(second.__exit__, None, None, None).result()
    assert rerouted() == before


def test_disable_leaves_another_threads_block_on():
    entered, checked = threading.Event(), threading.Event()

    def hold():
        with transom.enabled():
            entered.set()
            checked.wait(60)

    transom.enable()
    with ThreadPoolExecutor(1) as thread:
        thread.submit(hold)
        entered.wait(60)
        transom.disable()
        inside = rerouted()
        checked.set()
    assert (inside, rerouted()) == (WINDOWS, OFF)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_can_end_a_block_of_a_thread_that_it_lacks():
    block = transom.enabled()
    with ThreadPoolExecutor(1) as thread:
        thread.submit(block.__enter__).result()
        if (child := os.fork()) == 0:
            inherited = rerouted()
            transom.disable()
            os._exit((inherited, rerouted()) != (WINDOWS, OFF))
        thread.submit(block.__exit__, None, None, None).result()
    assert os.waitpid(child, 0)[1] == 0


SWITCHING = """
import sys, time, torch, transom
from concurrent.futures import ThreadPoolExecutor
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

def model(x):
    x = F.interpolate(F.avg_pool2d(F.max_pool2d(x, 3, 1, 1), 2), 9, mode="bilinear").sin()
    return F.linear(F.adaptive_avg_pool2d(x, 1).flatten(1), weight).sum()

def step(worker):
    x = inputs[worker % 2].detach().requires_grad_()
    loss = checkpoint(model, x, use_reentrant=False) if worker >= 2 else model(x)
    return loss, torch.autograd.grad(loss, x)

def work(worker):
    steps = 0
    while running:
        torch.testing.assert_close(step(worker), expected[worker])
        steps += 1
    return steps

torch.set_num_threads(1)
sys.setswitchinterval(1e-4)
seconds, device = float(sys.argv[1]), sys.argv[2]
inputs = [torch.randn(2, 8, side, side, device=device, dtype=torch.float64) for side in (8, 96)]
weight = torch.randn(3, 8, device=device, dtype=torch.float64)
expected, running = [step(worker) for worker in range(4)], True
with ThreadPoolExecutor(4) as threads:
    steps = threads.map(work, range(4))
    transom.enable()  # The one that changes the dispatcher's table, with the threads under way.
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        transom.enable(linear=True)
        transom.disable()
        with transom.enabled():
            pass
    running = False
print(min(steps) > 0, transom.report().calls["avg_pool2d_backward"] > 0)
"""


@pytest.mark.slow
def test_switching_while_threads_train(device, python, request):
    seconds = request.config.getoption("--switching-seconds")
    assert python("-c", SWITCHING, seconds, device).split() == ["True", "True"]


@pytest.mark.parametrize(
    "name", ["torch._C._dispatch_dump", "torch._decomp.decompositions._upsample_linear_vec"]
)
def test_a_pytorch_that_lacks_a_private_name_is_left_as_it_is(name, python):
    script = f"""
import warnings, torch, torch._dynamo, transom
del {name}
with warnings.catch_warnings(record=True) as caught, transom.enabled():
    transom.enable()
    torch.nn.functional.avg_pool2d(torch.ones(1, 1, 4, 4), 2)
transom.disable()
print(caught[0].message, transom.report().calls)
"""
    output = python("-c", script, TRANSOM_STRICT=None)
    assert name.rpartition(".")[2] in output
    assert output.endswith("It has changed nothing. {}\n")
