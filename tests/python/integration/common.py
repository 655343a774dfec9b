"""Sample calls, and the comparisons that these tests share."""

import contextlib
from collections import Counter
from typing import NamedTuple

import pytest
import torch
from torch.nn import functional as F
from torch.utils._python_dispatch import TorchDispatchMode

import transom
from transom import functional as T


class Recorder(TorchDispatchMode):
    """Keeps the last arguments of each of our registered operators."""

    def __init__(self):
        super().__init__()
        self.calls = {}

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op.namespace == "transom":
            self.calls[op] = args
        return op(*args, **kwargs or {})


class Call(NamedTuple):
    name: str
    rank: int
    kwargs: dict

    def __call__(self, x, library=T):
        return getattr(library, self.name)(x, **self.kwargs)

    def stock(self, x):
        return self(x, F)

    def values(self, x, library=T):
        return first(self(x, library))

    @property
    def is_global_average(self):
        return self.name.startswith("adaptive_avg") and self.kwargs == {"output_size": 1}

    def input(self, device, dtype=torch.float32, channels_last=False, large=False):
        """Has no ties, whose gradient PyTorch's paths place differently.

        A large one is worth a node of transom's own under `enable()`.
        """
        shape = torch.Size((2, 3, *(7, 8, 9)[-self.rank :]))
        if large:
            sides = [(1500,), (40, 38), (11, 12, 13)][self.rank - 1]
            shape = torch.Size((2, 6, *sides))
        order = torch.randperm(shape.numel(), generator=torch.Generator().manual_seed(0))
        x = (order.view(shape) / shape.numel() - 0.5).to(device, dtype)
        return x.movedim(1, -1).contiguous().movedim(-1, 1) if channels_last else x


CALLS = [
    Call("max_pool1d", 1, {"kernel_size": 3, "stride": 2, "padding": 1}),
    Call("max_pool2d", 2, {"kernel_size": 3, "stride": 2, "padding": 1, "ceil_mode": True}),
    Call("max_pool2d", 2, {"kernel_size": (2, 3), "dilation": 2, "return_indices": True}),
    Call("max_pool3d", 3, {"kernel_size": 3, "stride": (1, 2, 2)}),
    Call("max_pool3d", 3, {"kernel_size": 2, "return_indices": True}),
    Call("avg_pool1d", 1, {"kernel_size": 3, "padding": 1, "count_include_pad": False}),
    Call("avg_pool2d", 2, {"kernel_size": 3, "stride": 2, "divisor_override": -4}),
    Call("avg_pool3d", 3, {"kernel_size": 2, "ceil_mode": True}),
    Call("adaptive_max_pool1d", 1, {"output_size": 4}),
    Call("adaptive_max_pool2d", 2, {"output_size": (3, None), "return_indices": True}),
    Call("adaptive_max_pool3d", 3, {"output_size": 3}),
    Call("adaptive_avg_pool1d", 1, {"output_size": 12}),
    Call("adaptive_avg_pool2d", 2, {"output_size": 1}),
    Call("adaptive_avg_pool2d", 2, {"output_size": (3, 5)}),
    Call("adaptive_avg_pool3d", 3, {"output_size": (2, 3, 4)}),
    Call("interpolate", 1, {"scale_factor": 1.5, "mode": "linear"}),
    Call("interpolate", 2, {"scale_factor": 2}),
    Call("interpolate", 3, {"size": (5, 11, 4), "mode": "nearest-exact"}),
    Call("interpolate", 2, {"scale_factor": (1.7, 0.6), "mode": "bilinear"}),
    Call("interpolate", 2, {"size": 13, "mode": "bicubic", "align_corners": True}),
    Call("interpolate", 2, {"size": (3, 4), "mode": "bilinear", "antialias": True}),
    Call("interpolate", 2, {"scale_factor": 0.5, "mode": "bicubic", "antialias": True}),
    Call("interpolate", 3, {"size": (9, 4, 10), "mode": "trilinear"}),
    Call("interpolate", 3, {"size": 4, "mode": "area"}),
]

ONE_PER_FAMILY = [CALLS[at] for at in (1, 2, 6, 8, 13, 18)]

BEYOND_PYTORCH = [
    Call("max_pool2d", 2, {"kernel_size": 4, "stride": 3, "padding": "same"}),
    Call("avg_pool2d", 2, {"kernel_size": 3, "padding": ((0, 2), (2, 1)), "ceil_mode": True}),
    Call("interpolate", 2, {"size": 5, "mode": "lanczos", "antialias": True}),
]


def each(calls):
    ids = ["-".join([call.name, *map(str, call.kwargs.values())]) for call in calls]
    return pytest.mark.parametrize("call", calls, ids=[name.replace(" ", "") for name in ids])


def first(results):
    return results[0] if isinstance(results, tuple) else results


def upstream(output):
    noise = torch.randn(output.shape, generator=torch.Generator().manual_seed(1))
    return noise.to(output.device, output.dtype)


def with_gradient(function, x):
    """(results, the input's gradient)"""
    x = x.detach().requires_grad_()
    results = function(x)
    return results, torch.autograd.grad(first(results), x, upstream(first(results)))[0]


def assert_equal(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def capturing(graph):
    """Once JAX has used the GPU, a thread of its own breaks captures in the default mode.

    Tests of that mode run in a new process.
    """
    return torch.cuda.graph(graph, capture_error_mode="thread_local")


@contextlib.contextmanager
def counted():
    """Yields a report that, after the block, holds the block's own counts."""
    before = transom.report()
    during = type(before)({}, {})
    yield during
    after = transom.report()
    during.calls.update(Counter(after.calls) - Counter(before.calls))
    during.handed_off.update(Counter(after.handed_off) - Counter(before.handed_off))


@contextlib.contextmanager
def deterministic():
    torch.use_deterministic_algorithms(True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)
