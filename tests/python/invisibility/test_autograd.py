"""Each operator's two passes, in every pair of surroundings, and switched between the passes."""

import contextlib
import functools
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import pytest
import torch
from torch.autograd import forward_ad
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint, create_selective_checkpoint_contexts

import transom
from integration.common import CALLS, Call, counted, first, upstream

from .outcomes import assert_same, outcome

LARGE_WEIGHT = (1024, 1024)


class Case(NamedTuple):
    call: Call
    channels_last: bool = False
    is_large: bool = False

    def input(self, device):
        if self.call.name == "linear" and self.is_large:
            return upstream(torch.empty(2, 3, LARGE_WEIGHT[1], device=device)).round()
        return self.call.input(device, channels_last=self.channels_last, large=self.is_large)

    def function(self, device):
        """The sine makes the operator's result one of the tensors that checkpointing pairs."""
        if self.call.name != "linear":
            return lambda x: first(self.call.stock(x)).sin()
        shape = LARGE_WEIGHT if self.is_large else (5, 9)
        weight, bias = (upstream(torch.empty(each, device=device)) for each in (shape, shape[0]))
        if self.is_large:  # The sums are exact, since a cast would magnify their last bits.
            weight, bias = weight.round() / shape[1], bias.round()
        weight.requires_grad_()
        return lambda x: F.linear(x, weight, bias).sin()


class Operators(TorchDispatchMode):
    def __init__(self, log):
        super().__init__()
        self.log = log

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        self.log.append(str(op))
        return op(*args, **kwargs or {})


class Functions(TorchFunctionMode):
    def __init__(self, log):
        super().__init__()
        self.log = log

    def __torch_function__(self, function, types, args=(), kwargs=None):
        self.log.append(function.__name__)
        return function(*args, **kwargs or {})


def hooks(log):
    def pack(tensor):
        log.append((tensor.dtype, tuple(tensor.shape)))
        return tensor.detach().clone()

    return torch.autograd.graph.saved_tensors_hooks(pack, lambda tensor: tensor)


def within(context):
    def run(function, x, log):
        with context(x, log):
            return function(x)

    return run


def without_autograd(context):
    def run(function, x, log):
        with context(), torch.enable_grad():
            return function(x)

    return run


def on_a_thread(function, x, log):
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(function, x).result()


def with_tangent(function, x, log):
    with forward_ad.dual_level():
        result, tangent = forward_ad.unpack_dual(function(forward_ad.make_dual(x, upstream(x))))
    return result + tangent.detach()


def selectively_checkpointed(function, x, log):
    contexts = functools.partial(create_selective_checkpoint_contexts, [torch.ops.aten.sin.default])
    return checkpoint(function, x, use_reentrant=False, context_fn=contexts)


SURROUNDINGS = {
    "plain": lambda function, x, log: function(x),
    "dispatch mode": within(lambda x, log: Operators(log)),
    "hooks": within(lambda x, log: hooks(log)),
    "autocast": within(lambda x, log: torch.autocast(x.device.type, torch.bfloat16)),
    "thread": on_a_thread,
    "tangent": with_tangent,
}
FORWARDS = SURROUNDINGS | {
    "no_grad": within(lambda x, log: torch.no_grad()),
    "inference": within(lambda x, log: torch.inference_mode()),
    "inference with grad": without_autograd(torch.inference_mode),
    "below autograd": without_autograd(torch._C._AutoDispatchBelowAutograd),
    "function mode": within(lambda x, log: Functions(log)),
    "anomaly": within(lambda x, log: torch.autograd.detect_anomaly()),
    "checkpoint": lambda function, x, log: checkpoint(function, x, use_reentrant=False),
    "reentrant": lambda function, x, log: checkpoint(function, x, use_reentrant=True),
    "selective": selectively_checkpointed,
}


def backward_in(surroundings):
    def run(leaf, x, y, log):
        def gradient(seed):
            return torch.autograd.grad(y, leaf, seed)[0]

        return surroundings(gradient, upstream(y), log)

    return run


def accumulated(leaf, x, y, log):
    y.backward(upstream(y))
    return leaf.grad


def second_derivative(leaf, x, y, log):
    (gradient,) = torch.autograd.grad(y, leaf, upstream(y), create_graph=True)
    return torch.autograd.grad(gradient, leaf, upstream(leaf))[0]


def batched(leaf, x, y, log):
    seeds = torch.stack([upstream(y), -upstream(y)])
    return torch.autograd.grad(y, leaf, seeds, is_grads_batched=True)[0]


def twice(leaf, x, y, log):
    return accumulated(leaf, x, y, log) + accumulated(leaf, x, y, log)


def after_a_change(leaf, x, y, log):
    x.detach().add_(1)
    return accumulated(leaf, x, y, log)


BACKWARDS = {name: backward_in(each) for name, each in SURROUNDINGS.items()} | {
    each.__name__: each for each in (accumulated, second_derivative, batched, twice, after_a_change)
}
PAIRS = [(forward, backward) for forward in FORWARDS for backward in BACKWARDS]


def step(case, device, forward, backward, switches):
    leaf = case.input(device).requires_grad_()
    x, forward_log, backward_log = leaf * 1, [], []
    if backward == "plain":
        x.register_hook(lambda gradient: backward_log.append(gradient.stride()))
    with switches[0]():
        y = FORWARDS[forward](case.function(device), x, forward_log)
    results = {"result": y, "forward": forward_log}
    if y.requires_grad:
        with switches[1]():
            results["gradient"] = BACKWARDS[backward](leaf, x, y, backward_log)
    # A node of transom's own takes PyTorch's operators, but may arrange their operands otherwise.
    if backward == "dispatch mode" and case.is_large:
        backward_log = [op for op in backward_log if "pool" in op or not op.startswith("aten.")]
    return results | {"backward": backward_log}


def every_step(case, device, switches=(contextlib.nullcontext,) * 2):
    return [outcome(step, case, device, *pair, switches) for pair in PAIRS]


OWN_NODES = [
    CALLS[0],
    CALLS[1],
    Call("max_pool2d", 2, {"kernel_size": (17, 16), "stride": 9, "dilation": (1, 2)}),
    CALLS[3],
    *(Call(f"adaptive_avg_pool{rank}d", rank, {"output_size": 1}) for rank in (1, 2, 3)),
]
CASES = [
    # The padded average is contiguous: PyTorch's channels-last gradient of it is wrong on CUDA.
    *(Case(call, channels_last=at % 2 == 0) for at, call in enumerate(CALLS)),
    *(Case(call, last, is_large=True) for call in OWN_NODES for last in (False, True)),
    *(Case(Call("linear", 1, {}), is_large=large) for large in (False, True)),
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.call.name)
def test_a_step_cannot_tell(case, device, stock):
    expected = stock(every_step, case, device)
    assert sum("error" not in each for each in expected) > len(PAIRS) / 2
    on, off = functools.partial(transom.enabled, linear=True), contextlib.nullcontext
    for label, switches in {"on": (on, on), "on, off": (on, off), "off, on": (off, on)}.items():
        with counted() as report:
            ours = every_step(case, device, switches)
        assert report.calls or label == "off, on"
        for pair, *both in zip(PAIRS, ours, expected, strict=True):
            assert_same(*both, (label, *pair))
