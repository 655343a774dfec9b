"""Streams, graphs and devices."""

import ctypes
import gc
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.nn import functional as F

import transom
from transom import functional as T
from transom._bench.timing import time_graph

from . import failing_nvrtc
from .common import ONE_PER_FAMILY, assert_equal, capturing, each, with_gradient

pytestmark = pytest.mark.cuda


def pipeline(x):
    small = T.avg_pool2d(T.max_pool2d(x, 3, 2, 1), 3, 1, 1)
    return T.linear(T.interpolate(small, (2, 8), mode="bicubic", antialias=True), x[0, 0, :4, :8])


def prepared(x):
    pixels = (x[0] * 50).abs().byte()
    return transom.preprocess([pixels, pixels[:, 3:, 5:]], 16, crop=12, mean=0.5)


@pytest.mark.parametrize("function", [pipeline, prepared])
def test_calls_follow_a_side_stream_and_never_wait(function):
    source = torch.randn(2, 3, 40, 40, device="cuda")
    x = torch.zeros_like(source)
    stream = torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        expected = function(source).cpu()  # Compiles, and fills this stream's memory pool.
        x.copy_(x + 0)
        torch.cuda._sleep(2 * 10**9)
        x.copy_(source)
        result = function(x)
        assert not stream.query()
        assert_equal(result.cpu(), expected)


@pytest.mark.parametrize("function", [pipeline, prepared])
def test_a_graph_replays_after_the_cache_is_cleared(function):
    x = torch.zeros(2, 3, 40, 40, device="cuda")
    function(x)
    graph = torch.cuda.CUDAGraph()
    with capturing(graph):
        result = function(x)
    transom.cache_clear()
    function(torch.randn(2, 3, 50, 44, device="cuda"))  # Would reuse anything that was freed.
    x.normal_()
    graph.replay()
    assert_equal(result, function(x))


def allocated_host_bytes():
    class Usage(ctypes.Structure):
        _fields_ = (
            ("before", ctypes.c_size_t * 4),
            ("mapped", ctypes.c_size_t),
            ("between", ctypes.c_size_t * 2),
            ("used", ctypes.c_size_t),
            ("after", ctypes.c_size_t * 2),
        )

    mallinfo = getattr(ctypes.CDLL(None), "mallinfo2", None) or pytest.skip("needs glibc 2.33")
    mallinfo.restype = Usage
    usage = mallinfo()
    return usage.mapped + usage.used


def test_a_captured_list_of_images_is_freed_with_its_graph():
    images = torch.zeros(4000, 1, 2, 2, dtype=torch.uint8, device="cuda")  # A list of 700 KB.

    def capture():
        with capturing(torch.cuda.CUDAGraph()):
            transom.preprocess(images, 2)

    capture()
    before = allocated_host_bytes()
    for _ in range(30):
        capture()
    assert allocated_host_bytes() - before < 7e6


def test_dead_graphs_are_not_collected_while_the_benchmark_captures():
    x = torch.zeros(2, 3, 8, 8, device="cuda")
    graphs = [torch.cuda.CUDAGraph()]
    with capturing(graphs[0]):
        x.neg_()

    def call():
        if graphs and torch.cuda.is_current_stream_capturing():
            cycle = [graphs.pop()]
            cycle.append(cycle)
            del cycle
            _ = [[] for _ in range(100_000)]  # Enough to start the collector.
        return T.max_pool2d(x, 2)

    assert time_graph(call, [()]) > 0
    assert not graphs
    assert gc.isenabled()
    gc.collect()


def test_other_threads_may_query_the_gpu_while_the_benchmark_captures():
    x = torch.zeros(2, 3, 8, 8, device="cuda")
    event = torch.cuda.Event()
    event.record()

    def call():
        other.submit(event.query).result()
        return T.max_pool2d(x, 2)

    with ThreadPoolExecutor(1) as other:
        assert time_graph(call, [()]) > 0


FIRST_CALL_IN_CAPTURE = """
import torch, transom
from transom import functional as T

def step():
    pooled = transom.plan("max_pool2d", x, 3, 2, tune=True)(x)
    output = T.interpolate(pooled, 9, mode="bilinear")
    return output.detach(), *torch.autograd.grad(output, x, output.detach())

x = torch.zeros(2, 3, 20, 20, device="cuda", requires_grad=True)
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    captured = step()
x.detach().normal_()
graph.replay()
print(transom.cache_info().compiled > 0, all(map(torch.equal, captured, step())))
"""


@pytest.mark.slow
def test_the_first_call_of_a_process_may_come_during_capture(python, tmp_path):
    assert python("-c", FIRST_CALL_IN_CAPTURE, TRANSOM_CACHE_DIR=tmp_path).split() == ["True"] * 2


GRAPHED_MODEL = """
import torch, transom

def step(forward):
    output = forward(x)
    return output.detach(), *torch.autograd.grad(output, x, output.detach())

model = torch.nn.Sequential(torch.nn.MaxPool2d(3, 2), torch.nn.Upsample(9, mode="bilinear"))
x = torch.randn(2, 3, 20, 20, device="cuda", requires_grad=True)
expected = step(model)
with transom.enabled():
    graphed = torch.cuda.make_graphed_callables(model, (torch.zeros_like(x).requires_grad_(),))
torch.testing.assert_close(step(graphed), expected)
print("max_pool2d" in transom.report().calls)
"""


@pytest.mark.slow
def test_an_enabled_model_can_be_graphed(python):
    assert python("-c", GRAPHED_MODEL).split() == ["True"]


@each(ONE_PER_FAMILY)
def test_the_tensors_device_is_used_and_not_the_current_one(call):
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    x = call.input("cuda:1")
    with torch.cuda.device(0):
        ours = with_gradient(call, x)
        assert torch.cuda.current_device() == 0
    torch.testing.assert_close(ours, with_gradient(call.stock, x))


def test_mixed_devices_are_refused():
    x = torch.zeros(2, 4, device="cuda")
    with pytest.raises(transom.ArgumentError, match="weight"):
        T.linear(x, x.cpu())
    with pytest.raises(transom.ArgumentError, match="as it was for the plan"):
        transom.plan("max_pool1d", x, 2)(x.cpu())


def test_a_pinned_tensor_is_a_cpu_tensor():
    x = torch.randn(2, 8, 8).pin_memory()
    assert_equal(T.max_pool2d(x, 2), F.max_pool2d(x, 2))


WITH_A_FAILING_NVRTC = """
import ctypes, sys
nvrtc = ctypes.CDLL(sys.argv[1])
import pytest, torch, transom
from transom._errors import DeviceError

x, out = torch.ones(1, 4, device="cuda"), torch.zeros(1, 2, device="cuda")
for _ in range(3):
    with pytest.raises(DeviceError, match="compile"):
        transom.functional.max_pool1d(x, 2, out=out)
    transom.cache_clear()
assert out.tolist() == [[0, 0]]
print(ctypes.c_int.in_dll(nvrtc, "attempts").value, dict(transom._native.facts())["CUDA"])
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("oldest", "outcome"), [(50, "1 available"), (999, "0 unavailable: NVRTC 12.0 cannot compile")]
)
def test_a_compilation_fails_once_and_an_old_gpu_is_unavailable(oldest, outcome, python, tmp_path):
    """A stand-in for NVRTC makes this GPU look too old, or its kernels wrong."""
    assert python("-c", WITH_A_FAILING_NVRTC, failing_nvrtc.build(tmp_path, oldest)).startswith(
        outcome
    )


ENABLED_WITH_A_FAILING_NVRTC = """
import ctypes, sys, warnings
ctypes.CDLL(sys.argv[1])
import torch, transom
from torch._inductor import config
from torch.nn import functional as F

def model(x):
    x = F.interpolate(F.max_pool2d(x, 3, 1, 1), 99, mode="bilinear")
    return F.linear(F.adaptive_avg_pool2d(x, 1).flatten(1), weight).sum()

def rewriting(module, _):
    config.pre_grad_custom_pass(module.graph)
    module.recompile()
    return module

x = torch.randn(2, 128, 128, 128, device="cuda", requires_grad=True)
weight = torch.randn(3, 128, device="cuda")
expected = torch.autograd.grad(model(x), x)
step = torch.compile(model, backend=rewriting) if sys.argv[2] == "compiled" else model
with warnings.catch_warnings(record=True) as caught, transom.enabled(linear=True):
    warnings.simplefilter("always")
    for _ in range(2):
        torch.testing.assert_close(torch.autograd.grad(step(x), x), expected)
    F.avg_pool2d(torch.ones(1, 2, 2), 2)
print(sum("leaves cuda:0 to PyTorch" in str(each.message) for each in caught))
print(*transom.report().calls)
"""


@pytest.mark.slow
@pytest.mark.parametrize("oldest", [50, 999])
@pytest.mark.parametrize("way", ["eager", "compiled"])
def test_enable_warns_once_and_leaves_such_a_gpu_to_pytorch(oldest, way, python, tmp_path):
    """With the same stand-in."""
    nvrtc = failing_nvrtc.build(tmp_path, oldest)
    output = python("-c", ENABLED_WITH_A_FAILING_NVRTC, nvrtc, way, TRANSOM_STRICT=None)
    assert output.split() == ["1", "avg_pool2d"]
